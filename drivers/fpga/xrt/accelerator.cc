#include "drivers/fpga/xrt/accelerator.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <tuple>
#include <utility>

#include "base/files.h"
#include "base/module.h"
#include "drivers/fpga/xrt/hardware.h"

namespace avocet::fpga {
namespace {

using std::chrono::microseconds;

// Real memory is shared with the processor and video, so a healthy run can take several times its prediction.
constexpr uint64_t kHangFactor = 16;
constexpr uint64_t kHangAllowance = 100'000;  // Cycles.

// Every wait is limited by a count of register reads, not by time. Each read lets a simulation advance.
constexpr int kStandstillPolls = 200;
constexpr int kResetPolls = 4000;
constexpr microseconds kShortestPoll{50};
constexpr microseconds kLongestPoll{10'000};

constexpr std::string_view kSimulatorPrefix = "sim:";

// XRT throws standard exceptions. To callers, every failure of the device is of one kind.
template <typename Body>
auto on_device(const Body& body) {
  try {
    return body();
  } catch (const DeadlineExceeded&) {
    throw;
  } catch (const Error& error) {
    throw DeviceFault(error.what(), error.hint());
  } catch (const std::exception& error) {
    throw DeviceFault(fmt::format("XRT failed: {}", error.what()));
  }
}

HardwareChoice choose_hardware(std::string_view name) {
  if (name == "fpga") {
    if (!Accelerator::installed()) {
      throw Error(
          fmt::format("there is no accelerator: its bitstream {} is missing", Accelerator::xclbin_path().string()),
          "on a board, put it there or name it in AVOCET_XCLBIN; elsewhere, use --device cpu or sim:fz3");
    }
    return {.xclbin = Accelerator::xclbin_path()};
  }
  require(name.starts_with(kSimulatorPrefix), "{} is no accelerator; choose fpga or sim:PROFILE", quote(name));
  const std::filesystem::path shim = module_folder() / "sim/lib/libxrt_core.so.2";
  if (!std::filesystem::exists(shim)) {
    throw Error(
        "this build has no simulator",
        "install Verilator, run deploy/xrt-headers.sh, configure with -DAVOCET_SIMULATOR=ON and build everything");
  }
  return {.shim = shim, .simulated_board = std::string(name.substr(kSimulatorPrefix.size()))};
}

std::unique_ptr<Hardware> open_hardware(std::string_view name) {
  const HardwareChoice choice = choose_hardware(name);
  decltype(avocet_open_hardware)* open = nullptr;
  try {
    open = load_function<decltype(avocet_open_hardware)>(module_folder() / "libavocet_xrt.so", "avocet_open_hardware");
  } catch (const Error& error) {
    throw Error(error.what(), "the accelerator needs XRT: libxrt1 to run, and libxrt-dev when Avocet is built");
  }
  std::unique_ptr<Hardware> hardware(open(choice));
  const uint32_t version = hardware->read(registers::kIsaVersion);
  if (version != static_cast<uint32_t>(isa::kIsaVersion)) {
    throw Error(fmt::format("the bitstream has version {} of the instruction set, but this Avocet needs version {}",
                            version, isa::kIsaVersion),
                "install the bitstream and the software from the same release; models need no change");
  }
  return hardware;
}

registers::Extent extent_of(const std::shared_ptr<Buffer>& buffer) {
  if (!buffer) return {};
  return {buffer->device_address(), static_cast<uint32_t>(buffer->bytes().size())};
}

}  // namespace

uint64_t PendingRun::wait() {
  time_ = future_.get();
  if (outputs_) on_device([this] { outputs_->sync_from_device(); });
  return time_.cycles;
}

std::filesystem::path Accelerator::xclbin_path() {
  const char* chosen = std::getenv("AVOCET_XCLBIN");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/lib/firmware/avocet/avocet.xclbin";
}

bool Accelerator::installed() {
  std::error_code unreadable;
  return std::filesystem::exists(xclbin_path(), unreadable);
}

Accelerator::Accelerator(std::string_view name)
    : hardware_(on_device([name] { return open_hardware(name); })),
      profile_(*on_device([this] { return &isa::profile_with_id(hardware_->read(registers::kProfile)); })) {
  // The last user may have died in the middle of a run.
  on_device([this] { reset(); });
  worker_ = std::thread([this] { serve(); });
}

Accelerator::~Accelerator() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  worker_.join();
  // A kernel that could not be reset may yet write to these buffers, so the system must not get them back.
  std::ignore = unsettled_.release();
}

std::shared_ptr<Buffer> Accelerator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (bytes > std::numeric_limits<uint32_t>::max()) {
    throw DeviceFault(
        fmt::format("a buffer of {} bytes is too large: the accelerator's are smaller than 4 GiB", bytes));
  }
  return on_device([&] {
    std::shared_ptr<Buffer> buffer = hardware_->allocate(bytes);
    // A dirty cache line, evicted later, would overwrite what the kernel had written.
    buffer->sync_to_device();
    return buffer;
  });
}

