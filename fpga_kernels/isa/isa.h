// The accelerator's profiles and instructions. The structs come from avocet_isa.sv, which the RTL compiles too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fpga_kernels/isa/formats.h"

namespace avocet::isa {

inline constexpr int kEngines = 5;

// Both throw if there is no such profile.
const Profile& profile_named(std::string_view name);
const Profile& profile_with_id(uint32_t id);

constexpr int activation_bytes(const Profile& profile) { return profile.banks * profile.bank_bytes; }

// What the value of the status register means.
std::string_view status_text(uint32_t status);

struct Instruction {
  Header header;
  // Transfer for Load, Prefetch and Store; Compute for Matrix; Vector for Vector; nothing for End.
  std::variant<std::monostate, Transfer, Compute, Vector> body;

  bool operator==(const Instruction&) const = default;
};

// Throws for a value that is no opcode.
size_t instruction_bytes(Opcode opcode);

// Appends the instruction. Throws, leaving `program` as it was, if a value does not fit its field.
void encode(const Instruction& instruction, std::vector<uint8_t>& program);

// The instruction that starts `program`. Throws if it is unknown or cut short.
Instruction decode(std::span<const uint8_t> program);

// Appends the kChannelParameterBytes of one output channel.
void encode(const Channel& channel, std::vector<uint8_t>& constants);
Channel decode_channel(std::span<const uint8_t> constants);

// One line, with the fields that are not zero.
std::string to_string(const Instruction& instruction);

}  // namespace avocet::isa
