// Byte i of the result is byte (i + amount) % Bytes of the data, rotator_stages(Bytes) cycles after the data.
// `valid_i` and `amount_i` are ahead of the data.
module avocet_rotator
  import avocet_pkg::*;
#(
    parameter int Bytes = 16,  // a power of two, at least 16
    parameter int OutputBytes = Bytes
) (
    input logic clk_i,
    input logic valid_i,
    input logic [$clog2(Bytes)-1:0] amount_i,
    input logic [8*Bytes-1:0] data_i,
    output logic [8*OutputBytes-1:0] data_o
);

  localparam int Stages = rotator_stages(Bytes);
  localparam int Bits = 8 * Bytes;
  localparam int SliceBits = 128;

  // Each stage is one four-way multiplexer, the coarsest first, so that a narrow result needs few of the later ones.
  for (genvar stage = 0; stage < Stages; stage++) begin : g_stage
    localparam int Digit = 2 * (Stages - 1 - stage);

    logic valid;
    /* verilator lint_off UNUSEDSIGNAL */
    logic [2*Stages-1:0] amount;
    logic [Bits-1:0] earlier, rotated_q;
    /* verilator lint_on UNUSEDSIGNAL */

    if (stage == 0) begin : g_first
      assign valid = valid_i;
      assign amount = (2 * Stages)'(amount_i);
      assign earlier = data_i;
    end else begin : g_later
      always_ff @(posedge clk_i) begin
        valid <= g_stage[stage-1].valid;
        amount <= g_stage[stage-1].amount;
      end
      assign earlier = g_stage[stage-1].rotated_q;
    end

    for (genvar low = 0; low < Bits; low += SliceBits) begin : g_slice
      logic enable;
      logic [1:0] digit;

      avocet_kept_register #(3) u_control (
          .clk_i,
          .data_i({valid, amount[Digit+:2]}),
          .data_o({enable, digit})
      );

      // The 32 bits from `first`, which may wrap past the top.
      function automatic logic [31:0] word_at(int first);
        return 32'({earlier[(first/32+1)*32%Bits+:32], earlier[first/32*32%Bits+:32]} >> first % 32);
      endfunction

      always_ff @(posedge clk_i) begin
        if (enable) begin
          for (int i = low; i < low + SliceBits; i += 32) begin
            unique case (digit)
              2'd0: rotated_q[i+:32] <= word_at(i);
              2'd1: rotated_q[i+:32] <= word_at(i + (8 << Digit));
              2'd2: rotated_q[i+:32] <= word_at(i + (16 << Digit));
              2'd3: rotated_q[i+:32] <= word_at(i + (24 << Digit));
            endcase
          end
        end
      end
    end
  end

  assign data_o = g_stage[Stages-1].rotated_q[8*OutputBytes-1:0];

endmodule
