#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <random>
#include <thread>

#include "base/arena.h"
#include "base/boxes.h"
#include "base/files.h"
#include "base/integer.h"
#include "base/pages.h"
#include "base/thread_pool.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Integer, TiesRoundTowardPlusInfinity) {
  const Rescale half = make_rescale(0.5);
  EXPECT_EQ(rescale(1, half, {}), 1);
  EXPECT_EQ(rescale(-1, half, {}), 0);
  EXPECT_EQ(rescale(-3, half, {}), -1);
  EXPECT_EQ(rescale(5, half, {.zero_point = -10}), -7);
  EXPECT_EQ(rescale(-1000, half, {.min = -3}), -3);
}

TEST(Integer, AnAddRoundsOnce) {
  // Rounded apart, 0.4 + 0.4 would be 0.
  EXPECT_EQ(add_rescaled(1, 1, make_add_rescale(0.4, 0.4), {}), 1);
}

TEST(Integer, QuantisingTiesToEvenAndSaturates) {
  EXPECT_EQ(quantize(2.5F, 1, {}), 2);
  EXPECT_EQ(quantize(-3.5F, 1, {}), -4);
  EXPECT_EQ(quantize(INFINITY, 1, {}), 127);
  EXPECT_EQ(quantize(NAN, 1, {.zero_point = 7}), 7);
}

TEST(Integer, ARescaleKeepsSeventeenBitsAndIgnoresSaturationTo27) {
  test::Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const double factor = i == 0 ? kMinRescale : i == 1 ? kMaxRescale : std::exp2(random.real(-18, 8.9));
    const Rescale r = make_rescale(factor);
    ASSERT_TRUE(fits_one_dsp(r)) << factor;
    ASSERT_NEAR(std::ldexp(r.multiplier, -r.shift) / factor, 1, 0x1p-17);
    const auto sum = static_cast<int32_t>(random.integer(-(1 << 27), 1 << 27));
    const OutputRange out{.zero_point = random.pick({-128, 0, 127})};
    ASSERT_EQ(rescale(sum, r, out), rescale(std::clamp(sum, -(1 << 26), (1 << 26) - 1), r, out));
  }
  EXPECT_THAT(error_of([] { make_rescale(1e-7); }), HasSubstr("outside"));
  EXPECT_THAT(error_of([] { make_rescale(NAN); }), HasSubstr("outside"));
}

TEST(Integer, DividingARescaleKeepsItsPrecision) {
  for (const int64_t count : {1, 2, 3, 9, 49, 1000, 518400, 1 << 23}) {
    for (const double factor : {kMinRescale, 0.3, 0.99999, 1.0, kMaxRescale}) {
      const Rescale r = divide(make_rescale(factor), count);
      EXPECT_LT(r.multiplier, 1 << kMultiplierBits);
      EXPECT_NEAR(std::ldexp(r.multiplier, -r.shift) * static_cast<double>(count) / factor, 1, 0x1p-16);
    }
  }
}

TEST(Arena, BlocksAliveTogetherNeverOverlap) {
  test::Random random(2);
  std::vector<ArenaBlock> blocks;
  for (int i = 0; i < 300; ++i) {
    const auto first = static_cast<size_t>(random.integer(0, 100));
    blocks.push_back({static_cast<size_t>(random.integer(0, 999)), first, first + random.integer(0, 9)});
  }
  const ArenaPlan plan = plan_arena(blocks);
  for (size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_LE(plan.offsets[i] + blocks[i].bytes, plan.bytes);
    for (size_t j = 0; j < i; ++j) {
      if (blocks[i].last < blocks[j].first || blocks[j].last < blocks[i].first) continue;
      ASSERT_LE(std::min(plan.offsets[i] + blocks[i].bytes, plan.offsets[j] + blocks[j].bytes),
                std::max(plan.offsets[i], plan.offsets[j]));
    }
  }
}

TEST(Arena, AChainNeedsTwoBlocks) {
  std::vector<ArenaBlock> chain(100000);
  for (size_t i = 0; i < chain.size(); ++i) chain[i] = {640, i, i + 1};
  EXPECT_EQ(plan_arena(chain).bytes, 1280);
}

