// Connects the Verilated RTL to the pins of kernel.h. Compiled once for each profile, into a module of its own.
#include <Vkernel.h>
#include <verilated.h>

#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>

#include "fpga_kernels/sim/kernel.h"

// Verilator's own handler would abort the process that hosts the simulation.
void vl_fatal(const char* file, int line, const char* /*hierarchy*/, const char* message) {
  throw std::runtime_error(std::string("the RTL stopped at ") + file + ":" + std::to_string(line) + ": " + message);
}

namespace avocet::sim {
namespace {

// Verilator gives each pin a member of its own, so only the preprocessor can say "the same for every port".
#define AVOCET_EACH_PORT(action) action(0) action(1) action(2) action(3)
#define AVOCET_PIN(port, name) model_->m_axi_gmem##port##_##name

#define AVOCET_DRIVE(port)                               \
  AVOCET_PIN(port, arready) = pin(memory[port].arready); \
  AVOCET_PIN(port, awready) = pin(memory[port].awready); \
  AVOCET_PIN(port, wready) = pin(memory[port].wready);   \
  AVOCET_PIN(port, rvalid) = pin(memory[port].rvalid);   \
  AVOCET_PIN(port, rlast) = pin(memory[port].rlast);     \
  AVOCET_PIN(port, rresp) = pin(memory[port].rresp);     \
  AVOCET_PIN(port, bvalid) = pin(memory[port].bvalid);   \
  AVOCET_PIN(port, bresp) = pin(memory[port].bresp);     \
  std::memcpy(AVOCET_PIN(port, rdata).data(), memory[port].rdata.data(), kBeatBytes);

#define AVOCET_ADDRESS(port, channel)                                                                      \
  {AVOCET_PIN(port, channel##valid) != 0, AVOCET_PIN(port, channel##addr), AVOCET_PIN(port, channel##len), \
   AVOCET_PIN(port, channel##size), AVOCET_PIN(port, channel##burst)}

#define AVOCET_SAMPLE(port)                                                                                   \
  memory[port] = {AVOCET_ADDRESS(port, ar),                                                                   \
                  AVOCET_ADDRESS(port, aw),                                                                   \
                  {AVOCET_PIN(port, wvalid) != 0, {}, AVOCET_PIN(port, wstrb), AVOCET_PIN(port, wlast) != 0}, \
                  AVOCET_PIN(port, rready) != 0,                                                              \
                  AVOCET_PIN(port, bready) != 0};                                                             \
  std::memcpy(memory[port].w.data.data(), AVOCET_PIN(port, wdata).data(), kBeatBytes);

CData pin(auto value) { return static_cast<CData>(value); }

class VerilatedKernel final : public Kernel {
 public:
  explicit VerilatedKernel(uint32_t seed) {
    constexpr int kRandomBits = 2;
    context_.threads(1);
    if (seed != 0) {
      context_.randReset(kRandomBits);
      context_.randSeed(static_cast<int>(seed));
    }
    model_ = std::make_unique<Vkernel>(&context_);
  }

  ~VerilatedKernel() override { Verilated::threadContextp(&context_); }

  void cycle(const HostPins& host, const Slaves& memory, KernelPins& outputs) override {
    Verilated::threadContextp(&context_);
    // Until the reset has taken hold, the state is arbitrary.
    if (context_.assertOn() == host.reset) context_.assertOn(!host.reset);
    drive(host);
    drive(memory);
    set_clocks(false, false);
    sample(outputs);
    sample(outputs.memory);
    set_clocks(true, true);
    set_clocks(true, false);
    set_clocks(false, true);
  }

 private:
  void set_clocks(bool fabric, bool double_rate) {
    model_->ap_clk = pin(fabric);
    model_->ap_clk_2 = pin(double_rate);
    model_->eval();
  }

  void drive(const HostPins& host) {
    model_->ap_rst_n = pin(!host.reset);
    model_->ap_rst_n_2 = pin(!host.reset);
    model_->s_axi_control_arvalid = pin(host.arvalid);
    model_->s_axi_control_araddr = host.address;
    model_->s_axi_control_awvalid = pin(host.awvalid);
    model_->s_axi_control_awaddr = host.address;
    model_->s_axi_control_wvalid = pin(host.wvalid);
    model_->s_axi_control_wdata = host.wdata;
    model_->s_axi_control_wstrb = 0xF;
    model_->s_axi_control_rready = 1;
    model_->s_axi_control_bready = 1;
  }

  void drive(const Slaves& memory) { AVOCET_EACH_PORT(AVOCET_DRIVE) }

  void sample(KernelPins& outputs) const {
    outputs.arready = model_->s_axi_control_arready != 0;
    outputs.awready = model_->s_axi_control_awready != 0;
    outputs.wready = model_->s_axi_control_wready != 0;
    outputs.rvalid = model_->s_axi_control_rvalid != 0;
    outputs.bvalid = model_->s_axi_control_bvalid != 0;
    outputs.rdata = model_->s_axi_control_rdata;
    outputs.interrupt = model_->__SYM__interrupt != 0;  // Verilator renames what it takes for a C++ keyword.
  }

  void sample(Masters& memory) const {AVOCET_EACH_PORT(AVOCET_SAMPLE)}

  VerilatedContext context_;
  std::unique_ptr<Vkernel> model_;
};

}  // namespace
}  // namespace avocet::sim

avocet::sim::Kernel* avocet_create_kernel(uint32_t seed) {
  return std::make_unique<avocet::sim::VerilatedKernel>(seed).release();
}
