#include "runtime/check.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "clients/cli/inputs.h"
#include "clients/cli/load.h"
#include "clients/cli/local.h"

namespace avocet::cli {
namespace {

struct Trial {
  std::string input;
  std::vector<LayerCheck> layers;

  int64_t failures() const { return std::ranges::count(layers, false, &LayerCheck::passed); }
};

Json to_json(const std::vector<Trial>& trials) {
  Json layers = Json::array();
  for (const Trial& trial : trials) {
    for (const LayerCheck& layer : trial.layers) {
      layers.push_back({{"input", trial.input},
                        {"name", layer.name},
                        {"primitive", layer.primitive},
                        {"driver", layer.driver},
                        {"exact", layer.exact},
                        {"mismatches", layer.mismatches},
                        {"error", layer.error},
                        {"passed", layer.passed()}});
    }
  }
  return layers;
}

// A row for each driver, and one for each layer that failed.
void print_trial(const Trial& trial) {
  struct Tally {
    int exact = 0;
    int close = 0;
    int failed = 0;
    double error = 0;
  };
  std::map<std::string, Tally> drivers;
  std::vector<std::vector<std::string>> failed{{"failed", "primitive", "driver", "mismatches", "largest error"}};
  for (const LayerCheck& layer : trial.layers) {
    Tally& tally = drivers[layer.driver];
    if (!layer.exact) tally.error = std::max(tally.error, layer.error);
    if (layer.passed()) {
      ++(layer.exact ? tally.exact : tally.close);
      continue;
    }
    ++tally.failed;
    failed.push_back({layer.name, layer.primitive, layer.driver, std::to_string(layer.mismatches),
                      fmt::format("{:.3g}{}", layer.error, layer.exact ? " steps" : "")});
  }
  std::vector<std::vector<std::string>> rows{
      {"driver", "same bytes", fmt::format("float within {:g}", kFloatTolerance), "failed", "largest float error"}};
  for (const auto& [driver, tally] : drivers) {
    rows.push_back({driver, std::to_string(tally.exact), std::to_string(tally.close), std::to_string(tally.failed),
                    fmt::format("{:.2g}", tally.error)});
  }
  print_line(printable(trial.input));
  print_table(rows, {1, 2, 3, 4});
  if (failed.size() > 1) print_table(failed, {3, 4});
}

void check(const Arguments& arguments) {
  const auto seed = static_cast<uint32_t>(arguments.integer("--seed", 0, UINT32_MAX).value_or(1));
  const auto device = device_of(arguments);
  const Model model = load(arguments).model;
  note_if_float(model, *device);

  Progress progress;
  std::vector<Trial> trials;
  const auto attempt = [&](const std::string& name, const std::vector<Tensor>& inputs) {
    progress.show("checking every layer");
    trials.push_back({name, check_layers(model.graph, device, inputs)});
    if (!arguments.json()) print_trial(trials.back());
  };
  for (const std::string& path : arguments.list("IMAGE")) attempt(path, image_inputs(preprocessor_of(model), path));
  for (const std::string& path : arguments.list("--tensors")) attempt(path, npz_inputs(model.graph, path));
  if (trials.empty()) attempt(fmt::format("random input with seed {}", seed), random_inputs(model, seed));

  int64_t failures = 0;
  for (const Trial& trial : trials) failures += trial.failures();
  if (arguments.json()) {
    print_json(
        {{"device", device->name}, {"passed", failures == 0}, {"failures", failures}, {"layers", to_json(trials)}});
  }
  require(failures == 0, "{} disagrees with the reference in {} of its results", device->name, failures);
  if (!arguments.json()) print_line(fmt::format("{} agrees with the reference in every layer", device->name));
}

}  // namespace

Command check_command() {
  return {"check", "Compare every layer on a device with the reference",
          model_options({{"IMAGE", "", "Images to use in place of random input", false, true},
                         {"--tensors", "IN.npz", "Raw inputs to use in place of random input", false, true},
                         {"--seed", "N", "The random input's seed (1)"}}),
          check};
}

}  // namespace avocet::cli