TEST(Boxes, ABoxIsDroppedOnlyByABetterOneThatWasKept) {
  const std::vector<ScoredBox> boxes{{{4, 0, 14, 10}, 0.7F, 2}, {{0, 0, 10, 10}, 0.9F, 0}, {{2, 0, 12, 10}, 0.8F, 1}};
  EXPECT_THAT(suppress(boxes, {}), ElementsAre(testing::Field(&ScoredBox::id, 0), testing::Field(&ScoredBox::id, 2)));
  EXPECT_EQ(suppress(boxes, {.max_candidates = 2}).size(), 1);
}

// So many boxes are kept that the index takes over.
TEST(Boxes, ManyAreSuppressedAsIfEachWereComparedWithAllBetterOnes) {
  std::mt19937 generator(1);
  const auto up_to = [&](unsigned most) { return static_cast<float>(generator() % most); };
  for (const float threshold : {0.0F, 0.3F, 0.5F, 0.9F}) {
    const Suppression options{threshold, 1200, 1000, 0.999F, threshold == 0.3F};
    std::vector<ScoredBox> boxes;
    for (int64_t i = 0; i < 1200; ++i) {
      const float x = i % 97 == 0 ? NAN : up_to(150);
      const float y = up_to(150);
      const unsigned side = i % 9 == 0 ? 60 : 8;
      boxes.push_back({{x, y, x + up_to(side) - 1, i % 89 == 0 ? INFINITY : y + up_to(side)}, 2000.0F - i, i});
    }
    std::vector<int64_t> expected;
    float limit = threshold;
    for (const ScoredBox& box : boxes) {
      const auto hides = [&](int64_t id) {
        return intersection_over_union(boxes[id].box, box.box, options.inclusive_corners) > limit;
      };
      if (std::ssize(expected) == options.max_kept || std::ranges::any_of(expected, hides)) continue;
      expected.push_back(box.id);
      if (limit > 0.5F) limit *= options.iou_decay;
    }
    std::ranges::shuffle(boxes, generator);
    std::vector<int64_t> actual;
    for (const ScoredBox& box : suppress(boxes, options)) actual.push_back(box.id);
    EXPECT_EQ(actual, expected) << threshold;
  }
}

TEST(Pages, ReleasingThemLosesNoBytes) {
  const test::ScratchFolder folder;
  const std::string text(50'000, 'x');
  write_file(folder / "file", text);
  for (const Bytes& bytes : {map_file(folder / "file"), read_file(folder / "file")}) {
    release_pages(bytes.slice(100, 40'000));
    EXPECT_EQ(bytes.text(), text);
  }
}

TEST(ThreadPool, EveryTaskRunsOnceWithSeveralCallers) {
  ThreadPool pool(3);
  std::atomic<int> wrong{0};
  const auto caller = [&] {
    for (int tasks = 0; tasks < 200; ++tasks) {
      std::vector<int> runs(tasks);
      std::array<std::atomic<bool>, 3> busy{};
      pool.parallel_for(tasks, [&](int64_t task, int thread) {
        if (busy.at(thread).exchange(true)) ++wrong;
        ++runs[task];
        busy.at(thread) = false;
      });
      if (std::ranges::count(runs, 1) != tasks) ++wrong;
    }
  };
  {
    const std::jthread first(caller);
    const std::jthread second(caller);
  }
  EXPECT_EQ(wrong, 0);
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const test::ScratchFolder folder;
  write_file(folder / "a", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { write_file(folder / "a", std::string(5000, 'x')); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(error, HasSubstr("File too large"));
  EXPECT_EQ(read_file(folder / "a").text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, WritingFollowsALink) {
  const test::ScratchFolder folder;
  write_file(folder / "real", "old");
  std::filesystem::create_symlink("real", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(map_file(folder / "real").text(), "new");
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  const test::ScratchFolder folder;
  EXPECT_THAT(error_of([&] { read_file(folder / "none"); }), HasSubstr("none: No such file"));
  EXPECT_THAT(error_of([&] { map_file(folder.path()); }), HasSubstr("it is a folder"));
}

TEST(Errors, QuotedTextCannotBreakALine) { EXPECT_EQ(quote("a\n\"b\"\x1b"), R"("a\n\"b\"\x1b")"); }

}  // namespace
}  // namespace avocet
