#include "vision/decoder.h"

#include <cmath>

#include "tests/vision/pictures.h"

namespace avocet::vision {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Size kInput{64, 32};

Tensor floats(const Shape& shape, std::vector<float> elements, size_t offset = 0) {
  elements.insert(elements.begin(), offset, 0);
  elements.resize(element_count(shape));
  return Tensor::of(shape, elements);
}

ImageResult decode(const Decoding& decoding, const std::vector<Tensor>& outputs, Size source = kInput,
                   std::optional<float> threshold = {}) {
  std::vector<Shape> shapes;
  shapes.reserve(outputs.size());
  for (const Tensor& output : outputs) shapes.push_back(output.shape());
  const Recipe recipe{.task = task_of_decoder(decoding.decoder), .decoding = decoding, .labels = {"ant", "bee"}};
  const Preprocessing letterbox{.resize = ResizeMode::kLetterbox, .width = kInput.width, .height = kInput.height};
  return Decoder(recipe, graph_of({1}, shapes)).decode(outputs, frame(letterbox, source), threshold);
}

// "label score x1 y1 x2 y2 keypoints..." or "label score".
std::vector<std::string> lines(const ImageResult& result) {
  std::vector<std::string> all;
  all.reserve(result.classes.size() + result.detections.size());
  for (const Class& found : result.classes) all.push_back(fmt::format("{} {:.2f}", found.label, found.score));
  for (const Detection& d : result.detections) {
    all.push_back(
        fmt::format("{} {:.2f} {:.4g} {:.4g} {:.4g} {:.4g}", d.label, d.score, d.box.x1, d.box.y1, d.box.x2, d.box.y2));
    for (const Point& point : d.keypoints) all.back() += fmt::format(" {:g},{:g}", point.x, point.y);
  }
  return all;
}

TEST(Classify, GivesTheFiveBestWithOrWithoutSoftmax) {
  const Tensor scores = floats({1, 7}, {0.1F, 0.4F, 0, 0.2F, 0.2F, 0.06F, 0.04F});
  const Decoding plain{"classify", {}, {{"softmax", {0}}}};
  EXPECT_THAT(lines(decode(plain, {scores})), ElementsAre("bee 0.40", "3 0.20", "4 0.20", "ant 0.10", "5 0.06"));
  EXPECT_THAT(lines(decode(plain, {scores}, kInput, 0.3F)), ElementsAre("bee 0.40"));
  EXPECT_THAT(lines(decode({"classify"}, {floats({1, 2, 1, 1}, {1000, 1000 + std::log(3.0F)})})),
              ElementsAre("bee 0.75", "ant 0.25"));
  EXPECT_THAT(lines(decode({"classify"}, {floats({1, 1}, {std::log(4.0F)})})), ElementsAre("ant 0.80"));
  EXPECT_THAT(error_of([] { decode({"classify"}, {floats({2}, {NAN, 0})}); }), HasSubstr("not a number"));
}

TEST(Boxes, TakesARowOfScoresForEachClass) {
  const Decoding decoding{"boxes", {}, {{"background", {-1}}, {"normalized", {0}}}};
  const Tensor corners = floats({1, 3, 4}, {0, 0, 8, 8, 10, 10, 20, 20, 30, 5, 40, 25});
  EXPECT_THAT(lines(decode(decoding, {corners, floats({1, 2, 3}, {0, 0.9F, 0, 0, 0, 0.7F})})),
              ElementsAre("ant 0.90 10 10 20 20", "bee 0.70 30 5 40 25"));
}

TEST(PicoDet, SidesAreTheMeansOfDistributionsAroundTheCellsCentre) {
  // The fourth cell's centre is (56, 8). Its sides are 1, 0, 0 and 0.5 cells away.
  const Tensor distances = floats({1, 8, 8}, {0, 50, 50, 0, 50, 0, 0, 0}, 24);
  EXPECT_THAT(lines(decode({"picodet", {}, {{"strides", {16}}}}, {floats({1, 8, 2}, {0, 0.8F}, 6), distances})),
              ElementsAre("bee 0.80 40 8 56 16"));
}

TEST(Yolo, MultipliesScoresAndSuppressesEachClassAcrossOutputs) {
  const Tensor first = floats({1, 2, 7}, {20, 16, 10, 8, 0.9F, 1, 0.5F, 50, 16, 10, 8, 0.2F, 1, 1});
  const Tensor second = floats({2, 7}, {21, 16, 10, 8, 0.8F, 1, 0, NAN, 16, 10, 8, 1, 1, 1});
  EXPECT_THAT(lines(decode({"yolo"}, {first, second})), ElementsAre("ant 0.90 15 12 25 20", "bee 0.45 15 12 25 20"));
  EXPECT_THAT(lines(decode({"yolo", {"b"}, {{"best_class_only", {1}}}}, {first, second})),
              ElementsAre("ant 0.80 16 12 26 20"));
}

TEST(Yolo, BoxesMapBackThroughTheLetterboxAndStayInsideTheImage) {
  // A source of 320x320 fills the middle 32 of the input's 64 columns. The last box lies in the padding.
  const Tensor rows = floats({3, 6}, {0.5F, 0.5F, 0.25F, 0.25F, 0.9F, 0.6F, 0.25F, 0, 0.125F, 0.5F, 0.9F, 0.5F,  //
                                      0.1F, 0.5F, 0.1F, 0.1F, 0.9F, 0.9F});
  EXPECT_THAT(lines(decode({"yolo", {}, {{"normalized", {1}}, {"premultiplied", {1}}}}, {rows}, {320, 320})),
              ElementsAre("ant 0.60 80 120 240 200", "ant 0.50 0 0 40 80"));
}

TEST(Yolov8, ReadsBoxesFromColumns) {
  const Tensor columns = floats({1, 6, 2}, {10, 40, 10, 20, 4, 8, 6, 10, 0.1F, 0.3F, 0.2F, 0.7F});
  EXPECT_THAT(lines(decode({"yolov8"}, {columns})), ElementsAre("bee 0.70 36 15 44 25"));
}

TEST(Yolox, AddsTheGridOfEachStride) {
  // Stride 8 has 8x4 cells, so row 32 + 6 is column 2 of row 1 at stride 16.
  const Tensor rows = floats({1, 42, 7}, {0.5F, 0.25F, 0, std::log(0.5F), 0.8F, 0.1F, 0.5F}, 38 * 7);
  EXPECT_THAT(lines(decode({"yolox"}, {rows})), ElementsAre("bee 0.40 32 16 48 24"));
  EXPECT_THAT(error_of([] { decode({"yolox"}, {floats({1, 40, 7}, {})}); }), HasSubstr("[42, 5 + classes]"));
}

TEST(Yunet, GivesKeypoints) {
  const std::vector<Tensor> outputs{floats({1, 8, 1}, {0.9F}, 5), floats({1, 8, 1}, {0.9F}, 5),
                                    floats({1, 8, 4}, {0.5F, 0, 0, 0}, 20), floats({1, 8, 4}, {0, 0, 1, 0.5F}, 20)};
  EXPECT_THAT(lines(decode({"yunet", {}, {{"strides", {16}}}}, outputs, {128, 64})),
              ElementsAre("ant 0.81 32 16 64 48 32,32 64,48"));
}

TEST(Boxes, SkipsTheBackgroundInEitherOrderOfOutputs) {
  const Tensor boxes = floats({1, 2, 4}, {0, 0, 0.5F, 0.5F, 0.5F, 0.5F, 1, 1});
  const Tensor scores = floats({1, 2, 2}, {0.9F, 0.1F, 0.2F, 0.8F});
  const Decoding decoding{"boxes", {}, {{"background", {0}}}};
  EXPECT_THAT(lines(decode(decoding, {boxes, scores})), ElementsAre("bee 0.80 32 16 64 32"));
  EXPECT_THAT(lines(decode(decoding, {scores, boxes})), ElementsAre("bee 0.80 32 16 64 32"));
  EXPECT_THAT(error_of([&] { decode(decoding, {boxes, boxes}); }), HasSubstr("either could be the boxes"));
}

TEST(Ssd, AppliesOffsetsToTheRightAnchor) {
  const Decoding decoding{
      "ssd",
      {},
      {{"strides", {16, 32}}, {"anchor_counts", {1, 2}}, {"anchor_sizes", {4, 4, 8, 8, 20, 10}}, {"background", {-1}}}};
  // The last of 8 + 2 * 2 anchors is 20x10 and centred on (48, 16).
  EXPECT_THAT(
      lines(decode(decoding, {floats({12, 4}, {-1, 2, 0, 5 * std::log(2.0F)}, 44), floats({12, 1}, {0.7F}, 11)})),
      ElementsAre("ant 0.70 36 8 56 28"));
}

TEST(Rows, TakesColumnsAsToldAndSkipsFillerRows) {
  const Tensor rows =
      floats({1, 1, 3, 7}, {0, 1, 0.9F, 0, 0, 0.5F, 1, 0, 1, 0.8F, 0, 0, 0.5F, 1, 0, -1, 1, 0, 0, 1, 1});
  EXPECT_THAT(lines(decode({"rows", {}, {{"columns", {1, 2, 3, 4, 5, 6}}}}, {rows})),
              ElementsAre("bee 0.90 0 0 32 32", "bee 0.80 0 0 32 32"));
  EXPECT_TRUE(decode({"rows"}, {floats({0, 6}, {})}).detections.empty());
}

TEST(Embed, CanScaleToUnitLength) {
  EXPECT_THAT(decode({"embed", {}, {{"unit_length", {1}}}}, {floats({1, 2}, {3, -4})}).embedding,
              ElementsAre(0.6F, -0.8F));
}

TEST(Decoder, RefusesParametersAndOutputsThatDoNotExistOrFit) {
  const auto refusal = [](const Decoding& decoding) {
    return error_of([&] { decode(decoding, {floats({1, 7}, {})}); });
  };
  EXPECT_THAT(refusal({"yolo", {}, {{"strides", {8}}}}), HasSubstr("has no parameter \"strides\""));
  EXPECT_THAT(refusal({"yolox", {}, {{"strides", {0}}}}), HasSubstr("from 1 to"));
  EXPECT_THAT(refusal({"yolo", {}, {{"iou", {}}}}), HasSubstr("iou takes one value"));
  EXPECT_THAT(refusal({"yolo", {"z"}}), HasSubstr("\"z\" is not one of a"));
  EXPECT_THAT(refusal({"ssd"}), HasSubstr("needs the parameter strides"));
  EXPECT_THROW(decode({"yolo"}, {floats({1, 7}, {})}, kInput, NAN), InvalidInput);
}

}  // namespace
}  // namespace avocet::vision
