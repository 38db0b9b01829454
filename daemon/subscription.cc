#include "daemon/subscription.h"

namespace avocet::daemon {

void Subscription::push(std::shared_ptr<const CameraUpdate> update) {
  {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    if (updates_.size() == kCapacity) {
      updates_.pop_front();
      ++lost_;
    }
    updates_.push_back(std::move(update));
  }
  wake_();
}

void Subscription::end(std::exception_ptr error) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(ended_, true)) return;
    error_ = std::move(error);
  }
  wake_();
}

Subscription::Next Subscription::next() {
  const std::lock_guard lock(mutex_);
  if (updates_.empty()) return {.ended = ended_, .error = error_};
  Next next{.update = std::move(updates_.front()), .lost = std::exchange(lost_, 0)};
  updates_.pop_front();
  return next;
}

}  // namespace avocet::daemon
