#pragma once

#include <algorithm>

#include "drivers/fpga/xrt/accelerator.h"
#include "tests/fpga_kernels/copy_program.h"

namespace avocet::test {

// A run that copies random blocks from its inputs to its outputs.
struct Copy {
  explicit Copy(fpga::Accelerator& accelerator, int blocks = 1, uint32_t seed = 1)
      : data(random_blocks(blocks, seed)),
        run{.program = accelerator.upload(copy_program(blocks)),
            .inputs = accelerator.allocate(data.size()),
            .outputs = accelerator.allocate(data.size()),
            .expected_cycles = data.size() / 4} {
    std::ranges::copy(data, run.inputs->bytes().begin());
  }

  bool arrived() const { return std::ranges::equal(run.outputs->bytes(), data); }

  std::vector<std::byte> data;
  fpga::Run run;
};

}  // namespace avocet::test
