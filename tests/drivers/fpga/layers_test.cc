// Every kind of layer, at sizes around the edges of blocks, tiles, rings and strips, on the emulator and on the RTL.
#include "drivers/fpga/fpga_driver.h"
#include "tests/drivers/fpga/emulated_driver.h"
#include "tests/drivers/fpga/graphs.h"
#include "tests/support/support.h"

namespace avocet::fpga {
namespace {

struct Target {
  std::string name;
  const isa::Profile* profile;
  bool is_rtl;
  int stride;  // it runs one case in so many
};

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

class Layers : public testing::TestWithParam<Target> {
 protected:
  static const isa::Profile& profile() { return *GetParam().profile; }

  // Each case has its own weights, inputs, bus stalls and order of engines.
  void check(const std::function<Graph(uint32_t)>& make) {
    if (cases_++ % GetParam().stride != 0 || HasFailure()) return;
    const auto driver = GetParam().is_rtl ? make_driver(fmt::format("sim:{},seed={}", profile().name, cases_))
                                          : make_emulated_driver(profile(), cases_);
    const Graph graph = make(cases_);
    testing::AssertionResult result = testing::AssertionFailure();
    const std::string error = test::error_of([&] { result = test::agrees_with_reference(*driver, graph, cases_); });
    EXPECT_TRUE(result) << "case " << cases_ << ": " << error << "\n" << to_string(graph);
  }

  void check(const Shape& input, const std::function<ValueId(GraphMaker&, ValueId)>& layers) {
    check([&](uint32_t seed) {
      GraphMaker g(seed);
      return g.finish({layers(g, g.input(input))});
    });
  }

