// Banked memory that three clients read and three write, at any byte address.
//
// Client 0 (transfers) is always ready; client 1 is the vector engine and client 2 the matrix engine. Each client's
// reads return in order. `written_o` answers a write that asked to be notified, once no later read can miss it.
// The engines keep a write's data until its grant, which spares a register whose enable would have a word of loads.
module avocet_activation_memory
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,

    input logic [Clients-1:0] read_i,
    input address_t read_address_i[Clients],
    output logic [Clients-1:0] read_ready_o,
    output logic [Clients-1:0] read_valid_o,  // ahead of the data
    output word_t store_data_o,
    output logic [8*RowBytes-1:0] vector_data_o,
    output logic [8*Inputs-1:0] matrix_data_o,

    input logic [Clients-1:0] write_i,
    input write_t write_request_i[Clients],
    output logic [Clients-1:0] write_ready_o,
    output logic [Clients-1:0] write_granted_o,
    output logic [Clients-1:0] written_o
);

  localparam int Rows = Profile.bank_bytes / RowBytes;
  localparam int GranuleBits = 8 * GranuleBytes;
  localparam int SliceBits = 128;

  typedef logic [$clog2(Rows)-1:0] row_t;

  logic [GranuleBits-1:0] granules[Granules][Banks];

  // ---- Reads

  logic [Clients-1:0] read_granted;
  address_t read_address[Clients];
  logic [Granules-1:0] read_enable[Banks], read_wrapped[Banks];
  row_t read_row[Banks], read_next_row[Banks];
  logic [1:0] unused_read_winner[Banks];

  avocet_bank_arbiter u_read_arbiter (
      .clk_i,
      .clear_i,
      .valid_i(read_i),
      .address_i(read_address_i),
      .ready_o(read_ready_o),
      .granted_o(read_granted),
      .address_o(read_address),
      .winner_o(unused_read_winner),
      .enable_o(read_enable),
      .wrapped_o(read_wrapped),
      .row_o(read_row),
      .next_row_o(read_next_row)
  );

  for (genvar c = 0; c < Clients; c++) begin : g_reader
    localparam int Bytes = c == 1 ? RowBytes : WordBytes;

    logic [8*Bytes-1:0] data;

    avocet_read_aligner #(Bytes) u_aligner (
        .clk_i,
        .granted_i(read_granted[c]),
        .address_i(read_address[c]),
        .granules_i(granules),
        .valid_o(read_valid_o[c]),
        .data_o(data)
    );
  end

  assign store_data_o = g_reader[0].data;
  assign vector_data_o = g_reader[1].data;
  assign matrix_data_o = g_reader[2].data;

  // ---- Writes

  address_t requested_address[Clients], write_address[Clients];
  logic [Granules-1:0] write_enable[Banks], write_wrapped[Banks];
  row_t write_row[Banks], write_next_row[Banks];
  logic [1:0] write_winner[Banks];
  word_t [Clients-1:0] granted_data_q;
  logic [Clients-1:0][RowBytes-1:0] granted_bytes_q;

  avocet_bank_arbiter u_write_arbiter (
      .clk_i,
      .clear_i,
      .valid_i(write_i),
      .address_i(requested_address),
      .ready_o(write_ready_o),
      .granted_o(write_granted_o),
      .address_o(write_address),
      .winner_o(write_winner),
      .enable_o(write_enable),
      .wrapped_o(write_wrapped),
      .row_o(write_row),
      .next_row_o(write_next_row)
  );

  for (genvar c = 0; c < Clients; c++) begin : g_writer
    logic notify_q;
    logic [RowShift:0] end_q;  // past RowBytes if the write runs on into the next row
    logic [RowBytes-1:0] from_start, from_end;
    word_t data_q;

    assign requested_address[c] = write_request_i[c].address;
    assign from_start = bytes_from(count_t'(write_address[c][RowShift-1:0]));
    assign from_end = bytes_from(count_t'(end_q[RowShift-1:0]));

    always_ff @(posedge clk_i) begin
      if (write_ready_o[c]) begin
        notify_q <= write_request_i[c].notify;
        end_q <= {1'b0, write_request_i[c].address[RowShift-1:0]} + (RowShift + 1)'(write_request_i[c].count);
      end
      written_o[c] <= write_granted_o[c] && notify_q;
      data_q <= write_request_i[c].data;
      granted_data_q[c] <= c == 0 ? data_q : write_request_i[c].data;
      granted_bytes_q[c] <= end_q[RowShift] ? from_start | ~from_end : from_start & ~from_end;
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    word_t data_q;
    logic [RowBytes-1:0] bytes_q;
    logic [1:0] winner_q;

    always_ff @(posedge clk_i) begin
      winner_q <= write_winner[b];
      if (winner_q != 2'(Clients)) bytes_q <= granted_bytes_q[winner_q];
    end

    for (genvar low = 0; low < $bits(word_t); low += SliceBits) begin : g_slice
      logic [1:0] winner;

      avocet_kept_register #(2) u_winner (
          .clk_i,
          .data_i(write_winner[b]),
          .data_o(winner)
      );

      always_ff @(posedge clk_i) begin
        if (winner != 2'(Clients)) data_q[low+:SliceBits] <= granted_data_q[winner][low+:SliceBits];
      end
    end

    for (genvar g = 0; g < Granules; g++) begin : g_granule
      avocet_block_ram #(GranuleBits, Rows, GranuleBytes, Profile.ultra_activations != 0) u_ram (
          .clk_i,
          .write_i(write_enable[b][g] ? bytes_q[g*GranuleBytes+:GranuleBytes] : '0),
          .write_address_i(write_wrapped[b][g] ? write_next_row[b] : write_row[b]),
          .write_data_i(data_q[g*GranuleBits%$bits(word_t)+:GranuleBits]),
          .read_i(read_enable[b][g]),
          .read_address_i(read_wrapped[b][g] ? read_next_row[b] : read_row[b]),
          .read_data_o(granules[g][b])
      );
    end
  end

endmodule
