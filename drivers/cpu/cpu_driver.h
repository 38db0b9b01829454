// Runs every primitive on the processor, with SIMD and threads. docs/cpu.md explains how.
#pragma once

#include "drivers/driver.h"

namespace avocet::cpu {

// kAvx512 includes VNNI. kNeon is scheduled for the Cortex-A53, and kNeonDot needs the dot product extension.
BOOST_DEFINE_ENUM_CLASS(InstructionSet, kAvx512, kAvx2, kNeonDot, kNeon, kPortable)

// Those that this processor has, fastest first. All give the same bits.
std::vector<InstructionSet> instruction_sets();

// Zero threads means one for each core. Uses the fastest instruction set, or the one that the environment variable
// AVOCET_INSTRUCTION_SET names.
std::unique_ptr<Driver> make_driver(int threads);

// Throws if the processor lacks `instruction_set`.
std::unique_ptr<Driver> make_driver(int threads, InstructionSet instruction_set);

}  // namespace avocet::cpu
