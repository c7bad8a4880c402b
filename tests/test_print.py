import csv
import io
import os
import random
import resource
import struct
import subprocess

import make_shapes
import pytest
import traces
from conftest import BINARY, CORPUS, SHOP, events, peer, run, summary


@pytest.mark.parametrize(
    "flags",
    ["", "--clock-date", "--clock-cycles", "--clock-gmt --no-delta", "-n all -f all", "-n none", "--color=always"],
)
def test_text_is_babeltraces(flags):
    env = {**os.environ, "TZ": "NPT-5:45", "TERM": "xterm", "BABELTRACE_TERM_COLOR": "ALWAYS"}
    assert run(SHOP, *flags.split(), env=env).stdout == subprocess.check_output(
        [peer("babeltrace2"), SHOP, *flags.split()], env=env
    ).removesuffix(b"\x1b[0m")


@pytest.mark.parametrize(
    "component",
    [
        "sink.text.pretty",
        "own:sink.text.pretty -p no-delta=yes,clock-seconds=true -p name-default=show,field-default=hide",
        'sink.text.pretty --params=name-default=hide,name-payload=yes,clock-date=yes,clock-gmt=yes,color="never"',
        "sink.utils.counter",
        "sink.utils.counter -p step=+0,hide-zero=yes",
        "sink.utils.dummy",
    ],
)
def test_components_are_babeltraces(component):
    arguments, env = [SHOP, "-c", *component.split()], {**os.environ, "TZ": "NPT-5:45"}
    assert run(*arguments, env=env).stdout == subprocess.check_output([peer("babeltrace2"), *arguments], env=env)


@pytest.mark.parametrize("case", ["bt-2-streams-lost-in-1", "bt-lttng-tracefile-rotation"])
def test_the_counter_has_babeltraces_packets_and_losses(case):
    if not CORPUS.exists():
        pytest.skip("there is no corpus")
    arguments = [CORPUS / "ctf1" / case, "-c", "sink.utils.counter", "-p", "step=+0"]
    assert run(*arguments).stdout == subprocess.check_output([peer("babeltrace2"), *arguments])


def test_the_counter_has_discarded_events():
    """The counts are babeltrace2 2.1.1's. Version 2.0 refuses this trace, whose times step back."""
    if not CORPUS.exists():
        pytest.skip("there is no corpus")
    lines = run(CORPUS / "ctf1/real-hello-lost", "-c", "sink.utils.counter").stdout.splitlines()
    assert [int(line.split()[0]) for line in lines if line] == [32300, 4, 4, 857, 857, 562, 0, 0, 34584]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-c sink.text.details", "sink.text.details is not supported"),
        ("-c sink.text.pretty -p colour=never", "`colour` of sink.text.pretty is not supported"),
        ("-c sink.utils.counter -p hide-zero=1", "`hide-zero` cannot be `1`"),
        ("-c sink.text.pretty -c sink.utils.dummy", "only one"),
        ("-c sink.utils.counter --follow", "cannot follow"),
    ],
)
def test_other_components_are_refused_by_name(options, cause):
    assert cause in run(SHOP, *options.split(), status=[2]).err


def test_the_longest_values_in_a_very_wide_event(tmp_path):
    bits, signed = "integer { size = 64; align = 8; base = 2; }", "integer { size = 64; align = 8; signed = true; }"
    fields, event = "", b""
    for n in range(150):
        name, count = f"field_with_a_long_name_{n:03}", n % 19
        fields += f"{bits} {name};"
        event += b"\xff" * 8
        if n > 90:
            fields += f" string t{name}; uint8_t n{n}; {signed} list{n}[n{n}];"
            event += b"x" * (n - 90) + b"\0" + bytes([count]) + struct.pack("<q", -(2**63)) * count
    declared = f"stream {{ {traces.HEADER} }}; event {{ name = wide; id = 0; fields := struct {{ {fields} }}; }};"
    stream = b"".join(struct.pack("<QB", 1000 + n, 0) + event for n in range(9))
    path = traces.ctf(tmp_path, traces.TRACE % "" + declared, stream).path
    text = run(path).stdout
    assert text.count(b"\n") == 9 and text == subprocess.check_output([peer("babeltrace2"), path])


