// The table of Darknet's layers.
#pragma once

#include <functional>

#include "converter/import.h"
#include "converter/importers/attributes.h"
#include "graph/builder.h"
#include "graph/recipe.h"

namespace avocet::importers::darknet {

// What a layer's function sees of the network so far.
struct Network {
  ValueId image = 0;
  std::vector<ValueId> layers;                       // the results of the earlier layers
  std::function<Tensor(const Shape&)> next_weights;  // in the order of the weights file
  bool transposed_matrices = false;                  // as in very old weights files
  int64_t classes = 0;                               // set by a head

  ValueId previous() const { return layers.empty() ? image : layers.back(); }
};

struct LayerType {
  ValueId (*lower)(Builder& b, Attributes& options, Network& network);
  converter::Acceleration acceleration;
  std::string_view prefix;         // of the layer's name, which is the one that OpenCV gives it
  std::string_view harmless = {};  // the options, separated by spaces, that serve only training or drawing
  Task task = Task::kRaw;          // what a network with this layer does
};

const std::map<std::string_view, LayerType>& layer_types();

}  // namespace avocet::importers::darknet
