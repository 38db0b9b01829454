// ONNX's own conformance suite, from ../shared.
#include <fstream>

#include "base/files.h"
#include "converter/import.h"
#include "converter/importers/onnx/tensors.h"
#include "tests/conformance/case.h"
#include "tests/support/support.h"

namespace avocet::conformance {
namespace {

namespace fs = std::filesystem;
namespace file = importers::onnx::file;
using importers::onnx::stored_type;

// The suite's own, with a little more near zero.
constexpr Tolerance kTolerance{.relative = 1e-3, .absolute = 1e-6};

// Its float16 values were rounded after every step, and ours only at the end.
constexpr Tolerance kHalfTolerance{.relative = 2e-3, .absolute = 1e-6};

std::vector<file::Tensor> read_tensors(const fs::path& folder, std::string_view stem) {
  std::vector<file::Tensor> tensors;
  for (fs::path path; fs::exists(path = folder / fmt::format("test_data_set_0/{}_{}.pb", stem, tensors.size()));) {
    tensors.emplace_back().ParseFromString(std::string(read_file(path).text()));
  }
  return tensors;
}

// The importer's reader widens float16, which narrows again exactly.
Tensor to_tensor(file::Tensor proto) {
  const converter::ImportOptions options;
  Tensor tensor = importers::onnx::TensorReader({}, options).read(proto);
  const DType dtype = stored_type(proto.element_type());
  return dtype == tensor.dtype() ? tensor : Tensor::from_doubles({dtype, tensor.shape()}, tensor.to_doubles());
}

bool has_ordinary_types(const file::Graph& graph) {
  const auto is_ordinary = [](const file::Port& port) {
    return test::error_of([&] { stored_type(port.type().tensor().element_type()); }) == "no error";
  };
  return std::ranges::all_of(graph.inputs(), is_ordinary) && std::ranges::all_of(graph.outputs(), is_ordinary);
}

bool uses_any(const file::Graph& graph, const std::vector<std::string_view>& types) {
  return std::ranges::any_of(graph.nodes(),
                             [&](const file::Node& node) { return std::ranges::count(types, node.type()) > 0; });
}

class SuiteCase {
 public:
  explicit SuiteCase(const fs::path& source) : source_(source) {
    model_.ParseFromString(std::string(read_file(source).text()));
    if (!has_ordinary_types(model_.graph())) return;
    inputs_ = read_tensors(source.parent_path(), "input");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      run_.inputs[input_name(i)] = to_tensor(inputs_[i]);
    }
    for (const file::Tensor& output : read_tensors(source.parent_path(), "output")) {
      run_.outputs.push_back(is_unchecked() ? Expected{} : Expected{to_tensor(output)});
    }
  }

  const file::Graph& graph() const { return model_.graph(); }

  // Noise is one draw, which no other generator repeats. The int8 products wrap where the definition, and ONNX Runtime,
  // saturate. The packs test both.
  bool is_unchecked() const {
    const bool is_int8_product = uses_any(graph(), {"QLinearMatMul"}) && to_tensor(inputs_[0]).dtype() == DType::kInt8;
    return is_int8_product || uses_any(graph(), {"Bernoulli", "RandomUniformLike"});
  }

  Outcome as_it_stands(const test::ScratchFolder& scratch) const { return run(source_, scratch, 0); }

  // The suite passes axes, weights and limits as inputs, where exported models have constants, which lower differently.
  std::optional<Outcome> with_constants(const test::ScratchFolder& scratch) const {
    if (inputs_.size() < 2 || !graph().initializers().empty()) return std::nullopt;
    file::Model model = model_;
    for (size_t i = 1; i < inputs_.size(); ++i)
      (*model.mutable_graph()->add_initializers() = inputs_[i]).set_name(input_name(i));
    fs::remove(scratch / "model.onnx");
    std::ofstream(scratch / "model.onnx") << model.SerializeAsString();
    // Constant weights with a zero point may be rounded again, to fit an integer layer.
    return run(scratch / "model.onnx", scratch, uses_any(graph(), {"QLinearMatMul"}) ? 1 : 0);
  }

 private:
  const std::string& input_name(size_t i) const { return graph().inputs(static_cast<int>(i)).name(); }

  Outcome run(const fs::path& path, const test::ScratchFolder& scratch, int64_t steps) const {
    const bool is_half = !run_.inputs.empty() && run_.inputs.at(input_name(0)).dtype() == DType::kFloat16;
    Tolerance tolerance = is_half ? kHalfTolerance : kTolerance;
    tolerance.steps = steps;
    return replay(path, scratch / "model.avm", {&run_, 1}, tolerance);
  }

  fs::path source_;
  file::Model model_;
  std::vector<file::Tensor> inputs_;
  Run run_;
};

TEST(OnnxSuite, EveryCaseGivesTheRightValuesOrIsRefusedByName) {
  SKIP_WITHOUT_SHARED_DATA();
  const test::ScratchFolder scratch;
  const char* filter = std::getenv("AVOCET_CASE");
  std::map<std::string, int> passed;
  for (const auto& entry : fs::recursive_directory_iterator(test::shared_data("suites/onnx-backend"))) {
    const std::string name = entry.path().parent_path().filename();
    if (entry.path().filename() != "model.onnx" || (filter != nullptr && name.find(filter) == std::string::npos))
      continue;
    const SuiteCase c(entry.path());
    const Outcome outcome = c.as_it_stands(scratch);
    if (outcome.kind == Outcome::kRefused) {
      const char* reason =
          has_ordinary_types(c.graph())
              ? "that Avocet cannot convert|before operator set 25|rank must be fixed|Squeeze .* must have a fixed size"
              : "element type \\w+ is not supported|only tensors are supported|cannot convert";
      EXPECT_THAT(outcome.message, testing::ContainsRegex(reason)) << name;
      continue;
    }
    EXPECT_EQ(outcome.message, "") << name;
    if (const auto folded = c.with_constants(scratch)) {
      EXPECT_EQ(folded->message, "") << name << ", with constants";
    }
    passed[entry.path().parent_path().parent_path().filename()] +=
        outcome.kind == Outcome::kPassed && !c.is_unchecked() ? 1 : 0;
  }
  for (const auto& [group, count] : passed) fmt::print("{}: {} cases pass\n", group, count);
  EXPECT_TRUE(filter != nullptr || passed["node"] >= 1300);
}

}  // namespace
}  // namespace avocet::conformance
