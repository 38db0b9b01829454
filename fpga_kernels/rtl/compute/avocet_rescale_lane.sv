// Turns one sum a cycle into a byte, ten cycles later: bias, saturation, multiplier, rounding, clamp and table.
// The fields of `finish` come in the cycles that use them, so that the lanes share one delay line.
module avocet_rescale_lane
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic [31:0] sum_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input channel_t channel_i,  // shifts of 8 to 34 differ in their low five bits
    /* verilator lint_on UNUSEDSIGNAL */
    input logic signed [7:0] zero_point_i,  // cycle 6
    input logic signed [7:0] min_i,  // cycle 7
    input logic signed [7:0] max_i,  // cycle 7
    input logic table_slot_i,  // cycle 7
    input logic use_table_i,  // cycle 9
    input table_write_t table_write_i,
    output logic [7:0] value_o
);

  // Names end in their cycle.
  logic [31:0] biased_1;
  logic [16:0] multiplier_1;
  logic [26:0] saturated;
  logic [4:0] shift_4;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [47:0] product_4, unused_cascade;
  /* verilator lint_on UNUSEDSIGNAL */

  always_ff @(posedge clk_i) begin
    biased_1 <= sum_i + channel_i.bias;
    multiplier_1 <= channel_i.multiplier;
  end

  assign saturated = biased_1[31:26] == {6{biased_1[31]}} ? biased_1[26:0] : {biased_1[31], {26{!biased_1[31]}}};

  avocet_dsp u_dsp (
      .clk_i,
      .a_i(saturated),
      .b_i({1'b0, multiplier_1}),
      .stage_i(1'b0),
      .swap_i(1'b0),
      .accumulate_i(1'b0),
      .cascade_i('0),
      .cascade_o(unused_cascade),
      .p_o(product_4)
  );

  avocet_delay #(5, 4) u_shift (
      .clk_i,
      .data_i(channel_i.shift[4:0]),
      .data_o(shift_4)
  );

  // The product is shifted by one bit less than asked, by bytes and then by bits, and saturated to ten bits: beyond
  // them it is out of range for every zero point. Adding one and dropping the last bit then rounds half up.
  logic negative_5, too_large_5;
  logic [2:0] shift_5;
  logic [15:0] coarse_5;
  logic [9:0] halves_6;
  logic signed [9:0] rounded_7;
  logic [7:0] clamped_8, clamped_9, index;
  logic [8*TableWordBytes-1:0] entries_9;
  logic [47:0] magnitude;
  logic [15:0] coarse_magnitude;

  assign magnitude = product_4 ^ {48{product_4[43]}};
  assign coarse_magnitude = coarse_5 ^ {16{negative_5}};
  assign index = {!clamped_8[7], clamped_8[6:0]};

  logic table_slot_8;

  avocet_kept_register u_table_slot (
      .clk_i,
      .data_i(table_slot_i),
      .data_o(table_slot_8)
  );

  (* ram_style = "distributed" *) logic [8*TableWordBytes-1:0] tables[TablesPerEngine*TableBytes/TableWordBytes];

  always_ff @(posedge clk_i) begin
    negative_5 <= product_4[43];
    shift_5 <= shift_4[2:0];
    unique case (shift_4[4:3])
      2'd1: {too_large_5, coarse_5} <= {magnitude[42:23] != '0, product_4[22:7]};
      2'd2: {too_large_5, coarse_5} <= {magnitude[42:31] != '0, product_4[30:15]};
      2'd3: {too_large_5, coarse_5} <= {magnitude[42:39] != '0, product_4[38:23]};
      2'd0: {too_large_5, coarse_5} <= {1'b0, product_4[46:31]};
    endcase

    if (too_large_5 || (coarse_magnitude & (16'hfe00 << shift_5)) != '0) halves_6 <= {negative_5, {9{!negative_5}}};
    else halves_6 <= {negative_5, 9'(coarse_5 >> shift_5)};

    rounded_7 <= {halves_6[9], halves_6[9:1]} + 10'(zero_point_i) + 10'(halves_6[0]);
    clamped_8 <= rounded_7 < 10'(min_i) ? min_i : rounded_7 > 10'(max_i) ? max_i : rounded_7[7:0];

    clamped_9 <= clamped_8;
    entries_9 <= tables[{table_slot_8, index[7:2]}];
    value_o <= use_table_i ? entries_9[{clamped_9[1:0], 3'b0}+:8] : clamped_9;

    if (table_write_i.valid) tables[table_write_i.address] <= table_write_i.data;
  end

  logic unused;
  assign unused = ^{magnitude[47:43], magnitude[22:0], index[1:0]};

endmodule
