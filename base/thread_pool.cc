#include "base/thread_pool.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "base/error.h"

namespace avocet {
namespace {

constexpr int kMaxThreads = 256;

// Longer than the gap between two layers, far shorter than the gap between two frames.
constexpr std::chrono::microseconds kSpin{100};

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMaxThreads) : 1;
}

template <typename Condition>
bool spin_until(const Condition& condition) {
  if (condition()) return true;
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

// The tasks that are meant for one thread. It takes them from the front, and idle threads take them from the back.
class alignas(64) Share {
 public:
  static constexpr int64_t kMostTasks = UINT32_MAX;

  void assign(int64_t first, int64_t end) {
    range_.store({static_cast<uint32_t>(first), static_cast<uint32_t>(end)}, std::memory_order_relaxed);
  }

  std::optional<int64_t> take(bool is_own) {
    for (Range range = range_.load(); range.first < range.end;) {
      const Range rest = is_own ? Range{range.first + 1, range.end} : Range{range.first, range.end - 1};
      if (range_.compare_exchange_weak(range, rest)) return is_own ? range.first : rest.end;
    }
    return std::nullopt;
  }

 private:
  struct Range {
    uint32_t first;
    uint32_t end;
  };

  std::atomic<Range> range_{};
};

}  // namespace

struct ThreadPool::State {
  std::atomic<bool> taken{false};  // by the caller whose loop the workers serve
  alignas(64) std::atomic<bool> stopping{false};
  const void* body = nullptr;
  Call call = nullptr;
  // A worker reads the loop only while it is counted in `inside` and has seen `open`. So the caller waits only for
  // workers that have joined, never for one that is still waking up.
  std::atomic<bool> open{false};
  std::atomic<uint32_t> generation{0};
  alignas(64) std::atomic<int> inside{0};
  // A thread gets the same part of each loop, so it finds in its own cache what it wrote in the one before.
  alignas(64) std::vector<Share> shares;
  std::vector<std::jthread> workers;

  ~State() {
    stopping = true;
    wake();
  }

  void wake() {
    ++generation;
    generation.notify_all();
  }

  void take_tasks(int thread) {
    for (size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(thread + i) % shares.size()];
      while (const std::optional<int64_t> task = share.take(i == 0)) call(body, *task, thread);
    }
  }

  void work(int thread) {
    for (uint32_t seen = 0; !stopping;) {
      if (!spin_until([&] { return generation != seen; })) generation.wait(seen);
      seen = generation;
      ++inside;
      if (open) take_tasks(thread);
      --inside;
    }
  }
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>()) {
  require(threads >= 0 && threads <= kMaxThreads, "{} threads were asked for; the limit is {}", threads, kMaxThreads);
  if (threads == 0) threads = usable_cores();
  state_->shares = std::vector<Share>(threads);
  for (int thread = 1; thread < threads; ++thread) {
    state_->workers.emplace_back([state = state_.get(), thread] { state->work(thread); });
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return static_cast<int>(state_->workers.size()) + 1; }

void ThreadPool::run(int64_t tasks, const void* body, Call call) {
  State& state = *state_;
  if (tasks <= 1 || tasks > Share::kMostTasks || state.workers.empty() || state.taken.exchange(true)) {
    for (int64_t task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  state.body = body;
  state.call = call;
  for (int64_t thread = 0, threads = size(); thread < threads; ++thread) {
    state.shares[thread].assign((tasks * thread + threads - 1) / threads,
                                (tasks * (thread + 1) + threads - 1) / threads);
  }
  state.open = true;
  state.wake();
  state.take_tasks(0);
  state.open = false;
  const auto finished = [&] { return state.inside == 0; };
  if (!spin_until(finished)) {
    while (!finished()) std::this_thread::yield();
  }
  state.taken = false;
}

}  // namespace avocet
