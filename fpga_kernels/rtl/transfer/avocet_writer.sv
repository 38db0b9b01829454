// Runs the bursts of Store: reads their words from activation memory and deals the bursts to the ports in rotation.
// A burst that has been issued is always completed, also after a halt. A Store finishes with its last response.
module avocet_writer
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

    output logic read_o,  // always served
    output address_t read_address_o,
    input logic read_valid_i,
    input word_t read_data_i,

    output write_request_t axi_o[Ports],
    input write_response_t axi_i[Ports],

    output logic finished_o,
    output fault_t range_fault_o,
    output fault_t bus_fault_o,
    output logic idle_o
);

  logic checked, walker_ready, issue, piece_valid, unused_piece_valid, awaiting, oldest_last, retire;
  burst_t burst;
  axi_address_t axi_burst;
  /* verilator lint_off UNUSEDSIGNAL */
  piece_t piece;
  /* verilator lint_on UNUSEDSIGNAL */
  index_t oldest_index;
  logic [Ports-1:0] issue_port_q, data_port_q, retire_port_q, port_ready, answered, failed;
  logic word_valid_q, last_word_q;
  logic [WordBytes-1:0] strobes_q;
  logic last_word;
  count_t first_byte, end_byte;

  assign issue = checked && walker_ready && (port_ready & issue_port_q) != '0;
  assign retire = (answered & retire_port_q) != '0;
  assign idle_o = !awaiting;

  avocet_burst_checker u_checker (
      .clk_i,
      .clear_i,
      .halt_i,
      .regions_i,
      .valid_i,
      .burst_i,
      .ready_o,
      .valid_o(checked),
      .burst_o(burst),
      .axi_o  (axi_burst),
      .ready_i(issue),
      .fault_o(range_fault_o)
  );

  avocet_word_walker u_walker (
      .clk_i,
      .clear_i,
      .valid_i(issue),
      .burst_i(burst),
      .ready_o(walker_ready),
      .valid_o(piece_valid),
      .piece_o(piece)
  );

  avocet_fifo #(1 + 2 * $bits(count_t), 32) u_pieces (
      .clk_i,
      .clear_i,
      .push_i (piece_valid),
      .data_i ({piece.ends_burst, count_t'(piece.position), count_t'(piece.position) + piece.count}),
      .pop_i  (read_valid_i),
      .valid_o(unused_piece_valid),
      .data_o ({last_word, first_byte, end_byte})
  );

  avocet_fifo #(1 + $bits(index_t), Ports * PortBursts) u_order (
      .clk_i,
      .clear_i,
      .push_i (issue),
      .data_i ({burst.last, burst.index}),
      .pop_i  (retire),
      .valid_o(awaiting),
      .data_o ({oldest_last, oldest_index})
  );

  for (genvar p = 0; p < Ports; p++) begin : g_port
    avocet_write_port u_port (
        .clk_i,
        .clear_i,
        .valid_i(checked && walker_ready && issue_port_q[p]),
        .burst_i(axi_burst),
        .ready_o(port_ready[p]),
        .word_valid_i(word_valid_q && data_port_q[p]),
        .last_word_i(last_word_q),
        .strobes_i(strobes_q),
        .word_i(read_data_i),
        .axi_o(axi_o[p]),
        .axi_i(axi_i[p]),
        .answered_o(answered[p]),
        .failed_o(failed[p]),
        .free_i(answered[p] && retire_port_q[p])
    );
  end

  always_ff @(posedge clk_i) begin
    read_o <= piece_valid;
    read_address_o <= piece.address - address_t'(piece.position);

    word_valid_q <= read_valid_i;
    last_word_q <= last_word;
    strobes_q <= WordBytes'(bytes_from(first_byte) & ~bytes_from(end_byte));

    finished_o <= retire && oldest_last;
    bus_fault_o <= '{valid: (answered & failed & retire_port_q) != '0, status: StatusBusError, index: oldest_index};

    if (issue) issue_port_q <= next_port(issue_port_q);
    if (word_valid_q && last_word_q) data_port_q <= next_port(data_port_q);
    if (retire) retire_port_q <= next_port(retire_port_q);
    if (clear_i) begin
      issue_port_q <= 1;
      data_port_q <= 1;
      retire_port_q <= 1;
    end
  end

endmodule
