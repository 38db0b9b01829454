// The only code that calls XRT. It is built as a module, which accelerator.cc loads when a device is opened.
#include <dlfcn.h>
#include <experimental/xrt_ip.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/module.h"
#include "drivers/driver.h"
#include "drivers/fpga/xrt/hardware.h"
#include "fpga_kernels/sim/xclbin.h"

namespace avocet::fpga {
namespace {

constexpr const char* kKernelName = "avocet_kernel";

// XRT reads its table of open devices without a lock, whenever it opens one or allocates a buffer.
std::mutex xrt_mutex;

// XRT takes the first shim that is loaded, and ends the process if a second one follows.
void claim_shim(bool simulated) {
  static const bool first_was_simulated = simulated;
  require(simulated == first_was_simulated, "one process cannot use both a board and the simulator");
}

// XRT trusts the sizes in an xclbin, and would read past the end of one that is cut short.
bool is_whole_xclbin(const std::vector<char>& file) {
  if (file.size() < sizeof(axlf)) return false;
  const auto& top = *reinterpret_cast<const axlf*>(file.data());
  const size_t table = offsetof(axlf, m_sections);
  if (std::memcmp(top.m_magic, "xclbin2", sizeof(top.m_magic)) != 0 || top.m_header.m_length > file.size() ||
      table + (sizeof(axlf_section_header) * top.m_header.m_numSections) > file.size()) {
    return false;
  }
  const std::span sections(reinterpret_cast<const axlf_section_header*>(&file[table]), top.m_header.m_numSections);
  return std::ranges::all_of(sections, [&](const axlf_section_header& section) {
    return section.m_sectionOffset <= file.size() && section.m_sectionSize <= file.size() - section.m_sectionOffset;
  });
}

std::vector<char> prepare_board(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  const auto* first = reinterpret_cast<const char*>(file.data());
  std::vector<char> xclbin(first, first + file.size());
  if (!is_whole_xclbin(xclbin)) {
    throw Error(fmt::format("{} is not an xclbin, or is cut short", path.string()), "copy it to the board again");
  }
  claim_shim(false);
  // Left to itself, XRT looks only in $XILINX_XRT/lib, which is not where Debian puts the shim.
  if (std::getenv("XILINX_XRT") == nullptr && dlopen("libxrt_core.so.2", RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw Error(fmt::format("cannot load XRT: {}", dlerror()), "install libxrt1, or set XILINX_XRT");
  }
  return xclbin;
}

std::vector<char> prepare_simulator(const HardwareChoice& choice) {
  claim_shim(true);
  std::vector<char> xclbin;
  load_function<decltype(avocet_write_xclbin)>(choice.shim, "avocet_write_xclbin")(choice.simulated_board, xclbin);
  return xclbin;
}

xrt::device open_first_device() {
  try {
    return xrt::device(0U);
  } catch (const std::exception& error) {
    throw Error(fmt::format("XRT found no FPGA: {}", error.what()),
                "check that the zocl driver is loaded and that this user may open /dev/dri/renderD*");
  }
}

struct Connection {
  explicit Connection(const std::vector<char>& xclbin)
      : device(open_first_device()), kernel(device, device.load_xclbin(xrt::xclbin(xclbin)), kKernelName) {}

  xrt::device device;
  xrt::ip kernel;
  std::atomic<size_t> allocated_bytes = 0;
};

class XrtBuffer final : public Buffer {
 public:
  // Without the cacheable flag, a board maps the memory uncached and the processor's layers crawl through it.
  XrtBuffer(std::shared_ptr<Connection> connection, size_t size)
      : connection_(std::move(connection)),
        object_(connection_->device, size, xrt::bo::flags::cacheable, 0),
        bytes_(object_.map<std::byte*>(), size),
        address_(object_.address()) {
    connection_->allocated_bytes += size;
  }
  ~XrtBuffer() override { connection_->allocated_bytes -= bytes_.size(); }

  std::span<std::byte> bytes() override { return bytes_; }
  uint64_t device_address() const override { return address_; }
  void sync_to_device() override { object_.sync(XCL_BO_SYNC_BO_TO_DEVICE); }
  void sync_from_device() override { object_.sync(XCL_BO_SYNC_BO_FROM_DEVICE); }

 private:
  std::shared_ptr<Connection> connection_;  // An xrt::bo does not keep its device open.
  xrt::bo object_;
  std::span<std::byte> bytes_;
  uint64_t address_;
};

// Gives XRT's wait for an interrupt the time limit that it lacks, by leaving a thread blocked in it.
class InterruptListener {
 public:
  explicit InterruptListener(const std::shared_ptr<Connection>& connection)
      : state_(std::make_shared<State>(connection)), thread_([state = state_] { listen(*state); }) {}
  InterruptListener(const InterruptListener&) = delete;
  InterruptListener& operator=(const InterruptListener&) = delete;

  // Only an interrupt wakes the thread, so this raises one. If the line is not connected, the thread is left behind.
  ~InterruptListener() {
    std::unique_lock lock(state_->mutex);
    state_->closing = true;
    const bool ended = raise() && state_->changed.wait_for(lock, kPatience, [this] { return state_->ended; });
    lock.unlock();
    ended ? thread_.join() : thread_.detach();
  }

  void sleep(std::chrono::nanoseconds duration) {
    std::unique_lock lock(state_->mutex);
    state_->changed.wait_for(lock, duration, [this] { return std::exchange(state_->interrupted, false); });
  }

 private:
  static constexpr std::chrono::seconds kPatience{1};

  struct State {
    explicit State(std::shared_ptr<Connection> opened) : connection(std::move(opened)) {}

    std::shared_ptr<Connection> connection;
    std::mutex mutex;
    std::condition_variable changed;
    bool interrupted = false;
    bool closing = false;
    bool ended = false;
  };

  // Returns whether to listen on.
  static bool acknowledge(State& state) {
    xrt::ip& kernel = state.connection->kernel;
    const std::lock_guard lock(state.mutex);
    // XRT unmasks the line while it is still high, so every interrupt is followed by an empty one.
    if (const uint32_t causes = kernel.read_register(registers::kInterruptStatus); causes != 0) {
      kernel.write_register(registers::kInterruptStatus, causes);
      state.interrupted = true;
      state.changed.notify_all();
    }
    return !state.closing;
  }

  static void listen(State& state) {
    // XRT takes a wait that a signal cuts short for a failure.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    try {
      xrt::ip::interrupt line = state.connection->kernel.create_interrupt_notify();
      do {
        line.wait();
      } while (acknowledge(state));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // Polling goes on without interrupts, and reports the failure if it is the device's.
    }
    const std::lock_guard lock(state.mutex);
    state.ended = true;
    state.changed.notify_all();
  }

  bool raise() {
    if (state_->ended) return true;
    try {
      xrt::ip& kernel = state_->connection->kernel;
      kernel.write_register(registers::kGlobalInterruptEnable, 1);
      if (kernel.read_register(registers::kInterruptStatus) == 0) kernel.write_register(registers::kInterruptStatus, 1);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  std::shared_ptr<State> state_;
  std::thread thread_;
};

class XrtHardware final : public Hardware {
 public:
  explicit XrtHardware(const std::vector<char>& xclbin)
      : connection_(std::make_shared<Connection>(xclbin)), listener_(connection_) {}

  uint32_t read(uint32_t offset) override { return connection_->kernel.read_register(offset); }
  void write(uint32_t offset, uint32_t value) override { connection_->kernel.write_register(offset, value); }
  void sleep(std::chrono::nanoseconds duration) override { listener_.sleep(duration); }

  std::shared_ptr<Buffer> allocate(size_t bytes) override {
    try {
      const std::lock_guard lock(xrt_mutex);
      return std::make_shared<XrtBuffer>(connection_, bytes);
    } catch (const std::bad_alloc&) {
      throw DeviceFault(fmt::format("contiguous memory ran out: {} more bytes are needed, and Avocet already holds {}",
                                    bytes, connection_->allocated_bytes.load()),
                        "unload a model, or reserve more with the boot argument cma= (see CmaTotal in /proc/meminfo)");
    }
  }

 private:
  std::shared_ptr<Connection> connection_;
  InterruptListener listener_;
};

}  // namespace
}  // namespace avocet::fpga

avocet::fpga::Hardware* avocet_open_hardware(const avocet::fpga::HardwareChoice& choice) {
  namespace fpga = avocet::fpga;
  const std::lock_guard lock(fpga::xrt_mutex);
  const auto xclbin = choice.shim.empty() ? fpga::prepare_board(choice.xclbin) : fpga::prepare_simulator(choice);
  return std::make_unique<fpga::XrtHardware>(xclbin).release();
}
