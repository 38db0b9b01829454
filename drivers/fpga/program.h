#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

// An instruction with what the cycle model must know beside it.
struct Step {
  isa::Instruction instruction;
  size_t node = 0;  // of the graph
  Interval reads;   // of activation memory, roughly
  Interval writes;
};

// A program that is only to be timed needs no image, and so no weights packed.
enum class Image : uint8_t { kPacked, kOmitted };

// All that a run needs but its buffers.
struct Program {
  std::vector<Step> steps;
  std::vector<uint8_t> image;    // the program region: instructions, then constants
  std::vector<Interval> inputs;  // each port's bytes in its region
  std::vector<Interval> outputs;
  int64_t image_bytes = 0;
  int64_t scratch_bytes = 0;

  int64_t input_bytes() const { return inputs.empty() ? 0 : inputs.back().end; }
  int64_t output_bytes() const { return outputs.empty() ? 0 : outputs.back().end; }
};

// An engine's number is its opcode less one.
inline size_t engine_of(isa::Opcode opcode) { return static_cast<size_t>(opcode) - 1; }

// The waits of a header, by engine.
inline std::array<int64_t, isa::kEngines> waits_of(const isa::Header& header) {
  const isa::Waits& waits = header.waits;
  return {waits.load, waits.prefetch, waits.matrix, waits.vector, waits.store};
}

}  // namespace avocet::fpga
