// Runs the passes of every staged step, back to back. A pass starts only when nothing can hold it up, and then reads
// a word of weights and a pair of pixels in each cycle, from the same cycle on.
module avocet_pass_sequencer
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter int Slots = 4,
    parameter int Jobs = 64
) (
    input logic clk_i,
    input logic clear_i,

    input logic staged_i,  // the last pixel of a step
    /* verilator lint_off UNUSEDSIGNAL */
    input tag_t tag_i,
    /* verilator lint_on UNUSEDSIGNAL */
    input logic [$clog2(MaxTilePixels)-1:0] last_pixel_i,

    input logic job_freed_i,
    input logic set_freed_i,

    output logic read_weights_o,
    output logic [WeightAddressBits-1:0] weight_address_o,
    output logic first_word_o,
    output logic parameter_word_o,
    output pair_t pair_o
);

  localparam int PairBits = $clog2(MaxTilePixels) - 1;

  typedef logic [WeightAddressBits-1:0] weight_address_t;
  typedef logic [PairBits-1:0] cycle_t;

  // ---- Prepare the next pass

  /* verilator lint_off UNUSEDSIGNAL */
  tag_t step;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [$clog2(MaxTilePixels)-1:0] last_pixel;
  logic step_valid, one_group, prepare, last_group, starts_tile, start;
  logic group_q, prepared_q, allowed_q;
  logic [$clog2(Slots)-1:0] slot_q;
  pass_t next_q;
  weight_address_t next_address_q, block_address_q, stream_address_q, address;
  cycle_t last_word_q;

  avocet_fifo #($bits(tag_t) + $bits(last_pixel) + 1, Slots) u_steps (
      .clk_i,
      .clear_i,
      .push_i (staged_i),
      .data_i ({tag_i, last_pixel_i, tag_i.channels <= count_t'(Outputs)}),
      .pop_i  (prepare && last_group),
      .valid_o(step_valid),
      .data_o ({step, last_pixel, one_group})
  );

  assign prepare = step_valid && !prepared_q;
  assign last_group = group_q || one_group;
  assign starts_tile = step.position.first_step && !group_q;

  // Weights are one stream, which goes back to the block's start for every further tile.
  always_comb begin
    if (starts_tile && !step.position.first_tile) address = block_address_q;
    else if (starts_tile && step.position.first_block) address = step.weights;
    else address = stream_address_q;
  end

  always_ff @(posedge clk_i) begin
    if (prepare) begin
      prepared_q <= 1'b1;
      group_q <= !last_group;
      if (last_group) slot_q <= slot_q + 1'b1;
      if (starts_tile) block_address_q <= address;
      next_address_q <= address;
      last_word_q <= cycle_t'(ChainLength - 1 + (step.position.last_step && !step.hold ? ParameterWords : 0));
      next_q <= '{
          group: group_q,
          slot: slot_q,
          frees_slot: last_group,
          last_pixel: last_pixel,
          starts_sums: step.position.first_step && !step.resume,
          ends_sums: step.position.last_step,
          has_parameters: step.position.last_step && !step.hold,
          ends_instruction: last_group && step.position.ends_block && step.position.last_block,
          count: step.hold ? '0 : group_q ? step.channels - count_t'(Outputs)
              : last_group ? step.channels : count_t'(Outputs),
          finish: step.finish
      };
    end
    if (start) begin
      prepared_q <= 1'b0;
      stream_address_q <= next_address_q + weight_address_t'(last_word_q) + 1'b1;
    end
    if (clear_i) {prepared_q, group_q, slot_q} <= '0;
  end

  // ---- Start it once the finisher has room for all its results

  logic [$clog2(Jobs):0] free_jobs_q, taken_jobs_q;
  logic set_room;
  cycle_t last_pair;

  assign last_pair = next_q.last_pixel[PairBits:1];

  avocet_credit #(ParameterEntries) u_sets (
      .clk_i,
      .clear_i,
      .take_i(start && next_q.has_parameters),
      .give_i(set_freed_i),
      .available_o(set_room)
  );

  always_ff @(posedge clk_i) begin
    taken_jobs_q <= start && next_q.ends_sums ? $bits(free_jobs_q)'(last_pair) + 1'b1 : '0;
    free_jobs_q <= free_jobs_q - taken_jobs_q + $bits(free_jobs_q)'(job_freed_i);
    allowed_q <= prepared_q && !start && set_room
        && (!next_q.ends_sums || free_jobs_q > $bits(free_jobs_q)'(last_pair));
    if (clear_i) begin
      free_jobs_q <= $bits(free_jobs_q)'(Jobs);
      allowed_q <= 1'b0;
    end
  end

  // ---- Run it

  cycle_t words_left_q;
  logic last_word_now_q;

  assign start = allowed_q && (!read_weights_o || last_word_now_q) && (!pair_o.valid || pair_o.last);
  assign parameter_word_o = read_weights_o && pair_o.pass.has_parameters && words_left_q < cycle_t'(ParameterWords);

  always_ff @(posedge clk_i) begin
    first_word_o <= start;
    if (start) begin
      read_weights_o <= 1'b1;
      weight_address_o <= next_address_q;
      words_left_q <= last_word_q;
      last_word_now_q <= 1'b0;
      pair_o <= '{valid: 1'b1, last: last_pair == '0, index: '0, pass: next_q};
    end else begin
      if (last_word_now_q) read_weights_o <= 1'b0;
      weight_address_o <= weight_address_o + 1'b1;
      words_left_q <= words_left_q - 1'b1;
      last_word_now_q <= words_left_q == 1;
      if (pair_o.last) pair_o.valid <= 1'b0;
      pair_o.index <= pair_o.index + 1'b1;
      pair_o.last <= pair_o.index + 1'b1 == pair_o.pass.last_pixel[PairBits:1];
    end
    if (clear_i) begin
      read_weights_o <= 1'b0;
      pair_o.valid <= 1'b0;
    end
  end

endmodule
