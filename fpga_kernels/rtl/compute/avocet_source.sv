// The front of a compute engine: makes an instruction's reads of activation memory, and hands them on in order with
// their padding in place. Nothing after it can stall, so the engine gives `room_i` only for reads that it can take.
module avocet_source
  import avocet_isa::*;
  import avocet_pkg::*;
#(
    parameter bit IsVector = 0,
    parameter int Bytes = 16
) (
    input logic clk_i,
    input logic clear_i,

    input logic valid_i,
    input vector_t instruction_i,  // stays for three cycles after `done_o`
    output logic done_o,

    input logic room_i,
    output logic issued_o,
    output position_t issued_position_o,

    output logic read_o,
    output address_t read_address_o,
    input logic read_ready_i,
    input logic read_valid_i,
    input logic [8*Bytes-1:0] read_data_i,

    output logic valid_o,  // this and the tag are ahead of the data
    output tag_t tag_o,
    output logic [8*Bytes-1:0] data_o
);

  localparam int ReadsUnderWay = 32;

  // An end of the bytes that lie inside the tensor, as ones from its eights up and from its units up. It is queued in
  // this form so that, after the queue's own level, each bit of the mask is one LUT.
  typedef struct packed {
    logic [Bytes/8-1:0] eights;
    logic [7:0] units;
  } end_t;

  function automatic end_t end_at(count_t count);
    return '{eights: {Bytes / 8{1'b1}} << count[7:3], units: 8'hff << count[2:0]};
  endfunction

  function automatic logic [Bytes-1:0] bytes_past(end_t value);
    logic [Bytes-1:0] eights;
    for (int i = 0; i < Bytes / 8; i++) eights[8*i+:8] = {8{value.eights[i]}};
    return eights << 8 | eights & {Bytes / 8{value.units}};
  endfunction

  typedef struct packed {
    tag_t tag;
    logic [7:0] padding;
    end_t low;
    end_t high;
  } pending_t;

  /* verilator lint_off UNUSEDSIGNAL */
  compute_t compute;
  /* verilator lint_on UNUSEDSIGNAL */
  move_t pixel_move, tap_move;
  logic next_chunk, read_room, addressed, unused_pending;
  position_t position;
  address_t address, destination;
  count_t low, high;
  pending_t pending, answered;

  assign compute = instruction_i.compute;

  avocet_loops #(IsVector) u_loops (
      .clk_i,
      .clear_i,
      .valid_i,
      .loops_i(compute.loops),
      .mode_i(instruction_i.mode),
      .room_i(room_i && read_room),
      .read_o(issued_o),
      .position_o(issued_position_o),
      .pixel_move_o(pixel_move),
      .tap_move_o(tap_move),
      .next_chunk_o(next_chunk),
      .done_o
  );

  avocet_window #(IsVector, Bytes) u_window (
      .clk_i,
      .instruction_i,
      .read_i(issued_o),
      .kind_i(issued_position_o.kind),
      .pixel_move_i(pixel_move),
      .tap_move_i(tap_move),
      .next_chunk_i(next_chunk),
      .address_o(address),
      .low_o(low),
      .high_o(high),
      .destination_o(destination)
  );

  avocet_delay #(1 + $bits(position_t), 3) u_position (
      .clk_i,
      .data_i({issued_o, issued_position_o}),
      .data_o({addressed, position})
  );

  assign pending = '{
          tag: '{
              position: position,
              destination: destination,
              channels: position.last_block ? compute.loops.last_channels : compute.loops.channels,
              hold: compute.loops.hold,
              resume: compute.loops.resume,
              finish: compute.finish,
              weights: compute.constants[WeightWordShift+:WeightAddressBits],
              mode: instruction_i.mode,
              weight: position.kind == ReadSecond ? instruction_i.second_weight : instruction_i.weight,
              uniform: instruction_i.uniform
          },
          padding: compute.window.padding,
          low: end_at(low),
          high: end_at(high)
      };

  avocet_credit #(ReadsUnderWay) u_credit (
      .clk_i,
      .clear_i,
      .take_i(issued_o),
      .give_i(read_valid_i),
      .available_o(read_room)
  );

  avocet_fifo #(AddressBits, ReadsUnderWay) u_addresses (
      .clk_i,
      .clear_i,
      .push_i (addressed),
      .data_i (address),
      .pop_i  (read_o && read_ready_i),
      .valid_o(read_o),
      .data_o (read_address_o)
  );

  avocet_fifo #($bits(pending_t), ReadsUnderWay) u_pending (
      .clk_i,
      .clear_i,
      .push_i (addressed),
      .data_i (pending),
      .pop_i  (read_valid_i),
      .valid_o(unused_pending),
      .data_o (answered)
  );

  logic [Bytes-1:0] inside_q;
  logic [7:0] padding_q;

  always_ff @(posedge clk_i) begin
    valid_o <= read_valid_i;
    tag_o <= answered.tag;
    padding_q <= answered.padding;
    inside_q <= bytes_past(answered.low) & ~bytes_past(answered.high);
    for (int i = 0; i < Bytes; i++) data_o[8*i+:8] <= inside_q[i] ? read_data_i[8*i+:8] : padding_q;
  end

endmodule
