// What many tests need: the shared data, scratch folders, and running a graph on a driver.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "drivers/driver.h"

namespace avocet::test {

// A path under ../shared/data.
std::filesystem::path shared_data(const std::filesystem::path& relative = {});

#define SKIP_WITHOUT_SHARED_DATA() \
  if (!std::filesystem::exists(::avocet::test::shared_data())) GTEST_SKIP() << "needs ../shared/data, which is absent"

// An empty folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// The message and hint of the Error that `body` throws, or "no error".
std::string error_of(const std::function<void()>& body);

// Compiles a static graph as one segment and runs it. Throws if the driver refuses a node.
std::vector<Tensor> run_on(const Driver& driver, const Graph& graph, std::span<const Tensor> inputs);

// Integers must be the same bytes. Floats may differ by `tolerance` times the largest expected magnitude.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

// Runs the graph on seeded random inputs, on the driver and on the reference.
testing::AssertionResult agrees_with_reference(const Driver& driver, const Graph& graph, uint32_t seed = 1,
                                               double tolerance = 1e-5);

}  // namespace avocet::test
