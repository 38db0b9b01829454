// Turns two values of one fabric cycle into successive values at double rate. Counting fast cycles from the start of
// that fabric cycle, `first_i` shows in cycle 1 and `second_i` in cycle 2.
module avocet_serializer #(
    parameter int Width = 16
) (
    input logic clk_i,
    input logic fast_clk_i,
    input logic [Width-1:0] first_i,
    input logic [Width-1:0] second_i,
    output logic [Width-1:0] data_o
);

  localparam int SliceBits = 16;

  // The toggle and its echo differ in the first half of every fabric cycle, whatever value they start from.
  logic toggle_q = 1'b0;
  logic echo_q;

  always_ff @(posedge clk_i) toggle_q <= !toggle_q;
  always_ff @(posedge fast_clk_i) echo_q <= toggle_q;

  for (genvar low = 0; low < Width; low += SliceBits) begin : g_slice
    localparam int Bits = Width - low < SliceBits ? Width - low : SliceBits;

    logic second_half;

    avocet_kept_register u_phase (
        .clk_i (fast_clk_i),
        .data_i(toggle_q != echo_q),
        .data_o(second_half)
    );

    always_ff @(posedge fast_clk_i) data_o[low+:Bits] <= second_half ? second_i[low+:Bits] : first_i[low+:Bits];
  end

endmodule
