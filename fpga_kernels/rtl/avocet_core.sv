// The engines, their queues and the memory between them. docs/accelerator.md has the block diagram.
module avocet_core
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic fast_clk_i,
    input logic clear_i,
    input logic halt_i,  // start no further instruction or burst
    input extent_t regions_i[Regions],

    output read_request_t read_axi_o[Ports],
    input read_response_t read_axi_i[Ports],
    output write_request_t write_axi_o[Ports],
    input write_response_t write_axi_i[Ports],

    output logic ended_o,
    output fault_t fault_o,
    output logic bus_idle_o
);

  localparam int Faults = 5;
  // The clients of activation memory.
  localparam int Transfers = 0, VectorEngine = 1, MatrixEngine = 2;

  // A copy of the clear for each engine with its queue, and for the front end, the reader and the memory.
  localparam int ClearFront = Engines, ClearReader = Engines + 1, ClearMemory = Engines + 2, Clears = Engines + 3;

  logic [Clears-1:0] clear;

  avocet_kept_register #(Clears) u_clear (
      .clk_i,
      .data_i({Clears{clear_i}}),
      .data_o(clear)
  );

  // ---- Instructions

  logic [2:0] burst_valid, burst_ready;
  burst_t bursts[3];
  logic program_valid, beat_valid, beat_ready, exhausted, ended;
  word_t program_word;
  beat_t beat, dealt_beat;
  index_t index;
  logic [Engines-1:0] room, push, valid, done, finished;
  tokens_t tokens;
  fault_t faults[Faults];

  avocet_fetcher u_fetcher (
      .clk_i,
      .clear_i(clear[ClearFront]),
      .size_i(regions_i[RegionProgram].size),
      .index_i(index),
      .burst_valid_o(burst_valid[OwnerFetch]),
      .burst_o(bursts[OwnerFetch]),
      .burst_ready_i(burst_ready[OwnerFetch]),
      .word_valid_i(program_valid),
      .word_i(program_word),
      .valid_o(beat_valid),
      .beat_o(beat),
      .ready_i(beat_ready),
      .exhausted_o(exhausted)
  );

  avocet_dispatcher u_dispatcher (
      .clk_i,
      .clear_i(clear[ClearFront]),
      .valid_i(beat_valid),
      .beat_i(beat),
      .ready_o(beat_ready),
      .exhausted_i(exhausted),
      .index_o(index),
      .room_i(room),
      .push_o(push),
      .beat_o(dealt_beat),
      .finished_i(finished),
      .finished_o(tokens),
      .ended_o(ended),
      .fault_o(faults[0])
  );

  for (genvar e = 0; e < Engines; e++) begin : g_queue
    localparam int Beats = e == EngineMatrix ? MatrixBeats : e == EngineVector ? VectorBeats : TransferBeats;

    /* verilator lint_off UNUSEDSIGNAL */
    logic [Beats*BeatBits-1:0] body;
    /* verilator lint_on UNUSEDSIGNAL */

    avocet_queue #(Beats) u_queue (
        .clk_i,
        .clear_i(clear[e]),
        .halt_i,
        .push_i(push[e]),
        .beat_i(dealt_beat),
        .room_o(room[e]),
        .finished_i(tokens),
        .valid_o(valid[e]),
        .body_o(body),
        .done_i(done[e])
    );
  end

  // ---- Activation memory

  logic [Clients-1:0] read, read_valid, write;
  /* verilator lint_off UNUSEDSIGNAL */
  logic [Clients-1:0] read_ready, write_ready, write_granted, written;  // transfers never wait
  /* verilator lint_on UNUSEDSIGNAL */
  address_t read_address[Clients];
  write_t write_request[Clients];
  word_t store_data;
  logic [8*RowBytes-1:0] vector_data;
  logic [8*Inputs-1:0] matrix_data;

  avocet_activation_memory u_memory (
      .clk_i,
      .clear_i(clear[ClearMemory]),
      .read_i(read),
      .read_address_i(read_address),
      .read_ready_o(read_ready),
      .read_valid_o(read_valid),
      .store_data_o(store_data),
      .vector_data_o(vector_data),
      .matrix_data_o(matrix_data),
      .write_i(write),
      .write_request_i(write_request),
      .write_ready_o(write_ready),
      .write_granted_o(write_granted),
      .written_o(written)
  );

  // ---- Transfers

  weight_write_t weight_write;
  table_write_t matrix_table_write, vector_table_write;
  logic store_valid, store_ready, reader_idle, writer_idle;
  burst_t store_burst;

  for (genvar e = EngineLoad; e <= EnginePrefetch; e++) begin : g_loader
    localparam owner_t Owner = e == EngineLoad ? OwnerLoad : OwnerPrefetch;

    avocet_burst_splitter #(Owner) u_splitter (
        .clk_i,
        .clear_i(clear[e]),
        .valid_i(valid[e]),
        .instruction_i(g_queue[e].body),
        .done_o(done[e]),
        .valid_o(burst_valid[Owner]),
        .burst_o(bursts[Owner]),
        .ready_i(burst_ready[Owner])
    );
  end

  avocet_reader u_reader (
      .clk_i,
      .clear_i(clear[ClearReader]),
      .halt_i,
      .regions_i,
      .valid_i(burst_valid),
      .bursts_i(bursts),
      .ready_o(burst_ready),
      .axi_o(read_axi_o),
      .axi_i(read_axi_i),
      .write_o(write[Transfers]),
      .write_request_o(write_request[Transfers]),
      .weight_write_o(weight_write),
      .matrix_table_write_o(matrix_table_write),
      .vector_table_write_o(vector_table_write),
      .program_valid_o(program_valid),
      .program_o(program_word),
      .load_finished_o(finished[EngineLoad]),
      .prefetch_finished_o(finished[EnginePrefetch]),
      .range_fault_o(faults[1]),
      .bus_fault_o(faults[2]),
      .idle_o(reader_idle)
  );

  avocet_burst_splitter #(OwnerStore) u_store_splitter (
      .clk_i,
      .clear_i(clear[EngineStore]),
      .valid_i(valid[EngineStore]),
      .instruction_i(g_queue[EngineStore].body),
      .done_o(done[EngineStore]),
      .valid_o(store_valid),
      .burst_o(store_burst),
      .ready_i(store_ready)
  );

  avocet_writer u_writer (
      .clk_i,
      .clear_i(clear[EngineStore]),
      .halt_i,
      .regions_i,
      .valid_i(store_valid),
      .burst_i(store_burst),
      .ready_o(store_ready),
      .read_o(read[Transfers]),
      .read_address_o(read_address[Transfers]),
      .read_valid_i(read_valid[Transfers]),
      .read_data_i(store_data),
      .axi_o(write_axi_o),
      .axi_i(write_axi_i),
      .finished_o(finished[EngineStore]),
      .range_fault_o(faults[3]),
      .bus_fault_o(faults[4]),
      .idle_o(writer_idle)
  );

  // ---- Computation

  avocet_matrix_engine u_matrix (
      .clk_i,
      .fast_clk_i,
      .clear_i(clear[EngineMatrix]),
      .valid_i(valid[EngineMatrix]),
      .instruction_i(g_queue[EngineMatrix].body[$bits(compute_t)-1:0]),
      .done_o(done[EngineMatrix]),
      .weight_write_i(weight_write),
      .table_write_i(matrix_table_write),
      .read_o(read[MatrixEngine]),
      .read_address_o(read_address[MatrixEngine]),
      .read_ready_i(read_ready[MatrixEngine]),
      .read_valid_i(read_valid[MatrixEngine]),
      .read_data_i(matrix_data),
      .write_o(write[MatrixEngine]),
      .write_request_o(write_request[MatrixEngine]),
      .write_ready_i(write_ready[MatrixEngine]),
      .write_granted_i(write_granted[MatrixEngine])
  );

  avocet_vector_engine u_vector (
      .clk_i,
      .fast_clk_i,
      .clear_i(clear[EngineVector]),
      .valid_i(valid[EngineVector]),
      .instruction_i(g_queue[EngineVector].body[$bits(vector_t)-1:0]),
      .done_o(done[EngineVector]),
      .table_write_i(vector_table_write),
      .read_o(read[VectorEngine]),
      .read_address_o(read_address[VectorEngine]),
      .read_ready_i(read_ready[VectorEngine]),
      .read_valid_i(read_valid[VectorEngine]),
      .read_data_i(vector_data),
      .write_o(write[VectorEngine]),
      .write_request_o(write_request[VectorEngine]),
      .write_ready_i(write_ready[VectorEngine]),
      .write_granted_i(write_granted[VectorEngine])
  );

  assign finished[EngineMatrix] = written[MatrixEngine];
  assign finished[EngineVector] = written[VectorEngine];

  // The end is delayed like the faults, so that it cannot overtake a bus error of the last Store.
  always_ff @(posedge clk_i) begin
    fault_o <= faults[Faults-1];
    for (int f = Faults - 2; f >= 0; f--) if (faults[f].valid) fault_o <= faults[f];
    ended_o <= ended;
    bus_idle_o <= reader_idle && writer_idle;
  end

endmodule
