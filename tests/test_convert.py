import json
import random
import resource
import struct
import subprocess

import pytest
import traces
from conftest import SHOP, events, peer, run, summary
from traces import integer, structure


class Bits:
    def __init__(self):
        self.bits = []

    def put(self, value, size, align, order):
        self.bits += [0] * (-len(self.bits) % align)
        digits = [value >> bit & 1 for bit in range(size)]
        self.bits += digits if order == "little" else digits[::-1]

    def to_bytes(self, order):
        self.put(0, 0, 8, order)
        groups = (self.bits[at : at + 8] for at in range(0, len(self.bits), 8))
        return bytes(int("".join(map(str, group[::-1] if order == "little" else group)), 2) for group in groups)


def random_members(rng, order, depth, variants):
    """Members of a CTF 2 structure, their alignment, and a function that encodes random values and gives them."""
    members, writers, align = {}, [], 1
    endian = {"byte-order": order + "-endian"}

    def number(size, own):
        signed = rng.random() < 0.5
        kind = {"type": f"fixed-length-{'' if signed else 'un'}signed-integer", "alignment": own}

        def write(out):
            value = rng.choice([0, (1 << size) - 1, rng.getrandbits(size)]) - signed * (1 << size - 1)
            out.put(value, size, own, order)
            return value

        return integer(size, **endian) | kind, own, write

    def real(out):
        value = rng.uniform(-1e9, 1e9)
        out.put(int.from_bytes(struct.pack("<d", value), "little"), 64, 1, order)
        return value

    def text(out):
        value = "".join(rng.choices('aé"\\ 日', k=rng.randrange(40)))
        for byte in value.encode() + b"\0":
            out.put(byte, 8, 8, order)
        return value

    def any_type():
        simple = [number(rng.choice([rng.randint(1, 64), 8, 32, 64, 100]), rng.choice([1, 1, 8, 32])) for _ in range(3)]
        simple += [(integer(64, **endian) | {"type": "fixed-length-floating-point-number"}, 1, real)]
        simple += [({"type": "null-terminated-string"}, 8, text)]
        return (
            random_members(rng, order, depth + 1, variants) if depth < 2 and rng.random() < 0.2 else rng.choice(simple)
        )

    for name in (f"f{n}" for n in range(rng.randint(1, 7))):
        (kind, own, write), (other, _, write_other) = any_type(), any_type()
        shape = rng.choice(["plain", "plain", "array", "sequence"] + ["variant"] * variants)
        length, location = rng.choice([0, 3, 20]), {"path": [name + "_n"]}
        if shape in ("sequence", "variant"):
            members[name + "_n"] = integer(3, **endian)
        members[name] = {
            "plain": kind,
            "array": {"type": "static-length-array", "length": length, "element-field-class": kind,},
            "sequence": {"type": "dynamic-length-array", "length-field-location": location}
            | {"element-field-class": kind},
            "variant": {"type": "variant", "selector-field-location": location, "options": [
                {"selector-field-ranges": [[0, 3]], "field-class": kind},
                {"selector-field-ranges": [[4, 7]], "field-class": other},
            ]},
        }[shape]  # fmt: skip
        align = max(align, own if shape != "variant" else 1)
        writers.append((name, shape, length, own, write, write_other))

    def write_all(out):
        out.put(0, 0, align, order)
        values = {}
        for name, shape, length, own, write, write_other in writers:
            if shape in ("sequence", "variant"):
                out.put(length := values.setdefault(name + "_n", rng.randrange(8)), 3, 1, order)
            if shape in ("array", "sequence"):
                out.put(0, 0, own, order)
                values[name] = [write(out) for _ in range(length)]
            else:
                values[name] = (write_other if shape == "variant" and length > 3 else write)(out)
        return values

    return structure(**members), align, write_all


