// Runs Matrix instructions. The source stages the pixels of a step, one a cycle; the array takes them in pairs, once
// for each group of outputs; and the sums of a tile gather in LUT RAM until its last step hands them to the finisher.
module avocet_matrix_engine
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic fast_clk_i,
    input logic clear_i,

    input logic valid_i,
    input compute_t instruction_i,
    output logic done_o,

    input weight_write_t weight_write_i,
    input table_write_t table_write_i,

    output logic read_o,
    output address_t read_address_o,
    input logic read_ready_i,
    input logic read_valid_i,
    input logic [8*Inputs-1:0] read_data_i,

    output logic write_o,
    output write_t write_request_o,
    input logic write_ready_i,
    input logic write_granted_i
);

  localparam int Slots = 4;
  localparam int Jobs = 64;
  localparam int Pairs = MaxTilePixels / 2;
  localparam int PixelBits = $clog2(MaxTilePixels);
  localparam int SumsBits = 2 * Outputs * 32;

  // Cycles from the sequencer's outputs. The pixels wait for their weights, and their sums for their parameters.
  localparam int WeightsCycle = 3;
  localparam int PixelsCycle = WeightsCycle + (ParameterWords > 6 ? ParameterWords + 2 : 8);
  localparam int SumsCycle = PixelsCycle + 12;

  // ---- Stage the pixels

  vector_t widened;
  logic slot_room, issued, arrived;
  /* verilator lint_off UNUSEDSIGNAL */
  position_t issued_position;
  pair_t pair, staging_pair, accumulator_pair, late_pair_q, summed_pair_q;
  /* verilator lint_on UNUSEDSIGNAL */
  tag_t tag;
  logic [8*Inputs-1:0] arrived_data, pixels[2];
  logic [$clog2(Slots)-1:0] slot_q;
  logic [PixelBits-1:0] pixel_q;
  address_t destination_q, destinations[2];

  always_comb begin
    widened = '0;
    widened.compute = instruction_i;
  end

  avocet_source #(
      .IsVector(0),
      .Bytes(Inputs)
  ) u_source (
      .*,
      .instruction_i(widened),
      .room_i(slot_room),
      .issued_o(issued),
      .issued_position_o(issued_position),
      .valid_o(arrived),
      .tag_o(tag),
      .data_o(arrived_data)
  );

  avocet_credit #(Slots) u_slots (
      .clk_i,
      .clear_i,
      .take_i(issued && issued_position.last_pixel),
      .give_i(staging_pair.valid && staging_pair.last && staging_pair.pass.frees_slot),
      .available_o(slot_room)
  );

  always_ff @(posedge clk_i) begin
    destination_q <= tag.destination;
    if (arrived) pixel_q <= tag.position.last_pixel ? '0 : pixel_q + 1'b1;
    if (arrived && tag.position.last_pixel) slot_q <= slot_q + 1'b1;
    if (clear_i) {slot_q, pixel_q} <= '0;
  end

  for (genvar p = 0; p < 2; p++) begin : g_staging
    avocet_lut_ram #(AddressBits + 8 * Inputs, Slots * Pairs) u_pixels (
        .clk_i,
        .write_i(arrived && pixel_q[0] == 1'(p)),
        .write_address_i({slot_q, pixel_q[PixelBits-1:1]}),
        .write_data_i({destination_q, arrived_data}),
        .read_i(staging_pair.valid),
        .read_address_i({staging_pair.pass.slot, staging_pair.index}),
        .read_data_o({destinations[p], pixels[p]})
    );
  end

  // ---- Multiply

  logic job_freed, set_freed, read_weights, read_weights_q, first_word, parameter_word;
  logic array_first_word, parameters_valid, swap;
  logic [WeightAddressBits-1:0] weight_address, weight_address_q;
  logic [8*WeightWordBytes-1:0] weights;
  word_t written_weights_q;
  logic [31:0] products[2][Outputs];

  avocet_pass_sequencer #(Slots, Jobs) u_sequencer (
      .clk_i,
      .clear_i,
      .staged_i(arrived && tag.position.last_pixel),
      .tag_i(tag),
      .last_pixel_i(pixel_q),
      .job_freed_i(job_freed),
      .set_freed_i(set_freed),
      .read_weights_o(read_weights),
      .weight_address_o(weight_address),
      .first_word_o(first_word),
      .parameter_word_o(parameter_word),
      .pair_o(pair)
  );

  always_ff @(posedge clk_i) begin
    read_weights_q <= read_weights;
    weight_address_q <= weight_address;
    written_weights_q <= weight_write_i.data;
  end

  for (genvar w = 0; w < WeightWordBytes / WordBytes; w++) begin : g_weights
    logic write;
    logic [WeightAddressBits-1:0] write_address;

    avocet_kept_register #(1 + WeightAddressBits) u_write (
        .clk_i,
        .data_i({
          weight_write_i.valid && int'(weight_write_i.address) % (WeightWordBytes / WordBytes) == w,
          weight_write_i.address[WeightWordShift-WordShift+:WeightAddressBits]
        }),
        .data_o({write, write_address})
    );

    avocet_block_ram #(
        .Width($bits(word_t)),
        .Depth(1 << WeightAddressBits),
        .Ultra(Profile.ultra_weights != 0)
    ) u_ram (
        .clk_i,
        .write_i(write),
        .write_address_i(write_address),
        .write_data_i(written_weights_q),
        .read_i(read_weights_q),
        .read_address_i(weight_address_q),
        .read_data_o(weights[w*$bits(word_t)+:$bits(word_t)])
    );
  end

  avocet_delay #(1, WeightsCycle) u_first_word (
      .clk_i,
      .data_i(first_word),
      .data_o(array_first_word)
  );

  avocet_delay #(1, WeightsCycle - 1) u_parameter_word (
      .clk_i,
      .data_i(parameter_word),
      .data_o(parameters_valid)
  );

  avocet_delay #(1, PixelsCycle) u_swap (
      .clk_i,
      .data_i(first_word),
      .data_o(swap)
  );

  avocet_delay #($bits(pair_t), PixelsCycle - 2) u_staging_pair (
      .clk_i,
      .data_i(pair),
      .data_o(staging_pair)
  );

  avocet_array u_array (
      .clk_i,
      .fast_clk_i,
      .first_word_i(array_first_word),
      .weights_i(weights),
      .swap_i(swap),
      .pixels_i(pixels),
      .sums_o(products)
  );

  // ---- Accumulate. Passes are at least 16 cycles apart, so a sum is back in the RAM before it is needed.

  logic [SumsBits-1:0] earlier_sums, sums_q;
  address_t first_destination, second_destination;
  job_t job;

  avocet_delay #($bits(pair_t), SumsCycle - PixelsCycle) u_accumulator_pair (
      .clk_i,
      .data_i(staging_pair),
      .data_o(accumulator_pair)
  );

  avocet_delay #(2 * AddressBits, SumsCycle - PixelsCycle) u_destinations (
      .clk_i,
      .data_i({destinations[1], destinations[0]}),
      .data_o({second_destination, first_destination})
  );

  avocet_lut_ram #(SumsBits, 2 * Pairs) u_accumulators (
      .clk_i,
      .write_i(summed_pair_q.valid),
      .write_address_i({summed_pair_q.pass.group, summed_pair_q.index}),
      .write_data_i(sums_q),
      .read_i(accumulator_pair.valid && !accumulator_pair.pass.starts_sums),
      .read_address_i({accumulator_pair.pass.group, accumulator_pair.index}),
      .read_data_o(earlier_sums)
  );

  always_ff @(posedge clk_i) begin
    late_pair_q <= accumulator_pair;
    summed_pair_q <= late_pair_q;
    for (int i = 0; i < 2 * Outputs; i++) sums_q[32*i+:32] <= earlier_sums[32*i+:32] + products[i/Outputs][i%Outputs];
  end

  // A held tile still makes its jobs, with nothing to write, so that instructions finish in order.
  assign job = '{
          address: first_destination + (summed_pair_q.pass.group ? address_t'(Outputs) : '0),
          step: second_destination - first_destination,
          last_part: part_t'(!summed_pair_q.last || summed_pair_q.pass.last_pixel[0]),
          count: summed_pair_q.pass.count,
          last_count: summed_pair_q.pass.count,
          ends_parameters: summed_pair_q.last && summed_pair_q.pass.has_parameters,
          ends_instruction: summed_pair_q.last && summed_pair_q.pass.ends_instruction,
          finish: summed_pair_q.pass.finish,
          use_uniform: 1'b0,
          uniform: '0
      };

  avocet_finisher #(
      .Parts(2),
      .Jobs(Jobs),
      .SetEntries(1),
      .ParameterBytes(WeightWordBytes)
  ) u_finisher (
      .*,
      .job_valid_i(summed_pair_q.valid && summed_pair_q.pass.ends_sums),
      .job_i(job),
      .sums_i(sums_q),
      .job_freed_o(job_freed),
      .parameters_valid_i(parameters_valid),
      .parameters_i(weights),
      .set_freed_o(set_freed)
  );

endmodule
