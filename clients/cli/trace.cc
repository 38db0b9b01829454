#include "clients/cli/trace.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "clients/cli/output.h"

namespace avocet::cli {
namespace {

class Trace {
 public:
  explicit Trace(Clock::time_point origin) : origin_(origin) {}

  void add(const std::string& track, const std::string& name, Clock::time_point start, Clock::duration duration,
           Json arguments) {
    const auto [entry, is_new] = tracks_.try_emplace(track, tracks_.size() + 1);
    if (is_new) {
      events_.push_back(
          {{"ph", "M"}, {"pid", 1}, {"tid", entry->second}, {"name", "thread_name"}, {"args", {{"name", track}}}});
    }
    // Slices of a track must nest, so neighbours end a hair early in case the reader rounds them into each other.
    const double length = std::max(microseconds(duration) - 0.002, 0.0);
    events_.push_back({{"ph", "X"},
                       {"pid", 1},
                       {"tid", entry->second},
                       {"name", name},
                       {"ts", microseconds(start - origin_)},
                       {"dur", length},
                       {"args", std::move(arguments)}});
  }

  std::string text() && {
    return Json{{"traceEvents", std::move(events_)}}.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

 private:
  static double microseconds(Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

  Clock::time_point origin_;
  std::map<std::string, size_t> tracks_;
  Json events_ = Json::array();
};

}  // namespace

std::string to_trace(std::span<const TracedRun> runs) {
  Trace trace(runs.empty() ? Clock::now() : std::ranges::min_element(runs, {}, &TracedRun::start)->start);
  for (const TracedRun& run : runs) {
    const std::string track = fmt::format("caller {}", run.caller + 1);
    trace.add(track, "run", run.start, run.duration, Json::object());
    for (const LayerTime& layer : run.layers) {
      const std::string& name = layer.name.empty() ? layer.primitive : layer.name;
      const Json arguments{{"primitive", layer.primitive}, {"driver", layer.driver}};
      trace.add(track, name, layer.start, layer.duration, arguments);
      for (const EngineTime& time : layer.engines) {
        trace.add(fmt::format("{} {} (modelled)", layer.driver, time.engine), name, time.start, time.duration,
                  arguments);
      }
    }
  }
  return std::move(trace).text();
}

}  // namespace avocet::cli
