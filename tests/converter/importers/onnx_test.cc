#include <cmath>
#include <fstream>
#include <set>

#include "base/error.h"
#include "converter/importers/onnx/model.pb.h"
#include "converter/importers/onnx/operators.h"
#include "graph/verifier.h"
#include "tests/converter/importers/sources.h"

namespace avocet::test {
namespace {

namespace fs = std::filesystem;
namespace file = importers::onnx::file;
using converter::import_model;
using testing::HasSubstr;

std::vector<file::Tensor> read_tensors(const fs::path& folder, std::string_view stem) {
  std::vector<file::Tensor> tensors;
  for (fs::path path; fs::exists(path = folder / fmt::format("test_data_set_0/{}_{}.pb", stem, tensors.size()));) {
    tensors.emplace_back().ParseFromString(content_of(path));
  }
  return tensors;
}

Tensor to_tensor(const file::Tensor& proto) {
  return {{importers::onnx::element_type(proto.element_type()), {proto.shape().begin(), proto.shape().end()}},
          Bytes::copy_of(proto.raw().data(), proto.raw().size())};
}

// With the suite's own tolerance, and a little more near zero.
void expect_close(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  if (!is_float(expected.dtype())) {
    ASSERT_EQ(actual.to_integers(), expected.to_integers());
  }
  const std::vector<double> got = actual.to_doubles();
  const std::vector<double> want = expected.to_doubles();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    ASSERT_TRUE(std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= 1e-6 + 1e-3 * std::abs(want[i]))
        << "element " << i << " is " << got[i] << ", not " << want[i];
  }
}

// False if the model is refused at conversion.
bool check_case(const fs::path& source, std::span<const file::Tensor> inputs, std::span<const file::Tensor> outputs) {
  Model model;
  try {
    model = import_model(source);
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::ContainsRegex("cannot convert|not supported|only .* (supported|resized)|must be "
                                                     "constant|operator set|does not take|must be float32"));
    return false;
  }
  const std::string error = error_of([&] {
    verify(model.graph);
    std::vector<Tensor> operands;
    for (const file::Tensor& input : inputs) operands.push_back(to_tensor(input));
    const std::vector<Tensor> results = run_on_reference(model.graph, operands);
    ASSERT_EQ(results.size(), outputs.size());
    for (size_t i = 0; i < results.size(); ++i) expect_close(results[i], to_tensor(outputs[i]));
  });
  EXPECT_EQ(error, "no error");
  return true;
}

// The suite passes axes, scales and limits as inputs, where exported models have constants. So each case runs as it
// stands, and again with all inputs but the first made constant, which also tries the lowerings of constant weights.
TEST(OnnxSuite, EveryCaseGivesTheRightValuesOrIsRefusedByName) {
  SKIP_WITHOUT_SHARED_DATA();
  const ScratchFolder scratch;
  int as_they_stand = 0;
  int either_way = 0;
  std::set<std::string> covered;
  for (const auto& entry : fs::recursive_directory_iterator(shared_data("suites/onnx-backend"))) {
    if (entry.path().filename() != "model.onnx") continue;
    const fs::path folder = entry.path().parent_path();
    SCOPED_TRACE(folder.filename().string());
    const std::vector<file::Tensor> inputs = read_tensors(folder, "input");
    const std::vector<file::Tensor> outputs = read_tensors(folder, "output");
    bool passes = check_case(entry.path(), inputs, outputs);
    as_they_stand += passes ? 1 : 0;

    file::Model model;
    ASSERT_TRUE(model.ParseFromString(content_of(entry.path())));
    file::Graph& graph = *model.mutable_graph();
    if (inputs.size() > 1 && graph.initializers().empty() &&
        std::ranges::all_of(graph.inputs(), [](const file::Port& port) { return port.type().has_tensor(); })) {
      for (int i = 1; i < graph.inputs_size(); ++i) {
        (*graph.add_initializers() = inputs[i]).set_name(graph.inputs(i).name());
      }
      const fs::path copy = scratch / (folder.filename().string() + ".onnx");
      std::ofstream(copy) << model.SerializeAsString();
      const bool passes_with_constants = check_case(copy, std::span(inputs).first(1), outputs);
      passes = passes || passes_with_constants;
    }
    if (!passes) continue;
    ++either_way;
    for (const file::Node& node : graph.nodes()) covered.insert(node.type());
  }
  fmt::print("{} cases pass as they stand, and {} with constant operands too\n", as_they_stand, either_way);
  EXPECT_GE(as_they_stand, 795);
  EXPECT_GE(either_way, 938);
  for (const converter::SupportedOperator& op : converter::supported_operators()) {
    EXPECT_TRUE(op.format != "onnx" || covered.contains(op.name)) << op.name << " has no passing case";
  }
}

