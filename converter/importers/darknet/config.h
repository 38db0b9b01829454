#pragma once

#include "converter/importers/attributes.h"

namespace avocet::importers::darknet {

struct Section {
  std::string type;
  int64_t line = 0;
  Attributes options;
};

// The sections of a .cfg file. A value is a list of numbers if it can be, and otherwise text.
std::vector<Section> parse_config(std::string_view text);

// The lines of a .names file.
std::vector<std::string> parse_labels(std::string_view text);

}  // namespace avocet::importers::darknet
