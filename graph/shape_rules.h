#pragma once

#include "graph/graph.h"

namespace avocet {

// What is known of each element of a short int64 list, such as a shape with an open batch.
using PartialList = std::vector<std::optional<int64_t>>;

struct Operand {
  const TensorType* type = nullptr;
  const Tensor* constant = nullptr;
  const PartialList* partial = nullptr;
};

// The types of a node's results. Throws if the operands or attributes break the primitive's rules, so a driver can
// trust any node with static shapes that has passed.
std::vector<TensorType> infer_types(const Op& op, std::span<const Operand> operands,
                                    std::span<const Graph> regions = {});

// Throws unless the rank, dimensions and quantisation are sound.
void check_type(const TensorType& type);

}  // namespace avocet
