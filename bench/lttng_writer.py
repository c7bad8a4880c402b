"""Write CTF 1.8 traces shaped like those of LTTng 2.13. The same calls always give the same bytes.

A `Trace` is a folder with metadata and one `Stream` for each CPU. Declare every `EventClass`, write each stream's
events in time order, and close the trace. Times are nanoseconds since boot, and text is given as bytes.

    with Trace(folder, Domain.KERNEL, "web1", cpus=2) as trace:
        close = trace.declare("syscall_entry_close", fd=U32)
        trace.streams[0].write(close, 1_000, (3,))
"""

from __future__ import annotations

import struct
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

Value = int | bytes

# The time of boot, in nanoseconds since the epoch.
BOOT_TIME = 1_767_600_000 * 10**9


@dataclass(frozen=True)
class FieldType:
    """How a field is declared in the metadata, and how it is packed."""

    declaration: str
    # A format of the `struct` module. A string has none, because its size varies.
    format: str | None
    suffix: str = ""


def integer(format: str, base: int = 10) -> FieldType:
    bits = 8 * struct.calcsize("<" + format)
    signed = int(format.islower())
    return FieldType(f"integer {{ size = {bits}; align = 8; signed = {signed}; base = {base}; }}", format)


U16 = integer("H")
U32 = integer("I")
U64 = integer("Q")
I32 = integer("i")
I64 = integer("q")
OCTAL32 = integer("I", base=8)
HEX32 = integer("I", base=16)
HEX64 = integer("Q", base=16)
STRING = FieldType("string", None)
# A thread's name. The user-space tracer keeps one byte more than the kernel.
COMM = FieldType("integer { size = 8; align = 8; signed = 1; encoding = UTF8; }", "16s", "[16]")
PROCNAME = FieldType(COMM.declaration, "17s", "[17]")


class Domain(Enum):
    """Kernel events have no context. The values of a user-space event begin with vpid, vtid and procname."""

    KERNEL = "kernel"
    UST = "ust"


class EventClass:
    """An event's id and layout. `types` are those of its context, then those of its payload."""

    def __init__(self, id: int, types: Sequence[FieldType]) -> None:
        self.id = id
        self.types = types
        # An event of a fixed size is packed with its short header in one call.
        self.whole: struct.Struct | None = None
        formats = [kind.format for kind in types if kind.format is not None]
        if len(formats) == len(types):
            self.whole = struct.Struct(SHORT_HEADER.format + "".join(formats))

    def pack_fields(self, values: Sequence[Value]) -> bytes:
        packed = b""
        for kind, value in zip(self.types, values, strict=True):
            if kind.format is None:
                assert isinstance(value, bytes), "a string is given as bytes"
                packed += value + b"\0"
            else:
                packed += struct.pack("<" + kind.format, value)
        return packed


class PacketHead(NamedTuple):
    """A packet's header and context, in the order of `PACKET_HEAD`."""

    magic: int
    trace_uuid: bytes
    stream_id: int
    stream_instance_id: int
    begin: int
    end: int
    content_bits: int
    packet_bits: int
    sequence_number: int
    events_discarded: int
    cpu: int


class Stream:
    """The file of one CPU."""

    def __init__(self, path: Path, trace_uuid: uuid.UUID, cpu: int) -> None:
        self.file = path.open("wb")
        self.trace_uuid = trace_uuid
        self.cpu = cpu
        self.packets = 0
        self.packet_begin = 0
        self.last_time = 0
        self.has_long_header = False
        self.body = bytearray()

    def write(self, event: EventClass, time: int, values: Sequence[Value]) -> None:
        if time < self.last_time:
            raise ValueError(f"an event at {time} follows one at {self.last_time} on CPU {self.cpu}")
        if time - self.last_time > SHORT_TIME_MASK:
            self.has_long_header = True
            record = LONG_HEADER.pack(LONG_HEADER_MARK, event.id, time) + event.pack_fields(values)
        elif event.whole is None:
            record = SHORT_HEADER.pack(event.id, time & SHORT_TIME_MASK) + event.pack_fields(values)
        else:
            record = event.whole.pack(event.id, time & SHORT_TIME_MASK, *values)
        if len(self.body) + len(record) > PACKET_ROOM:
            self.end_packet(self.last_time)
        self.body += record
        self.last_time = time

    def begin(self, time: int) -> None:
        self.packet_begin = time
        self.last_time = time

    def end_packet(self, time: int) -> None:
        content_size = PACKET_HEAD.size + len(self.body)
        padding = -content_size % PAGE_SIZE
        stream_id = 0
        events_discarded = 0
        head = PACKET_HEAD.pack(
            MAGIC,
            self.trace_uuid.bytes,
            stream_id,
            self.cpu,
            self.packet_begin,
            time,
            8 * content_size,
            8 * (content_size + padding),
            self.packets,
            events_discarded,
            self.cpu,
        )
        self.file.write(head + self.body + bytes(padding))
        self.body.clear()
        self.packets += 1
        self.packet_begin = time


