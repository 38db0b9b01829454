// Turns an image into a model's inputs. All arithmetic on pixels is integer, so every processor gives the same bytes.
#pragma once

#include "graph/graph.h"
#include "graph/recipe.h"
#include "vision/result.h"

namespace avocet::vision {

// Where a picture lies in a model's input.
struct Framing {
  Size source;
  Size input;
  Box crop;      // the part of the source that is used
  int left = 0;  // and where in the input it goes
  int top = 0;
  Size content;

  Point to_source(Point in_input) const;
};

Framing frame(const Preprocessing& recipe, Size source);

class Preprocessor {
 public:
  // Makes the inputs that `graph` takes. Throws if the recipe does not suit them.
  Preprocessor(Preprocessing recipe, const Graph& graph);

  // Takes over the graph's first nodes where they only transpose and quantise the image. Returns the rest of the graph,
  // whose inputs this object makes from then on, or nothing if there are no such nodes. The results do not change.
  std::optional<Graph> absorb_first_nodes(const Graph& graph);

  // Decodes a file no larger than the model needs it.
  Image decode(const Bytes& file) const;

  // In the graph's order.
  std::vector<Tensor> inputs(const Image& image) const;
  std::vector<Shape> input_shapes(Size source) const;

  const Preprocessing& recipe() const { return recipe_; }

 private:
  Tensor image_tensor(const Image& image, const Framing& framing) const;

  Preprocessing recipe_;
  std::vector<std::string> names_;
  std::vector<TensorType> types_;
  size_t image_port_ = 0;
  Tensor table_;  // [channel, pixel value] to the element that the model gets
};

}  // namespace avocet::vision
