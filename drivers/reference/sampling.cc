#include "base/error.h"
#include "drivers/reference/kernels.h"

namespace avocet::reference {
namespace {

// Farther than any image reaches, and near enough to be an exact integer.
constexpr double kFar = 1e15;

// A pixel and its share of a sample.
struct Tap {
  int64_t pixel = 0;
  double weight = 1;
};

// Brings a coordinate into the image, unless zeros lie outside it.
double fold(Outside outside, double at, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  if (outside == Outside::kZeros) return at;
  if (outside != Outside::kBorder && size > 1) {
    const double margin = outside == Outside::kMirrorAtEdges ? 0.5 : 0;
    at = std::abs(std::remainder(at + margin, 2 * (last + 2 * margin))) - margin;
  }
  return std::clamp(at, 0.0, last);
}

double cubic_weight(double distance) {
  constexpr double a = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
}

std::vector<Tap> taps_along(const GridSample& op, double at, int64_t size) {
  at = std::isnan(at) ? -kFar : std::clamp(at, -kFar, kFar);
  if (op.sampling != Sampling::kCubic) at = fold(op.outside, at, size);
  std::vector<Tap> taps;
  const auto add = [&](double pixel, double weight) {
    const auto index = static_cast<int64_t>(fold(op.outside, pixel, size));
    if (index >= 0 && index < size) taps.push_back({index, weight});
  };
  const double low = std::floor(at);
  if (op.sampling == Sampling::kNearest) {
    add(std::nearbyint(at), 1);
  } else if (op.sampling == Sampling::kLinear) {
    add(low, low + 1 - at);
    add(low + 1, at - low);
  } else {
    for (int i = -1; i <= 2; ++i) add(low + i, cubic_weight(low + i - at));
  }
  return taps;
}

// The taps of one bin along one axis, whose weights sum to one unless some lie outside. The coordinates are float32, as
// in the frameworks, because a bin's edge often falls exactly on a pixel's.
std::vector<Tap> bin_taps(const RoiPool& op, float start, float extent, int64_t bins, int64_t bin, int64_t size) {
  const float step = extent / static_cast<float>(bins);
  const auto limit = static_cast<float>(size);
  std::vector<Tap> taps;
  if (op.kind == RoiKind::kMaxOfCells || op.kind == RoiKind::kMeanOfCells) {
    const float whole = std::floor(start);
    const auto edge = [&](int64_t i) { return static_cast<float>(i) * step + (start - whole); };
    const auto first = static_cast<int64_t>(std::clamp(whole + std::floor(edge(bin)), 0.0F, limit));
    const auto end = static_cast<int64_t>(std::clamp(whole + std::ceil(edge(bin + 1)), 0.0F, limit));
    for (int64_t i = first; i < end; ++i) taps.push_back({i, 1.0 / static_cast<double>(end - first)});
    return taps;
  }
  const float count = op.samples > 0 ? static_cast<float>(op.samples) : std::ceil(step);
  if (count > kMaxRoiSamples) throw InvalidInput(fmt::format("a bin spans more than {} pixels", kMaxRoiSamples));
  for (int i = 0; static_cast<float>(i) < count; ++i) {
    const float at = start + static_cast<float>(bin) * step + (static_cast<float>(i) + 0.5F) * step / count;
    const double share = at < -1 || at > limit ? 0 : 1 / double{count};
    const double inside = std::clamp(at, 0.0F, limit - 1);
    const auto low = static_cast<int64_t>(inside);
    const double fraction = inside - static_cast<double>(low);
    taps.insert(taps.end(), {{low, (1 - fraction) * share}, {std::min(low + 1, size - 1), fraction * share}});
  }
  return taps;
}

}  // namespace

Tensor compute(const GridSample& op, Operands in, const TensorType& result) {
  const Shape& shape = in[0].shape();
  const auto x = in[0].elements<float>();
  const auto points = in[1].elements<float>();
  const int64_t axes = std::ssize(shape) - 2;
  const int64_t channels = shape.back();
  const int64_t count = in[1].size() / axes;
  std::vector<double> y(element_count(result.shape));
  for (int64_t point = 0; point < count; ++point) {
    std::vector<Tap> taps{{point / (count / shape[0])}};
    for (int64_t axis = 0; axis < axes; ++axis) {
      std::vector<Tap> crossed;
      for (const Tap& next : taps_along(op, points[point * axes + axis], shape[axis + 1])) {
        for (const Tap& tap : taps)
          crossed.push_back({tap.pixel * shape[axis + 1] + next.pixel, tap.weight * next.weight});
      }
      taps = std::move(crossed);
    }
    for (const Tap& tap : taps) {
      for (int64_t c = 0; c < channels; ++c) y[point * channels + c] += tap.weight * x[tap.pixel * channels + c];
    }
  }
  return Tensor::from_doubles(result, y);
}

Tensor compute(const RoiPool& op, Operands in, const TensorType& result) {
  const Shape& shape = in[0].shape();
  const int64_t channels = shape[3];
  const bool is_max = op.kind == RoiKind::kMaxOfCells || op.kind == RoiKind::kMaxOfSamples;
  std::vector<double> y(element_count(result.shape));
  if (in[0].size() == 0) return Tensor::from_doubles(result, y);
  for_each_index({result.shape[0], op.height, op.width}, [&](int64_t bin, const Shape& index) {
    const auto box = in[1].elements<float>().subspan(4 * index[0], 4);
    const int64_t image = in[2].elements<int64_t>()[index[0]];
    if (image < 0 || image >= shape[0])
      throw InvalidInput(fmt::format("a region names image {} of {}", image, shape[0]));
    if (!std::ranges::all_of(box, [](float side) { return std::abs(side) < kFar; }))
      throw InvalidInput("a region is not finite");
    const std::vector<Tap> rows = bin_taps(op, box[1], box[3], op.height, index[1], shape[1]);
    const std::vector<Tap> columns = bin_taps(op, box[0], box[2], op.width, index[2], shape[2]);
    // A maximum undoes the mean's division.
    const double count = static_cast<double>(rows.size() * columns.size()) / (op.kind == RoiKind::kMaxOfCells ? 1 : 4);
    double* out = &y[bin * channels];
    if (is_max && count > 0) std::fill_n(out, channels, -std::numeric_limits<double>::infinity());
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        const float* x =
            &in[0].elements<float>()[((image * shape[1] + row.pixel) * shape[2] + column.pixel) * channels];
        const double weight = row.weight * column.weight;
        for (int64_t c = 0; c < channels; ++c)
          out[c] = is_max ? std::max(out[c], x[c] * weight * count) : out[c] + x[c] * weight;
      }
    }
  });
  return Tensor::from_doubles(result, y);
}

}  // namespace avocet::reference
