// Cuts the rows of a transfer at multiples of BurstBytes in DDR. It offers a burst in every second cycle at most.
module avocet_burst_splitter
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter owner_t Owner = OwnerLoad
) (
    input logic clk_i,
    input logic clear_i,

    input logic valid_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input logic [TransferBeats*BeatBits-1:0] instruction_i,  // with its index in the top bits
    /* verilator lint_on UNUSEDSIGNAL */
    output logic done_o,

    output logic valid_o,
    output burst_t burst_o,
    input logic ready_i
);

  transfer_t transfer;
  logic measuring_q, ends_row_q, last_q;
  logic [15:0] rows_left_q;
  logic [32:0] offset_q, next_row_offset_q;
  address_t address_q, next_row_address_q, bytes_left_q;
  logic [BurstShift:0] bytes_q, to_boundary_q;
  logic ends_row;

  function automatic logic [BurstShift:0] to_boundary(logic [BurstShift-1:0] offset);
    return (BurstShift + 1)'(BurstBytes) - {1'b0, offset};
  endfunction

  assign transfer = instruction_i[$bits(transfer_t)-1:0];
  assign ends_row = bytes_left_q <= address_t'(to_boundary_q);
  assign done_o = valid_o && ready_i && last_q;
  assign burst_o = '{
          owner: Owner,
          index: instruction_i[TransferBeats*BeatBits-1-:$bits(index_t)],
          last: last_q,
          region: transfer.region,
          memory: Owner == OwnerStore ? MemoryActivations : transfer.memory,
          offset: offset_q,
          bytes: bytes_q,
          address: address_q
      };

  always_ff @(posedge clk_i) begin
    if (measuring_q) begin
      {measuring_q, valid_o} <= 2'b01;
      ends_row_q <= ends_row;
      last_q <= ends_row && rows_left_q == 1;
      bytes_q <= ends_row ? bytes_left_q[BurstShift:0] : to_boundary_q;
    end else if (valid_o) begin
      if (ready_i) begin
        {measuring_q, valid_o} <= {!last_q, 1'b0};
        if (ends_row_q) begin
          rows_left_q <= rows_left_q - 1'b1;
          bytes_left_q <= transfer.bytes;
          offset_q <= next_row_offset_q;
          to_boundary_q <= to_boundary(next_row_offset_q[BurstShift-1:0]);
          address_q <= next_row_address_q;
          next_row_offset_q <= next_row_offset_q + 33'(transfer.stride);
          next_row_address_q <= next_row_address_q + transfer.pitch;
        end else begin
          bytes_left_q <= bytes_left_q - address_t'(bytes_q);
          offset_q <= offset_q + 33'(bytes_q);
          to_boundary_q <= to_boundary('0);
          address_q <= address_q + address_t'(bytes_q);
        end
      end
    end else if (valid_i) begin
      measuring_q <= 1'b1;
      rows_left_q <= transfer.rows;
      bytes_left_q <= transfer.bytes;
      offset_q <= 33'(transfer.offset);
      to_boundary_q <= to_boundary(transfer.offset[BurstShift-1:0]);
      address_q <= transfer.address;
      next_row_offset_q <= 33'(transfer.offset) + 33'(transfer.stride);
      next_row_address_q <= transfer.address + transfer.pitch;
    end
    if (clear_i) {measuring_q, valid_o} <= '0;
  end

endmodule
