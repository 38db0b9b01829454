// A register that synthesis must not merge with its twins: each copy exists to share out a signal's loads.
module avocet_kept_register #(
    parameter int Width = 1
) (
    input logic clk_i,
    input logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);

`ifdef SYNTHESIS
  for (genvar i = 0; i < Width; i++) begin : g_bit
    (* keep, dont_touch = "true" *)
    FDRE u_register (
        .C (clk_i),
        .CE(1'b1),
        .R (1'b0),
        .D (data_i[i]),
        .Q (data_o[i])
    );
  end
`else
  always_ff @(posedge clk_i) data_o <= data_i;
`endif

endmodule
