// One loop of `count_i` turns, which starts again after its last. It can go back to a turn that it saved.
module avocet_counter #(
    parameter int Width = 16
) (
    input logic clk_i,
    input logic [Width-1:0] count_i,
    input logic start_i,
    input logic step_i,
    input logic save_i,
    input logic restore_i,
    output logic last_o
);

  logic [Width-1:0] left_q, saved_left_q;
  logic saved_last_q;

  always_ff @(posedge clk_i) begin
    if (save_i) {saved_left_q, saved_last_q} <= {left_q, last_o};
    if (start_i || (step_i && last_o)) {left_q, last_o} <= {count_i, count_i == 1};
    else if (step_i) {left_q, last_o} <= {left_q - 1'b1, left_q == 2};
    else if (restore_i) {left_q, last_o} <= {saved_left_q, saved_last_q};
  end

endmodule