// Writes small models whose one input is "x", float32 ?x2.
class OnnxModel : public testing::Test {
 protected:
  OnnxModel() {
    model_.add_operator_sets()->set_version(13);
    file::Port& x = *model_.mutable_graph()->add_inputs();
    x.set_name("x");
    file::Port::TensorType& type = *x.mutable_type()->mutable_tensor();
    type.set_element_type(1);
    type.mutable_shape()->add_dimensions();
    type.mutable_shape()->add_dimensions()->set_size(2);
    model_.mutable_graph()->add_outputs()->set_name("y");
    fs::create_directory(scratch_ / "model");
  }

  file::Node& add(const std::string& type, const std::vector<std::string>& inputs, const std::string& output) {
    file::Node& node = *model_.mutable_graph()->add_nodes();
    node.set_type(type);
    for (const std::string& input : inputs) node.add_inputs(input);
    node.add_outputs(output);
    return node;
  }

  // y = x + w, where w is two floats in another file.
  void add_external_weights(const std::string& location) {
    model_.mutable_graph()->clear_initializers();
    model_.mutable_graph()->clear_nodes();
    add("Add", {"x", "w"}, "y");
    file::Tensor& weights = *model_.mutable_graph()->add_initializers();
    weights.set_name("w");
    weights.set_element_type(1);
    weights.add_shape(2);
    weights.set_is_external(1);
    file::Tensor::Entry& entry = *weights.add_external();
    entry.set_key("location");
    entry.set_value(location);
  }

  fs::path save() {
    write_file(scratch_ / "model/m.onnx", model_.SerializeAsString());
    return scratch_ / "model/m.onnx";
  }

  static std::vector<double> run(const Model& model) {
    return run_on_reference(model.graph, std::array{Tensor::of<float>({1, 2}, {10, -20})})[0].to_doubles();
  }

  const Tensor weights_ = Tensor::of<float>({2}, {1, 2});
  ScratchFolder scratch_;
  file::Model model_;
};

TEST_F(OnnxModel, AllUnsupportedOperatorsAreListedWithACutThatConverts) {
  add("Relu", {"x"}, "body");
  add("Warp", {"body"}, "first").set_domain("com.acme");
  add("Warp", {"first"}, "second").set_domain("com.acme");
  add("Decode", {"second"}, "y").set_domain("com.acme");
  EXPECT_THAT(import_error(save()),
              testing::AllOf(HasSubstr("uses 2 operators"), HasSubstr("com.acme.Warp    2 nodes, first \"first\""),
                             HasSubstr("com.acme.Decode  1 node, \"y\""), testing::EndsWith("add --output body")));
  EXPECT_THAT(run(import_model(save(), {.outputs = {"body"}})), testing::ElementsAre(10, 0));
  EXPECT_THAT(import_error(save(), {.outputs = {"nothing"}}), HasSubstr("does not define the tensor \"nothing\""));
}

