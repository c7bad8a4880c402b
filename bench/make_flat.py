#!/usr/bin/env python3
"""Write the ovni and Heph benchmark inputs.

    make_flat.py OUTDIR [SCALE]

OUTDIR/ovni        10 M events x SCALE: four nOS-V workers running tasks; `ovniemu -l` accepts it
OUTDIR/heph.trace  2 M spans x SCALE: four streams, nested, with attributes
"""

from __future__ import annotations

import json
import random
import struct
import sys
from pathlib import Path

THREADS = 4


def ovni_event(mcv: bytes, clock: int, payload: bytes = b"") -> bytes:
    return struct.pack("<B3sQ", max(len(payload) - 1, 0), mcv, clock) + payload


def write_ovni(root: Path, events: int, submits: int = 9) -> None:
    """Each task has seven events, and two more for each time that it submits."""
    for cpu in range(THREADS):
        rng, tid, now = random.Random(cpu), 500 + cpu, 10**12 + cpu * 1000
        folder = root / f"loom.node/proc.500/thread.{tid}"
        folder.mkdir(parents=True, exist_ok=True)
        about = {
            "lib": {"version": "1.14.0", "commit": "unknown"},
            "part": "thread",
            "tid": tid,
            "pid": 500,
            "loom": "node",
            "app_id": 1,
            "require": {"ovni": "1.1.0", "nosv": "2.3.0"},
            "loom_cpus": [{"index": cpu, "phyid": cpu}],
            "finished": 1,
        }
        (folder / "stream.json").write_text(json.dumps({"version": 3, "ovni": about}))
        label = struct.pack("<I", 1 + cpu) + b"kernel%d\0" % cpu
        with (folder / "stream.obs").open("wb") as out:
            out.write(b"ovni\1\0\0\0" + ovni_event(b"OHx", now, struct.pack("<iiQ", cpu, -1, 0)))
            out.write(struct.pack("<B3sQI", 0x13, b"VYc", now + 1, len(label)) + label)
            for number in range(events // THREADS // (7 + 2 * submits)):
                task = 1 + number * THREADS + cpu
                body = struct.pack("<II", task, 0)
                steps = [(b"VAr", b""), (b"VTc", struct.pack("<II", task, 1 + cpu)), (b"VAR", b""), (b"VTx", body)]
                steps += [(b"VAs", b""), (b"VAS", b"")] * submits + [(b"VTe", body), (b"VSh", b""), (b"VSf", b"")]
                for mcv, payload in steps:
                    now += 20 + rng.getrandbits(11)
                    out.write(ovni_event(mcv, now, payload))
            out.write(ovni_event(b"OHe", now + 5))


def heph_text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()


def write_heph(path: Path, spans: int) -> None:
    rng, clocks, counters = random.Random(1), [0] * THREADS, [0] * THREADS
    actors = [heph_text("name") + b"\4" + heph_text(name) for name in ("listener", "session", "cache", "writer")]
    with path.open("wb") as out:
        out.write(struct.pack(">II", 0x75D11D4D, 23) + heph_text("epoch") + struct.pack(">Q", 1610113734118010000))
        for _ in range(spans // 4):
            stream, actor = rng.randrange(THREADS), rng.randrange(64)
            marks = [clocks[stream]]
            for _ in range(8):
                marks.append(marks[-1] + 2000 + rng.getrandbits(14))
            clocks[stream] = marks[-1]
            run = heph_text("id") + struct.pack(">BQ", 1, actor) + actors[actor % 4]
            size = heph_text("bytes") + struct.pack(">BQ", 1, rng.getrandbits(12))
            for name, sub, first, last, attributes in (
                ("Polling for OS events", 0, 0, 1, b""),
                ("Reading", actor, 3, 4, size),
                ("Handling request", actor, 5, 6, b""),
                ("Running process", 0, 2, 7, run),
            ):
                body = (
                    struct.pack(">IIQQQ", stream, counters[stream], sub, marks[first], marks[last])
                    + heph_text(name)
                    + attributes
                )
                out.write(struct.pack(">II", 0xC1FC1FB7, len(body) + 8) + body)
                counters[stream] += 1


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    target, scale = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) == 3 else 1
    write_ovni(target / "ovni", int(10_000_000 * scale))
    write_heph(target / "heph.trace", int(2_000_000 * scale))
