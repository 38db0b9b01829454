#include "daemon/service.h"

#include "base/files.h"
#include "drivers/reference/reference.h"
#include "graph/builder.h"
#include "tests/support/support.h"

namespace avocet::daemon {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

void save_adder(const fs::path& path, float addend) {
  Builder builder;
  const ValueId x = builder.input("x", {.shape = {1}});
  builder.output("y", builder.add(Binary{.kind = BinaryKind::kAdd}, {x, builder.scalar(addend)}));
  fs::create_directories(path.parent_path());
  save_model({.graph = std::move(builder).finish()}, path);
}

float addend_of(const ServedModel& model) {
  const std::vector inputs{Tensor::of<float>({1}, {0})};
  return model.run(inputs, kNoDeadline).outputs.at(0).elements<float>()[0];
}

class Folder : public testing::Test {
 protected:
  Repository load() const { return {folder_.path(), open_device("reference")}; }

  test::ScratchFolder folder_;
};

TEST_F(Folder, TheDefaultVersionIsTheNewestThatLoads) {
  save_adder(folder_ / "m/2/model.avm", 2);
  save_adder(folder_ / "m/10/model.avm", 10);
  save_adder(folder_ / "m/11/model.avm", 11);
  save_adder(folder_ / "m/draft/model.avm", 12);
  fs::resize_file(folder_ / "m/11/model.avm", 40);
  const Repository models = load();
  EXPECT_EQ(addend_of(*models.find("m")), 10);
  EXPECT_EQ(addend_of(*models.find("m", "2")), 2);
  EXPECT_THAT(models.versions("m"), ElementsAre("2", "10"));
  EXPECT_THROW(models.find("m", "11"), Unavailable);
  EXPECT_THROW(models.find("m", "3"), NotFound);
  EXPECT_THROW(models.find("m/2"), NotFound);
}

TEST_F(Folder, ABadFileIsListedWithItsReasonAndTheRestServe) {
  write_file(folder_ / "bad.avm", "not a model");
  write_file(folder_ / "notes.txt", "ignored");
  save_adder(folder_ / "good.avm", 1);
  const Repository models = load();
  const std::vector<ModelStatus> list = models.list();
  ASSERT_EQ(list.size(), 2);
  EXPECT_NE(list[0].error, "");
  EXPECT_EQ(list[1].error, "");
  EXPECT_THAT(list[1].note, HasSubstr("--calibrate"));
  EXPECT_EQ(addend_of(*models.find("good", "1")), 1);
}

TEST_F(Folder, AModelOutlivesItsFileBeingOverwrittenInPlace) {
  save_adder(folder_ / "m.avm", 7);
  const Repository models = load();
  fs::resize_file(folder_ / "m.avm", 0);
  EXPECT_EQ(addend_of(*models.find("m")), 7);
}

TEST_F(Folder, AModelIsQuickOnlyForTheShapesOfAQuickRun) {
  Builder builder;
  builder.output("y", builder.add(Unary{.kind = UnaryKind::kNeg}, {builder.input("x", {.shape = {kOpen}})}));
  save_model({.graph = std::move(builder).finish()}, folder_ / "m.avm");
  const auto model = load().find("m");
  const std::vector small{Tensor::of<float>({1}, {0})};
  const std::vector large{Tensor::of({1 << 20}, std::vector<float>(1 << 20))};
  EXPECT_FALSE(model->is_quick(small));
  // A busy machine can hold up any one run.
  for (int i = 0; i < 1000 && !model->is_quick(small); ++i) model->run(small, kNoDeadline);
  EXPECT_TRUE(model->is_quick(small));
  EXPECT_FALSE(model->is_quick(large));
  model->run(large, kNoDeadline);
  EXPECT_FALSE(model->is_quick(large));
}

TEST_F(Folder, AClientMayNameOnlyFilesInsideTheMediaFolder) {
  const fs::path media = fs::canonical(folder_.path()) / "media";
  fs::create_directories(media / "clips");
  fs::create_directories(folder_ / "media-private");
  write_file(media / "clips/a.mp4", "");
  write_file(folder_ / "media-private/b.mp4", "");
  fs::create_symlink(folder_ / "media-private/b.mp4", media / "link.mp4");

  EXPECT_EQ(permitted_source("clips/a.mp4", media), media / "clips/a.mp4");
  EXPECT_EQ(permitted_source(media / "clips/../clips/a.mp4", media), media / "clips/a.mp4");
  EXPECT_THROW(permitted_source("absent.mp4", media), NotFound);
  EXPECT_THROW(permitted_source("absent/../link.mp4", media), NotFound);
  EXPECT_THROW(permitted_source("link.mp4", media), Forbidden);
  EXPECT_THROW(permitted_source("../media-private/b.mp4", media), Forbidden);
  EXPECT_THROW(permitted_source(folder_ / "media-private/absent.mp4", media), Forbidden);
  EXPECT_THAT(error_of([&] { permitted_source(media / "clips/a.mp4", {}); }), HasSubstr("--media"));
}

TEST(Source, AClientMayNameOnlyV4l2DevicesAndRtspUrls) {
  for (const char* source : {"/dev/video77", "3", "/dev/v4l/by-id/absent", "rtsp://camera.invalid/door"}) {
    EXPECT_EQ(permitted_source(source, {}), source);
  }
  for (const char* source : {"/dev/null", "/dev/video0/../null", "http://camera.invalid/door", "file:///a.mp4"}) {
    EXPECT_THROW(permitted_source(source, {}), Forbidden) << source;
  }
  EXPECT_THROW(permitted_source("rtsp://camera.invalid/\r\n", {}), InvalidInput);
}

TEST(Name, MustPrintAsItself) {
  for (const char* name : {"door", "Front door 2", "T\xC3\xBCr"}) EXPECT_NO_THROW(check_name(name)) << name;
  for (const char* name : {"", "a/b", "a\nb", "\x1b[2J", "T\xFCr"}) EXPECT_THROW(check_name(name), InvalidInput);
  EXPECT_THROW(check_name(std::string(129, 'a')), InvalidInput);
}

TEST(Subscription, ASlowWatcherLosesItsOldestUpdatesAndIsToldHowMany) {
  int wakes = 0;
  Subscription subscription([&] { ++wakes; });
  const uint64_t count = Subscription::kCapacity + 5;
  for (uint64_t number = 0; number < count; ++number) {
    subscription.push(std::make_shared<const CameraUpdate>(FrameResult{.number = number}));
  }
  subscription.end(nullptr);
  EXPECT_EQ(wakes, count + 1);
  for (uint64_t number = 5; number < count; ++number) {
    const Subscription::Next next = subscription.next();
    ASSERT_TRUE(next.update);
    EXPECT_EQ(std::get<FrameResult>(*next.update).number, number);
    EXPECT_EQ(next.lost, number == 5 ? 5 : 0);
  }
  EXPECT_TRUE(subscription.next().ended);
}

// An accelerator that takes every node and fails every run.
class BrokenDriver final : public Driver {
  struct Run final : Execution {
    void start(const Invocation&) override { throw DeviceFault("the bus failed"); }
  };
  struct Compiled final : Segment {
    Estimate estimate() const override { return {}; }
    std::unique_ptr<Execution> instantiate() const override { return std::make_unique<Run>(); }
  };

  std::string_view name() const override { return "fpga"; }
  std::string refusal(const Graph&, const Node&) const override { return {}; }
  std::unique_ptr<Segment> compile(Graph, WeightCache&) const override { return std::make_unique<Compiled>(); }
};

TEST_F(Folder, AFaultOfTheAcceleratorIsAnsweredFromTheCpuAndShowsInTheStatus) {
  Builder builder;
  const ValueId x = builder.input("x", {.shape = {1, 1}});
  builder.output("y", builder.add(MatMul{}, {x, builder.constant(Tensor::of<float>({1, 1}, {3}))}));
  save_model({.graph = std::move(builder).finish()}, folder_ / "m.avm");
  const ServedModel model(
      "m", "1", folder_ / "m.avm",
      std::make_shared<Device>(Device{"fpga", reference::make_driver(), std::make_unique<BrokenDriver>()}));

  const std::vector inputs{Tensor::of<float>({1, 1}, {2})};
  EXPECT_EQ(model.run(inputs, kNoDeadline).outputs.at(0).elements<float>()[0], 6);
  EXPECT_EQ(model.status().fail_overs, 1);
  EXPECT_THAT(model.status().last_fault, HasSubstr("the bus failed"));
}

}  // namespace
}  // namespace avocet::daemon
