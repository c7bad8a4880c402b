"""CTF traces of shapes that the recorded workloads miss. The same arguments always give the same bytes."""

from __future__ import annotations

import random
import struct
from pathlib import Path

METADATA = """/* CTF 1.8 */
typealias integer { size = 16; align = 8; } := u16;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; u32 stream_instance_id; }; };
clock { name = c; freq = 1000000000; offset_s = 1700000000; };
typealias integer { size = 64; align = 8; map = clock.c.value; } := time;
stream {
  packet.context := struct { time timestamp_begin; time timestamp_end; u32 content_size; u32 packet_size; u32 cpu_id; };
  event.header := struct { u16 id; time timestamp; };
};
"""
# For each shape: streams, classes, the longest string, and events at scale 1.
SHAPES = {"many-streams": (256, 4, 16, 2_000_000), "many-classes": (4, 2000, 16, 2_000_000)}
SHAPES["long-strings"] = (2, 2, 2000, 200_000)


def write(folder: Path, streams: int, classes: int, longest: int, events: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    fields = "u32 count; u64 size; string text;"
    declared = (f"event {{ name = e{n}; id = {n}; fields := struct {{ {fields} }}; }};\n" for n in range(classes))
    (folder / "metadata").write_text(METADATA + "".join(declared))
    rng = random.Random(1)
    words = "".join(rng.choices("abcdefghijklmnop /._", k=2 * longest)).encode()
    for stream in range(streams):
        now, left = 1000, max(events // streams, 1)
        with (folder / f"stream_{stream}").open("wb") as out:
            while left:
                begin, body = now, bytearray()
                while left and len(body) < 32_000:
                    now, left = now + 1 + rng.getrandbits(12), left - 1
                    body += struct.pack("<HQIQ", rng.randrange(classes), now, rng.getrandbits(16), rng.getrandbits(30))
                    body += words[left % longest :][: longest // 2 + left % (longest // 2)] + b"\0"
                bits = 8 * (36 + len(body))
                out.write(struct.pack("<IIQQIII", 0xC1FC1FC1, stream, begin, now, bits, bits, stream) + body)


def write_all(folder: Path, scale: float) -> None:
    for name, (streams, classes, longest, events) in SHAPES.items():
        write(folder / name, streams, classes, longest, int(events * scale))
