#include "vision/image_model.h"

#include "vision/decoder.h"

namespace avocet::vision {
namespace {

// Does the work, and adds it to the profile if there is one.
template <typename Work>
auto profiled(const RunOptions& options, const char* name, const char* kind, const Work& work) {
  const Clock::time_point began = Clock::now();
  auto result = work();
  if (options.profile != nullptr) options.profile->push_back({name, kind, "cpu", began, Clock::now() - began});
  return result;
}

}  // namespace

ImageModel::ImageModel(Model model, std::shared_ptr<const Device> device)
    : recipe_(std::move(model.recipe)), session_(std::move(model.graph), device) {
  if (!recipe_.preprocessing) return;
  const Graph& graph = session_.graph();
  decoder_ = std::make_unique<Decoder>(recipe_, graph);
  preprocessor_.emplace(*recipe_.preprocessing, graph);
  if (auto rest = preprocessor_->absorb_first_nodes(graph)) shortened_.emplace(std::move(*rest), std::move(device));
}

ImageModel::~ImageModel() = default;

const Preprocessor& ImageModel::preprocessor() const {
  if (!preprocessor_) {
    throw InvalidInput("the model takes only tensors: it does not say how an image becomes its input",
                       "convert it with --task, --color, --mean, --std and --resize, or with --recipe FILE.toml");
  }
  return *preprocessor_;
}

Image ImageModel::decode(const Bytes& file) const { return preprocessor().decode(file); }

ImageResult ImageModel::run(const Image& image, const ImageOptions& options) const {
  const auto inputs = profiled(options.run, "image", "preprocessing", [&] { return preprocessor().inputs(image); });
  RunResult ran = image_session().run(inputs, options.run);
  ImageResult result = profiled(options.run, "result", "postprocessing", [&] {
    return decoder_->decode(ran.outputs, frame(preprocessor_->recipe(), image.source_size()), options.threshold);
  });
  result.fpga_cycles = ran.fpga_cycles;
  result.fault = std::move(ran.fault);
  return result;
}

PlanSummary ImageModel::prepare(Size source) const {
  return image_session().summarise(preprocessor().input_shapes(source));
}

}  // namespace avocet::vision
