"""Write the viewer's kernel input, a simulated host with 10,000 threads, and print its truth as JSON.

It is make_kernel.py's server with 1,000 services. One round of 8.6 s, just over 10 million events, is simulated, and a
longer trace repeats it. The same arguments always give the same bytes.

A round ends as it begins, so that no repeat contradicts the one before it: the CPUs are idle, each worker is in
`recvmsg`, each helper in `read`, and every other thread in `clock_nanosleep`. Fields are repeated as they are, so the
ids of requests and the times that timers name are those of the first round. Each round has a state dump.
"""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path

from lttng_writer import BOOT_TIME, SHORT_TIME_MASK, repeat_stream
from make_kernel import MS, REQUEST_SIZE, TRACE_BEGIN, US, Program, Server, Service, State, Thread

SERVICES = 1_000
# Events have only the low bits of their times, which are the same a round later.
ROUND = 2 * (SHORT_TIME_MASK + 1)
ROUND_END = TRACE_BEGIN + ROUND
REQUESTS_IN_ROUND = 207_000
LEAST_EVENTS = 10_000_000

# What begins by these times is done by the end of the round.
LAST_REQUEST = ROUND_END - 6 * MS
LAST_FLUSH = ROUND_END - 15 * MS

REQUESTS_PER_FLUSH = 100
LONGEST_FLUSH_INTERVAL = 4_000 * MS
INTERVAL_SPREAD = 0.95


class Load(Enum):
    """How the requests are spread over the services."""

    # The Nth service gets 1/N of what the first gets.
    ZIPF = "zipf"
    # No thread is quiet for long or busy for long, which is the worst case for an index.
    EVEN = "even"

    def shares(self) -> list[float]:
        weights = [1 / rank if self is Load.ZIPF else 1 for rank in range(1, SERVICES + 1)]
        total = sum(weights)
        return [weight / total for weight in weights]


@dataclass
class Truth:
    """`threads` are those of the services. `begin` and `end` are the packets' range, in nanoseconds since the epoch."""

    events: int
    requests: int
    threads: int
    begin: int
    end: int


class PacedService(Service):
    """A service whose requests come at a set rate. Its threads begin and end the round in their usual waits."""

    # This keeps the CPUs as busy as those of make_kernel.py's server, which has more requests.
    COMPUTING = 21 * US

    def __init__(self, server: Server, pid: int, name: str, share: float) -> None:
        request_interval = int(ROUND / (share * REQUESTS_IN_ROUND))
        self.worker_interval = self.WORKERS * request_interval
        self.flush_interval = min(REQUESTS_PER_FLUSH * request_interval, LONGEST_FLUSH_INTERVAL)
        super().__init__(server, pid, name)

    def start_main(self, main: Thread) -> None:
        def life() -> Program:
            main.emit(main.events.nanosleep.exit, 0, 0)
            yield 500
            while True:
                yield from self.flush(main)
                due = self.machine.now + main.about(self.flush_interval, INTERVAL_SPREAD)
                yield from main.sleep_until(due if due <= LAST_FLUSH else first + ROUND)

        first = self.first_time(self.flush_interval)
        main.program = life()
        main.cpu.interrupt_at(first, main.cpu.timer_interrupt(main))

    def start_helper(self, helper: Thread) -> None:
        def life() -> Program:
            yield from helper.finish_read_pipe(self.questions.queue)
            yield from self.answer(helper)
            yield from self.answer_all(helper)

        helper.program = life()
        self.questions.queue.waiters.append(helper)

    def start_worker(self, worker: Thread, number: int, socket: int) -> None:
        def life() -> Program:
            worker.emit(worker.events.recvmsg.exit, REQUEST_SIZE, worker.buffer)
            yield 500
            due = first
            while True:
                yield from self.serve(worker, number, socket)
                due += worker.about(self.worker_interval, INTERVAL_SPREAD)
                arrival = max(due, self.machine.now + 20 * US)
                if arrival > LAST_REQUEST:
                    arrival = first + ROUND
                yield from worker.recvmsg(socket, REQUEST_SIZE, wait=arrival - self.machine.now)

        first = self.first_time(self.worker_interval)
        worker.program = life()
        worker.cpu.interrupt_at(first, worker.cpu.network_interrupt(worker))

    def first_time(self, interval: int) -> int:
        """When something that has long recurred at about `interval` first happens in the round."""
        time = TRACE_BEGIN - 20 * interval
        while time < TRACE_BEGIN:
            time += self.machine.about(interval, INTERVAL_SPREAD)
        return time


class Crowd(Server):
    def __init__(self, folder: Path, load: Load) -> None:
        self.load = load
        super().__init__(folder)
        self.machine.daemon.program = self.dump_and_sleep(self.machine.daemon)

    def add_services(self) -> None:
        for number, share in enumerate(self.load.shares()):
            PacedService(self, pid=1000 + 20 * number, name=f"svc{number}", share=share)

    def dump_and_sleep(self, daemon: Thread) -> Program:
        daemon.emit(daemon.events.nanosleep.exit, 0, 0)
        yield daemon.about(3 * US)
        yield from self.machine.dump_state(daemon)
        yield daemon.about(3 * US)
        yield from daemon.sleep_until(ROUND_END)


def write(folder: Path, load: Load, rounds: int = 1) -> Truth:
    """Write folder/kernel and folder/ust."""
    return repeat(folder, simulate(folder, load), rounds)


def simulate(folder: Path, load: Load) -> Truth:
    crowd = Crowd(folder, load)
    machine = crowd.machine
    # The last step may pass this time, and must still be within the round.
    machine.run(until=ROUND_END - 100 * US)

    streams = machine.kernel.streams + machine.ust.streams
    threads = [thread for thread in machine.threads if thread is not machine.daemon]
    assert machine.written >= LEAST_EVENTS, f"the round has only {machine.written} events"
    assert all(thread.cpu_time for thread in threads), "a thread has never run"
    assert all(thread.state is State.BLOCKED for thread in threads), "a thread is busy at the end of the round"
    assert next(crowd.request_ids) == crowd.truth.requests + 1, "a request is open at the end of the round"
    assert not any(stream.has_long_header for stream in streams), "an event has a time that a repeat would not shift"
    end = max(stream.last_time for stream in streams)
    return Truth(machine.written, crowd.truth.requests, len(threads), BOOT_TIME + TRACE_BEGIN, BOOT_TIME + end)


def repeat(folder: Path, one: Truth, rounds: int) -> Truth:
    """Lengthen a trace of one round."""
    for stream in sorted(folder.glob("*/channel0_*")):
        repeat_stream(stream, rounds, ROUND)
    return Truth(rounds * one.events, rounds * one.requests, one.threads, one.begin, one.end + (rounds - 1) * ROUND)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--load", choices=[load.value for load in Load], default=Load.ZIPF.value)
    options = parser.parse_args()
    print(json.dumps(asdict(write(options.folder, Load(options.load), options.rounds))))


if __name__ == "__main__":
    main()
