#include "drivers/fpga/allocator.h"

#include <bit>

namespace avocet::fpga {
namespace {

// The cycles in which each engine reads or writes one bank.
struct BankUse {
  double matrix_reads = 0;
  double vector_reads = 0;
  double matrix_writes = 0;
  double vector_writes = 0;
};

class Allocator {
 public:
  Allocator(const isa::Profile& profile, std::span<const Interval> busy, double cycles)
      : profile_(profile),
        capacity_(isa::activation_bytes(profile)),
        bank_bits_(std::countr_zero(static_cast<unsigned>(profile.bank_bytes))),
        busy_(busy),
        cycles_(cycles) {}

  // A `tight` placement leaves no holes, so it succeeds more often.
  std::optional<double> place_all(std::vector<Allocation>& allocations, bool tight) {
    placed_.clear();
    placed_.reserve(allocations.size());
    banks_.assign(profile_.banks, {});
    std::vector<Allocation*> waiting;
    waiting.reserve(allocations.size());
    double cost = 0;
    for (Allocation& allocation : allocations) {
      if (allocation.bytes.empty()) continue;
      if (!allocation.placed) {
        waiting.push_back(&allocation);
        continue;
      }
      cost += conflicts(allocation, allocation.bytes);
      record(allocation);
    }
    std::ranges::sort(waiting, {}, [](const Allocation* allocation) {
      return std::tuple{!allocation->lasting, -allocation->bytes.size(), allocation};
    });
    for (Allocation* allocation : waiting) {
      if (!place(*allocation, tight || allocation->lasting)) return {};
      cost += penalty(*allocation, allocation->bytes);
      record(*allocation);
    }
    return cost;
  }

 private:
  // Calls `visit` with each bank that the bytes lie in, and their share there.
  void for_each_bank(Interval bytes, const auto& visit) const {
    const int64_t first = bytes.begin >> bank_bits_;
    const int64_t last = (bytes.end - 1) >> bank_bits_;
    if (first == last) return visit(first, 1.0);
    for (int64_t bank = first; bank <= last; ++bank) {
      const int64_t there = bytes.overlap(Interval::of(bank << bank_bits_, profile_.bank_bytes));
      visit(bank, static_cast<double>(there) / static_cast<double>(bytes.size()));
    }
  }

  void record(const Allocation& allocation) {
    const auto address = [](const Allocation* other) { return other->bytes.begin; };
    placed_.insert(std::ranges::upper_bound(placed_, allocation.bytes.begin, {}, address), &allocation);
    for_each_bank(allocation.bytes, [&](int64_t bank, double share) {
      BankUse& use = banks_[bank];
      use.matrix_reads += share * allocation.matrix_reads;
      use.vector_reads += share * allocation.vector_reads;
      use.matrix_writes += share * allocation.matrix_writes;
      use.vector_writes += share * allocation.vector_writes;
    });
  }

  double conflicts(const Allocation& a, Interval at) const {
    double meetings = 0;
    for_each_bank(at, [&](int64_t bank, double share) {
      const BankUse& b = banks_[bank];
      meetings += share * (a.matrix_reads * b.vector_reads + a.vector_reads * b.matrix_reads +
                           a.matrix_writes * b.vector_writes + a.vector_writes * b.matrix_writes);
    });
    return meetings / cycles_;
  }

  double penalty(const Allocation& allocation, Interval at) const {
    const bool waits =
        allocation.wait > 0 && std::ranges::any_of(busy_, [&](Interval used) { return used.overlap(at) > 0; });
    return conflicts(allocation, at) + (waits ? allocation.wait : 0);
  }

  bool place(Allocation& allocation, bool at_gap_ends) const {
    constexpr double kCyclesPerByteFromEnd = 1e-4;  // only breaks ties
    const int64_t size = allocation.bytes.size();
    std::optional<double> best;
    Interval gap;
    const auto consider = [&](int64_t address) {
      if (address < gap.begin || address + size > gap.end) return;
      const auto distance = static_cast<double>(allocation.high ? capacity_ - size - address : address);
      const double score = penalty(allocation, Interval::of(address, size)) + distance * kCyclesPerByteFromEnd;
      if (best && *best <= score) return;
      best = score;
      allocation.bytes = Interval::of(address, size);
    };
    for (size_t next = 0; next <= placed_.size(); ++next) {
      gap = {next > 0 ? placed_[next - 1]->bytes.end : 0,
             next < placed_.size() ? placed_[next]->bytes.begin : capacity_};
      if (gap.size() < size) continue;
      consider(gap.begin);
      consider(gap.end - size);
      if (at_gap_ends) continue;
      for (int64_t edge = profile_.bank_bytes; edge < capacity_; edge += profile_.bank_bytes) {
        consider(allocation.high ? edge - size : edge);
      }
      if (allocation.wait == 0) continue;
      for (const Interval used : busy_) consider(allocation.high ? used.begin - size : used.end);
    }
    return best.has_value();
  }

  const isa::Profile& profile_;
  int64_t capacity_;
  int bank_bits_;
  std::span<const Interval> busy_;
  double cycles_;
  std::vector<const Allocation*> placed_;  // by address
  std::vector<BankUse> banks_;
};

}  // namespace

double bank_sharing(const isa::Profile& profile, Interval a, Interval b) {
  int64_t shared = 0;
  const int64_t end = std::min(a.end, b.end);
  for (int64_t at = std::max(a.begin, b.begin) & -int64_t{profile.bank_bytes}; at < end; at += profile.bank_bytes) {
    const Interval bank = Interval::of(at, profile.bank_bytes);
    shared += bank.overlap(a) * bank.overlap(b);
  }
  return shared == 0 ? 0 : static_cast<double>(shared) / static_cast<double>(a.size() * b.size());
}

std::optional<double> allocate(const isa::Profile& profile, std::vector<Allocation>& allocations,
                               std::span<const Interval> busy, double cycles) {
  int64_t total = 0;
  for (const Allocation& allocation : allocations) total += allocation.bytes.size();
  if (total > isa::activation_bytes(profile)) return {};
  Allocator allocator(profile, busy, cycles);
  const std::optional<double> cost = allocator.place_all(allocations, false);
  return cost ? cost : allocator.place_all(allocations, true);
}

}  // namespace avocet::fpga
