"""Writes the packs of Paddle's operators, from the cases in paddle_operators/.

usage: generate_paddle_operators.py OLD_PYTHON [PATTERN]

Run it with the Python of the tests, which has Paddle 2.6. OLD_PYTHON is a Python 3.7 with the packages of
paddle_operators/requirements.txt. PATTERN chooses families.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pack import PACKS, Case, Run, write_pack

SOURCES = {"paddle2": "paddle 2.6", "paddle1": "paddle 1.8", "lite": "paddlelite 2.12", "numpy": "numpy"}


def read_case(folder):
    facts = json.loads((folder / "case.json").read_text())
    files = [folder / name for name in ("__model__", "__params__", "model.nb")]
    return facts["family"], Case(
        name=folder.name,
        rows=[f"paddle:{name}" for name in facts["operators"]],
        source=SOURCES[facts["oracle"]],
        files={file.name: file.read_bytes() for file in files if file.exists()},
        runs=[Run(dict(np.load(folder / "inputs.npz")), list(np.load(folder / "outputs.npz").values()))],
        atol=facts["tolerance"] or Case.atol,
        refusal=facts["refusal"],
    )


def write_packs(folder):
    cases = [read_case(each) for each in sorted(folder.iterdir())]
    for family in sorted({family for family, _ in cases}):
        write_pack(PACKS / f"paddle_{family}.zip", [case for own, case in cases if own == family])


def main(old_python, pattern=""):
    worker = Path(__file__).parent / "paddle_operators/worker.py"
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for python, oracles in ((sys.executable, ["paddle2"]), (old_python, ["paddle1", "lite", "numpy"])):
            subprocess.run([python, worker, folder, f"^[^/]*({pattern})[^/]*/", *oracles], env=environment, check=True)
        write_packs(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
