#pragma once

#include "base/error.h"
#include "graph/shape_rules.h"

namespace avocet {

// The operands of one node, with the checks that shape rules share.
class CheckedOperands {
 public:
  explicit CheckedOperands(std::span<const Operand> operands) : operands_(operands) {}

  size_t size() const { return operands_.size(); }
  void count(size_t expected) const { require(size() == expected, "it takes {} operands, not {}", expected, size()); }

  const TensorType& type(size_t i) const {
    require(i < size(), "operand {} is missing", i);
    return *operands_[i].type;
  }
  const Tensor* constant(size_t i) const { return operands_[i].constant; }

  // Not quantised.
  const TensorType& plain(size_t i) const {
    require(!type(i).quantization, "operand {} must not be quantised", i);
    return type(i);
  }

  const TensorType& plain(size_t i, DType dtype) const {
    if (plain(i).dtype != dtype) fail("operand {} must be {}, not {}", i, name_of(dtype), name_of(type(i).dtype));
    return type(i);
  }

  // Its elements may be rearranged without regard to channels.
  const TensorType& movable(size_t i) const {
    require(!type(i).quantization || type(i).quantization->is_per_tensor(), "operand {} has a scale per channel", i);
    return type(i);
  }

  const TensorType& activation(size_t i) const {
    require(movable(i).dtype == DType::kInt8 && type(i).quantization, "operand {} must be quantised int8", i);
    return type(i);
  }

  void shaped(size_t i, DType dtype, const Shape& shape) const {
    if (!compatible(plain(i, dtype).shape, shape)) {
      fail("operand {} must be {}, not {}", i, to_string(shape), to_string(type(i).shape));
    }
  }

  void single(size_t i, DType dtype) const {
    const Shape& shape = plain(i, dtype).shape;
    require(compatible(shape, Shape(shape.size(), 1)), "operand {} must have one element", i);
  }

  PartialList sizes(size_t i) const {
    const Shape& shape = plain(i, DType::kInt64).shape;
    require(shape.size() == 1 && shape[0] != kOpen && shape[0] <= 2 * kMaxRank,
            "operand {} must be a short list of known length", i);
    if (constant(i) != nullptr) {
      const auto elements = constant(i)->elements<int64_t>();
      return {elements.begin(), elements.end()};
    }
    return operands_[i].partial != nullptr ? *operands_[i].partial : PartialList(shape[0]);
  }

  PartialList sizes(size_t i, size_t length) const {
    PartialList list = sizes(i);
    require(list.size() == length, "operand {} must have {} entries, not {}", i, length, list.size());
    return list;
  }

 private:
  std::span<const Operand> operands_;
};

}  // namespace avocet
