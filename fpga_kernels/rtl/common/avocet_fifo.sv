// A queue in LUT RAM whose head shows one cycle after it is pushed. The sender holds a credit for every push.
module avocet_fifo #(
    parameter int Width = 1,
    parameter int Depth = 32  // a power of two
) (
    input logic clk_i,
    input logic clear_i,
    input logic push_i,
    input logic [Width-1:0] data_i,
    input logic pop_i,
    output logic valid_o,
    output logic [Width-1:0] data_o
);

  localparam int Bits = $clog2(Depth);

  (* ram_style = "distributed" *) logic [Width-1:0] entries[Depth];
  logic [Bits-1:0] write_q, read_q;
  logic [Bits:0] level_q;

  always_ff @(posedge clk_i) if (push_i) entries[write_q] <= data_i;

  assign data_o = entries[read_q];

  always_ff @(posedge clk_i) begin
    if (clear_i) begin
      write_q <= '0;
      read_q <= '0;
      level_q <= '0;
      valid_o <= 1'b0;
    end else begin
      assert (valid_o || !pop_i);
      if (push_i) write_q <= write_q + 1'b1;
      if (pop_i) read_q <= read_q + 1'b1;
      if (push_i && !pop_i) begin
        assert (!level_q[Bits]);
        level_q <= level_q + 1'b1;
        valid_o <= 1'b1;
      end else if (pop_i && !push_i) begin
        level_q <= level_q - 1'b1;
        valid_o <= level_q != 1;
      end
    end
  end

endmodule
