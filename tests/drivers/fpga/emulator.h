// The accelerator's instruction set as docs/accelerator.md defines it, without timing.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "fpga_kernels/isa/isa.h"

namespace avocet::fpga {

// Program, inputs, outputs and scratch.
using Regions = std::array<std::span<std::byte>, 4>;

// Runs a program in place, from on-chip memory full of junk. Seed 0 runs the instructions one by one. Any other
// starts and finishes them in a random order that keeps only to their waits, so a missing wait changes the result.
// Throws, naming the instruction, if it breaks a rule or waits for one that does not precede it.
void emulate(const isa::Profile& profile, const Regions& regions, uint32_t seed = 0);

}  // namespace avocet::fpga