@pytest.mark.parametrize("order, time_bits", [("le", 32), ("be", 32), ("le", 64)])
def test_a_header_with_padding_before_its_time(order, time_bits, tmp_path):
    rng, data, want, cycles = random.Random(1), bytearray(), [], 1

    def add(bits, number):
        data.extend(bytes(-len(data) % (bits // 8)) + number.to_bytes(bits // 8, "big" if order == "be" else "little"))

    for n in range(5000):
        cycles, id, text = cycles + rng.randrange(9000), rng.randrange(2), "x" * rng.randrange(9)
        add(16, 65535 if n % 100 == 0 else id)
        if n % 100 == 0:
            data.extend(bytes(-len(data) % 8))
            add(32, id)
        add(64 if n % 100 == 0 else time_bits, cycles)
        add(8, n % 256)
        data.extend((text.encode() + b"\0") * id)
        want.append((cycles, {"n": n % 256} | ({"text": text} if id else {})))
    time = "integer {{ size = {0}; align = {0}; map = clock.c.value; }} timestamp;".format
    metadata = (
        traces.TRACE.replace("= le", f"= {order}") % ""
        + f"""clock {{ name = c; }};
        stream {{ event.header := struct {{
            enum : integer {{ size = 16; align = 16; }} {{ compact = 0 ... 65534, extended = 65535 }} id;
            variant <id> {{ struct {{ {time(time_bits)} }} compact; struct {{ uint32_t id; {time(64)} }} extended; }} v;
        }}; }};
        event {{ name = a; id = 0; fields := struct {{ uint8_t n; }}; }};
        event {{ name = b; id = 1; fields := struct {{ uint8_t n; string text; }}; }};"""
    )
    assert [(e["cycles"], e["fields"]) for e in events(traces.ctf(tmp_path, metadata, data).path)] == want


def test_two_thousand_streams_with_few_descriptors_and_any_threads(tmp_path):
    make_shapes.write(tmp_path, 2000, 4, 16, 40_000)
    texts = {run(tmp_path, "--threads", n, limits=[(resource.RLIMIT_NOFILE, 256)]).out for n in (1, 2, 7)}
    times = [event["ts"] for event in events(tmp_path)]
    assert len(texts) == 1 and len(times) == 40_000 and times == sorted(times)


def test_streams_merge_in_order_across_centuries(tmp_path):
    rng, want = random.Random(1), []
    for tid in range(1, 41):
        start = rng.choice([10**6, 2**57, 2**58 - 10**4, 2**59, 2**60 + 2**59])
        times = sorted(start + rng.randrange(2 * 10**4) for _ in range(3000))
        traces.ovni_thread(tmp_path, [("OB.", time, b"") for time in times], tid)
        want += times
    assert [event["ts"] for event in events(tmp_path)] == sorted(want)


def test_ovni_files_that_were_edited(tmp_path):
    path = traces.make("ovni", tmp_path).path
    about = next(path.rglob("stream.json"))
    about.write_text(about.read_text().replace('"version": 3', '"version": 3.0'))
    (path / "clock-offsets.txt").touch()
    assert "`node` has no clock offset" in run(path).err
    about.write_text('{"version": "three"}')
    assert 'version "three" is unknown' in run(path, status=(1,)).err


def test_a_closed_pipe_ends_quietly(tmp_path):
    make_shapes.write(tmp_path, 1, 1, 16, 50_000)
    with subprocess.Popen([BINARY, tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0


@pytest.mark.parametrize(
    "flags, wanted",
    [
        (["--event", "shop:*"], lambda e: e["name"].startswith("shop:")),
        (
            ["--where", 'order >= 5 && till == "n*"'],
            lambda e: e["fields"].get("till") == "north" and e["fields"]["order"] > 4,
        ),
        (["--where", 'kind == "end" || !item'], lambda e: e["kind"] == "end" or not e["fields"].get("item")),
    ],
)
def test_selection(flags, wanted):
    want = list(filter(wanted, events(SHOP)))
    assert want and events(SHOP, *flags) == want and events(SHOP, *flags, "--limit", 2) == want[:2]
    assert summary("stats", SHOP, *flags)["events"] == summary("check", SHOP, *flags)["events"] == len(want)


@pytest.mark.parametrize("name", traces.MAKERS)
def test_a_time_range_has_exactly_its_events(name, tmp_path):
    whole = events(path := traces.make(name, tmp_path).path)
    assert events(path, f"--begin={whole[9]['ts']}ns", f"--end={whole[17]['ts']}ns") == whole[9:18]


@pytest.mark.parametrize("frequency", [32_768, 10**9, 2_596_000_000])
def test_a_time_range_may_begin_deep_in_a_packet(frequency, tmp_path):
    rng, cycles, body = random.Random(1), 1, b""
    for n in range(20_000):
        cycles, text = cycles + rng.choice([0, 1, 2, 3001]), rng.choice([b"", b"", b"", b"idle\0"])
        body += struct.pack("<HBI", cycles % 2**16, 17 if text else 16, n) + text
    clock = f"clock {{ name = c; freq = {frequency}; offset_s = 1700000000; offset = 77; }};"
    header = "event.header := struct { integer { size = 16; map = clock.c.value; } timestamp; uint8_t id; };"
    stream = f"stream {{ {header} packet.context := struct {{ {traces.CONTEXT} }}; }};"
    head = struct.pack("<IIQQ", *[8 * (24 + len(body))] * 2, 1, cycles)
    whole = events(traces.ctf(tmp_path, traces.TRACE % "" + clock + stream + traces.EVENTS, head + body).path)
    assert len(whole) == 20_000
    for begin in (whole[n]["ts"] + late for n in (0, 1, 2047, 13_001, 19_999) for late in (0, 1)):
        assert events(tmp_path, f"--begin={begin}ns", "--limit", 9) == [e for e in whole if e["ts"] >= begin][:9]


@pytest.mark.parametrize("kept", [range(0, 2), range(20, 22), range(39, 40)])
def test_packets_that_an_index_passes_over_are_not_lost(kept, tmp_path):
    context = f"packet.context := struct {{ {traces.CONTEXT} uint64_t packet_seq_num; }};"
    stream, index = b"", struct.pack(">4I", 0xC1F1DCC1, 1, 0, 56)
    for n in range(40):
        begin, end, bits = 1000 * n + 1000, 1000 * n + 1900, 8 * 45
        index += struct.pack(">7Q", len(stream), bits, bits, begin, end, 0, 0)
        stream += struct.pack("<IIQQQQBI", bits, bits, begin, end, n, begin + 1, 16, n)
    traces.ctf(tmp_path, traces.TRACE % "" + f"stream {{ {traces.HEADER} {context} }};" + traces.EVENTS, stream)
    (tmp_path / "index").mkdir()
    (tmp_path / "index/stream.idx").write_bytes(index)
    window = f"--begin={1000 * kept.start + 1000}ns", f"--end={1000 * kept.stop + 500}ns"
    assert [event["fields"]["n"] for event in events(tmp_path, *window)] == list(kept)
    assert summary("check", tmp_path, *window)["lost_packets"] == 0


def test_wrong_usage_says_what_was_meant(tmp_path):
    assert "`cents`" in run(SHOP, "--where", "cent > 1", status=[2]).err
    assert "`shop:order_end`" in run(SHOP, "--event", "order_end", status=[2]).err
    assert "`--plugin-path`" in run(SHOP, "--plugin-path=x", status=[2]).err
    assert "`metadata`" in run(tmp_path, status=[1]).err


def test_formats_merge_and_shift(tmp_path):
    heph, _ = traces.make("heph", tmp_path), traces.make("xray", tmp_path)
    assert "cannot be compared" in run(tmp_path).err
    times = [event["ts"] for event in events(tmp_path, "--shift", f"{heph.path}=2ms")]
    assert len(times) == 60 and times == sorted(times) and times[8] == 2_000_000


def test_text_from_a_trace_stays_text(tmp_path):
    path = traces.heph_file(tmp_path / "t", [traces.heph_span("=1+1\x1b[2J", 0, 1, 0, b"\0\1\x1b\4\0\1\x1b")]).path
    for command in (["print"], ["stats"], ["info"], ["account"], ["stacks"], ["account", "--format", "csv"]):
        assert "\x1b" not in run(*command, path).out
    assert next(csv.DictReader(io.StringIO(run(path, "--format", "csv").out)))["name"].startswith("'=")


def test_descriptions_may_all_differ(tmp_path):
    spans = [traces.heph_span(f"request {n}", 10**6 - n, 10**6, n) for n in range(30_000)]
    names = [event["name"] for event in events(traces.heph_file(tmp_path / "t", spans).path)]
    assert names == [f"request {n}" for n in reversed(range(30_000))]
