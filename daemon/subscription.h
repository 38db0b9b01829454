// What a camera tells those who watch it.
#pragma once

#include <deque>
#include <variant>

#include "drivers/driver.h"
#include "vision/result.h"

namespace avocet::daemon {

enum class CameraState { kConnecting, kRunning, kDown, kEnded };

struct CameraStatus {
  std::string name;
  std::string source;  // without credentials
  std::string model;
  CameraState state = CameraState::kConnecting;
  std::string error;  // why it is down, or why its last frame has no result
  uint64_t frames = 0;
  uint64_t results = 0;
  uint64_t reconnections = 0;
  size_t watchers = 0;
};

struct FrameResult {
  uint64_t number = 0;
  Clock::time_point captured;
  Clock::duration inference{};
  vision::ImageResult result;
};

using CameraUpdate = std::variant<FrameResult, CameraStatus>;

// One watcher's queue. A camera never waits for it: when it is full, its oldest update is dropped and counted.
class Subscription {
 public:
  static constexpr size_t kCapacity = 32;

  struct Next {
    std::shared_ptr<const CameraUpdate> update;  // null if none waits
    uint64_t lost = 0;                           // dropped since the update before
    bool ended = false;                          // none waits, and none will come
    std::exception_ptr error;                    // why it ended, unless it ended normally
  };

  // `wake` is called, from any thread, when next() has something new. It may call next() but not the camera.
  explicit Subscription(std::function<void()> wake) : wake_(std::move(wake)) {}

  void push(std::shared_ptr<const CameraUpdate> update);

  // Updates that wait are still delivered. Only the first call counts.
  void end(std::exception_ptr error);

  Next next();

 private:
  const std::function<void()> wake_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<const CameraUpdate>> updates_;
  uint64_t lost_ = 0;
  bool ended_ = false;
  std::exception_ptr error_;
};

}  // namespace avocet::daemon
