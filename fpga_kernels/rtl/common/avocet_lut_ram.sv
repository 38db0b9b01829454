// A wide, shallow memory. The write controls are ahead of their data, and a read takes two cycles.
// It sees writes whose controls came in earlier cycles. Without a read it gives zero, so memories can be ORed.
module avocet_lut_ram #(
    parameter int Width = 1,
    parameter int Depth = 32
) (
    input logic clk_i,
    input logic write_i,
    input logic [$clog2(Depth)-1:0] write_address_i,
    input logic [Width-1:0] write_data_i,
    input logic read_i,
    input logic [$clog2(Depth)-1:0] read_address_i,
    output logic [Width-1:0] read_data_o
);

  localparam int SliceBits = Depth > 64 ? 64 : 128;

  typedef struct packed {
    logic write;
    logic [$clog2(Depth)-1:0] write_address;
    logic read;
    logic [$clog2(Depth)-1:0] read_address;
  } control_t;

  for (genvar low = 0; low < Width; low += SliceBits) begin : g_slice
    localparam int Bits = Width - low < SliceBits ? Width - low : SliceBits;

    (* ram_style = "distributed" *) logic [Bits-1:0] entries[Depth];
    control_t control;

    avocet_kept_register #($bits(control_t)) u_control (
        .clk_i,
        .data_i({write_i, write_address_i, read_i, read_address_i}),
        .data_o(control)
    );

    always_ff @(posedge clk_i) begin
      if (control.read) read_data_o[low+:Bits] <= entries[control.read_address];
      else read_data_o[low+:Bits] <= '0;
      if (control.write) entries[control.write_address] <= write_data_i[low+:Bits];
    end
  end

endmodule
