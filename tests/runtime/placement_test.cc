#include "runtime/placement.h"

#include "runtime/min_cut.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using testing::HasSubstr;

TEST(MinCut, FindsTheCheapestOfAllDivisions) {
  constexpr int64_t kVertices = 9;
  for (uint32_t seed = 1; seed <= 100; ++seed) {
    test::Random random(seed);
    MinCut cut;
    while (cut.add_vertex() + 1 < kVertices) continue;
    std::vector<std::array<int64_t, 3>> edges(random.integer(5, 40));
    for (auto& [from, to, cost] : edges) {
      from = random.integer(0, kVertices - 1);
      to = random.integer(0, kVertices - 1);
      cost = random.integer(0, 20);
      cut.add_edge(from, to, cost);
    }
    const auto cost_of = [&](const auto& with_source) {
      int64_t sum = 0;
      for (const auto& [from, to, cost] : edges) sum += with_source(from) && !with_source(to) ? cost : 0;
      return sum;
    };
    int64_t least = INT64_MAX;
    for (int64_t side = 1; side < 1 << kVertices; side += 4) {
      least = std::min(least, cost_of([&](int64_t vertex) { return (side >> vertex & 1) != 0; }));
    }
    const std::vector<bool> side = std::move(cut).solve();
    ASSERT_TRUE(side[MinCut::kSource] && !side[MinCut::kSink]);
    ASSERT_EQ(cost_of([&](int64_t vertex) { return side[vertex]; }), least) << "seed " << seed;
  }
}

// Convolves ten times as fast as the host, lacks Softmax, and takes `lag` longer than the host for all else.
class Lopsided : public Driver {
 public:
  explicit Lopsided(double lag) : lag_(lag) {}

  std::string_view name() const override { return "fpga"; }
  std::string refusal(const Graph& /*graph*/, const Node& node) const override {
    return node.as<Softmax>() != nullptr ? "no softmax" : "";
  }
  std::unique_ptr<Segment> compile(Graph /*graph*/, WeightCache& /*cache*/) const override { return nullptr; }
  std::vector<double> node_seconds(const Graph& graph) const override {
    std::vector<double> seconds;
    for (const Node& node : graph.nodes) {
      const double host = board_cpu_seconds(graph, node);
      seconds.push_back(is_convolution(node) ? host / 10 : host + lag_);
    }
    return seconds;
  }

 private:
  double lag_;
};

// One layer for each letter: a large or a small convolution, a negation or a softmax.
Graph chain(std::string_view layers, int64_t side = 32) {
  Builder b;
  test::Random random(1);
  ValueId x = b.input("x", {.shape = {1, side, side, 8}});
  for (const char layer : layers) {
    if (layer == 'C') x = random.conv(b, x, 8, Window::of({25, 25}, 1, 12));
    if (layer == 'c') x = random.conv(b, x, 8, Window::of({1, 1}));
    if (layer == 'n') x = b.add(Unary{UnaryKind::kNeg}, {x});
    if (layer == 's') x = b.add(Softmax{3}, {x});
  }
  b.output("y", x);
  return std::move(b).finish();
}

std::string sides(const Graph& graph, double lag) {
  const Lopsided accelerator(lag);
  std::string letters;
  for (const PlacedSegment& segment : place(graph, &accelerator).segments) {
    letters.append(segment.nodes.size(), segment.accelerated ? 'f' : 'h');
  }
  return letters;
}

TEST(Placement, LeavesALayerOnTheHostOnlyIfThatRepaysMovingItsTensors) {
  EXPECT_EQ(sides(chain("nCnCn"), -5e-6), "fffff");
  EXPECT_EQ(sides(chain("nCnCn"), 30e-6), "hfffh");
  EXPECT_EQ(sides(chain("nCnCn"), 100e-6), "hfhfh");
  EXPECT_EQ(sides(chain("CnnnC"), 30e-6), "fhhhf");
}

TEST(Placement, MakesASecondTripOnlyForWorkThatRepaysIt) {
  EXPECT_EQ(sides(chain("Csc"), 0), "fhh");
  EXPECT_EQ(sides(chain("CsC"), 0), "fhf");
}

TEST(Placement, GivesATinyModelsConvolutionsToTheAcceleratorAllTheSame) {
  EXPECT_EQ(sides(chain("cnscsn", 4), 10e-6), "ffhfhh");
}

TEST(Placement, SaysWhatMadeTheHostQuicker) {
  const Graph graph = chain("Cnsc");
  const Lopsided accelerator(1e-3);
  const Placement placement = place(graph, &accelerator);
  EXPECT_THAT(placement.reasons.at(&graph.nodes[1]), HasSubstr("quicker on the CPU"));
  EXPECT_THAT(placement.reasons.at(&graph.nodes[3]), HasSubstr("gain less"));
}

}  // namespace
}  // namespace avocet
