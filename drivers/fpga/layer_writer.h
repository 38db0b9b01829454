// Writes the instructions that compute a part of one layer's result.
#pragma once

#include "drivers/fpga/assembler.h"
#include "drivers/fpga/mapping.h"

namespace avocet::fpga {

// A plane's slot in activation memory, while one strip runs.
struct OnChip {
  int64_t address = 0;
  int64_t rows = 0;  // row r lies at r % rows
  bool is_ring = false;
  int64_t pitch = 0;
  int64_t pixel_bytes = 0;
  Interval columns;  // that it holds

  // Cuts some rows where the ring wraps.
  std::vector<Interval> unwrap(Interval some) const;

  // Adds the accesses to some channels of some rows.
  void touch(Interval some, Interval channels, bool writes, std::vector<Access>& accesses) const;

  // Rows from `row` on, `row_step` apart, from the byte `column` of each. Both may lie in the padding.
  isa::View view(int64_t row, int64_t row_step, int64_t column) const;
};

class LayerWriter {
 public:
  // Packs the layer's constants. A `sliced` layer is issued a few channels at a time, so that the vector engine can
  // start on them before the matrix engine has finished the rest. `buffer` is the address of the mapping's buffer.
  LayerWriter(const Network& network, const Layer& layer, bool sliced, int64_t buffer, Assembler& assembler);

  void write(Interval rows, Interval columns, std::span<const OnChip> sources, const OnChip& result);

  // All of a streamed layer, from its sources in DDR to its result there.
  void write_streamed();

 private:
  // What one instruction, or one series of them over the channels, computes.
  struct Patch {
    Outputs y;
    Outputs x;
    std::span<const OnChip> sources;
    const OnChip* result;
  };

  std::vector<Outputs> cut_axis(Interval outputs, Axis Source::* axis, int64_t fold) const;
  isa::Compute address(const Patch& patch, size_t source, int64_t tap_y, int64_t column, Interval channels,
                       std::vector<Access>& accesses) const;
  isa::Finish finish(std::vector<Access>& accesses);
  void write_matrix(const Patch& patch);
  void write_piece(const Patch& patch, const Piece& piece);
  void write_vector(const Patch& patch, size_t source, int64_t result_channel);
  isa::Vector vector_arithmetic(int64_t y, int64_t x) const;

  const Network& network_;
  const isa::Profile& profile_;
  const Layer& layer_;
  bool sliced_;
  int64_t buffer_;
  Assembler& assembler_;
  std::vector<Piece> pieces_;
  int64_t table_ = 0;  // among the constants
};

// A Load or Store of a plane whose bytes in DDR are taken as rows of `stride`. It moves `bytes` of each of `rows`.
void write_transfer(const Network& network, isa::Opcode opcode, size_t plane, int64_t stride, Interval rows,
                    Interval bytes, int64_t address, int64_t pitch, Assembler& assembler);

}  // namespace avocet::fpga
