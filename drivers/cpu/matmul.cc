// Products of two activations. A task packs the right-hand matrices of one index, then takes blocks of rows through
// all of the step's nodes, so attention never stores its scores.
#include "drivers/cpu/matmul.h"

#include "drivers/cpu/elementwise.h"
#include "drivers/cpu/loop_nest.h"
#include "drivers/cpu/output_stage.h"
#include "drivers/cpu/product.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

constexpr std::array<std::byte, kBlockColumns * kWordBytes> kZeros{};

// A value seen as one matrix for each index of the result's leading axes. Strides count elements.
struct Matrices {
  Matrices() = default;
  Matrices(ValueId held, const Shape& result, const Shape& strides)
      : value(held),
        leading(std::span(result).first(result.size() - 2), strides),
        row_stride(strides[strides.size() - 2]),
        column_stride(strides.back()) {}

  template <typename T = float>
  T* at(const Frame& frame, int64_t matrix, int64_t row = 0) const {
    return reinterpret_cast<T*>(frame.values[value]) + leading.offsets(matrix)[0] + row * row_stride;
  }

  ValueId value = 0;
  LoopNest leading;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

Matrices matrices_of(const Graph& graph, ValueId value, const Shape& result) {
  return {value, result, broadcast_strides(graph.type(value).shape, result.size())};
}

// Each matrix's rows are cut into `shares` tasks, and those into blocks.
class RowTasks {
 public:
  RowTasks(const Workshop& shop, const Shape& result, int64_t depth)
      : rows_(result[result.size() - 2]), matrices_(element_count(result) / (rows_ * result.back())) {
    constexpr int64_t kLeastTaskWork = 1 << 17;
    const int64_t work = rows_ * depth * result.back();
    is_small_ = matrices_ * work < kLeastTaskWork;
    const bool is_even = matrices_ % shop.threads == 0 || matrices_ >= 4 * int64_t{shop.threads};
    shares_ = is_even || work < kLeastTaskWork ? 1 : std::min<int64_t>(shop.threads, ceil_div<int64_t>(rows_, 24));
    block_ = block_rows(shop.kernels.matrix.floats, ceil_div(rows_, shares_), (depth + result.back()) * kWordBytes);
  }

  int64_t block() const { return block_; }

  // Calls prepare(matrix, scratch), and then compute(matrix, first row, rows, scratch) for some of its blocks.
  template <typename Prepare, typename Compute>
  void run(const Frame& frame, const Prepare& prepare, const Compute& compute) const {
    const int64_t tasks = matrices_ * shares_;
    frame.for_each_range(tasks, is_small_ ? 0 : Frame::kLeastTaskBytes, [&](int64_t task, int64_t last, int thread) {
      for (; task < last; ++task) {
        prepare(task / shares_, frame.scratch(thread));
        const int64_t end = rows_ * (task % shares_ + 1) / shares_;
        for (int64_t row = rows_ * (task % shares_) / shares_; row < end; row += block_) {
          compute(task / shares_, row, std::min(block_, end - row), frame.scratch(thread));
        }
      }
    });
  }

