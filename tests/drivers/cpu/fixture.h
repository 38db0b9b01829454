#pragma once

#include "drivers/cpu/cpu_driver.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet::cpu {

// Runs graphs on every instruction set that this machine has, on one thread and on several. All must give the same
// bits, and those must match the reference. Each port ends where an inaccessible page begins.
class CpuTest : public testing::Test {
 protected:
  ValueId input(const TensorType& type) { return b_.input(fmt::format("input{}", inputs_++), type); }
  ValueId floats(Shape shape) { return input({.shape = std::move(shape)}); }
  ValueId activations(bool integer, Shape shape) {
    return integer ? input(random_.int8_type(std::move(shape))) : floats(std::move(shape));
  }

  // Any strides, dilations and pads that fit an input with these spatial sizes.
  Window random_window(const Shape& sizes, int64_t largest_kernel);

  // Ends the graph in `b_`, and starts a new one.
  Graph finish(const std::vector<ValueId>& outputs);

  // Without `inputs`, on random ones. Returns the first output.
  Tensor check(const std::vector<ValueId>& outputs, std::vector<Tensor> inputs = {}, double tolerance = 1e-5);

  // Of every output so far. The same constant must pass on x86 and on ARM: that is how they are shown to agree.
  std::string digest() const { return fmt::format("{:016x}", digest_); }

  test::Random random_{1};
  Builder b_;

 private:
  int inputs_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace avocet::cpu
