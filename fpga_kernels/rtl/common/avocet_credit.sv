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

  logic [Bits-1:0] taken_q;

  always_ff @(posedge clk_i) begin
    if (clear_i) begin
      taken_q <= '0;
      available_o <= 1'b1;
    end else if (take_i && !give_i) begin
      assert (available_o);
      taken_q <= taken_q + 1'b1;
      available_o <= taken_q != Bits'(Places - 1);
    end else if (give_i && !take_i) begin
      assert (taken_q != '0);
      taken_q <= taken_q - 1'b1;
      available_o <= 1'b1;
    end
  end

endmodule