 private:
  uint32_t cases_ = 0;
};

TEST_P(Layers, ConvolutionsTakeAnyNumberOfChannels) {
  for (const int64_t inputs : {1, 3, 15, 16, 17, 31, 32, 33, 58, 65}) {
    for (const int64_t outputs : {1, 8, 15, 16, 17, 32, 33, 48, 49, 65}) {
      check({1, 3, 6, inputs},
            [&](GraphMaker& g, ValueId x) { return g.conv(x, outputs, (inputs + outputs) % 2 == 0 ? 1 : 3); });
    }
  }
}

TEST_P(Layers, ConvolutionsTakeAnyNumberOfPixels) {
  for (const int64_t pixels : {1, 2, 3, 31, 32, 33, 63, 64, 65, 66, 127, 128, 129, 193}) {
    check({1, 1, pixels, 20}, [](GraphMaker& g, ValueId x) { return g.conv(x, 40, 3); });
    check({1, pixels, 1, 20}, [](GraphMaker& g, ValueId x) { return g.conv(x, 12, 3); });
  }
}

TEST_P(Layers, WindowsTakeAnyKernelStrideDilationAndPadding) {
  for (const int64_t kernel : {1, 2, 3, 5}) {
    for (const int64_t stride : {1, 2, 3}) {
      for (const int64_t dilation : {1, 2}) {
        Window window = Window::of({kernel, 6 - kernel}, stride, (kernel + stride) % 4);
        window.dilations = {dilation, dilation};
        window.rounding = stride == 3 ? WindowRounding::kCeil : WindowRounding::kFloor;
        const Shape input{2, 9, 12, 6};
        for (const int64_t groups : {1, 2, 6}) {
          check(input, [&](GraphMaker& g, ValueId x) { return g.random.conv(g.builder, x, 6, window, groups); });
        }
        check(input, [&](GraphMaker& g, ValueId x) { return g.random.pool(g.builder, x, PoolKind::kMax, window); });
        check(input, [&](GraphMaker& g, ValueId x) {
          return g.random.pool(g.builder, x, PoolKind::kAverage, window, dilation == 1);
        });
      }
    }
  }
}

TEST_P(Layers, GroupsMayStraddleBlocks) {
  for (const int64_t groups : {2, 3, 8, 20}) {
    for (const auto& [inputs, outputs] : {std::pair{1, 2}, {4, 4}, {5, 3}, {3, 11}}) {
      check({1, 4, 5, groups * inputs},
            [&, n = outputs](GraphMaker& g, ValueId x) { return g.conv(x, groups * n, 3, 1, groups); });
    }
  }
  check({1, 10, 10, 5}, [](GraphMaker& g, ValueId x) { return g.depthwise(x, 9); });
}

TEST_P(Layers, TheVectorEngineTakesAnyNumberOfChannels) {
  for (const int64_t channels : {2, 3, 16, 28, 29, 30, 32, 33, 58, 60, 61, 62, 64, 65, 128, 255}) {
    const Shape input{1, 5, 6, channels};
    check(input, [](GraphMaker& g, ValueId x) { return g.depthwise(x, 3); });
    check(input, [](GraphMaker& g, ValueId x) { return g.depthwise(x, 3, 2); });
    check(input, [](GraphMaker& g, ValueId x) { return g.random.table(g.builder, x); });
    check(input, [](GraphMaker& g, ValueId x) {
      return g.random.binary(g.builder, BinaryKind::kSub, x, g.conv(x, g.channels(x)));
    });
    check(input,
          [](GraphMaker& g, ValueId x) { return g.random.binary(g.builder, BinaryKind::kMul, g.global_pool(x), x); });
  }
}

TEST_P(Layers, TensorsMayHaveZeroToTwoSpatialAxes) {
  for (const int64_t batch : {1, 3, 70}) {
    check({batch, 100}, [](GraphMaker& g, ValueId x) { return g.conv(g.conv(x, 50), 10); });
    check({batch, 9, 7}, [](GraphMaker& g, ValueId x) { return g.global_pool(g.depthwise(g.conv(x, 20, 3, 2), 3)); });
    check({batch, 2, 3, 5}, [&](GraphMaker& g, ValueId x) { return g.conv(g.reshape(g.conv(x, 6), {batch, 36}), 9); });
    check({batch}, [](GraphMaker& g, ValueId x) { return g.add(x, g.random.table(g.builder, x)); });
    check({batch, 2, 1, 3, 4}, [](GraphMaker& g, ValueId x) { return g.concat({x, g.add(x, x)}); });
    check({batch, 2, 3, 2, 4}, [](GraphMaker& g, ValueId x) {
      Window window = Window::of({1, 3, 2}, 1, 1);
      window.pads_before[0] = window.pads_after[0] = 0;
      return g.random.pool(g.builder, g.random.conv(g.builder, g.conv(x, 5), 3, window), PoolKind::kAverage, window);
    });
  }
}

TEST_P(Layers, WeightsMayExceedTheirRing) {
  // A block of outputs takes `ring` input bytes to fill the ring.
  const int64_t ring = profile().weight_bytes / (2 * profile().outputs);
  check({1, 3, 3, ring / 3 + 1}, [](GraphMaker& g, ValueId x) { return g.conv(x, 70); });
  check({2, 3 * ring + 5}, [](GraphMaker& g, ValueId x) { return g.conv(x, 33); });
  check({1, 2, 67, ring / 20}, [](GraphMaker& g, ValueId x) { return g.conv(x, 34, 3); });
  check({1, 9, 9, ring / 8}, [](GraphMaker& g, ValueId x) { return g.conv(x, 20, 3); });
  check({1, 3, 5, ring / 10}, [](GraphMaker& g, ValueId x) {
    Window window = Window::of({2, 4}, 1, 3);
    window.dilations = {1, 3};
    return g.random.conv(g.builder, x, 32, window);
  });
}

TEST_P(Layers, ImagesMayExceedActivationMemory) {
  const int64_t memory = isa::activation_bytes(profile());
  const auto block = [](GraphMaker& g, ValueId x) { return g.add(g.conv(g.depthwise(g.conv(x, 32), 3), 8), x); };
  check({1, memory / 32 / 20, 20, 8}, block);
  check({1, 4, memory / 32 / 2 + 1, 8}, block);
  check({2, 5, memory / 24, 12}, [](GraphMaker& g, ValueId x) { return g.upsample(g.conv(x, 5, 3, 2), 2, 2); });
  check({memory / 4, 7}, [](GraphMaker& g, ValueId x) { return g.conv(x, 3); });
  for (const int64_t channels : {70, 7, 31, 63}) {
    check({2, 17, memory / channels / 16, channels}, [&](GraphMaker& g, ValueId x) {
      const ValueId pooled = g.global_pool(x, channels % 7 == 0 ? PoolKind::kAverage : PoolKind::kMax);
      return g.random.binary(g.builder, BinaryKind::kMul, x, pooled);
    });
  }
}

TEST_P(Layers, ChannelsAreSplitShuffledAndJoined) {
  for (const int64_t half : {1, 12, 29, 58}) {
    check({1, 6, 7, 2 * half}, [&](GraphMaker& g, ValueId x) {
      for (int unit = 0; unit < 2; ++unit) {
        const ValueId branch = g.conv(g.depthwise(g.conv(g.slice(x, 3, half, 2 * half), half), 3), half);
        x = g.shuffle(g.concat({g.slice(x, 3, 0, half), branch}), 2);
      }
      return g.concat({g.depthwise(x, 3, 2), g.conv(x, half, 1, 2)});
    });
  }
}

TEST_P(Layers, UpsamplingRepeatsByAnyFactor) {
  for (const int64_t side : {1, 2, 9}) {
    for (const int64_t factor : {2, 3, 7}) {
      check({2, side, side + 1, 10}, [&](GraphMaker& g, ValueId x) { return g.conv(g.upsample(x, factor, 2), 4, 3); });
    }
  }
}

TEST_P(Layers, ResizingTakesAnyRatio) {
  for (const Interpolation interpolation : {Interpolation::kNearest, Interpolation::kLinear}) {
    for (const Coordinates coordinates :
         {Coordinates::kAsymmetric, Coordinates::kHalfPixel, Coordinates::kAlignCorners}) {
      for (const Shape& sizes : {Shape{13, 25}, {3, 8}, {12, 4}, {7, 14}, {5, 1}, {1, 6}, {10, 15}}) {
        const Resize op{interpolation, coordinates};
        check({2, sizes[0], sizes[0], 37},
              [&](GraphMaker& g, ValueId x) { return g.resize(x, op, {sizes[1], sizes[1]}); });
      }
      check({3, 5, 4}, [&](GraphMaker& g, ValueId x) { return g.resize(x, {interpolation, coordinates}, {11}); });
    }
  }
}

TEST_P(Layers, TransposedConvolutionsTakeAnyKernelStridePaddingAndGroups) {
  for (const int64_t kernel : {1, 2, 3, 4}) {
    for (const int64_t stride : {1, 2, 3}) {
      for (const int64_t groups : {1, 2, 6}) {
        const Window window = Window::of({kernel, kernel}, stride, groups == 2 ? -1 : kernel / 3);
        check({2, 4, 5, 6},
              [&](GraphMaker& g, ValueId x) { return g.random.conv_transpose(g.builder, x, 18, window, groups); });
      }
      check({2, 7, 5}, [&](GraphMaker& g, ValueId x) {
        return g.random.conv_transpose(g.builder, x, 3, Window::of({kernel}, stride));
      });
    }
  }
}

TEST_P(Layers, PixelsMoveIntoChannelsAndBack) {
  for (const int64_t block : {2, 3}) {
    const auto through = [&](const Shape& from, const Shape& split, const Shape& order, const Shape& to) {
      check(from, [&](GraphMaker& g, ValueId x) {
        return g.conv(g.reshape(g.transpose(g.reshape(g.conv(x, g.channels(x)), split), order), to), 4, 3);
      });
    };
    const Shape deep{2, 4, 5, block * block * 7};
    const Shape wide{2, 4 * block, 5 * block, 7};
    through(deep, {2, 4, 5, block, block, 7}, {0, 1, 3, 2, 4, 5}, wide);
    through(deep, {2, 4, 5, 7, block, block}, {0, 1, 4, 2, 5, 3}, wide);
    through(wide, {2, 4, block, 5, block, 7}, {0, 1, 3, 2, 4, 5}, deep);
    through(deep, {2, 4, 5, block, block * 7}, {0, 1, 2, 4, 3}, deep);
    through({2, 4, 5, block}, {2, 4, 5, block}, {0, 3, 1, 2}, {2, block, 4, 5});
  }
}

TEST_P(Layers, MinimumAndMaximumAreExact) {
  for (const BinaryKind kind : {BinaryKind::kMin, BinaryKind::kMax}) {
    for (const Shape& other : {Shape{2, 9, 8, 35}, {2, 1, 1, 35}, {2, 9, 8, 1}}) {
      check({2, 9, 8, 35}, [&](GraphMaker& g, ValueId x) { return g.extremum(kind, g.input(other), x); });
    }
  }
}

TEST_P(Layers, AxesMayBeTransposedInAnyOrder) {
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{3, 67, 2, 70}}) {
    for (Shape order{0, 1, 2, 3}; std::ranges::next_permutation(order).found;) {
      check(shape, [&](GraphMaker& g, ValueId x) { return g.transpose(g.random.table(g.builder, x), order); });
    }
  }
  check({70, 3 * profile().bank_bytes / 4 / 70}, [](GraphMaker& g, ValueId x) { return g.transpose(x, {1, 0}); });
}

