"""Traces written byte by byte from the formats' documents, so that tests do not lean on the product's writers."""

import json
import random
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

TYPES = "".join(f"typealias integer {{ size = {n}; align = 8; }} := uint{n}_t;\n" for n in (8, 16, 32, 64))
TRACE = "/* CTF 1.8 */\n" + TYPES + "trace { major = 1; minor = 8; byte_order = le; %s };\n"
EVENTS = """event { name = a; id = 16; fields := struct { uint32_t n; }; };
event { name = b; id = 17; fields := struct { uint32_t n; string text; }; };
"""
HEADER = "event.header := struct { uint64_t timestamp; uint8_t id; };"
CONTEXT = "uint32_t packet_size; uint32_t content_size; uint64_t timestamp_begin; uint64_t timestamp_end;"
EARLY = """trace { major = 1; minor = 6; word_size = 64; };
stream { id = 0; event { header_type = event_header_2; header_type_ext = event_header_2_ext; };
  packet { context_type = struct { %s uint32_t checksum; uint8_t checksum; }; }; };
event { name = a; id = 16; stream = 0; fields = struct { uint32_t n; }; };
event { name = b; id = 17; stream = 0; fields = struct { uint32_t n; string text; }; };
"""


@dataclass
class Sample:
    path: Path
    file: Path
    data: bytearray = field(default_factory=bytearray)
    # The offset at which each event is whole, and the extent of each packet, buffer or record that damage may cost.
    ends: list = field(default_factory=list)
    units: list = field(default_factory=list)
    # A file shorter than this is no trace at all.
    least: int = 0

    def add(self, head, records, tail=b""):
        start = len(self.data)
        self.data += head
        for record in records:
            self.data += record
            self.ends.append(len(self.data))
        self.data += tail
        self.units.append((start, len(self.data)))

    def save(self, data=None):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(self.data if data is None else data)
        return self


def ctf(folder, metadata, stream=b""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "metadata").write_bytes(metadata if isinstance(metadata, bytes) else metadata.encode())
    return Sample(folder, folder / "stream", bytearray(stream)).save()


def ctf_events(rng, count, header=lambda time, kind: struct.pack("<QB", time, kind)):
    time = 3_000_000_000
    for n in range(count):
        time += rng.randrange(1, 90_000)
        text = rng.choice([b"", b"", b"idle\0", b"irq 7\0"])
        yield time, header(time, 17 if text else 16) + struct.pack("<I", n + 1) + text


def ctf_endless(folder, rng):
    sample = ctf(folder, TRACE % "" + f"stream {{ {HEADER} }};\n" + EVENTS)
    for _, record in ctf_events(rng, 60):
        sample.add(b"", [record])
    return sample.save()


def ctf_packets(folder, rng, metadata=None):
    header = TRACE % "packet.header := struct { uint32_t magic; };"
    sample = ctf(
        folder, metadata or header + f"stream {{ {HEADER} packet.context := struct {{ {CONTEXT} }}; }};" + EVENTS
    )
    made = list(ctf_events(rng, 40))
    for group in (made[at : at + 8] for at in range(0, 40, 8)):
        used = 28 + sum(len(record) for _, record in group)
        head = struct.pack("<IIIQQ", 0xC1FC1FC1, 8 * 192, 8 * used, group[0][0], group[-1][0])
        sample.add(head, [record for _, record in group], bytes(192 - used))
    return sample.save()


def integer(bits, *roles, **more):
    kind = {"type": "fixed-length-unsigned-integer", "length": bits, "byte-order": "little-endian"}
    return kind | ({"roles": roles} if roles else {}) | more


def structure(**members):
    return {"type": "structure", "member-classes": [{"name": k, "field-class": v} for k, v in members.items()]}


def fragments(*parts):
    return "".join("\x1e" + json.dumps(part) + "\n" for part in [{"type": "preamble", "version": 2}, *parts])


def ctf2_packets(folder, rng):
    time, n = integer(64, "default-clock-timestamp"), integer(32)
    sizes = {"t": integer(32, "packet-total-length"), "c": integer(32, "packet-content-length")}
    context = structure(**sizes, b=time, e=integer(64, "packet-end-default-clock-timestamp"))
    stream = {"type": "data-stream-class", "default-clock-class-id": "c", "packet-context-field-class": context}
    stream["event-record-header-field-class"] = structure(t=time, id=integer(8, "event-record-class-id"))
    payloads = {"a": structure(n=n), "b": structure(n=n, text={"type": "null-terminated-string"})}
    classes = [
        {"type": "event-record-class", "id": id, "name": name, "payload-field-class": payload}
        for id, (name, payload) in enumerate(payloads.items(), 16)
    ]
    trace = {"type": "trace-class", "packet-header-field-class": structure(m=integer(32, "packet-magic-number"))}
    return ctf_packets(
        folder, rng, fragments(trace, {"type": "clock-class", "id": "c", "frequency": 10**9}, stream, *classes)
    )


