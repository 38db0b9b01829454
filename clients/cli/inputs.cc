#include "clients/cli/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/files.h"

namespace avocet::cli {
namespace {

constexpr vision::Size kUsualCamera{640, 480};

Tensor random_tensor(TensorType type, std::mt19937& generator) {
  // Wide integers are mostly indices or masks, for which 0 and 1 are safe.
  const bool is_byte = type.dtype == DType::kInt8 || type.dtype == DType::kUint8;
  std::vector<double> values(element_count(type.shape));
  for (double& value : values) {
    const auto bits = static_cast<uint32_t>(generator());
    value = is_float(type.dtype) ? bits / 0x1p31 - 1 : bits % (is_byte ? 256 : 2);
    if (type.dtype == DType::kInt8) value += INT8_MIN;
  }
  return Tensor::from_doubles(std::move(type), values);
}

}  // namespace

vision::Preprocessor preprocessor_of(const Model& model) {
  if (!model.recipe.preprocessing) {
    throw Error("the model does not say how an image becomes its input",
                "give --task, --color, --mean, --std and --resize, or --recipe FILE.toml; or give it tensors in .npz "
                "files");
  }
  return {*model.recipe.preprocessing, model.graph};
}

std::vector<Tensor> image_inputs(const vision::Preprocessor& preprocessor, const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] { return preprocessor.inputs(preprocessor.decode(file)); });
}

std::vector<Tensor> npz_inputs(const Graph& graph, const std::filesystem::path& path) {
  std::vector<NamedTensor> arrays = read_npz(path);
  // That is the name which NumPy gives to an array that has none.
  if (graph.inputs.size() == 1 && arrays.size() == 1 && arrays[0].name == "arr_0")
    arrays[0].name = graph.inputs[0].name;

  std::vector<Tensor> tensors;
  std::vector<std::string> wanted;
  for (const Port& port : graph.inputs) {
    wanted.push_back(fmt::format("{} ({})", quote(port.name), to_string(graph.type(port.value))));
    const auto found = std::ranges::find(arrays, port.name, &NamedTensor::name);
    if (found != arrays.end()) tensors.push_back(found->tensor);
  }
  if (tensors.size() == wanted.size() && arrays.size() == wanted.size()) return tensors;
  std::vector<std::string> held;
  held.reserve(arrays.size());
  for (const NamedTensor& array : arrays) held.push_back(quote(array.name));
  if (held.empty()) held.emplace_back("no array");
  throw Error(
      fmt::format("{} holds {}, but the model takes {}", path.string(), fmt::join(held, ", "), fmt::join(wanted, ", ")),
      "name the arrays after the inputs: numpy.savez(FILE, **{\"NAME\": array})");
}

std::optional<std::vector<Shape>> usual_shapes(const Model& model) {
  if (model.recipe.preprocessing) return preprocessor_of(model).input_shapes(kUsualCamera);
  std::vector<Shape> shapes;
  for (const Port& port : model.graph.inputs) {
    Shape& shape = shapes.emplace_back(model.graph.type(port.value).shape);
    if (!shape.empty() && shape[0] == kOpen) shape[0] = 1;
    if (!is_static(shape)) return std::nullopt;
  }
  return shapes;
}

Error open_shape_error(const Graph& graph) {
  std::vector<std::string> options;
  for (const Port& port : graph.inputs) {
    const Shape& shape = graph.type(port.value).shape;
    if (!is_static(shape)) options.push_back(fmt::format("--shape '{}={}'", port.name, to_string(shape)));
  }
  return Error("the sizes of the model's inputs are open",
               fmt::format("put a number for each ? in {}", fmt::join(options, " ")));
}

std::vector<Tensor> random_inputs(const Model& model, uint32_t seed) {
  std::mt19937 generator(seed);
  if (model.recipe.preprocessing) {
    // At the input's own size, since shrinking would average the noise away.
    const vision::Image noise(vision::frame(*model.recipe.preprocessing, kUsualCamera).input);
    for (std::byte& byte : noise.pixels().span()) byte = static_cast<std::byte>(generator());
    return preprocessor_of(model).inputs(noise);
  }
  const auto shapes = usual_shapes(model);
  if (!shapes) throw open_shape_error(model.graph);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < shapes->size(); ++i) {
    TensorType type = model.graph.type(model.graph.inputs[i].value);
    type.shape = (*shapes)[i];
    tensors.push_back(random_tensor(std::move(type), generator));
  }
  return tensors;
}

}  // namespace avocet::cli
