// Block RAM or UltraRAM with one write port and one read port, and its behavioural twin. A read takes two cycles,
// through the RAM's own output register, and sees the old value of a word that is written in the same cycle.
module avocet_block_ram #(
    parameter int Width = 32,
    parameter int Depth = 1024,  // a power of two, at most 32768
    parameter int Enables = 1,  // 1, or one for each byte if Depth is at most 4096
    /* verilator lint_off UNUSEDPARAM */
    parameter bit Ultra = 0  // then Depth is at most 4096 and Width a multiple of 64
    /* verilator lint_on UNUSEDPARAM */
) (
    input logic clk_i,
    input logic [Enables-1:0] write_i,
    input logic [$clog2(Depth)-1:0] write_address_i,
    input logic [Width-1:0] write_data_i,
    input logic read_i,
    input logic [$clog2(Depth)-1:0] read_address_i,
    output logic [Width-1:0] read_data_o
);

`ifdef SYNTHESIS
  // Each primitive holds a column of every word. Port A reads and port B writes. A block RAM of 64 bits uses the data
  // pins of both.
  localparam int Column = Ultra ? 64 : Depth <= 512 && Width >= 64 ? 64 : Depth <= 1024 ? 32 : 32768 / Depth;
  localparam int PortWidth = Column >= 8 ? Column / 8 * 9 : Column;

  for (genvar low = 0; low < Width; low += Column) begin : g_column
    logic [63:0] write_data, read_data;
    logic [7:0] bytes;

    assign write_data = 64'(write_data_i[low+:Column]);
    assign read_data_o[low+:Column] = read_data[Column-1:0];
    if (Enables == 1) assign bytes = Column == 64 ? 8'hff : 8'h0f;
    else assign bytes = Column == 64 ? write_i[low/8+:Column/8] : {4'b0, 4'({4{write_i[low/8+:Column/8]}})};

    if (Ultra) begin : g_ultra
      logic [71:0] with_parity;

      assign read_data = with_parity[63:0];

      URAM288 #(
          .BWE_MODE_B("PARITY_INDEPENDENT"),
          .OREG_A("TRUE"),
          .OREG_B("TRUE")
      ) u_ram (
          .CLK(clk_i),
          .EN_A(read_i),
          .EN_B(write_i != '0),
          .RDB_WR_A(1'b0),
          .RDB_WR_B(1'b1),
          .ADDR_A(23'(read_address_i)),
          .ADDR_B(23'(write_address_i)),
          .BWE_A(9'b0),
          .BWE_B({1'b0, bytes}),
          .DIN_A(72'b0),
          .DIN_B({8'b0, write_data}),
          .DOUT_A(with_parity),
          .OREG_CE_A(1'b1),
          .OREG_CE_B(1'b1),
          .OREG_ECC_CE_A(1'b1),
          .OREG_ECC_CE_B(1'b1),
          .INJECT_SBITERR_A(1'b0),
          .INJECT_SBITERR_B(1'b0),
          .INJECT_DBITERR_A(1'b0),
          .INJECT_DBITERR_B(1'b0),
          .CAS_IN_ADDR_A('0),
          .CAS_IN_ADDR_B('0),
          .CAS_IN_BWE_A('0),
          .CAS_IN_BWE_B('0),
          .CAS_IN_DBITERR_A('0),
          .CAS_IN_DBITERR_B('0),
          .CAS_IN_DIN_A('0),
          .CAS_IN_DIN_B('0),
          .CAS_IN_DOUT_A('0),
          .CAS_IN_DOUT_B('0),
          .CAS_IN_EN_A('0),
          .CAS_IN_EN_B('0),
          .CAS_IN_RDACCESS_A('0),
          .CAS_IN_RDACCESS_B('0),
          .CAS_IN_RDB_WR_A('0),
          .CAS_IN_RDB_WR_B('0),
          .CAS_IN_SBITERR_A('0),
          .CAS_IN_SBITERR_B('0),
          .RST_A(1'b0),
          .RST_B(1'b0),
          .SLEEP(1'b0)
      );
    end else begin : g_block
      RAMB36E2 #(
          .CLOCK_DOMAINS("COMMON"),
          .DOA_REG(1),
          .DOB_REG(1),
          .READ_WIDTH_A(PortWidth),
          .READ_WIDTH_B(0),
          .WRITE_WIDTH_A(0),
          .WRITE_WIDTH_B(PortWidth),
          .WRITE_MODE_A("READ_FIRST"),
          .WRITE_MODE_B("READ_FIRST")
      ) u_ram (
          .CLKARDCLK(clk_i),
          .CLKBWRCLK(clk_i),
          .ENARDEN(read_i),
          .ENBWREN(Enables == 1 ? write_i[0] : 1'b1),
          .ADDRARDADDR(15'(read_address_i) << $clog2(Column)),
          .ADDRBWRADDR(15'(write_address_i) << $clog2(Column)),
          .ADDRENA(1'b1),
          .ADDRENB(1'b1),
          .WEA(4'b0),
          .WEBWE(bytes),
          .DINADIN(write_data[31:0]),
          .DINBDIN(Column == 64 ? write_data[63:32] : write_data[31:0]),
          .DINPADINP(4'b0),
          .DINPBDINP(4'b0),
          .DOUTADOUT(read_data[31:0]),
          .DOUTBDOUT(read_data[63:32]),
          .REGCEAREGCE(1'b1),
          .REGCEB(1'b1),
          .RSTRAMARSTRAM(1'b0),
          .RSTRAMB(1'b0),
          .RSTREGARSTREG(1'b0),
          .RSTREGB(1'b0),
          .SLEEP(1'b0)
      );
    end
  end
`else
  localparam int Lane = Width / Enables;

  logic [Width-1:0] words[Depth];
  logic [Width-1:0] latch_q;

  // Only this block touches `words`, and it reads first. Blocking writes spare the simulator a shadow copy.
  /* verilator lint_off BLKSEQ */
  always_ff @(posedge clk_i) begin
    read_data_o <= latch_q;
    if (read_i) latch_q <= words[read_address_i];
    if (write_i != '0) begin
      for (int i = 0; i < Enables; i++) begin
        if (write_i[i]) words[write_address_i][i*Lane+:Lane] = write_data_i[i*Lane+:Lane];
      end
    end
  end
  /* verilator lint_on BLKSEQ */
`endif

endmodule