def prop_packets(folder, rng):
    def members(**sizes):
        kinds = {k: {"field-type": "int", "size": v} if v else {"field-type": "string"} for k, v in sizes.items()}
        return {"field-type": "struct", "fields": [{"name": k, "field-type": v} for k, v in kinds.items()]}

    def tag(name, scope, member):
        return {"tag": name, "path": {"scope": scope, "path": [member]}, "data-stream-clock-class-name": "c"}

    context, header, clock = (
        "data-stream-packet-context",
        "data-stream-event-record-header",
        "update-data-stream-clock-",
    )
    tags = [tag("packet-total-size", context, "t"), tag("packet-content-size", context, "c")]
    tags += [tag(clock + "now", context, "b"), tag(clock + "after-packet", context, "e")]
    tags += [tag(clock + "now", header, "t"), tag("event-record-class-id", header, "id")]
    trace = {"fragment": "trace-class", "default-byte-order": "le", "packet-header-field-type": members(m=32)}
    stream = {
        "fragment": "data-stream-class",
        "packet-context-field-type": members(t=32, c=32, b=64, e=64),
        "tags": tags,
    }
    parts = ["CTF 2", trace | {"tags": [tag("magic", "trace-packet-header", "m")]}]
    parts += [{"fragment": "data-stream-clock-class", "name": "c", "freq": 10**9}]
    parts += [stream | {"event-record-header-field-type": members(t=64, id=8)}]
    for id, payload in ((16, members(n=32)), (17, members(n=32, text=0))):
        parts += [{"fragment": "event-record-class", "id": id, "payload-field-type": payload}]
    return ctf_packets(folder, rng, json.dumps(parts))


def early_packets(folder, rng, scheme=0):
    sample = ctf(folder, EARLY % CONTEXT)
    made = list(ctf_events(rng, 40, lambda time, kind: struct.pack("<IH", time, kind)))
    for group in (made[at : at + 8] for at in range(0, 40, 8)):
        body = b"".join(record for _, record in group)
        context = (192, 53 + len(body), group[0][0], group[-1][0], zlib.crc32(body), scheme)
        head = struct.pack("<I16xIIIQQIB", 0xC1FC1FC1, 0, *context)
        sample.add(head, [record for _, record in group], bytes(192 - 53 - len(body)))
    return sample.save()


def xray_buffer(records, time, version=5, tid=7):
    def meta(kind, form, *values):
        return struct.pack("<B" + form, kind << 1 | 1, *values).ljust(16, b"\0")

    head = meta(0, "I", tid) + meta(4, "QI", 1, 0) + meta(9, "I", 3) * (version > 1) + meta(2, "HQ", 0, time)
    used = len(head) + sum(map(len, records))
    if version == 1:
        return head, records, meta(1, "").ljust(256 - used, b"\0")
    return meta(7, "Q", used) + head, records, b""


def xray_log(path, buffers, version=5):
    sample = Sample(path, path, bytearray(struct.pack("<HHIQQQ", version, 1, 3, 10**9, 256, 0)), least=32)
    for buffer in buffers:
        sample.add(*buffer)
    return sample.save()


def call(function, action, delta):
    return struct.pack("<II", function << 4 | action << 1, delta)


def xray(path, rng, version=5):
    def records():
        functions = [rng.randrange(1, 9) for _ in range(4)]
        halves = [(f, 0) for f in functions] + [(f, 1) for f in reversed(functions)]
        return [call(function, action, rng.randrange(1, 999)) for function, action in halves]

    return xray_log(path, [xray_buffer(records(), 10**6 * (1 + n), version) for n in range(5)], version)


def ovni_thread(folder, records, tid=2):
    place = folder / f"loom.node/proc.1/thread.{tid}"
    sample = Sample(folder, place / "stream.obs", bytearray(b"ovni\1\0\0\0"), least=8)
    for code, time, payload in records:
        sample.add(b"", [struct.pack("<B3sQ", max(len(payload) - 1, 0), code.encode(), time) + payload])
    sample.save()
    (place / "stream.json").write_text(json.dumps({"version": 3, "ovni": {"part": "thread", "finished": 1}}))
    return sample


def ovni(folder, rng):
    kinds = [("VAs", b""), ("VAS", b""), ("OAs", b"\1\0\0\0")]
    times = sorted(rng.sample(range(10**12, 10**12 + 10**6), 60))
    return ovni_thread(folder, [(kinds[n % 3][0], time, kinds[n % 3][1]) for n, time in enumerate(times)])


def heph_span(name, start, end, counter=0, attributes=b"", stream=1):
    body = struct.pack(">IIQQQH", stream, counter, 0, start, end, len(name.encode())) + name.encode() + attributes
    return struct.pack(">II", 0xC1FC1FB7, len(body) + 8) + body


def heph_file(path, packets):
    sample = Sample(path, path, least=4)
    for packet in packets:
        sample.add(b"", [packet])
    return sample.save()


def heph(path, rng):
    value = lambda: b"\0\1n\1" + rng.randbytes(8)  # noqa: E731
    return heph_file(path, [heph_span(rng.choice("abc"), 100 * n, 100 * n + 70, n, value()) for n in range(20)])


MAKERS = {
    "ctf1": ctf_packets,
    "ctf1-endless": ctf_endless,
    "ctf2": ctf2_packets,
    "ctf2-prop": prop_packets,
    "ctf-1.6": early_packets,
    "xray": xray,
    "xray-1": lambda path, rng: xray(path, rng, 1),
    "ovni": ovni,
    "heph": heph,
}


def make(name, folder, seed=0):
    return MAKERS[name](folder / name, random.Random(seed))
