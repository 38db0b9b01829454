#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/files.h"
#include "clients/cli/inputs.h"
#include "clients/cli/load.h"
#include "clients/cli/local.h"
#include "vision/image_model.h"

namespace avocet::cli {
namespace {

// Without --runs, timing stops at whichever limit comes first.
constexpr int64_t kDefaultRuns = 200;
constexpr std::chrono::seconds kDefaultTime(3);

double milliseconds(Clock::duration duration) { return std::chrono::duration<double, std::milli>(duration).count(); }

// Each layer's time, summed over the runs.
class Profile {
 public:
  void add(const std::vector<LayerTime>& run) {
    for (const LayerTime& layer : run) {
      const auto [entry, is_new] = places_.try_emplace({layer.name, layer.primitive, layer.driver}, layers_.size());
      if (is_new) {
        layers_.push_back(layer);
      } else {
        layers_[entry->second].duration += layer.duration;
      }
    }
  }

  Json to_json(size_t runs) const {
    Json list = Json::array();
    for (const LayerTime& layer : layers_) {
      list.push_back({{"name", layer.name},
                      {"primitive", layer.primitive},
                      {"driver", layer.driver},
                      {"ms", milliseconds(layer.duration) / runs}});
    }
    return list;
  }

  // In the order in which they ran, then summed by primitive.
  void print(size_t runs) const {
    std::map<std::string, double> primitives;
    double total = 0;
    for (const LayerTime& layer : layers_) {
      primitives[layer.primitive] += milliseconds(layer.duration);
      total += milliseconds(layer.duration);
    }
    const auto mean = [&](double sum) { return fmt::format("{:.3f}", sum / runs); };
    const auto share = [&](double sum) { return fmt::format("{:.1f}%", 100 * sum / total); };
    std::vector<std::vector<std::string>> rows{{"layer", "primitive", "driver", "mean ms", "share"}};
    for (const LayerTime& layer : layers_) {
      const double sum = milliseconds(layer.duration);
      rows.push_back({layer.name, layer.primitive, layer.driver, mean(sum), share(sum)});
    }
    rows.emplace_back();
    std::vector<std::pair<std::string, double>> slowest(primitives.begin(), primitives.end());
    std::ranges::sort(slowest, [](const auto& a, const auto& b) { return a.second > b.second; });
    for (const auto& [primitive, sum] : slowest) rows.push_back({"all", primitive, "", mean(sum), share(sum)});
    rows.emplace_back();
    print_table(rows, {3, 4});
  }

 private:
  std::vector<LayerTime> layers_;
  std::map<std::array<std::string, 3>, size_t> places_;
};

struct Timing {
  std::vector<double> latencies;  // in milliseconds, sorted
  uint64_t fpga_cycles = 0;       // the fewest of any run
  Profile profile;

  double median() const { return (latencies[(latencies.size() - 1) / 2] + latencies[latencies.size() / 2]) / 2; }
  double p99() const { return latencies[ceil_div<size_t>(99 * latencies.size(), 100) - 1]; }
  double fps() const { return 1e3 * latencies.size() / std::accumulate(latencies.begin(), latencies.end(), 0.0); }
};

// One run, which returns the accelerator's cycles.
using Work = std::function<uint64_t(const RunOptions&)>;

Timing measure(const Work& work, std::optional<int64_t> runs, bool is_simulated, bool with_profile) {
  Progress progress;
  progress.show("warming up");
  // The simulator is slow, and has no caches to warm.
  if (!is_simulated) work({});
  const int64_t most = runs.value_or(is_simulated ? 1 : kDefaultRuns);
  const Deadline stop = runs ? kNoDeadline : Clock::now() + kDefaultTime;
  Timing timing;
  do {
    progress.show("timing", std::ssize(timing.latencies), most);
    std::vector<LayerTime> layers;
    const Clock::time_point start = Clock::now();
    const uint64_t cycles = work({.profile = with_profile ? &layers : nullptr});
    timing.latencies.push_back(milliseconds(Clock::now() - start));
    timing.fpga_cycles = timing.latencies.size() == 1 ? cycles : std::min(cycles, timing.fpga_cycles);
    timing.profile.add(layers);
  } while (std::ssize(timing.latencies) < most && Clock::now() < stop);
  std::ranges::sort(timing.latencies);
  return timing;
}

// What is timed: an image's file to its result, or else the model alone.
Work work_of(Model source, const std::shared_ptr<const Device>& device, const Arguments& arguments) {
  if (arguments.has("IMAGE")) {
    const auto model = std::make_shared<const vision::ImageModel>(std::move(source), device);
    const Bytes file = read_file(arguments.text("IMAGE"));
    model->prepare(with_context(arguments.text("IMAGE"), [&] { return model->decode(file).source_size(); }));
    return [model, file](const RunOptions& options) {
      return model->run(model->decode(file), {.run = options}).fpga_cycles;
    };
  }
  const std::vector<Tensor> inputs =
      arguments.has("--tensors") ? npz_inputs(source.graph, arguments.text("--tensors")) : random_inputs(source, 1);
  const auto session = std::make_shared<const Session>(std::move(source.graph), device);
  return [session, inputs](const RunOptions& options) { return session->run(inputs, options).fpga_cycles; };
}

void bench(const Arguments& arguments) {
  if (arguments.has("IMAGE") && arguments.has("--tensors")) throw UsageError("give either an image or --tensors");
  const std::optional<int64_t> runs = arguments.integer("--runs", 1, 10'000'000);
  const auto device = device_of(arguments);
  const bool is_simulated = device->name.starts_with("sim:");
  const bool with_profile = arguments.has("--profile");
  Model model = load(arguments).model;
  note_if_float(model, *device);
  const Timing timing = measure(work_of(std::move(model), device, arguments), runs, is_simulated, with_profile);
  const size_t count = timing.latencies.size();

  if (arguments.json()) {
    Json json{{"device", device->name},
              {"runs", count},
              {"latency_ms", {{"min", timing.latencies.front()}, {"median", timing.median()}, {"p99", timing.p99()}}},
              {"fps", timing.fps()},
              {"fpga_cycles", timing.fpga_cycles}};
    if (with_profile) json["layers"] = timing.profile.to_json(count);
    print_json(json);
  } else {
    if (with_profile) timing.profile.print(count);
    std::vector<std::vector<std::string>> rows{
        {"timed", fmt::format("{} on {}, {} run{}", arguments.has("IMAGE") ? "file to result" : "the model alone",
                              device->name, count, count == 1 ? "" : "s")},
        {"latency", fmt::format("{:.3f} ms median, {:.3f} min, {:.3f} p99", timing.median(), timing.latencies.front(),
                                timing.p99())},
        {"rate", fmt::format("{:.2f} a second, one at a time", timing.fps())}};
    if (device->accelerator) rows.push_back({"FPGA", fmt::format("{} cycles", timing.fpga_cycles)});
    print_table(rows);
  }
  if (is_simulated) print_note("the times are the simulator's; only the cycles tell of a board");
}

}  // namespace

Command bench_command() {
  return {"bench", "Time a model",
          model_options({{"IMAGE", "", "Time the whole path from this file to its result"},
                         {"--tensors", "IN.npz", "Raw inputs to use in place of random input"},
                         {"--runs", "N", "By default 200, or as many as fit in 3 seconds; 1 on the simulator"},
                         {"--profile", "", "Time each layer too"}}),
          bench};
}

}  // namespace avocet::cli
