// The primitives that move elements, and the linear resize that moves and blends them.
#include "drivers/cpu/rearrangement.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

// Turns each primitive into the axes of a rearrangement.
class Mover {
 public:
  Mover(const Workshop& shop, const Node& node)
      : shop_(shop),
        node_(node),
        from_(shop.graph.type(node.inputs[0]).shape),
        to_(shop.graph.type(node.outputs[0]).shape),
        element_bytes_(static_cast<int64_t>(size_of(shop.graph.type(node.inputs[0]).dtype))),
        strides_(row_major_strides(from_)) {
    for (size_t axis = 0; axis < from_.size(); ++axis) {
      strides_[axis] *= element_bytes_;
      unmoved_.push_back({{.count = from_[axis], .step = strides_[axis]}});
    }
  }

  template <typename Other>
  StepPointer operator()(const Other& /*op*/) const {
    return nullptr;
  }

  // Only a result that must have memory of its own gets here.
  StepPointer operator()(const Reshape& /*op*/) const { return rearrange(unmoved_); }

  StepPointer operator()(const Transpose& op) const {
    std::vector<Runs> axes;
    for (const int64_t axis : op.permutation) axes.push_back(unmoved_[axis]);
    return rearrange(axes);
  }

  StepPointer operator()(const Slice& op) const {
    std::vector<Runs> axes;
    for (const SliceAxis& slice : resolve_slice(op, from_, *constant(1), *constant(2))) {
      const int64_t stride = strides_[axes.size()];
      axes.push_back({{slice.count, slice.start * stride, slice.count > 1 ? slice.step * stride : 0}});
    }
    return rearrange(axes);
  }

  StepPointer operator()(const Broadcast& /*op*/) const {
    std::vector<Runs> axes;
    for (const int64_t stride : broadcast_strides(from_, to_.size())) {
      axes.push_back({{.count = to_[axes.size()], .step = stride * element_bytes_}});
    }
    return rearrange(axes);
  }

  StepPointer operator()(const Pad& op) const {
    std::vector<Runs> axes(to_.size());
    for (size_t axis = 0; axis < to_.size(); ++axis) {
      const int64_t before = constant(1)->elements<int64_t>()[axis];
      for (int64_t i = 0; i < to_[axis]; ++i) {
        const int64_t source = pad_source(op.mode, from_[axis], before, i);
        extend(axes[axis], source * strides_[axis], source < 0);
      }
    }
    return rearrange(axes, op.value);
  }

  StepPointer operator()(const Gather& op) const {
    if (constant(1) == nullptr) return nullptr;
    std::vector<Runs> axes = unmoved_;
    axes[op.axis].clear();
    for (const int64_t index : constant(1)->to_integers()) {
      extend(axes[op.axis], (index < 0 ? index + from_[op.axis] : index) * strides_[op.axis]);
    }
    return rearrange(axes);
  }

  StepPointer operator()(const Resize& op) const {
    if (op.interpolation != Interpolation::kNearest) return to_.size() <= 4 ? blend(op) : nullptr;
    std::vector<Runs> axes = unmoved_;
    for (size_t axis = 1; axis + 1 < to_.size(); ++axis) {
      axes[axis].clear();
      for (const ResizeTap& tap : taps(op, axis)) extend(axes[axis], tap.low * strides_[axis]);
    }
    return rearrange(axes);
  }

  StepPointer operator()(const Concat& op) const {
    const int64_t rows = element_count(std::span(to_).first(op.axis));
    const auto row_bytes = [&](ValueId value) {
      return static_cast<int64_t>(shop_.graph.type(value).byte_size()) / rows;
    };
    Shape parts(node_.inputs.size());
    std::ranges::transform(node_.inputs, parts.begin(), row_bytes);
    return make_step([&node = node_, rows, parts, stride = row_bytes(node_.outputs[0])](const Frame& frame) {
      frame.for_each_range(rows, 2 * stride, [&](int64_t first, int64_t end) {
        // Each part is added to rows that are still in the cache.
        const int64_t at_once = (16 << 10) / stride + 1;
        for (int64_t row = first; row < end; row += at_once) {
          std::byte* out = frame.values[node.outputs[0]] + row * stride;
          for (size_t i = 0; i < parts.size(); out += parts[i++]) {
            copy_pieces(out, stride, frame.values[node.inputs[i]] + row * parts[i], parts[i],
                        std::min(at_once, end - row), parts[i]);
          }
        }
      });
    });
  }

 private:
  const Tensor* constant(size_t operand) const { return shop_.graph.constant(node_.inputs[operand]); }

  StepPointer rearrange(const std::vector<Runs>& axes, double fill = 0) const {
    return make_rearrangement(shop_, node_, axes, fill);
  }

  std::vector<ResizeTap> taps(const Resize& op, size_t axis) const {
    return resize_taps(op, axis - 1, from_[axis], to_[axis]);
  }

  std::vector<LineBlend::Tap> blend_taps(const Resize& op, size_t axis) const {
    std::vector<LineBlend::Tap> list;
    for (const ResizeTap& tap : taps(op, axis)) {
      list.push_back({tap.low * strides_[axis], tap.high * strides_[axis], tap.weight, blend_weight(tap.weight)});
    }
    return list;
  }

  StepPointer blend(const Resize& op) const {
    const size_t x = to_.size() - 2;
    const MovementKernels& kernels = shop_.kernels.movement;
    return make_step([&node = node_, kernel = element_bytes_ == 1 ? kernels.blend_int8 : kernels.blend_floats,
                      across = blend_taps(op, x), down = x == 2 ? blend_taps(op, 1) : std::vector<LineBlend::Tap>(1),
                      images = to_[0], image_bytes = strides_[0], line_bytes = to_[x] * strides_[x],
                      channels = to_.back()](const Frame& frame) {
      const int64_t height = std::ssize(down);
      frame.for_each_range(images * height, 4 * line_bytes, [&](int64_t first, int64_t end) {
        for (int64_t y = first; y < end; ++y) {
          kernel({std::ssize(across), channels, frame.values[node.inputs[0]] + y / height * image_bytes, across.data(),
                  down[y % height], frame.values[node.outputs[0]] + y * line_bytes});
        }
      });
    });
  }

  const Workshop& shop_;
  const Node& node_;
  const Shape& from_;
  const Shape& to_;
  int64_t element_bytes_;
  Shape strides_;  // of the input, in bytes
  std::vector<Runs> unmoved_;
};

}  // namespace

StepPointer make_movement(const Workshop& shop, const Node& node) { return std::visit(Mover(shop, node), node.op); }

}  // namespace avocet::cpu
