"""The kernel against an AXI implementation that is not ours."""

import shutil

import pytest
from conftest import BIN, ROOT


@pytest.mark.filterwarnings("ignore:Python runners")
def test_cocotbext_axi_drives_every_port_without_a_protocol_error(monkeypatch):
    from cocotb.runner import get_results, get_runner

    folder = BIN.parent / "cocotb"
    folder.mkdir(exist_ok=True)
    # By default cocotb exposes every signal of the design, which takes minutes to compile.
    ports = folder / "ports.vlt"
    rules = [f'public_flat_rw -module "avocet_kernel" -var "{name}"' for name in ["ap_*", "?_axi_*", "interrupt"]]
    ports.write_text("\n".join(["`verilator_config", *rules, ""]))
    monkeypatch.setenv("MAKEFLAGS", "VM_PARALLEL_BUILDS=0 OPT_FAST=-O0 OPT_GLOBAL=-O0")
    monkeypatch.setenv("OBJCACHE", shutil.which("ccache") or "")
    runner = get_runner("verilator")
    runner.build(
        hdl_toplevel="avocet_kernel",
        defines={"AVOCET_PROFILE_FZ3": 1},
        build_args=[
            *["--no-public-flat-rw", "--assert", "--unroll-count", "256", "-Wno-fatal"],
            *[str(ports), "-F", str(ROOT / "fpga_kernels/rtl/files.f")],
        ],
        build_dir=folder,
    )
    results = runner.test(test_module="axi_bench", hdl_toplevel="avocet_kernel", hdl_toplevel_lang="verilog")
    assert get_results(results) == (1, 0)
