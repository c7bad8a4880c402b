#!/usr/bin/env python3
"""Make the inputs, run tracemill and its peers, check that their results agree, and print ratios and peak memory.

docs/benchmark.md lists what it needs. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import babeltrace
import linux
import lttng
import make_crowd
import make_flat
import make_kernel
import make_shapes
import outputs
import prv
import recording
import tables
import xray_graph
from measure import OURS, PYTHON, Command, Cost, Table, agree, cpu_times, digest, in_turns, measure, output

HERE = Path(__file__).resolve().parent
WORKLOADS = ["ust-mixed", "ust-small", "barectf-bits"]
RUNS = 3
# The script with babeltrace2's bindings reads only so many of the kernel's events.
SCRIPTED_EVENTS = 1_000_000
# A smaller kernel trace has no target, for start-up bounds its time.
LEAST_KERNEL_EVENTS = 100_000

Job = Callable[[], Cost]


def peer(*command: str | Path, runs: int = 1) -> Job:
    return partial(measure, command, runs)


@dataclass
class Bench:
    data: Path
    scratch: Path
    table: Table
    babeltrace: str
    kernel: list[Path]
    scale: float

    def ours(self, *arguments: str | Path, runs: int = RUNS) -> Job:
        return partial(measure, [OURS, *arguments], runs)

    def writing(self, name: str, *command: str | Path) -> Job:
        """A command whose last argument is to be a new output in the scratch folder."""

        def job() -> Cost:
            target = self.scratch / name
            shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
            subprocess.run(["sync"], check=True)
            return measure([*command, target])

        return job

    def convert(self, trace: Path, form: str, *more: str | Path) -> Job:
        return self.writing(form, OURS, "convert", trace, *more, "--to", form, "-o")

    def text(self, name: str, trace: Path, target: float, *others: Job, runs: int = 1) -> list[Cost]:
        agree(name, digest([OURS, trace]), digest([self.babeltrace, trace]))
        costs = in_turns(self.ours(trace, runs=max(runs, RUNS)), peer(self.babeltrace, trace, runs=runs), *others)
        self.table.add(f"print {name}", costs[0], "babeltrace2", costs[1], target)
        return costs

    def ctf(self) -> None:
        prints, checks, add = [], [], self.table.add
        for name in WORKLOADS:
            trace = self.data / name
            ours, theirs, alone = self.text(name, trace, 30, self.ours(trace, "--threads", "1"))
            prints.append(theirs.seconds / ours.seconds)
            add(f"print {name}, one thread", alone, "babeltrace2", theirs, 15)
            floor = peer("cat", *filter(Path.is_file, trace.iterdir()), runs=RUNS)
            check, dummy, cat = in_turns(self.ours("check", trace), peer(self.babeltrace, "-o", "dummy", trace), floor)
            checks.append(add(f"check {name}", check, "`-o dummy`", dummy, 30))
            add(f"check {name}", check, "`cat`", cat)
        self.table.mean("print, geometric mean", prints, 55)
        self.table.mean("check, geometric mean", checks, 60)

    def outputs(self) -> None:
        for name in WORKLOADS:
            outputs.run(self.table, self.data / name, self.babeltrace, self.scratch)

    def seek(self) -> None:
        trace = self.data / "ust-mixed"
        about = json.loads(output([OURS, "stats", "--json", trace]))
        middle = (about["begin"] + about["end"]) // 2
        part = self.ours(trace, f"--begin={middle}ns", f"--end={middle + 10**6}ns", runs=11)
        window, whole = in_turns(part, self.ours(trace), rounds=7)
        self.table.add("print 1 ms of ust-mixed", window, "all of it", whole, 33.4)

    def shapes(self) -> None:
        for name in make_shapes.SHAPES:
            self.text(name, self.data / name, 15)
        for trace in self.kernel:
            count = json.loads(output([OURS, "check", "--json", trace]))["events"]
            target = 15 if count >= LEAST_KERNEL_EVENTS else 0
            self.text(f"a kernel trace of {count:,} events", trace, target, runs=7)
        self.text("examples/shop (start-up)", HERE.parent / "examples/shop", 1, runs=21)

    def write(self) -> None:
        trace, add = self.data / "ust-mixed", self.table.add
        ours, theirs = in_turns(
            self.convert(trace, "ctf1"), self.writing("peer", self.babeltrace, trace, "-octf", "-w")
        )
        add("ust-mixed to ctf1", ours, "`-o ctf`", theirs, 15)
        for form in ("ctf1", "ctf2", "ctf2-prop"):
            self.convert(trace, form)()
            agree(form, digest([OURS, self.scratch / form]), digest([OURS, trace]))
            subprocess.run(["sync"], check=True)
            copy, original = in_turns(self.ours(self.scratch / form, runs=1), self.ours(trace, runs=1), rounds=41)
            add(f"print ust-mixed as {form}", copy, "the original", original, 0.91)
        single = self.data / "barectf-bits"
        spread, alone = in_turns(self.convert(single, "ctf1"), self.convert(single, "ctf1", "--threads=1"), rounds=7)
        add("barectf-bits, one stream, to ctf1", spread, "one thread", alone)

    def tables(self) -> None:
        trace = self.data / "ust-mixed"
        tables.parquet(self.table, trace, self.convert(trace, "parquet"), self.scratch / "parquet")
        tables.count_by_name(self.table, trace)
        self.sql()

    def xray(self) -> None:
        log, names, add = self.data / "fdr/trace", ["--instr-map", str(self.data / "fdr/instr-map")], self.table.add
        targets = {"check": 40, "account": 25, "stacks": 25}
        stack = peer("llvm-xray-19", "stack", "-k", "--all-stacks", "--stack-format=flame", log)
        theirs, *costs = in_turns(stack, *(self.ours(job, log, *names) for job in targets))
        for (job, target), ours in zip(targets.items(), costs, strict=True):
            add(f"{job} XRay", ours, "`llvm-xray stack`", theirs, target)
        convert = self.writing("llvm.json", "llvm-xray-19", "convert", "-f", "trace_event", log, "-o")
        theirs, ours = in_turns(convert, self.convert(log, "chrome", *names))
        add("XRay to chrome", ours, "`llvm-xray convert`", theirs, 30)
        begins = [output(["grep", "-cE", '"ph" ?: ?"B"', self.scratch / name]) for name in ("chrome", "llvm.json")]
        agree("XRay's entries", *begins)

    def symbols(self) -> None:
        calls = self.data / "calls"
        options = [str(calls / "trace"), "--debug-info", f"--debug-info-target-prefix={calls / 'root'}"]
        agree("the debug information", digest([OURS, *options]), digest([self.babeltrace, *options]))
        agree(
            "the first function",
            'func = "main+0"' in output([OURS, *options, "--limit=1", "--event=*func_entry"]),
            True,
        )
        ours, theirs = in_turns(self.ours(*options), peer(self.babeltrace, *options))
        self.table.add("print calls with `--debug-info`", ours, "babeltrace2", theirs, 40, memory=256)

        log, binary = self.data / "fdr/trace", self.data / "fdr/instr-map"
        graph: Command = ["llvm-xray-19", "graph", "-k", "-e", "count", "-m", binary, log]
        names = xray_graph.names_by_id(output([OURS, "info", "--json", binary]))
        found = output([OURS, "graph", "--format=json", "--instr-map", binary, log])
        agree("the graph's edges", xray_graph.of_ours(found), xray_graph.of_llvm(output(graph), names))
        ours, theirs = in_turns(self.ours("graph", log, "--instr-map", binary), peer(*graph))
        self.table.add("graph XRay", ours, "`llvm-xray graph`", theirs, 25)

    def waits(self) -> None:
        trace = self.data / "server"
        truth = json.loads((self.data / "server.json").read_text())
        self.check_waits(trace, truth)

        def script() -> Cost:
            """As if it had gone on to the end."""
            summed = self.sum_cpu_time(trace / "kernel", SCRIPTED_EVENTS)
            return Cost(summed["seconds"] / summed["events"] * truth["events"])

        jobs = ["threads", "explain"]
        theirs, check, *costs = in_turns(script, *(self.ours(job, trace) for job in ["check", *jobs]), rounds=5)
        for job, ours in zip(jobs, costs, strict=True):
            self.table.add(f"{job} of server", ours, "six times `check`", Cost(6 * check.seconds), 1, memory=256)
            self.table.add(f"{job} of server", ours, "python3-bt2", theirs, 100, memory=256)

    def check_waits(self, trace: Path, truth: dict[str, Any]) -> None:
        def cpu_time(trace: Path) -> dict[str, int]:
            return {str(tid): time for tid, time in cpu_times(trace).items() if time}

        agree("the threads' CPU time", cpu_time(trace), truth["cpu_time"])
        first = self.scratch / "first"
        output([OURS, "convert", trace / "kernel", f"--limit={SCRIPTED_EVENTS}", "--to", "ctf1", "-o", first])
        scripted = self.sum_cpu_time(trace / "kernel", SCRIPTED_EVENTS)
        agree("the script's CPU time", cpu_time(first), scripted["cpu_time"])
        slowest = json.loads(output([OURS, "explain", "--format", "json", trace]))[0]
        found = {"id": slowest["fields"]["id"], "tid": slowest["tid"], "duration": slowest["dur"]}
        agree("the slowest request", found, truth["slowest"])

    def sum_cpu_time(self, trace: Path, events: int) -> Any:
        return json.loads(output(["/usr/bin/python3", HERE / "bt2_cpu_time.py", trace, str(events)]))

    def flat(self) -> None:
        def compare(name: str, job: Job, program: str, other: Job, target: float, rounds: int) -> None:
            if shutil.which(program):
                ours, theirs = in_turns(job, other, rounds=rounds)
                self.table.add(name, ours, program, theirs, target)
            else:
                self.table.add(name, job(), f"{program} (not on PATH)", None, target)

        ovni, heph, mixed = self.data / "ovni", self.data / "heph.trace", self.data / "ust-mixed"
        for job, program in (("print", "ovnidump"), ("stats", "ovnitop")):
            compare(f"{job} ovni", self.ours(job, ovni), program, peer(program, ovni), 8, 5)
        if shutil.which("ovnitop"):
            counts = Counter(
                {name: int(count) for name, count in map(str.split, output(["ovnitop", ovni]).splitlines())}
            )
            agree("ovni's counts", json.loads(output([OURS, "stats", "--json", ovni]))["names"], counts)
        share = heph.stat().st_size / sum(file.stat().st_size for file in mixed.iterdir())
        ours, whole = in_turns(self.ours("check", heph), self.ours("check", mixed), rounds=7)
        self.table.add("check Heph", ours, "as many bytes of ust-mixed", Cost(whole.seconds * share), 1)
        convert = self.writing("heph.json", "convert_trace", heph)
        compare("Heph to chrome", self.convert(heph, "chrome"), "convert_trace", convert, 30, 1)

    def paraver(self) -> None:
        """ovniemu writes into its input, so that is a folder of links."""
        trace = self.data / "ovni-tasks"
        theirs = self.scratch / "ovniemu"

        def emulate() -> Cost:
            shutil.rmtree(theirs, ignore_errors=True)
            shutil.copytree(trace, theirs, copy_function=os.link)
            subprocess.run(["sync"], check=True)
            return measure(["ovniemu", theirs])

        if shutil.which("ovniemu"):
            ours, peers = in_turns(self.convert(trace, "paraver"), emulate, rounds=5)
            for name in ("thread.prv", "cpu.prv"):
                for read in (prv.frame, prv.digests):
                    agree(name, read(self.scratch / "paraver" / name), read(theirs / name))
            self.table.add("ovni-tasks to paraver", ours, "ovniemu", peers, 5)
        else:
            self.table.add("ovni-tasks to paraver", self.convert(trace, "paraver")(), "ovniemu (not on PATH)", None, 5)
        longer = self.convert(self.data / "ovni-tasks-10", "paraver")()
        self.table.add("ten times as many events to paraver", longer, "", None)

    def record(self) -> None:
        recording.run(self.table, self.scratch)

    def linux(self) -> None:
        linux.run(self.table, self.data / "linux", self.scale)

    def tcp(self) -> None:
        trace, folder = self.data / "ust-mixed", self.scratch / "collected"
        command: Command = [OURS, "collect", "--listen", "tcp://:0", "-o", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as collector:
            assert collector.stderr
            ours = self.ours("send", trace, "--to", collector.stderr.readline().split()[-1])()
            status = Path(f"/proc/{collector.pid}/status").read_text()
            ours.mebibytes = int(status.split("VmHWM:")[1].split()[0]) / 1024
            collector.send_signal(signal.SIGINT)
        agree("the collected trace", digest([OURS, folder / "0001"]), digest([OURS, trace]))
        copies = [self.socket_copy(trace, self.scratch / f"copy-{run}") for run in range(3)]
        self.table.add("ust-mixed over TCP", ours, "a socket copy to a file", Cost(statistics.median(copies)), 0.5)

    def socket_copy(self, trace: Path, copy: Path) -> float:
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as link:
            with server.accept()[0] as inlet, copy.open("wb") as out:
                start, sink = time.perf_counter(), subprocess.Popen(["cat"], stdin=inlet.fileno(), stdout=out)
            for path in filter(Path.is_file, trace.iterdir()):
                with path.open("rb") as file:
                    link.sendfile(file)
            link.shutdown(socket.SHUT_WR)
            sink.wait()
            return time.perf_counter() - start

    def python(self) -> None:
        def cost(python: str | Path, job: str) -> Cost:
            seconds, results[job] = output([python, HERE / "python_jobs.py", job, self.data / "ust-mixed"]).split()
            return Cost(float(seconds))

        results: dict[str, str] = {}
        jobs = [("/usr/bin/python3", "bt2"), (str(PYTHON), "arrow"), (str(PYTHON), "iterate")]
        theirs, load, iterate = in_turns(*(partial(cost, *job) for job in jobs))
        agree("the first events' fields", results["iterate"], results["bt2"])
        self.table.add("iterate in Python, an event", iterate, "python3-bt2", theirs, 20)
        self.table.add("load into pyarrow, an event", load, "python3-bt2", theirs, 300)

    def sql(self) -> None:
        query = 'select status, count(*), avg(bytes) from "bench:req_end" group by status'
        grouped = measure([PYTHON, "-m", "tracemill", "sql", query, self.data / "ust-mixed"], 3)
        self.table.add("SQL group-by of ust-mixed", grouped, "", None, memory=512)

    def view(self) -> None:
        """view.py prints its own rows. It runs apart because it needs the packages of .venv."""
        missed = self.scratch / "missed.json"
        traces = [f"--trace={name}" for name in ["xray", *crowds(self.scale)]]
        ended = subprocess.run([PYTHON, HERE / "view.py", self.data, *traces, "--missed", missed])
        if ended.returncode:
            raise SystemExit("the viewer could not be measured")
        self.table.missed += json.loads(missed.read_text())

    def memory(self) -> None:
        """Without peers, for large scales."""
        for name in [*WORKLOADS, "fdr/trace", "ovni", "heph.trace"]:
            for job in ("print", "check"):
                cost = self.ours(job, self.data / name, runs=2)()
                self.table.add(f"{job} {name}", cost, "", None, memory=128 if name in WORKLOADS else 256)
        self.table.add("ust-mixed to parquet", self.convert(self.data / "ust-mixed", "parquet")(), "", None, memory=256)
        self.sql()


def make_inputs(data: Path, scale: float) -> None:
    if not (data / "barectf-bits").exists():
        subprocess.run([HERE / "make-ctf.sh", data, str(scale)], check=True, stdout=sys.stderr)
    make_xray(data, scale)
    if not (data / "heph.trace").exists():
        make_flat.write_ovni(data / "ovni", int(10_000_000 * scale))
        make_flat.write_heph(data / "heph.trace", int(2_000_000 * scale))
    if not (data / "long-strings").exists():
        make_shapes.write_all(data, min(scale, 1))


def make_xray(data: Path, scale: float) -> None:
    if not (data / "fdr/trace").exists():
        subprocess.run([HERE / "make-xray.sh", data, str(scale)], check=True, stdout=sys.stderr)


def make_calls(data: Path, scale: float) -> None:
    """The trace, and a root that has its program."""
    if (data / "calls/trace").exists():
        return
    with lttng.daemons() as daemons:
        program = daemons.home / "calls"
        subprocess.run(["cc", "-g", "-O1", "-finstrument-functions", HERE / "ctf/calls.c", "-o", program], check=True)
        daemons.record_calls(daemons.home / "trace", program, str(int(5_000_000 * scale)))
        kept = data / "calls/root" / program.relative_to("/")
        kept.parent.mkdir(parents=True)
        shutil.copy(program, kept)
        shutil.copytree(daemons.home / "trace", data / "calls/trace")


def make_server(data: Path, scale: float) -> None:
    """The truth is written last, so a trace without one is unfinished."""
    if not (data / "server.json").exists():
        shutil.rmtree(data / "server", ignore_errors=True)
        truth = make_kernel.write(data / "server", int(20_000_000 * scale))
        (data / "server.json").write_text(json.dumps(asdict(truth)))


def make_tasks(data: Path, scale: float) -> None:
    """The folder is renamed once it is whole."""
    for name, events in (("ovni-tasks", 5_000_000), ("ovni-tasks-10", 50_000_000)):
        if not (data / name).exists():
            make_flat.write_ovni(data / "unfinished", int(events * scale), submits=1)
            (data / "unfinished").rename(data / name)


def crowds(scale: float) -> dict[str, make_crowd.Load]:
    """The viewer's kernel traces at a scale, by name."""
    loads = {"crowd": make_crowd.Load.ZIPF}
    if scale == 1:
        loads["crowd-even"] = make_crowd.Load.EVEN
    return loads


