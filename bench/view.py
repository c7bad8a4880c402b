"""Measure `tracemill view` in Chromium, on inputs that `run.py view` has made. It needs the Python of .venv.

run.py starts it. Start it yourself to measure only some traces, or to see which windows are slow:

    .venv/bin/python bench/view.py bench/data/1 --trace crowd --no-perfetto --dump windows.tsv
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TextIO

import perfetto_load
from measure import OURS, Command, Cost, Table, agree, in_turns, measure, output
from playwright.sync_api import Browser, Page, sync_playwright

TRACES = ["xray", "crowd", "crowd-even"]

# The targets.
FIRST_PICTURE = Cost(1)
OPENING_AGAIN = Cost(1)
USUAL_WINDOW = Cost(0.1)
SLOWEST_WINDOW = Cost(1)
TIMES_FASTER_THAN_PERFETTO = 20
MEBIBYTES = 512
INDEX_SHARE = 0.05

WINDOWS = 200
NARROWEST_WINDOW = 100
# A trace with more events is indexed only once, and is not given to Perfetto.
MOST_EVENTS_OF_SMALL_TRACE = 20_000_000

# After so many seconds, something is taken to hang.
ANSWER_TIMEOUT = 60
INDEXING_TIMEOUT = 3600
PERFETTO_TIMEOUT = 300

# Playwright's own waits poll, with pauses of up to half a second.
AWAIT_PICTURE = """(timeout) => new Promise((resolve, reject) => {
    const look = () => {
        if (document.querySelector('#timeline[aria-busy="false"]')) {
            observer.disconnect();
            resolve();
        }
    };
    const observer = new MutationObserver(look);
    observer.observe(document, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
    setTimeout(() => reject(new Error("the timeline stays busy")), 1000 * timeout);
    look();
})"""

# A tab that computes no table.
OPEN_SUMMARY = """() => new Promise((resolve) => {
    location.hash = "#tab=summary";
    setTimeout(resolve, 100);
})"""

SHOW = """async ({ begin, end, firstRow, timeout }) => {
    let timer;
    const hang = new Promise((_, reject) => {
        timer = setTimeout(() => reject(new Error(`${begin} to ${end} is not drawn`)), 1000 * timeout);
    });
    const start = performance.now();
    await Promise.race([globalThis.tracemill.show(BigInt(begin), BigInt(end), firstRow ?? undefined), hang]);
    clearTimeout(timer);
    return (performance.now() - start) / 1000;
}"""


@dataclass
class Trace:
    name: str
    # What follows the name of a command.
    arguments: Command
    size: int
    events: int


@dataclass
class Window:
    begin: int
    end: int
    # With none, the page chooses.
    first_row: int | None


class Server:
    """A running `tracemill view`."""

    def __init__(self, program: Path, trace: Trace, cache: Path) -> None:
        self.start = time.perf_counter()
        self.process = subprocess.Popen(
            [program, "view", "--no-open", *trace.arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={**os.environ, "TRACEMILL_CACHE": str(cache)},
        )
        self.first_line = ""
        self.indexing_time: float | None = None
        self.last_messages: deque[str] = deque(maxlen=20)
        # Each is also set when its output ends.
        self.has_address = threading.Event()
        self.has_indexed = threading.Event()
        threading.Thread(target=self.read_output, daemon=True).start()
        threading.Thread(target=self.read_messages, daemon=True).start()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(ANSWER_TIMEOUT)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            self.fail("does not end on SIGINT")

    def age(self) -> float:
        return time.perf_counter() - self.start

    def address(self) -> str:
        self.has_address.wait(ANSWER_TIMEOUT)
        if not self.first_line.startswith("http://127.0.0.1:"):
            self.fail(f"prints {self.first_line!r} for its address")
        return self.first_line

    def wait_until_indexed(self) -> float:
        """The seconds from its start to its `indexed` line."""
        self.has_indexed.wait(INDEXING_TIMEOUT)
        if self.indexing_time is None:
            self.fail("does not finish indexing")
        return self.indexing_time

    def ask(self, question: str) -> Any:
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(f"{self.address()}api/{question}", timeout=ANSWER_TIMEOUT) as answer:
            return json.load(answer)

    def count_rows(self) -> int:
        count = 0
        following = 0
        while following is not None:
            answer = self.ask(f"rows?from={following}")
            count += len(answer["rows"])
            following = answer["next"]
        return count

    def peak_mebibytes(self) -> float:
        if self.process.poll() is not None:
            self.fail(f"has ended with {self.process.returncode}")
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def read_output(self) -> None:
        assert self.process.stdout
        self.first_line = self.process.stdout.readline().strip()
        self.has_address.set()
        self.process.stdout.read()

    def read_messages(self) -> None:
        assert self.process.stderr
        for line in self.process.stderr:
            self.last_messages.append(line)
            if line.startswith("indexed") and self.indexing_time is None:
                self.indexing_time = self.age()
                self.has_indexed.set()
        self.has_indexed.set()

    def fail(self, what: str) -> NoReturn:
        # Its last words may still be in the pipe.
        self.has_indexed.wait(1)
        raise SystemExit(f"`tracemill view` {what}\n{''.join(self.last_messages)}")


@dataclass
class Bench:
    """The measurements of one trace."""

    program: Path
    trace: Trace
    browser: Browser
    scratch: Path
    table: Table
    dump: TextIO | None

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def run(self, with_perfetto: bool) -> None:
        name = self.trace.name
        is_small = self.trace.events <= MOST_EVENTS_OF_SMALL_TRACE
        accounted = json.loads(output([self.program, "account", "--format=json", *self.trace.arguments]))
        spans = sum(row["count"] for row in accounted)

        (first,) = in_turns(self.first_picture)
        self.add(f"view {name}, first picture", first, "the limit", FIRST_PICTURE)

        account, indexing = in_turns(self.account, lambda: self.index(spans), rounds=5 if is_small else 1)
        self.add(f"view {name}, indexing", indexing, "three times `account`", Cost(3 * account.seconds))
        if with_perfetto and is_small:
            self.compare_with_perfetto(indexing)
        self.table.share(f"view {name}, the index against the trace", self.index_size() / self.trace.size, INDEX_SHARE)

        (again,) = in_turns(self.open_again)
        self.add(f"view {name}, opening again", again, "the limit", OPENING_AGAIN)
        self.pan_and_zoom(spans)

    def add(self, job: str, ours: Cost, peer: str, theirs: Cost | None, target: float = 1) -> None:
        self.table.add(job, ours, peer, theirs, target, memory=MEBIBYTES)

    def first_picture(self) -> Cost:
        self.empty_cache()
        with self.open_page() as (server, _):
            return Cost(server.age(), server.peak_mebibytes())

    def account(self) -> Cost:
        return measure([self.program, "account", *self.trace.arguments])

    def index(self, spans: int) -> Cost:
        """It leaves the cache filled."""
        self.empty_cache()
        with Server(self.program, self.trace, self.cache) as server:
            seconds = server.wait_until_indexed()
            self.check_counts(server, spans)
            return Cost(seconds, server.peak_mebibytes())

    def compare_with_perfetto(self, indexing: Cost) -> None:
        converted = self.scratch / "trace.pftrace"
        output([self.program, "convert", *self.trace.arguments, "--to", "perfetto", "-o", converted])
        peer = "Perfetto's importer"
        try:
            theirs = Cost(perfetto_load.seconds_to_load(self.browser, converted, PERFETTO_TIMEOUT))
        except perfetto_load.OutOfMemory:
            peer += " (out of memory)"
            theirs = None
        except TimeoutError:
            peer += " (stopped unfinished)"
            theirs = Cost(PERFETTO_TIMEOUT)
        converted.unlink()
        self.add(f"view {self.trace.name}, indexing", indexing, peer, theirs, TIMES_FASTER_THAN_PERFETTO)

    def index_size(self) -> int:
        indexes = list(self.cache.rglob("*.index"))
        agree("the number of indexes in the cache", len(indexes), 1)
        return indexes[0].stat().st_size

    def open_again(self) -> Cost:
        """A server that ignores its cache also has a picture soon, so the index must be ready too."""
        with self.open_page() as (server, _):
            picture = server.age()
            return Cost(max(picture, server.wait_until_indexed()), server.peak_mebibytes())

    def pan_and_zoom(self, spans: int) -> None:
        name = self.trace.name
        times = []
        with self.open_page() as (server, page):
            server.wait_until_indexed()
            self.check_counts(server, spans)
            overview = server.ask("overview")
            windows = random_windows(int(overview["begin"]), int(overview["end"]), server.count_rows())
            page.evaluate(OPEN_SUMMARY)
            for window in windows:
                seconds = show(page, window)
                times.append(seconds)
                if self.dump:
                    first_row = "" if window.first_row is None else window.first_row
                    cells = [name, window.begin, window.end - window.begin, first_row, f"{1000 * seconds:.1f}"]
                    print(*cells, sep="\t", file=self.dump, flush=True)
            peak = server.peak_mebibytes()
        times.sort()
        usual = times[math.ceil(0.95 * len(times)) - 1]
        self.add(f"view {name}, 95% of {WINDOWS} windows", Cost(usual, peak), "the limit", USUAL_WINDOW)
        self.add(f"view {name}, the slowest window", Cost(times[-1]), "the limit", SLOWEST_WINDOW)

    def check_counts(self, server: Server, spans: int) -> None:
        overview = server.ask("overview")
        agree(f"the events of {self.trace.name}", overview["events"], self.trace.events)
        agree(f"the spans of {self.trace.name}", overview["spans"], spans)

    def empty_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir()

    @contextlib.contextmanager
    def open_page(self) -> Iterator[tuple[Server, Page]]:
        """Open an empty tab, then start a server, and wait for its first picture."""
        with (
            self.browser.new_page(viewport={"width": 1400, "height": 900}) as page,
            Server(self.program, self.trace, self.cache) as server,
        ):
            page.on("pageerror", lambda error: print(f"error in the page: {error}", file=sys.stderr))
            page.goto(server.address(), wait_until="commit")
            page.evaluate(AWAIT_PICTURE, ANSWER_TIMEOUT)
            yield server, page


def random_windows(begin: int, end: int, rows: int) -> list[Window]:
    """Every order of magnitude is as likely a width. Every other window also scrolls."""
    chance = random.Random(1)
    whole = end - begin
    windows = []
    for number in range(WINDOWS):
        width = min(whole, round(NARROWEST_WINDOW * (whole / NARROWEST_WINDOW) ** chance.random()))
        start = begin + int(chance.random() * (whole - width))
        first_row = int(chance.random() * rows) if number % 2 else None
        windows.append(Window(start, start + width, first_row))
    return windows


def show(page: Page, window: Window) -> float:
    """The seconds until it is painted."""
    # A JavaScript number cannot hold a time exactly.
    times = {"begin": str(window.begin), "end": str(window.end)}
    return float(page.evaluate(SHOW, {**times, "firstRow": window.first_row, "timeout": ANSWER_TIMEOUT}))


def find_trace(program: Path, data: Path, name: str) -> Trace:
    if name == "xray":
        log = data / "fdr/trace"
        events = json.loads(output([program, "check", "--json", log]))["events"]
        return Trace("XRay", [log, "--instr-map", data / "fdr/instr-map"], log.stat().st_size, events)
    size = sum(file.stat().st_size for file in (data / name).rglob("*") if file.is_file())
    truth = json.loads((data / f"{name}.json").read_text())
    return Trace(name, [data / name], size, truth["events"])


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    if program is None:
        raise SystemExit("chromium is not installed")
    with sync_playwright() as playwright:
        arguments = perfetto_load.harness.CHROMIUM_ARGUMENTS
        yield playwright.chromium.launch(executable_path=program, args=arguments, chromium_sandbox=os.geteuid() != 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of inputs")
    parser.add_argument("--trace", action="append", choices=TRACES, help="repeatable (default: xray and crowd)")
    parser.add_argument("--program", type=Path, default=OURS, help="the tracemill to measure")
    parser.add_argument("--no-perfetto", action="store_true")
    parser.add_argument("--dump", type=argparse.FileType("w"), metavar="FILE", help="list each window and its time")
    parser.add_argument("--missed", type=Path, metavar="FILE", help="go on with run.py's table, and list misses here")
    options = parser.parse_args()
    # A shell's background job ignores SIGINT, and the servers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if options.dump:
        print("trace", "begin_ns", "width_ns", "first_row", "ms", sep="\t", file=options.dump)

    table = Table(has_head=not options.missed)
    with chromium() as browser:
        for name in options.trace or ["xray", "crowd"]:
            trace = find_trace(options.program, options.data, name)
            with tempfile.TemporaryDirectory(dir=options.data) as scratch:
                bench = Bench(options.program, trace, browser, Path(scratch).resolve(), table, options.dump)
                bench.run(with_perfetto=not options.no_perfetto)
    if options.missed:
        options.missed.write_text(json.dumps(table.missed))
        return 0
    return int(bool(table.missed))


if __name__ == "__main__":
    sys.exit(main())
