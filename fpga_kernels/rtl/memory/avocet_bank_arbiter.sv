// Shares one port of every bank between the clients, and turns their byte addresses into a row for each granule.
//
// An access starts in one row and may run on into the next, which may lie in the next bank. Granules below its first
// take the next row. A request waits in a register until no lower-numbered client wants any of its banks.
module avocet_bank_arbiter
  import avocet_pkg::*;
#(
    parameter int Span0 = 1,  // bytes in an access of each client
    parameter int Span1 = 1,
    parameter int Span2 = 1
) (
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

  function automatic logic [Banks-1:0] bank_of(address_t address);
    return Banks'(1) << (address >> BankShift);
  endfunction

  logic [Clients-1:0] valid_q;
  logic [Banks-1:0] wanted_q[Clients];
  logic [Banks-1:0] first_bank_q[Clients], next_bank_q[Clients];
  logic [Granules-1:0] wrapped_q[Clients];
  logic [BankShift-RowShift-1:0] row_q[Clients], next_row_q[Clients];

  assign granted_o[0] = valid_q[0];
  assign granted_o[1] = valid_q[1] && (wanted_q[1] & wanted_q[0]) == '0;
  assign granted_o[2] = valid_q[2] && (wanted_q[2] & (wanted_q[0] | wanted_q[1])) == '0;
  assign ready_o = ~valid_q | granted_o;

  for (genvar c = 0; c < Clients; c++) begin : g_client
    localparam address_t Reach = address_t'((c == 0 ? Span0 : c == 1 ? Span1 : Span2) - 1);

    address_t next_row;

    assign next_row = address_o[c] + address_t'(RowBytes);

    always_ff @(posedge clk_i) begin
      if (ready_o[c]) begin
        valid_q[c] <= valid_i[c];
        address_o[c] <= address_i[c];
        wanted_q[c] <= valid_i[c] ? bank_of(address_i[c]) | bank_of(address_i[c] + Reach) : '0;
      end
      if (clear_i) begin
        valid_q[c] <= 1'b0;
        wanted_q[c] <= '0;
      end
      first_bank_q[c] <= granted_o[c] ? bank_of(address_o[c]) : '0;
      next_bank_q[c] <= granted_o[c] ? bank_of(next_row) : '0;
      wrapped_q[c] <= ~({Granules{1'b1}} << address_o[c][RowShift-1:GranuleShift]);
      row_q[c] <= address_o[c][BankShift-1:RowShift];
      next_row_q[c] <= next_row[BankShift-1:RowShift];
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
          enable_o[b] <= (first_bank_q[c][b] ? ~wrapped_q[c] : '0) | (next_bank_q[c][b] ? wrapped_q[c] : '0);
          wrapped_o[b] <= wrapped_q[c];
          row_o[b] <= row_q[c];
          next_row_o[b] <= next_row_q[c];
        end
      end
    end
  end

endmodule
