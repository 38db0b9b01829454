#pragma once

#include <atomic>
#include <filesystem>

#include "vision/image_model.h"

namespace avocet::daemon {

struct ModelStatus {
  std::string name;
  std::string version;
  std::string error;  // why it did not load; empty if it is ready
  Task task = Task::kRaw;
  bool quantized = false;
  std::string note;                      // what keeps it off the FPGA
  std::optional<double> fpga_mac_share;  // absent if it depends on the request's shapes
  uint64_t runs = 0;
  uint64_t failures = 0;
  uint64_t fpga_cycles = 0;
  uint64_t fail_overs = 0;
  std::string last_fault;
};

// One loaded version of a model. Every run goes through here, so every run fails over, and is counted.
class ServedModel {
 public:
  // Works from a private copy of the file, which its owner may then overwrite.
  ServedModel(std::string name, std::string version, const std::filesystem::path& file,
              std::shared_ptr<const Device> device);

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const Graph& graph() const { return model_.session().graph(); }

  // Throws InvalidInput unless the model takes images and the threshold is from 0 to 1.
  void check_image_request(std::optional<float> threshold) const;

  // True if the last run on tensors had these shapes, and took about as long as waking another thread would.
  bool is_quick(std::span<const Tensor> inputs) const;

  RunResult run(std::span<const Tensor> inputs, Deadline deadline) const;
  vision::ImageResult run(const vision::Image& image, std::optional<float> threshold, Deadline deadline) const;
  vision::Image decode(const Bytes& file) const { return model_.decode(file); }

  ModelStatus status() const;

 private:
  template <typename Run>
  auto counted(const Run& run) const;

  const std::string name_;
  const std::string version_;
  const vision::ImageModel model_;
  const bool has_control_flow_;
  mutable std::atomic<size_t> quick_shapes_ = 0;  // a hash, or zero

  mutable std::mutex mutex_;
  mutable ModelStatus status_;
  mutable Clock::time_point next_fault_log_;
};

}  // namespace avocet::daemon
