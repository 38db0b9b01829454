// One engine's instructions. It offers the oldest once its waits are met, and keeps its body in place for three cycles
// after `done_i`.
module avocet_queue
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter int BodyBeats = 2
) (
    input logic clk_i,
    input logic clear_i,
    input logic halt_i,

    input logic push_i,
    input beat_t beat_i,
    output logic room_o,  // for the beats of a few more cycles

    input tokens_t finished_i,
    output logic valid_o,
    output logic [BodyBeats*BeatBits-1:0] body_o,
    input logic done_i
);

  localparam int Bits = $clog2(QueueBeats);
  localparam int Slack = 8;

  logic [Bits-1:0] write_q, read_q, level;
  logic [BodyBeats:0] wanted_q, reading_q, arriving_q;  // one bit for each beat, the header first
  logic read, complete_q;
  logic [Engines-1:0] met_q;
  beat_t beat;
  tokens_t waits_q;

  assign level = write_q - read_q;
  assign read = wanted_q != '0 && write_q != read_q;

  avocet_block_ram #(BeatBits, QueueBeats) u_beats (
      .clk_i,
      .write_i(push_i),
      .write_address_i(write_q),
      .write_data_i(beat_i),
      .read_i(read),
      .read_address_i(read_q),
      .read_data_o(beat)
  );

  always_ff @(posedge clk_i) begin
    if (push_i) write_q <= write_q + 1'b1;
    room_o <= level / Bits'(Slack) != Bits'(QueueBeats / Slack - 1);

    if (read) begin
      read_q <= read_q + 1'b1;
      wanted_q <= wanted_q << 1;
    end
    reading_q <= read ? wanted_q : '0;
    arriving_q <= reading_q;
    if (arriving_q[0]) waits_q <= beat[$bits(opcode_t)+:$bits(waits_t)];
    for (int b = 0; b < BodyBeats; b++) if (arriving_q[b+1]) body_o[b*BeatBits+:BeatBits] <= beat;
    if (arriving_q[BodyBeats]) complete_q <= 1'b1;

    for (int e = 0; e < Engines; e++) met_q[e] <= finished_i[e] >= waits_q[e];
    valid_o <= (complete_q || arriving_q[BodyBeats]) && met_q == '1 && !halt_i;

    if (done_i || clear_i) begin
      wanted_q <= 1;
      {complete_q, valid_o} <= '0;
    end
    if (clear_i) {write_q, read_q} <= '0;
  end

endmodule
