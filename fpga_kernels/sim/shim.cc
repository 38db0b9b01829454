// libxrt_core.so.2: the layer of XRT that would talk to the zocl kernel driver, here talking to a simulated board.
// XRT finds it through the one instance of xrt_core::system that loading it creates.
#include <core/common/device.h>
#include <core/common/query_requests.h>
#include <core/common/system.h>

#include <cerrno>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "fpga_kernels/sim/board.h"
#include "fpga_kernels/sim/xclbin.h"

namespace avocet::sim {
namespace {

[[noreturn]] void unsupported() { throw xrt_core::error(std::errc::not_supported, "not simulated"); }

// The parts of XRT's device interface that have no meaning here.
class BareDevice : public xrt_core::device {
 public:
  BareDevice() : device(0) {}

  // On a board, memory that the user allocated is not contiguous and the kernel could not use it.
  xclBufferHandle alloc_bo(void*, size_t, unsigned) override { unsupported(); }
  [[nodiscard]] xclBufferExportHandle export_bo(xclBufferHandle) const override { unsupported(); }
  xclBufferHandle import_bo(xclBufferExportHandle) override { unsupported(); }
  xclBufferHandle import_bo(pid_t, xclBufferExportHandle) override { unsupported(); }
  void close_export_handle(xclBufferExportHandle) override { unsupported(); }
  void copy_bo(xclBufferHandle, xclBufferHandle, size_t, size_t, size_t) override { unsupported(); }
  void xread(xclAddressSpace, uint64_t, void*, size_t) const override { unsupported(); }
  void xwrite(xclAddressSpace, uint64_t, const void*, size_t) override { unsupported(); }
  void unmgd_pread(void*, size_t, uint64_t) override { unsupported(); }
  void unmgd_pwrite(const void*, size_t, uint64_t) override { unsupported(); }
  void exec_buf(xclBufferHandle) override { unsupported(); }
  [[nodiscard]] int exec_wait(int) const override { unsupported(); }
  void reclock(const uint16_t*) override { unsupported(); }
  void p2p_enable(bool) override { unsupported(); }
  void p2p_disable(bool) override { unsupported(); }
  void set_cma(bool, uint64_t) override { unsupported(); }
  void update_scheduler_status() override { unsupported(); }
  void user_reset(xclResetKind) override { unsupported(); }
  // A board's shim has no timed wait either.
  std::cv_status wait_ip_interrupt(xclInterruptNotifyHandle, int32_t) override { unsupported(); }
#ifdef XRT_ENABLE_AIE
  xclGraphHandle open_graph(const unsigned char*, const char*, xrt::graph::access_mode) override { unsupported(); }
  void close_graph(xclGraphHandle) override { unsupported(); }
  void reset_graph(xclGraphHandle) override { unsupported(); }
  uint64_t get_timestamp(xclGraphHandle) override { unsupported(); }
  void run_graph(xclGraphHandle, int) override { unsupported(); }
  int wait_graph_done(xclGraphHandle, int) override { unsupported(); }
  void wait_graph(xclGraphHandle, uint64_t) override { unsupported(); }
  void suspend_graph(xclGraphHandle) override { unsupported(); }
  void resume_graph(xclGraphHandle) override { unsupported(); }
  void end_graph(xclGraphHandle, uint64_t) override { unsupported(); }
  void update_graph_rtp(xclGraphHandle, const char*, const char*, size_t) override { unsupported(); }
  void read_graph_rtp(xclGraphHandle, const char*, char*, size_t) override { unsupported(); }
  void open_aie_context(xrt::aie::access_mode) override { unsupported(); }
  void sync_aie_bo(xrt::bo&, const char*, xclBOSyncDirection, size_t, size_t) override { unsupported(); }
  void reset_aie() override { unsupported(); }
  void sync_aie_bo_nb(xrt::bo&, const char*, xclBOSyncDirection, size_t, size_t) override { unsupported(); }
  void wait_gmio(const char*) override { unsupported(); }
  int start_profiling(int, const char*, const char*, uint32_t) override { unsupported(); }
  uint64_t read_profiling(int) override { unsupported(); }
  void stop_profiling(int) override { unsupported(); }
  void load_axlf_meta(const axlf*) override { unsupported(); }
#endif

