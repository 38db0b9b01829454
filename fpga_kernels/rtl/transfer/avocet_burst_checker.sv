// The only way to the bus: gives a burst its address if it lies within its region, and else reports a fault and lets
// nothing further pass. A burst covers whole words, and at most one passes in three cycles.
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

  logic held_q, measured_q, checked_q, allowed_q, permitted_q;
  burst_t held_burst_q;
  logic [33:0] end_offset_q;
  /* verilator lint_off UNUSEDSIGNAL */
  extent_t region_q;
  logic [BurstShift:0] last_byte;
  /* verilator lint_on UNUSEDSIGNAL */
  logic writable;

  assign last_byte = (BurstShift + 1)'(held_burst_q.offset[WordShift-1:0]) + held_burst_q.bytes - 1'b1;
  assign writable = held_burst_q.region == RegionOutputs || held_burst_q.region == RegionScratch;
  assign ready_o = !held_q;
  assign valid_o = checked_q && allowed_q && !halt_i;
  assign fault_o = '{valid: checked_q && !allowed_q, status: StatusOutsideRegion, index: burst_o.index};

  always_ff @(posedge clk_i) begin
    if (!held_q) {held_q, held_burst_q} <= {valid_i, burst_i};

    measured_q <= held_q;
    region_q <= regions_i[held_burst_q.region];
    end_offset_q <= 34'(held_burst_q.offset) + 34'(held_burst_q.bytes);
    permitted_q <= held_burst_q.owner != OwnerStore || writable;

    if (!checked_q) begin
      if (measured_q) {held_q, measured_q, checked_q} <= 3'b001;
      burst_o <= held_burst_q;
      allowed_q <= permitted_q && end_offset_q <= 34'(region_q.size);
      axi_o.address <= {
        region_q.base[63:CarryBits],
        region_q.base[CarryBits-1:BurstShift] + (CarryBits - BurstShift)'(held_burst_q.offset[31:BurstShift]),
        held_burst_q.offset[BurstShift-1:WordShift],
        WordShift'(0)
      };
      axi_o.length <= 8'(last_byte[BurstShift-1:$clog2(BeatBytes)]) | 8'(Ports - 1);
    end else if (valid_o && ready_i) begin
      checked_q <= 1'b0;
    end
    if (clear_i) {held_q, measured_q, checked_q} <= '0;
  end

endmodule
