#include "fpga_kernels/sim/memory.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace avocet::sim {
namespace {

constexpr uint8_t kFullWidth = 4;     // AxSIZE
constexpr uint8_t kIncrementing = 1;  // AxBURST

uint64_t beat_address(uint64_t address) { return address - (address % kBeatBytes); }

void check(bool condition, size_t port, std::string_view violation) {
  if (!condition) fail("the kernel broke the AXI protocol on m_axi_gmem{}: {}", port, violation);
}

}  // namespace

Memory::Memory(uint64_t bytes_per_cycle, uint32_t stall_seed)
    : bytes_per_cycle_(bytes_per_cycle), stall_seed_(stall_seed), random_(stall_seed) {}

void Memory::map(uint64_t address, std::span<std::byte> bytes) { mappings_[address] = bytes; }

void Memory::unmap(uint64_t address) { mappings_.erase(address); }

void Memory::restart() {
  random_.seed(stall_seed_);
  budget_ = 0;
  turn_ = 0;
  for (Port& port : ports_) port.stalled_until = {};
}

bool Memory::working() const {
  return health_ != Health::kSilent && std::ranges::any_of(ports_, [](const Port& port) {
           return !port.reads.empty() || !port.writes.empty() || !port.responses.empty();
         });
}

void Memory::clock(const Masters& masters) {
  for (size_t port = 0; port < kMemoryPorts; ++port) {
    check_stable(port, masters[port]);
    take_reads(port, masters[port]);
    take_writes(port, masters[port]);
  }
  ++now_;
  charge_lines();
  for (size_t port = 0; port < kMemoryPorts; ++port) offer(port);
}

// The bytes behind a burst, or nothing unless all of them are mapped.
std::span<std::byte> Memory::find(const Burst& burst) const {
  const uint64_t address = beat_address(burst.address);
  const size_t size = burst.data.size() * kBeatBytes;
  const auto above = mappings_.upper_bound(address);
  if (above == mappings_.begin()) return {};
  const auto& [base, bytes] = *std::prev(above);
  if (size > bytes.size() || address - base > bytes.size() - size) return {};
  return bytes.subspan(address - base, size);
}

Memory::Burst Memory::accept(size_t port, const AddressChannel& request) const {
  check(request.size == kFullWidth && request.burst == kIncrementing, port,
        "a burst is not an incrementing one of 16-byte beats");
  const size_t beats = size_t{request.length} + 1;
  check((beat_address(request.address) % kPageBytes) + (beats * kBeatBytes) <= kPageBytes, port,
        "a burst crosses a 4 KiB boundary");
  Burst burst;
  burst.address = request.address;
  burst.data.resize(beats);
  if (health_ == Health::kFailing) burst.response = Response::kSlaveError;
  if (find(burst).empty()) burst.response = Response::kDecodeError;
  return burst;
}

void Memory::check_stable(size_t port, const MasterPins& master) {
  MasterPins& waiting = ports_[port].waiting;
  check(!waiting.ar.valid || waiting.ar == master.ar, port, "a read address changed before it was taken");
  check(!waiting.aw.valid || waiting.aw == master.aw, port, "a write address changed before it was taken");
  check(!waiting.w.valid || waiting.w == master.w, port, "write data changed before it was taken");
  waiting = master;
  if (pins_[port].arready) waiting.ar.valid = false;
  if (pins_[port].awready) waiting.aw.valid = false;
  if (pins_[port].wready) waiting.w.valid = false;
}

void Memory::take_reads(size_t port, const MasterPins& master) {
  std::deque<Burst>& reads = ports_[port].reads;
  SlavePins& pins = pins_[port];
  if (pins.rvalid && master.rready) {
    pins.rvalid = false;
    if (++reads.front().moved == reads.front().data.size()) reads.pop_front();
  }
  if (pins.arready && master.ar.valid) {
    Burst& burst = reads.emplace_back(accept(port, master.ar));
    burst.due = now_ + kLatency;
    if (burst.response != Response::kOkay) return;
    const std::span<std::byte> bytes = find(burst);
    std::memcpy(burst.data.data(), bytes.data(), bytes.size());
  }
}

