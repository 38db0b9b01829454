"""Writes the C++ form of the SystemVerilog package that describes the instruction set."""

import argparse
import re
from pathlib import Path

PREAMBLE = """\
// Generated from avocet_isa.sv by generate_formats.py.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace avocet::isa {
"""
FIELD = re.compile(r"(\w+)( signed)?(?: \[(\d+):0\])? (\w+);")


def type_name(name: str) -> str:
    """Turns `view_t` into `View`."""
    return name.removesuffix("_t").title().replace("_", "")


def enum_lines(name: str, body: str) -> list[str]:
    """An enum class whose values have lost their common prefix."""
    values = re.findall(rf"{name}(\w+) = (\d+)", body)
    return [f"enum class {name} : uint8_t {{", *(f"  k{key} = {value}," for key, value in values), "};"]


def struct_lines(name: str, body: str, enum_bits: dict[str, int]) -> list[str]:
    """A struct with its fields from the lowest bits up, and a visitor that knows their widths."""
    members, visits = [], []
    for kind, signed, top, field in reversed(FIELD.findall(body)):
        if kind == "logic":
            member, bits = ("int64_t", int(top) + 1) if top else ("bool", 1)
        else:
            member, bits = type_name(kind), enum_bits.get(kind, 0)
        members.append(f"  {member} {field}{{}};")
        is_signed = "true" if signed else "false"
        visit = f'visit("{field}", self.{field}, {bits}, {is_signed})'
        visits.append(f"    {visit};" if bits else f"    {member}::for_each_field(self.{field}, visit);")
    return [
        f"struct {name} {{",
        *members,
        f"  bool operator==(const {name}&) const = default;",
        "  // Calls visit(name, field, bits, is_signed) from the lowest bits up.",
        "  static constexpr void for_each_field(auto& self, auto&& visit) {",
        *visits,
        "  }",
        "};",
    ]


def profile_lines(body: str, source: str) -> list[str]:
    """The profile struct, one constant for each profile, and the list of them."""
    fields = [field for *_, field in FIELD.findall(body)]
    lines = ["struct Profile {", "  std::string_view name;", *(f"  int {field};" for field in fields), "};"]
    profiles = re.findall(r"localparam parameters_t (\w+) = '\{(.*?)\};", source, re.DOTALL)
    for name, values in profiles:
        settings = ", ".join(f".{key} = {value}" for key, value in re.findall(r"(\w+): (\d+)", values))
        spelled = re.sub(r"\B([A-Z])", r"-\1", name).lower()
        lines.append(f'inline constexpr Profile k{name}{{.name = "{spelled}", {settings}}};')
    names = ", ".join(f"k{name}" for name, _ in profiles)
    return [*lines, f"inline constexpr std::array kProfiles{{{names}}};"]


def translate(source: str) -> str:
    """The whole header."""
    source = re.sub(r"//.*", "", source)
    lines = [PREAMBLE]
    for name, value in re.findall(r"localparam int (\w+) = (\d+);", source):
        lines.append(f"inline constexpr int k{name} = {value};")
    enum_bits = {}
    for top, body, name in re.findall(r"typedef enum logic \[(\d+):0\] \{(.*?)\} (\w+);", source, re.DOTALL):
        enum_bits[name] = int(top) + 1
        lines += enum_lines(type_name(name), body)
    for body, name in re.findall(r"typedef struct packed \{(.*?)\} (\w+);", source, re.DOTALL):
        if name == "parameters_t":
            lines += profile_lines(body, source)
        else:
            lines += struct_lines(type_name(name), body, enum_bits)
    return "\n".join([*lines, "", "}  // namespace avocet::isa", ""])


def main() -> None:
    """Reads the package and writes the header."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("header", type=Path)
    arguments = parser.parse_args()
    arguments.header.parent.mkdir(parents=True, exist_ok=True)
    arguments.header.write_text(translate(arguments.package.read_text()))


if __name__ == "__main__":
    main()
