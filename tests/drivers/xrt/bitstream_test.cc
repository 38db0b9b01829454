// The device "fpga", with the simulator as XRT's installed shim. It is a program of its own because a process keeps its
// first shim.
#include <cstdlib>

#include "base/files.h"
#include "fpga_kernels/sim/xclbin.h"
#include "tests/drivers/xrt/copy.h"
#include "tests/support/support.h"

namespace avocet::fpga {
namespace {

using testing::HasSubstr;

class Bitstream : public testing::Test {
 protected:
  Bitstream() {
    setenv("XILINX_XRT", (module_folder() / "sim").c_str(), 1);
    setenv("AVOCET_XCLBIN", path_.c_str(), 1);
    avocet_write_xclbin("tiny", xclbin_);
  }

  void install(size_t size) { write_file(path_, {xclbin_.data(), size}); }

  static std::string error_of_opening(const char* name) {
    return test::error_of([name] { const Accelerator accelerator(name); });
  }

  test::ScratchFolder folder_;
  std::filesystem::path path_ = folder_ / "board.xclbin";
  std::vector<char> xclbin_;
};

TEST_F(Bitstream, IsLoadedFromItsFileAndTellsItsProfile) {
  install(xclbin_.size());
  EXPECT_TRUE(Accelerator::installed());
  Accelerator accelerator("fpga");
  EXPECT_EQ(accelerator.profile().name, "tiny");
  const test::Copy copy(accelerator);
  accelerator.submit(copy.run).wait();
  EXPECT_TRUE(copy.arrived());
  EXPECT_THAT(error_of_opening("sim:tiny"), HasSubstr("both a board and the simulator"));
}

TEST_F(Bitstream, IsNamedWhenItIsMissing) {
  EXPECT_FALSE(Accelerator::installed());
  EXPECT_THAT(error_of_opening("fpga"), HasSubstr(path_.string() + " is missing"));
}

TEST_F(Bitstream, IsRefusedWhenItIsCutShort) {
  for (const size_t size : {size_t{0}, size_t{100}, xclbin_.size() - 1}) {
    install(size);
    EXPECT_THAT(error_of_opening("fpga"), HasSubstr("cut short"));
  }
}

}  // namespace
}  // namespace avocet::fpga