TEST_F(OnnxModel, AnUnreadAttributeOrInputIsAnError) {
  file::Node& node = add("Relu", {"x"}, "y");
  node.add_attributes()->set_name("ceiling");
  EXPECT_THAT(import_error(save()), HasSubstr("Relu \"y\": the attribute \"ceiling\" is not supported"));
  node.clear_attributes();
  node.add_inputs("x");
  EXPECT_THAT(import_error(save()), HasSubstr("its input 1 is not supported"));
}

TEST_F(OnnxModel, DimensionsStayOpenUnlessAShapeIsGiven) {
  add("Relu", {"x"}, "y");
  const auto output_shape = [&](const converter::ImportOptions& options) {
    const Graph graph = import_model(save(), options).graph;
    return to_string(graph.type(graph.outputs[0].value).shape);
  };
  EXPECT_EQ(output_shape({}), "?x2");
  EXPECT_EQ(output_shape({.shapes = {converter::parse_shape_option("x=5x?")}}), "5x?");
  EXPECT_THAT(import_error(save(), {.shapes = {{"image", {1, 2}}}}), HasSubstr("the inputs are \"x\""));
  EXPECT_THAT(import_error(save(), {.shapes = {{"x", {1, 2, 3}}}}), HasSubstr("cannot make it 1x2x3"));
  for (const char* text : {"1x2", "=1", "x=", "x=1xx2", "x=1x", "x=0", "x=1,2", "x=99999999999999999999"}) {
    EXPECT_THAT(error_of([&] { converter::parse_shape_option(text); }), HasSubstr("is not a shape")) << text;
  }
}

TEST_F(OnnxModel, ExternalWeightsAreReadAndCheckedForLength) {
  add_external_weights("w.bin");
  EXPECT_THAT(import_error(save()), HasSubstr("weights are missing"));
  EXPECT_EQ(import_error(save(), {.random_weights = true}), "no error");
  write_file(scratch_ / "model/w.bin", weights_.bytes().text().substr(0, 7));
  EXPECT_THAT(import_error(save()), HasSubstr("truncated"));
  write_file(scratch_ / "model/w.bin", weights_.bytes().text());
  EXPECT_THAT(run(import_model(save())), testing::ElementsAre(11, -18));
}

TEST_F(OnnxModel, WeightsThatWouldGoUnusedAreRefused) {
  add("Relu", {"x"}, "y");
  EXPECT_THAT(import_error(save(), {.weights = "other.bin"}), HasSubstr("leave out --weights"));
}

TEST_F(OnnxModel, ExternalWeightsMayNotLeaveTheFolder) {
  write_file(scratch_ / "outside.bin", weights_.bytes().text());
  fs::create_symlink(scratch_ / "outside.bin", scratch_ / "model/link.bin");
  for (const fs::path& location : {fs::path("../outside.bin"), scratch_ / "outside.bin", fs::path("link.bin")}) {
    add_external_weights(location);
    EXPECT_THAT(import_error(save()), HasSubstr("outside its folder")) << location;
  }
}

TEST_F(OnnxModel, Float16WeightsAreWidened) {
  file::Attribute& to = *add("Cast", {"half"}, "w").add_attributes();
  to.set_name("to");
  to.set_kind(2);
  to.set_integer(1);
  add("Mul", {"x", "w"}, "y");
  file::Tensor& half = *model_.mutable_graph()->add_initializers();
  half.set_name("half");
  half.set_element_type(10);
  half.add_shape(2);
  half.add_small_integers(0xBE00);
  half.add_small_integers(1);
  EXPECT_THAT(run(import_model(save())), testing::ElementsAre(-15, -20 * 0x1p-24));
}

TEST_F(OnnxModel, AnUnknownOperatorSetIsNamed) {
  add("Relu", {"x"}, "y");
  model_.mutable_operator_sets(0)->set_version(99);
  EXPECT_THAT(import_error(save()), HasSubstr("operator set 99"));
}

}  // namespace
}  // namespace avocet::test
