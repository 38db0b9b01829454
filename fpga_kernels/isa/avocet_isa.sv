// The one description of the profiles and the instruction set. docs/accelerator.md gives their meaning.
// generate_formats.py turns this package into C++, so it keeps to the forms that the script knows.
package avocet_isa;

  localparam int IsaVersion = 1;
  localparam int BeatBytes = 16;  // of an AXI port; an instruction is a whole number of beats
  localparam int ChainLength = 16;  // DSPs in a chain, and words in a weight tile
  localparam int MaxTilePixels = 64;
  localparam int MaxDepthwiseTaps = 64;
  localparam int ChannelParameterBytes = 8;
  localparam int TableBytes = 256;
  localparam int TablesPerEngine = 2;
  localparam int QueueBeats = 512;  // of each engine's instruction queue
  localparam int BurstBytes = 256;
  localparam int RegionAlignment = 256;

  typedef struct packed {
    int id;
    int ports;  // AXI masters in use; a transfer moves 16 * ports bytes a cycle
    int inputs;  // of the array; equals 16 * ports
    int outputs;  // of the array, and rescale lanes of each engine
    int vector_lanes;  // and bytes in a row of activation memory; equals 2 * inputs
    int granule_bytes;  // width of one RAM of activation memory
    int banks;
    int bank_bytes;
    int weight_bytes;  // a power of two
    int ultra_activations;  // 1 if that memory is UltraRAM, 0 if block RAM
    int ultra_weights;
    int ddr_bytes_per_cycle;  // the board's memory, as simulated and modelled
  } parameters_t;

  /* verilator lint_off UNUSEDPARAM */
  localparam parameters_t Tiny = '{
      id: 1, ports: 1, inputs: 16, outputs: 16, vector_lanes: 32, granule_bytes: 4,
      banks: 4, bank_bytes: 8192, weight_bytes: 8192,
      ultra_activations: 0, ultra_weights: 0, ddr_bytes_per_cycle: 16};
  localparam parameters_t Fz3 = '{
      id: 2, ports: 2, inputs: 32, outputs: 16, vector_lanes: 64, granule_bytes: 4,
      banks: 7, bank_bytes: 65536, weight_bytes: 262144,
      ultra_activations: 0, ultra_weights: 0, ddr_bytes_per_cycle: 19};
  localparam parameters_t Fz5 = '{
      id: 3, ports: 4, inputs: 64, outputs: 32, vector_lanes: 128, granule_bytes: 8,
      banks: 3, bank_bytes: 524288, weight_bytes: 524288,
      ultra_activations: 1, ultra_weights: 1, ddr_bytes_per_cycle: 38};
  localparam parameters_t Fz9 = '{
      id: 4, ports: 4, inputs: 64, outputs: 32, vector_lanes: 128, granule_bytes: 4,
      banks: 7, bank_bytes: 262144, weight_bytes: 1048576,
      ultra_activations: 0, ultra_weights: 0, ddr_bytes_per_cycle: 38};
  localparam parameters_t Kv260Video = '{
      id: 5, ports: 4, inputs: 64, outputs: 16, vector_lanes: 128, granule_bytes: 8,
      banks: 3, bank_bytes: 524288, weight_bytes: 262144,
      ultra_activations: 1, ultra_weights: 0, ddr_bytes_per_cycle: 30};
  /* verilator lint_on UNUSEDPARAM */

  // The first five name the engines. An engine's number is its opcode less one.
  typedef enum logic [7:0] {
    OpcodeLoad = 1,
    OpcodePrefetch = 2,
    OpcodeMatrix = 3,
    OpcodeVector = 4,
    OpcodeStore = 5,
    OpcodeEnd = 6
  } opcode_t;

  typedef enum logic [2:0] {
    StatusSuccess = 0,
    StatusBadInstruction = 1,
    StatusBadWait = 2,
    StatusOutsideRegion = 3,
    StatusBusError = 4,
    StatusMisalignedRegion = 5
  } status_t;

  typedef enum logic [1:0] {
    RegionProgram = 0,
    RegionInputs = 1,
    RegionOutputs = 2,
    RegionScratch = 3
  } region_t;

  typedef enum logic [1:0] {
    MemoryActivations = 0,
    MemoryWeights = 1,
    MemoryMatrixTables = 2,
    MemoryVectorTables = 3
  } memory_t;

  typedef enum logic [2:0] {
    ModeDepthwise = 0,
    ModeSum = 1,
    ModeMax = 2,
    ModeAdd = 3,
    ModeMultiply = 4
  } mode_t;

  // In every struct the last field holds the lowest bits.

  // How many instructions of each engine, counted from the start of the program, must have finished.
  typedef struct packed {
    logic [23:0] store;
    /* verilator lint_off SYMRSVDWORD */
    logic [23:0] vector;
    /* verilator lint_on SYMRSVDWORD */
    logic [23:0] matrix;
    logic [23:0] prefetch;
    logic [23:0] load;
  } waits_t;

  typedef struct packed {
    waits_t waits;
    opcode_t opcode;
  } header_t;

  // The body of Load, Prefetch and Store.
  typedef struct packed {
    logic [21:0] pitch;  // on chip, from row to row
    logic [21:0] address;  // on chip
    logic [31:0] stride;  // in DDR, from row to row
    logic [31:0] offset;  // in the region
    logic [21:0] bytes;  // of one row
    logic [15:0] rows;
    memory_t memory;
    region_t region;
  } transfer_t;

  typedef struct packed {
    logic hold;  // leave the sums in the accumulators and write nothing
    logic resume;  // start from the sums that the previous instruction held
    logic [7:0] tile_pixels;
    logic [7:0] last_channels;  // of the last block
    logic [7:0] channels;  // of every other block
    logic [15:0] chunks;
    logic [15:0] taps_x;
    logic [15:0] taps_y;
    logic [15:0] width;
    logic [15:0] height;
    logic [15:0] blocks;
  } loops_t;

  // Pixel (y, x) of block b lies at base + (first + y * y_step) % ring + x * x_step + b * block_step.
  typedef struct packed {
    logic [21:0] block_step;
    logic [21:0] x_step;
    logic [21:0] y_step;
    logic [21:0] first;
    logic [21:0] ring;  // 0 for a plain buffer
    logic [21:0] base;
  } view_t;

  // Where the taps lie, and which of the bytes that they read are padding.
  typedef struct packed {
    logic signed [7:0] padding;
    logic [21:0] row_bytes;
    logic signed [22:0] column;  // of the first pixel's first tap, in bytes
    logic [15:0] rows;
    logic [15:0] tap_row_step;
    logic [15:0] row_step;
    logic signed [16:0] row;  // of the first pixel's first tap
    logic [21:0] tap_x_step;
    logic [21:0] tap_y_step;
  } window_t;

  typedef struct packed {
    logic table_slot;
    logic use_table;
    logic signed [7:0] max;
    logic signed [7:0] min;
    logic signed [7:0] zero_point;
  } finish_t;

  // The eight bytes that each output channel has among the constants.
  typedef struct packed {
    logic [5:0] shift;
    logic [16:0] multiplier;
    logic signed [31:0] bias;
  } channel_t;

  // The body of Matrix.
  typedef struct packed {
    logic [21:0] constants;
    finish_t finish;
    view_t destination;
    window_t window;
    view_t source;
    loops_t loops;
  } compute_t;

  // The body of Vector.
  typedef struct packed {
    channel_t uniform;  // every channel's parameters, except in Depthwise mode
    logic signed [17:0] second_weight;
    logic signed [17:0] weight;
    view_t second;
    compute_t compute;
    mode_t mode;
  } vector_t;

endpackage
