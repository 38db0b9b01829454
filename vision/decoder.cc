#include "vision/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "vision/decoder_kind.h"

namespace avocet::vision {
namespace {

// Bounds the time that suppression takes under a threshold of zero.
constexpr int64_t kMaxCandidatesPerClass = 30'000;

std::span<const float> only_vector(const DecoderInput& input) {
  const Tensor& tensor = input.outputs.front().tensor;
  expect_outputs(input.outputs.size() == 1 && tensor.size() > 0 &&
                     (tensor.size() == 1 || std::ranges::count(tensor.shape(), tensor.size()) == 1),
                 input, "one vector");
  return tensor.elements<const float>();
}

Decoded classify(const DecoderInput& input) {
  const std::span<const float> raw = only_vector(input);
  std::vector<float> scores(raw.begin(), raw.end());
  if (input.flag("softmax")) softmax(scores);
  std::vector<int64_t> order;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    require(!std::isnan(scores[i]), "the model gave a score that is not a number");
    if (input.threshold == 0 || scores[i] >= input.threshold) order.push_back(i);
  }
  const auto end = order.begin() + std::min(std::ssize(order), static_cast<ptrdiff_t>(input.number("top")));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  Decoded decoded{.class_count = std::ssize(scores)};
  for (auto it = order.begin(); it != end; ++it) decoded.result.classes.push_back({.index = *it, .score = scores[*it]});
  return decoded;
}

Decoded embed(const DecoderInput& input) {
  const std::span<const float> raw = only_vector(input);
  const double length = std::sqrt(std::inner_product(raw.begin(), raw.end(), raw.begin(), 0.0));
  const double divisor = input.flag("unit_length") && length > 0 ? length : 1;
  Decoded decoded;
  for (const float element : raw) decoded.result.embedding.push_back(static_cast<float>(element / divisor));
  return decoded;
}

Decoded pass_through(const DecoderInput& input) {
  return {.result = {.outputs = {input.outputs.begin(), input.outputs.end()}}};
}

const DecoderKind& kind_named(std::string_view name) {
  std::vector<std::string> names;
  for (const DecoderKind& kind : decoder_kinds()) names.push_back(kind.name);
  return decoder_kinds()[with_context("decoder", [&] { return index_of_name(names, name); })];
}

const DecoderKind& kind_for(const Recipe& recipe) {
  const std::vector<std::string> names = decoder_names(recipe.task);
  if (names.empty()) {
    throw Error(fmt::format("this release has no decoder for the task {}", name_of(recipe.task)),
                "use --task raw to get the model's outputs as they are");
  }
  const std::string& name = recipe.decoding.decoder;
  if (name.empty() ? names.size() > 1 : std::ranges::count(names, name) == 0) {
    throw Error(fmt::format("the task {} needs one of the decoders {}", name_of(recipe.task), fmt::join(names, ", ")),
                "name it with --decoder; docs/recipes.md says which outputs each one reads");
  }
  return kind_named(name.empty() ? names.front() : name);
}

void check_parameter(const Parameter& parameter, const std::vector<double>& values) {
  using enum ParameterKind;
  const bool is_list = parameter.kind == kNumbers || parameter.kind == kIntegers;
  require(is_list ? !values.empty() : values.size() == 1, "{} takes {}", parameter.name,
          is_list ? "a list that is not empty" : "one value");
  for (const double value : values) {
    require(parameter.kind != kSwitch || value == 0 || value == 1, "{} is true or false", parameter.name);
    require(value >= parameter.least && value <= parameter.most, "{} has {}, and takes values from {} to {}",
            parameter.name, value, parameter.least, parameter.most);
    require(parameter.kind == kNumber || parameter.kind == kNumbers || value == std::floor(value),
            "{} has {}, and takes whole numbers", parameter.name, value);
  }
}

void complete_parameters(const DecoderKind& kind, Decoding& decoding) {
  std::vector<std::string> names;
  for (const Parameter& parameter : kind.parameters) {
    names.push_back(parameter.name);
    if (parameter.fallback.empty() && !decoding.parameters.contains(parameter.name)) {
      throw Error(fmt::format("the decoder {} needs the parameter {}", kind.name, parameter.name),
                  fmt::format("give --parameter {}=VALUE, or put it under [decoding] in a --recipe file; "
                              "docs/recipes.md says what it means",
                              parameter.name));
    }
    check_parameter(parameter, decoding.parameters.try_emplace(parameter.name, parameter.fallback).first->second);
  }
  for (const auto& [name, values] : decoding.parameters) {
    require(std::ranges::count(names, name) != 0, "the decoder {} has no parameter {}; it has: {}", kind.name,
            quote(name), fmt::join(names, ", "));
  }
}

Tensor as_float(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  std::vector<double> values = tensor.to_doubles();
  if (const auto& quantization = tensor.type().quantization) {
    require(quantization->is_per_tensor(), "an output with a scale for each channel cannot be decoded");
    for (double& value : values) value = (value - quantization->zero_point()) * quantization->scale();
  }
  return Tensor::from_doubles({.shape = tensor.shape()}, values);
}

// Each class is suppressed by itself.
std::vector<Detection> best_of(std::vector<Detection> candidates, const DecoderInput& input) {
  std::map<int64_t, std::vector<ScoredBox>> by_class;
  for (int64_t i = 0; i < std::ssize(candidates); ++i) {
    const Detection& candidate = candidates[i];
    const Box& box = candidate.box;
    if (std::isfinite(box.x1 + box.y1 + box.x2 + box.y2))
      by_class[candidate.index].push_back({box, candidate.score, i});
  }
  const Suppression options{.iou_threshold = static_cast<float>(input.number("iou")),
                            .max_candidates = kMaxCandidatesPerClass,
                            .max_kept = static_cast<int64_t>(input.number("max_detections"))};
  std::vector<Detection> kept;
  for (auto& [index, boxes] : by_class) {
    for (const ScoredBox& box : suppress(std::move(boxes), options)) kept.push_back(std::move(candidates[box.id]));
  }
  std::ranges::stable_sort(kept, std::greater<>(), &Detection::score);
  if (std::ssize(kept) > options.max_kept) kept.resize(options.max_kept);
  return kept;
}

void move_to_source(std::vector<Detection>& detections, const Framing& framing) {
  const auto corner = [&](float x, float y) {
    const Point point = framing.to_source({x, y});
    return Point{std::clamp(point.x, 0.0F, static_cast<float>(framing.source.width)),
                 std::clamp(point.y, 0.0F, static_cast<float>(framing.source.height))};
  };
  for (Detection& detection : detections) {
    const Point first = corner(detection.box.x1, detection.box.y1);
    const Point second = corner(detection.box.x2, detection.box.y2);
    detection.box = {first.x, first.y, second.x, second.y};
    for (Point& point : detection.keypoints) point = framing.to_source(point);
  }
  std::erase_if(detections, [](const Detection& d) { return d.box.x2 <= d.box.x1 || d.box.y2 <= d.box.y1; });
}

}  // namespace

