#include "vision/preprocessor.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "graph/builder.h"
#include "vision/filters.h"
#include "vision/resample.h"

namespace avocet::vision {
namespace {

constexpr int kLevels = 256;
constexpr int64_t kMaxInputSide = 16'384;
// A JPEG decoded at a reduced scale is only box-filtered, so it keeps this much more detail than the model sees.
constexpr double kSpareDetail = 1.5;

int channels_of(Color color) { return color == Color::kGray ? 1 : 3; }

Shape image_shape(const Preprocessing& recipe, int64_t height, int64_t width) {
  const int64_t channels = channels_of(recipe.color);
  return recipe.layout == ImageLayout::kNchw ? Shape{1, channels, height, width} : Shape{1, height, width, channels};
}

int whole(double length) { return std::max(1, static_cast<int>(std::lround(length))); }

// For a model with open sizes: how much to scale the picture.
double open_scale(const Preprocessing& recipe, Size source) {
  const double width = source.width;
  const double height = source.height;
  if (recipe.width != 0) return recipe.width / width;
  if (recipe.height != 0) return recipe.height / height;
  return std::min(1.0, recipe.max_side / std::max(width, height));
}

int open_side(const Preprocessing& recipe, double length) {
  const int64_t multiple = recipe.size_multiple;
  const int64_t steps =
      recipe.resize == ResizeMode::kLetterbox ? ceil_div<int64_t>(whole(length), multiple) : whole(length / multiple);
  return static_cast<int>(std::min(steps, recipe.max_side / multiple) * multiple);
}

void check_values(const Preprocessing& recipe) {
  const size_t channels = channels_of(recipe.color);
  require(recipe.mean.size() == channels && recipe.std.size() == channels,
          "mean and std need {} values each for {}, and have {} and {}", channels, name_of(recipe.color),
          recipe.mean.size(), recipe.std.size());
  for (size_t c = 0; c < channels; ++c) {
    require(std::isfinite(recipe.mean[c]), "mean must be finite");
    require(std::isfinite(recipe.std[c]) && recipe.std[c] > 0, "std must be above zero, and is {}", recipe.std[c]);
  }
  const auto within = [](std::string_view name, double value, double least, double most) {
    require(value >= least && value <= most, "{} is {:g}, and must be from {:g} to {:g}", name, value, least, most);
  };
  within("width", recipe.width, 0, kMaxInputSide);
  within("height", recipe.height, 0, kMaxInputSide);
  within("size_multiple", recipe.size_multiple, 1, kMaxInputSide);
  within("max_side", recipe.max_side, recipe.size_multiple, kMaxInputSide);
  within("pad", recipe.pad, 0, kLevels - 1);
  within("crop_fraction", recipe.crop_fraction, 0.1, 1);
}

Tensor quantized(const Tensor& table, DType dtype, const Quantization& quantization) {
  const OutputRange range = dtype == DType::kInt8 ? OutputRange{quantization.zero_point(), INT8_MIN, INT8_MAX}
                                                  : OutputRange{quantization.zero_point(), 0, UINT8_MAX};
  std::vector<int64_t> entries;
  for (const float real : table.elements<float>()) entries.push_back(quantize(real, quantization.scale(), range));
  return Tensor::from_integers({.dtype = dtype, .shape = table.shape()}, entries);
}

bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

Tensor make_table(const Preprocessing& recipe, const TensorType& input) {
  std::vector<float> entries;
  for (size_t c = 0; c < recipe.mean.size(); ++c) {
    for (int pixel = 0; pixel < kLevels; ++pixel) {
      entries.push_back((static_cast<float>(pixel) - recipe.mean[c]) / recipe.std[c]);
    }
  }
  Tensor table = Tensor::of<float>({std::ssize(recipe.mean), kLevels}, entries);
  if (input.dtype == DType::kFloat32) return table;
  require(is_byte(input.dtype) && (!input.quantization || input.quantization->is_per_tensor()),
          "an image can feed a float32, int8 or uint8 input, and {} is {}", quote(recipe.input), to_string(input));
  return quantized(table, input.dtype, input.quantization.value_or(Quantization::per_tensor(1, 0)));
}

// Puts rows of pixels through the table, into a tensor of either layout.
template <typename Element>
class RowWriter {
 public:
  RowWriter(const Preprocessing& recipe, Size size, const Tensor& table, const Tensor& tensor)
      : color_(recipe.color),
        width_(size.width),
        planar_(recipe.layout == ImageLayout::kNchw),
        plane_(static_cast<size_t>(size.width) * size.height),
        table_(reinterpret_cast<const Element*>(table.bytes().data())),
        elements_(reinterpret_cast<Element*>(tensor.bytes().data())) {}

