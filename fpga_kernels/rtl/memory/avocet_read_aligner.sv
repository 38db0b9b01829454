// Gathers one client's granules from the banks, and rotates the addressed byte to the front.
module avocet_read_aligner
  import avocet_pkg::*;
#(
    parameter int Bytes = 16
) (
    input logic clk_i,
    input logic granted_i,
    input address_t address_i,
    input logic [8*GranuleBytes-1:0] granules_i[Granules][Banks],  // four cycles after the grant
    output logic valid_o,  // ahead of the data
    output logic [8*Bytes-1:0] data_o
);

  localparam int BankBits = $clog2(Banks);
  localparam int GranuleBits = 8 * GranuleBytes;

  logic granted, gather_q;
  /* verilator lint_off UNUSEDSIGNAL */
  address_t address, next_row;
  /* verilator lint_on UNUSEDSIGNAL */
  logic [RowShift-1:0] amount_q;
  logic [8*RowBytes-1:0] row_q;

  avocet_delay #(1 + AddressBits, 3) u_request (
      .clk_i,
      .data_i({granted_i, address_i}),
      .data_o({granted, address})
  );

  assign next_row = address + address_t'(RowBytes);

  always_ff @(posedge clk_i) begin
    gather_q <= granted;
    amount_q <= address[RowShift-1:0];
  end

  for (genvar g = 0; g < Granules; g++) begin : g_granule
    logic [BankBits-1:0] bank_q;
    logic wrapped;

    assign wrapped = g < int'(address[RowShift-1:GranuleShift]);

    always_ff @(posedge clk_i) begin
      bank_q <= wrapped ? next_row[BankShift+:BankBits] : address[BankShift+:BankBits];
      row_q[g*GranuleBits+:GranuleBits] <= granules_i[g][bank_q];
    end
  end

  avocet_rotator #(RowBytes, Bytes) u_rotator (
      .clk_i,
      .valid_i (gather_q),
      .amount_i(amount_q),
      .data_i  (row_q),
      .data_o
  );

  avocet_delay #(1, rotator_stages(RowBytes)) u_valid (
      .clk_i,
      .data_i(gather_q),
      .data_o(valid_o)
  );

endmodule
