// The xclbin of a simulated board. In place of a bitstream it holds the board's description (see BoardOptions).
#pragma once

#include <string>
#include <string_view>
#include <vector>

struct axlf;

// Exported by the shim, so that a client can program it. Throws nothing but std::bad_alloc.
extern "C" [[gnu::visibility("default")]] void avocet_write_xclbin(std::string_view board, std::vector<char>& xclbin);

namespace avocet::sim {

std::string read_board_description(const axlf& xclbin);

}  // namespace avocet::sim