class Trace:
    """One domain's trace, which begins at the time `begin`. Traces of the same host share a clock."""

    def __init__(self, folder: Path, domain: Domain, hostname: str, cpus: int, begin: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.context = UST_CONTEXT if domain is Domain.UST else {}
        self.declarations: list[str] = []
        trace_uuid = uuid.uuid5(uuid.NAMESPACE_OID, f"{hostname} {domain.value}")
        self.preamble = PREAMBLE.format(
            trace_uuid=trace_uuid,
            hostname=hostname,
            domain=domain.value,
            tracer=UST_TRACER if domain is Domain.UST else KERNEL_TRACER,
            clock_uuid=uuid.uuid5(uuid.NAMESPACE_OID, hostname),
            boot_time=BOOT_TIME,
            context=f"\tevent.context := {structure(self.context)};\n" if self.context else "",
        )
        self.streams = [Stream(folder / f"channel0_{cpu}", trace_uuid, cpu) for cpu in range(cpus)]
        for stream in self.streams:
            stream.begin(begin)

    def declare(self, name: str, /, **fields: FieldType) -> EventClass:
        id = len(self.declarations)
        self.declarations.append(EVENT.format(name=name, id=id, fields=structure(fields)))
        return EventClass(id, [*self.context.values(), *fields.values()])

    def close(self) -> None:
        """End every stream at the time of the last event, and write the metadata."""
        end = max(stream.last_time for stream in self.streams)
        for stream in self.streams:
            stream.end_packet(end)
            stream.file.close()
        (self.folder / "metadata").write_text(self.preamble + "".join(self.declarations))

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def repeat_stream(path: Path, times: int, period: int) -> None:
    """Append to a stream's file until it has its packets so many `times`, each time `period` nanoseconds later.

    Only the heads of packets change. That is enough if no event has a long header, and short times wrap in `period`.
    """
    if period % (SHORT_TIME_MASK + 1):
        raise ValueError(f"a shift by {period} ns would change the short times of events")
    data = bytearray(path.read_bytes())
    heads: dict[int, PacketHead] = {}
    offset = 0
    while offset < len(data):
        heads[offset] = PacketHead(*PACKET_HEAD.unpack_from(data, offset))
        offset += heads[offset].packet_bits // 8
    with path.open("ab") as file:
        for repeat in range(1, times):
            for offset, head in heads.items():
                shifted = head._replace(
                    begin=head.begin + repeat * period,
                    end=head.end + repeat * period,
                    sequence_number=head.sequence_number + repeat * len(heads),
                )
                PACKET_HEAD.pack_into(data, offset, *shifted)
            file.write(data)


def structure(fields: dict[str, FieldType]) -> str:
    # Readers drop the leading underscore, which keeps a field's name apart from the keywords.
    lines = [f"\t\t{kind.declaration} _{name}{kind.suffix};\n" for name, kind in fields.items()]
    return "struct {\n" + "".join(lines) + "\t}"


MAGIC = 0xC1FC1FC1
PAGE_SIZE = 4096
PACKET_HEAD = struct.Struct("<I16sIQQQQQQQI")
PACKET_ROOM = 256 * PAGE_SIZE - PACKET_HEAD.size

# The short header has the time's low 32 bits, so an event after a longer silence needs the long header.
SHORT_HEADER = struct.Struct("<HI")
SHORT_TIME_MASK = 0xFFFF_FFFF
LONG_HEADER = struct.Struct("<HIQ")
LONG_HEADER_MARK = 0xFFFF

UST_CONTEXT = {"vpid": I32, "vtid": I32, "procname": PROCNAME}
UST_TRACER = 'tracer_name = "lttng-ust";'
KERNEL_TRACER = """sysname = "Linux";
\tkernel_release = "6.1.0";
\ttracer_name = "lttng-modules";
\ttracer_patchlevel = 9;"""

PREAMBLE = """/* CTF 1.8 */

typealias integer {{ size = 8; align = 8; signed = 0; }} := u8;
typealias integer {{ size = 16; align = 8; signed = 0; }} := u16;
typealias integer {{ size = 32; align = 8; signed = 0; }} := u32;
typealias integer {{ size = 64; align = 8; signed = 0; }} := u64;

trace {{
\tmajor = 1;
\tminor = 8;
\tuuid = "{trace_uuid}";
\tbyte_order = le;
\tpacket.header := struct {{ u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; }};
}};

env {{
\thostname = "{hostname}";
\tdomain = "{domain}";
\t{tracer}
\ttracer_major = 2;
\ttracer_minor = 13;
}};

clock {{
\tname = "monotonic";
\tuuid = "{clock_uuid}";
\tfreq = 1000000000;
\toffset = {boot_time};
}};

typealias integer {{ size = 32; align = 8; signed = 0; map = clock.monotonic.value; }} := time32;
typealias integer {{ size = 64; align = 8; signed = 0; map = clock.monotonic.value; }} := time64;

stream {{
\tid = 0;
\tpacket.context := struct {{
\t\ttime64 timestamp_begin;
\t\ttime64 timestamp_end;
\t\tu64 content_size;
\t\tu64 packet_size;
\t\tu64 packet_seq_num;
\t\tu64 events_discarded;
\t\tu32 cpu_id;
\t}};
\tevent.header := struct {{
\t\tenum : u16 {{ compact = 0 ... 65534, extended = 65535 }} id;
\t\tvariant <id> {{
\t\t\tstruct {{ time32 timestamp; }} compact;
\t\t\tstruct {{ u32 id; time64 timestamp; }} extended;
\t\t}} v;
\t}};
{context}}};
"""

EVENT = """
event {{
\tname = "{name}";
\tid = {id};
\tstream_id = 0;
\tfields := {fields};
}};
"""