const std::vector<DecoderKind>& decoder_kinds() {
  static const std::vector<DecoderKind> kinds = [] {
    using enum ParameterKind;
    std::vector<DecoderKind> all = detector_kinds();
    all.push_back({"classify",
                   Task::kClassify,
                   classify,
                   {{"threshold", kNumber, {0}}, {"top", kInteger, {5}, 1, 1e6}, {"softmax", kSwitch, {1}}}});
    all.push_back({"embed", Task::kEmbed, embed, {{"unit_length", kSwitch, {0}}}});
    all.push_back({"raw", Task::kRaw, pass_through, {}});
    return all;
  }();
  return kinds;
}

std::vector<std::string> decoder_names(Task task) {
  std::vector<std::string> names;
  for (const DecoderKind& kind : decoder_kinds()) {
    if (kind.task == task) names.push_back(kind.name);
  }
  return names;
}

Task task_of_decoder(std::string_view name) { return kind_named(name).task; }

void expect_outputs(bool condition, const DecoderInput& input, std::string_view what) {
  if (condition) return;
  std::vector<std::string> given;
  for (const NamedTensor& output : input.outputs) {
    given.push_back(fmt::format("{} {}", quote(output.name), to_string(output.tensor.shape())));
  }
  throw Error(fmt::format("the decoder {} expects {}, but for an input of {}x{} the model gives {}",
                          input.decoding.decoder, what, input.size.width, input.size.height, fmt::join(given, ", ")),
              "docs/recipes.md says what each decoder reads; `outputs` under [decoding] picks and orders the outputs");
}

// A score by itself is weighed against zero, which makes this the logistic function.
void softmax(std::span<float> scores) {
  const float largest = scores.size() == 1 ? std::max(scores[0], 0.0F) : std::ranges::max(scores);
  double sum = scores.size() == 1 ? std::exp(-largest) : 0;
  for (float& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (float& score : scores) score = static_cast<float>(score / sum);
}

Decoder::Decoder(const Recipe& recipe, const Graph& graph)
    : kind_(&kind_for(recipe)), decoding_(recipe.decoding), labels_(recipe.labels) {
  decoding_.decoder = kind_->name;
  complete_parameters(*kind_, decoding_);
  std::vector<std::string> all;
  all.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) all.push_back(port.name);
  names_ = decoding_.outputs.empty() ? all : decoding_.outputs;
  require(!names_.empty(), "the model has no outputs");
  for (const std::string& name : names_) {
    ports_.push_back(with_context("outputs", [&] { return index_of_name(all, name); }));
  }
}

std::vector<NamedTensor> Decoder::select(std::span<const Tensor> outputs) const {
  std::vector<NamedTensor> named;
  named.reserve(ports_.size());
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Tensor& tensor = outputs[ports_[i]];
    named.push_back({names_[i], kind_->task == Task::kRaw ? tensor : as_float(tensor)});
  }
  return named;
}

std::optional<int64_t> Decoder::count_classes(std::span<const Tensor> outputs, Size input) const {
  return kind_->decode({.outputs = select(outputs), .decoding = decoding_, .size = input, .threshold = 1}).class_count;
}

ImageResult Decoder::decode(std::span<const Tensor> outputs, const Framing& framing,
                            std::optional<float> threshold) const {
  if (threshold && !(*threshold >= 0 && *threshold <= 1)) {
    throw InvalidInput(fmt::format("the threshold is {}, and must be from 0 to 1", *threshold));
  }
  const std::vector<NamedTensor> named = select(outputs);
  DecoderInput input{.outputs = named, .decoding = decoding_, .size = framing.input};
  if (decoding_.parameters.contains("threshold")) {
    input.threshold = threshold.value_or(static_cast<float>(input.number("threshold")));
  }
  ImageResult result = kind_->decode(input).result;
  result.task = kind_->task;
  result.size = framing.source;
  if (!result.detections.empty()) {
    result.detections = best_of(std::move(result.detections), input);
    move_to_source(result.detections, framing);
  }
  for (Class& found : result.classes) found.label = label_of(found.index);
  for (Detection& found : result.detections) found.label = label_of(found.index);
  return result;
}

std::string Decoder::label_of(int64_t index) const {
  return index < std::ssize(labels_) && !labels_[index].empty() ? labels_[index] : std::to_string(index);
}

}  // namespace avocet::vision
