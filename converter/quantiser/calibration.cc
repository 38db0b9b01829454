#include "converter/quantiser/calibration.h"

#include "base/error.h"
#include "graph/builder.h"

namespace avocet::converter {

Calibration::Calibration(const Samples& samples, std::vector<size_t> indices, const Progress& progress)
    : samples_(samples), indices_(std::move(indices)), progress_(progress), device_(open_device("cpu")) {}

void Calibration::report(std::string_view stage, size_t done, size_t total) const {
  if (progress_) progress_(stage, done, total);
}

void Calibration::for_each_sample(std::string_view stage,
                                  const std::function<void(std::span<const Tensor>)>& visit) const {
  for (size_t i = 0; i < size(); ++i) {
    const std::vector<Tensor> inputs = samples_.read(indices_[i]);
    with_context(fmt::format("calibration sample {}", indices_[i] + 1), [&] { visit(inputs); });
    report(stage, i + 1, size());
  }
}

void Calibration::observe(std::string_view stage, const Graph& graph, std::span<const ValueId> values,
                          const std::function<void(size_t, const Tensor&)>& visit) const {
  Graph exposed = graph;
  exposed.outputs.clear();
  for (const ValueId value : values) exposed.outputs.push_back({std::to_string(exposed.outputs.size()), value});
  const Session session(std::move(exposed), device_);
  ThreadPool pool;
  for_each_sample(stage, [&](std::span<const Tensor> inputs) {
    const std::vector<Tensor> tensors = session.run(inputs).outputs;
    pool.parallel_for(std::ssize(tensors), [&](int64_t i, int /*thread*/) { visit(i, tensors[i]); });
  });
}

}  // namespace avocet::converter
