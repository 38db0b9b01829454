#include "fpga_kernels/sim/board.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "fpga_kernels/isa/registers.h"

namespace avocet::sim {
namespace {

// The clock thread lets the host in, and looks whether the kernel is still working, after this many cycles.
constexpr uint64_t kCyclesPerTurn = 128;
// About what the processor's interconnect adds to a register access. So a host that polls always sees progress,
// however little time the clock thread gets.
constexpr uint64_t kAccessCycles = 16;
constexpr std::byte kJunk{0xA5};

constexpr std::array<std::pair<std::string_view, uint32_t BoardOptions::*>, 7> kOptions{{
    {"seed", &BoardOptions::seed},
    {"memory", &BoardOptions::memory},
    {"hang", &BoardOptions::hang},
    {"stuck", &BoardOptions::stuck},
    {"bus-error", &BoardOptions::bus_error},
    {"isa-version", &BoardOptions::isa_version},
    {"interrupt", &BoardOptions::interrupt},
}};

void set_option(BoardOptions& options, std::string_view text) {
  const size_t equals = text.find('=');
  for (const auto& [name, member] : kOptions) {
    if (equals == std::string_view::npos || text.substr(0, equals) != name) continue;
    const auto [end, error] = std::from_chars(text.begin() + equals + 1, text.end(), options.*member);
    if (error == std::errc() && end == text.end()) return;
  }
  fail("{} is not an option of the simulator: write NAME=NUMBER, where NAME is one of {}", quote(text),
       fmt::join(std::views::keys(kOptions), ", "));
}

// Addresses are spread to twice their spacing in the pool, so that an overrun meets a bus error and not a neighbour.
uint64_t address_of(uint32_t first_page) { return kHighMemory + (2 * Memory::kPageBytes * first_page); }

}  // namespace

BoardOptions BoardOptions::parse(std::string_view text) {
  BoardOptions options;
  options.profile = text.substr(0, text.find(','));
  if (options.profile.size() == text.size()) return options;
  for (const auto option : std::views::split(text.substr(options.profile.size() + 1), ',')) {
    set_option(options, {option.begin(), option.end()});
  }
  return options;
}

Board::Board(BoardOptions options)
    : options_(std::move(options)), bench_(options_.profile, options_.seed), clock_([this] { run_clock(); }) {}

Board::~Board() {
  {
    const auto lock = pause_clock();
    closing_ = true;
  }
  clock_.join();
}

// A mutex alone is not fair: the clock thread would take it back before the host woke up.
std::unique_lock<std::mutex> Board::pause_clock() {
  ++waiting_hosts_;
  std::unique_lock lock(mutex_);
  --waiting_hosts_;
  clock_wanted_.notify_one();
  return lock;
}

void Board::simulate(auto&& action) {
  if (failure_) return;
  try {
    action();
    deliver_interrupt();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    working_ = false;
    interrupted_.notify_all();
  }
}

void Board::run_clock() {
  std::unique_lock lock(mutex_);
  while (true) {
    clock_wanted_.wait(lock, [this] { return closing_ || (working_ && waiting_hosts_ == 0); });
    if (closing_) return;
    // The counter tells whether a run goes on. Reading the control register would clear its done bit.
    simulate([this] {
      const uint32_t before = bench_.read(registers::kCyclesLow);
      bench_.advance(kCyclesPerTurn);
      working_ = bench_.read(registers::kCyclesLow) != before || bench_.memory().working();
    });
  }
}

uint32_t Board::read(uint32_t offset) {
  const auto lock = pause_clock();
  uint32_t value = 0;
  simulate([&] {
    bench_.advance(kAccessCycles);
    value = bench_.read(offset);
  });
  if (failure_) std::rethrow_exception(failure_);
  return offset == registers::kIsaVersion && options_.isa_version != 0 ? options_.isa_version : value;
}

void Board::write(uint32_t offset, uint32_t value) {
  const auto lock = pause_clock();
  simulate([&] {
    inject_faults(offset);
    bench_.write(offset, value);
    bench_.advance(kAccessCycles);
    if (offset == registers::kControl || offset == registers::kSoftReset) working_ = true;
  });
  if (failure_) std::rethrow_exception(failure_);
}

void Board::inject_faults(uint32_t offset) {
  Memory& memory = bench_.memory();
  if (offset == registers::kControl) {
    ++runs_;
    memory.set_health(runs_ == options_.bus_error ? Memory::Health::kFailing : Memory::Health::kGood);
    if (runs_ == options_.hang) memory.set_health(Memory::Health::kSilent);
  }
  if (offset == registers::kSoftReset && runs_ > 0 && runs_ == options_.hang && ++resets_since_hang_ > options_.stuck) {
    memory.set_health(Memory::Health::kGood);
  }
}

std::optional<uint32_t> Board::allocate(size_t size) {
  if (size == 0 || size > options_.memory) return std::nullopt;
  const size_t pages = ceil_div(size, Memory::kPageBytes);
  const auto lock = pause_clock();
  size_t first_fit = 0;
  for (const auto& [first_page, allocation] : allocations_) {
    if (first_fit + pages <= first_page) break;
    first_fit = first_page + (allocation.host.size() / Memory::kPageBytes);
  }
  if ((first_fit + pages) * Memory::kPageBytes > options_.memory) return std::nullopt;
  const auto handle = static_cast<uint32_t>(first_fit);
  Allocation& allocation = allocations_[handle];
  allocation.host.assign(pages * Memory::kPageBytes, kJunk);
  allocation.device.assign(pages * Memory::kPageBytes, ~kJunk);
  bench_.memory().map(address_of(handle), allocation.device);
  return handle;
}

void Board::release(uint32_t handle) {
  const auto lock = pause_clock();
  bench_.memory().unmap(address_of(handle));
  allocations_.erase(handle);
}

Board::Buffer Board::buffer(uint32_t handle) {
  const auto lock = pause_clock();
  return {address_of(handle), allocations_.at(handle).host};
}

void Board::sync(uint32_t handle, Direction direction, size_t offset, size_t size) {
  const auto lock = pause_clock();
  Allocation& allocation = allocations_.at(handle);
  std::span from = allocation.host;
  std::span to = allocation.device;
  if (offset > from.size() || size > from.size() - offset) {
    fail("cannot sync {} bytes at {} in a buffer of {}", size, offset, from.size());
  }
  if (direction == Direction::kFromDevice) std::swap(from, to);
  std::ranges::copy(from.subspan(offset, size), to.subspan(offset).begin());
}

void Board::deliver_interrupt() {
  if (options_.interrupt == 0 || !interrupt_enabled_ || !bench_.interrupt()) return;
  interrupt_enabled_ = false;
  interrupt_pending_ = true;
  interrupted_.notify_all();
}

void Board::enable_interrupt(bool enabled) {
  const auto lock = pause_clock();
  interrupt_enabled_ = enabled;
  deliver_interrupt();
}

void Board::wait_for_interrupt() {
  auto lock = pause_clock();
  interrupted_.wait(lock, [this] { return interrupt_pending_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  interrupt_pending_ = false;
}

}  // namespace avocet::sim
