#pragma once

#include <cstdint>
#include <memory>

namespace avocet {

// Spreads loops over threads. Between loops the workers spin for a moment, then sleep.
class ThreadPool {
 public:
  // `threads` counts the caller. Zero means one for each core that this process may use.
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const;

  // Calls body(task, thread) for each task in [0, tasks), and returns when all are done. `thread` is below size(), and
  // no two calls of this loop run at once with the same one. A caller that finds the workers busy with another loop
  // runs its own tasks. `body` must not throw. Nothing is allocated.
  template <typename Body>
  void parallel_for(int64_t tasks, const Body& body) {
    run(tasks, &body,
        [](const void* erased, int64_t task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);
  struct State;

  void run(int64_t tasks, const void* body, Call call);

  std::unique_ptr<State> state_;
};

}  // namespace avocet
