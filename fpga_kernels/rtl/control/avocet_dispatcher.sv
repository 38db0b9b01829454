// Checks each instruction and deals its beats to its engine's queue. It keeps the tokens: how many instructions each
// engine has been dealt, and how many it has finished. The last beat of a faulty instruction is never dealt.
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
  logic first_body_q, ending_q, malformed_q, is_header, is_transfer, take, body_valid;

  assign is_header = beats_left_q == '0;
  assign is_transfer = !engine_q[EngineMatrix] && !engine_q[EngineVector];
  assign ready_o = room_i == '1 && !ending_q && !malformed_q && early_wait_q == '0;
  assign take = valid_i && ready_o;

  always_comb begin
    for (int e = 0; e < Engines; e++) named[e] = header.opcode == 8'(e + 1);
    if (is_transfer) body_valid = transfer.rows != '0 && transfer.bytes != '0;
    else if (engine_q[EngineMatrix]) body_valid = loops_valid(compute.loops, 2 * Outputs, MaxTilePixels);
    else body_valid = loops_valid(vector_body.compute.loops, RowBytes, 1) && vector_body.mode <= ModeMultiply;
  end

  logic clear_tokens;

  avocet_kept_register u_clear_tokens (
      .clk_i,
      .data_i(clear_i),
      .data_o(clear_tokens)
  );

  always_ff @(posedge clk_i) begin
    push_o <= '0;
    beat_o <= beat_i;
    if (take && is_header) begin
      engine_q <= named;
      push_o <= named;
      first_body_q <= 1'b1;
      ending_q <= header.opcode == OpcodeEnd;
      malformed_q <= named == '0 && header.opcode != OpcodeEnd;
      beats_left_q <= 3'(named[EngineMatrix] ? MatrixBeats : named[EngineVector] ? VectorBeats : TransferBeats);
      for (int e = 0; e < Engines; e++) early_wait_q[e] <= waits[e] > dealt_q[e];
    end else if (take) begin
      push_o <= engine_q;
      first_body_q <= 1'b0;
      malformed_q <= first_body_q && !body_valid;
      beats_left_q <= beats_left_q - 1'b1;
      if (beats_left_q == 1) begin
        if (is_transfer) beat_o[BeatBits-1-:$bits(index_t)] <= index_o;
        index_o <= index_o + 1'b1;
        for (int e = 0; e < Engines; e++) if (engine_q[e]) dealt_q[e] <= dealt_q[e] + 1'b1;
      end
    end

    for (int e = 0; e < Engines; e++) begin
      if (finished_i[e]) finished_o[e] <= finished_o[e] + 1'b1;
      idle_q[e] <= finished_o[e] == dealt_q[e];
    end
    ended_o <= ending_q && idle_q == '1 && early_wait_q == '0;
    fault_o <= '{
        valid: malformed_q || early_wait_q != '0 || (exhausted_i && !valid_i && !ending_q),
        status: malformed_q ? StatusBadInstruction : early_wait_q != '0 ? StatusBadWait : StatusOutsideRegion,
        index: index_o
    };

    if (clear_i) {beats_left_q, ending_q, malformed_q, early_wait_q, index_o, fault_o.valid} <= '0;
    if (clear_tokens) {dealt_q, finished_o} <= '0;
  end

endmodule
