// Runs Vector instructions: one tap of a whole row of channels in each cycle. A block's depthwise constants come
// through the same reads as its pixels, so they change in step with them.
module avocet_vector_engine
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic fast_clk_i,
    input logic clear_i,

    input logic valid_i,
    input vector_t instruction_i,
    output logic done_o,

    input table_write_t table_write_i,

    output logic read_o,
    output address_t read_address_o,
    input logic read_ready_i,
    input logic read_valid_i,
    input logic [8*RowBytes-1:0] read_data_i,

    output logic write_o,
    output write_t write_request_o,
    input logic write_ready_i,
    input logic write_granted_i
);

  localparam int Parts = RowBytes / Outputs;
  localparam int Jobs = 32;
  localparam int SliceLanes = 8;

  function automatic logic is_tap(read_kind_t kind);
    return kind != ReadWeights && kind != ReadParameters;
  endfunction

  logic job_room, set_room, job_freed, set_freed, issued, arrived;
  /* verilator lint_off UNUSEDSIGNAL */
  position_t issued_position;
  tag_t tag;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [8*RowBytes-1:0] arrived_data;

  avocet_source #(
      .IsVector(1),
      .Bytes(RowBytes)
  ) u_source (
      .*,
      .room_i(job_room && set_room),
      .issued_o(issued),
      .issued_position_o(issued_position),
      .valid_o(arrived),
      .tag_o(tag),
      .data_o(arrived_data)
  );

  avocet_credit #(Jobs) u_jobs (
      .clk_i,
      .clear_i,
      .take_i(issued && is_tap(issued_position.kind) && issued_position.last_step),
      .give_i(job_freed),
      .available_o(job_room)
  );

  avocet_credit #(ParameterEntries / Parts) u_sets (
      .clk_i,
      .clear_i,
      .take_i(issued && issued_position.kind == ReadWeights && issued_position.last_step),
      .give_i(set_freed),
      .available_o(set_room)
  );

  // ---- Multiply and accumulate. Names end in their cycle after the tag.

  logic [$clog2(MaxDepthwiseTaps)-1:0] tap_q;
  logic [8*RowBytes-1:0] values_2, lane_weights_2;
  logic [17:0] weight_1, weight_2;
  logic valid_1, keep_larger_1, accumulate_1, use_lane_weight_1, use_last_operand_1, continues;
  logic [32*RowBytes-1:0] sums_6;

  assign continues = !tag.position.first_step || tag.resume;

  always_ff @(posedge clk_i) begin
    if (arrived && tag.position.kind != ReadParameters) tap_q <= tag.position.last_step ? '0 : tap_q + 1'b1;
    if (clear_i) tap_q <= '0;
    valid_1 <= arrived && is_tap(tag.position.kind);
    keep_larger_1 <= continues && tag.mode == ModeMax;
    accumulate_1 <= continues && tag.mode != ModeMax;
    use_lane_weight_1 <= tag.mode == ModeDepthwise;
    use_last_operand_1 <= tag.position.kind == ReadSourceAgain;
    weight_1 <= tag.weight;
    weight_2 <= weight_1;
    values_2 <= arrived_data;
  end

  avocet_lut_ram #(8 * RowBytes, MaxDepthwiseTaps) u_weights (
      .clk_i,
      .write_i(arrived && tag.position.kind == ReadWeights),
      .write_address_i(tap_q),
      .write_data_i(arrived_data),
      .read_i(arrived),
      .read_address_i(tap_q),
      .read_data_o(lane_weights_2)
  );

  for (genvar lane = 0; lane < RowBytes; lane += SliceLanes) begin : g_slice
    avocet_vector_slice #(SliceLanes) u_slice (
        .clk_i,
        .fast_clk_i,
        .valid_i(valid_1),
        .keep_larger_i(keep_larger_1),
        .accumulate_i(accumulate_1),
        .use_lane_weight_i(use_lane_weight_1),
        .use_last_operand_i(use_last_operand_1),
        .weight_i(weight_2),
        .values_i(values_2[8*lane+:8*SliceLanes]),
        .lane_weights_i(lane_weights_2[8*lane+:8*SliceLanes]),
        .sums_o(sums_6[32*lane+:32*SliceLanes])
    );
  end

  // ---- Finish. A held sum still makes its job, with nothing to write, so that instructions finish in order.

  count_t last_lane;
  job_t job, job_5;
  logic job_valid_5;

  assign last_lane = tag.channels - 1'b1;
  assign job = '{
          address: tag.destination,
          step: address_t'(Outputs),
          last_part: part_t'(last_lane / count_t'(Outputs)),
          count: tag.hold ? '0 : count_t'(Outputs),
          last_count: tag.hold ? '0 : last_lane % count_t'(Outputs) + 1'b1,
          ends_parameters: tag.position.ends_block && tag.mode == ModeDepthwise,
          ends_instruction: tag.position.ends_block && tag.position.last_block,
          finish: tag.finish,
          use_uniform: tag.mode != ModeDepthwise,
          uniform: tag.uniform
      };

  avocet_delay #(1 + $bits(job_t), 5) u_job (
      .clk_i,
      .data_i({arrived && is_tap(tag.position.kind) && tag.position.last_step, job}),
      .data_o({job_valid_5, job_5})
  );

  avocet_finisher #(
      .Parts(Parts),
      .Jobs(Jobs),
      .SetEntries(Parts),
      .ParameterBytes(RowBytes)
  ) u_finisher (
      .*,
      .job_valid_i(job_valid_5),
      .job_i(job_5),
      .sums_i(sums_6),
      .job_freed_o(job_freed),
      .parameters_valid_i(arrived && tag.position.kind == ReadParameters),
      .parameters_i(arrived_data),
      .set_freed_o(set_freed)
  );

endmodule
