// tests/e2e/test_cli.py checks the format against NumPy. These run under the sanitizers.
#include "clients/cli/npz.h"

#include "base/files.h"
#include "tests/support/support.h"

namespace avocet::cli {
namespace {

std::vector<NamedTensor> sample() {
  return {{"head/scores:0", Tensor::of<float>({2, 1}, {1.5F, -2})},
          {"count", Tensor::of<int64_t>({}, {7})},
          {"none", Tensor::of<int8_t>({0, 6}, {})}};
}

bool same(const std::vector<NamedTensor>& a, const std::vector<NamedTensor>& b) {
  return std::ranges::equal(a, b, [](const NamedTensor& x, const NamedTensor& y) {
    return x.name == y.name && identical(x.tensor, y.tensor);
  });
}

TEST(Npz, KeepsNamesTypesScalarsAndEmptyArrays) {
  const test::ScratchFolder folder;
  write_npz(folder / "a.npz", sample());
  EXPECT_TRUE(same(read_npz(folder / "a.npz"), sample()));
}

TEST(Npz, ACutFileOrAChangedElementIsRefused) {
  const test::ScratchFolder folder;
  write_npz(folder / "a.npz", sample());
  std::string file(read_file(folder / "a.npz").text());
  for (size_t size = 0; size < file.size(); size += 61) {
    write_file(folder / "b.npz", file.substr(0, size));
    EXPECT_THROW(read_npz(folder / "b.npz"), Error) << size;
  }
  file.at(file.find(sample()[0].tensor.bytes().text())) ^= 1;
  write_file(folder / "b.npz", file);
  EXPECT_THAT(test::error_of([&] { read_npz(folder / "b.npz"); }), testing::HasSubstr("damaged"));
}

}  // namespace
}  // namespace avocet::cli
