// Reads the YAML files that PaddleDetection, PaddleClas and PaddleOCR export or train with. Each lists the steps from
// an image to the model's input.
#include <yaml-cpp/yaml.h>

#include <charconv>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/files.h"
#include "converter/importers/attributes.h"
#include "converter/importers/paddle/metadata.h"
#include "converter/importers/source_files.h"
#include "vision/recipes.h"

namespace avocet::importers::paddle {
namespace {

namespace fs = std::filesystem;
using Numbers = std::vector<double>;

constexpr double kLargestSide = 16'384;

// A node that may be absent. Errors name the key and its line.
class Entry {
 public:
  Entry(std::optional<YAML::Node> node, std::string key) : node_(std::move(node)), key_(std::move(key)) {}

  explicit operator bool() const { return node_ && !node_->IsNull(); }
  const std::string& key() const { return key_; }

  Entry operator[](const std::string& key) const {
    if (!node_ || !node_->IsMap() || !(*node_)[key]) return {std::nullopt, key};
    return {(*node_)[key], key};
  }

  // The elements of a list, or the values of a map.
  std::vector<Entry> children() const {
    std::vector<Entry> entries;
    if (!node_) return entries;
    for (const auto& child : *node_) {
      entries.push_back(node_->IsMap() ? Entry(child.second, child.first.Scalar()) : Entry(YAML::Node(child), key_));
    }
    return entries;
  }

  std::string text(const std::string& fallback = "") const {
    if (!*this) return fallback;
    check(node_->IsScalar(), "text");
    return node_->Scalar();
  }

  bool flag(bool fallback) const {
    bool value = fallback;
    check(!*this || YAML::convert<bool>::decode(*node_, value), "true or false");
    return value;
  }

  // These tools evaluate a number as Python, and their files write "1./255.".
  double number(std::optional<double> fallback = {}) const {
    if (!*this && fallback) return *fallback;
    check(*this && node_->IsScalar(), "a number");
    std::string written = node_->Scalar();
    std::erase(written, ' ');
    const size_t slash = std::min(written.find('/'), written.size());
    const auto parse = [&](std::string_view part) {
      double value = 0;
      if (part.starts_with('+')) part.remove_prefix(1);
      check(!part.empty() && std::from_chars(part.begin(), part.end(), value).ptr == part.end(), "a number");
      return value;
    };
    const std::string_view whole = written;
    const double value = parse(whole.substr(0, slash)) / (slash < whole.size() ? parse(whole.substr(slash + 1)) : 1);
    check(std::isfinite(value), "finite");
    return value;
  }

  // One number stands for `count` equal ones.
  Numbers numbers(size_t count, std::optional<Numbers> fallback = {}) const {
    if (!*this && fallback) return *fallback;
    Numbers values;
    for (const Entry& child : children()) values.push_back(child.number());
    if (values.size() <= 1) values.assign(count, values.empty() ? number() : double(values[0]));
    check(values.size() == count, fmt::format("a list of {} numbers", count));
    return values;
  }

  std::vector<int64_t> sizes(size_t count) const {
    std::vector<int64_t> whole;
    for (const double size : numbers(count)) {
      check(size >= 1 && size <= kLargestSide && size == std::floor(size), "whole, and from 1 to 16384");
      whole.push_back(static_cast<int64_t>(size));
    }
    return whole;
  }

  int64_t size(int64_t fallback) const { return *this ? sizes(1)[0] : fallback; }

  // An empty element, "null" or "~" is a name like any other.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Entry& child : children()) all.push_back(child.text("null"));
    return all;
  }

  void check(bool condition, std::string_view expected) const {
    if (condition) return;
    if (!node_) fail("{} is missing", key_);
    fail("line {}: {} must be {}", node_->Mark().line + 1, key_, expected);
  }

 private:
  std::optional<YAML::Node> node_;
  std::string key_;
};

// Follows the steps, for as long as a recipe can do what they do.
class Steps {
 public:
  explicit Steps(Metadata& metadata) : metadata_(metadata) {}

  void follow(const Entry& list, const std::string& file) {
    for (const Entry& entry : list.children()) {
      // PaddleDetection writes "- {type: Resize, ...}", and the others "- Resize: {...}".
      const std::vector<Entry> fields = entry.children();
      entry.check(!fields.empty(), "a list of steps");
      const std::string name = entry["type"] ? entry["type"].text() : fields[0].key();
      if (apply(name, entry["type"] ? entry : fields[0])) continue;
      metadata_.notes.push_back(
          fmt::format("a recipe cannot do the step {} of {}, so it gives no preprocessing", quote(name), file));
      return;
    }
    if (short_side_ != 0) {
      metadata_.notes.push_back(
          fmt::format("{} resizes by the short side without a crop, so it gives no preprocessing", file));
      return;
    }
    if (is_approximate_) {
      metadata_.notes.push_back(fmt::format("the recipe's sizes and padding only approximate those of {}", file));
    }
    metadata_.preprocessing = recipe_;
  }

