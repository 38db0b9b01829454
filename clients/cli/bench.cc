#include <algorithm>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "clients/cli/inputs.h"
#include "clients/cli/load.h"
#include "clients/cli/local.h"
#include "clients/cli/trace.h"
#include "vision/image_model.h"

namespace avocet::cli {
namespace {

// Without --runs, timing stops at whichever limit comes first.
constexpr int64_t kDefaultRuns = 200;
constexpr std::chrono::seconds kDefaultTime(3);
constexpr size_t kMostTracedRuns = 8;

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
  std::vector<double> latencies;         // in milliseconds, sorted
  uint64_t fpga_cycles = 0;              // the fewest of any run
  std::vector<Clock::duration> callers;  // the time that each spent in runs
  Clock::duration elapsed{};
  Profile profile;
  std::vector<TracedRun> traced;
  QueueUsage queue;

  double median() const { return (latencies[(latencies.size() - 1) / 2] + latencies[latencies.size() / 2]) / 2; }
  double p99() const { return latencies[ceil_div<size_t>(99 * latencies.size(), 100) - 1]; }
  double fps() const { return 1e3 * latencies.size() / milliseconds(std::ranges::max(callers)); }
  double busy_share() const { return milliseconds(queue.busy) / milliseconds(elapsed); }
  double hand_over_us() const {
    return 1e3 * milliseconds(queue.hand_overs) / std::max<uint64_t>(queue.waiting_runs, 1);
  }
};

// One run, which returns the accelerator's cycles.
using Work = std::function<uint64_t(const RunOptions&)>;

struct Load {
  Work work;
  size_t callers = 1;
  std::vector<Work> beside;  // each runs again and again, untimed, on a thread of its own
  std::optional<int64_t> runs;
  bool is_simulated = false;
  bool with_profile = false;
};

class Timer {
 public:
  Timer(const Load& load, const Driver* accelerator)
      : load_(load),
        accelerator_(accelerator),
        most_(load.runs.value_or(load.is_simulated ? static_cast<int64_t>(load.callers) : kDefaultRuns)) {}

  Timing measure() && {
    progress_.show("warming up");
    // The simulator is slow, and has no caches to warm.
    if (!load_.is_simulated) load_.work({});
    timing_.callers.resize(load_.callers);
    const QueueUsage before = usage();
    const Clock::time_point start = Clock::now();
    stop_ = load_.runs ? kNoDeadline : start + kDefaultTime;
    std::vector<std::future<void>> threads;
    threads.reserve(load_.beside.size() + load_.callers);
    for (const Work& work : load_.beside) threads.push_back(std::async(std::launch::async, [&] { accompany(work); }));
    for (size_t i = 1; i < load_.callers; ++i)
      threads.push_back(std::async(std::launch::async, [this, i] { call(i); }));
    call(0);
    for (std::future<void>& thread : threads) thread.get();
    timing_.elapsed = Clock::now() - start;
    const QueueUsage after = usage();
    timing_.queue = {after.runs - before.runs, after.waiting_runs - before.waiting_runs, after.busy - before.busy,
                     after.hand_overs - before.hand_overs};
    std::ranges::sort(timing_.latencies);
    return std::move(timing_);
  }

 private:
  QueueUsage usage() const { return accelerator_ != nullptr ? accelerator_->usage() : QueueUsage{}; }

  void accompany(const Work& work) const {
    while (!finished_) work({});
  }

  void call(size_t caller) {
    try {
      for (int64_t run = begun_++; run == 0 || (run < most_ && Clock::now() < stop_); run = begun_++) time_run(caller);
    } catch (...) {
      begun_ = most_;
      finished_ = true;
      throw;
    }
    finished_ = true;
  }

  void time_run(size_t caller) {
    TracedRun run{.caller = caller, .start = Clock::now()};
    const uint64_t cycles = load_.work({.profile = load_.with_profile ? &run.layers : nullptr});
    run.duration = Clock::now() - run.start;
    const std::lock_guard lock(mutex_);
    timing_.latencies.push_back(milliseconds(run.duration));
    timing_.fpga_cycles = timing_.latencies.size() == 1 ? cycles : std::min(cycles, timing_.fpga_cycles);
    timing_.callers[caller] += run.duration;
    timing_.profile.add(run.layers);
    if (timing_.traced.size() < kMostTracedRuns) timing_.traced.push_back(std::move(run));
    progress_.show("timing", std::ssize(timing_.latencies), most_);
  }

