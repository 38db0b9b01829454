// Goes through a burst, one piece a cycle: the bytes that lie in one word of DDR, or four bytes of a table.
module avocet_word_walker
  import avocet_isa::*;
  import avocet_pkg::*;
(
    input logic clk_i,
    input logic clear_i,
    input logic valid_i,
    /* verilator lint_off UNUSEDSIGNAL */
    input burst_t burst_i,
    /* verilator lint_on UNUSEDSIGNAL */
    output logic ready_o,
    output logic valid_o,
    output piece_t piece_o
);

  typedef logic [BurstShift:0] bytes_t;

  logic busy_q, last_q, is_table_q, is_table, ends_burst;
  owner_t owner_q;
  memory_t memory_q;
  bytes_t left_q, reach_q;
  address_t address_q;
  logic [$clog2(BurstWords)-1:0] word_q;
  logic [WordShift-1:0] position_q, next_position;

  assign ready_o = !busy_q;
  assign is_table = burst_i.memory == MemoryMatrixTables || burst_i.memory == MemoryVectorTables;
  assign ends_burst = left_q <= reach_q;
  assign next_position = is_table_q ? position_q + WordShift'(TableWordBytes) : '0;

  always_ff @(posedge clk_i) begin
    valid_o <= busy_q;
    piece_o <= '{
        owner: owner_q,
        memory: memory_q,
        ends_burst: ends_burst,
        ends_instruction: ends_burst && last_q,
        word: word_q,
        position: position_q,
        count: count_t'(ends_burst ? left_q : reach_q),
        address: address_q
    };
    if (busy_q) begin
      busy_q <= !ends_burst;
      left_q <= left_q - reach_q;
      address_q <= address_q + address_t'(reach_q);
      position_q <= next_position;
      reach_q <= bytes_t'(is_table_q ? TableWordBytes : WordBytes);
      if (next_position == '0) word_q <= word_q + 1'b1;
    end else begin
      busy_q <= valid_i;
      {owner_q, memory_q, last_q} <= {burst_i.owner, burst_i.memory, burst_i.last};
      is_table_q <= is_table;
      reach_q <= is_table ? bytes_t'(TableWordBytes) : bytes_t'(WordBytes) - bytes_t'(burst_i.offset[WordShift-1:0]);
      left_q <= burst_i.bytes;
      address_q <= burst_i.address;
      position_q <= burst_i.offset[WordShift-1:0];
      word_q <= '0;
    end
    if (clear_i) busy_q <= 1'b0;
  end

endmodule
