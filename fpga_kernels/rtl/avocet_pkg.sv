// The chosen profile, the sizes that follow from it, and the types that modules exchange.
//
// A control signal that is "ahead" comes one cycle before its data. That cycle lets a module copy the signal into
// several registers, so that no net has more loads than the clock allows.
package avocet_pkg;
  import avocet_isa::*;

`ifdef AVOCET_PROFILE_TINY
  localparam parameters_t Profile = Tiny;
`elsif AVOCET_PROFILE_FZ3
  localparam parameters_t Profile = Fz3;
`elsif AVOCET_PROFILE_FZ5
  localparam parameters_t Profile = Fz5;
`elsif AVOCET_PROFILE_FZ9
  localparam parameters_t Profile = Fz9;
`elsif AVOCET_PROFILE_KV260_VIDEO
  localparam parameters_t Profile = Kv260Video;
`endif

  localparam int Ports = Profile.ports;
  localparam int Inputs = Profile.inputs;
  localparam int Outputs = Profile.outputs;
  localparam int RowBytes = Profile.vector_lanes;
  localparam int GranuleBytes = Profile.granule_bytes;
  localparam int Banks = Profile.banks;

  localparam int AddressBits = 22;
  localparam int WordBytes = BeatBytes * Ports;
  localparam int WordShift = $clog2(WordBytes);
  localparam int RowShift = $clog2(RowBytes);
  localparam int GranuleShift = $clog2(GranuleBytes);
  localparam int BankShift = $clog2(Profile.bank_bytes);
  localparam int Granules = RowBytes / GranuleBytes;
  localparam int WeightWordBytes = Inputs * Outputs / ChainLength;
  localparam int WeightWordShift = $clog2(WeightWordBytes);
  localparam int WeightAddressBits = $clog2(Profile.weight_bytes) - WeightWordShift;
  localparam int ParameterWords = Outputs * ChannelParameterBytes / WeightWordBytes;  // of one group
  localparam int TableWordBytes = 4;
  localparam int ParameterEntries = 32;  // sets of `Outputs` channels that a finisher holds
  localparam int BurstShift = $clog2(BurstBytes);
  localparam int BurstWords = BurstBytes / WordBytes;
  localparam int PortBursts = 8;  // under way on one port, in each direction
  localparam int Engines = 5;
  localparam int Regions = 4;
  localparam int Clients = 3;  // of activation memory, in each direction; the lowest wins a bank

  localparam int EngineLoad = int'(OpcodeLoad) - 1;
  localparam int EnginePrefetch = int'(OpcodePrefetch) - 1;
  localparam int EngineMatrix = int'(OpcodeMatrix) - 1;
  localparam int EngineVector = int'(OpcodeVector) - 1;
  localparam int EngineStore = int'(OpcodeStore) - 1;

  typedef logic [AddressBits-1:0] address_t;
  typedef logic [7:0] count_t;  // of bytes within a row
  typedef logic [8*BeatBytes-1:0] beat_t;
  typedef logic [8*WordBytes-1:0] word_t;
  typedef logic [$clog2(RowBytes/Outputs)-1:0] part_t;  // of a row of sums
  typedef logic [31:0] index_t;  // of an instruction in the program
  typedef logic [Engines-1:0][23:0] tokens_t;

  localparam int BeatBits = $bits(beat_t);
  localparam int TransferBeats = ($bits(transfer_t) + $bits(index_t) + BeatBits - 1) / BeatBits;
  localparam int MatrixBeats = ($bits(compute_t) + BeatBits - 1) / BeatBits;
  localparam int VectorBeats = ($bits(vector_t) + BeatBits - 1) / BeatBits;

  typedef struct packed {
    logic [63:0] base;
    logic [31:0] size;
  } extent_t;

  typedef struct packed {
    logic valid;
    status_t status;
    index_t index;
  } fault_t;

  // `count` adjacent bytes. The byte for address a is at a % WordBytes of `data`.
  typedef struct packed {
    logic notify;
    address_t address;
    count_t count;
    word_t data;
  } write_t;

  typedef struct packed {
    logic valid;
    logic [$clog2(TablesPerEngine*TableBytes/TableWordBytes)-1:0] address;
    logic [8*TableWordBytes-1:0] data;
  } table_write_t;

  typedef struct packed {
    logic valid;
    logic [$clog2(Profile.weight_bytes)-WordShift-1:0] address;
    word_t data;
  } weight_write_t;

  // ---- Transfers

  typedef enum logic [1:0] {
    OwnerLoad,
    OwnerPrefetch,
    OwnerFetch,
    OwnerStore
  } owner_t;

  // Bytes of one row that do not cross a multiple of BurstBytes in DDR.
  typedef struct packed {
    owner_t owner;
    index_t index;
    logic last;  // of its instruction
    region_t region;
    memory_t memory;
    logic [32:0] offset;
    logic [BurstShift:0] bytes;
    address_t address;
  } burst_t;

  // The part of a burst that lies in one word.
  typedef struct packed {
    owner_t owner;
    memory_t memory;
    logic ends_burst;
    logic ends_instruction;
    logic [$clog2(BurstWords)-1:0] word;  // counted from the burst's first
    logic [WordShift-1:0] position;  // of the first byte within the word
    count_t count;
    address_t address;
  } piece_t;

  typedef struct packed {
    logic [63:0] address;
    logic [7:0] length;
  } axi_address_t;

  typedef struct packed {
    logic last;
    logic [BeatBytes-1:0] strobes;
    beat_t data;
  } axi_write_t;

  // What the kernel drives on one AXI master, and what it receives.
  typedef struct packed {
    logic ar_valid;
    axi_address_t ar;
  } read_request_t;

  typedef struct packed {
    logic ar_ready;
    logic r_valid;
    logic r_last;
    logic [1:0] r_response;
    beat_t r_data;
  } read_response_t;

  typedef struct packed {
    logic aw_valid;
    axi_address_t aw;
    logic w_valid;
    axi_write_t w;
  } write_request_t;

  typedef struct packed {
    logic aw_ready;
    logic w_ready;
    logic b_valid;
    logic [1:0] b_response;
  } write_response_t;

  // ---- Computation

  // What a cursor over pixels or taps does in this cycle. At most one of the first five is set.
  typedef struct packed {
    logic start;
    logic next_block;
    logic next_row;
    logic next_x;
    logic restore;
    logic save;
  } move_t;

  typedef enum logic [2:0] {
    ReadSource,
    ReadSecond,
    ReadSourceAgain,  // to be multiplied by the second operand
    ReadWeights,
    ReadParameters
  } read_kind_t;

  // Where a read stands in its instruction's loops.
  typedef struct packed {
    read_kind_t kind;
    logic first_block;
    logic last_block;
    logic first_tile;
    logic ends_block;  // the pixel is the block's last
    logic first_step;
    logic last_step;
    logic last_pixel;  // of the tile
  } position_t;

  // Follows a read through the pipeline, so that the next instruction can start meanwhile.
  typedef struct packed {
    position_t position;
    address_t destination;
    count_t channels;
    logic hold;
    logic resume;
    finish_t finish;
    logic [WeightAddressBits-1:0] weights;
    mode_t mode;
    logic [17:0] weight;
    channel_t uniform;
  } tag_t;

  // A row of sums, in parts of `Outputs` that are rescaled one after the other.
  typedef struct packed {
    address_t address;
    address_t step;  // from part to part
    part_t last_part;
    count_t count;  // of every part but the last
    count_t last_count;
    logic ends_parameters;  // no later job uses the oldest set of channel parameters
    logic ends_instruction;
    finish_t finish;
    logic use_uniform;
    channel_t uniform;
  } job_t;

  // One group of outputs over one step of one tile.
  typedef struct packed {
    logic group;
    logic [1:0] slot;  // of the staging buffer
    logic frees_slot;
    logic [$clog2(MaxTilePixels)-1:0] last_pixel;
    logic starts_sums;
    logic ends_sums;
    logic has_parameters;
    logic ends_instruction;
    count_t count;
    finish_t finish;
  } pass_t;

  // One cycle of a pass.
  typedef struct packed {
    logic valid;
    logic last;
    logic [$clog2(MaxTilePixels)-2:0] index;
    pass_t pass;
  } pair_t;

  // Ones at `low` and above. Decoding its eights and its units apart keeps this to two levels of LUTs.
  function automatic logic [RowBytes-1:0] bytes_from(count_t low);
    logic [RowBytes-1:0] eights = {RowBytes{1'b1}} << {low[7:3], 3'b0};
    return eights << 8 | eights & {RowBytes / 8{8'hff << low[2:0]}};
  endfunction

  // Passes a turn, one bit for each port, to the next.
  function automatic logic [Ports-1:0] next_port(logic [Ports-1:0] port);
    return port << 1 | port >> (Ports - 1);
  endfunction

  // Cycles that avocet_rotator takes.
  function automatic int rotator_stages(int bytes);
    return ($clog2(bytes) + 1) / 2;
  endfunction

endpackage
