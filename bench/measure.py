"""Timing commands, and the table of results."""

from __future__ import annotations

import hashlib
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

OURS = Path(__file__).resolve().parent.parent / "target/release/tracemill"
PYTHON = Path(__file__).resolve().parent.parent / ".venv/bin/python"

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    mebibytes: float | None = None


def measure(command: Command, runs: int = 1) -> Cost:
    """The median time of some runs, with output discarded, and the peak memory of one."""
    times, peak = [], tempfile.NamedTemporaryFile("r")
    watched: Command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command]
    for run in range(runs + (runs > 1)):
        start = time.perf_counter()
        subprocess.run(command if run else watched, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return Cost(statistics.median(times[-runs:]), int(peak.read()) / 1024)


def in_turns(*jobs: Callable[[], Cost], rounds: int = 3) -> list[Cost]:
    """Each job's median cost. They take turns, so that a slow spell of the machine hits them all."""
    costs = zip(*([job() for job in jobs] for _ in range(rounds)), strict=True)
    return [sorted(own, key=lambda cost: cost.seconds)[rounds // 2] for own in costs]


def output(command: Command) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cpu_times(trace: Path) -> dict[int, int]:
    """By thread, the nanoseconds of those runs on a CPU that have both of their switches."""
    times = {row["tid"]: row["running"] for row in json.loads(output([OURS, "threads", "--format=json", trace]))}
    for span in json.loads(output([OURS, "account", "--open", "--kind=cpu", "--format=json", trace])):
        times[span["tid"]] -= span["open_for"]
    return times


def digest(command: Command) -> str:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        hashed = hashlib.sha1()
        while piece := process.stdout.read(1 << 20):
            hashed.update(piece)
    agree(command, process.returncode, 0)
    return hashed.hexdigest()


def agree(what: object, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(f"the results differ for {what}: {ours!r} and {theirs!r}")


class Table:
    """Prints a Markdown row for each result, and remembers the targets that were missed."""

    def __init__(self, has_head: bool = True) -> None:
        self.missed: list[str] = []
        if has_head:
            print("| job | ours | memory | against | its time | ratio | target |")
            print("|---|--:|--:|---|--:|--:|--:|", flush=True)

    def add(self, job: str, ours: Cost, peer: str, theirs: Cost | None, target: float = 0, memory: int = 128) -> float:
        ratio = theirs.seconds / ours.seconds if theirs else 0
        is_missed = (theirs is not None and ratio < target) or (ours.mebibytes or 0) > memory
        self.missed += [job] * is_missed
        cells = [job, _time(ours.seconds), f"{ours.mebibytes:.0f} MiB" if ours.mebibytes else ""]
        cells += [peer, _time(theirs.seconds), f"{ratio:.3g}"] if theirs else [peer, "", ""]
        print("|", " | ".join([*cells, (f"{target:g}" if target else "") + " missed" * is_missed]), "|", flush=True)
        return ratio

    def share(self, job: str, share: float, limit: float) -> None:
        target = "1"
        if share > limit:
            self.missed.append(job)
            target += " missed"
        print(f"| {job} | {share:.2%} |  | the limit | {limit:.0%} | {limit / share:.3g} | {target} |", flush=True)

    def size(self, job: str, ours: int, peer: str, theirs: int) -> None:
        self.missed += [job] * (ours > theirs)
        cells = [job, f"{ours / 1e6:.0f} MB", "", peer, f"{theirs / 1e6:.0f} MB", f"{theirs / ours:.3g}"]
        print("|", " | ".join([*cells, "1" + " missed" * (ours > theirs)]), "|", flush=True)

    def mean(self, job: str, ratios: list[float], target: float) -> None:
        mean = statistics.geometric_mean(ratios)
        self.missed += [job] * (mean < target)
        print(f"| **{job}** | | | | | **{mean:.3g}** | {target:g}{' missed' * (mean < target)} |", flush=True)


def _time(seconds: float) -> str:
    size, unit = next((pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / size:.3g} {unit}"
