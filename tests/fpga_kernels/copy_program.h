#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fpga_kernels/isa/isa.h"
#include "tests/support/random_graph.h"

namespace avocet::test {

inline constexpr int kCopyBlock = 4096;

// Copies the inputs to the outputs through on-chip memory, one block at a time.
inline std::vector<std::byte> copy_program(int blocks) {
  std::vector<uint8_t> program;
  isa::Header header;
  for (int block = 0; block < blocks; ++block) {
    isa::Transfer transfer{
        .region = isa::Region::kInputs, .rows = 1, .bytes = kCopyBlock, .offset = block * kCopyBlock};
    header.opcode = isa::Opcode::kLoad;
    isa::encode({header, transfer}, program);
    ++header.waits.load;
    header.opcode = isa::Opcode::kStore;
    transfer.region = isa::Region::kOutputs;
    isa::encode({header, transfer}, program);
    ++header.waits.store;
  }
  header.opcode = isa::Opcode::kEnd;
  isa::encode({header, {}}, program);
  const auto bytes = std::as_bytes(std::span(program));
  return {bytes.begin(), bytes.end()};
}

inline std::vector<std::byte> random_blocks(int blocks, uint32_t seed) {
  Random random(seed);
  std::vector<std::byte> bytes(blocks * kCopyBlock);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.integer(0, 255));
  return bytes;
}

}  // namespace avocet::test
