// Counts the places taken in a buffer further down a pipeline, so that the pipeline itself never has to stall.
module avocet_credit #(
    parameter int Places = 2
) (
    input logic clk_i,
    input logic clear_i,
    input logic take_i,
    input logic give_i,
    output logic available_o
);

  localparam int Bits = $clog2(Places + 1);

  // The count follows a cycle behind, so that the handshakes, which come late, drive only three registers.
  logic [Bits-1:0] taken_q;
  logic up_q, down_q, one_left;

  assign one_left = up_q ? taken_q == Bits'(Places - 2) : taken_q == Bits'(down_q ? Places : Places - 1);

  always_ff @(posedge clk_i) begin
    up_q <= take_i && !give_i;
    down_q <= give_i && !take_i;
    taken_q <= taken_q + Bits'(signed'({down_q, up_q || down_q}));
    available_o <= give_i ? available_o || !take_i : available_o && !(take_i && one_left);
    if (clear_i) begin
      {up_q, down_q, taken_q} <= '0;
      available_o <= 1'b1;
    end else begin
      assert (available_o || !take_i);
      assert (taken_q != '0 || !down_q);
    end
  end

endmodule
