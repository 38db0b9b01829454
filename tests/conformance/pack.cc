#include <zip.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "tests/conformance/case.h"

namespace avocet::conformance {
namespace {

using Json = nlohmann::json;

Bytes read_member(zip_t* archive, const char* name) {
  zip_stat_t entry;
  require(zip_stat(archive, name, 0, &entry) == 0, "it has no {}", name);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(archive, name, 0), zip_fclose);
  Bytes bytes = Bytes::allocate(entry.size);
  require(file && zip_fread(file.get(), bytes.data(), bytes.size()) == static_cast<zip_int64_t>(bytes.size()),
          "its {} is damaged", name);
  return bytes;
}

Bytes stored(const Bytes& data, const Json& place) { return data.slice(place.at(0), place.at(1)); }

Tensor read_tensor(const Bytes& data, const Json& json) {
  const auto& names = enum_names<DType>();
  const auto found = std::ranges::find(names, json.at("type").get<std::string>());
  require(found != names.end(), "it holds a tensor of the type {}", json.at("type").dump());
  return {{static_cast<DType>(found - names.begin()), json.at("shape")}, stored(data, json.at("data"))};
}

Run read_run(const Bytes& data, const Json& json) {
  Run run;
  for (const auto& [name, input] : json.at("inputs").items()) run.inputs[name] = read_tensor(data, input);
  for (const Json& output : json.at("outputs")) {
    run.outputs.push_back(output.is_null() ? Expected{}
                                           : Expected{read_tensor(data, output), output.contains("random")});
  }
  return run;
}

}  // namespace

std::vector<Case> read_pack(const std::filesystem::path& path) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr),
                                                               zip_discard);
  require(archive != nullptr, "cannot open {}", path.string());
  const Bytes data = read_member(archive.get(), "data.bin");
  std::vector<Case> cases;
  for (const Json& json : Json::parse(read_member(archive.get(), "cases.json").text())) {
    Case& added = cases.emplace_back(Case{.name = json.at("name"),
                                          .rows = json.at("rows"),
                                          .source = json.at("source"),
                                          .tolerance = {json.at("rtol"), json.at("atol"), json.at("steps")},
                                          .refusal = json.at("refusal")});
    for (const Json& file : json.at("files")) added.files.emplace_back(file.at(0), stored(data, file.at(1)));
    for (const Json& run : json.at("runs")) added.runs.push_back(read_run(data, run));
  }
  return cases;
}

}  // namespace avocet::conformance
