"""Synthesises the kernel with Yosys in parts, and joins them into one flat netlist.

Yosys takes far longer for one large design than for its parts, and most of the kernel is copies of a few modules. So
each distinct part is synthesised once, and kept by its content for other profiles and later runs. Nothing is optimised
across a part's ports; every cell and every path of the whole kernel is in the result.
"""

import hashlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RTL = Path(__file__).resolve().parents[1] / "rtl"
TOP = "avocet_kernel"

# The modules that are parts of their own. The others are flattened into the part that uses them.
PARTS = (
    "avocet_activation_memory",
    "avocet_array",
    "avocet_bank_arbiter",
    "avocet_matrix_engine",
    "avocet_read_aligner",
    "avocet_read_port",
    "avocet_reader",
    "avocet_rescale_lane",
    "avocet_vector_engine",
    "avocet_vector_slice",
    "avocet_write_port",
    "avocet_writer",
)
SYNTHESIS = "synth_xilinx -family xcup -flatten -noiopad -noclkbuf"
MODULE_NAME = re.compile(r"(?<=\\)avocet_\w+(?:\$\S+)?")

Json = dict[str, Any]
Bit = int | str  # a net, or a constant


def kind_of(module: str) -> str:
    """The module's name in the source, without what tells its instances apart."""
    return module.partition("$")[0]


def digest(text: str) -> str:
    """Names a text by its content."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def renumbered(body: str) -> str:
    """A module's RTLIL, with the names that Yosys numbers throughout the design numbered within the module."""
    names: dict[str, str] = {}
    return re.sub(r"(?<= )\$\S+\$\d+\S*", lambda name: names.setdefault(name[0], f"$local${len(names)}"), body)


@dataclass
class Part:
    """A synthesised module of `write_json`, and the parts that its black boxes stand for, by their type."""

    module: Json
    boxes: dict[str, "Part"]


