#pragma once

#include "graph/model.h"
#include "runtime/session.h"
#include "vision/preprocessor.h"

namespace avocet::vision {

class Decoder;

struct ImageOptions {
  std::optional<float> threshold;  // the least score of a result, from 0 to 1, in place of the recipe's
  RunOptions run;
};

// A model on a device, which turns an image into a result. Any number of threads may use it at once.
class ImageModel {
 public:
  // Takes any model, even one without preprocessing. Throws if the recipe does not suit the graph.
  ImageModel(Model model, std::shared_ptr<const Device> device);
  ~ImageModel();

  const Recipe& recipe() const { return recipe_; }
  bool takes_images() const { return preprocessor_.has_value(); }

  // Takes the source model's own tensors.
  const Session& session() const { return session_; }

  // Decodes a file no larger than the model needs it. This and run() throw InvalidInput unless takes_images().
  Image decode(const Bytes& file) const;

  ImageResult run(const Image& image, const ImageOptions& options = {}) const;

  // Plans for images of this size, so that the first one does not wait and a model that cannot run is found early.
  PlanSummary prepare(Size source) const;

 private:
  const Preprocessor& preprocessor() const;
  const Session& image_session() const { return shortened_ ? *shortened_ : session_; }

  Recipe recipe_;
  Session session_;
  std::optional<Preprocessor> preprocessor_;
  std::optional<Session> shortened_;  // without the nodes that the preprocessor has absorbed
  std::unique_ptr<const Decoder> decoder_;
};

}  // namespace avocet::vision
