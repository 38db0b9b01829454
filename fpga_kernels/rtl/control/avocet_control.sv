// The AXI4-Lite registers, and the life of a run: clear, run, drain the bus, done.
//
// The rest of the kernel is held clear between runs, for long enough to empty its longest pipeline. Regions cannot be
// changed during a run, so what the burst checkers compare against is what the run started with.
module avocet_control
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic reset_i,

    input logic aw_valid_i,
    output logic aw_ready_o,
    input logic [7:0] aw_address_i,
    input logic w_valid_i,
    output logic w_ready_o,
    input logic [31:0] w_data_i,
    input logic [3:0] w_strobes_i,
    output logic b_valid_o,
    input logic b_ready_i,
    input logic ar_valid_i,
    output logic ar_ready_o,
    input logic [7:0] ar_address_i,
    output logic r_valid_o,
    input logic r_ready_i,
    output logic [31:0] r_data_o,
    output logic interrupt_o,

    output extent_t regions_o[Regions],
    output logic clear_o,
    output logic halt_o,
    input logic ended_i,
    input fault_t fault_i,
    input logic bus_idle_i
);

  localparam logic [7:0] Control = 8'h00;
  localparam logic [7:0] GlobalInterruptEnable = 8'h04;
  localparam logic [7:0] InterruptEnable = 8'h08;
  localparam logic [7:0] InterruptStatus = 8'h0c;
  localparam logic [7:0] FirstRegion = 8'h10;  // base low, base high and size, every 16 bytes
  localparam logic [7:0] Status = 8'h50;
  localparam logic [7:0] CyclesLow = 8'h54;
  localparam logic [7:0] CyclesHigh = 8'h58;
  localparam logic [7:0] Version = 8'h5c;
  localparam logic [7:0] ProfileId = 8'h60;
  localparam logic [7:0] SoftReset = 8'h64;
  localparam logic [7:0] FaultIndex = 8'h68;

  localparam int ClearCycles = 63;
  localparam int HaltCycles = 7;  // for the halt to reach the ports, and their answer to come back

  typedef enum logic [1:0] {
    StateIdle,
    StateRunning,
    StateDraining
  } state_t;

  state_t state_q;
  logic start_q, done_q, resetting_q, interrupts_on_q, misaligned_q;
  logic [1:0] interrupt_enable_q, interrupt_status_q;
  logic [6:0] timer_q;  // counts down, and stops below zero
  logic timer_done;
  logic [47:0] cycles_q;
  status_t status_q;
  index_t fault_index_q;
  logic [2:0][31:0] region_words_q[Regions];
  logic [Regions-1:0] misaligned;

  // ---- The bus

  logic has_address_q, has_data_q, reading_q, writing_q;
  logic [7:0] write_address_q, read_address_q;
  logic [31:0] write_data_q;
  logic [3:0] strobes_q;

  assign aw_ready_o = !has_address_q;
  assign w_ready_o = !has_data_q;
  assign ar_ready_o = !reading_q && !r_valid_o;

  function automatic logic writes(logic [7:0] address);
    return writing_q && write_address_q == address && strobes_q[0];
  endfunction

  logic [31:0][31:0] readable;

  always_comb begin
    readable = '0;
    readable[Control/4] = 32'({done_q, !start_q, done_q, start_q});
    readable[GlobalInterruptEnable/4] = 32'(interrupts_on_q);
    readable[InterruptEnable/4] = 32'(interrupt_enable_q);
    readable[InterruptStatus/4] = 32'(interrupt_status_q);
    for (int r = 0; r < Regions; r++) readable[int'(FirstRegion)/4+4*r+:3] = region_words_q[r];
    readable[Status/4] = 32'(status_q);
    readable[CyclesLow/4] = cycles_q[31:0];
    readable[CyclesHigh/4] = 32'(cycles_q[47:32]);
    readable[Version/4] = IsaVersion;
    readable[ProfileId/4] = Profile.id;
    readable[SoftReset/4] = 32'(resetting_q);
    readable[FaultIndex/4] = fault_index_q;
  end

  always_ff @(posedge clk_i) begin
    if (aw_ready_o) {has_address_q, write_address_q} <= {aw_valid_i, aw_address_i & 8'hfc};
    if (w_ready_o) {has_data_q, write_data_q, strobes_q} <= {w_valid_i, w_data_i, w_strobes_i};
    if (b_ready_i) b_valid_o <= 1'b0;
    writing_q <= has_address_q && has_data_q && !b_valid_o && !writing_q;
    if (writing_q) {has_address_q, has_data_q, b_valid_o} <= 3'b001;

    reading_q <= ar_valid_i && ar_ready_o;
    read_address_q <= ar_address_i & 8'hfc;
    if (r_ready_i) r_valid_o <= 1'b0;
    if (reading_q) {r_valid_o, r_data_o} <= {1'b1, read_address_q[7] ? '0 : readable[read_address_q[6:2]]};

    if (reset_i) {has_address_q, has_data_q, writing_q, b_valid_o, reading_q, r_valid_o} <= '0;
  end

  for (genvar r = 0; r < Regions; r++) begin : g_region
    logic reset;

    avocet_kept_register u_reset (
        .clk_i,
        .data_i(reset_i),
        .data_o(reset)
    );

    assign regions_o[r] = '{base: {region_words_q[r][1], region_words_q[r][0]}, size: region_words_q[r][2]};
    assign misaligned[r] = region_words_q[r][0] % RegionAlignment != 0;

    always_ff @(posedge clk_i) begin
      for (int w = 0; w < 3; w++) begin
        if (writing_q && !start_q && write_address_q == FirstRegion + 8'(16 * r + 4 * w)) begin
          for (int b = 0; b < 4; b++) if (strobes_q[b]) region_words_q[r][w][8*b+:8] <= write_data_q[8*b+:8];
        end
      end
      if (reset) region_words_q[r] <= '0;
    end
  end

  // ---- The run

  logic finish;

  assign timer_done = timer_q[6];
  assign finish = state_q == StateDraining && timer_done && bus_idle_i;
  assign clear_o = state_q == StateIdle;

  always_ff @(posedge clk_i) begin
    misaligned_q <= misaligned != '0;
    interrupt_o <= interrupts_on_q && interrupt_status_q != '0;
    if (!timer_done) timer_q <= timer_q - 1'b1;
    if (start_q) cycles_q <= cycles_q + 1'b1;

    if (reading_q && read_address_q == Control) done_q <= 1'b0;
    if (writes(GlobalInterruptEnable)) interrupts_on_q <= write_data_q[0];
    if (writes(InterruptEnable)) interrupt_enable_q <= write_data_q[1:0];
    if (writes(InterruptStatus)) interrupt_status_q <= interrupt_status_q ^ write_data_q[1:0];
    if (writes(SoftReset) && write_data_q[0]) resetting_q <= 1'b1;
    if (writes(Control) && write_data_q[0] && !start_q && !resetting_q) begin
      {start_q, done_q} <= 2'b10;
      cycles_q <= '0;
      status_q <= StatusSuccess;
      fault_index_q <= '0;
    end

    if (state_q == StateIdle && resetting_q) begin
      {start_q, done_q, resetting_q, interrupt_status_q} <= '0;
    end else if (state_q == StateIdle && start_q && timer_done) begin
      state_q <= StateRunning;
      halt_o <= misaligned_q;
      if (misaligned_q) status_q <= StatusMisalignedRegion;
    end else if (state_q == StateRunning && (ended_i || fault_i.valid || resetting_q || halt_o)) begin
      state_q <= StateDraining;
      halt_o <= 1'b1;
      timer_q <= 7'(HaltCycles);
      if (fault_i.valid && !halt_o) {status_q, fault_index_q} <= {fault_i.status, fault_i.index};
    end else if (finish) begin
      state_q <= StateIdle;
      timer_q <= 7'(ClearCycles);
      {start_q, done_q} <= {1'b0, !resetting_q};
      if (!resetting_q) interrupt_status_q <= interrupt_status_q | interrupt_enable_q;
    end

    if (reset_i) begin
      state_q <= StateIdle;
      timer_q <= 7'(ClearCycles);
      halt_o <= 1'b1;
      {start_q, done_q, resetting_q, interrupts_on_q, interrupt_enable_q, interrupt_status_q} <= '0;
      {cycles_q, fault_index_q} <= '0;
      status_q <= StatusSuccess;
    end
  end

endmodule
