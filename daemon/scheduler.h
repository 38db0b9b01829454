#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <thread>

#include "drivers/driver.h"

namespace avocet::daemon {

struct SchedulerLimits {
  int workers = 0;                                // zero means one more than there are cores
  size_t queued_jobs = 64;                        // in each lane
  size_t queued_bytes = size_t{512} * (1 << 20);  // in all lanes together
};

struct Job {
  std::string lane;
  Deadline deadline = kNoDeadline;
  size_t bytes = 0;  // what the job holds while it waits
  std::function<void()> work;

  // Called exactly once, with what `work` threw or with why it never ran. It must not throw.
  std::function<void(std::exception_ptr)> done;
};

// Runs jobs on a fixed set of threads. Lanes take turns, and no lane gets every thread, so a slow model cannot starve
// a quick one.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  // Never waits. Throws Overloaded or Unavailable, and then `done` is not called.
  void submit(Job job);

  // Fails the jobs that wait, refuses new ones, and returns when those that run have finished.
  void stop();

  size_t queued() const;

 private:
  struct Lane {
    std::deque<Job> waiting;
    int running = 0;
    uint64_t last_turn = 0;
  };
  using Lanes = std::map<std::string, Lane>;

  Lanes::iterator next_lane();
  void work();

  const SchedulerLimits limits_;
  const int worker_count_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Lanes lanes_;  // only those with a job that waits or runs
  size_t queued_bytes_ = 0;
  uint64_t turn_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace avocet::daemon
