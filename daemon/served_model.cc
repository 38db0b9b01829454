#include "daemon/served_model.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "base/files.h"
#include "daemon/log.h"

namespace avocet::daemon {
namespace {

// An accelerator that has failed for good fails every run, which must not fill the disk with log.
constexpr std::chrono::seconds kFaultLogInterval{10};

constexpr std::chrono::microseconds kQuickRun{100};

// Never zero.
size_t hash_of_shapes(std::span<const Tensor> tensors) {
  size_t hash = 0;
  for (const Tensor& tensor : tensors) boost::hash_combine(hash, tensor.shape());
  return hash | 1;
}

// Plans now if the shapes are known, so that the first request does not wait and a model that cannot run is not ready.
std::optional<PlanSummary> plan_ahead(const vision::ImageModel& model) {
  if (const auto& image = model.recipe().preprocessing; image && image->width > 0 && image->height > 0) {
    return model.prepare({static_cast<int>(image->width), static_cast<int>(image->height)});
  }
  const Graph& graph = model.session().graph();
  std::vector<Shape> shapes;
  for (const Port& input : graph.inputs) {
    shapes.push_back(graph.type(input.value).shape);
    if (!is_static(shapes.back())) return std::nullopt;
  }
  return model.session().summarise(shapes);
}

}  // namespace

ServedModel::ServedModel(std::string name, std::string version, const std::filesystem::path& file,
                         std::shared_ptr<const Device> device)
    : name_(std::move(name)),
      version_(std::move(version)),
      model_(parse_model(read_file(file)), std::move(device)),
      has_control_flow_(std::ranges::any_of(graph().nodes, [](const Node& node) { return !node.regions.empty(); })),
      status_{.name = name_, .version = version_, .task = model_.recipe().task, .quantized = is_quantized(graph())} {
  if (const auto plan = plan_ahead(model_)) status_.fpga_mac_share = plan->fpga_mac_share;
  if (!status_.quantized) status_.note = "a float model cannot use the FPGA; convert it with --calibrate";
}

void ServedModel::check_image_request(std::optional<float> threshold) const {
  if (!model_.takes_images()) {
    throw InvalidInput(fmt::format("model {} takes tensors, not images", quote(name_)),
                       "convert it again with --task, --mean and --std, or send tensors to ModelInfer");
  }
  if (threshold && !(*threshold >= 0 && *threshold <= 1)) {
    throw InvalidInput(fmt::format("the threshold is {}, but must be from 0 to 1", *threshold));
  }
}

template <typename Run>
auto ServedModel::counted(const Run& run) const {
  decltype(run()) result;
  try {
    result = run();
  } catch (...) {
    const std::lock_guard lock(mutex_);
    ++status_.failures;
    throw;
  }
  const std::lock_guard lock(mutex_);
  ++status_.runs;
  status_.fpga_cycles += result.fpga_cycles;
  if (result.fault.empty()) return result;

  ++status_.fail_overs;
  status_.last_fault = result.fault;
  if (Clock::now() >= next_fault_log_) {
    next_fault_log_ = Clock::now() + kFaultLogInterval;
    log(LogLevel::kError, "model {}: the CPU answered in place of the FPGA ({} so far): {}", quote(name_),
        status_.fail_overs, result.fault);
  }
  return result;
}

bool ServedModel::is_quick(std::span<const Tensor> inputs) const { return quick_shapes_ == hash_of_shapes(inputs); }

RunResult ServedModel::run(std::span<const Tensor> inputs, Deadline deadline) const {
  const Clock::time_point start = Clock::now();
  RunResult result = counted([&] { return model_.session().run(inputs, {.deadline = deadline, .fail_over = true}); });
  // A loop or the accelerator may take any time on the next run, however quick this one was.
  const bool is_steady = !has_control_flow_ && result.fpga_cycles == 0 && result.fault.empty();
  quick_shapes_ = is_steady && Clock::now() - start < kQuickRun ? hash_of_shapes(inputs) : 0;
  return result;
}

vision::ImageResult ServedModel::run(const vision::Image& image, std::optional<float> threshold,
                                     Deadline deadline) const {
  return counted(
      [&] { return model_.run(image, {.threshold = threshold, .run = {.deadline = deadline, .fail_over = true}}); });
}

ModelStatus ServedModel::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace avocet::daemon