 private:
  int64_t rows_;
  int64_t matrices_;
  bool is_small_;
  int64_t shares_;
  int64_t block_;
};

void multiply(const Panels& panels, const std::byte* packed, const float* left, int64_t left_stride, int64_t rows,
              int64_t columns, float* out, int64_t out_stride) {
  for (int64_t column = 0; column < columns; column += kBlockColumns) {
    panels.multiply({.rows = rows,
                     .columns = std::min(kBlockColumns, columns - column),
                     .left = reinterpret_cast<const std::byte*>(left),
                     .left_stride = left_stride * kWordBytes,
                     .panel = packed,
                     .start = kZeros.data(),
                     .out = reinterpret_cast<std::byte*>(out + column),
                     .out_stride = out_stride * kWordBytes},
                    column);
  }
}

bool keeps_last_axis(const Node& node) {
  const auto* transpose = node.as<Transpose>();
  return transpose != nullptr && transpose->permutation.back() == std::ssize(transpose->permutation) - 1;
}

class ProductStep : public Step {
 public:
  ProductStep(const Workshop& shop, const Uses& uses, std::span<const Node* const> nodes)
      : graph_(shop.graph),
        kernels_(shop.kernels),
        shape_(graph_.type(nodes[0]->outputs[0]).shape),
        tasks_(shop, shape_, graph_.type(nodes[0]->inputs[0]).shape.back()),
        left_(operand(uses, nodes[0]->inputs[0])) {
    ValueId running = 0;
    for (const Node* node : nodes) {
      if (node->as<MatMul>() != nullptr) {
        const Shape& right = graph_.type(node->inputs[1]).shape;
        const Panels panels(kernels_.matrix.floats, right[right.size() - 2], right.back());
        factors_.push_back({operand(uses, node->inputs[1]), panels, right.back(), scratch_bytes_});
        scratch_bytes_ += aligned(panels.bytes());
      } else if (node->as<Transpose>() == nullptr) {
        Follower& follower = followers_.emplace_back(Follower{map_call(graph_, kernels_.map, *node)});
        for (size_t i = 0; i < follower.call.operands; ++i) {
          if (node->inputs[i] != running) follower.operands[i] = matrices_of(graph_, node->inputs[i], shape_);
        }
      }
      running = node->outputs[0];
    }
    Shape strides = row_major_strides(graph_.type(running).shape);
    if (const auto* transpose = nodes.back()->as<Transpose>()) {
      const Shape stored = strides;
      for (size_t axis = 0; axis < stored.size(); ++axis) strides[transpose->permutation[axis]] = stored[axis];
    }
    result_ = {running, shape_, strides};
  }

  Needs needs() const override {
    const int64_t scores = factors_.size() > 1 ? tasks_.block() * shape_.back() * kWordBytes : 0;
    return {.scratch = static_cast<size_t>(scratch_bytes_ + scores)};
  }

  void run(const Frame& frame) const override {
    tasks_.run(
        frame,
        [&](int64_t matrix, std::byte* scratch) {
          for (const Factor& f : factors_) {
            f.panels.pack(f.right.at(frame, matrix), f.right.row_stride, f.right.column_stride, scratch + f.offset);
          }
        },
        [&](int64_t matrix, int64_t row, int64_t rows, std::byte* scratch) {
          compute(frame, matrix, row, rows, scratch);
        });
  }

 private:
  struct Factor {
    Matrices right;
    Panels panels;
    int64_t columns;
    int64_t offset;  // in the scratch
  };

  // With no kernel, it is the softmax. An absent operand is the block itself.
  struct Follower {
    MapCall call;
    std::array<std::optional<Matrices>, 2> operands;
  };

  Matrices operand(const Uses& uses, ValueId value) const {
    const Node* producer = uses.producer[value];
    if (producer == nullptr || !is_read_in_place(graph_, uses, *producer)) return matrices_of(graph_, value, shape_);
    const Shape& permutation = producer->as<Transpose>()->permutation;
    const Shape stored = broadcast_strides(graph_.type(producer->inputs[0]).shape, permutation.size());
    Shape strides(shape_.size() - stored.size());
    for (const int64_t axis : permutation) strides.push_back(stored[axis]);
    return {producer->inputs[0], shape_, strides};
  }

  void compute(const Frame& frame, int64_t matrix, int64_t row, int64_t rows, std::byte* scratch) const {
    const int64_t columns = shape_.back();
    const bool twice = factors_.size() > 1;
    float* out = result_.at(frame, matrix, row);
    float* block = twice ? reinterpret_cast<float*>(scratch + scratch_bytes_) : out;
    const int64_t stride = twice ? columns : result_.row_stride;
    multiply(factors_[0].panels, scratch, left_.at(frame, matrix, row), left_.row_stride, rows, columns, block, stride);
    for (const Follower& follower : followers_) {
      const auto source = [&](const std::optional<Matrices>& m) {
        return m ? MapSource{m->at(frame, matrix, row), m->row_stride, m->column_stride == 0}
                 : MapSource{block, stride};
      };
      if (follower.call.kernel != nullptr) {
        follower.call.kernel({rows, columns, source(follower.operands[0]), source(follower.operands[1]), block, stride},
                             follower.call.parameters);
      } else if (stride == columns) {
        kernels_.reduction.softmax_rows(block, block, rows, columns);
      } else {
        for (float* at = block; at < block + rows * stride; at += stride)
          kernels_.reduction.softmax_rows(at, at, 1, columns);
      }
    }
    if (!twice) return;
    const Factor& second = factors_[1];
    multiply(second.panels, scratch + second.offset, block, stride, rows, second.columns, out, result_.row_stride);
  }

