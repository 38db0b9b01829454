// The decoders of the detect task. Each thresholds a row's scores before it works out the row's box.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "vision/decoder_kind.h"

namespace avocet::vision {
namespace {

// An output as rows and columns. It has no columns unless every axis before the last two has size 1.
struct Matrix {
  explicit Matrix(const NamedTensor& output) : elements(output.tensor.elements<const float>().data()) {
    const Shape& shape = output.tensor.shape();
    if (shape.size() >= 2 && std::all_of(shape.begin(), shape.end() - 2, [](int64_t size) { return size == 1; })) {
      rows = shape[shape.size() - 2];
      columns = shape.back();
    }
  }

  const float* row(int64_t index) const { return elements + index * columns; }

  const float* elements;
  int64_t rows = 0;
  int64_t columns = 0;
};

Box centered(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

// One feature map of a detector.
struct Grid {
  Grid(Size input, double stride_parameter)
      : stride(static_cast<float>(stride_parameter)),
        columns(ceil_div(input.width, static_cast<int>(stride_parameter))),
        rows(ceil_div(input.height, static_cast<int>(stride_parameter))) {}

  int64_t cells() const { return columns * rows; }

  // A point that is given in cells, from the top left corner of this one.
  Point point(int64_t cell, const float* offset) const {
    const auto [y, x] = std::div(cell, columns);
    return {(static_cast<float>(x) + offset[0]) * stride, (static_cast<float>(y) + offset[1]) * stride};
  }

  // From the centre as a point, and the logarithms of the sides in cells.
  Box box(int64_t cell, const float* offsets) const {
    const Point center = point(cell, offsets);
    return centered(center.x, center.y, std::exp(offsets[2]) * stride, std::exp(offsets[3]) * stride);
  }

  float stride;
  int64_t columns;
  int64_t rows;
};

std::vector<Grid> grids_of(const DecoderInput& input) {
  std::vector<Grid> grids;
  for (const double stride : input.list("strides")) grids.emplace_back(input.size, stride);
  return grids;
}

// Gathers the classes that pass the threshold, in the pixels of the model's input.
class Candidates {
 public:
  explicit Candidates(const DecoderInput& input) : threshold_(input.threshold) {
    const auto optional = [&](const char* name, double otherwise) {
      return input.decoding.parameters.contains(name) ? input.number(name) : otherwise;
    };
    best_class_only_ = optional("best_class_only", 0) != 0;
    background_ = static_cast<int64_t>(optional("background", -1));
    if (optional("normalized", 0) != 0) {
      unit_ = {static_cast<float>(input.size.width), static_cast<float>(input.size.height)};
    }
  }

  bool passes(float score) const { return score >= threshold_ && score > 0; }

  Detection& add(int64_t index, float score, const Box& box) {
    return decoded_.result.detections.emplace_back(
        Detection{.index = index,
                  .score = score,
                  .box = {box.x1 * unit_.x, box.y1 * unit_.y, box.x2 * unit_.x, box.y2 * unit_.y}});
  }

  // Class c has the score factor * scores[c * step].
  void add_row(const float* scores, int64_t classes, int64_t step, float factor, const std::function<Box()>& box) {
    int64_t best = -1;
    for (int64_t c = 0; c < classes; ++c) {
      if (!passes(factor * scores[c * step]) || c == background_) continue;
      if (!best_class_only_) {
        add(c, factor * scores[c * step], box());
      } else if (best < 0 || scores[c * step] > scores[best * step]) {
        best = c;
      }
    }
    if (best >= 0) add(best, factor * scores[best * step], box());
  }

  Decoded finish(std::optional<int64_t> classes) && {
    require(background_ < classes.value_or(INT64_MAX), "background is {}, but the model has only {} classes",
            background_, classes.value_or(0));
    decoded_.class_count = classes;
    return std::move(decoded_);
  }

 private:
  float threshold_;
  bool best_class_only_;
  int64_t background_;
  Point unit_{1, 1};
  Decoded decoded_;
};

constexpr int64_t kObjectness = 4;
constexpr int64_t kFirstClass = 5;

Decoded yolo(const DecoderInput& input) {
  Candidates candidates(input);
  const bool premultiplied = input.flag("premultiplied");
  const int64_t columns = Matrix(input.outputs.front()).columns;
  for (const NamedTensor& output : input.outputs) {
    const Matrix matrix(output);
    expect_outputs(columns > kFirstClass && matrix.columns == columns, input, "outputs of [rows, 5 + classes]");
    for (int64_t i = 0; i < matrix.rows; ++i) {
      const float* row = matrix.row(i);
      if (!candidates.passes(row[kObjectness])) continue;
      candidates.add_row(row + kFirstClass, columns - kFirstClass, 1, premultiplied ? 1 : row[kObjectness],
                         [&] { return centered(row[0], row[1], row[2], row[3]); });
    }
  }
  return std::move(candidates).finish(columns - kFirstClass);
}

Decoded yolov8(const DecoderInput& input) {
  const Matrix matrix(input.outputs.front());
  expect_outputs(input.outputs.size() == 1 && matrix.rows > 4, input, "one output of [4 + classes, boxes]");
  Candidates candidates(input);
  for (int64_t i = 0; i < matrix.columns; ++i) {
    const auto at = [&](int64_t row) { return matrix.row(row)[i]; };
    candidates.add_row(matrix.row(4) + i, matrix.rows - 4, matrix.columns, 1,
                       [&] { return centered(at(0), at(1), at(2), at(3)); });
  }
  return std::move(candidates).finish(matrix.rows - 4);
}

Decoded yolox(const DecoderInput& input) {
  const std::vector<Grid> grids = grids_of(input);
  int64_t cells = 0;
  for (const Grid& grid : grids) cells += grid.cells();
  const Matrix matrix(input.outputs.front());
  expect_outputs(input.outputs.size() == 1 && matrix.rows == cells && matrix.columns > kFirstClass, input,
                 fmt::format("one output of [{}, 5 + classes]", cells));
  Candidates candidates(input);
  const float* row = matrix.row(0);
  for (const Grid& grid : grids) {
    for (int64_t cell = 0; cell < grid.cells(); ++cell, row += matrix.columns) {
      if (!candidates.passes(row[kObjectness])) continue;
      candidates.add_row(row + kFirstClass, matrix.columns - kFirstClass, 1, row[kObjectness],
                         [&] { return grid.box(cell, row); });
    }
  }
  return std::move(candidates).finish(matrix.columns - kFirstClass);
}

Decoded yunet(const DecoderInput& input) {
  constexpr std::string_view kExpected =
      "scores [cells, 1] for each stride, then objectness [cells, 1], boxes [cells, 4] and keypoints [cells, 2 * K]";
  const std::vector<Grid> grids = grids_of(input);
  expect_outputs(input.outputs.size() == 4 * grids.size(), input, kExpected);
  const bool geometric_mean = input.flag("geometric_mean");
  Candidates candidates(input);
  for (size_t level = 0; level < grids.size(); ++level) {
    const Grid& grid = grids[level];
    const auto part = [&](size_t index) { return Matrix(input.outputs[index * grids.size() + level]); };
    const std::array parts{part(0), part(1), part(2), part(3)};
    const auto& [scores, objectness, boxes, keypoints] = parts;
    expect_outputs(std::ranges::all_of(parts, [&](const Matrix& each) { return each.rows == grid.cells(); }) &&
                       scores.columns == 1 && objectness.columns == 1 && boxes.columns == 4 &&
                       keypoints.columns % 2 == 0,
                   input, kExpected);
    for (int64_t cell = 0; cell < grid.cells(); ++cell) {
      const float product = *scores.row(cell) * *objectness.row(cell);
      const float score = geometric_mean ? std::sqrt(product) : product;
      if (!candidates.passes(score)) continue;
      Detection& detection = candidates.add(0, score, grid.box(cell, boxes.row(cell)));
      for (int64_t k = 0; k < keypoints.columns; k += 2) {
        detection.keypoints.push_back(grid.point(cell, keypoints.row(cell) + k));
      }
    }
  }
  return std::move(candidates).finish(1);
}

// For a model with two outputs: four numbers for each box, and its scores.
Decoded decode_pair(const DecoderInput& input, std::optional<int64_t> count,
                    const std::function<Box(int64_t index, const float* numbers)>& box_of) {
  const std::string expected =
      fmt::format("two outputs, boxes [{0}, 4] and scores [{0}, classes]", count ? std::to_string(*count) : "N");
  expect_outputs(input.outputs.size() == 2, input, expected);
  Matrix boxes(input.outputs[0]);
  Matrix scores(input.outputs[1]);
  if (boxes.columns != 4) std::swap(boxes, scores);
  // PaddleDetection gives a row of scores for each class.
  const bool by_class = scores.rows != boxes.rows;
  const int64_t classes = by_class ? scores.rows : scores.columns;
  expect_outputs(boxes.columns == 4 && classes > 0 && (!by_class || scores.columns == boxes.rows) &&
                     boxes.rows == count.value_or(boxes.rows),
                 input, expected);
  if (scores.columns == 4 && input.decoding.outputs.empty()) {
    throw Error("both outputs have four columns, so either could be the boxes",
                "name them under [decoding] in a --recipe file: outputs = [\"BOXES\", \"SCORES\"]");
  }
  const bool takes_softmax = input.flag("softmax");
  Candidates candidates(input);
  std::vector<float> row(classes);
  for (int64_t i = 0; i < boxes.rows; ++i) {
    for (int64_t c = 0; c < classes; ++c) row[c] = by_class ? scores.row(c)[i] : scores.row(i)[c];
    if (takes_softmax) softmax(row);
    candidates.add_row(row.data(), classes, 1, 1, [&] { return box_of(i, boxes.row(i)); });
  }
  return std::move(candidates).finish(classes);
}

Decoded boxes(const DecoderInput& input) {
  return decode_pair(input, std::nullopt, [](int64_t, const float* n) { return Box{n[0], n[1], n[2], n[3]}; });
}

Decoded ssd(const DecoderInput& input) {
  const std::vector<Grid> grids = grids_of(input);
  const std::vector<double>& counts = input.list("anchor_counts");
  const std::vector<double>& sizes = input.list("anchor_sizes");
  const std::vector<double>& variances = input.list("variances");
  require(counts.size() == grids.size(), "anchor_counts needs one number for each of the {} strides", grids.size());
  const double anchors_per_cell = std::accumulate(counts.begin(), counts.end(), 0.0);
  require(sizes.size() == 2 * anchors_per_cell, "anchor_sizes needs a width and a height for each of {} anchors",
          anchors_per_cell);
  require(variances.size() == 4, "variances needs four numbers");
  int64_t total = 0;
  for (size_t level = 0; level < grids.size(); ++level) total += grids[level].cells() * std::lround(counts[level]);

  // The anchors' sizes, and so the boxes, are in fractions of the input or in its pixels.
  const bool normalized = input.flag("normalized");
  const double width = normalized ? 1 : input.size.width;
  const double height = normalized ? 1 : input.size.height;
  return decode_pair(input, total, [&](int64_t index, const float* offsets) {
    size_t level = 0;
    const double* size = sizes.data();
    for (; index >= grids[level].cells() * std::lround(counts[level]); ++level) {
      index -= grids[level].cells() * std::lround(counts[level]);
      size += 2 * std::lround(counts[level]);
    }
    const Grid& grid = grids[level];
    const auto [cell, anchor] = std::div(index, std::lround(counts[level]));
    const auto [y, x] = std::div(cell, grid.columns);
    size += 2 * anchor;
    return centered((x + 0.5) / grid.columns * width + offsets[0] * variances[0] * size[0],
                    (y + 0.5) / grid.rows * height + offsets[1] * variances[1] * size[1],
                    size[0] * std::exp(offsets[2] * variances[2]), size[1] * std::exp(offsets[3] * variances[3]));
  });
}

// Each side's distance from the centre of its cell is the mean of a distribution over 0, 1, 2... cells.
Decoded picodet(const DecoderInput& input) {
  const std::vector<Grid> grids = grids_of(input);
  constexpr std::string_view kExpected =
      "scores [cells, classes] for each stride, then distances [cells, 4 * bins] for each";
  expect_outputs(input.outputs.size() == 2 * grids.size(), input, kExpected);
  const int64_t classes = Matrix(input.outputs[0]).columns;
  Candidates candidates(input);
  for (size_t level = 0; level < grids.size(); ++level) {
    const Grid& grid = grids[level];
    const Matrix scores(input.outputs[level]);
    const Matrix distances(input.outputs[grids.size() + level]);
    expect_outputs(scores.rows == grid.cells() && scores.columns == classes && distances.rows == grid.cells() &&
                       distances.columns > 0 && distances.columns % 4 == 0,
                   input, kExpected);
    std::vector<float> bins(distances.columns / 4);
    for (int64_t cell = 0; cell < grid.cells(); ++cell) {
      candidates.add_row(scores.row(cell), classes, 1, 1, [&] {
        std::array<float, 4> corners{0.5F, 0.5F, 0.5F, 0.5F};
        for (size_t side = 0; side < corners.size(); ++side) {
          std::copy_n(distances.row(cell) + side * bins.size(), bins.size(), bins.begin());
          softmax(bins);
          for (size_t i = 0; i < bins.size(); ++i)
            corners[side] += (side < 2 ? -bins[i] : bins[i]) * static_cast<float>(i);
        }
        const Point first = grid.point(cell, corners.data());
        const Point last = grid.point(cell, corners.data() + 2);
        return Box{first.x, first.y, last.x, last.y};
      });
    }
  }
  return std::move(candidates).finish(classes);
}

Decoded rows(const DecoderInput& input) {
  constexpr float kLargestClass = 1 << 24;
  const std::vector<double>& columns = input.list("columns");
  require(columns.size() == 6, "columns needs six numbers: where the class, score, x1, y1, x2 and y2 are");
  const Matrix matrix(input.outputs.front());
  // Paddle's first multiclass_nms says "no box" with a single value.
  if (matrix.rows == 1 && matrix.columns == 1) return Candidates(input).finish(std::nullopt);
  const auto needed = static_cast<int64_t>(std::ranges::max(columns)) + 1;
  expect_outputs(matrix.columns >= needed, input, fmt::format("a first output of [rows, {} or more]", needed));
  Candidates candidates(input);
  for (int64_t i = 0; i < matrix.rows; ++i) {
    const auto at = [&](size_t field) { return matrix.row(i)[std::lround(columns[field])]; };
    if (!candidates.passes(at(1)) || !(at(0) >= 0 && at(0) <= kLargestClass)) continue;
    candidates.add(static_cast<int64_t>(at(0)), at(1), {at(2), at(3), at(4), at(5)});
  }
  return std::move(candidates).finish(std::nullopt);
}

DecoderKind detector(std::string name, Decoded (*decode)(const DecoderInput&), double threshold, double iou,
                     std::vector<Parameter> parameters) {
  parameters.insert(parameters.begin(), {{"threshold", ParameterKind::kNumber, {threshold}},
                                         {"iou", ParameterKind::kNumber, {iou}},
                                         {"max_detections", ParameterKind::kInteger, {300}, 1, 10'000}});
  return {std::move(name), Task::kDetect, decode, std::move(parameters)};
}

}  // namespace

std::vector<DecoderKind> detector_kinds() {
  using enum ParameterKind;
  constexpr double kLarge = 65'536;
  const auto on = [](const char* name) { return Parameter{name, kSwitch, {1}}; };
  const auto off = [](const char* name) { return Parameter{name, kSwitch, {0}}; };
  const Parameter strides{"strides", kIntegers, {8, 16, 32}, 1, kLarge};
  const Parameter background{"background", kInteger, {}, -1, kLarge};
  return {
      detector("yolo", yolo, 0.25, 0.45, {off("normalized"), off("premultiplied"), off("best_class_only")}),
      detector("yolov8", yolov8, 0.25, 0.7, {off("normalized"), on("best_class_only")}),
      detector("yolox", yolox, 0.3, 0.45, {strides, on("best_class_only")}),
      detector("yunet", yunet, 0.5, 0.3, {strides, off("geometric_mean")}),
      detector("picodet", picodet, 0.5, 0.6, {{"strides", kIntegers, {8, 16, 32, 64}, 1, kLarge}}),
      detector("boxes", boxes, 0.5, 0.45, {background, on("normalized"), off("softmax"), off("best_class_only")}),
      detector("ssd", ssd, 0.5, 0.45,
               {{"strides", kIntegers, {}, 1, kLarge},
                {"anchor_counts", kIntegers, {}, 1, kLarge},
                {"anchor_sizes", kNumbers, {}, 0, kLarge},
                {"variances", kNumbers, {0.1, 0.1, 0.2, 0.2}, 0, kLarge},
                background,
                off("normalized"),
                off("softmax"),
                off("best_class_only")}),
      detector("rows", rows, 0.5, 1, {{"columns", kIntegers, {0, 1, 2, 3, 4, 5}, 0, kLarge}, on("normalized")}),
  };
}

}  // namespace avocet::vision
