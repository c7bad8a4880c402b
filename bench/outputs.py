"""Printing to where output really goes, a pipe or a file, and in each format."""

from __future__ import annotations

import fcntl
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import OURS, Command, Cost, Table, agree, digest, in_turns, measure

PIPE_BYTES = 1 << 20

# Writes to a file descriptor.
Writer = Callable[[int], None]


def run(table: Table, trace: Path, babeltrace: str, scratch: Path) -> None:
    name, file = trace.name, scratch / "text"
    agree(name, digest([OURS, trace]), digest([babeltrace, trace]))
    ours, theirs = partial(write_by, [OURS, trace]), partial(write_by, [babeltrace, trace])
    into_file(file, ours)
    with file.open("rb") as text:
        loop = partial(write_again, text.read(PIPE_BYTES), file.stat().st_size)

    printed, written = in_turns(partial(into_wc, ours), partial(into_wc, loop, widened=True), rounds=7)
    table.add(f"print {name} into `wc -l`", printed, "the writing loop", written, 0.77)
    table.add(f"print {name} into `wc -l`", printed, "babeltrace2", into_wc(theirs), 15)
    printed, written = in_turns(partial(into_file, file, ours), partial(into_file, file, loop))
    table.add(f"print {name} into a file", printed, "the writing loop", written)
    file.unlink()

    forms = ["text", "jsonl", "csv"]
    as_text, *others = in_turns(*(partial(measure, [OURS, trace, "--format", form]) for form in forms), rounds=7)
    for form, cost in zip(forms[1:], others, strict=True):
        table.add(f"print {name} as {form}", cost, "text", as_text, 0.625)


def write_by(command: Command, descriptor: int) -> None:
    subprocess.run(command, stdout=descriptor, stderr=subprocess.DEVNULL, check=True)


def write_again(piece: bytes, size: int, descriptor: int) -> None:
    """What `size` bytes cost when they need only be written."""
    view = memoryview(piece)
    while size > 0:
        size -= os.write(descriptor, view[:size])


def into_wc(write: Writer, widened: bool = False) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader:
        assert reader.stdin
        if widened:
            fcntl.fcntl(reader.stdin, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        write(reader.stdin.fileno())
    return Cost(time.perf_counter() - start)


def into_file(path: Path, write: Writer) -> Cost:
    path.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    with path.open("wb") as file:
        write(file.fileno())
    return Cost(time.perf_counter() - start)
