// The only way to the bus: gives a burst its address if it lies within its region, and else reports a fault and lets
// nothing further pass. A burst covers whole words, and at most one passes in two cycles.
module avocet_burst_checker
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,
    input logic halt_i,
    input extent_t regions_i[Regions],

    input logic valid_i,
    input burst_t burst_i,
    output logic ready_o,

    output logic valid_o,
    output burst_t burst_o,
    output axi_address_t axi_o,
    input logic ready_i,

    output fault_t fault_o
);

  // No buffer crosses a multiple of 2^48, so the carry need go no further.
  localparam int CarryBits = 48;

  logic held_q, checked_q, allowed_q;
  burst_t held_burst_q;
  /* verilator lint_off UNUSEDSIGNAL */
  extent_t region;
  logic [33:0] end_offset, last_offset;
  /* verilator lint_on UNUSEDSIGNAL */
  logic writable;

  assign region = regions_i[held_burst_q.region];
  assign end_offset = 34'(held_burst_q.offset) + 34'(held_burst_q.bytes);
  assign last_offset = 34'(held_burst_q.offset[WordShift-1:0]) + 34'(held_burst_q.bytes) - 1'b1;
  assign writable = held_burst_q.region == RegionOutputs || held_burst_q.region == RegionScratch;
  assign ready_o = !held_q;
  assign valid_o = checked_q && allowed_q && !halt_i;
  assign fault_o = '{valid: checked_q && !allowed_q, status: StatusOutsideRegion, index: burst_o.index};

  always_ff @(posedge clk_i) begin
    if (!held_q) {held_q, held_burst_q} <= {valid_i, burst_i};
    if (!checked_q) begin
      checked_q <= held_q;
      if (held_q) held_q <= 1'b0;
      burst_o <= held_burst_q;
      allowed_q <= end_offset <= 34'(region.size) && (held_burst_q.owner != OwnerStore || writable);
      axi_o.address <= {
        region.base[63:CarryBits],
        region.base[CarryBits-1:BurstShift] + (CarryBits - BurstShift)'(held_burst_q.offset[31:BurstShift]),
        held_burst_q.offset[BurstShift-1:WordShift],
        WordShift'(0)
      };
      axi_o.length <= 8'(last_offset[BurstShift-1:$clog2(BeatBytes)]) | 8'(Ports - 1);
    end else if (valid_o && ready_i) begin
      checked_q <= 1'b0;
    end
    if (clear_i) {held_q, checked_q} <= '0;
  end

endmodule
