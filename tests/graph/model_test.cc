#include "graph/model.h"

#include <xxhash.h>

#include <cstring>

#include "base/files.h"
#include "drivers/reference/reference.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using test::error_of;
using testing::HasSubstr;

Model sample_model() {
  test::Random random(3);
  Builder b;
  ValueId x = b.add(Quantize{random.quantization()}, {b.input("image", {.shape = {kOpen, 6, 5, 3}})});
  x = random.table(b, random.conv(b, x, 20, Window::of({3, 3}, 2, 1)));
  x = random.pool(b, random.binary(b, BinaryKind::kAdd, x, x), PoolKind::kAverage, Window::of({0, 0}));
  x = b.add(Reshape{}, {b.add(Dequantize{}, {x}), b.integers({0, -1})});
  b.output("scores", b.add(Softmax{1}, {b.add(Clamp{.max = 0.1F}, {x})}));
  return {std::move(b).finish(), {.task = Task::kClassify, .labels = {"cat", "\xe7\x8b\x97 \"dog\""}}, "onnx"};
}

std::vector<Tensor> outputs_of(const Model& model) {
  const Graph graph = specialise(model.graph, std::vector<Shape>{{2, 6, 5, 3}}, reference::evaluate);
  return test::run_on(*reference::make_driver(), graph, test::Random(4).inputs(graph));
}

std::string file_of(const Model& model) {
  const test::ScratchFolder folder;
  save_model(model, folder / "m.avm");
  return std::string(read_file(folder / "m.avm").text());
}

Model parse(const std::string& file) { return parse_model(Bytes::copy_of(file.data(), file.size())); }

// With the checksum of docs/avm.md made right again, as a faulty writer would leave it.
std::string resealed(std::string file) {
  const uint64_t checksum = XXH3_64bits(file.data() + 64, file.size() - 64);
  std::memcpy(file.data() + 16, &checksum, sizeof checksum);
  return file;
}

std::string replaced(std::string file, std::string_view from, std::string_view to) {
  return resealed(file.replace(file.find(from), from.size(), to));
}

TEST(ModelFile, GivesTheSameAnswersAndTheSameBytesAgain) {
  const Model model = sample_model();
  const std::string file = file_of(model);
  const Model loaded = parse(file);
  EXPECT_TRUE(identical(outputs_of(loaded)[0], outputs_of(model)[0]));
  EXPECT_EQ(loaded.recipe.labels, model.recipe.labels);
  EXPECT_EQ(file_of(loaded), file);
  for (const Value& value : loaded.graph.values) {
    if (!value.constant) continue;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(value.constant->bytes().data()) % kAlignment, 0);
  }
}

TEST(ModelFile, SaysWhetherItIsTruncatedDamagedNewerOrSomethingElse) {
  const std::string file = file_of(sample_model());
  const auto refusal = [](const std::string& bytes) { return error_of([&] { parse(bytes); }); };
  for (size_t size = 8; size < file.size(); size += 37)
    ASSERT_THAT(refusal(file.substr(0, size)), HasSubstr("truncated"));
  EXPECT_THAT(refusal(std::string(file).replace(file.size() - 70, 4, "junk")), HasSubstr("checksum"));
  EXPECT_THAT(refusal(std::string(file).replace(8, 1, "\x07")), HasSubstr("format version 7"));
  EXPECT_THAT(refusal(replaced(file, "groups", "grapes")), HasSubstr("does not know"));
  EXPECT_THAT(refusal(replaced(file, "Softmax", "Softmix")), HasSubstr("upgrade Avocet"));
  EXPECT_THAT(refusal("version https://git-lfs"), HasSubstr("not an .avm file"));
  EXPECT_THAT(refusal(""), HasSubstr("empty"));
}

TEST(ModelFile, AChangedDescriptionIsRefusedOrRuns) {
  const std::string file = file_of(sample_model());
  std::vector<size_t> digits;
  for (size_t i = 64; i < file.find("source_format"); ++i) {
    if (std::isdigit(file[i]) != 0) digits.push_back(i);
  }
  test::Random random(5);
  int refused = 0;
  for (int i = 0; i < 400; ++i) {
    std::string changed = file;
    changed[digits[random.integer(0, std::ssize(digits) - 1)]] = static_cast<char>('0' + random.integer(0, 9));
    if (error_of([&] { outputs_of(parse(resealed(changed))); }) != "no error") ++refused;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 400);
}

}  // namespace
}  // namespace avocet