def make_crowds(data: Path, scale: float) -> None:
    """Each is a whole number of rounds, and its truth is written last."""
    for name, load in crowds(scale).items():
        if not (data / f"{name}.json").exists():
            shutil.rmtree(data / name, ignore_errors=True)
            truth = make_crowd.write(data / name, load, rounds=math.ceil(scale))
            (data / f"{name}.json").write_text(json.dumps(asdict(truth)))


def build() -> None:
    """`./test` leaves a debug build of the Python package, which this replaces."""
    subprocess.run(["cargo", "build", "--release", "--lib", "--bins", "--examples"], cwd=HERE.parent, check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", "."], cwd=HERE.parent, check=True)


def main() -> int:
    parts = ["outputs", "ctf", "seek", "shapes", "write", "tables", "python", "xray", "symbols", "waits", "flat"]
    parts += ["paraver", "linux", "tcp", "record", "view"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} and memory; by default all but the last")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--data", type=Path, help="where inputs are kept (default: bench/data/SCALE)")
    parser.add_argument(
        "--babeltrace", metavar="PROGRAM", help="babeltrace2 2.1 (default: the system's, or Debian 13's)"
    )
    parser.add_argument(
        "--kernel", type=Path, action="append", default=[], metavar="TRACE", help="a real kernel trace to time"
    )
    parser.add_argument("--no-build", action="store_true")
    options = parser.parse_args()
    if not options.no_build:
        build()
    data = (options.data or HERE / "data" / f"{options.scale:g}").resolve()
    data.mkdir(parents=True, exist_ok=True)
    chosen = options.parts or parts
    if set(chosen) - {"xray", "symbols", "waits", "paraver", "record", "view", "linux"}:
        make_inputs(data, options.scale)
    if {"xray", "symbols", "view"} & set(chosen):
        make_xray(data, options.scale)
    if "symbols" in chosen:
        make_calls(data, options.scale)
    if "waits" in chosen:
        make_server(data, options.scale)
    if "paraver" in chosen:
        make_tasks(data, options.scale)
    if "view" in chosen:
        make_crowds(data, options.scale)
    has_ctf_peer = {"outputs", "ctf", "shapes", "write", "symbols"} & set(chosen)
    ctf_peer = babeltrace.find(options.babeltrace, HERE / "data/debian-13") if has_ctf_peer else ""
    table = Table()
    for part in chosen:
        with tempfile.TemporaryDirectory(dir=data) as scratch:
            bench = Bench(data, Path(scratch), table, ctf_peer, options.kernel, options.scale)
            getattr(bench, part)()
    print(f"\nMissed: {'; '.join(table.missed)}" if table.missed else "\nEvery target that was measured is met.")
    return int(bool(table.missed))


if __name__ == "__main__":
    sys.exit(main())
