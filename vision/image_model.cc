#include "vision/image_model.h"

#include "vision/decoder.h"

namespace avocet::vision {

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
  RunResult ran = image_session().run(preprocessor().inputs(image), options.run);
  ImageResult result =
      decoder_->decode(ran.outputs, frame(preprocessor_->recipe(), image.source_size()), options.threshold);
  result.fpga_cycles = ran.fpga_cycles;
  result.fault = std::move(ran.fault);
  return result;
}

PlanSummary ImageModel::prepare(Size source) const {
  return image_session().summarise(preprocessor().input_shapes(source));
}

}  // namespace avocet::vision