@pytest.mark.parametrize("dialect", ["ctf1", "ctf2", "ctf2-prop", "ctf-1.6"])
@pytest.mark.parametrize("seed", range(40))
def test_random_classes_and_values_read_back(dialect, seed, tmp_path):
    rng, out, want = random.Random(seed), Bits(), []
    order = rng.choice(["little", "big"])
    # Proposal 1.6 has no variants.
    classes = [random_members(rng, order, 0, dialect != "ctf-1.6") for _ in range(3)]
    byte = {"byte-order": order + "-endian", "alignment": 8}
    header = structure(id=integer(8, "event-record-class-id", **byte), t=integer(8, "default-clock-timestamp", **byte))
    parts = [{"type": "clock-class", "id": "c", "frequency": 10**9}]
    parts += [{"type": "data-stream-class", "default-clock-class-id": "c", "event-record-header-field-class": header}]
    for id, (payload, _, _) in enumerate(classes):
        parts += [{"type": "event-record-class", "id": id, "name": f"e{id}", "payload-field-class": payload}]
    for time in range(0, 3000, 100):
        id = rng.randrange(3)
        for value in (id, time % 256):
            out.put(value, 8, 8, order)
        want.append((time, f"e{id}", classes[id][2](out)))
    source = traces.ctf(tmp_path / "in", traces.fragments(*parts), out.to_bytes(order)).path
    run("convert", source, "--to", dialect, "-o", tmp_path / "out", "--strict")
    for path, env in ((source, None), (source, {"TRACEMILL_PORTABLE": "1"}), (tmp_path / "out", None)):
        assert [(e["ts"], e["name"], e["fields"]) for e in events(path, "--strict", env=env)] == want


@pytest.mark.parametrize("dialect", ["ctf1", "ctf2", "ctf2-prop"])
def test_text_of_a_fixed_width(dialect, tmp_path):
    types = "typealias integer { size = 8; align = 8; encoding = UTF8; } := c;\n"
    fields = """c name[4]; c names[2][3]; c long_name[40];
        enum : uint8_t { one, two } tag; variant <tag> { c one[2]; uint8_t two; } chosen;"""
    metadata = traces.TRACE % "" + types + f"event {{ name = e; fields := struct {{ {fields} }}; }};"
    source = traces.ctf(tmp_path / "in", metadata, (b"full" + b"a\0xbcd" + b"far".ljust(40, b"\0") + b"\0y\0") * 3).path
    run("convert", source, "--to", dialect, "-o", tmp_path / "out", "--strict")
    copy = [e["fields"] for e in events(tmp_path / "out", "--strict")]
    assert copy == [e["fields"] for e in events(source)] and len(copy) == 3
    assert [copy[2][name] for name in ("name", "names", "long_name")] == ["full", ["a", "bcd"], "far"]
    if dialect == "ctf1":
        assert subprocess.check_output([peer("babeltrace2"), tmp_path / "out"]) == run(tmp_path / "out").stdout


def test_text_that_does_not_start_on_a_byte(tmp_path):
    nibble, text = {"field-type": "int", "size": 4, "alignment": 1}, {"field-type": "textarray", "length": 4}
    members = {"low": nibble, "text": text | {"alignment": 1}, "high": nibble}
    payload = {"field-type": "struct", "fields": [{"name": k, "field-type": v} for k, v in members.items()]}
    parts = ["CTF 2", {"fragment": "trace-class", "default-byte-order": "le"}, {"fragment": "data-stream-class"}]
    parts += [{"fragment": "event-record-class", "payload-field-type": payload}]
    record = (5 | int.from_bytes(b"k\0zz", "little") << 4 | 9 << 36).to_bytes(5, "little")
    source = traces.ctf(tmp_path / "in", json.dumps(parts), record * 3).path
    run("convert", source, "--to", "ctf1", "-o", tmp_path / "out", "--strict")
    assert [e["fields"] for e in events(tmp_path / "out", "--strict")] == [{"low": 5, "text": "k", "high": 9}] * 3


def test_a_copy_is_the_same_for_any_number_of_threads(tmp_path):
    def copy(threads):
        run("convert", tmp_path / "in", "--to", "ctf1", "-o", tmp_path / str(threads), "--threads", threads)
        return {file.name: file.read_bytes() for file in (tmp_path / str(threads)).iterdir()}

    metadata = traces.TRACE % "" + f"stream {{ {traces.HEADER} }};\n" + traces.EVENTS
    traces.ctf(tmp_path / "in", metadata).file.unlink()
    for seed in range(5):
        records = b"".join(record for _, record in traces.ctf_events(random.Random(seed), 10_000))
        # The clock steps back in the middle, so the copy splits each stream.
        (tmp_path / f"in/cpu{seed}").write_bytes(records * 2)
    alone = copy(1)
    assert alone == copy(4) and len(alone) == 11
    assert subprocess.check_output([peer("babeltrace2"), tmp_path / "4"]).count(b"\n") == 100_000
    assert summary("check", tmp_path / "4", "--strict")["events"] == 100_000


