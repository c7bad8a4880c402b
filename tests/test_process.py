"""The Python package in a process that forks, ends, or gets a signal."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time

import make_shapes
import pytest

EVENTS = 150_000


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A trace that is longer than any reader reads ahead. As an archive, it has temporary files too."""
    folder = tmp_path_factory.mktemp("process")
    make_shapes.write(folder / "trace", 2, 3, 16, EVENTS)
    return shutil.make_archive(folder / "packed", "tar", folder / "trace")


def start(arguments, temporary):
    environment = {**os.environ, "TMPDIR": str(temporary)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **pipes)


def start_program(program, archive, temporary):
    opening = "import os, signal, sys, threading, time, tracemill\ntrace = tracemill.open(sys.argv[1], threads=2)\n"
    return start(["-W", "ignore::DeprecationWarning", "-c", opening + textwrap.dedent(program), archive], temporary)


def finish(process, temporary, status=0):
    """The words that a process printed, which must have said nothing else and left nothing behind."""
    try:
        out, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, err, list(temporary.iterdir())) == (status, "", [])
    return out.split()


def test_an_iterator_goes_on_in_a_forked_child_and_in_its_parent(archive, tmp_path):
    program = """
        times = [event.ts for event in trace]
        events, unused = iter(trace), iter(trace)
        first = [next(events).ts for _ in range(5000)]
        next(unused)
        if child := os.fork():
            print(os.waitpid(child, 0)[1])
        print(first + [event.ts for event in events] == times, len(list(trace)), flush=True)
    """
    whole = ["True", str(EVENTS)]
    assert finish(start_program(program, archive, tmp_path), tmp_path) == [*whole, "0", *whole]


def test_a_stream_that_crosses_a_fork_is_an_error(archive, tmp_path):
    program = """
        import pyarrow
        batches = pyarrow.RecordBatchReader.from_stream(trace.table("events"))
        rows = len(batches.read_next_batch())
        if child := os.fork():
            print(os.waitpid(child, 0)[1], rows + len(batches.read_all()))
        else:
            try:
                batches.read_all()
            except pyarrow.ArrowException as error:
                print("forked" in str(error), flush=True)
    """
    assert finish(start_program(program, archive, tmp_path), tmp_path) == ["True", "0", str(EVENTS)]


def test_the_interpreter_ends_quietly_while_threads_read(archive, tmp_path):
    program = """
        def read():
            while True:
                next(iter(trace))
                trace.info()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        for _ in range(3):
            threading.Thread(target=read, daemon=True).start()
        # This gives the threads time to come back while the interpreter is finalizing.
        sys.modules["slow"] = Slow()
        time.sleep(0.2)
        print("done")
    """
    assert finish(start_program(program, archive, tmp_path), tmp_path) == ["done"]


def test_an_interrupt_is_a_keyboard_interrupt_and_loses_no_event(archive, tmp_path):
    program = """
        import operator
        events, times, interrupts = iter(trace), [], 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(10):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                # No Python code runs in here, so the interrupt comes from within the iterator.
                times.extend(map(operator.attrgetter("ts"), events))
                signal.pause()
            except KeyboardInterrupt:
                interrupts += 1
        print(interrupts, times + [event.ts for event in events] == [event.ts for event in trace])
    """
    assert finish(start_program(program, archive, tmp_path), tmp_path) == ["10", "True"]


def test_an_interrupted_table_is_a_keyboard_interrupt_and_never_a_short_table(archive, tmp_path):
    program = """
        import pyarrow
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for read in (lambda batches: [batch for batch in batches], pyarrow.RecordBatchReader.read_all):
            batches = pyarrow.RecordBatchReader.from_stream(trace.table("events"))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                print(len(read(batches)))
            except KeyboardInterrupt as interrupt:
                print(interrupt.__context__)
        try:
            batches.read_all()
        except pyarrow.ArrowException as error:
            print("interrupted" in str(error))
    """
    assert finish(start_program(program, archive, tmp_path), tmp_path) == ["None", "None", "True"]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_ends_a_program_without_its_temporary_files(number, archive, tmp_path):
    process = start_program("print(flush=True)\nwhile True: list(trace)", archive, tmp_path)
    process.stdout.readline()
    assert list(tmp_path.iterdir())
    process.send_signal(number)
    finish(process, tmp_path, status=-number)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_query_leaves_no_temporary_files(number, archive, tmp_path):
    query = "select sum(hash(a.ts, b.ts)) from events a, events b"
    process = start(["-m", "tracemill", "sql", query, archive], tmp_path)
    while process.poll() is None and not list(tmp_path.glob("*/*/*/metadata")):
        time.sleep(0.01)
    process.send_signal(number)
    finish(process, tmp_path, status=130)
