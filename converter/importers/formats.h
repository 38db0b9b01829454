// What each format's importer offers: a reader, and a listing of its table of operators.
#pragma once

#include "converter/import.h"

namespace avocet::importers {

struct Row {
  converter::Acceleration acceleration = converter::Acceleration::kFloat;
  std::string_view not_applicable = {};  // why no model that a user converts holds it
  bool has_stand_in = false;             // no framework still runs it, so NumPy gave its conformance cases' values
};
using Listing = std::map<std::string_view, Row>;

// `names` are separated by spaces, and the listing keeps views of them. Rows that are not applicable are added; the
// others must be there.
void add_not_applicable(Listing& listing, std::string_view names, std::string_view reason);
void mark_stand_ins(Listing& listing, std::string_view names);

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
Listing list_calls();
}  // namespace paddle

template <typename Table>
Listing list_table(const Table& table) {
  Listing listing;
  for (const auto& [name, entry] : table) listing[name] = {entry.acceleration};
  return listing;
}

}  // namespace avocet::importers
