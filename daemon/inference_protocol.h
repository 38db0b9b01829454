// Between the Open Inference Protocol's messages and tensors. Nothing here knows the transport.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace inference {
class ModelInferRequest;
class ModelInferResponse;
class ModelMetadataResponse;
}  // namespace inference

namespace avocet::daemon {

void describe_ports(const Graph& graph, inference::ModelMetadataResponse& response);

// In the graph's order. Raw contents are borrowed, so `request` must outlive the tensors. Throws InvalidInput.
std::vector<Tensor> read_inputs(const Graph& graph, const inference::ModelInferRequest& request);

// Indices into the graph's outputs, in the order of the reply. Throws InvalidInput.
std::vector<size_t> requested_outputs(const Graph& graph, const inference::ModelInferRequest& request);

void write_outputs(const Graph& graph, std::span<const Tensor> outputs, std::span<const size_t> requested,
                   inference::ModelInferResponse& response);

}  // namespace avocet::daemon
