// Reads the config.json of EdgeBoard's model folder.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "converter/importers/paddle/metadata.h"
#include "converter/importers/source_files.h"
#include "vision/recipes.h"

namespace avocet::importers::paddle {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::string upper_case(std::string text) {
  std::erase(text, ' ');
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return text;
}

class Config {
 public:
  explicit Config(const fs::path& file) : file_(fs::absolute(file).lexically_normal()), root_(file_.parent_path()) {
    if (root_.filename() == "config") root_ = root_.parent_path();
    try {
      json_ = Json::parse(map_file(file).text(), nullptr, true, true);
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      fail("it is not valid JSON: {}", quote(message.substr(message.find(']') + 2)));
    }
    require(json_.is_object(), "it must be a JSON object");
  }

  fs::path program() const {
    const std::string name = text("model_file_name");
    if (!name.empty()) return named_file(name);
    for (const fs::path& folder : folders()) {
      for (const char* usual : {"__model__", "model", "model.pdmodel", "inference.pdmodel", "model.nb"}) {
        if (fs::is_regular_file(folder / usual))
          return file_within(root_, file_, (folder / usual).lexically_relative(root_));
      }
    }
    fail("model_dir is {}, which holds no model", quote(text("model_dir")));
  }

  fs::path weights() const {
    const std::string name = text("params_file_name");
    return name.empty() ? fs::path() : named_file(name);
  }

  Metadata metadata() const {
    Metadata metadata;
    if (const std::string labels = text("labels_file_name"); !labels.empty()) {
      metadata.labels = vision::read_labels(named_file(labels));
    }
    const std::string network = upper_case(text("network_type"));
    for (const char* detector : {"YOLO", "SSD", "DET"}) {
      if (network.find(detector) != std::string::npos) metadata.task = Task::kDetect;
    }
    if (json_.contains("threshold")) metadata.parameters["threshold"] = numbers("threshold", 1);

    const std::string format = upper_case(text("format"));
    require(format.empty() || format == "RGB" || format == "BGR", "format is {}, and must be RGB or BGR",
            quote(format));
    if (format.empty() || (!json_.contains("mean") && !json_.contains("scale"))) {
      metadata.notes.emplace_back("config.json lacks format, or mean and scale, so it gives no preprocessing");
      return metadata;
    }
    Preprocessing& steps = metadata.preprocessing.emplace();
    steps.color = format == "RGB" ? Color::kRgb : Color::kBgr;
    steps.filter = Filter::kLinear;
    steps.width = side("input_width");
    steps.height = side("input_height");
    for (const double mean : json_.contains("mean") ? numbers("mean", 3) : std::vector{0.0}) {
      steps.mean.push_back(static_cast<float>(mean));
    }
    for (const double scale : json_.contains("scale") ? numbers("scale", 3) : std::vector{1.0}) {
      require(scale > 0, "scale must be above zero");
      steps.std.push_back(static_cast<float>(1 / scale));
    }
    return metadata;
  }

 private:
  std::string text(const char* key) const {
    if (!json_.contains(key) || json_[key].is_null()) return "";
    require(json_[key].is_string(), "{} must be text in quotes", key);
    std::string value = json_[key];
    std::ranges::replace(value, '\\', '/');
    return value;
  }

  // One number, or a list of `count`.
  std::vector<double> numbers(const char* key, size_t count) const {
    const Json& value = json_[key];
    if (value.is_number()) return {value.get<double>()};
    require(value.is_array() && (value.size() == 1 || value.size() == count) &&
                std::ranges::all_of(value, &Json::is_number),
            "{} must be a number{}", key, count > 1 ? fmt::format(", or a list of {}", count) : "");
    return value;
  }

  int64_t side(const char* key) const {
    if (!json_.contains(key)) return 0;
    const double size = numbers(key, 1)[0];
    require(size >= 1 && size <= INT32_MAX && size == std::floor(size), "{} must be a positive whole number", key);
    return static_cast<int64_t>(size);
  }

  // Where its files may be. model_dir was often a path on the board, of which only the last part still holds.
  std::vector<fs::path> folders() const {
    const fs::path stated = (fs::path(text("model_dir")) / "").parent_path();
    std::vector<fs::path> folders = {file_.parent_path() / stated, root_ / stated, root_ / stated.filename(),
                                     file_.parent_path(),          root_,          root_ / "model"};
    for (fs::path& folder : folders) folder = folder.lexically_normal();
    std::erase_if(folders, [&](const fs::path& folder) { return *folder.lexically_relative(root_).begin() == ".."; });
    return folders;
  }

  fs::path named_file(const std::string& name) const {
    for (const fs::path& relative : {fs::path(name).relative_path(), fs::path(name).filename()}) {
      for (const fs::path& folder : folders()) {
        std::error_code ignored;
        const fs::path file = (folder / relative).lexically_normal();
        if (fs::is_regular_file(file, ignored)) return file_within(root_, file_, file.lexically_relative(root_));
      }
    }
    throw Error(fmt::format("it names the file {}, which is not in its folder", quote(name)),
                "copy the whole model folder, or correct the name");
  }

  fs::path file_;
  fs::path root_;
  Json json_;
};

EdgeBoardModel read_model(const fs::path& file) {
  return with_context(file.filename().string(), [&] {
    const Config config(file);
    return EdgeBoardModel{config.program(), config.weights(), config.metadata()};
  });
}

bool names_program(const fs::path& config, const fs::path& program) {
  try {
    std::error_code ignored;
    return fs::equivalent(Config(config).program(), program, ignored);
  } catch (const Error&) {
    // A damaged file that mentions the program is reported, and another model's is not.
    return map_file(config).text().find('"' + program.filename().string() + '"') != std::string_view::npos;
  }
}

}  // namespace

bool is_edgeboard_config(const fs::path& file) {
  std::error_code ignored;
  if (file.extension() != ".json" || !fs::is_regular_file(file, ignored)) return false;
  const Bytes content = map_file(file);
  const auto has = [&](std::string_view key) { return content.text().find(key) != std::string_view::npos; };
  return content.size() <= kMaxMetadataBytes &&
         (has("\"model_file_name\"") || (has("\"model_dir\"") && has("\"input_")));
}

std::optional<fs::path> find_edgeboard_config(const fs::path& folder) {
  for (const char* name : {"config.json", "config/config.json"}) {
    if (is_edgeboard_config(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::optional<EdgeBoardModel> find_edgeboard_model(const fs::path& file) {
  if (is_edgeboard_config(file)) return read_model(file);
  const fs::path folder = fs::absolute(file).parent_path();
  std::error_code error;
  if (fs::file_size(folder / "config.json", error) == 0) read_source(folder / "config.json");  // which refuses it
  for (const fs::path& each : {folder, folder.parent_path()}) {
    const std::optional<fs::path> config = find_edgeboard_config(each);
    if (config && names_program(*config, file)) return read_model(*config);
  }
  return std::nullopt;
}

}  // namespace avocet::importers::paddle
