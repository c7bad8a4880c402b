import os
import random
import subprocess
import tarfile
import warnings
import zipfile

import pytest
import tracemill
import traces
from conftest import BINARY, SHOP, events, peer, run, summary

each_format = pytest.mark.parametrize("name", traces.MAKERS)


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [(event.ts, event.name, event.fields) for event in tracemill.open(path)]


@each_format
@pytest.mark.parametrize("seed", range(2))
def test_a_cut_at_any_byte_gives_exactly_the_whole_events_before_it(name, seed, tmp_path):
    sample = traces.make(name, tmp_path, seed)
    whole = read(sample.path)
    assert len(whole) == len(sample.ends)
    for cut in range(sample.least, len(sample.data)):
        sample.save(sample.data[:cut])
        assert read(sample.path) == whole[: sum(end <= cut for end in sample.ends)], cut


@each_format
@pytest.mark.parametrize("filler", ["noise", "zeros", "text"])
def test_an_overwritten_packet_costs_no_other(name, filler, tmp_path):
    for seed in range(40):
        sample, rng = traces.make(name, tmp_path, seed), random.Random(seed)
        whole, (start, end) = read(sample.path), rng.choice(sample.units[1:-1])
        junk = {"noise": rng.randbytes(300), "zeros": bytes(300), "text": b"[ 0.1] fault at 0x20\r\n" * 20}[filler]
        sample.save(sample.data[:start] + junk[: end - start] + sample.data[end:])
        others = [event for event, at in zip(whole, sample.ends, strict=True) if not start < at <= end]
        assert read(sample.path) == others, (seed, start)
    assert summary("check", sample.path, status=[3])["damage"][0]["offset"] >= start


@each_format
def test_altered_traces_give_no_panic_signal_or_hang(name, tmp_path):
    sample, rng = traces.make(name, tmp_path), random.Random(name)
    files = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    writers = ["ctf1", "ctf2", "ctf2-prop", "ctf-1.6", "xray", "ovni", "heph", "perfetto", "chrome", "parquet"]
    writers.append("paraver")
    # CI tries four times as many, of which these are the first.
    for _ in range(int(os.environ.get("TRACEMILL_ALTERED", 280))):
        file = rng.choice(list(files))
        data = bytearray(files[file])
        for _ in range(rng.choice([1, 1, 2, 8])):
            at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            junk = rng.choice([rng.randbytes(1), b"\xff" * 8, bytes(8), b"9", b"99999999999", data[other:][:40], b""])
            data[at : at + rng.choice([len(junk), len(junk), 0, 5])] = junk
        file.write_bytes(data)
        convert = ["convert", "--force", "-o", tmp_path / "out", "--to", rng.choice(writers)]
        command = rng.choice([["print"], ["check"], ["account"], ["info"], ["stats"], convert, convert])
        run(*command, sample.path, status=[0, 1, 3], timeout=5)
        file.write_bytes(files[file])


@each_format
def test_the_events_after_megabytes_of_noise_are_found(name, tmp_path):
    sample = traces.make(name, tmp_path)
    whole, at = read(sample.path), sample.units[len(sample.units) // 2][0]
    sample.save(sample.data[:at] + random.Random(1).randbytes(4 << 20) + sample.data[at:])
    assert read(sample.path) == whole


def test_a_clean_copy_of_a_damaged_trace_suits_babeltrace(tmp_path):
    sample = traces.make("ctf1-endless", tmp_path)
    sample.save(b"*** Booting ***\r\n" + sample.data + sample.data[:-3])
    done = run("convert", sample.path, "--to", "ctf1", "-o", tmp_path / "clean", status=[3])
    assert "the clock steps back" in done.err and "the file ends inside an event" in done.err
    assert subprocess.check_output([peer("babeltrace2"), tmp_path / "clean"]).count(b"\n") == 119


def test_a_file_that_shrinks_while_it_is_read_is_an_error(tmp_path):
    import make_shapes

    make_shapes.write(tmp_path, 1, 1, 16, 200_000)
    with subprocess.Popen([BINARY, tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        os.truncate(tmp_path / "stream_0", 100)
        assert b"shrank" in process.communicate()[1] and process.returncode == 3


def test_one_bad_trace_hides_no_other(tmp_path):
    traces.make("heph", tmp_path)
    traces.ctf(tmp_path / "bad", "/* CTF 1.8 */\ntrace { major = ; };")
    assert len(events(tmp_path, status=[3])) == 20
    assert "line 2, column 17" in run(tmp_path / "bad", status=[1]).err


@pytest.mark.parametrize("form", ["", "gz", "xz", "zip"])
def test_archives_unpack_inside_a_folder_that_is_cleaned_up(form, tmp_path):
    (scratch := tmp_path / "a/b").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "in", "w") if form == "zip" else tarfile.open(tmp_path / "in", "w:" + form) as out:
        for file in SHOP.iterdir():
            name = f"../../../../escape/{file.name}"
            out.writestr(name, file.read_bytes()) if form == "zip" else out.add(file, name)
    assert run(tmp_path / "in", env={**os.environ, "TMPDIR": str(scratch)}).out == run(SHOP).out
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "in"]


def test_a_trace_comes_on_standard_input_or_as_bare_streams(tmp_path):
    heph, ctf = traces.make("heph", tmp_path), traces.make("ctf1-endless", tmp_path)
    assert len(events("-", input=bytes(heph.data))) == 20
    assert run("--metadata", ctf.path / "metadata", ctf.file).out == run(ctf.path).out


@pytest.mark.parametrize(
    "fields, cause",
    [
        ("struct { " * 500 + "uint8_t x;" + " } x;" * 500, "nest deeper"),
        ("t30 x;", "aliases expanded"),
        ("uint8_t x; struct { } y[4000000000];", "65,536 of no size"),
        ("uint8_t x[4000000000];", "ends inside"),
    ],
)
def test_limits_refuse_clearly(fields, cause, tmp_path):
    bomb = "typedef uint8_t t0;" + "".join(f"typedef struct {{ t{n} a; t{n} b; }} t{n + 1};" for n in range(30))
    event = f"event {{ name = e; fields := struct {{ {fields} }}; }};"
    traces.ctf(tmp_path, traces.TRACE % "" + bomb * ("t30" in fields) + event, b"\1" * 9)
    assert cause in run(tmp_path, status=[1, 3]).err
