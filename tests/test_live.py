import contextlib
import queue
import random
import resource
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time

import lttng
import make_shapes
import pytest
import tracemill
import traces
from conftest import BINARY, SHOP, TICKS, events, peer, run, summary


@contextlib.contextmanager
def collector(scheme, folder, *more):
    command = [BINARY, "collect", "--listen", f"{scheme}://:0", "-o", folder, *more]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        process.url = process.stderr.readline().split()[-1]
        process.address = ("127.0.0.1", int(process.url.rsplit(":", 1)[1]))
        assert process.url.startswith(f"{scheme}://127.0.0.1:")
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.said = process.stderr.read()
    assert process.returncode == 0


@contextlib.contextmanager
def following(*arguments):
    """Gives a function that waits for the next line."""
    with subprocess.Popen([BINARY, *arguments], stdout=subprocess.PIPE, text=True) as process:
        lines = queue.Queue()
        reader = threading.Thread(target=lambda: [lines.put(line) for line in process.stdout])
        reader.start()
        try:
            yield lambda: lines.get(timeout=20)
        finally:
            process.send_signal(signal.SIGINT)
            reader.join()
    assert process.returncode == 0 and lines.empty()


def test_a_ring_survives_kill_at_any_moment(tmp_path):
    rng, ring = random.Random(1), tmp_path / "ring"
    for attempt in range(200):
        with subprocess.Popen([TICKS, "ring", ring, "1", str(2**32 - 1)], stdout=subprocess.PIPE) as process:
            first = process.stdout.readline()
            time.sleep(rng.random() / 100)
            process.kill()
            committed = int((first + process.stdout.read()).split()[-1])
        ticks = [(event["seq"], event["value"]) for event in tracemill.open(ring, strict=True)]
        last = ticks[-1][0]
        assert last >= committed and ticks == [(n, -7 * n) for n in range(last + 1 - len(ticks), last + 1)], attempt
        assert len(ticks) >= min(last + 1, 7 * ((8192 - 72) // 21))
        shutil.rmtree(ring)


@pytest.mark.parametrize("mode", ["block", "drop"])
def test_every_event_is_recorded_or_counted(mode, tmp_path):
    dropped = int(subprocess.check_output([TICKS, mode, tmp_path, "2", "300000"]).split()[1])
    report = summary("check", "--strict", tmp_path)
    assert (report["events"], report["lost_events"]) == (600_000 - dropped, dropped) and (dropped > 0) == (
        mode == "drop"
    )
    text = subprocess.run([peer("babeltrace2"), tmp_path], capture_output=True, check=True).stdout
    assert text == run(tmp_path).stdout


def test_a_dead_collector_or_a_full_disk_does_not_stop_the_program(tmp_path):
    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert (
        subprocess.check_output([TICKS, "block", f"tcp://:{lttng.free_port()}", "1", "500000"]).split()[1] == b"500000"
    )
    dropped = int(subprocess.check_output([TICKS, "block", tmp_path, "1", "500000"], preexec_fn=fill).split()[1])
    assert 0 < dropped == 500_000 - summary("check", tmp_path)["events"]


def test_a_hundred_senders_beside_noise_and_a_stalled_one(tmp_path):
    heph = traces.make("heph", tmp_path).path
    with collector("tcp", tmp_path / "in") as server, socket.create_connection(server.address) as stalled:
        stalled.sendall(b"TMW1")
        for noise in (b"GET / HTTP/1.1\r\n\r\n", struct.pack(">II", 0xC1FC1FB7, 2**31)):
            with socket.create_connection(server.address) as link:
                link.sendall(noise)
        senders = [subprocess.Popen([BINARY, "send", [SHOP, heph][n % 2], "--to", server.url]) for n in range(100)]
        senders.append(subprocess.Popen([TICKS, "block", server.url, "2", "5000"], stdout=subprocess.DEVNULL))
        assert [sender.wait() for sender in senders] == [0] * 101
    assert "2 pieces of noise" in server.said
    assert summary("check", tmp_path / "in")["events"] == 50 * (len(events(SHOP)) + 20) + 10_000
    assert run(SHOP).out in {run(path).out for path in (tmp_path / "in").iterdir()}


def test_the_quota_leaves_a_trace_that_opens(tmp_path):
    make_shapes.write(tmp_path / "big", 1, 1, 16, 100_000)
    with collector("tcp", tmp_path / "in", "--quota", "2M") as server:
        run("send", tmp_path / "big", "--to", server.url, status=[1])
    assert "quota" in server.said and 0 < summary("check", tmp_path / "in")["events"] < 100_000


@pytest.mark.parametrize("form", ["ctf", "heph"])
def test_udp_through_a_relay_that_drops_repeats_and_reorders(form, tmp_path):
    source, rng, datagrams = tmp_path / "source", random.Random(2), []
    if form == "ctf":
        make_shapes.write(source, 1, 3, 16, 8000)
    else:
        traces.heph_file(source, [traces.heph_span("a", n, n + 1, n) for n in range(400)])
    with socket.socket(type=socket.SOCK_DGRAM) as relay, collector("udp", tmp_path / "in") as server:
        relay.bind(("127.0.0.1", 0))
        relay.settimeout(0.5)
        sender = subprocess.Popen(
            [BINARY, "send", source, "--rate", "300K", "--to", f"udp://:{relay.getsockname()[1]}"]
        )
        while sender.poll() is None or datagrams[-1:] != [None]:
            try:
                datagrams.append(relay.recv(70_000))
            except TimeoutError:
                datagrams.append(None)
        # The collector is late, so it misses the first metadata.
        kept = [
            (n + rng.uniform(0, 9), d)
            for n, d in enumerate(datagrams[5:])
            for _ in range(rng.choice([0, 1, 1, 2]))
            if d
        ]
        for _, datagram in [(0, b"noise"), *sorted(kept)]:
            relay.sendto(datagram, server.address)
            time.sleep(0.001)
    sent, got = [e["ts"] for e in events(source)], [e["ts"] for e in events(tmp_path / "in")]
    lost = summary("check", tmp_path / "in")["lost_events"]
    assert got == sorted(set(got)) and lost > 0 and len(got) + lost == len(sent)
    assert f"lost {lost:,} events" in server.said


@pytest.mark.parametrize("name", traces.MAKERS)
def test_follow_shows_a_trace_that_grows_by_any_pieces(name, tmp_path):
    sample = traces.make(name, tmp_path)
    want, middle = run(sample.path).out, sample.units[2][1]
    sample.save(sample.data[: middle + 5])
    with following("--follow", sample.path) as next_line, sample.file.open("ab", buffering=0) as file:
        got = [next_line() for end in sample.ends if end <= middle]
        for at in range(middle + 5, len(sample.data), 151):
            file.write(sample.data[at : at + 151])
            time.sleep(0.03)
        assert "".join(got + [next_line() for end in sample.ends if end > middle]) == want


def test_follow_takes_new_streams_and_appended_metadata(tmp_path):
    sample = traces.make("ctf1-endless", tmp_path)
    with following("--follow", sample.path) as next_line:
        assert len([next_line() for _ in sample.ends]) == 60
        (sample.path / "second").write_bytes(struct.pack("<QBI", 4 * 10**9, 18, 7))
        time.sleep(0.3)
        with (sample.path / "metadata").open("a") as metadata:
            metadata.write("event { name = late; id = 18; fields := struct { uint32_t n; }; };")
        assert next_line().endswith("late: { n = 7 }\n")


def live_session(daemons):
    """Starts a relay and a session with five events, and gives its URL."""
    control, data, live = (f"127.0.0.1:{lttng.free_port()}" for _ in range(3))
    ports = ["-C", f"tcp://{control}", "-D", f"tcp://{data}", "-L", f"tcp://{live}"]
    daemons.start("lttng-relayd", *ports, "-o", str(daemons.home / "disk"))
    daemons.control("create", "s", "--live=100000", f"--ctrl-url=tcp://{control}", f"--data-url=tcp://{data}")
    daemons.control("enable-event", "--userspace", "bench:tick")
    daemons.control("start")
    daemons.ticks(1, 5)
    return run("-i", "lttng-live", f"net://{live}").out.split()[0]


def test_an_lttng_live_session_prints_as_its_trace_on_disk():
    peer("lttng-relayd")
    with lttng.daemons() as daemons:
        url = live_session(daemons)
        with subprocess.Popen([BINARY, url], stdout=subprocess.PIPE, text=True) as viewer:
            first = viewer.stdout.readline()
            daemons.ticks(2, 200, 3000)
            daemons.control("destroy")
            text = first + viewer.stdout.read()
        assert viewer.returncode == 0 and text.count("\n") == 405 and text == run(daemons.home / "disk").out


def test_lttng_clear_is_no_loss():
    peer("lttng-relayd")
    with lttng.daemons() as daemons:
        url = live_session(daemons)
        with subprocess.Popen([BINARY, url], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as viewer:
            viewer.stdout.readline()
            daemons.ticks(1, 7)
            daemons.control("clear")
            daemons.ticks(1, 11)
            daemons.control("destroy")
            viewer.stdout.read()
            assert "lost" not in viewer.stderr.read()
        report = summary("check", daemons.home / "disk")
        assert (viewer.returncode, report["events"], report["lost_events"], report["lost_packets"]) == (0, 11, 0, 0)
