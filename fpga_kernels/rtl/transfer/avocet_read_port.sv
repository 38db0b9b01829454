// The read channels of one AXI master. Every burst has a slot waiting for it, so the port is always ready for data,
// which it turns from beats into words.
module avocet_read_port
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,

    input logic valid_i,
    input axi_address_t burst_i,
    output logic ready_o,

    output read_request_t axi_o,
    input read_response_t axi_i,

    output logic arrived_o,  // the oldest burst that has not been taken is complete
    output logic failed_o,
    input logic take_i,
    input logic read_i,  // a word of the oldest burst that is not freed; it takes two cycles, and is zero otherwise
    input logic [$clog2(BurstWords)-1:0] word_i,
    input logic free_i,
    output word_t data_o,

    output logic idle_o
);

  localparam int SlotBits = $clog2(PortBursts);
  localparam int BeatIndexBits = $clog2(BurstWords * Ports);

  logic slot_room, beat_valid_q, last_q, error_q, failed_q;
  beat_t early_beat_q, beat_q;
  logic [SlotBits-1:0] write_slot_q, read_slot_q;
  logic [BeatIndexBits-1:0] beat_index_q;
  logic [SlotBits:0] awaited_q;
  logic request, complete;

  assign ready_o = !axi_o.ar_valid && slot_room;
  assign request = valid_i && ready_o;
  assign complete = beat_valid_q && last_q;
  assign idle_o = awaited_q == '0;

  avocet_credit #(PortBursts) u_slots (
      .clk_i,
      .clear_i,
      .take_i(request),
      .give_i(free_i),
      .available_o(slot_room)
  );

  always_ff @(posedge clk_i) begin
    if (axi_i.ar_ready) axi_o.ar_valid <= 1'b0;
    if (request) axi_o <= '{ar_valid: 1'b1, ar: burst_i};

    {beat_valid_q, last_q, error_q} <= {axi_i.r_valid, axi_i.r_last, axi_i.r_response != '0};
    early_beat_q <= axi_i.r_data;
    beat_q <= early_beat_q;
    if (beat_valid_q) begin
      beat_index_q <= last_q ? '0 : beat_index_q + 1'b1;
      failed_q <= !last_q && (failed_q || error_q);
    end
    if (complete) write_slot_q <= write_slot_q + 1'b1;
    if (free_i) read_slot_q <= read_slot_q + 1'b1;
    if (request != complete) awaited_q <= request ? awaited_q + 1'b1 : awaited_q - 1'b1;

    if (clear_i) begin
      axi_o.ar_valid <= 1'b0;
      {beat_index_q, failed_q, write_slot_q, read_slot_q, awaited_q} <= '0;
    end
  end

  avocet_fifo #(1, PortBursts) u_arrivals (
      .clk_i,
      .clear_i,
      .push_i (complete),
      .data_i (failed_q || error_q),
      .pop_i  (take_i),
      .valid_o(arrived_o),
      .data_o (failed_o)
  );

  for (genvar b = 0; b < Ports; b++) begin : g_beat
    avocet_lut_ram #(BeatBits, PortBursts * BurstWords) u_slots (
        .clk_i,
        .write_i(beat_valid_q && int'(beat_index_q) % Ports == b),
        .write_address_i({write_slot_q, beat_index_q[BeatIndexBits-1:$clog2(Ports)]}),
        .write_data_i(beat_q),
        .read_i,
        .read_address_i({read_slot_q, word_i}),
        .read_data_o(data_o[b*BeatBits+:BeatBits])
    );
  end

endmodule
