// Runs an instruction's loops, one read a cycle: blocks, tiles, steps, then the pixels of the tile.
//
// The vector engine's tile is one pixel. Its chunk loop counts the reads of Add and Multiply, and in Depthwise mode
// each block starts by reading its channel parameters and then, in a turn of the tap loops, its weights.
module avocet_loops
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter bit IsVector = 0
) (
    input logic clk_i,
    input logic clear_i,
    input logic valid_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input loops_t loops_i,
    /* verilator lint_on UNUSEDSIGNAL */
    input mode_t mode_i,
    input logic room_i,
    output logic read_o,
    output position_t position_o,
    output move_t pixel_move_o,
    output move_t tap_move_o,
    output logic next_chunk_o,
    output logic done_o
);

  typedef enum logic [1:0] {
    PhasePixels,
    PhaseParameters,
    PhaseWeights
  } phase_t;

  phase_t phase_q, block_phase;
  logic running_q, first_block_q, first_tile_q, first_step_q, first_pixel_q;
  logic start, step_done, move;
  logic last_block, last_y, last_x, last_tap_y, last_tap_x, last_chunk, tile_full, last_parameter;
  logic last_pixel, last_step;
  logic [15:0] chunks;

  assign block_phase = IsVector && mode_i == ModeDepthwise ? PhaseParameters : PhasePixels;
  assign chunks = !IsVector ? loops_i.chunks : mode_i == ModeAdd ? 16'd2 : mode_i == ModeMultiply ? 16'd3 : 16'd1;

  assign start = valid_i && !running_q;
  assign read_o = running_q && room_i;
  assign last_pixel = IsVector || tile_full || (last_x && last_y);
  assign last_step = last_chunk && last_tap_x && last_tap_y;
  assign step_done = read_o && last_pixel && phase_q != PhaseParameters;
  assign move = read_o && phase_q == PhasePixels && (!last_pixel || last_step);
  assign next_chunk_o = step_done && !last_chunk;
  assign done_o = pixel_move_o.next_block && last_block;

  assign pixel_move_o = '{
          start: start,
          next_block: move && last_x && last_y,
          next_row: move && last_x && !last_y,
          next_x: move && !last_x,
          restore: !IsVector && step_done && !last_step && !first_pixel_q,
          save: first_pixel_q
      };
  assign tap_move_o = '{
          start: start || (step_done && last_step),
          next_row: step_done && last_chunk && last_tap_x && !last_tap_y,
          next_x: step_done && last_chunk && !last_tap_x,
          default: 1'b0
      };

  read_kind_t kind;

  always_comb begin
    if (phase_q == PhaseParameters) kind = ReadParameters;
    else if (phase_q == PhaseWeights) kind = ReadWeights;
    else if (!IsVector || first_step_q) kind = ReadSource;
    else if (mode_i == ModeMultiply) kind = last_chunk ? ReadSourceAgain : ReadSecond;
    else kind = mode_i == ModeAdd ? ReadSecond : ReadSource;
  end

  assign position_o = '{
          kind: kind,
          first_block: first_block_q,
          last_block: last_block,
          first_tile: first_tile_q,
          ends_block: last_x && last_y,
          first_step: first_step_q,
          last_step: last_step && phase_q != PhaseParameters,
          last_pixel: last_pixel
      };

  always_ff @(posedge clk_i) begin
    if (read_o) first_pixel_q <= last_pixel;
    if (step_done) first_step_q <= last_step;
    if (move && last_pixel) first_tile_q <= last_x && last_y;
    if (read_o && phase_q == PhaseParameters && last_parameter) phase_q <= PhaseWeights;
    if (step_done && phase_q == PhaseWeights && last_step) phase_q <= PhasePixels;
    if (pixel_move_o.next_block) begin
      first_block_q <= 1'b0;
      phase_q <= block_phase;
    end
    if (start) {running_q, first_block_q, first_tile_q, first_step_q, first_pixel_q} <= '1;
    if (start || !IsVector) phase_q <= block_phase;
    if (done_o || clear_i) running_q <= 1'b0;
  end

  // The loops that never go back, outermost first.
  localparam int PlainLoops = 6;

  logic [PlainLoops-1:0][15:0] counts;
  logic [PlainLoops-1:0] starts, steps, lasts;

  assign counts = {
    loops_i.blocks, 16'(ChannelParameterBytes), loops_i.taps_y, loops_i.taps_x, chunks, 16'(loops_i.tile_pixels)
  };
  assign starts = {{PlainLoops - 1{start}}, start || step_done};
  assign steps = {
    pixel_move_o.next_block,
    read_o && phase_q == PhaseParameters,
    step_done && last_chunk && last_tap_x,
    step_done && last_chunk,
    step_done,
    read_o
  };
  assign {last_block, last_parameter, last_tap_y, last_tap_x, last_chunk, tile_full} = lasts;

  for (genvar i = 0; i < PlainLoops; i++) begin : g_loop
    avocet_counter u_counter (
        .clk_i,
        .count_i(counts[i]),
        .start_i(starts[i]),
        .step_i(steps[i]),
        .save_i(1'b0),
        .restore_i(1'b0),
        .last_o(lasts[i])
    );
  end

  avocet_counter u_y (
      .clk_i,
      .count_i(loops_i.height),
      .start_i(start),
      .step_i(move && last_x),
      .save_i(pixel_move_o.save),
      .restore_i(pixel_move_o.restore),
      .last_o(last_y)
  );

  avocet_counter u_x (
      .clk_i,
      .count_i(loops_i.width),
      .start_i(start),
      .step_i(move),
      .save_i(pixel_move_o.save),
      .restore_i(pixel_move_o.restore),
      .last_o(last_x)
  );

endmodule
