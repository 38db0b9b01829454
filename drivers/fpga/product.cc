// The array multiplies bytes by weights of -127 to 127 and knows no zero points. So b less its zero point is cut into
// terms of that range, which are laid out as weights in scratch. Each term multiplies a, and then a row of a's negated
// zero point. The accumulators hold the sums from pass to pass, until a step of zero weights brings the rescale.
#include "drivers/fpga/product.h"

#include "drivers/fpga/rearrangement.h"
#include "drivers/fpga/streamer.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

// The buffer holds two tiles of a, two of the result, and the row of the zero point.
constexpr int64_t kBufferShares = 8;
constexpr int64_t kSharesOfA = 2;

// Tables whose entries sum to their index less the zero point.
std::vector<std::vector<int8_t>> terms_of(int64_t zero_point) {
  const int64_t largest = std::max(INT8_MAX - zero_point, zero_point - INT8_MIN);
  std::vector<std::vector<int8_t>> terms(ceil_div<int64_t>(largest, kMaxWeight));
  for (int64_t value = INT8_MIN; value <= INT8_MAX; ++value) {
    int64_t rest = value - zero_point;
    for (std::vector<int8_t>& term : terms) {
      rest -= term.emplace_back(static_cast<int8_t>(std::clamp<int64_t>(rest, -kMaxWeight, kMaxWeight)));
    }
  }
  return terms;
}

// A digit of an index: what one of it adds to the index, and to the place among the weights.
struct Digit {
  int64_t unit = 1;
  int64_t to = 1;
};

// Covers an axis of `size`, whose elements lie `from` apart. The digits fall from the highest to a unit of one.
std::vector<Box> boxes_of_digits(int64_t size, int64_t from, const std::vector<Digit>& digits) {
  std::vector<Box> boxes;
  Box start;
  for (size_t level = 0; level < digits.size(); ++level) {
    const int64_t count = size / digits[level].unit;
    if (count == 0) continue;
    Box& box = boxes.emplace_back(start);
    for (size_t i = level; i < digits.size(); ++i) {
      box.strides.push_back(
          {i == level ? count : digits[i - 1].unit / digits[i].unit, digits[i].unit * from, digits[i].to});
    }
    start.from += count * digits[level].unit * from;
    start.to += count * digits[level].to;
    size %= digits[level].unit;
  }
  return boxes;
}

// How a product is cut up. Weights lie as [matrix, block, chunk, group] tiles.
struct Product {
  Product(const isa::Profile& profile, const Factor& a, const Factor& b, const Shape& shape)
      : batch(shape.begin(), shape.end() - 2),
        a_steps(broadcast_strides(std::span(a.shape).first(a.shape.size() - 2), batch.size())),
        b_steps(broadcast_strides(std::span(b.shape).first(b.shape.size() - 2), batch.size())),
        rows(shape[batch.size()]),
        depth(a.shape.back()),
        columns(shape.back()),
        groups(columns > profile.outputs ? 2 : 1),
        block_columns(groups * profile.outputs),
        blocks(ceil_div(columns, block_columns)),
        chunks(ceil_div<int64_t>(depth, profile.inputs)),
        chunk_bytes(block_columns * profile.inputs),
        pieces(ceil_div(chunks, std::max<int64_t>(profile.weight_bytes / 5 / chunk_bytes, 1))),
        share(profile.bank_bytes / kBufferShares),
        zero_passes(ceil_div<int64_t>(std::abs(a.zero_point), INT8_MAX)),
        zero_value(-a.zero_point / std::max<int64_t>(zero_passes, 1)) {
    if (depth > share) {
      throw TooLarge(fmt::format("it sums {} products, and the {} accelerator at most {}", depth, profile.name, share));
    }
    tiles = ceil_div(rows, std::min<int64_t>({isa::kMaxTilePixels, kSharesOfA * share / depth, share / block_columns}));
    stored_blocks = share / (ceil_div(rows, tiles) * block_columns);
  }

  // Which of an operand's matrices the result's matrix `index` takes.
  int64_t matrix_of(const Shape& steps, int64_t index) const {
    int64_t matrix = 0;
    for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) matrix += index % batch[axis] * steps[axis];
    return matrix;
  }

  Shape batch;
  Shape a_steps;
  Shape b_steps;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t groups;
  int64_t block_columns;
  int64_t blocks;
  int64_t chunks;
  int64_t chunk_bytes;
  int64_t pieces;  // of a block's chunks, so that each takes a small part of the weight ring
  int64_t share;
  int64_t zero_passes;  // two if the negated zero point is no byte
  int64_t zero_value;
  int64_t tiles = 0;
  int64_t stored_blocks = 0;  // that one Store takes
};

