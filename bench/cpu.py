"""The CPU driver beside ONNX Runtime, OpenVINO, ncnn, MNN, LiteRT and Paddle Lite. Prints the worst ratio first.

Every peer that can run a model is timed briefly, and the fastest then takes turns with Avocet; a time is the
median of a side's best round. Converted files are kept
in build/bench/cpu; so are the rows, in rows.jsonl."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import cpu_cases
import models
import numpy as np
import peers
from cpu_cases import FOLDER, Case

ROUNDS = 4
LEAST_RUNS = 5  # in each round
ROUND_MS = 60
CONTENDER = 1.6  # a peer that is this much slower than the best on one thread is not tried on more
# Of the root mean square error, over the outputs' spread. Two INT8 runs that round a tie differently drift apart as far
# as either does from float.
TOLERANCES = {"float": 1e-3, "INT8": 0.25, "quantised": 0.25}
# Paddle Lite's wheels end at Python 3.10, so run.sh gives it an environment of its own if it finds that Python.
PADDLE_LITE_PYTHON = Path(sys.prefix).with_name("bench-paddle-lite") / "bin" / "python"


class UnableError(Exception):
    """Why a runtime has no figure for a model."""


def command(action: str, job: peers.Job) -> list[str]:
    python = PADDLE_LITE_PYTHON if job.peer == "Paddle Lite" else Path(sys.executable)
    if not python.exists():
        raise UnableError("it has no wheel for Python 3.11")
    return [str(python), peers.__file__, action, json.dumps(job._asdict())]


def cause(log: Path, status: int | None) -> str:
    errors = [line for line in log.read_text(errors="replace").splitlines() if "Error" in line.partition(":")[0]]
    return (
        errors[-1].partition(": ")[2][:70]
        if errors and errors[-1].partition(": ")[2]
        else "it crashes"
        if status
        else "its converter fails"
    )


def converted(job: peers.Job, file: Path) -> peers.Job:
    """A failure is remembered too, by its log."""
    job, log = job._replace(file=str(file)), file.with_suffix(".log")
    if not log.exists():
        shutil.rmtree(file, ignore_errors=True)
        done = subprocess.run(
            command("convert", job), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=file.parent
        )
        if done.returncode != 0:
            shutil.rmtree(file) if file.is_dir() else file.unlink(missing_ok=True)
        log.write_bytes(done.stdout)
    if not file.exists():
        raise UnableError(cause(log, None))
    return job


def job_for(name: str, case: Case, int8: bool, outputs: list[str]) -> peers.Job:
    peer, folder = peers.PEERS[name], FOLDER / case.name
    if case.format not in peer.formats:
        raise UnableError(f"it does not read {case.format} files")
    if int8 and (not peer.int8 or case.format != "onnx"):
        raise UnableError("its package cannot quantise the model")
    job = peers.Job(name, str(case.source), str(case.source), int8, list(map(str, case.samples)), outputs)
    if name == "ncnn" and case.single:
        return job._replace(file=job_for(name, case.single, int8, outputs).file)
    if int8 and peer.int8 == "onnx":
        quantised = converted(job._replace(peer=peers.QUANTISER), folder / "int8.onnx").file
        job = job._replace(source=quantised, file=quantised)
    return converted(job, folder / f"{peer.package}{'_int8' if int8 else ''}.model") if peer.convert else job


class Server:
    """A peer's process. It is stopped between its turns, since its threads would spin during the others'."""

    def __init__(self, job: peers.Job, stack: contextlib.ExitStack) -> None:
        self.name = job.peer
        self.log = Path(job.saved).with_suffix(".log")
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.log.open("w") as log:
            self.process = stack.enter_context(subprocess.Popen(command("serve", job), stderr=log, cwd=FOLDER, **pipes))
        stack.callback(self.process.kill)
        self.answer()
        self.outputs = list(np.load(job.saved).values())
        self.memory: dict[str, float] = {}

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise UnableError(cause(self.log, self.process.wait()))
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def time(self, runs: int) -> list[float]:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        os.write(self.process.stdin.fileno(), f"{runs}\n".encode())
        answer = self.answer()
        self.memory = {"their_mib": answer["mib"], "python_mib": answer["python_mib"]}
        return list(answer["ms"])


def error_of(actual: list[Any], expected: list[Any]) -> float:
    """Over the spread of the worst output. A detector may see nothing, so a spread counts as at least 0.05."""
    if [x.size for x in actual] != [x.size for x in expected]:
        return float("inf")
    pairs = [(x.ravel().astype(float), y.ravel()) for x, y in zip(actual, expected, strict=True) if y.size]
    errors = [np.sqrt(np.mean((x - y) ** 2)) / max(np.ptp(y) / 4, 0.05) for x, y in pairs]
    return float(np.nan_to_num(np.max(errors, initial=0), nan=np.inf))


class Avocet:
    def __init__(self, case: Case, precision: str) -> None:
        sample, self.picture = case.samples[0], case.picture
        self.model = FOLDER / case.name / f"{precision}.avm"
        self.model.parent.mkdir(parents=True, exist_ok=True)
        flags = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in np.load(sample).items()]
        if models.is_stale(self.model):
            flags += ["--calibrate", str(sample.parent)] if precision == "INT8" else []
            models.avocet("convert", case.source, "-o", self.model, *flags)
        self.input: list[str | Path] = ["--tensors", sample]
        report = models.avocet("run", self.model, *self.input, "--save", FOLDER / "ours.npz", "--device", "cpu")
        self.outputs = dict(np.load(FOLDER / "ours.npz"))
        if case.picture:
            scaling = [f"--{key}={','.join(map(str, case.picture[key]))}" for key in ("mean", "std")]
            self.input = [case.picture["jpeg"], "--color=rgb", "--resize=stretch", *scaling, *case.picture["flags"]]
            report = models.avocet("run", self.model, *self.input, "--device", "cpu")
        self.report = report
        self.mib = 0.0

    def sees(self, found: Any) -> bool:
        """Their OpenCV resize aliases, so only the best class, or most of the boxes, can be expected to agree."""
        if "classes" in self.report:
            return self.report["classes"][0]["index"] in found
        ours = np.array([detection["box"] for detection in self.report["detections"]])
        return bool(len(found) and np.mean(np.abs(found[:, None] - ours).max(-1).min(-1) < 20) > 0.7)

    def time(self, threads: int, runs: int) -> dict[str, float]:
        """GNU time starts it, because a process that Python starts inherits Python's peak memory."""
        flags = [*self.input, "--device=cpu", f"--threads={threads}", f"--runs={runs}", "--json"]
        done = subprocess.run(
            ["time", "-f%M", models.COMMAND, "bench", self.model, *flags], capture_output=True, check=True
        )
        self.mib = int(done.stderr.split()[-1]) / 1024
        return dict(json.loads(done.stdout)["latency_ms"])


