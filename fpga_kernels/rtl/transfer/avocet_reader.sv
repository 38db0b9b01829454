// Reads DDR for Load, Prefetch and the instruction fetch, which take turns by burst. Bursts go to the ports in
// rotation and are put back in order, then written a word a cycle to their on-chip memory.
module avocet_reader
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,
    input logic halt_i,
    input extent_t regions_i[Regions],

    input logic [2:0] valid_i,  // by owner
    input burst_t bursts_i[3],
    output logic [2:0] ready_o,

    output read_request_t axi_o[Ports],
    input read_response_t axi_i[Ports],

    output logic write_o,
    output write_t write_request_o,
    output weight_write_t weight_write_o,
    output table_write_t matrix_table_write_o,
    output table_write_t vector_table_write_o,
    output logic program_valid_o,
    output word_t program_o,

    output logic load_finished_o,
    output logic prefetch_finished_o,
    output fault_t range_fault_o,
    output fault_t bus_fault_o,
    output logic idle_o
);

  // ---- Issue

  logic [1:0] turn_q, after, last;
  logic checker_ready, checked, issue;
  burst_t burst;
  axi_address_t axi_burst;
  logic [Ports-1:0] issue_port_q, take_port_q, read_port_q, port_ready, arrived, failed, port_idle;

  assign after = turn_q == 2'd2 ? 2'd0 : turn_q + 1'b1;
  assign last = turn_q == 2'd0 ? 2'd2 : turn_q - 1'b1;
  assign ready_o = 3'(checker_ready) << turn_q;
  assign issue = checked && (port_ready & issue_port_q) != '0;
  assign idle_o = port_idle == '1;

  always_ff @(posedge clk_i) begin
    if (checker_ready || !valid_i[turn_q]) turn_q <= valid_i[after] ? after : valid_i[last] ? last : turn_q;
    if (issue) issue_port_q <= next_port(issue_port_q);
    if (clear_i) begin
      turn_q <= '0;
      issue_port_q <= 1;
    end
  end

  avocet_burst_checker u_checker (
      .clk_i,
      .clear_i,
      .halt_i,
      .regions_i,
      .valid_i(valid_i[turn_q]),
      .burst_i(bursts_i[turn_q]),
      .ready_o(checker_ready),
      .valid_o(checked),
      .burst_o(burst),
      .axi_o  (axi_burst),
      .ready_i(issue),
      .fault_o(range_fault_o)
  );

  // ---- Collect in order

  burst_t oldest;
  logic unused_oldest_valid, oldest_arrived, oldest_failed, walker_ready, take, piece_valid;
  piece_t piece;
  word_t port_data[Ports], merged, merged_q;

  avocet_fifo #($bits(burst_t), Ports * PortBursts) u_order (
      .clk_i,
      .clear_i,
      .push_i (issue),
      .data_i (burst),
      .pop_i  (take),
      .valid_o(unused_oldest_valid),
      .data_o (oldest)
  );

  // A burst that failed is never taken, so none of its data is used.
  assign oldest_arrived = (arrived & ~failed & take_port_q) != '0;
  assign oldest_failed = (arrived & failed & take_port_q) != '0;
  assign take = oldest_arrived && walker_ready;

  avocet_word_walker u_walker (
      .clk_i,
      .clear_i,
      .valid_i(oldest_arrived),
      .burst_i(oldest),
      .ready_o(walker_ready),
      .valid_o(piece_valid),
      .piece_o(piece)
  );

  for (genvar p = 0; p < Ports; p++) begin : g_port
    avocet_read_port u_port (
        .clk_i,
        .clear_i,
        .valid_i(checked && issue_port_q[p]),
        .burst_i(axi_burst),
        .ready_o(port_ready[p]),
        .axi_o(axi_o[p]),
        .axi_i(axi_i[p]),
        .arrived_o(arrived[p]),
        .failed_o(failed[p]),
        .take_i(take && take_port_q[p]),
        .read_i(piece_valid && read_port_q[p]),
        .word_i(piece.word),
        .free_i(piece_valid && piece.ends_burst && read_port_q[p]),
        .data_o(port_data[p]),
        .idle_o(port_idle[p])
    );
  end

  always_comb begin
    merged = '0;
    for (int p = 0; p < Ports; p++) merged |= port_data[p];
  end

  always_ff @(posedge clk_i) begin
    merged_q <= merged;
    bus_fault_o <= '{valid: oldest_failed, status: StatusBusError, index: oldest.index};
    if (take) take_port_q <= next_port(take_port_q);
    if (piece_valid && piece.ends_burst) read_port_q <= next_port(read_port_q);
    if (clear_i) begin
      take_port_q <= 1;
      read_port_q <= 1;
    end
  end

  // ---- Rotate each byte to its address, or a table's bytes to the front, and deliver

  piece_t merging;
  /* verilator lint_off UNUSEDSIGNAL */
  piece_t rotated;
  /* verilator lint_on UNUSEDSIGNAL */
  logic merging_valid, rotated_valid, is_data;
  word_t data;

  avocet_delay #(1 + $bits(piece_t), 2) u_merging (
      .clk_i,
      .data_i({piece_valid, piece}),
      .data_o({merging_valid, merging})
  );

  avocet_rotator #(WordBytes) u_rotator (
      .clk_i,
      .valid_i (merging_valid),
      .amount_i(merging.position - (merging.memory == MemoryActivations ? merging.address[WordShift-1:0] : '0)),
      .data_i  (merged_q),
      .data_o  (data)
  );

  avocet_delay #(1 + $bits(piece_t), 1 + rotator_stages(WordBytes)) u_rotated (
      .clk_i,
      .data_i({merging_valid, merging}),
      .data_o({rotated_valid, rotated})
  );

  function automatic table_write_t table_write(memory_t memory);
    return {
      is_data && rotated.memory == memory,
      rotated.address[$clog2(TablesPerEngine*TableBytes)-1:$clog2(TableWordBytes)],
      data[8*TableWordBytes-1:0]
    };
  endfunction

  assign is_data = rotated_valid && rotated.owner != OwnerFetch;
  assign program_valid_o = rotated_valid && rotated.owner == OwnerFetch;
  assign program_o = data;
  assign write_o = is_data && rotated.memory == MemoryActivations;
  assign write_request_o = '{notify: 1'b0, address: rotated.address, count: rotated.count, data: data};
  assign weight_write_o = '{
          valid: is_data && rotated.memory == MemoryWeights,
          address: rotated.address[$clog2(Profile.weight_bytes)-1:WordShift],
          data: data
      };
  assign matrix_table_write_o = table_write(MemoryMatrixTables);
  assign vector_table_write_o = table_write(MemoryVectorTables);

  // These writes never wait, and land before an instruction that this releases can read.
  always_ff @(posedge clk_i) begin
    load_finished_o <= rotated_valid && rotated.ends_instruction && rotated.owner == OwnerLoad;
    prefetch_finished_o <= rotated_valid && rotated.ends_instruction && rotated.owner == OwnerPrefetch;
  end

endmodule