@pytest.mark.parametrize("name", traces.MAKERS)
def test_peers_read_what_we_write_from_every_format(name, tmp_path):
    source = traces.make(name, tmp_path)
    run("convert", source.path, "--to", "ctf1", "-o", tmp_path / "ctf")
    text = subprocess.check_output([peer("babeltrace2"), tmp_path / "ctf"])
    assert text.count(b"\n") == len(source.ends)
    assert [e["ts"] for e in events(tmp_path / "ctf")] == [e["ts"] for e in events(source.path)]
    run("convert", source.path, "--to", "xray", "-o", tmp_path / "log")
    records = subprocess.check_output([peer("llvm-xray-19"), "convert", "-f", "yaml", tmp_path / "log"])
    assert records.count(b"- { type:") == len(source.ends) * (2 if name == "heph" else 1)


@pytest.mark.parametrize("name, version", [("xray", 1), ("xray", 5), ("ovni", 1), ("ovni", 3)])
@pytest.mark.parametrize("order", ["le", "be"])
def test_versions_and_byte_orders(name, version, order, tmp_path):
    def plain(path):
        return [(e["ts"], e["name"], e["tid"], e["fields"] | {"payload": None}) for e in events(path)]

    source = traces.make(name, tmp_path).path
    run("convert", source, "--to", name, "--format-version", version, "--byte-order", order, "-o", tmp_path / "out")
    assert plain(tmp_path / "out") == plain(source)
    assert summary("info", tmp_path / "out")["traces"][0]["version"].startswith(str(version))


@pytest.mark.parametrize("compress, checksum", [("bzip2", "md5"), ("gzip", "sha1"), ("xz", "crc32")])
def test_packed_packets(compress, checksum, tmp_path):
    (tmp_path / "key").write_text("a1" * 32 + "\r\n")
    (tmp_path / "wrong").write_bytes(bytes(32))
    key, out = ["--key-file", tmp_path / "key"], tmp_path / "out"
    run("convert", SHOP, "--to", "ctf-1.6", "--compress", compress, "--checksum", checksum, *key, "-o", out)
    assert [e["ts"] for e in events(out, *key)] == [e["ts"] for e in events(SHOP)]
    assert "--key-file" in run(out, status=[1]).err
    assert "key is wrong" in run(out, "--key-file", tmp_path / "wrong", status=[1]).err
    (out / "thread_0").write_bytes((out / "thread_0").read_bytes()[:-1] + b"?")
    report = summary("check", out, *key, status=[3])
    assert "checksum" in report["damage"][0]["reason"] and 0 < report["events"] < len(events(SHOP))


def test_what_a_target_cannot_hold_is_named_or_refused(tmp_path):
    assert "not kept: the fields of spans" in run("convert", SHOP, "--to", "xray", "-o", tmp_path / "a").err
    assert "price" in run("account", tmp_path / "a", "--instr-map", tmp_path / "a.yaml").out
    run("convert", SHOP, "--to", "xray", "-o", tmp_path / "b", "--strict", status=[1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.yaml"]


def test_outputs_appear_whole_or_not_at_all(tmp_path):
    source, out = traces.make("heph", tmp_path).path, tmp_path / "out"
    out.write_text("old")
    run("convert", SHOP, "--to", "chrome", "-o", out, status=[1])
    run("convert", SHOP, "--to", "chrome", "-o", out, "--force", limits=[(resource.RLIMIT_FSIZE, 999)], status=[1])
    run("convert", source, "--to", "heph", "-o", source, "--force", status=[2])
    assert out.read_text() == "old" and len(list(tmp_path.iterdir())) == 2
    run("convert", SHOP, "--to", "chrome", "-o", out, "--force")
    assert json.loads(out.read_text())["traceEvents"]
