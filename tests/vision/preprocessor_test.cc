#include "vision/preprocessor.h"

#include <hwy/targets.h>

#include <thread>

#include "tests/vision/pictures.h"
#include "vision/image_model.h"
#include "vision/resample.h"

namespace avocet::vision {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

// The filter's definition, in doubles.
double filtered(const Image& image, Size size, int x, int y, int channel) {
  const auto weight = [](int from, int to, int source, int target) {
    const double step = static_cast<double>(source) / target;
    return std::max(0.0, 1 - std::abs(from + 0.5 - (to + 0.5) * step) / std::max(step, 1.0));
  };
  double sum = 0;
  double total = 0;
  for (int v = 0; v < image.size().height; ++v) {
    const double vertical = weight(v, y, image.size().height, size.height);
    for (int u = 0; vertical > 0 && u < image.size().width; ++u) {
      const double both = vertical * weight(u, x, image.size().width, size.width);
      sum += both * image.row(v)[3 * u + channel];
      total += both;
    }
  }
  return sum / total;
}

Preprocessing plain(int64_t width, int64_t height, ResizeMode resize = ResizeMode::kStretch) {
  return {.input = "image", .mean = {0, 0, 0}, .std = {1, 1, 1}, .resize = resize, .width = width, .height = height};
}

std::vector<double> tensor_of(const Preprocessing& recipe, const Image& image, DType dtype = DType::kFloat32) {
  return Preprocessor(recipe, graph_of(Shape(4, kOpen), {{1}}, dtype)).inputs(image).at(0).to_doubles();
}

TEST(Resample, FollowsTheTriangleFilterAtEverySize) {
  for (const Size from : {Size{1, 1}, Size{2, 9}, Size{11, 3}, Size{43, 17}}) {
    const Image image = noise(from);
    for (const Size to : {Size{1, 1}, Size{5, 4}, Size{11, 7}, Size{47, 3}}) {
      const Image result = resized(image, to);
      for (int i = 0; i < to.width * to.height * 3; ++i) {
        ASSERT_NEAR(result.row(0)[i], filtered(image, to, i / 3 % to.width, i / 3 / to.width, i % 3), 0.6);
      }
    }
  }
}

TEST(Resample, FineStripesBecomeGreyAndFlatAreasKeepTheirValue) {
  const Image stripes =
      resized(painted({901, 601}, [](int x, int y, int c) { return (c == 0 ? x : y) % 2 * 255; }), {100, 67});
  for (const std::byte value : stripes.pixels().span()) ASSERT_NEAR(static_cast<int>(value), 127.5, 8);
  const Image flat = resized(painted({4000, 30}, [](int, int, int c) { return c * 255 / 2; }), {50, 41});
  for (int x = 0; x < 50; ++x) EXPECT_THAT(pixel(flat, x, 20), ElementsAre(0, 127, 255));
}

TEST(Resample, EveryFilterKeepsAFlatAreaFlatAtAnyScale) {
  for (const Size from : {Size{1, 1}, Size{3, 2}, Size{20'000, 2}, Size{5, 3001}}) {
    const Image flat = painted(from, [](int, int, int c) { return c * 255 / 2; });
    for (size_t filter = 0; filter < enum_names<Filter>().size(); ++filter) {
      for (const Size to : {Size{1, 1}, Size{17, 9}}) {
        const Image result = resized(flat, to, static_cast<Filter>(filter));
        for (int i = 0; i < to.width * to.height * 3; ++i) ASSERT_EQ(result.row(0)[i], i % 3 * 255 / 2) << filter;
      }
    }
  }
}

// One picture as I420, NV12 and YUYV. Its colour changes only from side to side, so all three can hold it.
std::vector<Image> yuv_frames(Size size) {
  const ptrdiff_t w = round_up(size.width, 2);
  const ptrdiff_t area = w * round_up(size.height, 2);
  const Image luma = noise(size);
  const std::array<std::array<Plane, 3>, 3> layouts{
      {{{{{}, w, 1}, {{}, w / 2, 1, {2, 2}}, {{}, w / 2, 1, {2, 2}}}},
       {{{{}, w, 1}, {{}, w, 2, {2, 2}}, {{}, w, 2, {2, 2}}}},
       {{{{}, 2 * w, 2}, {{}, 2 * w, 4, {2, 1}}, {{}, 2 * w, 4, {2, 1}}}}}};
  const std::array<std::array<ptrdiff_t, 3>, 3> offsets{{{0, area, area * 5 / 4}, {0, area, area + 1}, {0, 1, 3}}};
  std::vector<Image> frames;
  for (size_t i = 0; i < layouts.size(); ++i) {
    const auto memory = std::make_shared<std::vector<uint8_t>>(i == 2 ? 2 * w * size.height : area * 3 / 2);
    Yuv yuv{memory, layouts[i]};
    for (int c = 0; c < 3; ++c) {
      Plane& plane = yuv.planes[c];
      plane.first = memory->data() + offsets[i][c];
      for (int y = 0; y < ceil_div(size.height, plane.span.height); ++y) {
        for (int x = 0; x < ceil_div(size.width, plane.span.width); ++x) {
          memory->at(offsets[i][c] + y * plane.row_bytes + x * plane.step) = c == 0 ? luma.row(y)[x] : 90 + x * c % 70;
        }
      }
    }
    frames.emplace_back(size, yuv);
  }
  return frames;
}

TEST(Resample, EveryOrderOfYuvSamplesGivesTheSamePicture) {
  for (const Size from : {Size{1, 1}, Size{2, 2}, Size{7, 5}, Size{70, 33}}) {
    const std::vector<Image> frames = yuv_frames(from);
    for (const Size to : {from, Size{1, 1}, Size{20, 11}}) {
      const Image expected = resized(frames[0], to);
      for (const Image& frame : frames) EXPECT_EQ(resized(frame, to).pixels().text(), expected.pixels().text());
    }
  }
}

// The red and the cyan of the 75% colour bars, whose codes BT.601 and BT.709 give.
TEST(Resample, ColourBarsBecomeTheirColours) {
  const auto converted = [](std::array<uint8_t, 3> codes, Yuv yuv) {
    for (int c = 0; c < 3; ++c) yuv.planes[c].first = &codes[c];
    return pixel(resized(Image({1, 1}, yuv), {1, 1}), 0, 0);
  };
  const auto near = [](int value) { return testing::AllOf(testing::Ge(value - 1), testing::Le(value + 1)); };
  const Yuv high_definition{.red_share = 0.2126, .blue_share = 0.0722};
  EXPECT_THAT(converted({65, 100, 212}, {}), ElementsAre(near(0), near(0), near(191)));
  EXPECT_THAT(converted({131, 156, 44}, {}), ElementsAre(near(191), near(191), near(0)));
  EXPECT_THAT(converted({51, 109, 212}, high_definition), ElementsAre(near(0), near(0), near(191)));
  EXPECT_THAT(converted({145, 147, 44}, high_definition), ElementsAre(near(191), near(191), near(0)));
  EXPECT_THAT(converted({76, 85, 255}, {.full_range = true}), ElementsAre(near(0), near(0), near(255)));
}

TEST(Preprocessor, GivesTheSameBytesOnEveryProcessorAndInstructionSet) {
  const std::array images{noise({333, 250}), noise({31, 57}), yuv_frames({90, 70})[0]};
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    uint64_t hash = 0;
    for (const Image& image : images) {
      for (const ResizeMode mode : {ResizeMode::kStretch, ResizeMode::kLetterbox, ResizeMode::kCenterCrop}) {
        Preprocessing recipe = plain(64, 48, mode);
        recipe.mean = {123.675F, 116.28F, 103.53F};
        recipe.std = {58.395F, 57.12F, 57.375F};
        recipe.crop_fraction = 0.875F;
        for (size_t filter = 0; filter < enum_names<Filter>().size(); ++filter) {
          recipe.filter = static_cast<Filter>(filter);
          hash = fingerprint(Preprocessor(recipe, graph_of({1, 3, 48, 64})).inputs(image).at(0).bytes(), hash);
        }
      }
    }
    EXPECT_EQ(hash, 7039434960187079910U) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Preprocessor, OrdersAndScalesChannelsAsTheRecipeSays) {
  const Image image = painted({2, 1}, [](int x, int, int c) { return 10 + 20 * c + 100 * x; });
  Preprocessing recipe = plain(2, 1);
  EXPECT_THAT(tensor_of(recipe, image), ElementsAre(50, 150, 30, 130, 10, 110));
  recipe.mean = {128, 128, 128};
  EXPECT_THAT(tensor_of(recipe, image, DType::kInt8), ElementsAre(-78, 22, -98, 2, -118, -18));
  recipe.layout = ImageLayout::kNhwc;
  recipe.color = Color::kBgr;
  recipe.mean = {10, 20, 30};
  recipe.std = {1, 2, 4};
  EXPECT_THAT(tensor_of(recipe, image), ElementsAre(0, 5, 5, 100, 55, 30));
  recipe.color = Color::kGray;
  recipe.mean = {0};
  recipe.std = {1};
  EXPECT_THAT(tensor_of(recipe, image, DType::kUint8), ElementsAre(34, 134));
}

TEST(Preprocessor, LetterboxesAndCrops) {
  const auto gray = [](int width, int height, ResizeMode mode) {
    return Preprocessing{"image", ImageLayout::kNchw, Color::kGray, {0}, {1}, mode, {}, width, height};
  };
  const Image image = painted({4, 2}, [](int x, int, int) { return 10 * x; });
  EXPECT_THAT(tensor_of(gray(2, 2, ResizeMode::kCenterCrop), image), ElementsAre(10, 20, 10, 20));
  Preprocessing boxed = gray(6, 2, ResizeMode::kLetterbox);
  EXPECT_THAT(tensor_of(boxed, image), ElementsAre(114, 0, 10, 20, 30, 114, 114, 0, 10, 20, 30, 114));
  boxed = gray(4, 3, ResizeMode::kLetterbox);
  boxed.align = Alignment::kTopLeft;
  boxed.pad = 7;
  EXPECT_THAT(tensor_of(boxed, image), ElementsAre(0, 10, 20, 30, 0, 10, 20, 30, 7, 7, 7, 7));
}

TEST(Framing, OpenSizesFollowTheImageInStepsAndUpToALimit) {
  Preprocessing recipe = plain(0, 0);
  recipe.size_multiple = 32;
  EXPECT_EQ(frame(recipe, {650, 3}).input, (Size{640, 32}));
  EXPECT_EQ(frame(recipe, {4000, 3000}).input, (Size{1920, 1440}));
  recipe.resize = ResizeMode::kLetterbox;
  EXPECT_EQ(frame(recipe, {650, 470}).input, (Size{672, 480}));
  EXPECT_EQ(frame(recipe, {650, 470}).content, (Size{650, 470}));
  EXPECT_EQ(frame(plain(0, 48), {300, 24}).input, (Size{600, 48}));
}

TEST(Preprocessor, FeedsSizeInputsAndRefusesInputsThatItCannotFeed) {
  Builder b;
  b.output("size", b.input("size", {.dtype = DType::kInt32, .shape = {kOpen, 2}}));
  b.input("image", {.shape = {1, 3, 4, 6}});
  const Graph graph = std::move(b).finish();
  Preprocessing recipe = plain(6, 4);
  EXPECT_THAT(error_of([&] { Preprocessor(recipe, graph); }), HasSubstr("what to feed input \"size\""));
  recipe.size_inputs["size"] = SizeInput::kHeightWidth;
  EXPECT_THAT(Preprocessor(recipe, graph).inputs(noise({9, 9}))[0].to_integers(), ElementsAre(4, 6));
  recipe.width = 4;
  EXPECT_THAT(error_of([&] { Preprocessor(recipe, graph); }), HasSubstr("is 1x3x4x6, but one rgb image"));
}

Model quantizing_model(bool transpose_first) {
  Builder b;
  ValueId x = b.input("image", {.shape = {kOpen, 3, 20, 30}});
  const Transpose transpose{{0, 2, 3, 1}};
  if (transpose_first) x = b.add(transpose, {x});
  x = b.add(Quantize{Quantization::per_tensor(0.0171F, -14)}, {x});
  if (!transpose_first) x = b.add(transpose, {x});
  b.output("out", b.add(Dequantize{}, {x}));
  Preprocessing recipe = plain(30, 20, ResizeMode::kLetterbox);
  recipe.mean = {123.675F, 116.28F, 103.53F};
  recipe.std = {58.395F, 57.12F, 57.375F};
  return {std::move(b).finish(), {.preprocessing = recipe}};
}

TEST(Preprocessor, QuantisesThroughItsTableToTheBytesOfTheFloatRoute) {
  const Image image = noise({20, 20});
  for (const bool transpose_first : {false, true}) {
    const Model model = quantizing_model(transpose_first);
    Preprocessor preprocessor(*model.recipe.preprocessing, model.graph);
    const Tensor expected = Session(model.graph, open_device("reference")).run(preprocessor.inputs(image)).outputs[0];
    const Graph rest = preprocessor.absorb_first_nodes(model.graph).value();
    EXPECT_EQ(rest.nodes.size(), 1U);
    const std::vector<Tensor> inputs = preprocessor.inputs(image);
    EXPECT_EQ(inputs[0].dtype(), DType::kInt8);
    EXPECT_TRUE(identical(Session(rest, open_device("reference")).run(inputs).outputs[0], expected));
  }
}

TEST(ImageModel, ThreadsShareOneAndGetTheirOwnResults) {
  const ImageModel model(quantizing_model(true), open_device("cpu", 1));
  std::vector<std::jthread> threads;
  for (const int width : {17, 40, 93}) {
    const Image image = noise({width, 31});
    threads.emplace_back([&model, image, expected = model.run(image).outputs.at(0).tensor] {
      for (int i = 0; i < 30; ++i) EXPECT_TRUE(identical(model.run(image).outputs.at(0).tensor, expected));
    });
  }
}

TEST(ImageModel, AModelWithoutPreprocessingRefusesImages) {
  const ImageModel model({graph_of({1, 3, 4, 4})}, open_device("reference"));
  EXPECT_FALSE(model.takes_images());
  EXPECT_THROW(model.run(noise({4, 4})), InvalidInput);
}

}  // namespace
}  // namespace avocet::vision
