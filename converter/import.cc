#include "converter/import.h"

#include <array>
#include <charconv>

#include "base/error.h"
#include "converter/importers/archive.h"
#include "converter/importers/attributes.h"
#include "converter/importers/formats.h"
#include "converter/importers/source_files.h"

namespace avocet::importers {

void add_not_applicable(Listing& listing, std::string_view names, std::string_view reason) {
  for (const std::string_view name : split_text(names, ' ')) listing[name] = {.not_applicable = reason};
}

void mark_stand_ins(Listing& listing, std::string_view names) {
  for (const std::string_view name : split_text(names, ' ')) listing.at(name).has_stand_in = true;
}

}  // namespace avocet::importers

namespace avocet::converter {
namespace {

struct Format {
  std::string_view name;
  Model (*read)(const std::filesystem::path& file, const ImportOptions& options);
  importers::Listing (*operators)();
};

constexpr auto kFormats =
    std::to_array<Format>({{"darknet", importers::darknet::read, importers::darknet::list_operators},
                           {"onnx", importers::onnx::read, importers::onnx::list_operators},
                           {"paddle", importers::paddle::read, importers::paddle::list_operators},
                           {"paddle-api", nullptr, importers::paddle::list_calls}});

}  // namespace

Model import_model(const std::filesystem::path& source, const ImportOptions& options) {
  std::error_code error;
  if (!std::filesystem::exists(source, error)) {
    fail("cannot read {}: {}", source.string(), error ? error.message() : "No such file or directory");
  }
  return with_context(source.string(), [&] {
    std::optional<importers::Archive> archive;
    if (source.extension() == ".zip" || source.extension() == ".ZIP") archive.emplace(source);
    const importers::SourceFiles files = importers::find_source(archive ? archive->folder() : source);
    ImportOptions completed = options;
    if (completed.weights.empty()) completed.weights = files.weights;
    Model model = std::ranges::find(kFormats, files.format, &Format::name)->read(files.model, completed);
    model.source_format = files.format;
    return model;
  });
}

std::pair<std::string, Shape> parse_shape_option(std::string_view text) {
  const auto check = [&](bool condition) {
    if (!condition) throw Error(quote(text) + " is not a shape", "write NAME=1x3x224x224, with ? for an open size");
  };
  const size_t equals = text.rfind('=');
  check(equals != std::string_view::npos && equals > 0);
  const std::string_view sizes = text.substr(equals + 1);
  Shape shape;
  for (const std::string_view piece : importers::split_text(sizes, 'x')) {
    int64_t& size = shape.emplace_back(kOpen);
    if (piece == "?" || piece == "-1") continue;
    check(std::from_chars(piece.begin(), piece.end(), size).ptr == piece.end() && size > 0);
  }
  check(std::ssize(shape) == std::ranges::count(sizes, 'x') + 1);
  return {std::string(text.substr(0, equals)), shape};
}

std::vector<SupportedOperator> supported_operators() {
  std::vector<SupportedOperator> all;
  for (const Format& format : kFormats) {
    for (const auto& [name, row] : format.operators()) {
      all.push_back({std::string(format.name), std::string(name), row.acceleration != Acceleration::kFloat,
                     row.acceleration == Acceleration::kFpga, std::string(row.not_applicable), row.has_stand_in});
    }
  }
  return all;
}

}  // namespace avocet::converter
