#include "drivers/driver.h"

namespace avocet {

void check_deadline(Deadline deadline) {
  if (deadline != kNoDeadline && Clock::now() > deadline) throw DeadlineExceeded("the deadline passed during the run");
}

WeightCache::Erased WeightCache::get_erased(const Tensor& weights, std::string layout,
                                            const std::function<Erased()>& pack) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<const void>& entry = entries_[{weights.bytes().data(), weights.shape(), std::move(layout)}];
  if (Erased packed = entry.lock()) return packed;
  // Holding the source keeps other weights from taking its address, which is the key.
  const auto held = std::make_shared<std::pair<Bytes, Erased>>(weights.bytes(), pack());
  Erased packed(held, held->second.get());
  entry = packed;
  return packed;
}

}  // namespace avocet
