"""The fit and clock rules are measured across the ports of the parts that Yosys synthesises."""

import importlib

import pytest
from conftest import ROOT

CLOCK, FAST_CLOCK, IN, OUT = 2, 3, 4, 5


@pytest.fixture
def synth(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "fpga_kernels" / "synth")
    return {name: importlib.import_module(name) for name in ("check", "netlist", "synthesis")}


def cell(kind, output, **pins):
    directions = {pin: "output" if pin == output else "input" for pin in pins}
    connections = {pin: [net] for pin, net in pins.items()}
    return {"type": kind, "parameters": {}, "port_directions": directions, "connections": connections}


def module(cells, **ports):
    described = {
        name: {"direction": "output" if name == "o" else "input", "bits": [net]} for name, net in ports.items()
    }
    return {"ports": described, "cells": {f"c{index}": item for index, item in enumerate(cells)}, "netnames": {}}


def kernel(synth, in_series, side_by_side):
    """A register feeds a chain of parts with two levels each, and more parts beside it."""
    part = synth["synthesis"].Part
    two_levels = module([cell("LUT1", "O", I0=IN, O=9), cell("LUT1", "O", I0=9, O=OUT)], i=IN, o=OUT)
    cells = [cell("FDRE", "Q", C=CLOCK, D=IN, Q=100), cell("FDRE", "Q", C=CLOCK, D=100 + in_series, Q=OUT)]
    cells += [cell("box", "o", i=100 + index, o=101 + index) for index in range(in_series)]
    cells += [cell("box", "o", i=100, o=200 + index) for index in range(side_by_side)]
    top = part(module(cells, ap_clk=CLOCK, ap_clk_2=FAST_CLOCK, i=IN, o=OUT), {"box": part(two_levels, {})})
    return synth["netlist"].Netlist(synth["synthesis"].flatten(top))


def test_every_copy_of_a_part_is_counted(synth):
    assert kernel(synth, 3, 10).usage() == {"LUT": 26, "flip-flop": 2}


@pytest.mark.parametrize(("in_series", "side_by_side", "holds"), [(3, 255, True), (4, 0, False), (1, 256, False)])
def test_levels_and_loads_add_up_across_parts(synth, in_series, side_by_side, holds):
    assert synth["check"].check("fz3", kernel(synth, in_series, side_by_side)) == holds
