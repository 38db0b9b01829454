// Reads the program ahead of the dispatcher, never past its region, and hands it over a beat at a time.
module avocet_fetcher
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input logic [31:0] size_i,  // steady from before the clear ends
    /* verilator lint_on UNUSEDSIGNAL */
    input index_t index_i,

    output logic burst_valid_o,
    output burst_t burst_o,
    input logic burst_ready_i,
    input logic word_valid_i,
    input word_t word_i,

    output logic valid_o,
    output beat_t beat_o,
    input logic ready_i,
    output logic exhausted_o  // the region has no further beat
);

  localparam int BeatShift = $clog2(BeatBytes);
  localparam int BurstBeats = BurstBytes / BeatBytes;
  localparam int Bursts = 4;

  typedef logic [31-BeatShift:0] beats_t;

  beats_t to_request_q, to_deliver_q;
  logic [31-BurstShift:0] burst_q;
  logic [$clog2(BurstBeats)-1:0] beat_q;
  logic room, more_q, whole_burst, request, deliver;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [Ports-1:0] beat_valid;
  /* verilator lint_on UNUSEDSIGNAL */
  word_t word;

  assign whole_burst = to_request_q >= beats_t'(BurstBeats);
  assign burst_valid_o = room && more_q;
  assign request = burst_valid_o && burst_ready_i;
  assign deliver = beat_valid[Ports-1] && !exhausted_o && (!valid_o || ready_i);
  assign burst_o = '{
          owner: OwnerFetch,
          index: index_i,
          last: 1'b0,
          region: RegionProgram,
          memory: MemoryWeights,  // which, like a program, arrive in whole words
          offset: {1'b0, burst_q, BurstShift'(0)},
          bytes: whole_burst ? (BurstShift + 1)'(BurstBytes) : (BurstShift + 1)'({to_request_q, BeatShift'(0)}),
          address: '0
      };

  avocet_credit #(Bursts) u_credit (
      .clk_i,
      .clear_i,
      .take_i(request),
      .give_i(deliver && beat_q == '1),
      .available_o(room)
  );

  // A queue for each beat of a word shares out the loads of the read address. A word stays until its last beat goes.
  for (genvar b = 0; b < Ports; b++) begin : g_beat
    avocet_fifo #(BeatBits, Bursts * BurstWords) u_beats (
        .clk_i,
        .clear_i,
        .push_i (word_valid_i),
        .data_i (word_i[b*BeatBits+:BeatBits]),
        .pop_i  (deliver && int'(beat_q) % Ports == b),
        .valid_o(beat_valid[b]),
        .data_o (word[b*BeatBits+:BeatBits])
    );
  end

  always_ff @(posedge clk_i) begin
    if (request) begin
      burst_q <= burst_q + 1'b1;
      to_request_q <= to_request_q - beats_t'(BurstBeats);
      more_q <= to_request_q > beats_t'(BurstBeats);
    end
    if (ready_i) valid_o <= 1'b0;
    if (deliver) begin
      valid_o <= 1'b1;
      beat_o <= word[int'(beat_q)%Ports*BeatBits+:BeatBits];
      beat_q <= beat_q + 1'b1;
      to_deliver_q <= to_deliver_q - 1'b1;
      exhausted_o <= to_deliver_q == 1;
    end
    if (clear_i) begin
      {valid_o, burst_q, beat_q} <= '0;
      to_request_q <= size_i[31:BeatShift];
      to_deliver_q <= size_i[31:BeatShift];
      more_q <= size_i[31:BeatShift] != '0;
      exhausted_o <= size_i[31:BeatShift] == '0;
    end
  end

endmodule
