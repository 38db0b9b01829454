// The back of a compute engine: queues rows of sums, rescales one part a cycle and writes it to activation memory.
//
// Channel parameters arrive in the order of their use, before the first job that needs them, in sets of one entry, or
// of one entry for each part. The engine holds a credit for every job and set, and gets it back by `*_freed_o`.
module avocet_finisher
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter int Parts = 2,
    parameter int Jobs = 32,
    parameter int SetEntries = 1,  // 1 or Parts
    parameter int ParameterBytes = 16
) (
    input logic clk_i,
    input logic clear_i,

    input logic job_valid_i,  // this and the job are ahead of the sums
    input job_t job_i,
    input logic [Parts*Outputs*32-1:0] sums_i,
    output logic job_freed_o,

    input logic parameters_valid_i,  // ahead
    /* verilator lint_off UNUSEDSIGNAL */
    input logic [8*ParameterBytes-1:0] parameters_i,
    /* verilator lint_on UNUSEDSIGNAL */
    output logic set_freed_o,

    input table_write_t table_write_i,

    output logic write_o,
    output write_t write_request_o,
    input logic write_ready_i,
    input logic write_granted_i  // the data goes now, a cycle or more after the rest of its request
);

  localparam int PartBits = 32 * Outputs;
  localparam int WordChannels = ParameterBytes / ChannelParameterBytes;
  localparam int EntryWords = Outputs / WordChannels;
  localparam int EntryBits = $clog2(ParameterEntries);
  localparam int WritesUnderWay = 32;
  localparam int TableLanes = 16;  // that share a copy of a table write
  localparam int LaneStart = 3;  // cycles from taking a part to the lanes' inputs
  localparam int LaneEnd = LaneStart + 10;

  typedef struct packed {
    logic notify;
    address_t address;
    count_t count;
  } place_t;

  // ---- Take the parts of the oldest job

  job_t job;
  logic job_valid, write_room, take, last_part;
  part_t part_q;
  address_t offset_q;
  logic [$clog2(Jobs)-1:0] sums_write_q, sums_read_q;
  logic [EntryBits+$clog2(EntryWords)-1:0] parameters_write_q;
  logic [EntryBits-1:0] set_q;

  avocet_fifo #($bits(job_t), Jobs) u_jobs (
      .clk_i,
      .clear_i,
      .push_i (job_valid_i),
      .data_i (job_i),
      .pop_i  (take && last_part),
      .valid_o(job_valid),
      .data_o (job)
  );

  assign take = job_valid && write_room;
  assign last_part = part_q == job.last_part;

  always_ff @(posedge clk_i) begin
    if (job_valid_i) sums_write_q <= sums_write_q + 1'b1;
    if (parameters_valid_i) parameters_write_q <= parameters_write_q + 1'b1;
    if (take) begin
      part_q <= last_part ? '0 : part_q + 1'b1;
      offset_q <= last_part ? '0 : offset_q + job.step;
      if (last_part) sums_read_q <= sums_read_q + 1'b1;
      if (last_part && job.ends_parameters) set_q <= set_q + EntryBits'(SetEntries);
    end
    job_freed_o <= take && last_part;
    set_freed_o <= take && last_part && job.ends_parameters;
    if (clear_i) {part_q, offset_q, sums_write_q, sums_read_q, parameters_write_q, set_q} <= '0;
  end

  logic [PartBits-1:0] part_sums[Parts];

  for (genvar p = 0; p < Parts; p++) begin : g_part
    avocet_lut_ram #(PartBits, Jobs) u_sums (
        .clk_i,
        .write_i(job_valid_i),
        .write_address_i(sums_write_q),
        .write_data_i(sums_i[p*PartBits+:PartBits]),
        .read_i(take && part_q == part_t'(p)),
        .read_address_i(sums_read_q),
        .read_data_o(part_sums[p])
    );
  end

  // ---- Rescale

  channel_t uniform_1, uniform_2;
  /* verilator lint_off UNUSEDSIGNAL */
  finish_t finish_6, finish_7, finish_8, finish_9;  // in the lanes' cycles
  /* verilator lint_on UNUSEDSIGNAL */
  table_write_t table_writes[Outputs/TableLanes];
  logic [8*Outputs-1:0] values;

  avocet_delay #($bits(finish_t), LaneStart + 6) u_finish (
      .clk_i,
      .data_i(job.finish),
      .data_o(finish_6)
  );

  always_ff @(posedge clk_i) begin
    uniform_1 <= job.use_uniform ? job.uniform : '0;
    uniform_2 <= uniform_1;
    {finish_7, finish_8, finish_9} <= {finish_6, finish_7, finish_8};
  end

  for (genvar t = 0; t < Outputs / TableLanes; t++) begin : g_table_write
    avocet_kept_register #($bits(table_write_t)) u_copy (
        .clk_i,
        .data_i(table_write_i),
        .data_o(table_writes[t])
    );
  end

  for (genvar o = 0; o < Outputs; o++) begin : g_lane
    channel_t stored, channel_q;
    logic [31:0] sum, sum_q;

    avocet_lut_ram #($bits(channel_t), ParameterEntries) u_parameters (
        .clk_i,
        .write_i(parameters_valid_i && int'(parameters_write_q) % EntryWords == o / WordChannels),
        .write_address_i(parameters_write_q[$clog2(EntryWords)+:EntryBits]),
        .write_data_i(parameters_i[o%WordChannels*8*ChannelParameterBytes+:$bits(channel_t)]),
        .read_i(take && !job.use_uniform),
        .read_address_i(set_q | (SetEntries > 1 ? EntryBits'(part_q) : '0)),
        .read_data_o(stored)
    );

    always_comb begin
      sum = '0;
      for (int p = 0; p < Parts; p++) sum |= part_sums[p][32*o+:32];
    end

    always_ff @(posedge clk_i) begin
      sum_q <= sum;
      channel_q <= stored | uniform_2;
    end

    avocet_rescale_lane u_lane (
        .clk_i,
        .sum_i(sum_q),
        .channel_i(channel_q),
        .zero_point_i(finish_6.zero_point),
        .min_i(finish_7.min),
        .max_i(finish_7.max),
        .table_slot_i(finish_7.table_slot),
        .use_table_i(finish_9.use_table),
        .table_write_i(table_writes[o/TableLanes]),
        .value_o(values[8*o+:8])
    );
  end

  // ---- Rotate each byte to its address, and write

  place_t taken, rescaled, rotated, oldest;
  logic rescaled_valid, rotated_valid, unused_values_valid, written_q;
  logic [8*Outputs-1:0] rotated_values, oldest_values;

  assign taken = '{
          notify: last_part && job.ends_instruction,
          address: job.address + offset_q,
          count: last_part ? job.last_count : job.count
      };

  avocet_delay #(1 + $bits(place_t), LaneEnd - 1) u_rescaled (
      .clk_i,
      .data_i({take, taken}),
      .data_o({rescaled_valid, rescaled})
  );

  avocet_rotator #(Outputs) u_rotator (
      .clk_i,
      .valid_i (rescaled_valid),
      .amount_i(-rescaled.address[$clog2(Outputs)-1:0]),
      .data_i  (values),
      .data_o  (rotated_values)
  );

  avocet_delay #(1 + $bits(place_t), 1 + rotator_stages(Outputs)) u_rotated (
      .clk_i,
      .data_i({rescaled_valid, rescaled}),
      .data_o({rotated_valid, rotated})
  );

  always_ff @(posedge clk_i) written_q <= write_granted_i;

  avocet_credit #(WritesUnderWay) u_credit (
      .clk_i,
      .clear_i,
      .take_i(take),
      .give_i(written_q),
      .available_o(write_room)
  );

  avocet_fifo #($bits(place_t), WritesUnderWay) u_places (
      .clk_i,
      .clear_i,
      .push_i (rotated_valid),
      .data_i (rotated),
      .pop_i  (write_o && write_ready_i),
      .valid_o(write_o),
      .data_o (oldest)
  );

  avocet_fifo #(8 * Outputs, WritesUnderWay) u_values (
      .clk_i,
      .clear_i,
      .push_i (rotated_valid),
      .data_i (rotated_values),
      .pop_i  (write_granted_i),
      .valid_o(unused_values_valid),
      .data_o (oldest_values)
  );

  assign write_request_o = {oldest, {WordBytes / Outputs{oldest_values}}};

endmodule
