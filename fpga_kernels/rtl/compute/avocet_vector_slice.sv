// A few lanes of the vector engine. Two lanes share a DSP at double rate, and their sums circulate through its P and C
// registers. A cycle without a tap adds zero. The controls are ahead of the data; sums follow the data by four cycles.
module avocet_vector_slice #(
    parameter int Lanes = 8
) (
    input logic clk_i,
    input logic fast_clk_i,
    input logic valid_i,
    input logic keep_larger_i,  // the operand is the larger of this value and the last operand
    input logic accumulate_i,
    input logic use_lane_weight_i,
    input logic use_last_operand_i,  // as the weight
    input logic [17:0] weight_i,  // if neither; timed like the data
    input logic [8*Lanes-1:0] values_i,
    input logic [8*Lanes-1:0] lane_weights_i,
    output logic [32*Lanes-1:0] sums_o
);

  logic valid, keep_larger, accumulate, use_lane_weight, use_last_operand, accumulate_q, dsp_accumulate;
  logic signed [7:0] operands_q[Lanes];
  logic [17:0] weights_q[Lanes];

  avocet_kept_register #(5) u_control (
      .clk_i,
      .data_i({valid_i, keep_larger_i, accumulate_i || !valid_i, use_lane_weight_i, use_last_operand_i}),
      .data_o({valid, keep_larger, accumulate, use_lane_weight, use_last_operand})
  );

  always_ff @(posedge clk_i) begin
    accumulate_q <= accumulate;
    dsp_accumulate <= accumulate_q;
  end

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    logic signed [7:0] value, lane_weight;

    assign value = values_i[8*i+:8];
    assign lane_weight = lane_weights_i[8*i+:8];

    always_ff @(posedge clk_i) begin
      if (valid) begin
        if (!keep_larger || value > operands_q[i]) operands_q[i] <= value;
        weights_q[i] <= use_lane_weight ? 18'(lane_weight) : use_last_operand ? 18'(operands_q[i]) : weight_i;
      end else begin
        weights_q[i] <= '0;
      end
    end
  end

  // The operand sits above the port's unused bits, as far up as leaves 32 bits of sum, so its sign drives few pins.
  localparam int OperandShift = 16;

  for (genvar i = 0; i < Lanes; i += 2) begin : g_pair
    logic signed [7:0] operand;
    logic [17:0] weight;
    logic [31:0] earlier_q;
    /* verilator lint_off UNUSEDSIGNAL */
    logic [47:0] p, unused_cascade;
    /* verilator lint_on UNUSEDSIGNAL */

    avocet_serializer #(26) u_serializer (
        .clk_i,
        .fast_clk_i,
        .first_i ({operands_q[i], weights_q[i]}),
        .second_i({operands_q[i+1], weights_q[i+1]}),
        .data_o  ({operand, weight})
    );

    avocet_dsp #(
        .Accumulates(1)
    ) u_dsp (
        .clk_i(fast_clk_i),
        .a_i({11'(operand), OperandShift'(0)}),
        .b_i(weight),
        .stage_i(1'b0),
        .swap_i(1'b0),
        .accumulate_i(dsp_accumulate),
        .cascade_i('0),
        .cascade_o(unused_cascade),
        .p_o(p)
    );

    always_ff @(posedge fast_clk_i) earlier_q <= p[OperandShift+:32];
    always_ff @(posedge clk_i) sums_o[32*i+:64] <= {p[OperandShift+:32], earlier_q};
  end

endmodule