  void write(int x, int y, PixelRow row, int count) const {
    const uint8_t* bgr = row.first;
    const int green = row.channel_step;
    const int red = 2 * green;
    const size_t at = static_cast<size_t>(y) * width_ + x;
    const Element* table = table_;
    if (color_ == Color::kGray) {
      // The luma of ITU-R BT.601, in fractions of 2^15.
      for (Element* out = elements_ + at; count-- > 0; bgr += row.pixel_step) {
        *out++ = table[(3735 * bgr[0] + 19235 * bgr[green] + 9798 * bgr[red] + (1 << 14)) >> 15];
      }
      return;
    }
    const int first = color_ == Color::kRgb ? red : 0;
    const size_t pixel_step = planar_ ? 1 : 3;
    const size_t channel_step = planar_ ? plane_ : 1;
    for (Element* out = elements_ + at * pixel_step; count-- > 0; bgr += row.pixel_step, out += pixel_step) {
      const Element a = table[bgr[first]];
      const Element b = table[kLevels + bgr[green]];
      const Element c = table[2 * kLevels + bgr[red - first]];
      out[0] = a;
      out[channel_step] = b;
      out[2 * channel_step] = c;
    }
  }

 private:
  Color color_;
  int width_;
  bool planar_;
  size_t plane_;
  const Element* table_;
  Element* elements_;
};

template <typename Element>
void write_image(const RowWriter<Element>& writer, const Image& image, const Framing& framing,
                 const Preprocessing& recipe) {
  const auto pad = static_cast<uint8_t>(recipe.pad);
  const PixelRow padding{&pad, 0, 0};
  const int right = framing.left + framing.content.width;
  for (int y = 0; y < framing.input.height; ++y) {
    const bool has_content = y >= framing.top && y < framing.top + framing.content.height;
    writer.write(0, y, padding, has_content ? framing.left : right);
    writer.write(right, y, padding, framing.input.width - right);
  }
  const auto across = [&](float x) { return static_cast<float>(1.0 * x * image.size().width / framing.source.width); };
  const auto down = [&](float y) { return static_cast<float>(1.0 * y * image.size().height / framing.source.height); };
  const Box& crop = framing.crop;
  resample(image, {across(crop.x1), down(crop.y1), across(crop.x2), down(crop.y2)}, framing.content, recipe.filter,
           [&](int y, PixelRow row) { writer.write(framing.left, framing.top + y, row, framing.content.width); });
}

// Two numbers, or up to four: the rest are scale factors.
Shape size_input_shape(const TensorType& type) {
  const int64_t count = type.rank() == 0 ? 2 : std::clamp<int64_t>(type.shape.back(), 2, 4);
  return type.rank() == 1 ? Shape{count} : Shape{1, count};
}

Tensor size_tensor(SizeInput kind, Size input, TensorType type) {
  std::vector<double> values{1, 1};
  if (kind != SizeInput::kOnes) values = {static_cast<double>(input.height), static_cast<double>(input.width)};
  if (kind == SizeInput::kWidthHeight) std::swap(values[0], values[1]);
  type.shape = size_input_shape(type);
  values.resize(type.shape.back(), 1);
  return Tensor::from_doubles(std::move(type), values);
}

}  // namespace

Point Framing::to_source(Point in_input) const {
  return {crop.x1 + (in_input.x - static_cast<float>(left)) * (crop.x2 - crop.x1) / static_cast<float>(content.width),
          crop.y1 + (in_input.y - static_cast<float>(top)) * (crop.y2 - crop.y1) / static_cast<float>(content.height)};
}

Framing frame(const Preprocessing& recipe, Size source) {
  const double width = source.width;
  const double height = source.height;
  const double scale = open_scale(recipe, source);
  const Size input{recipe.width != 0 ? static_cast<int>(recipe.width) : open_side(recipe, width * scale),
                   recipe.height != 0 ? static_cast<int>(recipe.height) : open_side(recipe, height * scale)};
  Framing framing{.source = source,
                  .input = input,
                  .crop = {0, 0, static_cast<float>(width), static_cast<float>(height)},
                  .content = input};
  if (recipe.resize == ResizeMode::kLetterbox) {
    double fit = std::min(input.width / width, input.height / height);
    if (recipe.width == 0 || recipe.height == 0) fit = std::min(fit, scale);
    framing.content = {whole(width * fit), whole(height * fit)};
    if (recipe.align == Alignment::kCenter) {
      framing.left = (input.width - framing.content.width) / 2;
      framing.top = (input.height - framing.content.height) / 2;
    }
  } else if (recipe.resize == ResizeMode::kCenterCrop) {
    const double kept = recipe.crop_fraction * std::min(width / input.width, height / input.height);
    const double x = (width - kept * input.width) / 2;
    const double y = (height - kept * input.height) / 2;
    framing.crop = {static_cast<float>(x), static_cast<float>(y), static_cast<float>(width - x),
                    static_cast<float>(height - y)};
  }
  return framing;
}

Preprocessor::Preprocessor(Preprocessing recipe, const Graph& graph) : recipe_(std::move(recipe)) {
  check_values(recipe_);
  for (const Port& port : graph.inputs) {
    names_.push_back(port.name);
    types_.push_back(graph.type(port.value));
  }
  const auto port_of = [&](const std::string& name) {
    const size_t port = std::ranges::find(names_, name) - names_.begin();
    require(port < names_.size(), "the model has no input named {}", quote(name));
    return port;
  };
  image_port_ = port_of(recipe_.input);
  const TensorType& type = types_[image_port_];
  const auto side = [](int64_t length) { return length != 0 ? length : kOpen; };
  const Shape made = image_shape(recipe_, side(recipe_.height), side(recipe_.width));
  require(
      std::ranges::equal(made, type.shape, [](int64_t have, int64_t want) { return want == kOpen || have == want; }),
      "input {} is {}, but one {} image in the layout {} is {}", quote(recipe_.input), to_string(type.shape),
      name_of(recipe_.color), name_of(recipe_.layout), to_string(made));
  table_ = make_table(recipe_, type);

  for (const auto& [name, kind] : recipe_.size_inputs) {
    const TensorType& size_type = types_[port_of(name)];
    require(compatible(size_type.shape, size_input_shape(size_type)), "input {} is {}, so it cannot hold a size",
            quote(name), to_string(size_type));
  }
  for (const std::string& name : names_) {
    if (name == recipe_.input || recipe_.size_inputs.contains(name)) continue;
    throw Error(fmt::format("the recipe does not say what to feed input {}", quote(name)),
                "if it takes the image's size or a scale factor, name it under [preprocessing.size_inputs] in a "
                "--recipe file");
  }
}

std::optional<Graph> Preprocessor::absorb_first_nodes(const Graph& graph) {
  const Uses uses(graph);
  std::vector<const Node*> absorbed;
  ValueId value = graph.inputs[image_port_].value;
  while (const Node* node = uses.only_reader(value)) {
    const auto* transpose = node->as<Transpose>();
    const auto* quantize = node->as<Quantize>();
    if (transpose != nullptr && recipe_.layout == ImageLayout::kNchw && transpose->permutation == Shape{0, 2, 3, 1}) {
      recipe_.layout = ImageLayout::kNhwc;
    } else if (quantize != nullptr && quantize->result.is_per_tensor() && is_byte(quantize->to)) {
      table_ = quantized(table_, quantize->to, quantize->result);
    } else {
      break;
    }
    absorbed.push_back(node);
    value = node->outputs[0];
  }
  if (absorbed.empty()) return std::nullopt;

  types_[image_port_] = graph.type(value);
  Rewriter rewriter(graph, Builder());
  for (size_t port = 0; port < names_.size(); ++port) {
    rewriter.replace(port == image_port_ ? value : graph.inputs[port].value,
                     rewriter.builder().input(names_[port], types_[port]));
  }
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(absorbed, &node) == 0) rewriter.copy(node);
  }
  return std::move(rewriter).finish();
}

