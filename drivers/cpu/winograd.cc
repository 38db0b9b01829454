// Float 3x3 convolution by Winograd's method (Lavin and Gray, arXiv 1509.09308): tiles of 2x2 or 4x4 outputs take 16 or
// 36 multiplications instead of 36 or 144. Only the layer's shape decides on it, so every machine decides alike.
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

int64_t tiles_in_image(const WindowGeometry& g, int64_t tile) {
  return ceil_div(g.axes[1].output, tile) * ceil_div(g.axes[2].output, tile);
}

class Winograd : public Step {
 public:
  Winograd(const Workshop& shop, const Layer& layer, const WindowGeometry& g, int64_t tile)
      : kernels_(shop.kernels),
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
        row_bytes_(aligned(inputs_ * kWordBytes)),
        stage_(shop, layer, OutputStage::Kernel::kAddsAndClamps, outputs_),
        bias_(shop.graph.constant(layer.head().inputs[2])->elements<float>()),
        zeros_(std::max(inputs_, kBlockColumns)) {
    const int64_t most = std::max(kLeastBlockTiles, kBlockBytes / (points_ * (row_bytes_ + kProductBytes)));
    block_tiles_ = even_piece(tiles_, most);
    shares_ = column_shares(shop.threads, blocks(), outputs_, points_ * block_tiles_ * inputs_);
    const Tensor& weights = *shop.graph.constant(layer.head().inputs[1]);
    packed_ = shop.cache.get<Bytes>(weights, fmt::format("winograd {} {}", fmt::ptr(&kernels_.matrix), tile),
                                    [&] { return pack(weights.elements<float>()); });
  }