std::shared_ptr<Buffer> Accelerator::upload(std::span<const std::byte> program) {
  std::shared_ptr<Buffer> buffer = allocate(program.size());
  if (!buffer) return nullptr;
  std::ranges::copy(program, buffer->bytes().begin());
  on_device([&] { buffer->sync_to_device(); });
  return buffer;
}

// Callers do the cache maintenance, here and in wait(), so that the worker can start one run right after another.
PendingRun Accelerator::submit(Run run) {
  if (run.inputs) on_device([&] { run.inputs->sync_to_device(); });
  Job job{std::move(run), {}};
  PendingRun pending(job.time.get_future(), job.run.outputs);
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(job));
  }
  changed_.notify_one();
  return pending;
}

void Accelerator::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Job job = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    execute(std::move(job));
  }
}

// The buffers are let go before the caller hears the result, so that its own release gives the memory back at once.
void Accelerator::execute(Job job) {
  try {
    job.time.set_value(on_device([&] {
      const Run run = std::move(job.run);
      review_queue();
      check_deadline(run.deadline);
      if (unsettled_) reset();
      try {
        return counted(run_to_end(run), job.submitted);
      } catch (const std::exception&) {
        unsettled_ = std::make_unique<Run>(run);
        reset();
        throw;
      }
    }));
  } catch (const std::exception&) {
    job.time.set_exception(std::current_exception());
  }
}

// The interrupt only cuts a sleep short. XRT cannot wait for one with a time limit, and it may not be connected.
RunTime Accelerator::run_to_end(const Run& run) {
  hardware_->start({extent_of(run.program), extent_of(run.inputs), extent_of(run.outputs), extent_of(run.scratch)});
  const Clock::time_point started = Clock::now();
  const uint64_t limit = (run.expected_cycles * kHangFactor) + kHangAllowance;
  uint64_t cycles = 0;
  int standstill = 0;
  while ((hardware_->read(registers::kControl) & registers::kDone) == 0) {
    const uint64_t earlier = std::exchange(cycles, hardware_->cycles());
    standstill = cycles == earlier ? standstill + 1 : 0;
    if (cycles > limit || standstill > kStandstillPolls) {
      fail("the accelerator hung: after {} cycles it had not finished a run of about {}", cycles, run.expected_cycles);
    }
    check_deadline(run.deadline);
    review_queue();
    hardware_->sleep(std::clamp<Clock::duration>((Clock::now() - started) / 8, kShortestPoll, kLongestPoll));
  }
  if (const uint32_t status = hardware_->read(registers::kStatus); status != 0) {
    fail("the accelerator stopped at instruction {} with status {}: {}",
         hardware_->read(registers::kFaultingInstruction), status, isa::status_text(status));
  }
  return {hardware_->cycles(), started, Clock::now()};
}

RunTime Accelerator::counted(const RunTime& time, Clock::time_point submitted) {
  const std::lock_guard lock(mutex_);
  ++usage_.runs;
  usage_.busy += time.ended - time.started;
  if (submitted < last_end_) {
    ++usage_.waiting_runs;
    usage_.hand_overs += time.started - last_end_;
  }
  last_end_ = time.ended;
  return time;
}

QueueUsage Accelerator::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

// Answers the waiting runs whose deadlines have passed, and throws if the accelerator is closing.
void Accelerator::review_queue() {
  const std::lock_guard lock(mutex_);
  require(!closing_, "the accelerator was closed before the run had ended");
  for (auto job = queue_.begin(); job != queue_.end();) {
    try {
      check_deadline(job->run.deadline);
      ++job;
    } catch (const DeadlineExceeded&) {
      job->time.set_exception(std::current_exception());
      job = queue_.erase(job);
    }
  }
}

void Accelerator::reset() {
  hardware_->write(registers::kSoftReset, 1);
  for (int poll = 0; hardware_->read(registers::kSoftReset) != 0; ++poll) {
    if (poll == kResetPolls) {
      throw Error("the accelerator hung, and a reset did not drain its memory bus",
                  "the next run tries again; if that fails too, restart the board");
    }
    std::this_thread::sleep_for(kShortestPoll);
  }
  unsettled_.reset();
  hardware_->read(registers::kControl);  // Clears the done bit of a run that ended meanwhile.
  hardware_->write(registers::kInterruptEnable, 1);
  hardware_->write(registers::kGlobalInterruptEnable, 1);
}

}  // namespace avocet::fpga
