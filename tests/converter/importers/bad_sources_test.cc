#include <fstream>
#include <random>

#include "base/error.h"
#include "graph/verifier.h"
#include "tests/converter/importers/sources.h"

namespace avocet::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kLfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";

TEST(BadSources, EachKindOfWrongFileIsNamed) {
  const ScratchFolder scratch;
  const std::array<const char*, 3> cases[] = {
      {"m.onnx", "", "is empty"},
      {"m.onnx", kLfsPointer, "Git LFS pointer"},
      {"m.onnx", "\n<!DOCTYPE html>", "web page"},
      {"m.onnx", "....TFL3", "TensorFlow Lite"},
      {"m.onnx", "not a model", "truncated or corrupt"},
      {"m.pdmodel", "not a model", "truncated or corrupt"},
      {"m.cfg", "not a model", "starts with [net]"},
      {"m.pt", "PK\3\4", "PyTorch"},
      {"m.json", R"({"base_code":{"magic":"pir"}})", "truncated or corrupt"},
      {"m.json", R"({"base_code":{"magic":"pir","version":5}})", "version 5 of Paddle's JSON"},
      {"other.weights", "1234", "only weights"},
      {"m.txt", "not a model", "not a model in a format"}};
  for (const auto& [name, content, message] : cases) {
    write_file(scratch / name, content);
    EXPECT_THAT(import_error(scratch / name), HasSubstr(message)) << name;
    fs::remove(scratch / name);
  }
  EXPECT_THAT(import_error(scratch / "absent.onnx"), HasSubstr("No such file"));
  EXPECT_THAT(import_error(scratch.path()), HasSubstr("the folder holds no"));
}

TEST(BadSources, RealModelsThatCannotBeConvertedSayWhy) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::pair<const char*, const char*> cases[] = {

      {"arch/paddle/pir_ppocr_mobile_det", "--random-weights"},
      {"arch/paddle/resnet50_pdmodel", "--random-weights"},
      {"arch/darknet/yolov3-tiny.cfg", "--random-weights"},
      {"models/onnx/yunet", "several models"},
      {"models/caffe/facemask", "Caffe"},
      {"models/tensorflow/facemask", "TensorFlow"},
      {"models/mxnet/mobileface_v1", "MXNet"}};
  for (const auto& [source, message] : cases) EXPECT_THAT(import_error(shared_data(source)), HasSubstr(message));
}

TEST(BadSources, PaddleWeightsMustBeWholeAndTheModelsOwn) {
  SKIP_WITHOUT_SHARED_DATA();
  const ScratchFolder scratch;
  const fs::path model = shared_data("models/paddle/ppocr_v2_cls");
  const std::string weights = content_of(model / "inference.pdiparams");
  const std::pair<std::string, const char*> cases[] = {
      {weights.substr(0, weights.size() - 1), "is truncated"},
      {weights + "more", "4 bytes are left over"},
      {kLfsPointer, "Git LFS pointer"},
      {content_of(shared_data("models/paddle/ppocr_v3_det/model.pdiparams")), "does not belong to this model"}};
  for (const auto& [content, message] : cases) {
    write_file(scratch / "w", content);
    EXPECT_THAT(import_error(model, {.weights = scratch / "w"}), HasSubstr(message));
  }
}

// Anything but an Error, such as a crash or std::out_of_range, fails the test.
void import_mutants(const fs::path& source, const converter::ImportOptions& options, int count, std::mt19937& random) {
  const ScratchFolder scratch;
  const std::string original = content_of(source);
  const fs::path copy = scratch / source.filename();
  for (int i = 0; i < count; ++i) {
    std::string mutant = original;
    for (size_t changes = 1 + random() % 3; changes > 0; --changes) {
      char& byte = mutant[random() % mutant.size()];
      // Small changes mostly keep a file readable, and so reach further into the importer.
      byte = static_cast<char>(random() % 2 == 0 ? random() : byte + random() % 5 - 2);
    }
    if (random() % 10 == 0) mutant.resize(random() % mutant.size());
    fs::remove(copy);
    std::ofstream(copy) << mutant;
    std::optional<Model> model;
    error_of([&] { model = converter::import_model(copy, options); });
    if (!model) continue;
    EXPECT_EQ(error_of([&] { verify(model->graph); }), "no error") << source << ", mutant " << i;
  }
}

TEST(BadSources, CorruptFilesGiveAnErrorOrASoundGraph) {
  SKIP_WITHOUT_SHARED_DATA();
  std::mt19937 random(1);
  const fs::path blazeface = shared_data("models/paddle/blazeface");
  import_mutants(blazeface / "__model__", {.weights = blazeface}, 25, random);
  import_mutants(shared_data("models/paddle/facemask/__model__"), {.random_weights = true}, 25, random);
  import_mutants(shared_data("models/darknet/yolo_fastest_1.1/yolo-fastest-1.1.cfg"), {.random_weights = true}, 50,
                 random);
  std::vector<fs::path> cases(fs::directory_iterator(shared_data("suites/onnx-backend/node")), {});
  std::ranges::sort(cases);
  for (const fs::path& folder : cases) {
    if (fs::exists(folder / "model.onnx")) import_mutants(folder / "model.onnx", {}, 2, random);
  }
}

}  // namespace
}  // namespace avocet::test
