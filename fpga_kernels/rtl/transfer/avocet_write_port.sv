// The write channels of one AXI master. It has room for the data of every burst that it takes, and turns words into
// beats. Addresses and data go out independently of each other.
module avocet_write_port
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,

    input logic valid_i,
    input axi_address_t burst_i,
    output logic ready_o,

    input logic word_valid_i,
    input logic last_word_i,
    input logic [WordBytes-1:0] strobes_i,
    input word_t word_i,

    output write_request_t axi_o,
    input write_response_t axi_i,

    output logic answered_o,  // the oldest burst that has not been freed has its response
    output logic failed_o,
    input logic free_i
);

  logic clear, slot_room, address_valid_q, beat_valid_q, response_valid_q, error_q, request, send;
  axi_address_t address_q;
  axi_write_t beats[Ports], beat, beat_q;
  logic [Ports-1:0] beat_valid, turn_q;

  assign ready_o = !address_valid_q && slot_room;
  assign request = valid_i && ready_o;
  assign send = (beat_valid & turn_q) != '0 && (!beat_valid_q || axi_i.w_ready);
  assign axi_o = '{aw_valid: address_valid_q, aw: address_q, w_valid: beat_valid_q, w: beat_q};

  avocet_kept_register u_clear (
      .clk_i,
      .data_i(clear_i),
      .data_o(clear)
  );

  avocet_credit #(PortBursts) u_slots (
      .clk_i,
      .clear_i(clear),
      .take_i(request),
      .give_i(free_i),
      .available_o(slot_room)
  );

  for (genvar b = 0; b < Ports; b++) begin : g_beat
    avocet_fifo #($bits(axi_write_t), PortBursts * BurstWords) u_beats (
        .clk_i,
        .clear_i(clear),
        .push_i (word_valid_i),
        .data_i ({last_word_i && b == Ports - 1, strobes_i[b*BeatBytes+:BeatBytes], word_i[b*BeatBits+:BeatBits]}),
        .pop_i  (send && turn_q[b]),
        .valid_o(beat_valid[b]),
        .data_o (beats[b])
    );
  end

  always_comb begin
    beat = beats[0];
    for (int b = 1; b < Ports; b++) if (turn_q[b]) beat = beats[b];
  end

  always_ff @(posedge clk_i) begin
    if (axi_i.aw_ready) address_valid_q <= 1'b0;
    if (request) {address_valid_q, address_q} <= {1'b1, burst_i};
    if (axi_i.w_ready) beat_valid_q <= 1'b0;
    if (send) begin
      {beat_valid_q, beat_q} <= {1'b1, beat};
      turn_q <= next_port(turn_q);
    end
    {response_valid_q, error_q} <= {axi_i.b_valid, axi_i.b_response != '0};
    if (clear) begin
      {address_valid_q, beat_valid_q} <= '0;
      turn_q <= 1;
    end
  end

  avocet_fifo #(1, PortBursts) u_responses (
      .clk_i,
      .clear_i(clear),
      .push_i (response_valid_q),
      .data_i (error_q),
      .pop_i  (free_i),
      .valid_o(answered_o),
      .data_o (failed_o)
  );

endmodule
