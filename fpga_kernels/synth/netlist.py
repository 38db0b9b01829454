"""Reads a flat Yosys netlist for UltraScale+, and measures its size and its paths."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

FAST_CLOCK = "ap_clk_2"
CLOCK_PINS = ("C", "CLK", "WCLK", "CLKARDCLK", "CLKBWRCLK")

# The LUTs that one cell takes. An unknown cell is an error, so nothing goes uncounted.
LUTS = {
    **dict.fromkeys(("INV", "LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "SRL16E", "SRLC32E", "RAM64X1S"), 1),
    **dict.fromkeys(("RAM32X1D", "RAM64X1D"), 2),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D"), 4),
    **dict.fromkeys(("RAM32M16", "RAM64M8", "RAM256X1D", "RAM32X16DR8", "RAM64X8SW"), 8),
}
FLIP_FLOPS = ("FDRE", "FDSE", "FDCE", "FDPE")
CARRIES = ("CARRY4", "CARRY8")
WIDE_MULTIPLEXERS = ("MUXF7", "MUXF8", "MUXF9")
BLOCKS = {"RAMB36E2": ("BRAM36", 1.0), "RAMB18E2": ("BRAM36", 0.5), "URAM288": ("URAM", 1.0), "DSP48E2": ("DSP", 1.0)}
REGISTERS = {
    "DSP48E2": ("AREG", "BREG", "CREG", "MREG", "PREG"),
    "RAMB36E2": ("DOA_REG", "DOB_REG"),
    "RAMB18E2": ("DOA_REG", "DOB_REG"),
    "URAM288": ("OREG_A", "OREG_B"),
}


@dataclass
class Cell:
    """A primitive. Its pins map to nets; constants are left out."""

    name: str
    kind: str
    parameters: dict[str, str]
    inputs: dict[str, list[int]]
    outputs: list[int]
    clock: int | None

    def is_through(self, pin: str) -> bool:
        """Whether the pin reaches the outputs without a clock edge."""
        if self.clock is None:
            return True
        return self.kind in LUTS and re.fullmatch(r"ADDR.|A\d?|DPRA\d?", pin) is not None and not self.writes_by(pin)

    def writes_by(self, pin: str) -> bool:
        """Whether the pin is the write address of a LUT RAM with separate read addresses."""
        if self.kind.endswith("X1D"):
            return pin.startswith("A")
        return pin == ("ADDRD" if self.kind in ("RAM32M", "RAM64M") else "ADDRH")


@dataclass(frozen=True)
class Depth:
    """The most LUT levels, and the longest carry chain, on the paths to a net."""

    levels: int = 0
    carry_bits: int = 0
    chain_bits: int = 0  # of the chain that ends in this net


@dataclass
class Worst:
    """The largest value of a measure, by the name of the signal."""

    values: dict[str, int] = field(default_factory=dict)

    def note(self, name: str, value: int) -> None:
        """Keeps the largest value of each signal."""
        self.values[name] = max(self.values.get(name, 0), value)

    @property
    def maximum(self) -> int:
        """The largest value of all."""
        return max(self.values.values(), default=0)


class Netlist:
    """A flat module, as `write_json` gives it."""

    def __init__(self, module: dict[str, Any]) -> None:
        self.fast_clock = module["ports"][FAST_CLOCK]["bits"][0]
        self.ports = [bit for port in module["ports"].values() if port["direction"] == "output" for bit in port["bits"]]
        self.cells = [read_cell(name, cell) for name, cell in module["cells"].items() if cell["type"] != "$scopeinfo"]
        self.driver = {net: cell for cell in self.cells for net in cell.outputs}
        self.loads = Counter(net for cell in self.cells for nets in cell.inputs.values() for net in nets)
        inputs = {bit for port in module["ports"].values() if port["direction"] == "input" for bit in port["bits"]}
        if undriven := self.loads.keys() - self.driver.keys() - inputs:
            raise ValueError(f"{len(undriven)} nets have loads and no driver")
        self.names: dict[int, str] = {}
        for name, wire in sorted(module["netnames"].items(), key=lambda item: (-item[1]["hide_name"], -len(item[0]))):
            self.names.update(dict.fromkeys(wire["bits"], re.sub(r"\[\d+\]", "[]", name)))
        self._depths: dict[tuple[int, bool], Depth | None] = {}

    def usage(self) -> dict[str, float]:
        """The chip's resources that the cells take."""
        used: dict[str, float] = defaultdict(float)
        for cell in self.cells:
            if cell.kind in LUTS:
                used["LUT"] += LUTS[cell.kind]
            elif cell.kind in FLIP_FLOPS:
                used["flip-flop"] += 1
            elif cell.kind in BLOCKS:
                used[BLOCKS[cell.kind][0]] += BLOCKS[cell.kind][1]
            elif cell.kind not in CARRIES + WIDE_MULTIPLEXERS:
                raise ValueError(f"{cell.name} is a {cell.kind}, whose cost is unknown")
        return used

    def unregistered_blocks(self) -> list[str]:
        """The DSPs and block RAMs that bypass one of their registers."""
        return [
            cell.name
            for cell in self.cells
            if not all(is_on(cell.parameters.get(name, "0")) for name in REGISTERS.get(cell.kind, ()))
        ]

    def depth(self, net: int, *, only_fast: bool) -> Depth | None:
        """Over the paths from any register, or only from fast ones. None if there is no such path."""
        if (net, only_fast) not in self._depths:
            self._depths[net, only_fast] = self._measure(net, only_fast=only_fast)
        return self._depths[net, only_fast]

    def _measure(self, net: int, *, only_fast: bool) -> Depth | None:
        cell = self.driver.get(net)
        if cell is None:
            return None if only_fast else Depth()
        pins = {
            (pin, source): depth
            for pin, sources in cell.inputs.items()
            if cell.is_through(pin)
            for source in sources
            if (depth := self.depth(source, only_fast=only_fast))
        }
        if not pins:
            return Depth() if not only_fast or cell.clock == self.fast_clock else None
        levels = max(depth.levels for depth in pins.values()) + (cell.kind in LUTS)
        chain = 0
        if cell.kind in CARRIES:
            chain = int(cell.kind[-1]) + max((d.chain_bits for (pin, _), d in pins.items() if pin == "CI"), default=0)
        return Depth(levels, max(chain, *(depth.carry_bits for depth in pins.values())), chain)

    def fast_nets(self) -> set[int]:
        """The nets on any path that starts or ends at a register of the fast clock."""
        nets = {net for net in self.loads if self.depth(net, only_fast=True)}
        fast_cells = (cell for cell in self.cells if cell.clock == self.fast_clock)
        pending = [net for cell in fast_cells for sources in cell.inputs.values() for net in sources]
        seen: set[int] = set()
        while pending:
            net = pending.pop()
            if net not in seen:
                seen.add(net)
                if cell := self.driver.get(net):
                    pending += [source for pin, bits in cell.inputs.items() if cell.is_through(pin) for source in bits]
        return nets | seen

    def measures(self) -> dict[str, Worst]:
        """Levels, carry bits and fan-out, in the fabric domain and wherever the fast clock is involved."""
        worst: dict[str, Worst] = defaultdict(Worst)

        def note_path(domain: str, name: str, depth: Depth | None) -> None:
            worst[f"{domain} LUT levels"].note(name, depth.levels if depth else 0)
            worst[f"{domain} carry bits"].note(name, depth.carry_bits if depth else 0)

        for net in self.ports:
            note_path("fabric", self.names.get(net, "a port"), self.depth(net, only_fast=False))
        for cell in (cell for cell in self.cells if cell.clock is not None):
            name = self.names.get(cell.outputs[0], cell.name) if cell.outputs else cell.name
            for net in (net for pin, nets in cell.inputs.items() if not cell.is_through(pin) for net in nets):
                note_path("fabric", name, self.depth(net, only_fast=False))
                note_path("fast", name, self.depth(net, only_fast=cell.clock != self.fast_clock))
        fast = self.fast_nets()
        for net, loads in self.loads.items():
            name = self.names.get(net) or (self.driver[net].name if net in self.driver else "a port")
            worst["fast fan-out" if net in fast else "fabric fan-out"].note(name, loads)
        return worst


def is_on(parameter: str) -> bool:
    """Whether a parameter, as text or in binary, is TRUE or a number other than zero."""
    if parameter.strip("01"):
        return parameter.strip() == "TRUE"
    return int(parameter, 2) not in (0, int.from_bytes(b"FALSE", "big"))


def read_cell(name: str, cell: dict[str, Any]) -> Cell:
    """Sorts a cell's pins into clock, inputs and outputs."""
    result = Cell(name, cell["type"], cell["parameters"], {}, [], None)
    for pin, bits in cell["connections"].items():
        nets = [bit for bit in bits if isinstance(bit, int)]
        if cell["port_directions"][pin] == "output":
            result.outputs += nets
        elif pin in CLOCK_PINS and not (pin == "C" and result.kind == "DSP48E2"):
            result.clock = nets[0] if nets else result.clock
        else:
            result.inputs[pin] = nets
    return result
