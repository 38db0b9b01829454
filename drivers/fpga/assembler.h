// Collects instructions in the order of a sequential run, and gives each the waits that keep that meaning.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "drivers/fpga/program.h"

namespace avocet::fpga {

// The first four are isa::Memory. DDR that is only read needs no tracking.
enum class Space : uint8_t { kActivations, kWeights, kMatrixTables, kVectorTables, kOutputs, kScratch };

struct Access {
  Space space = Space::kActivations;
  bool writes = false;
  Interval bytes;

  // If `period` is not zero, only `lanes` of each `period` bytes from `origin` are touched.
  int64_t origin = 0;
  int64_t period = 0;
  Interval lanes;
};

class Assembler {
 public:
  // Fills in some constants, whose bytes are zero until then.
  using Pack = std::function<void(uint8_t*)>;

  explicit Assembler(const isa::Profile& profile) : profile_(profile) {}

  // Both return the place among the constants, from whose start transfers from the program region count their offsets.
  // The constants are only read or packed by finish().
  Interval add_constants(int64_t bytes, Pack pack);
  template <typename Byte>
  Interval add_constants(const std::vector<Byte>& bytes) {
    return add_constants(std::ssize(bytes), [&bytes](uint8_t* to) { std::ranges::copy(bytes, to); });
  }

  // The node that is charged with the instructions from now on.
  void set_node(size_t node) { node_ = node; }

  void add(isa::Opcode opcode, const decltype(isa::Instruction::body)& body, std::vector<Access> accesses);

  // Loads some constants into activation memory.
  void load_constants(Interval constants, int64_t address);

  // Each loads its constants unless they are still on chip, and adds the reader's access. They return the address of
  // the weights and the slot of the table. Weights that a layer computed name their `plane`, and lie in scratch.
  int64_t fetch_weights(Interval constants, std::vector<Access>& accesses, size_t plane = kNone);
  bool fetch_table(isa::Memory memory, int64_t constants, std::vector<Access>& accesses);

  // Ends the program, and fills in its steps and its image.
  void finish(Program& program, Image image) &&;

 private:
  struct Engine {
    int64_t count = 0;
    std::array<int64_t, isa::kEngines> waited{};  // by its earlier instructions, and so by all later ones
    std::deque<std::vector<Access>> recent;       // the newest first
  };
  struct Tables {
    std::array<int64_t, isa::kTablesPerEngine> constants{-1, -1};
    size_t newest = 1;
  };

  void load(isa::Opcode opcode, isa::Memory memory, Interval constants, int64_t address, bool computed = false);
  void add_ring_accesses(Interval bytes, bool writes, std::vector<Access>& accesses) const;

  const isa::Profile& profile_;
  std::vector<std::pair<int64_t, Pack>> constants_;  // each with its offset
  int64_t constant_bytes_ = 0;
  std::vector<Step> steps_;
  size_t node_ = 0;
  std::array<Engine, isa::kEngines> engines_;
  std::array<Tables, 2> tables_;

  // Positions in the weight ring grow without wrapping, so a piece is there while it is within a ring of the head.
  int64_t ring_head_ = 0;
  std::unordered_map<int64_t, int64_t> ring_positions_;  // by plane and offset
};

}  // namespace avocet::fpga
