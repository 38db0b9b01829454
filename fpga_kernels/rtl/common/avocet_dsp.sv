// One DSP48E2 with its input, M and P registers, and its behavioural twin: p = a * b + addend, three cycles after b.
//
// A stationary DSP holds two values of `a`: `stage_i` takes the next one while the current one multiplies, and
// `swap_i`, timed like the first `b` that needs it, makes it current. Otherwise `a` is timed like `b`.
module avocet_dsp #(
    parameter bit Stationary = 0,
    parameter bit Cascaded = 0,  // the addend is `cascade_i`, from the DSP below
    parameter bit Accumulates = 0,  // the addend is `p` of two cycles before if `accumulate_i`, a cycle after b, is set
    parameter logic [47:0] Constant = '0  // the addend of a DSP that does neither
) (
    input logic clk_i,
    input logic signed [26:0] a_i,
    input logic signed [17:0] b_i,
    input logic stage_i,
    input logic swap_i,
    input logic accumulate_i,
    input logic [47:0] cascade_i,
    output logic [47:0] cascade_o,
    output logic [47:0] p_o
);

`ifdef SYNTHESIS
  logic [1:0] w_select;
  logic [2:0] z_select;

  assign w_select = Cascaded || Accumulates ? 2'b00 : 2'b10;  // nothing, or RND
  assign z_select = Cascaded ? 3'b001 : {1'b0, {2{Accumulates && accumulate_i}}};  // PCIN, C or nothing

  DSP48E2 #(
      .AREG(Stationary ? 2 : 1),
      .ACASCREG(1),
      .BREG(1),
      .BCASCREG(1),
      .CREG(1),
      .MREG(1),
      .PREG(1),
      .OPMODEREG(1),
      .ADREG(0),
      .DREG(0),
      .ALUMODEREG(0),
      .INMODEREG(0),
      .CARRYINREG(0),
      .CARRYINSELREG(0),
      .RND(Constant)
  ) u_dsp (
      .CLK(clk_i),
      .A({3'b0, a_i}),
      .B(b_i),
      .C(Accumulates ? p_o : 48'b0),
      .D(27'b0),
      .PCIN(cascade_i),
      .PCOUT(cascade_o),
      .P(p_o),
      .OPMODE({w_select, z_select, 4'b0101}),
      .ALUMODE(4'b0),
      .INMODE(5'b0),
      .CARRYIN(1'b0),
      .CARRYINSEL(3'b0),
      .CEA1(Stationary && stage_i),
      .CEA2(!Stationary || swap_i),
      .CEB1(1'b0),
      .CEB2(1'b1),
      .CEC(Accumulates),
      .CEM(1'b1),
      .CEP(1'b1),
      .CECTRL(1'b1),
      .CEAD(1'b0),
      .CED(1'b0),
      .CEALUMODE(1'b0),
      .CEINMODE(1'b0),
      .CECARRYIN(1'b0),
      .RSTA(1'b0),
      .RSTB(1'b0),
      .RSTC(1'b0),
      .RSTD(1'b0),
      .RSTM(1'b0),
      .RSTP(1'b0),
      .RSTCTRL(1'b0),
      .RSTALUMODE(1'b0),
      .RSTINMODE(1'b0),
      .RSTALLCARRYIN(1'b0)
  );
`else
  // The registers are as wide as the simulator's own integers, which spares it a mask or an extension at each.
  longint staged_q, a_q, b_q, m_q, c_q;
  /* verilator lint_off UNUSEDSIGNAL */
  longint p_q;
  /* verilator lint_on UNUSEDSIGNAL */
  logic accumulate_q;

  always_ff @(posedge clk_i) begin
    if (Accumulates) p_q <= m_q + (accumulate_q ? c_q : 0);
    else p_q <= m_q + (Cascaded ? 64'(cascade_i) : 64'(Constant));
    c_q <= p_q;
    accumulate_q <= accumulate_i;
    m_q <= a_q * b_q;
    b_q <= 64'(b_i);
    if (!Stationary) a_q <= 64'(a_i);
    else if (swap_i) a_q <= staged_q;
    if (stage_i) staged_q <= 64'(a_i);
  end

  assign p_o = p_q[47:0];
  assign cascade_o = p_q[47:0];
`endif

endmodule
