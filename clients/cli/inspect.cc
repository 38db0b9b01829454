#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "clients/cli/inputs.h"
#include "clients/cli/load.h"
#include "clients/cli/local.h"
#include "runtime/session.h"

namespace avocet::cli {
namespace {

constexpr std::array kClocksInMegahertz{300, 250};
constexpr std::string_view kCaveat =
    "These figures are modelled, not measured on a board. The 300 MHz clock is an assumption until a build closes "
    "timing.";

struct BoardTime {
  double fpga_ms;
  double cpu_ms;

  double total_ms() const { return fpga_ms + cpu_ms; }
};

BoardTime board_time(const PlanSummary& plan, int megahertz) {
  return {static_cast<double>(plan.fpga_cycles) / (megahertz * 1e3), plan.board_cpu_seconds * 1e3};
}

int64_t total_multiply_adds(const PlanSummary& plan) {
  int64_t total = 0;
  for (const LayerPlacement& layer : plan.layers) total += layer.multiply_adds;
  return total;
}

Bound total_bound(const PlanSummary& plan) {
  Bound total;
  for (const LayerPlacement& layer : plan.layers) {
    total = {total.matrix + layer.bound.matrix, total.vector + layer.bound.vector, total.memory + layer.bound.memory};
  }
  return total;
}

Json to_json(const Bound& bound) {
  return {{"matrix", bound.matrix}, {"vector", bound.vector}, {"memory", bound.memory}};
}

Json to_json(const PlanSummary& plan, bool has_fpga) {
  Json json{{"multiply_adds", total_multiply_adds(plan)},
            {"fpga_segments", plan.fpga_segments},
            {"fpga_mac_share", plan.fpga_mac_share},
            {"fpga_cycles", plan.fpga_cycles},
            {"fpga_bound", to_json(total_bound(plan))},
            {"memory",
             {{"weight_bytes", plan.weight_bytes},
              {"workspace_bytes", plan.workspace_bytes},
              {"contiguous_bytes", plan.contiguous_bytes}}}};
  if (has_fpga) {
    for (const int megahertz : kClocksInMegahertz) {
      const BoardTime time = board_time(plan, megahertz);
      json["modelled_time"].push_back({{"clock_mhz", megahertz},
                                       {"fpga_ms", time.fpga_ms},
                                       {"cpu_ms", time.cpu_ms},
                                       {"total_ms", time.total_ms()}});
    }
    json["caveat"] = kCaveat;
  }
  Json& layers = json["layers"] = Json::array();
  for (const LayerPlacement& layer : plan.layers) {
    layers.push_back({{"name", layer.name},
                      {"primitive", layer.primitive},
                      {"type", name_of(layer.result.dtype)},
                      {"shape", layer.result.shape},
                      {"driver", layer.driver},
                      {"reason", layer.reason},
                      {"multiply_adds", layer.multiply_adds},
                      {"cycles", layer.cycles},
                      {"bound", to_json(layer.bound)}});
  }
  return json;
}

void print_layers(const PlanSummary& plan, bool has_fpga) {
  constexpr size_t kLongestName = 40;
  std::vector<std::vector<std::string>> rows{{"layer", "primitive", "result", "multiply-adds", "driver"}};
  if (has_fpga) rows[0].insert(rows[0].end(), {"cycles", "matrix", "vector", "memory", "why not on the FPGA"});
  const auto count = [](uint64_t value) { return value != 0 ? std::to_string(value) : ""; };
  for (const LayerPlacement& layer : plan.layers) {
    const std::string& name = layer.name;
    rows.push_back({name.size() > kLongestName ? "..." + name.substr(name.size() - kLongestName + 3) : name,
                    layer.primitive, to_string(TensorType{layer.result.dtype, layer.result.shape}),
                    count(layer.multiply_adds), layer.driver});
    if (has_fpga)
      rows.back().insert(rows.back().end(), {count(layer.cycles), count(layer.bound.matrix), count(layer.bound.vector),
                                             count(layer.bound.memory), layer.reason});
  }
  print_table(rows, {3, 5, 6, 7, 8});
}

void print_totals(const PlanSummary& plan, const Device& device, const std::vector<Shape>& shapes) {
  std::vector<std::string> sizes;
  sizes.reserve(shapes.size());
  for (const Shape& shape : shapes) sizes.push_back(to_string(shape));
  std::vector<std::vector<std::string>> rows{
      {},
      {"plan", fmt::format("for {}, with inputs of {}", device.name, fmt::join(sizes, ", "))},
      {"work", fmt::format("{} layers, {:.1f} M multiply-adds", plan.layers.size(), total_multiply_adds(plan) / 1e6)},
      {"memory", fmt::format("{} of weights, {} for each request", format_bytes(plan.weight_bytes),
                             format_bytes(plan.workspace_bytes))}};
  if (device.accelerator) {
    rows.back().back() += fmt::format(", {} contiguous for the FPGA", format_bytes(plan.contiguous_bytes));
    rows.push_back(
        {"FPGA", fmt::format("{} segment{}, {:.1f}% of the multiply-adds, {} cycles", plan.fpga_segments,
                             plan.fpga_segments == 1 ? "" : "s", 100 * plan.fpga_mac_share, plan.fpga_cycles)});
    const Bound bound = total_bound(plan);
    rows.push_back(
        {"bound", fmt::format("at peak rates, {} cycles of the matrix engine, {} of the vector engine and {} of memory",
                              bound.matrix, bound.vector, bound.memory)});
    for (const int megahertz : kClocksInMegahertz) {
      const BoardTime time = board_time(plan, megahertz);
      rows.push_back({fmt::format("at {} MHz", megahertz),
                      fmt::format("{:.2f} ms: {:.2f} on the FPGA and {:.2f} on the board's CPU", time.total_ms(),
                                  time.fpga_ms, time.cpu_ms)});
    }
  }
  print_table(rows);
  print_line(device.accelerator ? kCaveat : "Add --board fz3 to see what runs on a board's FPGA, and how fast.");
}

std::shared_ptr<const Device> inspected_device(const Arguments& arguments) {
  if (!arguments.has("--board")) return device_of(arguments);
  if (arguments.has("--device")) throw UsageError("give either --board or --device");
  try {
    return model_board(arguments.text("--board"));
  } catch (const Error& error) {
    throw UsageError(error.what(), error.hint());
  }
}

void inspect(const Arguments& arguments) {
  const auto device = inspected_device(arguments);
  const bool has_fpga = device->accelerator != nullptr;
  const Model model = load(arguments).model;
  const auto shapes = usual_shapes(model);
  if (!shapes && arguments.has("--board")) throw open_shape_error(model.graph);
  const PlanSummary plan = shapes ? Session(model.graph, device).summarise(*shapes) : PlanSummary();

  if (arguments.json()) {
    Json json = describe(model);
    json["device"] = device->name;
    json["planned_shapes"] = shapes ? Json(*shapes) : Json();
    json.update(to_json(plan, has_fpga));
    print_json(json);
  } else {
    print_description(model);
    if (shapes) {
      print_layers(plan, has_fpga);
      print_totals(plan, *device, *shapes);
    }
  }
  if (!shapes) print_note("to see the layers, " + open_shape_error(model.graph).hint());
  note_if_float(model, *device);
}

}  // namespace

Command inspect_command() {
  return {"inspect", "Show a model's inputs, outputs and recipe, and what runs where, why and how fast",
          model_options({{"--board", "NAME", "Model a board that is not here, such as fz3"}}), inspect};
}

}  // namespace avocet::cli