 private:
  bool apply(const std::string& name, const Entry& step) {
    if (has_word("DecodeImage Decode", name)) {
      const bool is_bgr = step["img_mode"].text() == "BGR" || !step["to_rgb"].flag(true);
      recipe_.color = is_bgr ? Color::kBgr : Color::kRgb;
    } else if (name == "Permute") {
      if (step["to_bgr"].flag(false)) swap_colors();
    } else if (has_word("NormalizeImage Normalize", name)) {
      normalise(step);
    } else if (name == "Resize") {
      return resize_for_detection(step);
    } else if (has_word("Pad PadStride LetterBoxResize", name)) {
      return pad(name, step);
    } else if (has_word("ResizeImage CropImage", name)) {
      return name == "CropImage" ? crop(step) : resize_for_classes(step);
    } else if (name == "DetResizeForTest") {
      resize_page(step);
    } else if (has_word("RecResizeImg ClsResizeImg", name)) {
      return resize_line(name, step);
    } else {
      return has_word("ToCHWImage KeepKeys", name) || name.ends_with("LabelEncode");
    }
    return true;
  }

  void swap_colors() {
    recipe_.color = recipe_.color == Color::kRgb ? Color::kBgr : Color::kRgb;
    std::ranges::reverse(recipe_.mean);
    std::ranges::reverse(recipe_.std);
  }

  // (pixel * scale - mean) / std.
  void normalise(const Entry& step) {
    const double scale = step["scale"].number(step["is_scale"].flag(true) ? 1.0 / 255 : 1);
    step["scale"].check(scale > 0, "above zero");
    const bool only_scales = step["norm_type"].text() == "none";
    const size_t channels = step["mean"].children().size() == 1 ? 1 : 3;
    const Numbers mean = only_scales ? Numbers(3, 0) : step["mean"].numbers(channels, Numbers{0.485, 0.456, 0.406});
    const Numbers std = only_scales ? Numbers(3, 1) : step["std"].numbers(channels, Numbers{0.229, 0.224, 0.225});
    const auto in_levels = [&](const Numbers& values) {
      std::vector<float> levels;
      for (const double value : values) levels.push_back(static_cast<float>(value / scale));
      return levels;
    };
    recipe_.mean = in_levels(mean);
    recipe_.std = in_levels(std);
    is_normalised_ = true;
  }

  void set_size(int64_t height, int64_t width) {
    recipe_.height = height;
    recipe_.width = width;
  }

  // By OpenCV's number or by name.
  bool set_filter(const std::string& name, bool is_pillow) {
    if (has_word("0 nearest", name)) {
      recipe_.filter = Filter::kNearest;
    } else if (has_word("1 bilinear linear", name)) {
      recipe_.filter = is_pillow ? Filter::kSmoothLinear : Filter::kLinear;
    } else if (has_word("2 bicubic cubic", name)) {
      recipe_.filter = is_pillow ? Filter::kSmoothCubic : Filter::kCubic;
    } else if (has_word("3 area box", name)) {
      recipe_.filter = Filter::kArea;
    } else {
      return false;
    }
    return true;
  }

  // Before PaddleDetection 2, a max_size meant that the aspect ratio is kept.
  bool resize_for_detection(const Entry& step) {
    std::vector<int64_t> target = step["target_size"].sizes(2);
    const bool has_limit = step["max_size"].number(0) > 0;
    if (has_limit) target[1] = step["max_size"].size(0);
    set_size(target[0], target[1]);
    if (step["keep_ratio"].flag(has_limit)) {
      recipe_.resize = ResizeMode::kLetterbox;
      recipe_.align = Alignment::kTopLeft;
      is_approximate_ = true;
      pad_with_mean();
    }
    return set_filter(step["interp"].text("1"), !step["use_cv2"].flag(true));
  }

  // Zeros after normalising are the mean before it.
  void pad_with_mean() {
    const double sum = std::accumulate(recipe_.mean.begin(), recipe_.mean.end(), 0.0);
    recipe_.pad = std::lround(std::clamp(sum / static_cast<double>(recipe_.mean.size()), 0.0, 255.0));
  }