def race(ours: Avocet, servers: list[Server], threads: int) -> dict[str, Any]:
    trials: dict[str, float] = {server.name: server.time(1)[0] for server in servers}
    runs = max(LEAST_RUNS, round(ROUND_MS / min(trials.values())))
    for _ in range(2):
        for server in servers:
            if trials[server.name] < 2 * min(trials.values()) or trials[server.name] < ROUND_MS:
                trials[server.name] = min(trials[server.name], *server.time(runs // 3))
    best = min(servers, key=lambda server: trials[server.name])
    rounds = [(ours.time(threads, runs)["median"], statistics.median(best.time(runs))) for _ in range(ROUNDS)]
    us, them = (min(times) for times in zip(*rounds, strict=True))
    ratios = [b / a for a, b in rounds]
    memory = {"our_mib": ours.mib, **best.memory}
    return {"us": us, "them": them, "peer": best.name, "trials": trials, "spread": max(ratios) / min(ratios), **memory}


def measure(case: Case, thread_counts: list[int]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    expected: list[Any] = []  # from the first peer that runs the source model
    in_float: dict[str, float] = {}
    for precision in case.precisions:
        row: dict[str, Any] = {"model": case.name, "precision": precision, "unable": {}}
        try:
            ours = Avocet(case, precision)
        except SystemExit as error:
            rows.append({**row, "unable": {"Avocet": " ".join(str(error).splitlines()[1:3])[:150]}})
            continue
        jobs = {}
        # The first peer gives the expected outputs, so it is the one that is nearest to the source framework.
        for name in sorted(peers.PEERS, key=lambda name: name != "Paddle Lite"):
            try:
                jobs[name] = job_for(name, case, precision == "INT8", list(ours.outputs))
            except UnableError as error:
                row["unable"][name] = str(error)
        # A user may as well run a float model, if that is quicker than any peer's INT8.
        if precision == "INT8" and in_float:
            name = min(in_float, key=lambda name: in_float[name])
            jobs[f"{name}, float"] = job_for(name, case, False, list(ours.outputs))
        for threads in thread_counts:
            with contextlib.ExitStack() as stack:
                servers, allowed = [], TOLERANCES[precision]
                for name, job in jobs.items():
                    try:
                        server = Server(
                            job._replace(threads=threads, saved=str(FOLDER / "peer.npz"), picture=case.picture), stack
                        )
                        server.name, expected = name, expected or server.outputs
                        if case.picture and not ours.sees(server.outputs[0]):
                            raise UnableError("its result differs from Avocet's")
                        # Rounding is not held against a peer's INT8, only a broken result.
                        limit = TOLERANCES[precision] * (10 if precision == "float" else 4)
                        theirs = 0 if case.picture else error_of(server.outputs, expected)
                        if name == "ONNX Runtime" and precision == "INT8":
                            allowed = max(allowed, theirs)  # some models take badly to any quantiser
                        if theirs > limit:
                            raise UnableError("its outputs are wrong")
                        servers.append(server)
                    except UnableError as error:
                        row["unable"][name] = str(error)
                if not servers:
                    rows.append({**row, "threads": threads, "us": ours.time(threads, ROUNDS * LEAST_RUNS)["median"]})
                    continue
                row["error"] = 0 if case.picture else error_of(list(ours.outputs.values()), expected)
                row["agrees"] = row.get("agrees") or row["error"] <= allowed
                rows.append({**row, "threads": threads, **race(ours, servers, threads)})
            trials = rows[-1]["trials"]
            in_float = in_float or trials
            jobs = {name: jobs[name] for name in trials if trials[name] < CONTENDER * min(trials.values())}
    return rows


def ratio(row: dict[str, Any]) -> float:
    return float(row["them"] / row["us"])


def print_tables(rows: list[dict[str, Any]]) -> None:
    timed = sorted((row for row in rows if "them" in row), key=ratio)
    print("| Model | Type | Threads | Avocet, ms | Fastest peer | Its ms | Our speed over its | Its memory over ours |")
    print("|---|---|---|---|---|---|---|---|")
    for row in timed:
        cells = [row["model"], row["precision"], row["threads"], f"{row['us']:.2f}", row["peer"], f"{row['them']:.2f}"]
        print(f"| {' | '.join(map(str, cells))} | {ratio(row):.2f} | {row['their_mib'] / row['our_mib']:.1f} |")
    print("\n| Suite | Type | Threads | Speed: mean | Worst | Memory: mean | Worst | Less Python: mean | Worst |")
    print("|---|---|---|---|---|---|---|---|---|")
    groups = defaultdict(list)
    for row in timed:
        # Paddle Lite is not tuned for x86, so a win over it alone says little.
        if row["peer"].startswith("Paddle Lite"):
            groups["with Paddle Lite alone", "", ""].append(row)
            continue
        groups[row["suite"], "float" if row["precision"] == "float" else "INT8", str(row["threads"])].append(row)
        if row["suite"] != "pictures":
            groups["~", "", ""].append(row)
    for (suite, precision, threads), group in sorted(groups.items()):
        speeds, memories = list(map(ratio, group)), [row["their_mib"] / row["our_mib"] for row in group]
        bare = [(row["their_mib"] - row["python_mib"]) / row["our_mib"] for row in group]
        figures = " | ".join(f"{f(x):.2f}" for x in (speeds, memories, bare) for f in (statistics.geometric_mean, min))
        print(f"| {suite.replace('~', 'all but those and the pictures')} | {precision} | {threads} | {figures} |")
    if timed:
        spread = statistics.median(row["spread"] for row in timed) - 1
        print(f"\nWithin a row, the best round's ratio exceeds the worst's by a median {spread:.0%}.")
    reasons = defaultdict(list)
    for row in rows:
        for name, reason in row["unable"].items():
            reasons[name, reason].append(row["model"] + (" INT8" if row["precision"] == "INT8" else ""))
        if "us" in row and "them" not in row:
            reasons["Every peer", "so Avocet ran alone"].append(f"{row['model']} {row['precision']} {row['us']:.2f} ms")
    print("\n| Not timed | Why | Models |\n|---|---|---|")
    for (name, reason), names in sorted(reasons.items()):
        print(f"| {name} | {reason} | {', '.join(dict.fromkeys(names))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"models or suites ({', '.join(cpu_cases.SUITES)}); all by default")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2], help="with none, only convert the models")
    parser.add_argument("--kept", action="store_true", help="print the rows that are kept, and time nothing")
    arguments = parser.parse_args()
    known = {name for suite, cases in cpu_cases.SUITES.items() for name in (suite, *cases)}
    if unknown := set(arguments.names) - known:
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(sorted(known))}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    kept, rows = FOLDER / "rows.jsonl", []
    for suite, cases in cpu_cases.SUITES.items():
        for name, make in cases.items():
            if arguments.kept or (arguments.names and not {suite, name} & set(arguments.names)):
                continue
            if suite in cpu_cases.NEED_DATA and not cpu_cases.DATA.exists():
                print(f"{name} needs ../shared/data, which is absent", file=sys.stderr)
                continue
            print(f"timing {name}", file=sys.stderr)
            new = [{**row, "suite": suite, "model": name} for row in measure(make(), arguments.threads)]
            with kept.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in new)
            rows += new
    if arguments.kept:
        every = map(json.loads, kept.read_text().splitlines())
        rows = list({(row["model"], row["precision"], row.get("threads")): row for row in every}.values())
    print(f"Measured on {models.processor()}.\n")
    print_tables(rows)
    if wrong := {f"{r['model']} {r['precision']} ({r['error']:.2g})" for r in rows if not r.get("agrees", True)}:
        sys.exit(f"error: Avocet's outputs differ from the source model's for {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
