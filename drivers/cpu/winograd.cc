// 3x3 convolution by Winograd's method (Lavin and Gray, arXiv 1509.09308): tiles of 2x2 or 4x4 outputs take 16 or
// 36 multiplications instead of 36 or 144. Only a float layer's shape decides on it, so every machine decides alike.
// Integer layers use it where the processor multiplies 16-bit numbers anyway, and stay exact.
#include <fmt/format.h>

#include "drivers/cpu/convolution.h"
#include "drivers/cpu/product.h"

namespace avocet::cpu {
namespace {

// With fewer channels the transforms cost more than they save. With fewer tiles in an image, so does fetching weights
// that are 16 / 9 or 36 / 9 times as large.
constexpr int64_t kLeastChannels = 12;
constexpr int64_t kLeastSmallTiles = 16;
constexpr int64_t kLeastLargeTiles = 32;

// Integer weights also double in width, so the widest layers would take most of a model's memory.
constexpr int64_t kMostIntegerWeights = 2 << 20;

// A block's transformed inputs and products should stay in the second-level cache.
constexpr int64_t kBlockBytes = 512 << 10;
constexpr int64_t kLeastBlockTiles = 25;

// Row p holds 1, p and p^2 over the product of (p - q) for the other points q. The last row is for infinity.
std::vector<std::array<double, 3>> weight_transform(int64_t tile) {
  constexpr double kNear = WinogradKernels::kNear;
  constexpr double kFar = WinogradKernels::kFar;
  const auto points = tile == 2 ? std::vector{0.0, 1.0, -1.0} : std::vector{0.0, kNear, -kNear, kFar, -kFar};
  std::vector<std::array<double, 3>> rows;
  for (const double p : points) {
    double product = 1;
    for (const double q : points) product *= p == q ? 1 : p - q;
    rows.push_back({1 / product, p / product, p * p / product});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// The same at the points of WinogradKernels' integer transforms, times 2 or 24. The last row of six has a quarter of
// that.
std::vector<std::array<int32_t, 3>> integer_weight_transform(int64_t tile) {
  if (tile == 2) return {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  return {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
}

// The largest magnitude that a sum can reach, without its bias.
int64_t largest_sum(const Tensor& weights) {
  const int64_t depth = weights.size() / weights.shape()[0];
  int64_t largest = 0;
  for (int64_t first = 0; first < weights.size(); first += depth) {
    int64_t sum = 0;
    for (const int8_t weight : weights.elements<int8_t>().subspan(first, depth)) sum += std::abs(weight);
    largest = std::max(largest, sum * -INT8_MIN);
  }
  return largest;
}

int64_t tiles_in_image(const WindowGeometry& g, int64_t tile) {
  return ceil_div(g.axes[1].output, tile) * ceil_div(g.axes[2].output, tile);
}

class Winograd : public Step {
 public:
  Winograd(const Workshop& shop, const Layer& layer, const WindowGeometry& g, int64_t tile)
      : integer_(requantize_of(layer.head().op) != nullptr),
        element_bytes_(integer_ ? 1 : kWordBytes),
        arithmetic_(integer_ ? shop.kernels.matrix.wide_integers : shop.kernels.matrix.floats),
        transforms_((integer_ ? shop.kernels.winograd.integers : shop.kernels.winograd.floats)[tile / 4]),
        input_(layer.input()),
        result_(layer.result()),
        y_(g.axes[1]),
        x_(g.axes[2]),
        inputs_(g.channels),
        outputs_(shop.graph.type(result_).shape.back()),
        tile_(tile),
        points_((tile + 2) * (tile + 2)),
        tiles_across_(ceil_div(x_.output, tile)),
        image_tiles_(tiles_in_image(g, tile)),
        tiles_(g.batch * image_tiles_),
        row_bytes_(aligned(inputs_ * arithmetic_.element_bytes)),
        stage_(shop, layer, OutputStage::Kernel::kAddsAndClamps, outputs_),
        bias_(shop.graph.constant(layer.head().inputs[2])->bytes().data()),
        padding_(inputs_ * element_bytes_,
                 static_cast<std::byte>(integer_ ? shop.graph.type(input_).quantization->zero_point() : 0)) {
    const int64_t most = std::max(kLeastBlockTiles, kBlockBytes / (points_ * (row_bytes_ + kProductBytes)));
    block_tiles_ = even_piece(tiles_, most);
    shares_ = column_shares(shop.threads, blocks(), outputs_, points_ * block_tiles_ * inputs_);
    const Tensor& weights = *shop.graph.constant(layer.head().inputs[1]);
    packed_ = shop.cache.get<Bytes>(weights, fmt::format("winograd {} {}", fmt::ptr(&arithmetic_), tile), [&] {
      return integer_ ? pack<int16_t>(weights.elements<int8_t>().data(), integer_weight_transform(tile), shop.arena)
                      : pack<float>(weights.elements<float>().data(), weight_transform(tile), shop.arena);
    });
  }

  Needs needs() const override {
    return {.scratch = kBlockHeaderBytes + points_ * (input_stride() + product_stride()) +
                       (integer_ ? tile_ * sums_line_bytes() : 0),
            .weights = packed_->size()};
  }

  void run(const Frame& frame) const override {
    for_each_share(
        frame, blocks(), shares_, outputs_,
        [&](int64_t block, std::byte* scratch) { transform(frame, block, scratch); },
        [&](int64_t block, std::byte* scratch, int64_t first, int64_t end) {
          for (int64_t column = first; column < end; column += kBlockColumns) multiply(frame, block, column, scratch);
        });
  }

 private:
  static constexpr int64_t kProductBytes = kBlockColumns * kWordBytes;

  static constexpr int64_t kRunTiles = 8;  // whose integer sums are rescaled together
  static constexpr std::array<std::byte, kProductBytes> kZeros{};

  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  int64_t blocks() const { return ceil_div(tiles_, block_tiles_); }
  int64_t tiles_of(int64_t block) const { return std::min(block_tiles_, tiles_ - block * block_tiles_); }

  // From one point to the next. An odd number of cache lines spreads the points over the cache's sets.
  int64_t input_stride() const { return block_tiles_ * row_bytes_ | int64_t{kAlignment}; }
  int64_t product_stride() const { return block_tiles_ * kProductBytes | int64_t{kAlignment}; }

  int64_t sums_line_bytes() const { return kRunTiles * tile_ * kProductBytes; }

  Corner corner(int64_t tile) const {
    return {tile / image_tiles_, tile % image_tiles_ / tiles_across_ * tile_, tile % tiles_across_ * tile_};
  }

  Panels panels_at(int64_t column) const { return {arithmetic_, inputs_, std::min(kBlockColumns, outputs_ - column)}; }

  // The weights lie in the order of their use: by block of columns, then by point.
  int64_t packed_offset(int64_t column) const { return column * points_ * panels_at(0).column_bytes(); }

  template <typename Element, typename Weight, typename Factor>
  Bytes pack(const Weight* weights, const std::vector<std::array<Factor, 3>>& rows, PageArena& arena) const {
    const int64_t side = std::ssize(rows);
    Bytes packed = arena.allocate(packed_offset(round_up(outputs_, arithmetic_.lanes)) + kMaxVectorBytes);
    // [column][point][input], with a stride that spreads the columns over the cache's sets.
    const int64_t stride = round_up<int64_t>(points_ * inputs_, 64) + 32;
    std::vector<Element> matrices(kBlockColumns * stride);
    std::vector<Factor> line(3 * inputs_);
    const auto mix = [](const std::array<Factor, 3> row, const auto* from, int64_t count, auto* to) {
      for (int64_t i = 0; i < count; ++i)
        to[i] = row[0] * from[i] + row[1] * from[count + i] + row[2] * from[2 * count + i];
    };
    for (int64_t column = 0; column < outputs_; column += kBlockColumns) {
      for (int64_t c = 0; c < std::min(kBlockColumns, outputs_ - column); ++c) {
        for (int64_t y = 0; y < side; ++y) {
          mix(rows[y], weights + (column + c) * 9 * inputs_, 3 * inputs_, line.data());
          for (int64_t x = 0; x < side; ++x)
            mix(rows[x], line.data(), inputs_, &matrices[c * stride + (y * side + x) * inputs_]);
        }
      }
      const Panels panels = panels_at(column);
      for (int64_t point = 0; point < points_; ++point) {
        std::byte* out = packed.data() + packed_offset(column) + point * panels.bytes();
        if constexpr (std::is_integral_v<Element>) {
          panels.pack(&matrices[point * inputs_], stride, out);
        } else {
          panels.pack(&matrices[point * inputs_], 1, stride, out);
        }
      }
    }
    return packed;
  }

  void transform(const Frame& frame, int64_t block, std::byte* scratch) const {
    const std::byte* in = frame.values[input_];
    WinogradInput job{.channels = inputs_, .point_stride = input_stride()};
    for (int64_t i = 0; i < tiles_of(block); ++i) {
      const Corner at = corner(block * block_tiles_ + i);
      auto pixel = job.pixels.begin();
      for (int64_t y = y_.position(at.y, 0); y < y_.position(at.y, tile_ + 2); ++y) {
        for (int64_t x = x_.position(at.x, 0); x < x_.position(at.x, tile_ + 2); ++x) {
          const bool inside = y >= 0 && y < y_.input && x >= 0 && x < x_.input;
          *pixel++ =
              inside ? in + ((at.image * y_.input + y) * x_.input + x) * inputs_ * element_bytes_ : padding_.data();
        }
      }
      job.out = scratch + i * row_bytes_;
      transforms_.input(job);
    }
  }

  void multiply(const Frame& frame, int64_t block, int64_t column, std::byte* scratch) const {
    const int64_t tiles = tiles_of(block);
    const int64_t columns = std::min(kBlockColumns, outputs_ - column);
    const Panels panels = panels_at(column);
    std::byte* products = scratch + points_ * input_stride();
    for (int64_t point = 0; point < points_; ++point) {
      // The panels are padded with zeros, so whole vectors are computed.
      panels.multiply({.rows = tiles,
                       .columns = round_up(columns, arithmetic_.lanes),
                       .left = scratch + point * input_stride(),
                       .left_stride = row_bytes_,
                       .panel = packed_->data() + packed_offset(column) + point * panels.bytes(),
                       .start = kZeros.data(),
                       .out = products + point * product_stride(),
                       .out_stride = kProductBytes},
                      0);
    }
    std::byte* sums = products + points_ * product_stride();
    for (int64_t i = 0, unfinished = 0; i < tiles; ++i) {
      const Corner at = corner(block * block_tiles_ + i);
      const int64_t height = std::min(tile_, y_.output - at.y);
      const int64_t width = std::min(tile_, x_.output - at.x);
      const auto patch = [&](int64_t y, int64_t x) {
        const int64_t pixel = (at.image * y_.output + y) * x_.output + x;
        return Patch{frame.values[result_] + (pixel * outputs_ + column) * element_bytes_,
                     pixel,
                     at.x + width - x,
                     1,
                     column,
                     columns};
      };
      const Patch first = patch(at.y, at.x);
      transforms_.output({.channels = columns,
                          .height = height,
                          .width = width,
                          .in = products + i * kProductBytes,
                          .point_stride = product_stride(),
                          .bias = bias_ + column * kWordBytes,
                          .out = integer_ ? sums + (i - unfinished) * tile_ * kProductBytes : first.data,
                          .line_stride = integer_ ? sums_line_bytes() : x_.output * outputs_ * kWordBytes,
                          .pixel_stride = integer_ ? kProductBytes : outputs_ * kWordBytes,
                          .residual = stage_.residual(frame, first),
                          .bounds = stage_.bounds()});
      // Tiles that lie side by side are finished together.
      if (i + 1 < tiles && at.x + width < x_.output && i + 1 - unfinished < kRunTiles) continue;
      for (int64_t y = 0; y < height; ++y) {
        const Patch run = patch(at.y + y, at.x - (i - unfinished) * tile_);
        if (integer_) stage_.rescale(sums + y * sums_line_bytes(), kProductBytes, run);
        stage_.finish(frame, run);
      }
      unfinished = i + 1;
    }
  }

  bool integer_;
  int64_t element_bytes_;
  const Arithmetic& arithmetic_;
  WinogradKernels::Transforms transforms_;
  ValueId input_;
  ValueId result_;
  WindowAxis y_;
  WindowAxis x_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t tile_;  // outputs along each side
  int64_t points_;
  int64_t tiles_across_;
  int64_t image_tiles_;
  int64_t tiles_;
  int64_t row_bytes_;
  int64_t block_tiles_;
  int64_t shares_;
  OutputStage stage_;
  const std::byte* bias_;
  std::vector<std::byte> padding_;  // one pixel
  std::shared_ptr<const Bytes> packed_;
};

}  // namespace

StepPointer make_winograd(const Workshop& shop, const Layer& layer) {
  const Conv& op = *layer.head().as<Conv>();
  const Shape ones{1, 1};
  if ((op.requantize && shop.kernels.winograd.integers[0].input == nullptr) || op.groups != 1 ||
      op.window.kernel != Shape{3, 3} || op.window.strides != ones || op.window.dilations != ones) {
    return nullptr;
  }
  const WindowGeometry g = resolve_window(op.window, shop.graph.type(layer.input()).shape);
  if (std::min(g.channels, shop.graph.type(layer.result()).shape.back()) < kLeastChannels ||
      std::min(g.axes[1].output, g.axes[2].output) < 4 || tiles_in_image(g, 2) < kLeastSmallTiles) {
    return nullptr;
  }
  const Tensor& weights = *shop.graph.constant(layer.head().inputs[1]);
  const int64_t largest = op.requantize ? largest_sum(weights) : 0;
  for (const int64_t tile : {4, 2}) {
    if (tile == 4 && tiles_in_image(g, tile) < kLeastLargeTiles) continue;
    if (op.requantize && (largest >= WinogradKernels::kExactBelow[tile / 4] ||
                          weights.size() / 9 * (tile + 2) * (tile + 2) > kMostIntegerWeights)) {
      continue;
    }
    return std::make_unique<Winograd>(shop, layer, g, tile);
  }
  return nullptr;
}

}  // namespace avocet::cpu