  bool pad(const std::string& name, const Entry& step) {
    const bool keeps_ratio = recipe_.resize == ResizeMode::kLetterbox;
    if (name == "LetterBoxResize") {
      const std::vector<int64_t> target = step["target_size"].sizes(2);
      set_size(target[0], target[1]);
      recipe_.resize = ResizeMode::kLetterbox;
      recipe_.filter = Filter::kArea;
      recipe_.pad = 128;
      return true;
    }
    if (name == "Pad") {
      const std::vector<int64_t> size = step["size"].sizes(2);
      const Numbers fill = step["fill_value"].numbers(3, Numbers(3, 114));
      if (size != std::vector{recipe_.height, recipe_.width}) return false;
      recipe_.pad = std::lround(std::clamp(fill[0], 0.0, 255.0));
      is_approximate_ = keeps_ratio && size[0] != size[1];
      return !is_normalised_ && fill[0] == fill[1] && fill[0] == fill[2];
    }
    const int64_t stride = step["stride"].number(0) > 0 ? step["stride"].size(1) : 1;
    if (recipe_.width == 0) {
      // The image keeps its size.
      recipe_.resize = ResizeMode::kLetterbox;
      recipe_.align = Alignment::kTopLeft;
      recipe_.size_multiple = stride;
    } else if (keeps_ratio) {
      set_size(round_up(recipe_.height, stride), round_up(recipe_.width, stride));
    }
    if (is_normalised_ && recipe_.resize == ResizeMode::kLetterbox) pad_with_mean();
    return recipe_.height % stride == 0 && recipe_.width % stride == 0;
  }

  bool resize_for_classes(const Entry& step) {
    short_side_ = step["resize_short"].size(0);
    if (short_side_ == 0) {
      const std::vector<int64_t> size = step["size"].sizes(2);
      set_size(size[1], size[0]);
    }
    return set_filter(step["interpolation"].text("bilinear"), step["backend"].text() == "pil");
  }

  bool crop(const Entry& step) {
    const std::vector<int64_t> size = step["size"].sizes(2);
    if (short_side_ == 0) return size == std::vector{recipe_.width, recipe_.height};
    set_size(size[1], size[0]);
    recipe_.resize = ResizeMode::kCenterCrop;
    recipe_.crop_fraction = static_cast<float>(size[0]) / static_cast<float>(std::exchange(short_side_, 0));
    return size[0] == size[1] && recipe_.crop_fraction <= 1;
  }

  // PaddleOCR's predictors take resize_long as a limit, and round the sides to multiples of 32.
  void resize_page(const Entry& step) {
    if (step["image_shape"]) {
      const std::vector<int64_t> size = step["image_shape"].sizes(2);
      return set_size(size[0], size[1]);
    }
    recipe_.size_multiple = 32;
    is_approximate_ = step["limit_side_len"] && step["limit_type"].text("min") == "min";
    recipe_.max_side = is_approximate_ ? 4000 : step["limit_side_len"].size(step["resize_long"].size(960));
  }

  // A line of text keeps its aspect ratio, and is scaled to run from -1 to 1.
  bool resize_line(const std::string& name, const Entry& step) {
    const std::vector<int64_t> shape = step["image_shape"].sizes(3);
    const bool has_fixed_width = name == "ClsResizeImg";
    set_size(shape[1], has_fixed_width ? shape[2] : 0);
    recipe_.resize = ResizeMode::kLetterbox;
    recipe_.align = Alignment::kTopLeft;
    if (!has_fixed_width) recipe_.max_side = 3200;
    recipe_.mean = recipe_.std = {127.5F};
    pad_with_mean();
    is_approximate_ = true;
    return shape[0] == 3;
  }

