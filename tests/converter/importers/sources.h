// What the importers' tests share.
#pragma once

#include "base/files.h"
#include "converter/import.h"
#include "runtime/session.h"
#include "tests/support/support.h"

namespace avocet::test {

inline std::string import_error(const std::filesystem::path& source, const converter::ImportOptions& options = {}) {
  return error_of([&] { converter::import_model(source, options); });
}

inline std::string content_of(const std::filesystem::path& file) { return std::string(read_file(file).text()); }

inline std::vector<Tensor> run_on_reference(Graph graph, std::span<const Tensor> inputs) {
  return Session(std::move(graph), open_device("reference")).run(inputs).outputs;
}

}  // namespace avocet::test