  const Graph& graph_;
  const Kernels& kernels_;
  const Shape& shape_;  // of the first product
  RowTasks tasks_;
  Matrices left_;
  std::vector<Factor> factors_;
  std::vector<Follower> followers_;
  Matrices result_;
  int64_t scratch_bytes_ = 0;
};

// The integer kernels need a weight that is never -128 on one side. Floats need no such thing, and are exact here: a
// slice of 256 products of at most 255 * 255 stays below 2^24.
class IntegerProductStep : public Step {
 public:
  IntegerProductStep(const Workshop& shop, const Node& node, const Requantize& requantize)
      : kernels_(shop.kernels),
        shape_(shop.graph.type(node.outputs[0]).shape),
        depth_(shop.graph.type(node.inputs[0]).shape.back()),
        columns_(shape_.back()),
        tasks_(shop, shape_, depth_),
        left_(matrices_of(shop.graph, node.inputs[0], shape_)),
        right_(matrices_of(shop.graph, node.inputs[1], shape_)),
        result_(matrices_of(shop.graph, node.outputs[0], shape_)),
        left_zero_(shop.graph.type(node.inputs[0]).quantization->zero_point()),
        right_zero_(shop.graph.type(node.inputs[1]).quantization->zero_point()),
        rescales_(make_rescale_block(std::vector(kBlockColumns, requantize.rescales[0]))),
        range_(requantize.range()),
        packed_bytes_(aligned(Panels(kernels_.matrix.floats, depth_, columns_).bytes())),
        widened_bytes_(aligned(std::max(tasks_.block() * depth_, std::min(depth_, kSlice) * columns_) * kWordBytes)) {}

  Needs needs() const override {
    return {.scratch = static_cast<size_t>(packed_bytes_ + widened_bytes_ + 2 * block_words() * kWordBytes)};
  }

  void run(const Frame& frame) const override {
    tasks_.run(
        frame,
        [&](int64_t matrix, std::byte* scratch) {
          for (int64_t k = 0; k < depth_; k += kSlice) {
            const float* slice = widen(right_.at<int8_t>(frame, matrix, k), std::min(kSlice, depth_ - k) * columns_,
                                       right_zero_, scratch);
            panels(k).pack(slice, columns_, 1, scratch + slice_offset(k));
          }
        },
        [&](int64_t matrix, int64_t row, int64_t rows, std::byte* scratch) {
          compute(frame, matrix, row, rows, scratch);
        });
  }

 private:
  static constexpr int64_t kSlice = 256;

  int64_t block_words() const { return tasks_.block() * kBlockColumns; }
  Panels panels(int64_t k) const { return {kernels_.matrix.floats, std::min(kSlice, depth_ - k), columns_}; }
  int64_t slice_offset(int64_t k) const { return k * round_up(columns_, kernels_.matrix.floats.lanes) * kWordBytes; }

  const float* widen(const int8_t* from, int64_t count, int32_t zero, std::byte* scratch) const {
    kernels_.map.dequantize_int8({1, count, {from}, {}, scratch + packed_bytes_}, {.alpha = 1, .zero_a = zero});
    return reinterpret_cast<const float*>(scratch + packed_bytes_);
  }

