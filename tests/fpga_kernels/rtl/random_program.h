// Seeded programs that use every field of every instruction, whether or not the layer compiler would.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "fpga_kernels/isa/isa.h"

namespace avocet::test {

// It fills on-chip memory, runs random instructions with just the waits that their hazards need, and stores all of
// activation memory. So every byte that any instruction writes, rightly or not, reaches the outputs or is overwritten.
class RandomProgram {
 public:
  RandomProgram(const isa::Profile& profile, uint32_t seed, int instructions);

  [[nodiscard]] std::vector<uint8_t> program() const;
  [[nodiscard]] const std::vector<uint8_t>& inputs() const { return inputs_; }
  [[nodiscard]] size_t output_bytes() const { return static_cast<size_t>(output_bytes_); }
  static constexpr int64_t kScratchBytes = 8192;

 private:
  enum class Space : uint8_t { kActivations, kWeights, kMatrixTables, kVectorTables, kScratch };

  struct Access {
    Space space;
    int64_t begin;
    int64_t end;
    bool writes;
  };

  int64_t pick(int64_t lowest, int64_t highest);
  int64_t pick_near_edges(int64_t highest);
  bool one_in(int64_t chances) { return pick(1, chances) == 1; }
  void append_bytes(std::vector<uint8_t>& bytes, int64_t count, int lowest);
  isa::Channel channel(int64_t typical_sum);
  int64_t place(int64_t bytes, int64_t alignment, bool writes);
  isa::View view(const isa::Loops& loops, int64_t alignment, bool writes);
  void add_source(isa::Compute& compute, int64_t read_bytes, int64_t alignment);
  isa::Compute compute(int64_t channels, bool one_tile, int64_t tile_pixels);

  void emit(isa::Opcode opcode, decltype(isa::Instruction::body) body);
  void load_constants(isa::Memory memory, int64_t address, const std::vector<uint8_t>& bytes);
  void add_table();
  void add_transfer();
  void add_matrix();
  void add_vector();

  const isa::Profile& profile_;
  std::mt19937 random_;
  std::vector<isa::Instruction> instructions_;
  std::vector<std::vector<Access>> accesses_;  // of each instruction
  std::vector<Access> pending_;                // of the one being built
  std::vector<uint8_t> inputs_;
  int64_t output_bytes_ = 0;
};

}  // namespace avocet::test
