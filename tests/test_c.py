"""The C libraries, as installed and used outside the checkout, and `tracemill record`."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
from collections import Counter

import pyarrow
import pytest
import traces
from conftest import BUILT, ROOT, SHOP, TICKS, events, peer, run, summary
from test_live import collector

STRICT = ["-O1", "-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
PROGRAMS = ROOT / "tests/programs"


def call(*command, **more):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600, **more).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call(ROOT / "install", "--no-build", folder, env={**os.environ, "TRACEMILL_BUILT": str(BUILT)})
    shutil.copytree(ROOT / "examples/c", folder / "src")
    return folder


def build(prefix, source, output, *flags, part="record", compiler="cc"):
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    found = call(peer("pkg-config"), "--cflags", "--libs", f"tracemill-{part}", env=env).split()
    call(compiler, *STRICT, *flags, source, *found, "-pthread", "-o", output, cwd=output.parent)
    return output


@pytest.fixture(scope="module")
def hazards(prefix):
    return build(prefix, PROGRAMS / "hazards.c", prefix / "hazards")


def counts(*arguments):
    return {row["name"]: row["count"] for row in json.loads(run("account", "--format=json", *arguments).out)}


def assert_babeltrace_agrees(trace):
    assert call(peer("babeltrace2"), trace) == run("--strict", trace).out != ""


def test_the_c_example_under_address_sanitizer(prefix, tmp_path):
    shop = build(prefix, prefix / "src/shop.c", tmp_path / "shop", "-std=c99", "-fsanitize=address,undefined")
    call(shop, tmp_path / "trace")
    assert_babeltrace_agrees(tmp_path / "trace")
    assert counts(tmp_path / "trace") == {"order": 20, "add_tax": 20}
    adder = build(prefix, prefix / "src/sum.c", tmp_path / "sum", "-std=c99", "-fsanitize=address", part="read")
    assert call(adder, tmp_path / "trace", "paid", "cents") == f"{2 * 120 * 45} in 20 events\n"


def test_the_examples_with_cmake(prefix, tmp_path):
    call(peer("cmake"), "-S", prefix / "src", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    call(tmp_path / "jobs", tmp_path / "trace")
    assert_babeltrace_agrees(tmp_path / "trace")
    assert counts(tmp_path / "trace") == {"queued": 5, "run": 5}
    assert events(tmp_path / "trace")[-1]["fields"] == {"reason": "job 4 has no input"}
    build(prefix, prefix / "src/jobs.cpp", tmp_path / "oldest", "-std=c++11", compiler=peer("clang++-19"))


def test_wrong_calls_are_refused_and_every_type_is_kept(hazards, tmp_path):
    call(hazards, "wrong", tmp_path)
    first, second, *packed, _ = events("--strict", tmp_path)
    assert first["fields"] == {"n": 7}
    assert list(second["fields"].values()) == [255, 65535, 2**64 - 1, -1, -2, -3, -(2**63), 0.5, -0.25, True, "", 16]
    want = [[-1, 258], [-2, 0.5, False], [-3, 5 - 2**63, 9], [32, -4, 1]]
    assert [list(event["fields"].values()) for event in packed] == want


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_signal_handlers_events_are_all_there(hazards, is_recorded, tmp_path):
    said = run("record", "-o", tmp_path, hazards, "signals").out if is_recorded else call(hazards, "signals", tmp_path)
    ticks, handled = map(int, said.split())
    names = summary("stats", "--strict", tmp_path)["names"]
    assert names == {"tick": ticks, "in_handler": handled, "handling": 2 * handled}
    assert [event["fields"]["seq"] for event in events(tmp_path, "--event=in_handler")] == list(range(handled))
    assert counts(tmp_path) == {"handling": handled}


@pytest.mark.parametrize("case, ticks", [("cancel", 100_000), ("small-files", 100_000), ("jumps", 1000)])
def test_a_recorded_program_survives_and_its_loss_is_counted(hazards, case, ticks, tmp_path):
    run("record", "-o", tmp_path, hazards, case)
    kept, lost = len(events(tmp_path, "--event=tick")), summary("check", tmp_path)["lost_events"]
    assert kept + lost >= ticks if case == "jumps" else kept + lost == ticks
    assert (lost == 0) == (case == "cancel")


def test_a_program_ends_with_its_last_thread_and_its_exit_handlers_are_traced(hazards, tmp_path):
    call("timeout", "--signal=KILL", "20", hazards, "thread-exit", tmp_path)
    assert [event["name"] for event in events("--strict", tmp_path)] == ["tick"]


@pytest.mark.parametrize("way", ["folder", "ring", "collector", "record"])
def test_each_forked_child_has_a_whole_trace_of_its_own(hazards, way, tmp_path):
    if way == "collector":
        with collector("tcp", tmp_path) as server:
            said = call(hazards, "fork", server.url)
    elif way == "record":
        said = run("record", "-o", tmp_path, "--", hazards, "fork").out
    else:
        said = call(hazards, "fork-ring" if way == "ring" else "fork", tmp_path)
    children = {}
    for event in events("--strict", tmp_path, "--event=in_child"):
        children.setdefault(event["pid"], []).append(event["fields"]["seq"])
    assert list(children.values()) == [list(range(2000))] * 20
    assert not {event["pid"] for event in events(tmp_path, "--event=handling")} & set(children)
    parents = events(tmp_path, "--event=tick", "--event=bare")
    assert len({event["pid"] for event in parents} - set(children)) == 1
    assert Counter(event["name"] for event in parents)["bare"] == 2
    assert parents[-2]["fields"]["seq"] == int(said) - 1 and (way == "ring" or len(parents) == int(said) + 2)


def test_record_names_the_functions_of_a_program_that_loads_forks_and_crashes(prefix, tmp_path):
    source = PROGRAMS / "instrumented.c"
    for name in ("first", "second"):
        call(
            "cc", "-g", "-finstrument-functions", "-shared", "-fPIC", f"-DLIBRARY={name}", source, "-o", tmp_path / name
        )
    call("cc", "-g", "-finstrument-functions", source, "-ldl", "-o", tmp_path / "app")
    command = [prefix / "bin/tracemill", "record", "-o", "trace", "--", "sh", "-c", "exec ./app ./first ./second"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 128 + signal.SIGABRT
    trace = tmp_path / "trace"
    assert counts(trace) == {
        "fib": 21891,
        "enter [first]": 1,
        "enter [second]": 1,
        "first": 1,
        "second": 1,
        "in_child": 1,
    }
    assert [span["name"] for span in json.loads(run("account", "--open", "--format=json", trace).out)] == [
        "main",
        "crash",
    ]
    assert_babeltrace_agrees(trace)
    call("cc", "-O2", source, "-ldl", "-o", tmp_path / "app")
    assert "build" in run("account", trace).err


def test_record_takes_over_a_rust_programs_session_and_passes_on_a_signal(tmp_path):
    run("record", "-o", tmp_path / "all", TICKS, "drop", tmp_path / "own", 2, 300_000)
    report = summary("check", "--strict", tmp_path / "all")
    assert (report["events"], report["lost_events"]) == (600_000, 0) and not (tmp_path / "own").exists()

    command = [BUILT / "tracemill", "record", "-o", tmp_path / "cut", TICKS, "ring", "-", "1", str(2**31)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        process.terminate()
        committed = int((first + process.stdout.read()).split()[-1])
    assert process.returncode == 128 + signal.SIGTERM and summary("check", tmp_path / "cut")["events"] > committed


def test_record_says_why_it_has_nothing(tmp_path):
    assert "-finstrument-functions" in run("record", "-o", tmp_path / "out", "true", status=[1]).err
    assert "cannot be run" in run("record", "-o", tmp_path / "out", tmp_path / "none", status=[1]).err
    assert not (tmp_path / "out").exists()
    assert "not empty" in run("record", "-o", SHOP, "true", status=[1]).err


def test_the_arrow_stream_and_wrong_calls_of_the_reader(prefix, tmp_path):
    library = ctypes.CDLL(str(prefix / "lib/libtracemill_read.so"))
    library.tracemill_read_error.restype = ctypes.c_char_p

    def table(path, name):
        trace, stream = ctypes.c_void_p(), (ctypes.c_void_p * 5)()
        paths = (ctypes.c_char_p * 1)(os.fsencode(path))
        assert library.tracemill_open(paths, ctypes.c_size_t(1), None, ctypes.byref(trace)) == 0
        assert library.tracemill_table(trace, b"no such", stream) == -1
        assert library.tracemill_table(trace, name, stream) == 0
        library.tracemill_close(trace)
        return pyarrow.RecordBatchReader._import_from_c(ctypes.addressof(stream)).read_all()

    want = [event["fields"]["cents"] for event in events(SHOP, "--event=shop:order_end")]
    assert table(SHOP, b"shop:order_end")["cents"].to_pylist() == want
    assert table(SHOP, b"spans").num_rows == sum(counts(SHOP).values())
    cut = traces.make("heph", tmp_path)
    cut.save(cut.data[:-3])
    with pytest.raises(pyarrow.ArrowException, match="damaged"):
        table(cut.path, b"events")

    for name, count in {"open": 4, "select": 6, "events": 2, "next": 1, "get": 3, "outcome_of": 2, "table": 3}.items():
        assert getattr(library, f"tracemill_{name}")(*[None] * count) == -1
        assert b"null" in library.tracemill_read_error()


def test_the_tracer_brings_few_crates_and_no_reader():
    command = ["cargo", "tree", "--locked", "-p", "tracemill-tracer", "--edges=normal,build", "--prefix=none"]
    light, usual = (
        {line.split()[0] for line in call(*command, *more, cwd=ROOT).splitlines()}
        for more in (["--no-default-features"], [])
    )
    ours = {"tracemill-tracer", "tracemill-base", "tracemill-wire"}
    assert {name for name in usual if name.startswith(("tracemill", "serde"))} == ours
    assert len(light - ours) <= 8
