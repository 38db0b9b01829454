// From MODEL and the flags that every local command shares, to a model and a device.
#pragma once

#include <filesystem>

#include "clients/cli/command.h"
#include "clients/cli/output.h"
#include "converter/quantiser/quantiser.h"
#include "graph/model.h"
#include "runtime/device.h"

namespace avocet::cli {

inline constexpr std::string_view kFloatModelNote =
    "this model is in float, so it cannot use the FPGA; convert it with --calibrate PHOTOS to make it INT8";

// MODEL, the command's own options, and then those that load() and device_of() read.
std::vector<Option> model_options(std::vector<Option> own);

struct LoadedModel {
  Model model;
  std::optional<converter::QuantisationReport> quantisation;  // if it was calibrated just now
};

// Reads an .avm or converts a source model, then applies the recipe's flags and --calibrate.
LoadedModel load(const Arguments& arguments);

std::shared_ptr<const Device> device_of(const Arguments& arguments);

// Notes it if the device has an accelerator that the model cannot use.
void note_if_float(const Model& model, const Device& device);

// Throws, before any long work, if the file cannot be made or is one of `inputs`.
void check_destination(const std::filesystem::path& path, const std::vector<std::string>& inputs);

// The model's format, precision, inputs, outputs and recipe.
Json describe(const Model& model);
void print_description(const Model& model);

}  // namespace avocet::cli
