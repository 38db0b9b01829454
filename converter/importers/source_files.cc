#include "converter/importers/source_files.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "converter/importers/attributes.h"
#include "converter/importers/paddle/metadata.h"

namespace avocet::importers {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormatsHint =
    "Avocet reads ONNX, Paddle, Paddle Lite and Darknet; most frameworks can export ONNX";

// A file is known by its extension or, if it has none, by its name.
struct Naming {
  std::string_view format;
  std::string_view model;
  std::string_view weights;
};

constexpr auto kNamings = std::to_array<Naming>({{"onnx", ".onnx", ""},
                                                 {"darknet", ".cfg", ".weights"},
                                                 {"paddle", ".pdmodel", ".pdiparams"},
                                                 {"paddle", "__model__", "__params__"},
                                                 {"paddle", "model", "params"},
                                                 {"paddle", ".nb", ""}});

struct Foreign {
  std::string_view what;
  std::string_view extensions;
  std::string_view signature = {};
  size_t offset = 0;
};

constexpr auto kForeign = std::to_array<Foreign>({{"a TensorFlow Lite model", ".tflite", "TFL3", 4},
                                                  {"a TensorFlow model", ".pb .pbtxt"},
                                                  {"a Keras model", ".h5 .keras", "\x89HDF"},
                                                  {"a Caffe model", ".prototxt .caffemodel"},
                                                  {"a PyTorch model", ".pt .pth .jit .torchscript"},
                                                  {"a file of weights without a graph", ".safetensors .pdparams"},
                                                  {"an MXNet model", ".params"},
                                                  {"an ncnn model", ".param"},
                                                  {"a Vitis AI model", ".xmodel"},
                                                  {"a model that is converted already", ".avm"},
                                                  {"a zip archive", ".zip", "PK\3\4"},
                                                  {"a compressed archive", ".gz .tgz", "\x1f\x8b"}});

std::string kind_of(const fs::path& file) {
  std::string kind = (file.has_extension() ? file.extension() : file.filename()).string();
  std::ranges::transform(kind, kind.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return kind;
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    // macOS leaves a hidden "._" twin beside each file that it copies.
    if (is_file(entry.path()) && !entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
  }
  if (error) fail("cannot list {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

void refuse_placeholder(const fs::path& path, std::string_view content) {
  const std::string name = quote(path.filename().string());
  if (content.empty()) throw Error(name + " is empty", "copy or download it again");
  if (content.starts_with("version https://git-lfs")) {
    throw Error(name + " is a Git LFS pointer, not the file itself", "run git lfs pull in its repository");
  }
  content.remove_prefix(std::min(content.find_first_not_of(" \r\n"), content.size()));
  if (content.starts_with("<!DOCTYPE") || content.starts_with("<!doctype") || content.starts_with("<html")) {
    throw Error(name + " is a web page, not the file itself", "download it again from its raw link");
  }
}

bool is_paddle3_program(const fs::path& file) {
  return kind_of(file) == ".json" && map_file(file).text().find("\"base_code\"") != std::string_view::npos;
}

void refuse_foreign(const fs::path& file, std::string_view content) {
  const std::string name = quote(file.filename().string());
  for (const Foreign& foreign : kForeign) {
    const bool is_signed = !foreign.signature.empty() && content.size() > foreign.offset &&
                           content.substr(foreign.offset).starts_with(foreign.signature);
    if (is_signed || has_word(foreign.extensions, kind_of(file))) {
      throw Error(fmt::format("{} is {}, which Avocet does not convert", name, foreign.what), kFormatsHint);
    }
  }
}

std::string listed(const std::vector<fs::path>& files) {
  std::string names;
  for (const fs::path& file : files) names += (names.empty() ? "" : ", ") + quote(file.filename().string());
  return names;
}

fs::path model_in(const fs::path& folder) {
  if (const auto config = paddle::find_edgeboard_config(folder)) return *config;
  const std::vector<fs::path> files = files_in(folder);
  std::vector<fs::path> models;
  for (const fs::path& file : files) {
    if (std::ranges::count(kNamings, kind_of(file), &Naming::model) > 0) models.push_back(file);
    // PaddleX ships a model in both of Paddle's forms.
    if (is_paddle3_program(file) && !namesake(file, ".pdmodel")) models.push_back(file);
  }
  if (models.size() == 1) return models[0];
  if (!models.empty()) throw Error("the folder holds several models: " + listed(models), "name one of them");
  for (const fs::path& file : files) {
    if (kind_of(file) == ".json") refuse_placeholder(file, map_file(file).text());
    refuse_foreign(file, "");
  }
  throw Error("the folder holds no .onnx, .pdmodel, Paddle 3 .json, __model__, .nb or .cfg file", kFormatsHint);
}

fs::path model_for_weights(const fs::path& weights, const Naming& naming) {
  if (const auto model = namesake(weights, naming.model)) return *model;
  if (const auto program = namesake(weights, ".json"); program && is_paddle3_program(*program)) return *program;
  const std::vector<fs::path> models = neighbours(weights, naming.model);
  if (models.size() == 1) return models[0];
  throw Error(fmt::format("it holds only weights, and no {} file beside it has its name", naming.model),
              fmt::format("name the {} file, and add --weights FILE", naming.model));
}

// For a file whose name says nothing. Protobuf writes fields in order: ONNX starts with a number, Paddle with a block.
std::string_view format_by_content(std::string_view content) {
  if (content.substr(0, 4096).find("[net]") != std::string_view::npos) return "darknet";
  if (content[0] == '\x08') return "onnx";
  if (content[0] == '\x0a') return "paddle";
  throw Error("it is not a model in a format that Avocet reads", kFormatsHint);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

SourceFiles find_source(const fs::path& source) {
  std::error_code ignored;
  const fs::path file = fs::is_directory(source, ignored) ? model_in(source) : source;
  const Bytes content = map_file(file);
  refuse_placeholder(file, content.text());
  if (is_paddle3_program(file) || paddle::is_edgeboard_config(file)) return {"paddle", file};
  const std::string kind = kind_of(file);
  for (const Naming& naming : kNamings) {
    if (kind == naming.weights) return {naming.format, model_for_weights(file, naming), file};
  }
  refuse_foreign(file, content.text());
  const auto* named = std::ranges::find(kNamings, kind, &Naming::model);
  return {named != kNamings.end() && kind != "model" ? named->format : format_by_content(content.text()), file};
}

Bytes read_source(const fs::path& path) {
  Bytes content = read_file(path);
  refuse_placeholder(path, content.text());
  return content;
}

std::optional<fs::path> namesake(const fs::path& model, std::string_view extension) {
  fs::path file = fs::path(model).replace_extension(extension);
  return is_file(file) ? std::optional(std::move(file)) : std::nullopt;
}

std::vector<fs::path> neighbours(const fs::path& file, std::string_view extension) {
  std::vector<fs::path> files = files_in(folder_of(file));
  std::erase_if(files, [&](const fs::path& each) { return kind_of(each) != extension; });
  return files;
}

fs::path file_within(const fs::path& folder, const fs::path& model, const std::string& name) {
  const auto real = [&](const fs::path& path) {
    std::error_code error;
    fs::path resolved = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path), error);
    if (error) fail("cannot read {}: {}", quote(name), error.message());
    return resolved;
  };
  const fs::path root = real(folder);
  const fs::path file = root / name;
  // A download cache links every file of a model into one store, so the model file's own real folder counts too.
  const bool stays = name.find('\0') == std::string::npos && is_inside(file.lexically_normal(), root) &&
                     (is_inside(real(file), root) || is_inside(real(file), real(model).parent_path()));
  if (!stays) fail("it names the file {}, which is outside its folder", quote(name));
  return file;
}

void refuse_damaged(std::string_view expected) {
  throw Error(fmt::format("it is truncated or corrupt, or is not {}", expected), "copy or download it again");
}

}  // namespace avocet::importers