TEST_P(Layers, AnyAxisMayBeJoinedSlicedAndGathered) {
  for (const Shape& shape : {Shape{3, 5, 4, 1}, Shape{2, 9, 11, 50}, Shape{4, 3, 2, 5, 3}, Shape{40, 131}}) {
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      check(shape,
            [&](GraphMaker& g, ValueId x) { return g.concat({x, g.slice(x, axis, -1, 999), g.add(x, x)}, axis); });
      check(shape, [&](GraphMaker& g, ValueId x) { return g.slice(g.add(x, x), axis, -1, -999, -1 - axis % 2); });
      check(shape, [&](GraphMaker& g, ValueId x) {
        std::vector<int64_t> indices(6);
        for (int64_t& index : indices) index = g.random.integer(-shape[axis], shape[axis] - 1);
        return g.builder.add(Gather{axis}, {x, g.builder.constant(Tensor::of({2, 3}, indices))});
      });
    }
  }
}

TEST_P(Layers, PaddingTakesAnyModeOnAnyAxis) {
  for (const PadMode mode : {PadMode::kConstant, PadMode::kReflect, PadMode::kEdge, PadMode::kWrap}) {
    for (const int64_t channels : {1, 3, 70}) {
      for (const Shape& pads : {Shape{0, 1, 2, 0, 0, 3, 1, 0}, {1, -1, 9, 2, 2, 0, -2, 1}}) {
        check({2, 6, 5, channels}, [&](GraphMaker& g, ValueId x) {
          return g.conv(g.builder.add(Pad{mode, -77}, {g.add(x, x), g.builder.integers(pads)}), 4);
        });
      }
    }
  }
}