 private:
  [[nodiscard]] const xrt_core::query::request& lookup_query(xrt_core::query::key_type key) const override {
    throw xrt_core::query::no_such_key(key);
  }
};

// Each time that the device is opened, it is a new board. Loading an xclbin powers it on.
class SimulatedDevice final : public BareDevice, public std::enable_shared_from_this<SimulatedDevice> {
 public:
  // XRT keeps only a weak pointer to a device, and expects the shim to own it until it is closed.
  static std::shared_ptr<xrt_core::device> create() {
    const auto device = std::make_shared<SimulatedDevice>();
    device->self_ = device;
    return xrt_core::get_userpf_device(device.get(), device->get_device_id());
  }

  void close_device() override { const auto last_owner = std::move(self_); }
  [[nodiscard]] handle_type get_device_handle() const override { return handle_; }
  [[nodiscard]] bool is_userpf() const override { return true; }

  void load_axlf(const axlf* xclbin) override {
    if (board_) throw xrt_core::system_error(EBUSY, "the simulated board is already programmed");
    board_ = std::make_unique<Board>(BoardOptions::parse(read_board_description(*xclbin)));
    register_axlf(xclbin);
  }

  void open_context(const unsigned char* /*xclbin*/, unsigned /*kernel*/, bool /*shared*/) override {
    if (std::exchange(reserved_, true)) throw xrt_core::system_error(EBUSY, "failed to open ip context");
  }
  void close_context(const unsigned char* /*xclbin*/, unsigned /*kernel*/) override { reserved_ = false; }

  xclBufferHandle alloc_bo(size_t size, unsigned /*flags*/) override {
    const std::optional<uint32_t> handle = board().allocate(size);
    if (!handle) throw std::bad_alloc();
    return *handle;
  }
  void free_bo(xclBufferHandle handle) override { board().release(handle); }
  void* map_bo(xclBufferHandle handle, bool /*write*/) override { return board().buffer(handle).host.data(); }
  void unmap_bo(xclBufferHandle /*handle*/, void* /*address*/) override {}

  void sync_bo(xclBufferHandle handle, xclBOSyncDirection direction, size_t size, size_t offset) override {
    const bool to_device = direction == XCL_BO_SYNC_BO_TO_DEVICE;
    board().sync(handle, to_device ? Board::Direction::kToDevice : Board::Direction::kFromDevice, offset, size);
  }

  void get_bo_properties(xclBufferHandle handle, xclBOProperties* properties) const override {
    const Board::Buffer buffer = board().buffer(handle);
    *properties = {handle, XCL_BO_FLAGS_CACHEABLE, buffer.host.size(), buffer.address, 0};
  }

  void reg_read(uint32_t /*kernel*/, uint32_t offset, uint32_t* value) const override { *value = board().read(offset); }
  void reg_write(uint32_t /*kernel*/, uint32_t offset, uint32_t value) override { board().write(offset, value); }

  xclInterruptNotifyHandle open_ip_interrupt_notify(unsigned /*kernel*/) override { return 0; }
  void close_ip_interrupt_notify(xclInterruptNotifyHandle /*handle*/) override { board().enable_interrupt(false); }
  void enable_ip_interrupt(xclInterruptNotifyHandle /*handle*/) override { board().enable_interrupt(true); }
  void disable_ip_interrupt(xclInterruptNotifyHandle /*handle*/) override { board().enable_interrupt(false); }
  void wait_ip_interrupt(xclInterruptNotifyHandle /*handle*/) override { board().wait_for_interrupt(); }

 private:
  using BareDevice::alloc_bo;
  using BareDevice::wait_ip_interrupt;

  [[nodiscard]] Board& board() const {
    if (!board_) throw xrt_core::system_error(ENODEV, "no xclbin is loaded");
    return *board_;
  }

  handle_type handle_ = this;
  std::shared_ptr<SimulatedDevice> self_;
  std::unique_ptr<Board> board_;
  bool reserved_ = false;
};

class SimulatedSystem final : public xrt_core::system {
 public:
  using Id = xrt_core::device::id_type;

  [[nodiscard]] std::pair<Id, Id> get_total_devices(bool /*is_user*/) const override { return {1, 1}; }

  [[nodiscard]] std::shared_ptr<xrt_core::device> get_userpf_device(Id id) const override {
    return id == 0 ? SimulatedDevice::create() : nullptr;
  }

  [[nodiscard]] std::shared_ptr<xrt_core::device> get_userpf_device(xclDeviceHandle handle, Id /*id*/) const override {
    return static_cast<SimulatedDevice*>(handle)->shared_from_this();
  }

  [[nodiscard]] std::shared_ptr<xrt_core::device> get_mgmtpf_device(Id /*id*/) const override { unsupported(); }
};

SimulatedSystem instance;

}  // namespace
}  // namespace avocet::sim
