"""One simulated scheduler's events, as `perf sched record` and as `trace-cmd record` write them."""

from __future__ import annotations

import heapq
import random
import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

CPUS = 8
THREADS = 200
FIRST_TID = 1000
PAGE = 4096
# perf fetches all CPUs' buffers after so many events.
ROUND = 20_000

COMMON = [("unsigned short common_type", 2), ("unsigned char common_flags", 1)]
COMMON += [("unsigned char common_preempt_count", 1), ("int common_pid", 4)]
RUNTIME, WAKING, SWITCH = range(3)
FIRST_ID = 300
# Each is a name, its fields with their sizes, and how the kernel prints them. A field with no name is padding.
FORMATS = [
    (
        "sched_stat_runtime",
        [("char comm[16]", 16), ("pid_t pid", 4), ("", 4), ("u64 runtime", 8), ("u64 vruntime", 8)],
        '"comm=%s pid=%d runtime=%Lu [ns] vruntime=%Lu [ns]", REC->comm, REC->pid, REC->runtime, REC->vruntime',
    ),
    (
        "sched_waking",
        [("char comm[16]", 16), ("pid_t pid", 4), ("int prio", 4), ("int target_cpu", 4)],
        '"comm=%s pid=%d prio=%d target_cpu=%03d", REC->comm, REC->pid, REC->prio, REC->target_cpu',
    ),
    (
        "sched_switch",
        [("char prev_comm[16]", 16), ("pid_t prev_pid", 4), ("int prev_prio", 4), ("long prev_state", 8)]
        + [("char next_comm[16]", 16), ("pid_t next_pid", 4), ("int next_prio", 4)],
        '"%s:%d ==> %s:%d", REC->prev_comm, REC->prev_pid, REC->next_comm, REC->next_pid',
    ),
]
RECORDS = [struct.Struct(f"<HBBi{fields}") for fields in ("16si4xQQ", "16siii", "16siiq16sii")]
NAMES = {0: b"swapper"} | {tid: b"worker-%d" % tid for tid in range(FIRST_TID, FIRST_TID + THREADS)}


@dataclass(slots=True)
class Event:
    time: int
    cpu: int
    tid: int
    kind: int
    record: bytes


