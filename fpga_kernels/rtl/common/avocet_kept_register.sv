// A register that synthesis must not merge with its twins: each copy exists to share out a signal's loads.
(* keep_hierarchy *)
module avocet_kept_register #(
    parameter int Width = 1
) (
    input logic clk_i,
    input logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);

  (* keep *) logic [Width-1:0] data_q;

  always_ff @(posedge clk_i) data_q <= data_i;

  assign data_o = data_q;

endmodule
