// A cursor over a view: the offset of its row within the ring, and its column, which starts at `origin_i`.
module avocet_view_walker
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input view_t view_i,  // steady from the start on; `base` is left to the user
    /* verilator lint_on UNUSEDSIGNAL */
    input logic [AddressBits:0] origin_i,
    input move_t move_i,
    output address_t row_o,
    output logic [AddressBits:0] column_o
);

  address_t saved_row_q;
  logic [AddressBits:0] block_column_q, saved_column_q, next_block_column;
  logic [AddressBits+1:0] wrapping_step_q, wrapped_row;

  // The row past the ring's end is computed beside the plain one, and is the right one unless it is negative.
  assign wrapped_row = {2'b0, row_o} + wrapping_step_q;
  assign next_block_column = block_column_q + {1'b0, view_i.block_step};

  always_ff @(posedge clk_i) begin
    wrapping_step_q <= {2'b0, view_i.y_step} - {2'b0, view_i.ring};
    if (move_i.save) {saved_row_q, saved_column_q} <= {row_o, column_o};
    if (move_i.start) begin
      row_o <= view_i.first;
      column_o <= origin_i;
      block_column_q <= origin_i;
    end else if (move_i.next_block) begin
      row_o <= view_i.first;
      column_o <= next_block_column;
      block_column_q <= next_block_column;
    end else if (move_i.next_row) begin
      row_o <= wrapped_row[AddressBits+1] ? row_o + view_i.y_step : address_t'(wrapped_row);
      column_o <= block_column_q;
    end else if (move_i.next_x) begin
      column_o <= column_o + {1'b0, view_i.x_step};
    end else if (move_i.restore) begin
      {row_o, column_o} <= {saved_row_q, saved_column_q};
    end
  end

endmodule
