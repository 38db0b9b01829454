"""Writes a pack of conformance cases, which conformance_test replays without any framework.

A pack is a zip of `cases.json` and `data.bin`. Files and tensors are [offset, size] pairs into the latter.
"""

import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

PACKS = Path(__file__).parent / "packs"


@dataclass
class Distribution:
    """Stands for a random output: `sample` is one that the framework drew, of some thousand elements.

    Ours must have its type and shape and pass a two-sample Kolmogorov-Smirnov test against it.
    """

    sample: np.ndarray


@dataclass
class Run:
    """Outputs are in the model's order. None leaves one unchecked, for results that the framework leaves undefined."""

    inputs: Mapping[str, np.ndarray]
    outputs: Sequence[np.ndarray | Distribution | None]


@dataclass
class Case:
    """One model, converted once and run on each of `runs`.

    rows     the rows of `avocet ops` that it covers, as "format:operator"
    source   what gave the outputs, such as "onnxruntime 1.32"; a stand-in starts with "numpy"
    files    by relative path; the first is the one to convert
    refusal  if set, converting or running must fail with this in its message, and the case covers no row

    A float passes if |ours - expected| <= atol + rtol * |expected|. An integer may be off by `steps`.
    """

    name: str
    rows: Sequence[str]
    source: str
    files: Mapping[str, bytes]
    runs: Sequence[Run] = field(default_factory=list)
    rtol: float = 1e-4
    atol: float = 1e-5
    steps: int = 0
    refusal: str = ""


def write_pack(path: Path, cases: Iterable[Case]) -> None:
    """The same cases always give the same bytes."""
    data = bytearray()
    places: dict[bytes, list[int]] = {}

    def store(content: bytes) -> list[int]:
        if content not in places:
            places[content] = [len(data), len(content)]
            data.extend(content)
        return places[content]

    def tensor(value: np.ndarray | Distribution | None) -> dict | None:
        if value is None:
            return None
        if isinstance(value, Distribution):
            return {**tensor(value.sample), "random": True}
        value = np.asarray(value)
        return {"type": value.dtype.name, "shape": value.shape, "data": store(value.tobytes())}

    entries = [
        {
            **vars(case),
            "rows": sorted(set(case.rows)),
            "files": [[name, store(content)] for name, content in case.files.items()],
            "runs": [
                {"inputs": {k: tensor(v) for k, v in run.inputs.items()}, "outputs": [tensor(v) for v in run.outputs]}
                for run in case.runs
            ],
        }
        for case in cases
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (("cases.json", json.dumps(entries).encode()), ("data.bin", bytes(data))):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_BZIP2)
    print(f"{path}: {len(entries)} cases, {path.stat().st_size // 1024} KiB")
