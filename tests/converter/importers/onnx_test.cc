#include "base/error.h"
#include "converter/importers/onnx/model.pb.h"
#include "tests/converter/importers/sources.h"

namespace avocet::test {
namespace {

namespace fs = std::filesystem;
namespace file = importers::onnx::file;
using converter::import_model;
using testing::HasSubstr;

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
    file::Entry& entry = *weights.add_external();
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
