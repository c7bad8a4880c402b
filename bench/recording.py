"""The cost of an event from Rust and from C, the error of its time, and the delay of live input."""

from __future__ import annotations

import json
import os
import signal
import struct
import subprocess
import tempfile
import termios
import time
from functools import partial
from pathlib import Path

import lttng
from measure import OURS, Command, Cost, Table, agree, in_turns, output

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "target/release"
EVENTS = 20_000_000
DISABLED_EVENTS = 500_000_000
LTTNG_EVENTS = 5_000_000
# About a minute's.
COMPARED_TIMES = 60_000
LIVE_EVENTS = 100

# The targets, in seconds.
OVER_THE_COUNTER = 10e-9
DISABLED = 1e-9
CLOCK_ERROR = 20e-6
LIVE_DELAY = 0.2

METADATA = """/* CTF 1.8 */
typealias integer { size = 32; align = 8; } := u32;
trace { major = 1; minor = 8; byte_order = le; };
stream { event.header := struct { u32 timestamp; }; };
event { name = tick; fields := struct { u32 n; }; };
"""


def run(table: Table, scratch: Path) -> None:
    program = scratch / "our_tick_cost"
    headers = ROOT / "crates/tracemill-c-record/include"
    linking = [f"-L{BUILT}", f"-Wl,-rpath,{BUILT}", "-ltracemill_record", "-pthread"]
    output(["cc", "-O2", f"-I{headers}", ROOT / "bench/ctf/our_tick_cost.c", *linking, "-o", program])
    costs(table, scratch, program)
    table.add("the worst time over a minute", clock_error(scratch, program), "the limit", Cost(CLOCK_ERROR), 1)
    table.add("from a pty to the output, the slowest", live_delay(scratch), "the limit", Cost(LIVE_DELAY), 1)


def costs(table: Table, scratch: Path, program: Path) -> None:
    def ours(language: str, mode: str, threads: int, events: int = EVENTS) -> Cost:
        with tempfile.TemporaryDirectory(dir=scratch) as place:
            counts = [str(threads), str(events)]
            rust: Command = [BUILT / "examples/ticks", mode, place, *counts]
            nanos, dropped = output(rust if language == "Rust" else [program, mode, *counts, place]).split()
        agree("dropped events", dropped, "0")
        return Cost(float(nanos) * 1e-9)

    def theirs(threads: int) -> Cost:
        return Cost(daemons.ticks(threads, LTTNG_EVENTS) * 1e-9)

    with lttng.daemons() as daemons:
        daemons.control("create", "cost", "--snapshot", f"--output={daemons.home}/cost")
        daemons.control("enable-event", "--userspace", "bench:tick")
        daemons.control("start")
        for threads in (1, 2):
            ways = [("Rust", "memory"), ("C", "memory"), ("Rust", "block"), ("C", "counter")]
            jobs = [partial(ours, language, mode, threads) for language, mode in ways]
            peer, rust, c, disk, counter = in_turns(partial(theirs, threads), *jobs, rounds=7)
            on = f"{threads} thread{'s' * (threads > 1)}"
            for language, cost in (("Rust", rust), ("C", c)):
                job = f"an event from {language}, {on}"
                table.add(job, cost, "the counter and 10 ns", Cost(counter.seconds + OVER_THE_COUNTER), 1)
                table.add(job, cost, "LTTng-UST to a ring", peer, 4)
            table.add(f"an event to disk, {on}", disk, "LTTng-UST to a ring", peer)
    for language in ("Rust", "C"):
        (disabled,) = in_turns(partial(ours, language, "off", 1, DISABLED_EVENTS), rounds=7)
        table.add(f"a disabled event from {language}", disabled, "the limit", Cost(DISABLED), 1)


def clock_error(scratch: Path, program: Path) -> Cost:
    """How far an event's time is outside those that CLOCK_MONOTONIC gave before and after it; at least 1 ns."""
    output([program, "drift", "1", str(COMPARED_TIMES), scratch / "drift"])
    events = [json.loads(line) for line in output([OURS, scratch / "drift", "--format=jsonl"]).splitlines()]
    agree("the compared times", len(events), 2 * COMPARED_TIMES)
    worst = 1
    for tick, around in zip(events[::2], events[1::2], strict=True):
        worst = max(worst, around["fields"]["before"] - tick["cycles"], tick["cycles"] - around["fields"]["after"])
    return Cost(worst * 1e-9)


def live_delay(scratch: Path) -> Cost:
    (scratch / "metadata").write_text(METADATA)
    sender, device = os.openpty()
    command: Command = [OURS, os.ttyname(device), "--metadata", scratch / "metadata", "--format=jsonl"]
    worst = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        while termios.tcgetattr(device)[3] & termios.ICANON and process.poll() is None:
            time.sleep(0.01)
        for number in range(LIVE_EVENTS):
            start = time.perf_counter()
            os.write(sender, struct.pack("<II", 1000 * (number + 1), number))
            line = process.stdout.readline()
            worst = max(worst, time.perf_counter() - start)
            agree("the live event", json.loads(line)["fields"], {"n": number})
        process.send_signal(signal.SIGINT)
    return Cost(worst)