TEST_P(Layers, AnyAxesMayBeBroadcast) {
  const Shape full{2, 3, 5, 20};
  for (int ones = 1; ones < 16; ++ones) {
    Shape part = full;
    Shape rest = full;
    for (size_t axis = 0; axis < full.size(); ++axis) ((ones >> axis) % 2 != 0 ? part : rest)[axis] = 1;
    check(part, [&](GraphMaker& g, ValueId x) { return g.builder.add(Broadcast{}, {x, g.builder.integers(full)}); });
    check(part,
          [&](GraphMaker& g, ValueId x) { return g.random.binary(g.builder, BinaryKind::kSub, x, g.input(rest)); });
  }
}

TEST_P(Layers, ProductsOfActivationsTakeAnySize) {
  for (const int64_t depth : {1, 15, 16, 17, 33, 64, 130}) {
    for (const int64_t columns : {1, 16, 17, 32, 49, 130}) {
      const int64_t rows = std::array{1, 63, 64, 65, 7}[(depth + columns) % 5];
      check({rows, depth}, [&](GraphMaker& g, ValueId x) { return g.product(x, g.input({depth, columns})); });
    }
  }
  check({3, 1000}, [](GraphMaker& g, ValueId x) { return g.product(x, g.input({1000, 40})); });
  check({2, 1, 5, 9}, [](GraphMaker& g, ValueId x) { return g.product(x, g.input({3, 9, 4})); });
  check({2, 21, 24}, [](GraphMaker& g, ValueId x) {
    const ValueId scores = g.product(g.conv(x, 8), g.transpose(g.conv(x, 8), {0, 2, 1}));
    return g.add(g.product(g.softmax(scores, 2), g.conv(x, 24)), x);
  });
}

// Sums of one product hide no error in a term or a zero point.
TEST_P(Layers, ProductsOfActivationsAreExactAtAllZeroPoints) {
  for (const int32_t first : {-128, -127, 0, 127}) {
    for (const int32_t second : {-128, -127, -1, 0, 126, 127}) {
      check([&](uint32_t seed) {
        GraphMaker g(seed);
        const ValueId a = g.builder.input("a", {DType::kInt8, {40, 1}, Quantization::per_tensor(1, first)});
        const ValueId b = g.builder.input("b", {DType::kInt8, {1, 700}, Quantization::per_tensor(1, second)});
        return g.finish({g.product(a, b)});
      });
    }
  }
}

