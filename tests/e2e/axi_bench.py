"""cocotb tests that put cocotbext-axi's models on every port of the kernel. test_axi.py runs them in Verilator."""

import itertools
import logging
import random

import cocotb
from cocotb.binary import BinaryValue
from cocotb.triggers import ClockCycles, RisingEdge, Timer
from cocotbext.axi import AddressSpace, AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave, MemoryRegion

CONTROL, GLOBAL_ENABLE, INTERRUPT_STATUS, REGIONS, STATUS, SOFT_RESET = 0, 4, 0x0C, 0x10, 0x50, 0x64
DONE, IDLE = 2, 4
LOAD, STORE, END = 1, 5, 6
PROGRAM, INPUTS, OUTPUTS, SCRATCH = range(4)
BUS_ERROR = 4
REGION_BYTES = 8192
# Above 4 GiB, and not on a page, so that transfers meet 4 KiB boundaries in their middles.
BASES = [0x8_0000_0F00 + (region << 32) for region in range(4)]


def pack(size, *fields):
    """Packs (value, bits) pairs from the lowest bit up."""
    word = 0
    for value, bits in reversed(fields):
        word = word << bits | value
    return word.to_bytes(size, "little")


def transfer(opcode, region, rows, size, offset, stride, address, loads=0, stores=0):
    header = pack(16, (opcode, 8), (loads, 4 * 24), (stores, 24))
    body = [(region, 2), (0, 2), (rows, 16), (size, 22), (offset, 32), (stride, 32), (address, 22), (size, 22)]
    return header + pack(32, *body)


def random_moves(seed, regions):
    """A program of unaligned, strided moves by way of on-chip memory. Applies them to `regions` too."""
    chance = random.Random(seed)
    program = b""
    for step, (source, target) in enumerate([(INPUTS, SCRATCH), (INPUTS, OUTPUTS), (SCRATCH, OUTPUTS)] * 2):
        rows, size = chance.choice([(1, 1), (1, 1500), (3, 257), (9, 31), (2, 512)])
        stride, address = size + chance.randrange(40), chance.randrange(1000)
        start, end = chance.randrange(256), chance.randrange(256)
        program += transfer(LOAD, source, rows, size, start, stride, address, step, step)
        program += transfer(STORE, target, rows, size, end, stride, address, step + 1, step)
        for row in range(0, rows * stride, stride):
            regions[target][end + row : end + row + size] = regions[source][start + row : start + row + size]
    return program + pack(16, (END, 8))


class Zero:
    """Stands for an ID signal. AXI lets a master omit them, but the models expect them."""

    value = property(lambda _: BinaryValue(0, n_bits=1), lambda *_: None)

    def __len__(self):
        return 1

    def setimmediatevalue(self, _):
        pass


class Pins:
    """One of the kernel's interfaces, as the models look signals up."""

    def __init__(self, kernel, prefix):
        self._name, self._log = prefix, logging.getLogger(f"cocotb.{prefix}")
        self._log.setLevel(logging.WARNING)
        for channel in ["aw", "w", "b", "ar", "r"]:
            for field in ["valid", "ready", "addr", "len", "size", "burst", "data", "strb", "last", "resp"]:
                if hasattr(kernel, name := f"{prefix}_{channel}{field}"):
                    setattr(self, channel + field, getattr(kernel, name))
            setattr(self, channel + "id", Zero())


class Board:
    """The kernel with a processor and a memory, all of whose channels pause at random."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.memory = AddressSpace()
        self.regions = [MemoryRegion(REGION_BYTES) for _ in BASES]
        for region, base in zip(self.regions, BASES, strict=True):
            self.memory.register_region(region, base)
        clocking = {"clock": kernel.ap_clk, "reset": kernel.ap_rst_n, "reset_active_level": False}
        self.host = AxiLiteMaster(AxiLiteBus.from_entity(Pins(kernel, "s_axi_control")), **clocking)
        buses = [AxiBus.from_entity(Pins(kernel, f"m_axi_gmem{port}")) for port in range(4)]
        self.slaves = [AxiSlave(bus, target=self.memory, **clocking) for bus in buses]
        chance = random.Random(1)
        for model in [self.host, *self.slaves]:
            write, read = model.write_if, model.read_if
            for channel in [write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel]:
                channel.set_pause_generator(itertools.cycle([chance.random() < 0.3 for _ in range(97)]))

    async def clocks(self):
        for fabric, double_rate in itertools.cycle([(1, 1), (1, 0), (0, 1), (0, 0)]):
            self.kernel.ap_clk.value, self.kernel.ap_clk_2.value = fabric, double_rate
            await Timer(1)

    async def power_on(self):
        cocotb.start_soon(self.clocks())
        for level in [1, 0, 1]:
            self.kernel.ap_rst_n.value = self.kernel.ap_rst_n_2.value = level
            await ClockCycles(self.kernel.ap_clk, 8)

    async def start(self, seed, bases=BASES):
        """Returns what the regions should hold at the end."""
        expected = [bytearray(random.Random(seed + base).randbytes(REGION_BYTES)) for base in BASES]
        for region, content in zip(self.regions, expected, strict=True):
            region[:] = content
        program = random_moves(seed, expected)
        self.regions[PROGRAM][: len(program)] = expected[PROGRAM][: len(program)] = program
        await self.host.write_dwords(GLOBAL_ENABLE, [1, 1])
        for index, base in enumerate(bases):
            await self.host.write(REGIONS + 16 * index, pack(12, (base, 64), (REGION_BYTES, 32)))
        await self.host.write_byte(CONTROL, 1)
        return expected

    async def finish(self):
        """Serves the interrupt as XRT's own driver would, and returns the status."""
        await RisingEdge(self.kernel.interrupt)
        assert await self.host.read_dword(CONTROL) & (DONE | IDLE) == DONE | IDLE
        assert await self.host.read_dword(CONTROL) & DONE == 0
        await self.host.write_dword(INTERRUPT_STATUS, await self.host.read_dword(INTERRUPT_STATUS))
        await ClockCycles(self.kernel.ap_clk, 4)
        assert self.kernel.interrupt.value == 0
        return await self.host.read_dword(STATUS)

    async def expect_working(self, seed):
        expected = await self.start(seed)
        assert await self.finish() == 0
        assert [bytes(region) for region in self.regions] == expected


@cocotb.test(timeout_time=100_000)
async def moves_bytes_after_a_bus_error_and_after_a_soft_reset(kernel):
    board = Board(kernel)
    await board.power_on()
    await board.expect_working(seed=1)

    await board.start(seed=2, bases=[*BASES[:SCRATCH], 0x1000])
    assert await board.finish() == BUS_ERROR
    await board.expect_working(seed=3)

    await board.start(seed=4)
    await RisingEdge(kernel.m_axi_gmem0_wvalid)
    await board.host.write_dword(SOFT_RESET, 1)
    while await board.host.read_dword(SOFT_RESET):
        pass
    await board.expect_working(seed=5)
