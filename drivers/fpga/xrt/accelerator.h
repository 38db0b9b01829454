// The accelerator as the host drives it, through XRT, on a board and in simulation alike.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "drivers/driver.h"
#include "drivers/fpga/xrt/buffer.h"
#include "fpga_kernels/isa/isa.h"

namespace avocet::fpga {

class Hardware;

// One start of the kernel. Each buffer is a whole region, and may be null if the program does not use it. The host
// never writes to the outputs or the scratch.
struct Run {
  std::shared_ptr<Buffer> program;  // From upload(); any number of runs may share it.
  std::shared_ptr<Buffer> inputs;
  std::shared_ptr<Buffer> outputs;
  std::shared_ptr<Buffer> scratch;

  // What the cycle model predicts. A run that takes many times longer by the accelerator's own counter has hung, so a
  // slow simulation or a busy host is never mistaken for a hang.
  uint64_t expected_cycles = 0;

  // When the caller loses interest. A run that is waiting then is dropped, and one that has started is stopped.
  Deadline deadline = kNoDeadline;
};

// How long a run had the kernel.
struct RunTime {
  uint64_t cycles = 0;  // on the hardware's counter
  Clock::time_point started;
  Clock::time_point ended;  // when the host saw it
};

// A run that has been submitted. It may be destroyed unfinished: the queue holds the buffers for as long as it must.
class PendingRun {
 public:
  PendingRun(std::future<RunTime> time, std::shared_ptr<Buffer> outputs)
      : future_(std::move(time)), outputs_(std::move(outputs)) {}

  // Call it once. Returns the cycles on the hardware's counter when the outputs can be read. After DeadlineExceeded
  // the buffers can be used again; after DeviceFault (an error status, a hang) they may only be released.
  uint64_t wait();

  // Valid once wait() has returned.
  const RunTime& time() const { return time_; }

 private:
  std::future<RunTime> future_;
  RunTime time_;
  std::shared_ptr<Buffer> outputs_;
};

// Any thread may call any method. Runs execute one at a time, in the order of submission. A failed run is followed by
// a soft reset, and does not affect later ones unless that fails too.
class Accelerator {
 public:
  // `name` is "fpga" or "sim:PROFILE[,OPTION=NUMBER]...". Throws DeviceFault if there is no usable accelerator, or if
  // its instruction set is not ours.
  explicit Accelerator(std::string_view name);
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;

  // Stops the current run. It and all waiting runs fail.
  ~Accelerator();

  // The bitstream that "fpga" loads: $AVOCET_XCLBIN, or /lib/firmware/avocet/avocet.xclbin.
  static std::filesystem::path xclbin_path();

  // Whether "fpga" is worth trying on this machine. Loads nothing.
  static bool installed();

  const isa::Profile& profile() const { return profile_; }

  // Both throw DeviceFault when contiguous memory runs out, and give null for a size of zero.
  std::shared_ptr<Buffer> allocate(size_t bytes);
  std::shared_ptr<Buffer> upload(std::span<const std::byte> program);

  // Returns at once. The inputs must be written by now, and left alone until wait() has returned.
  PendingRun submit(Run run);

  // Counts the runs that succeeded.
  QueueUsage usage() const;

 private:
  struct Job {
    Run run;
    std::promise<RunTime> time;
    Clock::time_point submitted = Clock::now();
  };

  void serve();
  void execute(Job job);
  RunTime run_to_end(const Run& run);
  RunTime counted(const RunTime& time, Clock::time_point submitted);
  void review_queue();
  void reset();

  std::unique_ptr<Hardware> hardware_;
  const isa::Profile& profile_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> queue_;
  bool closing_ = false;
  QueueUsage usage_;
  Clock::time_point last_end_;

  // A run that the kernel may still be writing for, held until a reset succeeds. Only the worker touches it.
  std::unique_ptr<Run> unsettled_;
  std::thread worker_;
};

}  // namespace avocet::fpga