  void compute(const Frame& frame, int64_t matrix, int64_t row, int64_t rows, std::byte* scratch) const {
    const float* left = widen(left_.at<int8_t>(frame, matrix, row), rows * depth_, left_zero_, scratch);
    std::byte* products = scratch + packed_bytes_ + widened_bytes_;
    auto* sums = reinterpret_cast<int32_t*>(products) + block_words();
    for (int64_t column = 0; column < columns_; column += kBlockColumns) {
      const int64_t count = std::min(kBlockColumns, columns_ - column);
      const int64_t width = round_up(count, kernels_.matrix.floats.lanes);
      std::fill_n(sums, rows * width, 0);
      for (int64_t k = 0; k < depth_; k += kSlice) {
        panels(k).multiply({.rows = rows,
                            .columns = width,
                            .left = reinterpret_cast<const std::byte*>(left + k),
                            .left_stride = depth_ * kWordBytes,
                            .panel = scratch + slice_offset(k),
                            .start = kZeros.data(),
                            .out = products,
                            .out_stride = width * kWordBytes},
                           column);
        kernels_.reduction.add_whole_numbers(reinterpret_cast<const float*>(products), sums, rows * width);
      }
      kernels_.matrix.rescale_sums(
          {rows, count, sums, width, &rescales_, range_, result_.at<int8_t>(frame, matrix, row) + column, columns_});
    }
  }

  const Kernels& kernels_;
  const Shape& shape_;
  int64_t depth_;
  int64_t columns_;
  RowTasks tasks_;
  Matrices left_;
  Matrices right_;
  Matrices result_;
  int32_t left_zero_;
  int32_t right_zero_;
  RescaleBlock rescales_;
  OutputRange range_;
  int64_t packed_bytes_;
  int64_t widened_bytes_;
};

}  // namespace

bool is_read_in_place(const Graph& graph, const Uses& uses, const Node& node) {
  if (node.as<Transpose>() == nullptr || graph.type(node.outputs[0]).dtype != DType::kFloat32) return false;
  const Node* reader = uses.only_reader(node.outputs[0]);
  if (reader == nullptr || reader->as<MatMul>() == nullptr) return false;
  const auto has_elements = [&](ValueId value) { return element_count(graph.type(value).shape) > 0; };
  return std::ranges::all_of(reader->inputs, has_elements) &&
         (reader->inputs[1] == node.outputs[0] || keeps_last_axis(node));
}

std::vector<const Node*> grow_product(const Workshop& shop, const Uses& uses, const Node& head,
                                      const std::function<bool(const Node&)>& is_free) {
  const Shape& shape = shop.graph.type(head.outputs[0]).shape;
  std::vector<const Node*> nodes{&head};
  const auto take = [&](const auto& suits) {
    const Node* next = uses.only_reader(nodes.back()->outputs[0]);
    if (next == nullptr || !is_free(*next) || !suits(*next, shop.graph.type(next->outputs[0]))) return false;
    nodes.push_back(next);
    return true;
  };
  while (take([&](const Node& node, const TensorType& result) {
    if (result.shape != shape || result.dtype != DType::kFloat32) return false;
    if (const auto* softmax = node.as<Softmax>()) return softmax->axis == result.rank() - 1;
    return map_call(shop.graph, shop.kernels.map, node).kernel != nullptr;
  })) {
  }
  take([&](const Node& node, const TensorType& result) {
    return node.as<MatMul>() != nullptr && node.inputs[0] == nodes.back()->outputs[0] && result.shape.back() > 0 &&
           std::equal(shape.begin(), shape.end() - 1, result.shape.begin(), result.shape.end() - 1);
  });
  take([&](const Node& node, const TensorType&) {
    return keeps_last_axis(node) && !is_read_in_place(shop.graph, uses, node);
  });
  return nodes;
}

StepPointer make_product(const Workshop& shop, const Uses& uses, std::span<const Node* const> nodes) {
  return std::make_unique<ProductStep>(shop, uses, nodes);
}

StepPointer make_integer_product(const Workshop& shop, const Node& node) {
  const auto* op = node.as<MatMul>();
  return op != nullptr && op->requantize ? std::make_unique<IntegerProductStep>(shop, node, *op->requantize) : nullptr;
}

}  // namespace avocet::cpu
