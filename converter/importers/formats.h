// What each format's importer offers: a reader, and a listing of its table of operators.
#pragma once

#include "converter/import.h"

namespace avocet::importers {

using Listing = std::map<std::string_view, converter::Acceleration>;

namespace darknet {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
Listing list_operators();
}  // namespace darknet

namespace onnx {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
Listing list_operators();
}  // namespace onnx

namespace paddle {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
Listing list_operators();
}  // namespace paddle

template <typename Table>
Listing list_table(const Table& table) {
  Listing listing;
  for (const auto& [name, entry] : table) listing[name] = entry.acceleration;
  return listing;
}

}  // namespace avocet::importers
