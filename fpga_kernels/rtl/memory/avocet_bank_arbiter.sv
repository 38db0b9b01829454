// Shares one port of every bank between the clients, and turns their byte addresses into a row for each granule.
//
// An access starts in one row and may run on into the next, which may lie in the next bank. Granules below its first
// take the next row. A request waits in a register until no lower-numbered client wants any of its banks.
module avocet_bank_arbiter
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,
    input logic [Clients-1:0] valid_i,
    input address_t address_i[Clients],
    output logic [Clients-1:0] ready_o,
    // The request that waits in the register goes ahead in this cycle.
    output logic [Clients-1:0] granted_o,
    output address_t address_o[Clients],
    output logic [1:0] winner_o[Banks],  // Clients if there is none
    // Two cycles later.
    output logic [Granules-1:0] enable_o[Banks],
    output logic [Granules-1:0] wrapped_o[Banks],
    output logic [BankShift-RowShift-1:0] row_o[Banks],
    output logic [BankShift-RowShift-1:0] next_row_o[Banks]
);

  localparam int BankBits = AddressBits - BankShift;

  /* verilator lint_off UNUSEDSIGNAL */
  function automatic logic [Banks-1:0] bank_of(address_t address);
    return Banks'(1) << address[BankShift+:BankBits];
  endfunction

  // Addresses wrap, so the row after the very last is the first of bank 0.
  function automatic logic [Banks-1:0] bank_of_next_row(address_t address);
    if (address[BankShift-1:RowShift] != '1) return bank_of(address);
    return bank_of(address) << 1 | Banks'(address[BankShift+:BankBits] == '1);
  endfunction
  /* verilator lint_on UNUSEDSIGNAL */

  logic [Clients-1:0] valid_q, granted_q;
  logic [Banks-1:0] wanted_q[Clients];
  logic [Banks-1:0] first_bank_q[Clients], next_bank_q[Clients];
  logic [Granules-1:0] wrapped_q[Clients];
  logic [BankShift-RowShift-1:0] row_q[Clients], next_row_q[Clients];

  assign granted_o[0] = valid_q[0];
  assign granted_o[1] = valid_q[1] && (wanted_q[1] & wanted_q[0]) == '0;
  assign granted_o[2] = valid_q[2] && (wanted_q[2] & (wanted_q[0] | wanted_q[1])) == '0;
  assign ready_o = ~valid_q | granted_o;

  for (genvar c = 0; c < Clients; c++) begin : g_client
    always_ff @(posedge clk_i) begin
      if (ready_o[c]) begin
        valid_q[c] <= valid_i[c];
        address_o[c] <= address_i[c];
        wanted_q[c] <= valid_i[c] ? bank_of(address_i[c]) | bank_of_next_row(address_i[c]) : '0;
      end
      if (clear_i) begin
        valid_q[c] <= 1'b0;
        wanted_q[c] <= '0;
      end
      granted_q[c] <= granted_o[c];
      first_bank_q[c] <= bank_of(address_o[c]);
      next_bank_q[c] <= bank_of_next_row(address_o[c]);
      wrapped_q[c] <= ~({Granules{1'b1}} << address_o[c][RowShift-1:GranuleShift]);
      row_q[c] <= address_o[c][BankShift-1:RowShift];
      next_row_q[c] <= address_o[c][BankShift-1:RowShift] + 1'b1;
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    logic [1:0] winner_q;

    assign winner_o[b] = wanted_q[0][b] ? 2'd0 : wanted_q[1][b] ? 2'd1 : wanted_q[2][b] ? 2'd2 : 2'(Clients);

    always_ff @(posedge clk_i) begin
      winner_q <= winner_o[b];
      enable_o[b] <= '0;
      for (int c = 0; c < Clients; c++) begin
        if (winner_q == 2'(c)) begin
          if (granted_q[c]) begin
            enable_o[b] <= (first_bank_q[c][b] ? ~wrapped_q[c] : '0) | (next_bank_q[c][b] ? wrapped_q[c] : '0);
          end
          wrapped_o[b] <= wrapped_q[c];
          row_o[b] <= row_q[c];
          next_row_o[b] <= next_row_q[c];
        end
      end
    end
  end

endmodule
