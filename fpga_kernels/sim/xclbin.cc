#include "fpga_kernels/sim/xclbin.h"

#include <uuid/uuid.h>
#include <xclbin.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/error.h"

namespace {

// All that xrt::ip needs is a layout that names the kernel. The description follows this structure in the file.
struct Header {
  axlf top;
  axlf_section_header second_section;  // The table of sections runs on past the end of `top`.
  ip_layout layout;
};
static_assert(offsetof(Header, second_section) == offsetof(axlf, m_sections) + sizeof(axlf_section_header));

constexpr uint64_t kKernelAddress = 0xA000'0000;  // The first window of the processor's master port.

}  // namespace

void avocet_write_xclbin(std::string_view board, std::vector<char>& xclbin) {
  using namespace std::string_view_literals;
  Header header{};
  std::ranges::copy("xclbin2"sv, std::begin(header.top.m_magic));
  header.top.m_signature_length = -1;
  header.top.m_header.m_length = sizeof(header) + board.size();
  header.top.m_header.m_mode = XCLBIN_FLAT;
  uuid_generate_random(std::begin(header.top.m_header.uuid));
  header.top.m_header.m_numSections = 2;
  header.top.m_sections[0] = {IP_LAYOUT, {}, offsetof(Header, layout), sizeof(header.layout)};
  header.second_section = {USER_METADATA, {}, sizeof(header), board.size()};

  header.layout.m_count = 1;
  ip_data& kernel = header.layout.m_ip_data[0];
  kernel.m_type = IP_KERNEL;
  kernel.properties = IP_INT_ENABLE_MASK;
  kernel.m_base_address = kKernelAddress;
  std::ranges::copy("avocet_kernel:avocet_kernel_1"sv, std::begin(kernel.m_name));

  xclbin.resize(sizeof(header));
  std::memcpy(xclbin.data(), &header, sizeof(header));
  xclbin.insert(xclbin.end(), board.begin(), board.end());
}

namespace avocet::sim {

std::string read_board_description(const axlf& xclbin) {
  const axlf_section_header* section = xclbin::get_axlf_section(&xclbin, USER_METADATA);
  if (section == nullptr) throw Error("this xclbin was not written for Avocet's simulator");
  return {reinterpret_cast<const char*>(&xclbin) + section->m_sectionOffset, section->m_sectionSize};
}

}  // namespace avocet::sim
