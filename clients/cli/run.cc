#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "clients/cli/inputs.h"
#include "clients/cli/load.h"
#include "clients/cli/local.h"
#include "vision/image_model.h"

namespace avocet::cli {
namespace {

namespace fs = std::filesystem;

// Runs the model, and writes its outputs where --save says.
vision::ImageResult run_raw(const Session& session, const std::vector<Tensor>& inputs, const Arguments& arguments) {
  const RunResult ran = session.run(inputs);
  vision::ImageResult result{.fpga_cycles = ran.fpga_cycles};
  for (size_t i = 0; i < ran.outputs.size(); ++i) {
    result.outputs.push_back({session.graph().outputs[i].name, ran.outputs[i]});
  }
  if (arguments.has("--save")) write_npz(arguments.text("--save"), result.outputs);
  return result;
}

void run_tensors(Model model, const std::shared_ptr<const Device>& device, const Arguments& arguments) {
  const std::string path = arguments.text("--tensors");
  const std::vector<Tensor> inputs = npz_inputs(model.graph, path);
  Progress progress;
  progress.show("running");
  const vision::ImageResult result = run_raw(Session(std::move(model.graph), device), inputs, arguments);
  print_json({{"input", path}, {"outputs", to_json(result)["outputs"]}, {"fpga_cycles", result.fpga_cycles}});
}

// Where each image's drawing goes. Empty without --draw.
std::vector<fs::path> drawing_paths(const Arguments& arguments) {
  if (!arguments.has("--draw")) return {};
  const std::vector<std::string>& images = arguments.list("IMAGE");
  const fs::path target = arguments.text("--draw");
  std::error_code ignored;
  if (!fs::is_directory(target, ignored)) {
    if (images.size() > 1) throw UsageError("with several images, --draw takes a folder that exists");
    check_destination(target, images);
    return {target};
  }
  std::vector<fs::path> paths;
  // An earlier run's drawings may be among the images.
  std::set<fs::path> taken;
  for (const std::string& image : images) taken.insert(fs::weakly_canonical(image, ignored));
  const fs::path folder = fs::canonical(target);
  for (const std::string& image : images) {
    const std::string stem = fs::path(image).stem();
    fs::path path = folder / (stem + "-drawn.jpg");
    for (int copy = 2; !taken.insert(path).second; ++copy) path = folder / fmt::format("{}-drawn-{}.jpg", stem, copy);
    check_destination(path, {});
    paths.push_back(std::move(path));
  }
  return paths;
}

void run_images(Model source, const std::shared_ptr<const Device>& device, const Arguments& arguments,
                const vision::ImageOptions& options, const std::vector<fs::path>& drawings) {
  const vision::Preprocessor preprocessor = preprocessor_of(source);
  const vision::ImageModel model(std::move(source), device);
  const std::vector<std::string>& paths = arguments.list("IMAGE");
  Progress progress;
  size_t failures = 0;
  for (size_t i = 0; i < paths.size(); ++i) {
    progress.show("running", static_cast<int64_t>(i), paths.size() > 1 ? std::ssize(paths) : 0);
    Bytes file;
    std::optional<vision::Image> image;
    try {
      file = map_file(paths[i]);
      image = with_context(paths[i], [&] { return model.decode(file); });
    } catch (const Error& error) {
      // One bad file does not stop the others.
      if (paths.size() == 1) throw;
      print_error(error);
      ++failures;
      continue;
    }
    const vision::ImageResult result = with_context(paths[i], [&] { return model.run(*image, options); });
    if (!drawings.empty()) {
      const vision::Image whole = image->size() == image->source_size() ? *image : vision::decode_image(file);
      write_file(drawings[i], vision::encode_image(draw(whole, result), drawings[i].extension()).text());
    }
    if (arguments.has("--save")) run_raw(model.session(), preprocessor.inputs(*image), arguments);
    Json line{{"input", paths[i]}};
    line.update(to_json(result));
    print_json(line);
  }
  require(failures == 0, "{} of {} images could not be read", failures, paths.size());
}

void run(const Arguments& arguments) {
  const bool takes_tensors = arguments.has("--tensors");
  if (takes_tensors == arguments.has("IMAGE")) throw UsageError("give either images or --tensors FILE.npz");
  if (takes_tensors && (arguments.has("--draw") || arguments.has("--threshold"))) {
    throw UsageError("--draw and --threshold apply to images, not to --tensors");
  }
  if (arguments.has("--save")) {
    if (arguments.list("IMAGE").size() > 1) throw UsageError("--save takes the outputs for one image");
    check_destination(arguments.text("--save"),
                      {arguments.text("MODEL"), arguments.text("--tensors"), arguments.text("IMAGE")});
  }
  const vision::ImageOptions options{.threshold = arguments.number("--threshold", 0, 1)};
  const std::vector<fs::path> drawings = drawing_paths(arguments);
  const auto device = device_of(arguments);
  Model model = load(arguments).model;
  note_if_float(model, *device);
  if (takes_tensors) return run_tensors(std::move(model), device, arguments);
  run_images(std::move(model), device, arguments, options, drawings);
}

}  // namespace

Command run_command() {
  return {"run", "Run a model on images or tensors, and print a line of JSON for each",
          model_options({{"IMAGE", "", "JPEG, PNG, BMP, TIFF, WebP or PNM files", false, true},
                         {"--draw", "FILE", "Write the image with its result drawn on it; a folder for several"},
                         {"--threshold", "X", "The least score to report, from 0 to 1"},
                         {"--tensors", "IN.npz", "Raw inputs, by the source model's names"},
                         {"--save", "OUT.npz", "Write the raw outputs"}}),
          run};
}

}  // namespace avocet::cli
