"""Names and lines of programs that are built here, against babeltrace2, llvm-xray and the programs' own sources."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import jsonschema
import lttng
import perfetto_importer
import pytest
import tracemill
import xray_graph
from conftest import CORPUS, ROOT, events, peer, run, summary
from google.protobuf import descriptor_pb2, message_factory
from lttng_writer import Domain, Trace

PROGRAMS = ROOT / "tests/programs"
SOURCES = ["main.cpp", "other.cpp"]
# By caller and callee, as the sources have it.
EDGES = {
    ("main", "db::handle(int)"): 10,
    ("db::handle(int)", "db::Column<int>::fill(int)"): 10,
    ("db::handle(int)", "db::hash(int)"): 10,
    ("db::handle(int)", "db::hash(char const*)"): 5,
    ("db::handle(int)", "db::descend(int)"): 10,
    ("db::descend(int)", "db::descend(int)"): 30,
    ("main", "helper() #1"): 1,
    ("main", "other_unit()"): 1,
    ("other_unit()", "helper() #2"): 2,
}
BUILDS = {
    "gcc": ["g++", "-g", "-O0"],
    "gcc-optimised": ["g++", "-gdwarf-4", "-O2", "-no-pie", "-gz"],
    "clang": ["clang++-19", "-g", "-O2"],
    "no-dwarf": ["g++", "-O0", "-Wl,--build-id=none"],
}


def output(*command, **more):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60, **more).stdout


def answer(*arguments):
    return json.loads(run(*arguments, "--format", "json").out)


def edges(*arguments):
    return {(edge["caller"], edge["callee"]): edge["count"] for edge in answer("graph", *arguments)["edges"]}


def source_of(text, file="main.cpp"):
    line = next(number for number, line in enumerate((PROGRAMS / file).read_text().splitlines(), 1) if text in line)
    return f"{PROGRAMS / file}:{line}"


def split_debug_file(binary, debug_file):
    output("objcopy", "--only-keep-debug", binary, debug_file)
    output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary)


@pytest.fixture(scope="module")
def recorded():
    """A folder with each build and its trace, under the same name with `.trace` added."""
    peer("lttng-sessiond")
    peer("clang++-19")
    with lttng.daemons() as daemons:
        home = daemons.home
        plugins = [home / f"lib{name}.so" for name in ("first", "second")]
        for plugin in plugins:
            work = f"-DWORK={plugin.stem}_work"
            output("gcc", "-g", "-shared", "-fPIC", "-finstrument-functions", work, PROGRAMS / "plugin.c", "-o", plugin)
        for name, compiler in {**BUILDS, "linked": BUILDS["gcc"]}.items():
            output(*compiler, "-finstrument-functions", *SOURCES, "-ldl", "-o", home / name, cwd=PROGRAMS)
            if name == "linked":
                split_debug_file(home / name, home / "linked.debug")
            daemons.record_calls(home / f"{name}.trace", home / name, *plugins)
        yield home


@pytest.fixture(scope="module")
def xray(tmp_path_factory):
    """The program, and its log."""
    folder = tmp_path_factory.mktemp("xray")
    flags = ["-g", "-O1", "-fxray-instrument", "-fxray-instruction-threshold=1", "-fno-optimize-sibling-calls"]
    output(peer("clang++-19"), *flags, *SOURCES, "-ldl", "-o", folder / "app", cwd=PROGRAMS)
    options = {
        "XRAY_OPTIONS": f"patch_premain=true xray_mode=xray-basic xray_logfile_base={folder}/log.",
        "XRAY_BASIC_OPTIONS": "func_duration_threshold_us=0",
    }
    output(folder / "app", env={**os.environ, **options})
    return folder / "app", next(folder.glob("log.*"))


@pytest.mark.parametrize("build", [*BUILDS, "linked"])
def test_debug_info_is_babeltraces(recorded, build):
    trace = recorded / f"{build}.trace"
    for options in (
        ["--debug-info"],
        ["--debug-info-full-path", "--names=none"],
        ["--debug-info-target-prefix=/no/such"],
    ):
        assert run(trace, *options).out == output(peer("babeltrace2"), trace, *options)
    assert 'func = "libfirst_work+0"' in run(trace, "--debug-info").out


def test_debug_info_is_babeltraces_on_the_corpus():
    dumps = [
        path.parent for path in CORPUS.glob("ctf1/*/trace/**/metadata") if b"lttng_ust_statedump" in path.read_bytes()
    ]
    compared = 0
    for trace in dumps:
        theirs = subprocess.run([peer("babeltrace2"), "--debug-info", trace], capture_output=True, timeout=60)
        if theirs.returncode == 0:
            assert run(trace, "--debug-info").stdout == theirs.stdout, trace
            compared += 1
    assert compared >= 4 or not CORPUS.exists()


def test_a_selection_does_not_change_debug_info(recorded):
    trace = recorded / "gcc.trace"
    whole = [event for event in events(trace, "--debug-info") if event["name"].endswith("func_entry")]
    assert events(trace, "--debug-info", "--event", "*func_entry", "--threads", "1") == whole
    assert whole[0]["context"]["debug_info"]["func"] == "main+0"
    assert "still being written" in run(trace, "--debug-info", "--follow", status=[2]).err


@pytest.mark.parametrize("build", ["gcc", "clang", "no-dwarf", "linked"])
def test_instrumented_functions_have_their_names(recorded, build):
    found = edges(recorded / f"{build}.trace")
    assert found.items() >= EDGES.items()
    # The two libraries were at one address in turn.
    assert found["start [libfirst.so]", "libfirst_work"] == found["start [libsecond.so]", "libsecond_work"] == 1


def test_a_source_is_in_accounts_stacks_tables_and_timelines(recorded, tmp_path):
    trace = recorded / "linked.trace"
    name, source = "db::descend(int)", source_of("void descend")
    assert {row["name"]: row["source"] for row in answer("account", trace, "--kind=call")}[name] == source
    assert {stack["source"] for stack in answer("stacks", trace) if stack["stack"][-1] == name} == {source}
    assert tracemill.sql(f"select distinct source from spans where name = '{name}'", trace).fetchall() == [(source,)]
    run("convert", trace, "--to", "chrome", "-o", tmp_path / "chrome")
    slices = json.loads((tmp_path / "chrome").read_text())["traceEvents"]
    assert {event["args"]["source"] for event in slices if event.get("name") == name} == {source}

    peer("chromium")
    run("convert", trace, "--to", "perfetto", "-o", tmp_path / "perfetto")
    query = f"select distinct extract_arg(arg_set_id, 'debug.source') from slice where name = '{name}'"
    assert perfetto_importer.query(tmp_path / "perfetto", query) == [[[source]]]


def test_a_binary_that_is_missing_or_of_another_build_gives_no_names(recorded, tmp_path):
    trace, binary = recorded / "gcc.trace", recorded / "gcc"
    moved = Path(shutil.move(binary, tmp_path / "kept"))
    try:
        missing = run("account", trace, "--symbols", tmp_path)
        assert f"it is not at {tmp_path}{binary} or {tmp_path}/gcc or {binary}" in missing.err
        shutil.copy(recorded / "clang", binary)
        other = run("account", trace)
        assert f"{binary} is of another build" in other.err
        assert "db::" not in missing.out + other.out and "libfirst_work" in other.out
        assert edges(trace, "--symbols", moved).items() >= EDGES.items()
    finally:
        shutil.move(moved, binary)


def test_with_no_build_id_the_size_tells_another_build(recorded, tmp_path):
    trace, binary = recorded / "no-dwarf.trace", recorded / "no-dwarf"
    (tmp_path / "kept").mkdir()
    shutil.move(binary, tmp_path / "kept")
    try:
        shutil.copy(recorded / "libfirst.so", binary)
        other = run("account", trace)
        assert "its size in memory differs" in other.err and "db::" not in other.out
        rows = answer("account", trace, "--kind=call", "--baseline", trace, "--baseline-symbols", tmp_path / "kept")
        assert [row["count"] for row in rows if row["name"] == "db::handle(int)"] == [0]
    finally:
        shutil.move(tmp_path / "kept/no-dwarf", binary)


def test_a_cut_log_still_tells_a_map_of_another_build(xray, tmp_path):
    _, log = xray
    (tmp_path / "cut").write_bytes(log.read_bytes()[:-7])
    (tmp_path / "map.yaml").write_text("- { id: 1, function-name: wrong }")
    cut = run("account", tmp_path / "cut", "--instr-map", tmp_path / "map.yaml", status=[3])
    assert "is of another build" in cut.err and "wrong" not in cut.out


def test_a_yaml_map_beside_the_executable_does_not_name_its_functions(xray, tmp_path):
    binary, log = xray
    (tmp_path / "lib.yaml").write_text("".join(f"- {{ id: {id}, function-name: wrong }}\n" for id in range(1, 99)))
    assert edges(log, "--instr-map", binary, "--instr-map", tmp_path / "lib.yaml") == EDGES


def test_the_top_of_a_graph_keeps_the_function_that_it_is_around(xray):
    binary, log = xray
    assert edges(log, "--instr-map", binary, "--around", "other_unit", "--top", "1") == {("main", "other_unit()"): 1}


def test_broken_dwarf_costs_no_event_and_no_call(recorded, tmp_path):
    trace, binary = recorded / "gcc.trace", recorded / "gcc"
    sound = binary.read_bytes()
    sections = re.findall(r"\.debug_\w+ +(\w+) +\w+ +\w+ +(\w+)", output("objdump", "-h", binary))
    rng = random.Random(1)
    broken = tmp_path / binary.relative_to("/")
    broken.parent.mkdir(parents=True)
    for _ in range(40):
        damaged = bytearray(sound)
        size, offset = (int(number, 16) for number in rng.choice(sections))
        for _ in range(rng.choice([1, 30])):
            damaged[offset + rng.randrange(size)] = rng.randrange(256)
        broken.write_bytes(damaged)
        assert edges(trace, "--symbols", tmp_path).items() >= EDGES.items()
        assert run(trace, "--debug-info-target-prefix", tmp_path).out.count("\n") == summary("check", trace)["events"]


def test_the_graph_is_llvm_xrays(xray):
    binary, log = xray
    assert edges(log, "--instr-map", binary) == EDGES
    names = xray_graph.names_by_id(run("info", binary, "--json").out)
    theirs = xray_graph.of_llvm(output(peer("llvm-xray-19"), "graph", "-e", "count", "-m", binary, log), names)
    assert xray_graph.of_ours(run("graph", log, "--instr-map", binary, "--format=json").out) == theirs


def test_info_lists_the_map_that_llvm_xray_extracts(xray):
    binary, _ = xray
    extracted = output(peer("llvm-xray-19"), "extract", "--symbolize", binary)
    sleds = re.findall(r"id: (\d+),.*? function: (\w+),.*? function-name: '?(.*?)'?, version", extracted, re.S)
    functions = summary("info", binary)["functions"]
    ours = Counter(
        {(function["id"], function["address"], function["name"]): function["sleds"] for function in functions}
    )
    assert ours == Counter((int(id), int(address, 16), name) for id, address, name in sleds)
    sources = {function["name"]: function["source"] for function in functions}
    for name, text in [
        ("main", "int main"),
        ("db::hash(int)", "hash(int key"),
        ("db::Column<int>::fill(int)", "fill(Cell"),
    ]:
        assert sources[name] == source_of(text)


def test_a_stripped_executable_is_named_until_its_debug_file_is_found(xray, tmp_path):
    binary, log = xray
    (tmp_path / "elsewhere").mkdir()
    stripped = shutil.copy(binary, tmp_path / "app")
    split_debug_file(stripped, tmp_path / "elsewhere/app.debug")
    warning = run("account", log, "--instr-map", stripped).err
    assert "it is stripped" in warning and f"{tmp_path}/app.debug" in warning
    assert edges(log, "--instr-map", stripped, "--symbols", tmp_path / "elsewhere") == EDGES


def test_tables_have_short_names_unless_two_would_be_the_same(xray):
    binary, log = xray
    names = {line.split("  ")[-1] for line in run("account", log, "--instr-map", binary).out.splitlines()}
    assert names >= {"db::Column::fill", "db::hash(int)", "db::hash(char const*)", "helper #2"}


def test_a_custom_event_that_is_text_shows_as_text(tmp_path):
    output(peer("clang++-19"), "-fxray-instrument", PROGRAMS / "custom.cpp", cwd=tmp_path)
    output(tmp_path / "a.out", env={**os.environ, "XRAY_OPTIONS": f"xray_logfile_base={tmp_path}/log."})
    log = next(tmp_path.glob("log.*"))

    printed = run(log, "--event", "custom").out
    assert '{ data = "query=3" }' in printed and "{ data = { ff 01 } }" in printed
    for wanted in ("query=*", b"query=3".hex()):
        assert [event["fields"] for event in events(log, "--where", f'data == "{wanted}"')] == [
            {"data": b"query=3".hex()}
        ]
    run("convert", log, "--to", "chrome", "-o", tmp_path / "chrome")
    assert '"args":{"data":"query=3"}' in (tmp_path / "chrome").read_text()


def folded(*arguments):
    return {
        stack: int(value)
        for stack, value in (line.rsplit(" ", 1) for line in run("stacks", *arguments).out.splitlines())
    }


def schema_file(variable, default=""):
    path = Path(os.environ.get(variable, default))
    if not path.is_file():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{variable} names no file")
    return path


def test_pprof_is_read_back_with_its_own_definition(xray, tmp_path):
    definition = schema_file("PPROF_PROTO", "/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")
    output(peer("protoc"), f"-I{definition.parent}", f"-o{tmp_path}/set", definition)
    files = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    binary, log = xray
    run("convert", log, "--instr-map", binary, "--to", "pprof", "-o", tmp_path / "profile")
    profile = message_factory.GetMessages(files)["perftools.profiles.Profile"]
    profile = profile.FromString(gzip.decompress((tmp_path / "profile").read_bytes()))

    text = profile.string_table
    functions = {function.id: function for function in profile.function}
    at = {location.id: functions[location.line[0].function_id] for location in profile.location}
    stacks = {
        ";".join(text[at[id].name] for id in reversed(sample.location_id)): sample.value for sample in profile.sample
    }
    assert [(text[kind.type], text[kind.unit]) for kind in profile.sample_type] == [
        ("calls", "count"),
        ("time", "nanoseconds"),
    ]
    assert {stack: values[1] for stack, values in stacks.items()} == folded(log, "--instr-map", binary)
    assert stacks["main;db::handle(int);db::hash(char const*)"][0] == 5
    assert source_of("int main") in {f"{text[function.filename]}:{function.start_line}" for function in at.values()}


def test_speedscope_passes_its_schema(xray, tmp_path):
    schema = json.loads(schema_file("SPEEDSCOPE_SCHEMA").read_text())
    binary, log = xray
    run("convert", log, ROOT / "examples/shop", "--instr-map", binary, "--to", "speedscope", "-o", tmp_path / "profile")
    written = json.loads((tmp_path / "profile").read_text())
    jsonschema.validate(written, schema)
    stacks = {
        ";".join([profile["name"], *(written["shared"]["frames"][frame]["name"] for frame in stack)]): weight
        for profile in written["profiles"]
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
    }
    by_thread = folded(log, ROOT / "examples/shop", "--instr-map", binary, "--group-by", "thread")
    assert stacks == {stack: time for stack, time in by_thread.items() if time} and len(written["profiles"]) > 2


def test_the_gate_fails_on_growth_alone(tmp_path):
    def runs(name, duration, span="work"):
        with Trace(tmp_path / name, Domain.UST, "host", cpus=1) as trace:
            begin, end = (trace.declare(f"{span}_{half}") for half in ("begin", "end"))
            for start in range(0, 500_000, 100_000):
                trace.streams[0].write(begin, start, (1, 1, b"app"))
                trace.streams[0].write(end, start + duration, (1, 1, b"app"))
        return tmp_path / name

    old, new = runs("old", 10_000), runs("new", 12_000)
    failed = run("account", new, "--baseline", old, "--fail-over", "max=50%", "--fail-over", "median=10%", status=[4])
    assert failed.err == "regression: `work`: median grew from 10.0 µs to 12.0 µs, by 20.0%; the limit is 10%\n"
    assert run("account", old, "--baseline", new, "--fail-over", "median=10%").err == ""
    for floor in (["--min-count", "6"], ["--min-duration", "13us"]):
        assert "no failure" in run("account", new, "--baseline", old, "--fail-over", "median=10%", *floor).err
    unlike = runs("unlike", 10_000, "other")
    assert "no span in common" in run("account", new, "--baseline", unlike, "--fail-over", "median=10%", status=[1]).err
