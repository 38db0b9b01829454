// Checks each instruction and deals its beats to its engine's queue. It keeps the tokens: how many instructions each
// engine has been dealt, and how many it has finished.
// A faulty instruction may still be dealt, but the halt reaches its queue before the queue can offer it.
module avocet_dispatcher
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,

    input logic valid_i,
    input beat_t beat_i,
    output logic ready_o,
    input logic exhausted_i,
    output index_t index_o,

    input logic [Engines-1:0] room_i,
    output logic [Engines-1:0] push_o,
    output beat_t beat_o,

    input logic [Engines-1:0] finished_i,
    output tokens_t finished_o,

    output logic ended_o,
    output fault_t fault_o
);

  function automatic logic within_one_and(logic [7:0] value, int highest);
    return value != '0 && int'(value) <= highest;
  endfunction

  /* verilator lint_off UNUSEDSIGNAL */
  function automatic logic loops_valid(loops_t loops, int channels, int tile_pixels);
    return loops.blocks != '0 && loops.height != '0 && loops.width != '0
        && loops.taps_y != '0 && loops.taps_x != '0 && loops.chunks != '0
        && within_one_and(loops.channels, channels) && within_one_and(loops.last_channels, channels)
        && within_one_and(loops.tile_pixels, tile_pixels);
  endfunction

  // The beat seen as a header, and as the start of each body, which holds all that is checked.
  header_t header;
  transfer_t transfer;
  compute_t compute;
  vector_t vector_body;
  /* verilator lint_on UNUSEDSIGNAL */
  tokens_t waits, dealt_q;

  assign header = beat_i;
  assign waits = header.waits;
  assign transfer = $bits(transfer_t)'(beat_i);
  assign compute = $bits(compute_t)'(beat_i);
  assign vector_body = $bits(vector_t)'(beat_i);

  logic [Engines-1:0] engine_q, named, early_wait_q, idle_q;
  logic [2:0] beats_left_q;
  logic [3:0] malformed_q;
  logic room_q, is_header_q, first_body_q, ending_q, starved_q;
  logic is_transfer, take, take_header, take_first, clear_tokens;
  index_t checked_index_q;

  assign is_transfer = !engine_q[EngineMatrix] && !engine_q[EngineVector];
  assign ready_o = room_q && !ending_q;
  assign take = valid_i && ready_o;
  assign take_header = take && is_header_q;
  assign take_first = take && first_body_q;

  for (genvar e = 0; e < Engines; e++) begin : g_engine
    assign named[e] = header.opcode == 8'(e + 1);
  end

  avocet_kept_register u_clear_tokens (
      .clk_i,
      .data_i(clear_i),
      .data_o(clear_tokens)
  );

  always_ff @(posedge clk_i) begin
    room_q <= room_i == '1;
    push_o <= '0;
    beat_o <= beat_i;
    if (is_transfer && !is_header_q && !first_body_q) beat_o[BeatBits-1-:$bits(index_t)] <= index_o;
    if (take_header) begin
      engine_q <= named;
      push_o <= named;
      {is_header_q, first_body_q} <= 2'b01;
      ending_q <= header.opcode == OpcodeEnd;
      beats_left_q <= 3'(named[EngineMatrix] ? MatrixBeats : named[EngineVector] ? VectorBeats : TransferBeats);
    end else if (take) begin
      push_o <= engine_q;
      {is_header_q, first_body_q} <= {beats_left_q == 1, 1'b0};
      beats_left_q <= beats_left_q - 1'b1;
      if (beats_left_q == 1) index_o <= index_o + 1'b1;
    end

    for (int e = 0; e < Engines; e++) begin
      if (take_first && engine_q[e]) dealt_q[e] <= dealt_q[e] + 1'b1;
      if (finished_i[e]) finished_o[e] <= finished_o[e] + 1'b1;
      idle_q[e] <= finished_o[e] == dealt_q[e];
      early_wait_q[e] <= take_header && waits[e] > dealt_q[e];
    end

    checked_index_q <= index_o;
    starved_q <= exhausted_i && !valid_i && !ending_q;
    malformed_q <= {
      take_header && named == '0 && header.opcode != OpcodeEnd,
      take_first && is_transfer && (transfer.rows == '0 || transfer.bytes == '0),
      take_first && engine_q[EngineMatrix] && !loops_valid(compute.loops, 2 * Outputs, MaxTilePixels),
      take_first && engine_q[EngineVector]
          && !(loops_valid(vector_body.compute.loops, RowBytes, 1) && vector_body.mode <= ModeMultiply)
    };
    ended_o <= ending_q && idle_q == '1;
    fault_o <= '{
        valid: malformed_q != '0 || early_wait_q != '0 || starved_q,
        status: malformed_q != '0 ? StatusBadInstruction : starved_q ? StatusOutsideRegion : StatusBadWait,
        index: checked_index_q
    };

    if (clear_i) begin
      {is_header_q, first_body_q} <= 2'b10;
      {ending_q, starved_q, index_o} <= '0;
    end
    if (clear_tokens) {dealt_q, finished_o} <= '0;
  end

endmodule