  Metadata& metadata_;
  Preprocessing recipe_{.mean = {0}, .std = {1}, .filter = Filter::kLinear};
  int64_t short_side_ = 0;  // until a crop follows
  bool is_normalised_ = false;
  bool is_approximate_ = false;
};

// The paths in these files are from the tool's own folder, so only the file's name counts.
std::vector<std::string> labels_in(const Entry& path, const fs::path& file) {
  const fs::path name = fs::path(path.text()).filename();
  std::error_code ignored;
  if (name.empty() || !fs::is_regular_file(file.parent_path() / name, ignored)) return {};
  return vision::read_labels(file_within(file.parent_path(), file, name));
}

void read_detection(const Entry& root, Metadata& metadata) {
  const bool finds_points = has_word("HRNet HigherHRNet", root["arch"].text());
  metadata.task = finds_points ? Task::kRaw : Task::kDetect;
  metadata.labels = root["label_list"].names();
  if (root["draw_threshold"]) metadata.parameters["threshold"] = {root["draw_threshold"].number()};
  if (const Entry iou = root["NMS"]["nms_threshold"]) metadata.parameters["iou"] = {iou.number()};
  for (const Entry& stride : root["fpn_stride"].children()) metadata.parameters["strides"].push_back(stride.number());
}

void read_classes(const Entry& settings, const fs::path& file, Metadata& metadata) {
  metadata.task = Task::kClassify;
  if (settings["topk"]) metadata.parameters["top"] = {settings["topk"].number()};
  metadata.labels = settings["label_list"].names();
  if (!metadata.labels.empty()) return;
  // Each line is an index, a space and a name.
  for (const std::string& line : labels_in(settings["class_id_map_file"], file)) {
    if (line.empty()) continue;
    const size_t space = std::min(line.find_first_of(" \t"), line.size());
    require(line.substr(0, space) == std::to_string(metadata.labels.size()),
            "the line {} of its labels must start with {}", quote(line), metadata.labels.size());
    metadata.labels.push_back(line.substr(std::min(line.find_first_not_of(" \t", space), line.size())));
  }
}

// The first class is CTC's blank. The last is a space, unless a training file turns that off.
void read_characters(const Entry& root, const fs::path& file, Metadata& metadata) {
  std::vector<std::string>& labels = metadata.labels;
  for (const Entry& character : root["PostProcess"]["character_dict"].children()) labels.push_back(character.text("~"));
  if (labels.empty()) labels = labels_in(root["Global"]["character_dict_path"], file);
  if (labels.empty()) return;
  std::ranges::replace(labels, "", " ");
  labels.insert(labels.begin(), "blank");
  if (root["Global"]["use_space_char"].flag(true)) labels.emplace_back(" ");
}

void read_results(const Entry& root, const fs::path& file, Metadata& metadata) {
  metadata.task = Task::kRaw;
  const Entry settings = root["Infer"]["PostProcess"] ? root["Infer"]["PostProcess"] : root["PostProcess"];
  const std::string name = settings["name"].text();
  if (name == "CTCLabelDecode") return read_characters(root, file, metadata);
  if (name == "ClsPostProcess") return read_classes(settings["label_list"] ? settings : root["Global"], file, metadata);
  for (const char* kind : {"Topk", "MultiLabelThreshOutput"}) {
    if (name == kind || settings[kind]) return read_classes(name == kind ? settings : settings[kind], file, metadata);
  }
}

std::optional<Metadata> read_file(const fs::path& file) {
  require(map_file(file).size() <= kMaxMetadataBytes, "it is larger than {} MiB", kMaxMetadataBytes >> 20);
  std::string text(read_source(file).text());
  // yaml-cpp does not take a carriage return alone as the end of a line.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  try {
    const Entry root(YAML::Load(text), "the file");
    for (const Entry& steps : {root["Preprocess"], root["PreProcess"]["transform_ops"], root["Infer"]["transforms"],
                               root["Eval"]["dataset"]["transforms"]}) {
      if (!steps) continue;
      Metadata metadata;
      steps.check(!steps.children().empty(), "a list of steps");
      Steps(metadata).follow(steps, file.filename().string());
      if (steps.key() == "Preprocess") {
        read_detection(root, metadata);
      } else {
        read_results(root, file, metadata);
      }
      return metadata;
    }
    return std::nullopt;
  } catch (const YAML::Exception& error) {
    fail("line {}: {}", error.mark.line + 1, quote(error.msg));
  }
}

}  // namespace

std::optional<Metadata> find_yaml_metadata(const fs::path& model) {
  std::vector<fs::path> files = neighbours(model, ".yml");
  std::ranges::copy(neighbours(model, ".yaml"), std::back_inserter(files));
  for (const fs::path& stem : {model.stem(), fs::path("infer_cfg"), fs::path("inference")}) {
    const auto found = std::ranges::find(files, stem, &fs::path::stem);
    if (found != files.end()) return with_context(found->filename().string(), [&] { return read_file(*found); });
  }
  // A file of another name may be anything, and counts only if it is the one that describes a model.
  std::vector<Metadata> found;
  for (const fs::path& file : files) {
    const Bytes content = map_file(file);
    if (content.text().find("NormalizeImage") == std::string::npos &&
        content.text().find("ResizeImg") == std::string::npos)
      continue;
    auto metadata = with_context(file.filename().string(), [&] { return read_file(file); });
    if (metadata) found.push_back(std::move(*metadata));
  }
  if (found.size() > 1) return Metadata{.notes = {"several YAML files describe models; name this one's inference.yml"}};
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

}  // namespace avocet::importers::paddle
