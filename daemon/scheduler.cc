#include "daemon/scheduler.h"

#include <algorithm>

#include "daemon/errors.h"

namespace avocet::daemon {
namespace {

Unavailable stopping() { return Unavailable("the daemon is stopping"); }

std::exception_ptr attempt(const Job& job) {
  try {
    if (Clock::now() >= job.deadline) throw DeadlineExceeded("the deadline passed while the request was queued");
    job.work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

Scheduler::Scheduler(const SchedulerLimits& limits)
    : limits_(limits),
      worker_count_(limits.workers > 0 ? limits.workers : static_cast<int>(std::thread::hardware_concurrency()) + 1) {
  for (int i = 0; i < worker_count_; ++i) workers_.emplace_back([this] { work(); });
}

Scheduler::~Scheduler() { stop(); }

void Scheduler::submit(Job job) {
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) throw stopping();
    // A job above the budget is let into empty queues, or it could never run.
    if (job.bytes > 0 && queued_bytes_ > 0 && queued_bytes_ + job.bytes > limits_.queued_bytes) {
      throw Overloaded(fmt::format("the daemon is overloaded: {} bytes of requests are queued", queued_bytes_),
                       "try again later");
    }
    Lane& lane = lanes_[job.lane];
    if (lane.waiting.size() >= limits_.queued_jobs) {
      throw Overloaded(fmt::format("{} is overloaded: {} requests are queued", job.lane, lane.waiting.size()),
                       "try again later");
    }
    // A lane that has just appeared goes behind those that were waiting.
    if (lane.waiting.empty() && lane.running == 0) lane.last_turn = ++turn_;
    queued_bytes_ += job.bytes;
    lane.waiting.push_back(std::move(job));
  }
  wake_.notify_one();
}

void Scheduler::stop() {
  std::vector<Job> refused;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (auto& [name, lane] : lanes_) {
      std::ranges::move(lane.waiting, std::back_inserter(refused));
      lane.waiting.clear();
    }
  }
  wake_.notify_all();
  for (const Job& job : refused) job.done(std::make_exception_ptr(stopping()));
  workers_.clear();
}

size_t Scheduler::queued() const {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (const auto& [name, lane] : lanes_) count += lane.waiting.size();
  return count;
}

Scheduler::Lanes::iterator Scheduler::next_lane() {
  const int share = std::max(1, worker_count_ - 1);
  auto best = lanes_.end();
  for (auto each = lanes_.begin(); each != lanes_.end(); ++each) {
    const Lane& lane = each->second;
    if (lane.waiting.empty() || lane.running >= share) continue;
    if (best == lanes_.end() || lane.last_turn < best->second.last_turn) best = each;
  }
  return best;
}

void Scheduler::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto chosen = next_lane();
    if (chosen == lanes_.end()) {
      wake_.wait(lock);
      continue;
    }
    Lane& lane = chosen->second;
    {
      const Job job = std::move(lane.waiting.front());
      lane.waiting.pop_front();
      queued_bytes_ -= job.bytes;
      ++lane.running;
      lane.last_turn = ++turn_;
      // This worker may have passed over the lane whose share it has just freed.
      if (next_lane() != lanes_.end()) wake_.notify_one();
      lock.unlock();
      job.done(attempt(job));
    }
    lock.lock();
    if (--lane.running == 0 && lane.waiting.empty()) lanes_.erase(chosen);
  }
}

}  // namespace avocet::daemon
