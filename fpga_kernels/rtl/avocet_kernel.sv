// The accelerator as an XRT RTL kernel. `ap_clk_2` runs at twice the rate of `ap_clk`, with rising edges aligned.
// `ap_rst_n` must last four cycles or more. Masters beyond the profile's ports stay silent.

// Vitis finds an interface by the names of its signals, so each master is spelled out.
`define AVOCET_MASTER_PORTS(name) \
    output logic name``_awvalid, input logic name``_awready, output logic [63:0] name``_awaddr, \
    output logic [7:0] name``_awlen, output logic [2:0] name``_awsize, output logic [1:0] name``_awburst, \
    output logic name``_wvalid, input logic name``_wready, output logic [127:0] name``_wdata, \
    output logic [15:0] name``_wstrb, output logic name``_wlast, \
    input logic name``_bvalid, output logic name``_bready, input logic [1:0] name``_bresp, \
    output logic name``_arvalid, input logic name``_arready, output logic [63:0] name``_araddr, \
    output logic [7:0] name``_arlen, output logic [2:0] name``_arsize, output logic [1:0] name``_arburst, \
    input logic name``_rvalid, output logic name``_rready, input logic [127:0] name``_rdata, \
    input logic [1:0] name``_rresp, input logic name``_rlast

`define AVOCET_CONNECT_MASTER(name, port) \
  assign {name``_awsize, name``_awburst, name``_bready} = {BeatSize, Incrementing, 1'b1}; \
  assign {name``_arsize, name``_arburst, name``_rready} = {BeatSize, Incrementing, 1'b1}; \
  assign {name``_arvalid, name``_araddr, name``_arlen} = port < Ports ? read_requests[port%Ports] : '0; \
  assign {name``_awvalid, name``_awaddr, name``_awlen, name``_wvalid, name``_wlast, name``_wstrb, name``_wdata} = \
      port < Ports ? write_requests[port%Ports] : '0; \
  assign read_responses[port] = {name``_arready, name``_rvalid, name``_rlast, name``_rresp, name``_rdata}; \
  assign write_responses[port] = {name``_awready, name``_wready, name``_bvalid, name``_bresp};

module avocet_kernel
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic ap_clk,
    input logic ap_rst_n,
    input logic ap_clk_2,
    /* verilator lint_off UNUSEDSIGNAL */
    input logic ap_rst_n_2,  // the double-rate logic holds no state that outlives a few cycles
    /* verilator lint_on UNUSEDSIGNAL */
    /* verilator lint_off SYMRSVDWORD */
    output logic interrupt,
    /* verilator lint_on SYMRSVDWORD */

    input logic s_axi_control_awvalid,
    output logic s_axi_control_awready,
    input logic [7:0] s_axi_control_awaddr,
    input logic s_axi_control_wvalid,
    output logic s_axi_control_wready,
    input logic [31:0] s_axi_control_wdata,
    input logic [3:0] s_axi_control_wstrb,
    output logic s_axi_control_bvalid,
    input logic s_axi_control_bready,
    output logic [1:0] s_axi_control_bresp,
    input logic s_axi_control_arvalid,
    output logic s_axi_control_arready,
    input logic [7:0] s_axi_control_araddr,
    output logic s_axi_control_rvalid,
    input logic s_axi_control_rready,
    output logic [31:0] s_axi_control_rdata,
    output logic [1:0] s_axi_control_rresp,

    `AVOCET_MASTER_PORTS(m_axi_gmem0),
    `AVOCET_MASTER_PORTS(m_axi_gmem1),
    `AVOCET_MASTER_PORTS(m_axi_gmem2),
    `AVOCET_MASTER_PORTS(m_axi_gmem3)
);

  localparam int Masters = 4;
  localparam logic [2:0] BeatSize = 3'($clog2(BeatBytes));
  localparam logic [1:0] Incrementing = 2'b01;

  read_request_t read_requests[Ports];
  write_request_t write_requests[Ports];
  read_response_t read_responses[Masters], used_read_responses[Ports];
  write_response_t write_responses[Masters], used_write_responses[Ports];

  `AVOCET_CONNECT_MASTER(m_axi_gmem0, 0)
  `AVOCET_CONNECT_MASTER(m_axi_gmem1, 1)
  `AVOCET_CONNECT_MASTER(m_axi_gmem2, 2)
  `AVOCET_CONNECT_MASTER(m_axi_gmem3, 3)

  for (genvar p = 0; p < Ports; p++) begin : g_used
    assign used_read_responses[p] = read_responses[p];
    assign used_write_responses[p] = write_responses[p];
  end

  logic reset_q, clear, halt, ended, bus_idle;
  extent_t regions[Regions];
  fault_t fault;

  always_ff @(posedge ap_clk) reset_q <= !ap_rst_n;

  assign s_axi_control_bresp = '0;
  assign s_axi_control_rresp = '0;

  avocet_control u_control (
      .clk_i(ap_clk),
      .reset_i(reset_q),
      .aw_valid_i(s_axi_control_awvalid),
      .aw_ready_o(s_axi_control_awready),
      .aw_address_i(s_axi_control_awaddr),
      .w_valid_i(s_axi_control_wvalid),
      .w_ready_o(s_axi_control_wready),
      .w_data_i(s_axi_control_wdata),
      .w_strobes_i(s_axi_control_wstrb),
      .b_valid_o(s_axi_control_bvalid),
      .b_ready_i(s_axi_control_bready),
      .ar_valid_i(s_axi_control_arvalid),
      .ar_ready_o(s_axi_control_arready),
      .ar_address_i(s_axi_control_araddr),
      .r_valid_o(s_axi_control_rvalid),
      .r_ready_i(s_axi_control_rready),
      .r_data_o(s_axi_control_rdata),
      .interrupt_o(interrupt),
      .regions_o(regions),
      .clear_o(clear),
      .halt_o(halt),
      .ended_i(ended),
      .fault_i(fault),
      .bus_idle_i(bus_idle)
  );

  avocet_core u_core (
      .clk_i(ap_clk),
      .fast_clk_i(ap_clk_2),
      .clear_i(clear),
      .halt_i(halt),
      .regions_i(regions),
      .read_axi_o(read_requests),
      .read_axi_i(used_read_responses),
      .write_axi_o(write_requests),
      .write_axi_i(used_write_responses),
      .ended_o(ended),
      .fault_o(fault),
      .bus_idle_o(bus_idle)
  );

endmodule

`undef AVOCET_MASTER_PORTS
`undef AVOCET_CONNECT_MASTER