class Synthesiser:
    """Runs one Yosys, and keeps the netlists of parts in `cache`."""

    def __init__(self, yosys: Path, cache: Path) -> None:
        self.yosys = yosys
        self.cache = cache
        self.version = subprocess.run([yosys, "-V"], capture_output=True, check=True, text=True).stdout
        self.modules: dict[str, str] = {}
        self.parts: dict[str, Part] = {}
        cache.mkdir(parents=True, exist_ok=True)

    def kernel(self, profile: str, *, whole: bool) -> Json:
        """The profile's netlist, as a flat module of `write_json`. With `whole`, the kernel is one part."""
        return flatten(self._part(self._elaborate(profile), () if whole else PARTS))

    def _run(self, script: str) -> None:
        log = self.cache / "yosys.log"
        command = [str(self.yosys), "-qq", "-e", "no driver", "-l", str(log), "-p", script]
        if subprocess.run(command, cwd=RTL, check=False).returncode != 0:
            sys.exit(f"error: Yosys failed; see {log}")

    def _elaborate(self, profile: str) -> str:
        """Reads the modules, names each by its content so that equal ones are one, and returns the top's name."""
        # read_slang sees a primitive's parameters only if it reads the declaration itself.
        primitives = self.yosys.parents[1] / "share" / "yosys" / "xilinx" / "cells_xtra.v"
        options = "--keep-hierarchy --ignore-assertions --no-implicit-memories"
        options += " -Wno-unconnected-input-port -Wno-unconnected-output-port"
        options += " --blackboxed-module DSP48E2 --blackboxed-module RAMB36E2 --blackboxed-module URAM288"
        macro = "AVOCET_PROFILE_" + profile.upper().replace("-", "_")
        with tempfile.NamedTemporaryFile("r", suffix=".il") as file:
            self._run(
                "read_verilog -lib +/xilinx/cells_sim.v; "
                f"read_slang {options} -v {primitives} -D {macro} --top {TOP} -F files.f; write_rtlil {file.name}"
            )
            text = re.sub(r"^ *attribute \\(src|hdlname) .*\n", "", file.read(), flags=re.MULTILINE)
        bodies = dict(re.findall(r"^module \\(avocet_\S+)\n(.*?)^end$", text, flags=re.MULTILINE | re.DOTALL))

        def by_content(module: str) -> str:
            body = MODULE_NAME.sub(lambda used: by_content(used[0]), renumbered(bodies[module]))
            name = f"{kind_of(module)}${digest(body)}"
            self.modules[name] = body
            return name

        return by_content(TOP)

    def _source(self, top: str, parts: tuple[str, ...]) -> tuple[str, dict[str, str]]:
        """A part's RTLIL, which holds only the ports of the parts within it, and those parts by their names there."""
        names = {top: kind_of(top)}
        boxes: dict[str, str] = {}
        text = ""
        pending = [top]
        for module in pending:
            body = self.modules[module]
            if module != top and kind_of(module) in parts:
                boxes[names[module]] = module
                body = "".join(re.findall(r"^  wire .*\b(?:input|output) \d+ .*\n", body, flags=re.MULTILINE))
                text += "attribute \\blackbox 1\n"
            for used in MODULE_NAME.findall(body):
                if used not in names:
                    names[used] = f"{kind_of(used)}${len(names)}"
                    pending.append(used)
            text += f"module \\{names[module]}\n{MODULE_NAME.sub(lambda used: names[used[0]], body)}end\n"
        return text, boxes

    def _part(self, module: str, parts: tuple[str, ...]) -> Part:
        if module not in self.parts:
            source, boxes = self._source(module, parts)
            netlist = self.cache / f"{kind_of(module)}-{digest(self.version + SYNTHESIS + source)}.json"
            if not netlist.exists():
                self._synthesise(source, kind_of(module), netlist)
            inner = {name: self._part(box, parts) for name, box in boxes.items()}
            self.parts[module] = Part(json.loads(netlist.read_text()), inner)
        return self.parts[module]

    def _synthesise(self, source: str, top: str, netlist: Path) -> None:
        print(f"Synthesising {top}", end="", file=sys.stderr, flush=True)
        start = time.monotonic()
        with tempfile.TemporaryDirectory(dir=self.cache) as folder:
            design, result = Path(folder) / "part.il", Path(folder) / "part.json"
            design.write_text(source)
            self._run(f'read_rtlil "{design}"; {SYNTHESIS} -top {top}; write_json "{result}"')
            module = json.loads(result.read_text())["modules"][top]
            for item in itertools.chain(module["cells"].values(), module["netnames"].values()):
                del item["attributes"]
            result.write_text(json.dumps(module))
            result.rename(netlist)
        print(f": {time.monotonic() - start:.0f} s", file=sys.stderr)


def flatten(top: Part) -> Json:
    """Puts a copy of each part, with nets of its own, in the place of every black box."""
    cells: Json = {}
    wires: Json = {}
    joined: dict[Bit, Bit] = {}
    firsts: Iterator[int] = itertools.count(0, 1 << 24)

    def resolve(bit: Bit) -> Bit:
        while bit in joined:
            bit = joined[bit]
        return bit

    def join(a: Bit, b: Bit) -> None:
        a, b = resolve(a), resolve(b)
        if a != b:
            joined[b if isinstance(a, str) else a] = a if isinstance(a, str) else b

    def place(part: Part, prefix: str) -> Json:
        first = next(firsts)

        def own(bits: list[Bit]) -> list[Bit]:
            return [bit if isinstance(bit, str) else first + bit for bit in bits]

        for name, wire in part.module["netnames"].items():
            if not wire["hide_name"]:
                wires[prefix + name] = wire | {"bits": own(wire["bits"])}
        for name, cell in part.module["cells"].items():
            connections = {pin: own(bits) for pin, bits in cell["connections"].items()}
            if cell["type"] not in part.boxes:
                cells[prefix + name] = cell | {"connections": connections}
                continue
            ports = place(part.boxes[cell["type"]], f"{prefix}{name}.")
            for pin, bits in connections.items():
                for outer, inner in zip(bits, ports[pin]["bits"], strict=True):
                    join(inner, outer)
        return {name: port | {"bits": own(port["bits"])} for name, port in part.module["ports"].items()}

    ports = place(top, "")
    lists = [item["bits"] for item in itertools.chain(ports.values(), wires.values())]
    for bits in itertools.chain(lists, (bits for cell in cells.values() for bits in cell["connections"].values())):
        bits[:] = map(resolve, bits)
    return {"ports": ports, "cells": cells, "netnames": wires}