Image Preprocessor::decode(const Bytes& file) const {
  // A reduced scale averages, which a model that was trained with another filter has not seen.
  if (!averages(recipe_.filter)) return decode_image(file);
  return decode_image(file, [&](Size source) {
    const Framing framing = frame(recipe_, source);
    const Box& crop = framing.crop;
    return std::min((crop.x2 - crop.x1) / framing.content.width, (crop.y2 - crop.y1) / framing.content.height) /
           kSpareDetail;
  });
}

std::vector<Shape> Preprocessor::input_shapes(Size source) const {
  const Size input = frame(recipe_, source).input;
  std::vector<Shape> shapes;
  shapes.reserve(types_.size());
  for (const TensorType& type : types_) shapes.push_back(size_input_shape(type));
  shapes[image_port_] = image_shape(recipe_, input.height, input.width);
  return shapes;
}

std::vector<Tensor> Preprocessor::inputs(const Image& image) const {
  const Framing framing = frame(recipe_, image.source_size());
  std::vector<Tensor> tensors;
  tensors.reserve(names_.size());
  for (size_t port = 0; port < names_.size(); ++port) {
    tensors.push_back(port == image_port_
                          ? image_tensor(image, framing)
                          : size_tensor(recipe_.size_inputs.at(names_[port]), framing.input, types_[port]));
  }
  return tensors;
}

Tensor Preprocessor::image_tensor(const Image& image, const Framing& framing) const {
  TensorType type = types_[image_port_];
  type.shape = image_shape(recipe_, framing.input.height, framing.input.width);
  Tensor tensor(std::move(type));
  if (tensor.dtype() == DType::kFloat32) {
    write_image(RowWriter<float>(recipe_, framing.input, table_, tensor), image, framing, recipe_);
  } else {
    write_image(RowWriter<uint8_t>(recipe_, framing.input, table_, tensor), image, framing, recipe_);
  }
  return tensor;
}

}  // namespace avocet::vision