def simulate(count: int) -> Iterator[Event]:
    """Each CPU's thread runs a while, wakes the one that has slept longest, and blocks for that to take over."""
    rng = random.Random(1)
    asleep = deque(range(FIRST_TID, FIRST_TID + THREADS))
    turns = [(10**12 + 1000 * cpu, cpu, 0, 0) for cpu in range(CPUS)]
    for _ in range(count // 3):
        time, cpu, tid, ran = turns[0]
        woken = asleep.popleft()
        values = [
            (NAMES[tid], tid, ran, time // 7),
            (NAMES[woken], woken, 120, cpu),
            (NAMES[tid], tid, 120, int(tid != 0), NAMES[woken], woken, 120),
        ]
        for kind, fields in enumerate(values):
            yield Event(time + 300 * kind, cpu, tid, kind, RECORDS[kind].pack(FIRST_ID + kind, 1, 2, tid, *fields))
        asleep.extend([tid] * (tid != 0))
        ran = 5000 + int(40_000 * rng.random())
        heapq.heapreplace(turns, (time + ran, cpu, woken, ran))


def sized(data: bytes, size: str = "Q") -> bytes:
    return struct.pack(f"<{size}", len(data)) + data


def field_lines(fields: list[tuple[str, int]]) -> str:
    lines, offset = [], 0
    for declaration, size in fields:
        signed = int(declaration.startswith(("int", "pid_t", "long", "char")))
        lines += [f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"] * bool(declaration)
        offset += size
    return "".join(lines)


def tracing_data(version: bytes) -> bytes:
    page = field_lines([(" u64 timestamp", 8), (" local_t commit", 8), (" char data", PAGE - 16)])
    data = b"\x17\x08\x44tracing" + version + struct.pack("<xBBI", 0, 8, PAGE)
    data += b"header_page\0" + sized(page.encode()) + b"header_event\0" + sized(b"")
    data += struct.pack("<II", 0, 1) + b"sched\0" + struct.pack("<I", len(FORMATS))
    for kind, (name, fields, printing) in enumerate(FORMATS):
        lines = field_lines(COMMON + fields).splitlines(keepends=True)
        listed = "".join([*lines[: len(COMMON)], "\n", *lines[len(COMMON) :]])
        data += sized(f"name: {name}\nID: {FIRST_ID + kind}\nformat:\n{listed}\nprint fmt: {printing}\n".encode())
    return data + struct.pack("<II", 0, 0) + sized(b"".join(b"%d %s\n" % entry for entry in NAMES.items()))


class PerfWriter:
    """Samples have an identifier, an address, the thread, the time, the CPU, the period and the raw data."""

    SAMPLE = struct.Struct("<IHHQQIIQQQI")
    PARTS = 0x10587

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.buffers = [bytearray() for _ in range(CPUS)]
        self.count = 0
        file.write(bytes(104) + b"".join(struct.pack("<Q", 1 + kind) for kind in range(len(FORMATS))))
        self.attributes = file.tell()
        for kind in range(len(FORMATS)):
            file.write(self.attribute(kind) + struct.pack("<QQ", 104 + 8 * kind, 8))
        self.start = file.tell()
        for tid, name in NAMES.items():
            file.write(struct.pack("<IHHII16s32x", 3, 0, 64, tid, tid, name))

    def attribute(self, kind: int) -> bytes:
        return struct.pack("<IIQQQQQ44xI32x", 2, 128, FIRST_ID + kind, 1, self.PARTS, 0, 1 << 18 | 1 << 25, 1)

    def add(self, event: Event) -> None:
        raw = event.record + bytes((4 - len(event.record)) % 8)
        parts = (1 + event.kind, 0xFFFFFFFF81000000, event.tid, event.tid, event.time, event.cpu, 1, len(raw))
        self.buffers[event.cpu] += self.SAMPLE.pack(9, 1, self.SAMPLE.size + len(raw), *parts) + raw
        self.count += 1
        if self.count % ROUND == 0:
            self.end_round()

    def end_round(self) -> None:
        for buffer in self.buffers:
            self.file.write(buffer)
            buffer.clear()
        self.file.write(struct.pack("<IHH", 68, 0, 8))

    def finish(self) -> None:
        self.end_round()
        end = self.file.tell()
        texts = {3: b"bench", 6: b"x86_64"}
        features = {1: tracing_data(b"0.6")} | {key: sized(text.ljust(64, b"\0"), "I") for key, text in texts.items()}
        features[7] = struct.pack("<II", CPUS, CPUS)
        offset = end + 16 * len(features)
        for feature in features.values():
            self.file.write(struct.pack("<QQ", offset, len(feature)))
            offset += len(feature)
        self.file.writelines(features.values())
        self.file.seek(0)
        sections = (self.attributes, self.start - self.attributes, self.start, end - self.start, 0, 0)
        self.file.write(b"PERFILE2" + struct.pack("<9Q", 104, 144, *sections, sum(1 << key for key in features)))


@dataclass
class Pages:
    """One CPU's ring buffer."""

    full: bytearray = field(default_factory=bytearray)
    records: bytearray = field(default_factory=bytearray)
    start: int = 0
    last: int = 0

    def add(self, event: Event) -> None:
        if 16 + len(self.records) + 4 + len(event.record) > PAGE:
            self.end_page()
        if not self.records:
            self.start = self.last = event.time
        self.records += struct.pack("<I", (event.time - self.last) << 5 | len(event.record) // 4) + event.record
        self.last = event.time

    def end_page(self) -> None:
        self.full += (struct.pack("<QQ", self.start, len(self.records)) + self.records).ljust(PAGE, b"\0")
        self.records.clear()


def write_trace_dat(file: BinaryIO, cpus: list[Pages]) -> None:
    head = tracing_data(b"6") + struct.pack("<I", CPUS)
    # An option says that the name of the clock follows the list of CPUs.
    head += b"options  \0" + struct.pack("<HIH", 4, 0, 0) + b"flyrecord\0"
    clock = sized(b"[mono]")
    offset = start = -(-(len(head) + 16 * CPUS + len(clock)) // PAGE) * PAGE
    for pages in cpus:
        pages.end_page()
        head += struct.pack("<QQ", offset, len(pages.full))
        offset += len(pages.full)
    file.write((head + clock).ljust(start, b"\0"))
    file.writelines(pages.full for pages in cpus)


def make(folder: Path, count: int) -> None:
    """Writes perf.data, and trace-6.dat in version 6."""
    folder.mkdir(parents=True, exist_ok=True)
    cpus = [Pages() for _ in range(CPUS)]
    with (folder / "perf.data").open("wb") as file:
        perf = PerfWriter(file)
        for event in simulate(count):
            perf.add(event)
            cpus[event.cpu].add(event)
        perf.finish()
    with (folder / "trace-6.dat").open("wb") as file:
        write_trace_dat(file, cpus)
