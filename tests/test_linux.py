"""perf.data and trace.dat against perf, trace-cmd and babeltrace2."""

import json
import os
import re
import subprocess
from pathlib import Path

import make_linux
import pytest
from conftest import ROOT, events, peer, run, summary

# Real recordings, where there are any. The variable names a folder with further ones.
FOLDERS = [ROOT.parent / "shared/cases", *map(Path, os.environ.get("TRACEMILL_RECORDINGS", "").split())]
REPORTED = re.compile(r"-(\d+) +\[(\d+)\] +(\d+)\.(\d{9}): (\w+): *(.*)")


def recordings(pattern):
    return sorted(path for folder in FOLDERS for path in folder.rglob(pattern))


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, errors="replace").stdout


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linux")
    make_linux.make(folder, 30_000)
    packing = ["--file-version", "7", "--compression", "zstd"]
    output(peer("trace-cmd"), "convert", "-i", folder / "trace-6.dat", "-o", folder / "trace-7.dat", *packing)
    return folder


def assert_same(trace, theirs):
    """Events at one time may come in either order. The peers differ from the format on signs and widths."""
    ours = events(trace, timeout=120)
    assert [event["ts"] for event in ours] == [event["ts"] for event in theirs] != []
    for listed in (ours, theirs):
        listed.sort(key=lambda event: (event["ts"], event.get("cpu") or 0, event["name"].split(":")[-1]))
    compared = 0
    for own, other in zip(ours, theirs, strict=True):
        assert own["name"].endswith(other["name"]) and (own.get("cpu"), own["tid"]) == (other["cpu"], other["tid"])
        for name, value in other["fields"].items():
            if isinstance(mine := own["fields"][name], int):
                assert any(value == mine % 2**bits for bits in (32, 64)) or value == mine, (own, name, value)
                compared += 1
    assert compared > 0


def check_perf(trace):
    lines = output(peer("perf"), "script", "-i", trace, "-s", ROOT / "tests/programs/perf_events.py")
    assert_same(trace, [json.loads(line) for line in lines.splitlines() if line.startswith("{")])


def check_trace_dat(trace):
    theirs = []
    for tid, cpu, seconds, nanos, name, rest in REPORTED.findall(output(peer("trace-cmd"), "report", "-Rt", trace)):
        numbers = re.findall(r"(?<!\S)(\w+)=(-?\d+|0x[0-9a-f]+)(?!\S)", rest)
        fields = {key: int(value, 16 if value.startswith("0x") else 10) for key, value in numbers}
        theirs.append({"name": name, "ts": int(seconds + nanos), "cpu": int(cpu), "tid": int(tid), "fields": fields})
    assert_same(trace, theirs)


def test_generated_files_have_the_peers_events(generated):
    check_perf(generated / "perf.data")
    for version in (6, 7):
        check_trace_dat(generated / f"trace-{version}.dat")


@pytest.mark.parametrize("trace", recordings("*.data") + recordings("*.dat"), ids=lambda path: path.parent.name)
def test_a_real_recording_has_the_peers_events(trace):
    (check_perf if trace.suffix == ".data" else check_trace_dat)(trace)


def test_both_formats_give_the_same_thread_times(generated):
    def times(name):
        rows = json.loads(run("threads", "--format=json", generated / name).out)
        return [[row[key] for key in ("tid", "name", "running", "runnable", "blocked")] for row in rows]

    assert times("perf.data") == times("trace-7.dat") and len(times("perf.data")) == make_linux.THREADS


def as_babeltrace_prints(copy):
    """Less the members that CTF needs for the lengths of arrays, which we hide."""
    return re.sub(r"tracemill_length_\w+ = \d+, ", "", output(peer("babeltrace2"), copy))


def test_babeltrace_reads_a_copy_in_ctf(generated, tmp_path):
    for number, trace in enumerate([*generated.iterdir(), *recordings("*.data"), *recordings("*.dat")]):
        copy = tmp_path / str(number)
        assert "--keep-context" in run("convert", trace, "--to=ctf1", "-o", copy).err
        assert len(events(copy)) == summary("check", trace)["events"]
        assert as_babeltrace_prints(copy) == run(copy).out
        run("convert", trace, "--to=ctf1", "-o", copy, "--force", "--keep-context")
        # babeltrace2 2.0 may print an earlier event's string for an empty one.
        ours, theirs = (re.sub(r'build_id = "\w*"', "", text) for text in (run(copy).out, as_babeltrace_prints(copy)))
        assert ours == theirs


def test_perf_data_comes_through_a_pipe(generated):
    assert run("-", input=(generated / "perf.data").read_bytes()).out == run(generated / "perf.data").out
