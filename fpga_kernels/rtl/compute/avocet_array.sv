// The DSP array: Inputs x Outputs weights times two pixels in every fabric cycle.
//
// A DSP holds the weights of one input for two outputs, as (w1 << 19) + w0, and takes the two pixels in the two halves
// of a cycle. Sixteen form a chain. Each chain's sums fit 19 signed bits, and 2^18 at its head keeps the lower one from
// borrowing. The pixel sits in the top of its 18-bit port, so its sign bit drives one pin and the sums end at bit 47.
//
// A tile's 16 words arrive in successive cycles, and are staged while the last tile still multiplies. The first pixels
// that use it come with `swap_i`, 8 to 16 cycles after its first word. Sums follow their pixels by 12 cycles.
module avocet_array
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic fast_clk_i,
    input logic first_word_i,
    input logic [8*WeightWordBytes-1:0] weights_i,
    input logic swap_i,
    input logic [8*Inputs-1:0] pixels_i[2],
    output logic [31:0] sums_o[2][Outputs]
);

  localparam int Chains = Inputs / ChainLength;
  localparam int Columns = Outputs / 2;
  localparam int SumBits = 19;
  localparam int PixelShift = 10;

  // Bit j is set while word j arrives.
  logic [ChainLength-1:0] word;
  logic [ChainLength-2:0] word_q;

  assign word = {word_q, first_word_i};
  always_ff @(posedge clk_i) word_q <= word[ChainLength-2:0];

  // The swap climbs the chains with the first pixel, one DSP in each fast cycle.
  logic [ChainLength-1:0] swap;
  logic [ChainLength-2:0] swap_q;
  logic first_swap;

  avocet_serializer #(1) u_swap (
      .clk_i,
      .fast_clk_i,
      .first_i (swap_i),
      .second_i(1'b0),
      .data_o  (first_swap)
  );

  assign swap = {swap_q, first_swap};
  always_ff @(posedge fast_clk_i) swap_q <= swap[ChainLength-2:0];

  logic [2*SumBits-1:0] chain_sums_q[2][Columns][Chains];

  for (genvar chain = 0; chain < Chains; chain++) begin : g_chain
    logic [8*ChainLength-1:0] pixel;

    avocet_serializer #(8 * ChainLength) u_pixel (
        .clk_i,
        .fast_clk_i,
        .first_i (pixels_i[0][chain*8*ChainLength+:8*ChainLength]),
        .second_i(pixels_i[1][chain*8*ChainLength+:8*ChainLength]),
        .data_o  (pixel)
    );

    for (genvar j = 0; j < ChainLength; j++) begin : g_input
      logic [7:0] value;
      logic stage, swap_here;

      avocet_delay #(8, j + 1) u_skew (
          .clk_i (fast_clk_i),
          .data_i(pixel[8*j+:8]),
          .data_o(value)
      );

      avocet_kept_register u_swap (
          .clk_i (fast_clk_i),
          .data_i(swap[j]),
          .data_o(swap_here)
      );

      avocet_kept_register u_stage (
          .clk_i,
          .data_i(word[j]),
          .data_o(stage)
      );
    end

    for (genvar column = 0; column < Columns; column++) begin : g_column
      logic signed [7:0] low, high;
      logic [26:0] packed_weights;
      logic [2*SumBits-1:0] top, earlier_q;

      assign {high, low} = weights_i[8*(chain*Outputs+2*column)+:16];

      // Kept, so that each copy of the lower weight's sign has a register of its own.
      avocet_kept_register #(27) u_weights (
          .clk_i,
          .data_i({high - 8'(low[7]), SumBits'(low)}),
          .data_o(packed_weights)
      );

      for (genvar j = 0; j < ChainLength; j++) begin : g_dsp
        /* verilator lint_off UNUSEDSIGNAL */
        logic [47:0] below, cascade, p;
        /* verilator lint_on UNUSEDSIGNAL */

        if (j == 0) begin : g_head
          assign below = '0;
        end else begin : g_link
          assign below = g_dsp[j-1].cascade;
        end

        avocet_dsp #(
            .Stationary(1),
            .Cascaded(j > 0),
            .Constant(j > 0 ? '0 : 48'b1 << (SumBits - 1 + PixelShift))
        ) u_dsp (
            .clk_i(fast_clk_i),
            .a_i(packed_weights),
            .b_i({g_input[j].value, PixelShift'(0)}),
            .stage_i(g_input[j].stage),
            .swap_i(g_input[j].swap_here),
            .accumulate_i(1'b0),
            .cascade_i(below),
            .cascade_o(cascade),
            .p_o(p)
        );
      end

      assign top = g_dsp[ChainLength-1].p[47:PixelShift];

      always_ff @(posedge fast_clk_i) earlier_q <= top;

      always_ff @(posedge clk_i) begin
        chain_sums_q[0][column][chain] <= earlier_q;
        chain_sums_q[1][column][chain] <= top;
      end
    end
  end

  localparam int TotalBits = SumBits + $clog2(Chains);

  for (genvar p = 0; p < 2; p++) begin : g_pixel
    for (genvar column = 0; column < Columns; column++) begin : g_total
      logic signed [TotalBits-1:0] low, high, low_q, high_q;

      always_comb begin
        low = '0;
        high = '0;
        for (int chain = 0; chain < Chains; chain++) begin
          low += TotalBits'(signed'(chain_sums_q[p][column][chain][SumBits-1:0] ^ (SumBits'(1) << (SumBits - 1))));
          high += TotalBits'(signed'(chain_sums_q[p][column][chain][SumBits+:SumBits]));
        end
      end

      always_ff @(posedge clk_i) {low_q, high_q} <= {low, high};

      assign sums_o[p][2*column] = 32'(low_q);
      assign sums_o[p][2*column+1] = 32'(high_q);
    end
  end

endmodule
