"""Live input: a pseudo-terminal stands for a serial device."""

import contextlib
import json
import os
import select
import signal
import struct
import subprocess
import termios
import time

import pytest
import traces
from conftest import BINARY, events, peer, run

METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
trace { major = 1; minor = 8; byte_order = le; };
stream { event.header := struct { u32 timestamp; u8 id; }; };
event { name = give; id = 0x21; fields := struct { u32 n; }; };
"""
# A terminal that is not raw changes these bytes, or acts on them.
NUMBERS = [3, 4, 10, 13, 17, 19, 26, 127, 255, 256]


def event(index):
    return struct.pack("<IBI", 5_000_000 + 1000 * index, 0x21, NUMBERS[index])


@contextlib.contextmanager
def device(way, folder, *arguments):
    """Gives the running command, with `send`. INPUT among the arguments is the path of the device."""
    (folder / "metadata").write_text(METADATA)
    if way == "pty":
        writer, reader = os.openpty()
        path = os.ttyname(reader)
    elif way == "fifo":
        os.mkfifo(path := folder / "fifo")
        reader = writer = os.open(path, os.O_RDWR)
    else:
        (reader, writer), path = os.pipe(), "-"
    command = [BINARY, *(path if word == "INPUT" else word for word in arguments), "--metadata", folder / "metadata"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": reader if way == "stdin" else None}
    (folder / "tmp").mkdir()
    with subprocess.Popen(command, bufsize=0, env={**os.environ, "TMPDIR": str(folder / "tmp")}, **pipes) as process:
        try:
            while not any((folder / "tmp").iterdir()) or way == "pty" and termios.tcgetattr(reader)[3] & termios.ICANON:
                assert process.poll() is None
                time.sleep(0.01)
            process.send = lambda data: os.write(writer, data)
            yield process
            process.send_signal(signal.SIGINT)
            process.rest, process.said = (text.decode() for text in process.communicate(timeout=20))
        finally:
            process.kill()
    assert process.returncode == 0, process.said
    assert not any((folder / "tmp").iterdir()) and (way != "pty" or termios.tcgetattr(reader)[3] & termios.ICANON)
    for descriptor in {reader, writer}:
        os.close(descriptor)


def next_event(process):
    assert select.select([process.stdout], [], [], 20)[0], "nothing is printed"
    return json.loads(process.stdout.readline())


@pytest.mark.parametrize("way", ["pty", "fifo", "stdin"])
def test_each_event_is_printed_before_the_next_is_sent(way, tmp_path):
    with device(way, tmp_path, "INPUT", "--format=jsonl") as process:
        for index in range(8):
            process.send(event(index))
            assert next_event(process)["fields"] == {"n": NUMBERS[index]}
        process.send(event(8) + event(9)[:4])
        time.sleep(0.01)
    assert json.loads(process.rest)["fields"] == {"n": NUMBERS[8]} and "last 4 bytes" in process.said


def test_a_stream_is_joined_in_the_middle(tmp_path):
    with device("pty", tmp_path, "INPUT", "--format=jsonl", "--baud=115200") as process:
        process.send(b"".join(map(event, range(4)))[2:])
        assert [next_event(process)["fields"]["n"] for _ in range(3)] == NUMBERS[1:4]
    assert "first 7 bytes" in process.said and not process.rest


def test_an_interrupt_ends_the_input_of_any_command(tmp_path):
    with device("pty", tmp_path, "stats", "--json", "INPUT") as process:
        process.send(b"".join(map(event, range(10)))[2:-2])
        time.sleep(0.1)
    assert json.loads(process.rest)["events"] == 8


def test_collect_stores_a_trace_that_babeltrace_reads(tmp_path):
    with device("pty", tmp_path, "collect", "--from", "INPUT", "-o", tmp_path / "in") as process:
        process.send(b"".join(map(event, range(10)))[2:-2])
        time.sleep(0.1)
    assert [event["fields"]["n"] for event in events("--strict", tmp_path / "in")] == NUMBERS[1:9]
    assert subprocess.check_output([peer("babeltrace2"), tmp_path / "in"]) == run(tmp_path / "in").stdout


def test_heph_is_printed_as_it_comes_and_a_cut_at_its_end_is_damage(tmp_path):
    sample = traces.make("heph", tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, "-", "--format=jsonl"], bufsize=0, **pipes) as process:
        process.stdin.write(sample.data[: sample.ends[0]])
        first = next_event(process)
        rest, said = process.communicate(bytes(sample.data[sample.ends[0] : -3]), timeout=20)
    assert first["ts"] == events(sample.path)[0]["ts"] and len(rest.splitlines()) == len(sample.ends) - 2
    assert process.returncode == 3 and b"ends inside" in said
