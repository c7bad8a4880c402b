"""Write examples/tasks: two MPI ranks, each with two nOS-V workers that factor a matrix in steps.

usage: python examples/make_tasks.py FOLDER
"""

from __future__ import annotations

import json
import random
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))

from make_flat import ovni_event

US = 1000
STEPS = 6
WORKERS = 2
# By their ids, the labels of the types.
TYPES = {1: "potrf", 2: "gemm", 3: "exchange"}


@dataclass
class Worker:
    rank: int
    cpu: int
    now: int = 10**9
    events: bytearray = field(default_factory=lambda: bytearray(b"ovni\1\0\0\0"))

    def emit(self, code: str, *numbers: int, after: int = US) -> None:
        self.now += after
        self.events += ovni_event(code.encode(), self.now, struct.pack(f"<{len(numbers)}i", *numbers))

    def declare(self, kind: int, label: str) -> None:
        payload = struct.pack("<I", kind) + label.encode() + b"\0"
        self.events += struct.pack("<B3sQI", 0x13, b"VYc", self.now, len(payload)) + payload

    def begin(self, task: int, kind: int) -> None:
        self.emit("VAr")
        self.emit("VTc", task, kind)
        self.emit("VAR", after=4 * US)
        self.emit("VTx", task, 0)

    def compute(self, task: int, kind: int, nanos: int) -> None:
        self.begin(task, kind)
        self.emit("VTe", task, 0, after=nanos)

    def exchange(self, task: int, until: int) -> None:
        self.begin(task, 3)
        self.emit("MAr", after=20 * US)
        self.emit("MAR", after=until - self.now)
        self.emit("VTe", task, 0, after=10 * US)

    def rest(self, until: int) -> None:
        self.emit("VSh")
        self.emit("VPr", after=15 * US)
        self.emit("OHp", after=15 * US)
        self.emit("OHr", after=until - self.now)
        self.emit("VPp")
        self.emit("VSf")

    def save(self, root: Path) -> None:
        pid = 100 * (1 + self.rank)
        about = {
            "lib": {"version": "1.14.0", "commit": "unknown"},
            "part": "thread",
            "tid": pid + self.cpu,
            "pid": pid,
            "loom": f"node{self.rank}",
            "app_id": 1,
            "rank": self.rank,
            "nranks": 2,
            "require": {"ovni": "1.1.0", "nosv": "2.7.0", "mpi": "1.0.0"},
            "loom_cpus": [{"index": self.cpu, "phyid": self.cpu}],
            "finished": 1,
        }
        folder = root / f"loom.node{self.rank}/proc.{pid}/thread.{pid + self.cpu}"
        folder.mkdir(parents=True)
        (folder / "stream.json").write_text(json.dumps({"version": 3, "ovni": about, "nosv": {"can_breakdown": True}}))
        (folder / "stream.obs").write_bytes(self.events)


def write(root: Path) -> None:
    chance = random.Random(1)
    workers = [Worker(rank, cpu) for rank in range(2) for cpu in range(WORKERS)]
    tasks = iter(range(1, 10**6))
    for worker in workers:
        worker.emit("OHx", worker.cpu, -1, 0, 0)
        for kind, label in TYPES.items() if worker.cpu == 0 else ():
            worker.declare(kind, label)
        worker.emit("VHw")
    for step in range(STEPS):
        for worker in workers:
            if worker.cpu == 0:
                worker.compute(next(tasks), 1, chance.randint(150 * US, 250 * US))
            for _ in range(STEPS - step + worker.rank):
                worker.compute(next(tasks), 2, chance.randint(200 * US, 400 * US))
        done = max(worker.now for worker in workers) + 80 * US
        for worker in workers:
            if worker.cpu == 0:
                worker.exchange(next(tasks), done)
            else:
                worker.rest(done)
    for worker in workers:
        worker.emit("VHW")
        worker.emit("OHe")
        worker.save(root)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
