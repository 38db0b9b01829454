#include "vision/recipes.h"

#include "base/files.h"
#include "tests/vision/pictures.h"
#include "vision/preprocessor.h"

namespace avocet::vision {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

RecipeChanges stated(Task task) {
  return {.task = task, .color = Color::kBgr, .std = std::vector{255.0F}, .resize = ResizeMode::kLetterbox};
}

class RecipeFiles : public testing::Test {
 protected:
  std::filesystem::path file(std::string_view text, const char* name = "recipe.toml") {
    write_file(folder_ / name, text);
    return folder_ / name;
  }
  std::string refusal(std::string_view text) {
    return error_of([&] { read_recipe_file(file(text)); });
  }

 private:
  test::ScratchFolder folder_;
};

TEST(Recipe, AModelStaysWithoutOneUnlessAskedAndNothingIsGuessed) {
  const Graph graph = graph_of({1, 3, 8, 6}, {{1, 4}});
  EXPECT_FALSE(resolve_recipe({}, {}, graph).preprocessing);
  EXPECT_THAT(error_of([&] { resolve_recipe({}, {.task = Task::kClassify}, graph); }),
              HasSubstr("needs --color, --mean, --std, --resize"));
  EXPECT_THAT(error_of([&] { resolve_recipe({}, stated(Task::kDetect), graph); }), HasSubstr("--decoder"));
  EXPECT_THAT(error_of([] { resolve_recipe({}, stated(Task::kRaw), graph_of({1, 3, 8, 3})); }), HasSubstr("`layout`"));
}

TEST(Recipe, LayoutAndSizeComeFromTheInput) {
  const Preprocessing recipe = *resolve_recipe({}, stated(Task::kRaw), graph_of({kOpen, 8, 6, 3})).preprocessing;
  EXPECT_EQ(recipe.layout, ImageLayout::kNhwc);
  EXPECT_EQ(std::pair(recipe.width, recipe.height), std::pair(int64_t{6}, int64_t{8}));
  EXPECT_THAT(recipe.std, ElementsAre(255, 255, 255));
  EXPECT_THAT(error_of([] { resolve_recipe({}, stated(Task::kRaw), graph_of({4, 3, 8, 6})); }),
              HasSubstr("--shape 'image=1x3x8x6'"));
}

TEST(Recipe, ADetectorsKnownInputsAreFedAndItsBoxesAreThenPixels) {
  Builder b;
  b.input("image", {.shape = {1, 3, 8, 6}});
  for (const char* name : {"im_shape", "scale_factor"}) b.input(name, {.shape = {kOpen, 2}});
  b.input("im_info", {.shape = {kOpen, 3}});
  b.output("rows", b.constant(Tensor::of({1, 6}, std::vector<float>(6))));
  const Graph graph = std::move(b).finish();
  RecipeChanges changes = stated(Task::kDetect);
  changes.decoding.decoder = "rows";
  const Recipe recipe = resolve_recipe({}, changes, graph);
  EXPECT_THAT(recipe.decoding.parameters.at("normalized"), ElementsAre(0));
  const std::vector<Tensor> inputs = Preprocessor(*recipe.preprocessing, graph).inputs(Image({60, 20}));
  EXPECT_THAT(inputs[1].to_doubles(), ElementsAre(8, 6));
  EXPECT_THAT(inputs[2].to_doubles(), ElementsAre(1, 1));
  EXPECT_THAT(inputs[3].to_doubles(), ElementsAre(8, 6, 1));
}

TEST(Recipe, TheSizeMultipleIsFoundFromTheGraph) {
  Builder b;
  const ValueId image = b.input("image", {.shape = {1, kOpen, kOpen, 3}});
  const ValueId small = b.add(Pool{.window = Window::of({8, 8}, 8)}, {image});
  const ValueId large =
      b.add(ConvTranspose{Window::of({8, 8}, 8)}, {small, b.constant(Tensor::of({3, 8, 8, 3}, std::vector<float>(576))),
                                                   b.constant(Tensor::of({3}, std::vector<float>(3)))});
  b.output("sum", b.add(Binary{}, {image, large}));
  const Graph graph = std::move(b).finish();
  RecipeChanges changes = stated(Task::kRaw);
  EXPECT_EQ(resolve_recipe({}, changes, graph).preprocessing->size_multiple, 8);
  changes.size_multiple = 4;
  EXPECT_THAT(error_of([&] { resolve_recipe({}, changes, graph); }), HasSubstr("cannot take an image of"));
}

TEST(Recipe, SoftmaxIsAddedOnlyWhereTheModelLacksIt) {
  for (const bool has_softmax : {false, true}) {
    Builder b;
    ValueId x = b.input("image", {.shape = {1, 3, 2, 2}});
    if (has_softmax) x = b.add(Softmax{1}, {x});
    b.output("scores", b.add(Reshape{}, {x, b.integers({1, 12})}));
    const Recipe recipe = resolve_recipe({}, stated(Task::kClassify), std::move(b).finish());
    EXPECT_THAT(recipe.decoding.parameters.at("softmax"), ElementsAre(has_softmax ? 0 : 1));
  }
}

TEST(Recipe, NamingTheModelsOwnDecoderKeepsItsParameters) {
  const Graph graph = graph_of({1, 3, 8, 6}, {{9, 9}});
  RecipeChanges changes = stated(Task::kDetect);
  changes.decoding = {"yolo", {}, {{"normalized", {1}}}};
  const Recipe recipe = resolve_recipe({}, changes, graph);
  const auto normalized = [&](const char* decoder) {
    return resolve_recipe(recipe, {.decoding = {decoder}}, graph).decoding.parameters.at("normalized");
  };
  EXPECT_THAT(normalized("yolo"), ElementsAre(1));
  EXPECT_THAT(normalized("yolov8"), ElementsAre(0));
}

TEST(Recipe, LabelsMustMatchTheClassesAndEmptyLinesAreToldApartByThem) {
  const auto labels_for = [](int64_t classes) {
    RecipeChanges changes = stated(Task::kClassify);
    changes.labels = {"ant", "", "bee"};
    return resolve_recipe({}, changes, graph_of({1, 3, 8, 6}, {{1, classes}})).labels;
  };
  EXPECT_THAT(labels_for(2), ElementsAre("ant", "bee"));
  EXPECT_THAT(labels_for(3), ElementsAre("ant", "", "bee"));
  EXPECT_THAT(error_of([&] { labels_for(4); }), HasSubstr("4 classes, but there are 2 labels"));
}

TEST_F(RecipeFiles, WhatIsPrintedCanBeReadBack) {
  const Graph graph = graph_of({1, 3, 32, 64}, {{1, 10, 7}});
  file("ant\nbee\n", "names.txt");
  const Recipe recipe = resolve_recipe({}, read_recipe_file(file(R"(
    labels = "names.txt"
    preprocessing = {color = "bgr", mean = [1, 2.5, 3], resize = "letterbox", align = "top-left", pad = 0}
    decoding = {decoder = "yolox", strides = [16, 32], best_class_only = false, outputs = "a"})")),
                                       graph);
  EXPECT_THAT(recipe.labels, ElementsAre("ant", "bee"));
  const std::string printed = to_toml(recipe);
  EXPECT_THAT(printed, HasSubstr("mean = [1, 2.5, 3]\nstd = [1, 1, 1]\nresize = \"letterbox\"\nalign = \"top-left\""));
  EXPECT_THAT(printed, HasSubstr("strides = [16, 32]\nbest_class_only = false"));
  RecipeChanges again = read_recipe_file(file(printed));
  again.labels = recipe.labels;
  EXPECT_EQ(to_toml(resolve_recipe({}, again, graph)), printed);
}

TEST_F(RecipeFiles, MistakesAreNamedByTheirLine) {
  EXPECT_THAT(refusal("task = 'detect'\n[preprocessing]\ncolour = 'rgb'"), HasSubstr("line 3: unknown key \"colour\""));
  EXPECT_THAT(refusal("\ntask = 'find'"), HasSubstr("line 2: task: \"find\" is not one of"));
  EXPECT_THAT(refusal("[preprocessing]\nwidth = 2.5"), HasSubstr("line 2: width: expected a whole number"));
  EXPECT_THAT(refusal("[decoding]\ndecoder = 'yolo'\nstrides = [8]"), HasSubstr("line 3: unknown key \"strides\""));
  EXPECT_THAT(refusal("\n\ntask = detect"), HasSubstr("line 3"));
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "a.";
  EXPECT_THAT(refusal(deep + "a = 1"), HasSubstr("dots"));
}

TEST_F(RecipeFiles, LabelsAreReadAsEditorsSaveThem) {
  for (const char* text : {"ant\nbig bée",
                           "\xEF\xBB\xBF"
                           "ant\r\nbig bée\r\n\r\n",
                           " ant\t\rbig bée \r"}) {
    EXPECT_THAT(read_labels(file(text)), ElementsAre("ant", "big bée"));
  }
  EXPECT_THAT(error_of([&] { read_labels(file("ant\nb\xE9z")); }), HasSubstr("line 2 is not UTF-8"));
  EXPECT_THAT(error_of([&] { read_labels(file("\n\n")); }), HasSubstr("has no labels"));
}

}  // namespace
}  // namespace avocet::vision