  const Load& load_;
  const Driver* accelerator_;
  int64_t most_;
  Deadline stop_;
  std::atomic<int64_t> begun_ = 0;
  std::atomic<bool> finished_ = false;
  std::mutex mutex_;
  Progress progress_;
  Timing timing_;
};

// The model alone. It is planned here, so that no run has to.
Work work_of(Graph graph, const std::vector<Tensor>& inputs, const std::shared_ptr<const Device>& device) {
  const auto session = std::make_shared<const Session>(std::move(graph), device);
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  session->summarise(shapes);
  return [session, inputs](const RunOptions& options) { return session->run(inputs, options).fpga_cycles; };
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
  return work_of(std::move(source.graph), inputs, device);
}

// Empty without --profile.
std::string trace_path(const Arguments& arguments) {
  if (arguments.has("--trace")) return arguments.text("--trace");
  if (!arguments.has("--profile")) return {};
  const std::filesystem::path model = std::filesystem::absolute(arguments.text("MODEL")).lexically_normal();
  return (model.has_filename() ? model : model.parent_path()).stem().string() + ".trace.json";
}

void bench(const Arguments& arguments) {
  if (arguments.has("IMAGE") && arguments.has("--tensors")) throw UsageError("give either an image or --tensors");
  const std::string trace = trace_path(arguments);
  const bool with_profile = !trace.empty();
  if (with_profile)
    check_destination(trace, {arguments.text("MODEL"), arguments.text("IMAGE"), arguments.text("--tensors")});
  Load asked{.callers = static_cast<size_t>(arguments.integer("--in-flight", 1, 64).value_or(1)),
             .runs = arguments.integer("--runs", 1, 10'000'000),
             .with_profile = with_profile};
  const auto device = device_of(arguments);
  asked.is_simulated = device->name.starts_with("sim:");
  Model model = load(arguments).model;
  note_if_float(model, *device);
  asked.work = work_of(std::move(model), device, arguments);
  for (const std::string& file : arguments.list("--beside")) {
    const Model other = load_model(file);
    asked.beside.push_back(work_of(other.graph, random_inputs(other, 1), device));
  }
  const Timing timing = Timer(asked, device->accelerator.get()).measure();
  const size_t count = timing.latencies.size();
  if (with_profile) write_file(trace, to_trace(timing.traced));

  if (arguments.json()) {
    Json json{{"device", device->name},
              {"runs", count},
              {"latency_ms", {{"min", timing.latencies.front()}, {"median", timing.median()}, {"p99", timing.p99()}}},
              {"fps", timing.fps()},
              {"fpga_cycles", timing.fpga_cycles}};
    if (device->accelerator) {
      json["fpga_queue"] = {{"runs", timing.queue.runs},
                            {"waiting_runs", timing.queue.waiting_runs},
                            {"busy_share", timing.busy_share()},
                            {"hand_over_us", timing.hand_over_us()}};
    }
    if (with_profile) json.update({{"layers", timing.profile.to_json(count)}, {"trace", trace}});
    print_json(json);
  } else {
    if (with_profile) timing.profile.print(count);
    std::vector<std::vector<std::string>> rows{
        {"timed", fmt::format("{} on {}, {} run{}", arguments.has("IMAGE") ? "file to result" : "the model alone",
                              device->name, count, count == 1 ? "" : "s")},
        {"latency", fmt::format("{:.3f} ms median, {:.3f} min, {:.3f} p99", timing.median(), timing.latencies.front(),
                                timing.p99())},
        {"rate", fmt::format("{:.2f} a second, {} at a time", timing.fps(), asked.callers)}};
    if (device->accelerator) {
      rows.push_back(
          {"FPGA", fmt::format("{} cycles; busy {:.1f}% of the time", timing.fpga_cycles, 100 * timing.busy_share())});
    }
    if (timing.queue.waiting_runs > 0) {
      rows.push_back({"queue", fmt::format("{} of {} runs were waiting, and started {:.0f} us after the one before",
                                           timing.queue.waiting_runs, timing.queue.runs, timing.hand_over_us())});
    }
    if (with_profile) rows.push_back({"trace", fmt::format("{}, for https://ui.perfetto.dev", trace)});
    print_table(rows);
  }
  if (asked.is_simulated) print_note("the times are the simulator's; only the cycles tell of a board");
}

}  // namespace

Command bench_command() {
  return {
      "bench", "Time a model",
      model_options({{"IMAGE", "", "Time the whole path from this file to its result"},
                     {"--tensors", "IN.npz", "Raw inputs to use in place of random input"},
                     {"--runs", "N", "By default 200, or as many as fit in 3 seconds; 1 on the simulator"},
                     {"--in-flight", "N", "Keep so many requests under way, so that the FPGA works while the CPU does"},
                     {"--beside", "OTHER.avm", "Keep another model running on the same device", false, true},
                     {"--profile", "", "Time each layer too, and write a trace for Perfetto to MODEL.trace.json"},
                     {"--trace", "FILE.json", "The same, to this file"}}),
      bench};
}

}  // namespace avocet::cli