TEST_P(Layers, MaximaOverChannelsTakeAnyNumber) {
  for (const int64_t channels : {1, 2, 3, 5, 6, 7, 64, 67}) {
    check({1, 4, 6, channels}, [&](GraphMaker& g, ValueId x) {
      const ValueId rows = g.reshape(channels % 2 == 0 ? g.add(x, x) : x, {1, 24, channels, 1});
      return g.reshape(g.random.pool(g.builder, rows, PoolKind::kMax, Window::of({1, 0})), {1, 4, 6, 1});
    });
  }
}

TEST_P(Layers, SoftmaxTakesAnyAxisAndLength) {
  for (const int64_t length : {1, 2, 3, 16, 21, 33, 64, 197, 1000}) {
    check({2, 7, length}, [](GraphMaker& g, ValueId x) { return g.softmax(x, 2); });
  }
  for (const int64_t axis : {0, 1, 2, 3}) {
    check({2, 9, 10, 5}, [&](GraphMaker& g, ValueId x) { return g.conv(g.softmax(g.conv(x, 6), axis), 3); });
  }
}

// Long axes of random bytes have many ties.
TEST_P(Layers, ArgMaxTakesAnyAxisLengthAndRuleForTies) {
  int variant = 0;
  for (const int64_t length : {1, 2, 21, 64, 65, 128, 129, 257, 2100}) {
    for (const bool last : {false, true}) {
      const ArgReduce op{1, ++variant % 3 != 0, last};
      check({length < 1000 ? 30 : 4, length}, [&](GraphMaker& g, ValueId x) { return g.builder.add(op, {x}); });
    }
  }
  for (const int64_t axis : {0, 1, 2, 3}) {
    check({2, 5, 6, 7},
          [&](GraphMaker& g, ValueId x) { return g.builder.add(ArgReduce{axis}, {g.upsample(x, 2, 3)}); });
  }
}

TEST_P(Layers, LargeMaximaGoAlongRowsAndThenColumns) {
  for (const int64_t kernel : {4, 5, 9, 13}) {
    for (const int64_t stride : {1, 2}) {
      check({2, 7, 10, 12}, [&](GraphMaker& g, ValueId x) {
        return g.random.pool(g.builder, x, PoolKind::kMax, Window::of({kernel, kernel}, stride, kernel / 2));
      });
    }
  }
}

TEST_P(Layers, ExtremeSumsAreExact) {
  for (const int8_t weight : {int8_t{-127}, int8_t{127}}) {
    for (const int64_t groups : {1, 64}) {
      for (const double factor : {kMinRescale, 1e-5, 1e-3, kMaxRescale}) {
        check({1, 4, 4, 64}, [&](GraphMaker& g, ValueId x) {
          std::vector<int8_t> extremes(256, INT8_MIN);
          std::fill_n(extremes.begin(), 4, INT8_MAX);
          x = g.builder.add(Table{Quantization::per_tensor(1, INT8_MAX), extremes}, {x});
          const Shape shape{64, 3, 3, 64 / groups};
          std::vector<int32_t> biases(64);
          for (int32_t& bias : biases)
            bias = static_cast<int32_t>(g.random.integer(-2e9, 2e9) >> g.random.integer(0, 30));
          const Requantize to{g.random.quantization(), std::vector(64, make_rescale(factor))};
          return g.builder.add(Conv{Window::of({3, 3}, 1, 1), groups, to},
                               {x, g.builder.constant(Tensor::of(shape, std::vector(element_count(shape), weight))),
                                g.builder.constant(Tensor::of({64}, biases))});
        });
      }
    }
  }
}

TEST_P(Layers, RandomGraphsGiveTheReferenceBytes) {
  const bool is_tiny = profile().id == isa::kTiny.id;
  for (int i = 0; i < (is_tiny ? 600 : 100); ++i) {
    check([&](uint32_t seed) { return is_tiny ? random_graph(seed, 14, 30, 48) : random_graph(seed, 14, 70, 130); });
  }
}

std::vector<Target> targets() {
  std::vector<Target> all;
  for (const isa::Profile& profile : isa::kProfiles) {
    std::string name = fmt::format("emulated_{}", profile.name);
    std::ranges::replace(name, '-', '_');
    all.push_back({name, &profile, false, profile.inputs <= isa::kFz3.inputs ? 1 : 3});
  }
#ifdef AVOCET_HAS_SIM_TINY
  all.push_back({"rtl_tiny", &isa::kTiny, true, 3});
#endif
#ifdef AVOCET_HAS_SIM_FZ3
  all.push_back({"rtl_fz3", &isa::kFz3, true, 11});
#endif
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Layers, testing::ValuesIn(targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace avocet::fpga