// The bytes beyond the depth and the columns are left unspecified. They meet zeros, or give results that are not
// stored.
View arrange_as_weights(NetworkBuilder& builder, const Factor& b, const Product& p) {
  const isa::Profile& profile = builder.profile();
  const int64_t matrices = element_count(b.shape) / (p.depth * p.columns);
  const int64_t block_bytes = p.chunks * p.chunk_bytes;
  const int64_t tile_bytes = p.chunk_bytes / p.groups;
  const Box stack{.strides = {{matrices, p.depth * p.columns, p.blocks * block_bytes}}};
  const std::vector<Box> down = boxes_of_digits(
      p.depth, p.columns,
      {{profile.inputs, p.chunk_bytes}, {isa::kChainLength, profile.outputs}, {1, tile_bytes / isa::kChainLength}});
  const std::vector<Box> across =
      boxes_of_digits(p.columns, 1, {{p.block_columns, block_bytes}, {profile.outputs, tile_bytes}, {1, 1}});
  return add_boxes(builder, {&b.plane, 1}, nest(nest({&stack, 1}, down), across),
                   {.rows = matrices * p.blocks * p.chunks * p.groups, .channels = tile_bytes});
}

// The layer's first source is a, and the others are the terms.
class ProductWriter {
 public:
  ProductWriter(const Product& product, const Network& network, const Layer& layer, int64_t buffer,
                Assembler& assembler)
      : p_(product),
        profile_(*network.profile),
        layer_(layer),
        buffer_(buffer),
        assembler_(assembler),
        streamer_(network, layer, assembler) {}

  void write(const Requantize& to) {
    finish_ = {.zero_point = to.range().zero_point, .min = to.min, .max = to.max};
    std::vector<uint8_t> last_step;
    for (int64_t group = 0; group < p_.groups; ++group) {
      last_step.resize(last_step.size() + p_.chunk_bytes / p_.groups);
      for (int lane = 0; lane < profile_.outputs; ++lane) {
        isa::encode(isa::Channel{.multiplier = to.rescales[0].multiplier, .shift = to.rescales[0].shift}, last_step);
      }
    }
    last_step_ = append(last_step);
    assembler_.load_constants(append(std::vector(p_.depth, static_cast<uint8_t>(p_.zero_value))), zero_row().begin);
    for (int64_t index = 0, count = element_count(p_.batch) * p_.tiles; index < count; ++index) {
      write_tile(index / p_.tiles, Interval{0, p_.rows}.part(index % p_.tiles, p_.tiles), index + 1 == count);
    }
  }

 private:
  Interval shares(int64_t first, int64_t count) const {
    return Interval::of(buffer_ + first * p_.share, count * p_.share);
  }
  Interval zero_row() const { return shares(2 * kSharesOfA + 2, 1); }

  Interval append(const std::vector<uint8_t>& bytes) {
    return assembler_.add_constants(std::ssize(bytes), [bytes](uint8_t* to) { std::ranges::copy(bytes, to); });
  }

  void write_tile(int64_t matrix, Interval rows, bool is_last) {
    const Interval loaded = shares(loads_++ % 2 * kSharesOfA, kSharesOfA);
    streamer_.load(0,
                   {.rows = 1,
                    .bytes = rows.size() * p_.depth,
                    .offset = (p_.matrix_of(p_.a_steps, matrix) * p_.rows + rows.begin) * p_.depth,
                    .address = loaded.begin},
                   loaded);
    for (int64_t first = 0; first < p_.blocks; first += p_.stored_blocks) {
      const int64_t count = std::min(p_.stored_blocks, p_.blocks - first);
      const Interval stored = shares(2 * kSharesOfA + stores_++ % 2, 1);
      const int64_t pitch = count * p_.block_columns;
      for (int64_t block = 0; block < count; ++block) {
        write_block(p_.matrix_of(p_.b_steps, matrix) * p_.blocks + first + block, rows.size(), loaded, stored,
                    {.base = stored.begin + block * p_.block_columns, .y_step = pitch});
      }
      streamer_.store({.rows = rows.size(),
                       .bytes = std::min(pitch, p_.columns - first * p_.block_columns),
                       .offset = (matrix * p_.rows + rows.begin) * p_.columns + first * p_.block_columns,
                       .stride = p_.columns,
                       .address = stored.begin,
                       .pitch = pitch},
                      stored, is_last && first + count == p_.blocks);
    }
  }

