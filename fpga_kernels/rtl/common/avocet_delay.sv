// Delays a value by one cycle or more. It has no reset: the kernel holds its clear until every delay has emptied.
module avocet_delay #(
    parameter int Width = 1,
    parameter int Cycles = 1
) (
    input logic clk_i,
    input logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);

  // Padding each stage to 32-bit words lets a simulator move it whole. Synthesis drops the constant bits.
  localparam int Stride = Width <= 16 ? Width : (Width + 31) / 32 * 32;

  logic [Cycles*Stride-1:0] stages_q;

  always_ff @(posedge clk_i) stages_q <= (Cycles * Stride)'({stages_q, Stride'(data_i)});

  assign data_o = stages_q[(Cycles-1)*Stride+:Width];

endmodule
