#include <nlohmann/json.hpp>

#include "clients/cli/load.h"
#include "clients/cli/local.h"

namespace avocet::cli {
namespace {

Json to_json(const converter::QuantisationReport& report) {
  Json outputs = Json::array();
  for (const converter::Fidelity& output : report.outputs) {
    outputs.push_back({{"name", output.name}, {"signal_to_noise_db", output.signal_to_noise_db}});
  }
  return {{"calibration_samples", report.calibration_samples},
          {"checked_samples", report.checked_samples},
          {"held_out", report.held_out},
          {"outputs", outputs},
          {"integer_layers", report.integer_layers},
          {"float_layers", report.float_layers},
          {"warnings", report.warnings}};
}

void convert(const Arguments& arguments) {
  const std::string destination = arguments.text("--out");
  check_destination(destination, {arguments.text("MODEL"), arguments.text("--weights"), arguments.text("--labels"),
                                  arguments.text("--recipe")});
  if (arguments.has("--device")) print_note("an .avm is the same for every device, so --device changes nothing here");
  const auto [model, quantisation] = load(arguments);
  save_model(model, destination);
  std::error_code not_a_file;
  const size_t bytes = std::filesystem::file_size(destination, not_a_file);

  if (arguments.json()) {
    Json json{{"file", destination}, {"bytes", not_a_file ? 0 : bytes}};
    json.update(describe(model));
    if (quantisation) json["quantisation"] = to_json(*quantisation);
    print_json(json);
  } else {
    print_description(model);
    print_line(fmt::format("{}wrote {} ({})", quantisation ? to_string(*quantisation) : "", printable(destination),
                           format_bytes(not_a_file ? 0 : bytes)));
  }
  if (!is_quantized(model.graph)) print_note(kFloatModelNote);
}

}  // namespace

Command convert_command() {
  return {"convert", "Make an .avm file from a Paddle, ONNX or Darknet model",
          model_options({{"-o,--out", "FILE.avm", "Where to write it", true}}), convert};
}

}  // namespace avocet::cli