  Needs needs() const override {
    return {.scratch = kBlockHeaderBytes + points_ * (input_stride() + product_stride()), .weights = packed_->size()};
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

  Corner corner(int64_t tile) const {
    return {tile / image_tiles_, tile % image_tiles_ / tiles_across_ * tile_, tile % tiles_across_ * tile_};
  }

  Panels panels_at(int64_t column) const {
    return {kernels_.matrix.floats, inputs_, std::min(kBlockColumns, outputs_ - column)};
  }

  // The weights lie in the order of their use: by block of columns, then by point.
  int64_t packed_offset(int64_t column) const { return column * points_ * inputs_ * kWordBytes; }

  Bytes pack(std::span<const float> weights) const {
    const auto rows = weight_transform(tile_);
    const int64_t side = std::ssize(rows);
    Bytes packed = Bytes::allocate(packed_offset(round_up(outputs_, kernels_.matrix.floats.lanes)));
    std::vector<float> matrices(points_ * kBlockColumns * inputs_);  // [column][point][input]
    for (int64_t column = 0; column < outputs_; column += kBlockColumns) {
      for (int64_t i = 0; i < std::min(kBlockColumns, outputs_ - column) * inputs_; ++i) {
        const float* w = &weights[(column + i / inputs_) * 9 * inputs_ + i % inputs_];
        float* out = &matrices[i / inputs_ * points_ * inputs_ + i % inputs_];
        for (int64_t y = 0; y < side; ++y) {
          const auto mix = [&](int64_t x) {
            return rows[y][0] * w[x * inputs_] + rows[y][1] * w[(3 + x) * inputs_] + rows[y][2] * w[(6 + x) * inputs_];
          };
          const std::array line{mix(0), mix(1), mix(2)};
          for (int64_t x = 0; x < side; ++x) {
            out[(y * side + x) * inputs_] =
                static_cast<float>(rows[x][0] * line[0] + rows[x][1] * line[1] + rows[x][2] * line[2]);
          }
        }
      }
      const Panels panels = panels_at(column);
      for (int64_t point = 0; point < points_; ++point) {
        panels.pack(&matrices[point * inputs_], 1, points_ * inputs_,
                    packed.data() + packed_offset(column) + point * panels.bytes());
      }
    }
    return packed;
  }

  void transform(const Frame& frame, int64_t block, std::byte* scratch) const {
    const auto* in = reinterpret_cast<const float*>(frame.values[input_]);
    WinogradInput job{.channels = inputs_, .point_stride = input_stride() / kWordBytes};
    for (int64_t i = 0; i < tiles_of(block); ++i) {
      const Corner at = corner(block * block_tiles_ + i);
      auto pixel = job.pixels.begin();
      for (int64_t y = y_.position(at.y, 0); y < y_.position(at.y, tile_ + 2); ++y) {
        for (int64_t x = x_.position(at.x, 0); x < x_.position(at.x, tile_ + 2); ++x) {
          const bool inside = y >= 0 && y < y_.input && x >= 0 && x < x_.input;
          *pixel++ = inside ? in + ((at.image * y_.input + y) * x_.input + x) * inputs_ : zeros_.data();
        }
      }
      job.out = reinterpret_cast<float*>(scratch + i * row_bytes_);
      kernels_.winograd.input[tile_ / 4](job);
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
                       .columns = round_up(columns, kernels_.matrix.floats.lanes),
                       .left = scratch + point * input_stride(),
                       .left_stride = row_bytes_,
                       .panel = packed_->data() + packed_offset(column) + point * panels.bytes(),
                       .start = reinterpret_cast<const std::byte*>(zeros_.data()),
                       .out = products + point * product_stride(),
                       .out_stride = kProductBytes},
                      0);
    }
    for (int64_t i = 0, unfinished = 0; i < tiles; ++i) {
      const Corner at = corner(block * block_tiles_ + i);
      const int64_t height = std::min(tile_, y_.output - at.y);
      const int64_t width = std::min(tile_, x_.output - at.x);
      const auto patch = [&](int64_t y, int64_t x) {
        const int64_t pixel = (at.image * y_.output + y) * x_.output + x;
        return Patch{frame.values[result_] + (pixel * outputs_ + column) * kWordBytes,
                     pixel,
                     at.x + width - x,
                     1,
                     column,
                     columns};
      };
      const Patch first = patch(at.y, at.x);
      kernels_.winograd.output[tile_ / 4]({.channels = columns,
                                           .height = height,
                                           .width = width,
                                           .in = reinterpret_cast<const float*>(products + i * kProductBytes),
                                           .point_stride = product_stride() / kWordBytes,
                                           .bias = &bias_[column],
                                           .out = first.data,
                                           .line_stride = x_.output * outputs_ * kWordBytes,
                                           .pixel_stride = outputs_ * kWordBytes,
                                           .residual = stage_.residual(frame, first),
                                           .bounds = stage_.bounds()});
      // Tiles that lie side by side are finished together.
      if (i + 1 < tiles && at.x + width < x_.output) continue;
      for (int64_t y = 0; y < height; ++y) stage_.finish(frame, patch(at.y + y, at.x - (i - unfinished) * tile_));
      unfinished = i + 1;
    }
  }

  const Kernels& kernels_;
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
  std::span<const float> bias_;
  std::vector<float> zeros_;
  std::shared_ptr<const Bytes> packed_;
};

}  // namespace

StepPointer make_winograd(const Workshop& shop, const Layer& layer) {
  const Conv& op = *layer.head().as<Conv>();
  const Shape ones{1, 1};
  if (op.requantize || op.groups != 1 || op.window.kernel != Shape{3, 3} || op.window.strides != ones ||
      op.window.dilations != ones) {
    return nullptr;
  }
  const WindowGeometry g = resolve_window(op.window, shop.graph.type(layer.input()).shape);
  if (std::min(g.channels, shop.graph.type(layer.result()).shape.back()) < kLeastChannels ||
      std::min(g.axes[1].output, g.axes[2].output) < 4 || tiles_in_image(g, 2) < kLeastSmallTiles) {
    return nullptr;
  }
  return std::make_unique<Winograd>(shop, layer, g, tiles_in_image(g, 4) >= kLeastLargeTiles ? 4 : 2);
}

}  // namespace avocet::cpu
