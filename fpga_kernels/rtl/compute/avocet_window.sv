// Turns the moves of the loops into addresses, three cycles later: where to read, which of those bytes lie inside the
// tensor, and where the pixel's result goes. The instruction must stay in place for those cycles.
module avocet_window
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter bit IsVector = 0,
    parameter int Bytes = 16
) (
    input logic clk_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input vector_t instruction_i,
    /* verilator lint_on UNUSEDSIGNAL */
    input logic read_i,
    input read_kind_t kind_i,
    input move_t pixel_move_i,
    input move_t tap_move_i,
    input logic next_chunk_i,
    output address_t address_o,
    output count_t low_o,  // the first byte inside
    output count_t high_o,  // one past the last
    output address_t destination_o
);

  typedef logic [AddressBits:0] column_t;

  // Row numbers are walked like addresses, with views that have no ring.
  localparam int Source = 0, Destination = 1, Second = 2, SourceRow = 3, Tap = 4, TapRow = 5, Walkers = 6;

  /* verilator lint_off UNUSEDSIGNAL */
  window_t window;
  /* verilator lint_on UNUSEDSIGNAL */
  view_t views[Walkers];
  column_t origins[Walkers], columns[Walkers];
  address_t rows[Walkers];

  assign window = instruction_i.compute.window;
  assign views[Source] = instruction_i.compute.source;
  assign views[Destination] = instruction_i.compute.destination;
  assign views[Second] = instruction_i.second;
  assign views[SourceRow] = '{first: address_t'(window.row), y_step: address_t'(window.row_step), default: '0};
  assign views[Tap] = '{
          ring: instruction_i.compute.source.ring,
          y_step: window.tap_y_step,
          x_step: window.tap_x_step,
          default: '0
      };
  assign views[TapRow] = '{y_step: address_t'(window.tap_row_step), default: '0};

  for (genvar w = 0; w < Walkers; w++) begin : g_walker
    assign origins[w] = w == Source ? window.column : column_t'(views[w].base);

    avocet_view_walker u_walker (
        .clk_i,
        .view_i(views[w]),
        .origin_i(origins[w]),
        .move_i(w < Tap ? pixel_move_i : tap_move_i),
        .row_o(rows[w]),
        .column_o(columns[w])
    );
  end

  column_t chunk_q;
  address_t constants_q;
  logic reads_constants;

  assign reads_constants = kind_i == ReadWeights || kind_i == ReadParameters;

  always_ff @(posedge clk_i) begin
    if (IsVector || tap_move_i != '0) chunk_q <= '0;
    else if (next_chunk_i) chunk_q <= chunk_q + column_t'(Bytes);
    if (pixel_move_i.start) constants_q <= instruction_i.compute.constants;
    else if (read_i && reads_constants) constants_q <= constants_q + address_t'(Bytes);
  end

  function automatic count_t clamp_to_read(logic signed [AddressBits+1:0] bytes);
    if (bytes[AddressBits+1]) return '0;
    return bytes[AddressBits:$clog2(Bytes)] != '0 ? count_t'(Bytes) : count_t'(bytes[$clog2(Bytes)-1:0]);
  endfunction

  // A direct read, of constants or of the second operand, has no window. Names end in their stage.
  logic direct_1, direct_2, row_inside_2;
  address_t direct_address_1, direct_address_2, destination_1, destination_2, row_1, row_offset_2, start_2;
  column_t row_offset_1, column_1;
  logic [AddressBits+1:0] past_ring, before_row_2, to_row_end_2;

  assign past_ring = {1'b0, row_offset_1} - {2'b0, views[Source].ring};

  always_ff @(posedge clk_i) begin
    direct_1 <= IsVector && (reads_constants || kind_i == ReadSecond);
    direct_address_1 <= reads_constants ? constants_q : rows[Second] + address_t'(columns[Second]);
    destination_1 <= rows[Destination] + address_t'(columns[Destination]);
    row_1 <= rows[SourceRow] + rows[TapRow];
    row_offset_1 <= column_t'(rows[Source]) + column_t'(rows[Tap]);
    column_1 <= columns[Source] + columns[Tap] + chunk_q;

    {direct_2, direct_address_2, destination_2} <= {direct_1, direct_address_1, destination_1};
    row_inside_2 <= row_1 < address_t'(window.rows);
    row_offset_2 <= past_ring[AddressBits+1] ? address_t'(row_offset_1) : address_t'(past_ring);
    start_2 <= views[Source].base + address_t'(column_1);
    before_row_2 <= -{column_1[AddressBits], column_1};
    to_row_end_2 <= {2'b0, window.row_bytes} - {column_1[AddressBits], column_1};

    destination_o <= destination_2;
    address_o <= direct_2 ? direct_address_2 : start_2 + row_offset_2;
    low_o <= direct_2 ? '0 : clamp_to_read(before_row_2);
    high_o <= direct_2 ? count_t'(Bytes) : row_inside_2 ? clamp_to_read(to_row_end_2) : '0;
  end

endmodule
