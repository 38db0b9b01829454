#include "tests/converter/importers/sources.h"

namespace avocet::test {
namespace {

using converter::import_model;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kNet = "[net]\nwidth=2\nheight=1\nchannels=1\n";
constexpr const char* kDoubler = "[convolutional]\nfilters=1\nsize=1\nactivation=linear\n";
constexpr const char* kHead = "[convolutional]\nfilters=7\n[yolo]\nanchors=1,2\nclasses=2\n";

class DarknetModel : public testing::Test {
 protected:
  std::filesystem::path save(const std::string& config) {
    write_file(scratch_ / "m.cfg", config);
    return scratch_ / "m.cfg";
  }

  // Version 0.2 has a header of five words.
  void save_weights(const std::string& name, const std::vector<float>& weights) {
    const Tensor header = Tensor::of<int32_t>({5}, {0, 2, 5, 0, 0});
    const Tensor body = Tensor::of({std::ssize(weights)}, weights);
    write_file(scratch_ / name, std::array{header.bytes().text(), body.bytes().text()});
  }

  static std::vector<double> run(const std::filesystem::path& source, const converter::ImportOptions& options = {}) {
    const Tensor x = Tensor::of<float>({1, 1, 1, 2}, {3, -4});
    return run_on_reference(import_model(source, options).graph, std::array{x})[0].to_doubles();
  }

  ScratchFolder scratch_;
};

TEST_F(DarknetModel, IsFoundFromItsConfigItsWeightsOrItsFolder) {
  save(std::string(kNet) + kDoubler);
  save_weights("m_best.weights", {1, 2});
  for (const auto& source : {scratch_ / "m.cfg", scratch_ / "m_best.weights", scratch_.path()}) {
    EXPECT_THAT(run(source), ElementsAre(7, -7)) << source;
  }
  save_weights("m_last.weights", {0, 3});
  EXPECT_THAT(import_error(scratch_.path()), HasSubstr("--weights"));
  EXPECT_THAT(run(scratch_.path(), {.weights = scratch_ / "m_last.weights"}), ElementsAre(9, -12));
}

TEST_F(DarknetModel, ConfigsAreReadAsPeopleSaveThem) {
  save_weights("m.weights", {1, 2});
  EXPECT_THAT(run(save("\xEF\xBB\xBF# note\r\n[net]\r\n\twidth = 2\r\nheight=1 # rows\r\n; note\r\nchannels=1\r\n\r\n"
                       "[convolutional] \r\nfilters=1\r\nactivation = linear")),
              ElementsAre(7, -7));
}

TEST_F(DarknetModel, WeightsOfTheWrongLengthAreRefused) {
  const auto source = save(std::string(kNet) + kDoubler);
  save_weights("m.weights", {1});
  EXPECT_THAT(import_error(source), HasSubstr("is truncated"));
  save_weights("m.weights", {1, 2, 3});
  EXPECT_THAT(import_error(source), HasSubstr("does not belong to this model: 4 bytes are left over"));
}

TEST_F(DarknetModel, MistakesNameTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"[convolutional]\nfilters=many",
       "[convolutional] on line 5: the attribute \"filters\" must be made of integers"},
      {"[convolutional]\nxnor=1", "\"xnor\" is not supported"},
      {"[convolutional]\nstride=0", "stride must be positive"},
      {"[convolutional]\nfilters=2000000000", "makes at most"},
      {"[maxpool]\nsize 2", "line 6: \"size 2\" is neither"},
      {"[route]\nlayers=-3", "names layer -3"},
      {"[yolo]\nanchors=1,2", "its input has 1 channels"},
      {"[maxpool]\n[lstm]\n[gru]", "uses 2 operators"}};
  for (const auto& [layers, message] : cases) {
    EXPECT_THAT(import_error(save(std::string(kNet) + layers), {.random_weights = true}), HasSubstr(message));
  }
}

TEST_F(DarknetModel, AShortcutAddsOnlyTheChannelsThatBothLayersHave) {
  save_weights("m.weights", {0, 2, 0, 0, 1, 10});
  EXPECT_THAT(
      run(save(std::string(kNet) + kDoubler + "[convolutional]\nfilters=2\nactivation=linear\n[shortcut]\nfrom=-2\n")),
      ElementsAre(12, -16, 60, -80));
}

TEST_F(DarknetModel, ADetectorCarriesItsRecipeAndLabels) {
  const auto source = save(std::string(kNet) + kHead);
  write_file(scratch_ / "pets.names", "cat\r\nguinea pig\r\n\r\n");
  const Model model = import_model(source, {.random_weights = true});
  EXPECT_EQ(model.recipe.task, Task::kDetect);
  EXPECT_EQ(model.recipe.decoding.decoder, "yolo");
  EXPECT_THAT(model.recipe.labels, ElementsAre("cat", "guinea pig"));
  EXPECT_THAT(model.recipe.preprocessing->std, ElementsAre(255));
  EXPECT_EQ(model.graph.outputs.at(0).name, "yolo_1");
  EXPECT_EQ(import_model(source, {.outputs = {"conv_0"}, .random_weights = true}).recipe.task, Task::kRaw);

  write_file(scratch_ / "m.names", "cat\n");
  EXPECT_THAT(import_error(source, {.random_weights = true}), HasSubstr("2 classes, but \"m.names\" has 1 labels"));
}

}  // namespace
}  // namespace avocet::test
