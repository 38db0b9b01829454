"""Runs clang-tidy on the given sources, except those that have passed with the same flags and the same headers."""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("AVOCET_CACHE", Path.home() / ".cache" / "avocet")) / "tidy"
TIDY = "clang-tidy-22"
# The first build that compiles a source decides its flags, so the second serves only sources for ARM alone.
BUILDS = [ROOT / "build", ROOT / "build-arm64"]
# Clang cannot read GCC's precompiled headers, and without them it checks that each source has its own includes.
PRECOMPILED = re.compile(r" (-include \S+|-Winvalid-pch|-fpch-\w+)")


class Unit(NamedTuple):
    build: Path
    command: str
    inputs: list[Path]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def units_of(build: Path) -> dict[Path, Unit]:
    """Each source that has been compiled, with every file that the compiler read for it."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        heading, *names = record.splitlines()
        inputs[heading.split(": #deps")[0]] = [build / name.strip() for name in names if not name.endswith(".gch")]
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        target = entry["command"].rpartition(" -o ")[2].split()[0]
        if target in inputs:
            units[Path(entry["file"]).resolve()] = Unit(build, PRECOMPILED.sub("", entry["command"]), inputs[target])
    return units


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def check(source: Path, unit: Unit, version: str) -> bool:
    key = hashlib.sha256((version + unit.command.replace(str(ROOT), "")).encode())
    for path in [ROOT / ".clang-tidy", *unit.inputs]:
        key.update(digest(path))
    marker = PASSED / key.hexdigest()
    if marker.exists():
        return True
    with tempfile.TemporaryDirectory() as folder:
        entry = {"directory": str(unit.build), "command": unit.command, "file": str(source)}
        (Path(folder) / "compile_commands.json").write_text(json.dumps([entry]))
        done = subprocess.run([TIDY, "-p", folder, "--quiet", source], capture_output=True, text=True)
    if done.returncode == 0:
        marker.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> None:
    units = {source: unit for build in reversed(BUILDS) for source, unit in units_of(build).items()}
    sources = [Path(name).resolve() for name in sys.argv[1:]]
    if unbuilt := [str(source) for source in sources if source not in units]:
        sys.exit(f"error: no build has compiled {', '.join(unbuilt)}\nhint: run tests/run.sh first")
    PASSED.mkdir(parents=True, exist_ok=True)
    version = output_of(TIDY, "--version").splitlines()[0]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(lambda source: check(source, units[source], version), sources)).count(False)
    if failures:
        sys.exit(f"error: clang-tidy found faults in {failures} of {len(sources)} files")


if __name__ == "__main__":
    main()