  // Each row of a is a row of the window, so that what a read takes beyond it is padding, which is zero.
  void write_block(int64_t block, int64_t pixels, Interval loaded, Interval stored, const isa::View& destination) {
    isa::Compute compute{.loops = {.blocks = 1,
                                   .height = pixels,
                                   .width = 1,
                                   .taps_y = 1,
                                   .taps_x = 1,
                                   .channels = p_.block_columns,
                                   .last_channels = p_.block_columns,
                                   .tile_pixels = pixels,
                                   .hold = true},
                         .window = {.rows = 1, .row_bytes = p_.depth},
                         .destination = destination,
                         .finish = finish_};
    const auto add = [&](Interval chunks, Interval weights, size_t plane, const Access& access) {
      std::vector<Access> accesses{access};
      compute.loops.chunks = chunks.size();
      compute.window.column = chunks.begin * profile_.inputs;
      compute.constants = assembler_.fetch_weights(weights, accesses, plane);
      assembler_.add(isa::Opcode::kMatrix, compute, std::move(accesses));
      compute.loops.resume = true;
    };
    for (size_t term = 1; term < layer_.sources.size(); ++term) {
      for (int64_t piece = 0; piece < p_.pieces; ++piece) {
        const Interval chunks = Interval{0, p_.chunks}.part(piece, p_.pieces);
        const Interval weights =
            Interval::of(streamer_.home_of(term).offset + (block * p_.chunks + chunks.begin) * p_.chunk_bytes,
                         chunks.size() * p_.chunk_bytes);
        for (int64_t pass = 0; pass <= p_.zero_passes; ++pass) {
          const Interval read = pass == 0 ? loaded : zero_row();
          compute.source = {.base = read.begin, .y_step = pass == 0 ? p_.depth : 0};
          add(chunks, weights, layer_.sources[term].plane, {.bytes = read});
        }
      }
    }
    compute.loops.hold = false;
    add({0, 1}, last_step_, kNone, {.writes = true, .bytes = stored});
  }

  const Product& p_;
  const isa::Profile& profile_;
  const Layer& layer_;
  int64_t buffer_;
  Assembler& assembler_;
  Streamer streamer_;
  isa::Finish finish_;
  Interval last_step_;  // among the constants
  int64_t loads_ = 0;
  int64_t stores_ = 0;
};

}  // namespace

View add_product(NetworkBuilder& builder, const Factor& a, const Factor& b, const Requantize& to, const Shape& shape) {
  const Product p(builder.profile(), a, b, shape);
  const View weights = arrange_as_weights(builder, b, p);
  std::vector<size_t> planes{a.plane};
  for (std::vector<int8_t>& term : terms_of(b.zero_point)) {
    planes.push_back(
        builder
            .add_layer({.sources = {builder.pointwise(weights)}, .table = std::move(term)}, builder.plane_for(weights))
            .plane);
  }
  const int64_t terms = std::ssize(planes) - 1;
  const int64_t passes = terms * (1 + p.zero_passes);
  const int64_t blocks = element_count(p.batch) * p.tiles * p.blocks;
  const int64_t step = std::max(p.groups * timing::kMinPass, ceil_div(p.rows, p.tiles));
  const int64_t computing = (passes * p.chunks + 1) * step + (passes * p.pieces + 1) * timing::kMatrixGap;
  const int64_t loading = terms * p.chunks * p.chunk_bytes / builder.profile().ddr_bytes_per_cycle;
  Routine routine{
      .write = [p, to](const Network& network, const Layer& layer, int64_t buffer,
                       Assembler& assembler) { ProductWriter(p, network, layer, buffer, assembler).write(to); },
      .cycles = blocks * std::max(computing, loading)};
  return add_routine(builder, planes, std::move(routine), blocks * ((passes + terms) * p.pieces + 2), plane_of(shape));
}

}  // namespace avocet::fpga