void Memory::take_writes(size_t port, const MasterPins& master) {
  Port& state = ports_[port];
  SlavePins& pins = pins_[port];
  if (pins.bvalid && master.bready) {
    pins.bvalid = false;
    state.responses.pop_front();
  }
  if (pins.wready && master.w.valid) {
    Burst& burst = state.writes.front();
    const unsigned below_address = (1U << (burst.address % kBeatBytes)) - 1;
    check(burst.moved > 0 || (master.w.strobes & below_address) == 0, port, "a strobe lies below its burst's address");
    burst.data[burst.moved] = master.w.data;
    burst.strobes.push_back(master.w.strobes);
    const bool last = ++burst.moved == burst.data.size();
    check(master.w.last == last, port, "WLAST does not mark the last beat of its burst");
    if (last) {
      burst.due = now_ + kLatency;
      state.responses.push_back(std::move(burst));
      state.writes.pop_front();
    }
  }
  if (pins.awready && master.aw.valid) state.writes.push_back(accept(port, master.aw));
}

// Hands the budget out a line at a time, in turn to every port and direction whose next beat is unpaid.
void Memory::charge_lines() {
  constexpr size_t kClients = 2 * kMemoryPorts;
  // An idle bus cannot save up more than the remainder of one line.
  budget_ = std::min(budget_, kLineBytes - 1) + bytes_per_cycle_;
  const size_t first = turn_;
  for (size_t client = first; client < first + kClients && budget_ >= kLineBytes; ++client) {
    Port& port = ports_[client % kMemoryPorts];
    std::deque<Burst>& bursts = client % kClients < kMemoryPorts ? port.reads : port.writes;
    if (bursts.empty()) continue;
    Burst& burst = bursts.front();
    if (burst.due > now_ || burst.moved < burst.paid) continue;
    const uint64_t next = beat_address(burst.address) + (burst.paid * kBeatBytes);
    burst.paid += (kLineBytes - (next % kLineBytes)) / kBeatBytes;
    budget_ -= kLineBytes;
    turn_ = (client + 1) % kClients;
  }
}

void Memory::offer(size_t port) {
  Port& state = ports_[port];
  SlavePins& pins = pins_[port];
  const auto paid_for = [](const std::deque<Burst>& bursts) {
    return !bursts.empty() && bursts.front().moved < bursts.front().paid;
  };
  pins.arready = state.reads.size() < kOutstanding && open(state, kReadAddress);
  pins.awready = state.writes.size() + state.responses.size() < kOutstanding && open(state, kWriteAddress);
  pins.wready = paid_for(state.writes) && open(state, kWriteData);
  if (!pins.rvalid && paid_for(state.reads) && open(state, kReadData)) {
    const Burst& burst = state.reads.front();
    pins.rvalid = true;
    pins.rdata = burst.data[burst.moved];
    pins.rlast = burst.moved + 1 == burst.data.size();
    pins.rresp = burst.response;
  }
  if (!pins.bvalid && !state.responses.empty() && state.responses.front().due <= now_ && open(state, kWriteResponse)) {
    commit(state.responses.front());
    pins.bvalid = true;
    pins.bresp = state.responses.front().response;
  }
}

void Memory::commit(Burst& burst) {
  const std::span<std::byte> bytes = find(burst);
  if (bytes.empty()) burst.response = Response::kDecodeError;
  if (burst.response != Response::kOkay) return;
  for (size_t byte = 0; byte < bytes.size(); ++byte) {
    const size_t beat = byte / kBeatBytes;
    const size_t lane = byte % kBeatBytes;
    if ((burst.strobes[beat] & (1U << lane)) != 0) bytes[byte] = burst.data[beat][lane];
  }
}

// Random stalls are mostly single cycles, with a rare long one that lets the other ports run far ahead.
bool Memory::open(Port& port, Channel channel) {
  constexpr unsigned kShortStallOdds = 4;
  constexpr unsigned kLongStallOdds = 128;
  constexpr unsigned kLongestStall = 200;
  if (health_ == Health::kSilent) return false;
  if (stall_seed_ == 0) return true;
  if (now_ < port.stalled_until[channel]) return false;
  if (random_() % kLongStallOdds == 0) port.stalled_until[channel] = now_ + (random_() % kLongestStall);
  return random_() % kShortStallOdds != 0;
}

}  // namespace avocet::sim
