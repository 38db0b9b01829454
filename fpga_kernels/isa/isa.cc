#include "fpga_kernels/isa/isa.h"

#include <fmt/format.h>

#include <array>
#include <type_traits>

#include "base/error.h"

namespace avocet::isa {
namespace {

template <typename Format>
constexpr size_t padded_bytes(size_t unit) {
  Format format;
  size_t total = 0;
  Format::for_each_field(format, [&](const char*, auto, int bits, bool) { total += static_cast<size_t>(bits); });
  return (total + unit * 8 - 1) / (unit * 8) * unit;
}

void put_field(std::span<uint8_t> bytes, size_t position, const char* name, int64_t value, int bits, bool is_signed) {
  const int64_t lowest = is_signed ? -(int64_t{1} << (bits - 1)) : 0;
  if (value < lowest || value >= lowest + (int64_t{1} << bits)) {
    throw Error(fmt::format("{} does not fit the {}-bit field `{}` of an accelerator instruction", value, bits, name));
  }
  for (int bit = 0; bit < bits; ++bit, ++position) {
    bytes[position / 8] |= static_cast<uint8_t>(((value >> bit) & 1) << (position % 8));
  }
}

int64_t get_field(std::span<const uint8_t> bytes, size_t position, int bits, bool is_signed) {
  int64_t value = 0;
  for (int bit = 0; bit < bits; ++bit, ++position) {
    value |= int64_t{(bytes[position / 8] >> (position % 8)) & 1} << bit;
  }
  return is_signed && (value >> (bits - 1)) != 0 ? value - (int64_t{1} << bits) : value;
}

template <typename Format>
std::vector<uint8_t> pack(const Format& format, size_t unit) {
  std::vector<uint8_t> bytes(padded_bytes<Format>(unit));
  size_t position = 0;
  Format::for_each_field(format, [&](const char* name, auto field, int bits, bool is_signed) {
    put_field(bytes, position, name, static_cast<int64_t>(field), bits, is_signed);
    position += static_cast<size_t>(bits);
  });
  return bytes;
}

template <typename Format>
Format unpack(std::span<const uint8_t> bytes, size_t unit) {
  if (bytes.size() < padded_bytes<Format>(unit)) throw Error("the accelerator's program is cut short");
  Format format;
  size_t position = 0;
  Format::for_each_field(format, [&](const char*, auto& field, int bits, bool is_signed) {
    field = static_cast<std::remove_reference_t<decltype(field)>>(get_field(bytes, position, bits, is_signed));
    position += static_cast<size_t>(bits);
  });
  return format;
}

decltype(Instruction::body) empty_body(Opcode opcode) {
  switch (opcode) {
    case Opcode::kLoad:
    case Opcode::kPrefetch:
    case Opcode::kStore:
      return Transfer{};
    case Opcode::kMatrix:
      return Compute{};
    case Opcode::kVector:
      return Vector{};
    case Opcode::kEnd:
      return std::monostate{};
  }
  throw Error(fmt::format("{} is not an opcode of the accelerator", static_cast<int>(opcode)));
}

// Calls `use` on the body, if the instruction has one.
void with_body(auto&& body, auto use) {
  std::visit(
      [&]<typename Body>(Body& format) {
        if constexpr (!std::is_same_v<std::remove_const_t<Body>, std::monostate>) use(format);
      },
      body);
}

std::string profile_names() {
  std::string names;
  for (const Profile& profile : kProfiles) names += fmt::format("{}{}", names.empty() ? "" : ", ", profile.name);
  return names;
}

}  // namespace

const Profile& profile_named(std::string_view name) {
  for (const Profile& profile : kProfiles) {
    if (profile.name == name) return profile;
  }
  throw Error(fmt::format("there is no accelerator profile `{}`; choose one of {}", name, profile_names()));
}

const Profile& profile_with_id(uint32_t id) {
  for (const Profile& profile : kProfiles) {
    if (static_cast<uint32_t>(profile.id) == id) return profile;
  }
  throw Error(fmt::format("the bitstream has the unknown profile {}; load one built for {}", id, profile_names()));
}

std::string_view status_text(uint32_t status) {
  constexpr std::array kTexts{"success",
                              "an instruction is malformed",
                              "an instruction waits for one that does not precede it",
                              "an access lies outside its region, or writes a read-only one",
                              "the memory bus answered with an error",
                              "a region does not start on a multiple of 256 bytes"};
  return status < kTexts.size() ? kTexts.at(status) : "unknown status";
}

size_t instruction_bytes(Opcode opcode) {
  size_t bytes = padded_bytes<Header>(kBeatBytes);
  with_body(empty_body(opcode), [&]<typename Body>(const Body&) { bytes += padded_bytes<Body>(kBeatBytes); });
  return bytes;
}

void encode(const Instruction& instruction, std::vector<uint8_t>& program) {
  if (instruction.body.index() != empty_body(instruction.header.opcode).index()) {
    throw Error("an accelerator instruction's body does not match its opcode");
  }
  const std::vector<uint8_t> header = pack(instruction.header, kBeatBytes);
  std::vector<uint8_t> body;
  with_body(instruction.body, [&](const auto& format) { body = pack(format, kBeatBytes); });
  program.insert(program.end(), header.begin(), header.end());
  program.insert(program.end(), body.begin(), body.end());
}

Instruction decode(std::span<const uint8_t> program) {
  const auto header = unpack<Header>(program, kBeatBytes);
  Instruction instruction{.header = header, .body = empty_body(header.opcode)};
  with_body(instruction.body,
            [&]<typename Body>(Body& format) { format = unpack<Body>(program.subspan(kBeatBytes), kBeatBytes); });
  return instruction;
}

void encode(const Channel& channel, std::vector<uint8_t>& constants) {
  const std::vector<uint8_t> bytes = pack(channel, kChannelParameterBytes);
  constants.insert(constants.end(), bytes.begin(), bytes.end());
}

Channel decode_channel(std::span<const uint8_t> constants) {
  return unpack<Channel>(constants, kChannelParameterBytes);
}

std::string to_string(const Instruction& instruction) {
  constexpr std::array kNames{"?", "Load", "Prefetch", "Matrix", "Vector", "Store", "End"};
  const auto opcode = static_cast<size_t>(instruction.header.opcode);
  std::string line = kNames.at(opcode < kNames.size() ? opcode : 0);
  const auto append = [&](const char* name, auto field, int, bool) {
    const auto value = static_cast<int64_t>(field);
    if (value != 0) line += fmt::format(" {}={}", name, value);
  };
  Waits::for_each_field(instruction.header.waits, append);
  line += ":";
  with_body(instruction.body, [&]<typename Body>(const Body& format) { Body::for_each_field(format, append); });
  return line;
}

}  // namespace avocet::isa
