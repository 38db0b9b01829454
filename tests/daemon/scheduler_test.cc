#include "daemon/scheduler.h"

#include <future>

#include "daemon/errors.h"
#include "tests/support/support.h"

namespace avocet::daemon {
namespace {

using namespace std::chrono_literals;

std::future<void> submit(Scheduler& scheduler, Job job) {
  const auto outcome = std::make_shared<std::promise<void>>();
  if (!job.work) job.work = [] {};
  job.done = [outcome](const std::exception_ptr& error) {
    error ? outcome->set_exception(error) : outcome->set_value();
  };
  scheduler.submit(std::move(job));
  return outcome->get_future();
}

// Holds a worker from its construction until it is released.
class Blocker {
 public:
  Blocker(Scheduler& scheduler, std::string lane) {
    const auto started = std::make_shared<std::promise<void>>();
    outcome_ = submit(scheduler, {.lane = std::move(lane), .work = [started, gate = gate_.get_future().share()] {
                                    started->set_value();
                                    gate.wait();
                                  }});
    started->get_future().wait();
  }

  void release() {
    gate_.set_value();
    outcome_.get();
  }

 private:
  std::promise<void> gate_;
  std::future<void> outcome_;
};

TEST(Scheduler, ReportsWhatAJobThrowsAndRunsTheNext) {
  Scheduler scheduler({.workers = 1});
  EXPECT_THROW(submit(scheduler, {.lane = "a", .work = [] { throw InvalidInput("bad"); }}).get(), InvalidInput);
  EXPECT_NO_THROW(submit(scheduler, {.lane = "a"}).get());
}

TEST(Scheduler, RefusesAFullLaneAtOnceButNotTheOthers) {
  Scheduler scheduler({.workers = 1, .queued_jobs = 2});
  Blocker blocker(scheduler, "a");
  submit(scheduler, {.lane = "a"});
  auto last = submit(scheduler, {.lane = "a"});
  EXPECT_THROW(submit(scheduler, {.lane = "a"}), Overloaded);
  submit(scheduler, {.lane = "b"});
  EXPECT_EQ(scheduler.queued(), 3);
  blocker.release();
  last.get();
  EXPECT_NO_THROW(submit(scheduler, {.lane = "a"}).get());
}

TEST(Scheduler, BoundsQueuedBytesYetAdmitsOneLargeJobAndWeightlessOnes) {
  Scheduler scheduler({.workers = 1, .queued_bytes = 100});
  Blocker blocker(scheduler, "a");
  auto large = submit(scheduler, {.lane = "a", .bytes = 150});
  EXPECT_THROW(submit(scheduler, {.lane = "b", .bytes = 1}), Overloaded);
  EXPECT_NO_THROW(submit(scheduler, {.lane = "camera"}));
  blocker.release();
  large.get();
  EXPECT_NO_THROW(submit(scheduler, {.lane = "b", .bytes = 100}).get());
}

TEST(Scheduler, NeverRunsAJobWhoseDeadlinePassedInTheQueue) {
  Scheduler scheduler({.workers = 1});
  Blocker blocker(scheduler, "a");
  bool ran = false;
  auto late = submit(scheduler, {.lane = "a", .deadline = Clock::now() + 1ms, .work = [&] { ran = true; }});
  std::this_thread::sleep_for(2ms);
  blocker.release();
  EXPECT_THROW(late.get(), DeadlineExceeded);
  EXPECT_FALSE(ran);
}

TEST(Scheduler, LanesTakeTurns) {
  Scheduler scheduler({.workers = 1});
  Blocker blocker(scheduler, "gate");
  std::string order;
  std::vector<std::future<void>> outcomes;
  for (const char lane : std::string("aaabbb")) {
    outcomes.push_back(submit(scheduler, {.lane = {lane}, .work = [&order, lane] { order += lane; }}));
  }
  blocker.release();
  for (auto& outcome : outcomes) outcome.get();
  EXPECT_EQ(order, "ababab");
}

TEST(Scheduler, ASlowLaneLeavesAWorkerForTheOthers) {
  Scheduler scheduler({.workers = 2});
  Blocker blocker(scheduler, "slow");
  auto second = submit(scheduler, {.lane = "slow"});
  submit(scheduler, {.lane = "quick"}).get();
  EXPECT_EQ(second.wait_for(20ms), std::future_status::timeout);
  blocker.release();
  second.get();
}

TEST(Scheduler, StopFailsQueuedJobsAndFinishesRunningOnes) {
  Scheduler scheduler({.workers = 1});
  Blocker blocker(scheduler, "a");
  auto queued = submit(scheduler, {.lane = "a"});
  auto stopped = std::async(std::launch::async, [&] { scheduler.stop(); });
  EXPECT_THROW(queued.get(), Unavailable);
  EXPECT_THROW(submit(scheduler, {.lane = "a"}), Unavailable);
  EXPECT_EQ(stopped.wait_for(10ms), std::future_status::timeout);
  blocker.release();
}

}  // namespace
}  // namespace avocet::daemon
