"""perf.data and trace.dat against perf and trace-cmd."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path

import make_linux
from measure import OURS, Command, Table, agree, cpu_times, in_turns, measure, output

EVENTS = 10_000_000
# The thread, the CPU, the time and the name, as the peers print them, and as we do.
THEIRS = re.compile(r"(\d+) +\[0*(\d+)\] +([\d.]+): +(?:sched:)?(\w+):")
OUR_LINE = re.compile(r"\[([\d.]+)\] \S+ sched:(\w+): \{ cpu_id = (\d+) \}, \{ .*?tid = (\d+)")


def run(table: Table, folder: Path, scale: float) -> None:
    perf, plain, packed = (folder / name for name in ("perf.data", "trace-6.dat", "trace-7.dat"))
    if not packed.exists():
        make_linux.make(folder, int(EVENTS * scale))
        output(["trace-cmd", "convert", "-i", plain, "-o", packed, "--file-version", "7", "--compression", "zstd"])
    report: Command = ["trace-cmd", "report", "-t", "-i"]
    peers: dict[Path, Command] = {perf: ["perf", "script", "--ns", "-i"], plain: report, packed: report}
    for trace, peer in peers.items():
        check_events(trace, [*peer, trace])
        ours, theirs = in_turns(partial(measure, [OURS, trace], 3), partial(measure, [*peer, trace]), rounds=1)
        table.add(f"print {trace.name}", ours, f"`{peer[0]} {peer[1]}`", theirs, 10)

    timehist: Command = ["perf", "sched", "timehist", "-s", "-i", perf]
    check_running_times(perf, output(timehist))
    ours, theirs = in_turns(partial(measure, [OURS, "threads", perf], 3), partial(measure, timehist))
    table.add("threads of perf.data", ours, "`perf sched timehist -s`", theirs, 5)


def lines(command: Command) -> Iterator[str]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield from process.stdout
    agree(command, process.returncode, 0)


def check_events(trace: Path, peer: Command) -> None:
    """Events at one time may come in either order, so each CPU's are compared."""
    ours = filter(None, map(OUR_LINE.match, lines([OURS, "--clock-seconds", trace])))
    theirs = filter(None, map(THEIRS.search, lines(peer)))
    digests: dict[tuple[bool, str], int] = {}
    for own, other in zip_longest(ours, theirs):
        agree("the time of an event", own and own[1], other and other[3])
        for key, event in (((True, own[3]), own.group(1, 2, 4)), ((False, other[2]), other.group(3, 4, 1))):
            digests[key] = hash((digests.get(key, 0), event))
    for cpu in map(str, range(make_linux.CPUS)):
        agree(f"the events of CPU {cpu}", digests[True, cpu], digests[False, cpu])


def check_running_times(trace: Path, summary: str) -> None:
    """timehist gives microseconds, and leaves out the runs that have not ended."""
    rows = re.findall(r"\[(\d+)\] +\S+ +\d+ +(\d+)\.(\d{3}) ", summary)
    theirs = {int(tid): int(millis + micros) for tid, millis, micros in rows}
    agree("the threads' running times", {tid: nanos // 1000 for tid, nanos in cpu_times(trace).items()}, theirs)
