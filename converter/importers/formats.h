// What each format's importer offers: a reader, and the sorted names in its table of operators.
#pragma once

#include "converter/import.h"

namespace avocet::importers {

namespace darknet {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
std::vector<std::string_view> operator_names();
}  // namespace darknet

namespace onnx {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
std::vector<std::string_view> operator_names();
}  // namespace onnx

namespace paddle {
Model read(const std::filesystem::path& file, const converter::ImportOptions& options);
std::vector<std::string_view> operator_names();
}  // namespace paddle

template <typename Table>
std::vector<std::string_view> names_in(const Table& table) {
  std::vector<std::string_view> names;
  names.reserve(table.size());
  for (const auto& [name, entry] : table) names.push_back(name);
  return names;
}

}  // namespace avocet::importers
