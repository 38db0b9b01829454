// Moves the pieces of a streamed layer between DDR and its buffer.
#pragma once

#include "drivers/fpga/assembler.h"
#include "drivers/fpga/network_builder.h"

namespace avocet::fpga {

// Adds a layer that reads these planes from DDR and leaves its result there. Throws TooLarge if it has too many
// `instructions`.
View add_routine(NetworkBuilder& builder, std::span<const size_t> planes, Routine routine, int64_t instructions,
                 Plane result);

// A transfer's `offset` counts from the start of its plane, and its bytes on chip lie within `slot`.
class Streamer {
 public:
  Streamer(const Network& network, const Layer& layer, Assembler& assembler)
      : network_(network), layer_(layer), assembler_(assembler) {}

  void load(size_t source, isa::Transfer transfer, Interval slot);

  // No two of a layer's stores may write the same byte.
  void store(isa::Transfer transfer, Interval slot, bool is_last);

  // The plane that holds a source's bytes in DDR.
  const Plane& home_of(size_t source) const { return home(layer_.sources[source].plane); }

 private:
  const Plane& home(size_t plane) const { return network_.planes[network_.planes[plane].storage]; }
  void add(isa::Opcode opcode, const Plane& plane, isa::Transfer transfer, Interval slot, bool declares_plane);

  const Network& network_;
  const Layer& layer_;
  Assembler& assembler_;
  bool has_stored_ = false;
};

}  // namespace avocet::fpga
