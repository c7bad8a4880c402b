"""Write the kernel benchmark input, a simulated busy server, and print its truth as JSON.

    make_kernel.py OUTDIR EVENTS

OUTDIR/kernel  the scheduler, system calls, interrupts, block requests and a state dump, with no contexts
OUTDIR/ust     app:request_begin and app:request_end, with the contexts vpid, vtid and procname

The same arguments always give the same bytes. make_crowd.py and examples/make_traces.py use the same `Machine`.

A thread is a generator, a `Program`. It yields either the nanoseconds that it computes for, during which it can be
interrupted and preempted, or a `Routine`: kernel code that runs to its end on that CPU. A routine yields the
nanoseconds between its steps.

Three rules keep the schedule valid. Steps happen in the order of their times over all CPUs, and no two share a time.
A step writes at most one event. A thread joins a list of waiters in the same step that switches it out, so nothing
can wake a thread that still runs.
"""

from __future__ import annotations

import heapq
import itertools
import json
import random
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from enum import Enum, IntEnum
from pathlib import Path
from typing import NamedTuple

from lttng_writer import (
    COMM,
    HEX32,
    HEX64,
    I32,
    I64,
    OCTAL32,
    STRING,
    U16,
    U32,
    U64,
    Domain,
    EventClass,
    FieldType,
    Stream,
    Trace,
    Value,
)

Routine = Iterator[int]
Program = Iterator[int | Routine]

US = 1_000
MS = 1_000_000

# When tracing begins, in nanoseconds since boot.
TRACE_BEGIN = 5_000_000 * MS
TICK = 4 * MS
TIME_SLICE = 3 * MS
# A CPU that computes or idles looks for interrupts and woken threads this often.
POLL = 20 * US
# The time that a CPU takes to leave its idle loop.
IDLE_EXIT = 5 * US

# LTTng subtracts 100 from the kernel's priorities. A lower number runs first.
NORMAL_PRIORITY = 20

DISK_DEVICE = 254 << 20
DISK_IRQ = 27
DISK_IRQ_NAME = b"virtio1-req.0"
NETWORK_IRQ = 25
NETWORK_IRQ_NAME = b"virtio0-input.0"
IRQ_HANDLED = 1
LOCAL_TIMER_VECTOR = 236
NET_RX_SOFTIRQ = 3
SCHED_SOFTIRQ = 7
TICK_FUNCTION = 0xFFFF_FFFF_8114_2A60
WAKEUP_FUNCTION = 0xFFFF_FFFF_8113_07D0

AT_FDCWD = -100
O_RDWR = 2
CLOCK_MONOTONIC = 1
FUTEX_WAIT_PRIVATE = 128
FUTEX_WAKE_PRIVATE = 129

REQUEST_SIZE = 512


class State(Enum):
    RUNNING = "running"
    # From sched_wakeup, or from a preemption, to the switch that runs the thread.
    RUNNABLE = "runnable"
    BLOCKED = "blocked"


class PrevState(IntEnum):
    """Why a thread leaves its CPU, as sched_switch says it."""

    RUNNABLE = 0
    INTERRUPTIBLE = 1
    UNINTERRUPTIBLE = 2


class Transfer(IntEnum):
    """The `rwbs` field of a block request."""

    SYNC_WRITE = 33
    SYNC_READ = 36


@dataclass
class Interval:
    """A thread's time in one state. `cause` is what woke it, or what had the CPU while it waited."""

    state: State
    begin: int
    end: int
    cause: str


@dataclass
class Process:
    pid: int
    files: dict[int, bytes]

    @property
    def file_table_address(self) -> int:
        return 0xFFFF_8881_0400_0000 + 0x2C0 * self.pid

    def add_file(self, name: bytes) -> int:
        """Give a file the lowest free descriptor."""
        fd = 0
        while fd in self.files:
            fd += 1
        self.files[fd] = name
        return fd


@dataclass
class Lock:
    """A mutex that passes straight to its first waiter."""

    address: int
    taken: bool = False
    waiters: deque[Thread] = field(default_factory=deque)


@dataclass
class Queue:
    """Numbers on their way between threads: a pipe, or shared memory with a futex."""

    items: deque[int] = field(default_factory=deque)
    waiters: deque[Thread] = field(default_factory=deque)


class Interrupt(NamedTuple):
    due: int
    # Orders interrupts that are due at the same time.
    serial: int
    handler: Routine


class Syscall(NamedTuple):
    entry: EventClass
    exit: EventClass


class KernelEvents:
    """The kernel's event classes, with the names and fields of lttng-modules 2.13 on x86-64."""

    def __init__(self, trace: Trace) -> None:
        declare = trace.declare

        def syscall(name: str, arguments: dict[str, FieldType], **results: FieldType) -> Syscall:
            entry = declare(f"syscall_entry_{name}", **arguments)
            return Syscall(entry, declare(f"syscall_exit_{name}", ret=I64, **results))

        self.switch = declare(
            "sched_switch",
            prev_comm=COMM,
            prev_tid=I32,
            prev_prio=I32,
            prev_state=I64,
            next_comm=COMM,
            next_tid=I32,
            next_prio=I32,
        )
        self.waking = declare("sched_waking", comm=COMM, tid=I32, prio=I32, target_cpu=I32)
        self.wakeup = declare("sched_wakeup", comm=COMM, tid=I32, prio=I32, target_cpu=I32)
        self.migrate = declare("sched_migrate_task", comm=COMM, tid=I32, prio=I32, orig_cpu=I32, dest_cpu=I32)

        self.irq_entry = declare("irq_handler_entry", irq=I32, name=STRING)
        self.irq_exit = declare("irq_handler_exit", irq=I32, ret=I32)
        self.softirq_raise = declare("irq_softirq_raise", vec=U32)
        self.softirq_entry = declare("irq_softirq_entry", vec=U32)
        self.softirq_exit = declare("irq_softirq_exit", vec=U32)
        self.local_timer_entry = declare("x86_irq_vectors_local_timer_entry", vector=I32)
        self.local_timer_exit = declare("x86_irq_vectors_local_timer_exit", vector=I32)
        self.hrtimer_start = declare(
            "timer_hrtimer_start", hrtimer=HEX64, function=HEX64, expires=I64, softexpires=I64, mode=U32
        )
        self.hrtimer_entry = declare("timer_hrtimer_expire_entry", hrtimer=HEX64, now=I64, function=HEX64)
        self.hrtimer_exit = declare("timer_hrtimer_expire_exit", hrtimer=HEX64)

        self.block_issue = declare(
            "block_rq_issue", dev=U32, sector=U64, nr_sector=U32, bytes=U32, tid=I32, rwbs=U32, comm=COMM
        )
        self.block_complete = declare("block_rq_complete", dev=U32, sector=U64, nr_sector=U32, error=I32, rwbs=U32)

        self.dump_start = declare("lttng_statedump_start")
        self.dump_thread = declare(
            "lttng_statedump_process_state",
            tid=I32,
            pid=I32,
            ppid=I32,
            name=COMM,
            type=I32,
            mode=I32,
            submode=I32,
            status=I32,
            cpu=U32,
            file_table_address=HEX64,
        )
        self.dump_file = declare(
            "lttng_statedump_file_descriptor",
            file_table_address=HEX64,
            fd=I32,
            flags=OCTAL32,
            fmode=HEX32,
            filename=STRING,
        )
        self.dump_interrupt = declare("lttng_statedump_interrupt", irq=U32, name=STRING, action=STRING, tid=I32)
        self.dump_disk = declare("lttng_statedump_block_device", dev=U32, diskname=STRING)
        self.dump_end = declare("lttng_statedump_end")

        self.read = syscall("read", dict(fd=U32, count=U64), buf=U64)
        self.write = syscall("write", dict(fd=U32, buf=U64, count=U64))
        self.pread = syscall("pread64", dict(fd=U32, count=U64, pos=I64), buf=U64)
        self.lseek = syscall("lseek", dict(fd=U32, offset=I64, whence=U32))
        self.openat = syscall("openat", dict(dfd=I32, filename=STRING, flags=I32, mode=U16))
        self.close = syscall("close", dict(fd=U32))
        self.fsync = syscall("fsync", dict(fd=U32))
        self.recvmsg = syscall("recvmsg", dict(fd=I32, msg=U64, flags=U32), msg=U64)
        self.sendmsg = syscall("sendmsg", dict(fd=I32, msg=U64, flags=U32))
        self.futex = syscall(
            "futex", dict(uaddr=U64, op=I32, val=U32, utime=U64, uaddr2=U64, val3=U32), uaddr=U64, uaddr2=U64
        )
        self.nanosleep = syscall("clock_nanosleep", dict(which_clock=I32, flags=I32, rqtp=U64), rmtp=U64)


class Machine:
    """A host with one disk and one network card, which writes folder/kernel and folder/ust as it runs."""

    def __init__(self, folder: Path, hostname: str, cpus: int, seed: int, keep_history: bool = False) -> None:
        self.kernel = Trace(folder / "kernel", Domain.KERNEL, hostname, cpus, TRACE_BEGIN)
        self.ust = Trace(folder / "ust", Domain.UST, hostname, cpus, TRACE_BEGIN)
        self.events = KernelEvents(self.kernel)
        self.random = random.Random(seed)
        self.keep_history = keep_history
        self.now = TRACE_BEGIN
        self.written = 0
        self.serials = itertools.count()
        self.processes: list[Process] = []
        self.threads: list[Thread] = []
        self.cpus = [Cpu(self, number) for number in range(cpus)]
        self.daemon = self.add_thread(self.add_process(412), 412, "lttng-sessiond", self.cpus[0])
        self.daemon.start(self.dump_state(self.daemon), TRACE_BEGIN)

    def add_process(self, pid: int) -> Process:
        process = Process(pid, dict.fromkeys(range(3), b"/dev/null"))
        self.processes.append(process)
        return process

    def add_thread(
        self, process: Process, tid: int, name: str, pinned_to: Cpu | None = None, priority: int = NORMAL_PRIORITY
    ) -> Thread:
        cpu = pinned_to or self.random.choice(self.cpus)
        thread = Thread(self, process, tid, name, cpu, pinned=pinned_to is not None, priority=priority)
        self.threads.append(thread)
        return thread

    def about(self, nanoseconds: int, spread: float = 0.3) -> int:
        """A duration that differs from `nanoseconds` by at most the fraction `spread`."""
        return int(nanoseconds * (1 - spread + 2 * spread * self.random.random()))

    def run(self, events: int = sys.maxsize, until: int = sys.maxsize) -> None:
        """Run until that many events are written or that time has come, and close the traces."""
        steps = [cpu.steps() for cpu in self.cpus]
        next_steps = [(self.now, cpu.number) for cpu in self.cpus]
        with self.kernel, self.ust:
            while self.written < events and self.now < until:
                due, number = next_steps[0]
                self.now = due if due > self.now else self.now + 1
                delay = next(steps[number])
                heapq.heapreplace(next_steps, (self.now + delay, number))

    def dump_state(self, daemon: Thread) -> Program:
        events = self.events
        user_thread = 0
        unknown_mode = 5
        submode = 0
        waiting_for_cpu = 2
        waiting = 5
        parent = 1
        read_write_mode = 0x1F
        daemon.emit(events.dump_start)
        for thread in self.threads:
            yield self.about(1500)
            process = thread.process
            status = waiting if thread.state is State.BLOCKED else waiting_for_cpu
            identity = (thread.tid, process.pid, parent, thread.comm)
            condition = (user_thread, unknown_mode, submode, status, thread.cpu.number)
            daemon.emit(events.dump_thread, *identity, *condition, process.file_table_address)
        for process in self.processes:
            for fd, name in list(process.files.items()):
                yield self.about(900)
                daemon.emit(events.dump_file, process.file_table_address, fd, O_RDWR, read_write_mode, name)
        for irq, action in ((NETWORK_IRQ, NETWORK_IRQ_NAME), (DISK_IRQ, DISK_IRQ_NAME)):
            yield self.about(900)
            daemon.emit(events.dump_interrupt, irq, b"PCI-MSI", action, 0)
        yield self.about(900)
        daemon.emit(events.dump_disk, DISK_DEVICE, b"vda")
        yield self.about(900)
        daemon.emit(events.dump_end)


class Cpu:
    """A run queue, the interrupts to come, and the routines that run here."""

    def __init__(self, machine: Machine, number: int) -> None:
        self.machine = machine
        self.events = machine.events
        self.number = number
        self.kernel_stream: Stream = machine.kernel.streams[number]
        self.ust_stream: Stream = machine.ust.streams[number]
        self.idle: Thread = Thread(
            machine, Process(0, {}), 0, f"swapper/{number}", self, pinned=True, priority=NORMAL_PRIORITY
        )
        self.current = self.idle
        self.run_queue: list[Thread] = []
        self.must_switch = False
        # A heap. The next tick is always in it.
        self.interrupts: list[Interrupt] = []
        self.interrupt_at(TRACE_BEGIN + TICK, self.tick(TRACE_BEGIN + TICK))

    def steps(self) -> Routine:
        machine = self.machine
        interrupts = self.interrupts
        while True:
            thread = self.current
            if interrupts[0].due <= machine.now:
                yield from heapq.heappop(interrupts).handler
            elif self.must_switch:
                if thread is self.idle:
                    yield machine.about(IDLE_EXIT)
                yield from self.switch(PrevState.RUNNABLE)
            elif thread is self.idle:
                yield machine.about(POLL)
            elif thread.work_left:
                work = min(thread.work_left, POLL)
                thread.work_left -= work
                yield work
            else:
                step = next(thread.program)
                if not isinstance(step, int):
                    yield from step
                elif step <= POLL:
                    yield step
                else:
                    thread.work_left = step - POLL
                    yield POLL

    def emit(self, event: EventClass, *values: Value) -> None:
        self.machine.written += 1
        self.kernel_stream.write(event, self.machine.now, values)

    def interrupt_at(self, due: int, handler: Routine) -> None:
        heapq.heappush(self.interrupts, Interrupt(due, next(self.machine.serials), handler))

    def is_free(self) -> bool:
        return self.current is self.idle and not self.run_queue

    def switch(self, prev_state: PrevState) -> Routine:
        """Give the CPU to the most urgent thread that waits for it, or else to the idle thread."""
        old = self.current
        new = min(self.run_queue, key=lambda thread: thread.priority, default=self.idle)
        self.emit(self.events.switch, old.comm, old.tid, old.priority, prev_state, new.comm, new.tid, new.priority)
        if new is not self.idle:
            self.run_queue.remove(new)
            new.enter(State.RUNNING, cause=old.label)
        if old is not self.idle:
            if prev_state is PrevState.RUNNABLE:
                old.enter(State.RUNNABLE)
                self.run_queue.append(old)
            else:
                old.enter(State.BLOCKED)
        self.current = new
        self.must_switch = False
        yield self.machine.about(1800)

    def wake(self, thread: Thread, waker: str) -> Routine:
        assert thread.state is State.BLOCKED
        self.emit(self.events.waking, thread.comm, thread.tid, thread.priority, thread.cpu.number)
        yield self.machine.about(1200)
        target = thread.choose_cpu()
        if target is not thread.cpu:
            self.emit(self.events.migrate, thread.comm, thread.tid, thread.priority, thread.cpu.number, target.number)
            thread.cpu = target
            yield 700
        self.emit(self.events.wakeup, thread.comm, thread.tid, thread.priority, target.number)
        thread.enter(State.RUNNABLE, cause=waker)
        target.run_queue.append(thread)
        if target.current is target.idle or thread.priority < target.current.priority:
            target.must_switch = True
        yield 600

    def tick(self, due: int) -> Routine:
        """The periodic timer, which ends time slices. An idle CPU sleeps through it."""
        following = due + TICK
        self.interrupt_at(following, self.tick(following))
        if self.current is self.idle:
            return
        events = self.events
        about = self.machine.about
        timer = 0xFFFF_8882_37C2_1000 + 0x8_0000 * self.number
        absolute_mode = 0
        self.emit(events.local_timer_entry, LOCAL_TIMER_VECTOR)
        yield about(600)
        self.emit(events.hrtimer_entry, timer, self.machine.now, TICK_FUNCTION)
        yield about(2000)
        self.emit(events.softirq_raise, SCHED_SOFTIRQ)
        yield about(500)
        self.emit(events.hrtimer_exit, timer)
        yield about(300)
        self.emit(events.hrtimer_start, timer, TICK_FUNCTION, following, following, absolute_mode)
        yield about(700)
        self.emit(events.local_timer_exit, LOCAL_TIMER_VECTOR)
        yield about(300)
        self.emit(events.softirq_entry, SCHED_SOFTIRQ)
        yield about(1500)
        self.emit(events.softirq_exit, SCHED_SOFTIRQ)
        slice_is_over = self.machine.now - self.current.since >= TIME_SLICE
        if slice_is_over and any(thread.priority <= self.current.priority for thread in self.run_queue):
            self.must_switch = True
        yield about(400)

    def timer_interrupt(self, sleeper: Thread) -> Routine:
        self.emit(self.events.local_timer_entry, LOCAL_TIMER_VECTOR)
        yield self.machine.about(600)
        self.emit(self.events.hrtimer_entry, sleeper.timer, self.machine.now, WAKEUP_FUNCTION)
        yield 500
        yield from self.wake(sleeper, "timer")
        self.emit(self.events.hrtimer_exit, sleeper.timer)
        yield 700
        self.emit(self.events.local_timer_exit, LOCAL_TIMER_VECTOR)
        yield 400

    def disk_interrupt(self, waiter: Thread, sector: int, sectors: int, transfer: Transfer) -> Routine:
        self.emit(self.events.irq_entry, DISK_IRQ, DISK_IRQ_NAME)
        yield self.machine.about(1500)
        self.emit(self.events.block_complete, DISK_DEVICE, sector, sectors, 0, transfer)
        yield self.machine.about(1500)
        yield from self.wake(waiter, "disk vda")
        self.emit(self.events.irq_exit, DISK_IRQ, IRQ_HANDLED)
        yield 400

    def network_interrupt(self, receiver: Thread) -> Routine:
        self.emit(self.events.irq_entry, NETWORK_IRQ, NETWORK_IRQ_NAME)
        yield 600
        self.emit(self.events.softirq_raise, NET_RX_SOFTIRQ)
        yield 300
        self.emit(self.events.irq_exit, NETWORK_IRQ, IRQ_HANDLED)
        yield 400
        self.emit(self.events.softirq_entry, NET_RX_SOFTIRQ)
        yield self.machine.about(5000)
        yield from self.wake(receiver, "network")
        self.emit(self.events.softirq_exit, NET_RX_SOFTIRQ)
        yield 400


class Thread:
    """A thread's state, and the system calls that its program makes with `yield from`."""

    def __init__(
        self, machine: Machine, process: Process, tid: int, name: str, cpu: Cpu, pinned: bool, priority: int
    ) -> None:
        self.machine = machine
        self.events = machine.events
        self.about = machine.about
        self.process = process
        self.tid = tid
        self.comm = name.encode()
        self.label = f"{name} {tid}"
        self.cpu = cpu
        self.pinned = pinned
        self.priority = priority
        self.buffer = 0x7F3A_4000_0000 + 0x80_1000 * tid
        self.timer = 0xFFFF_C900_0040_3E00 + 0x8000 * tid
        self.program: Program = iter(())
        self.work_left = 0
        # The results of the last `openat` and the last `read_pipe`.
        self.opened = -1
        self.received = -1
        self.state = State.BLOCKED
        self.since = TRACE_BEGIN
        # The sum of the times on a CPU that have ended.
        self.cpu_time = 0
        self.history: list[Interval] = []

    def start(self, program: Program, time: int) -> None:
        """Run `program` from `time`. Until then the thread is in a sleep that began before the trace."""

        def life() -> Program:
            self.emit(self.events.nanosleep.exit, 0, 0)
            yield self.about(3 * US)
            yield from program
            yield self.about(3 * US)
            # Nothing ends this wait.
            yield from self.futex_wait(self.buffer, Queue())

        self.program = life()
        self.cpu.interrupt_at(time, self.cpu.timer_interrupt(self))

    def enter(self, state: State, cause: str = "") -> None:
        """Change state. `cause` explains the interval that ends."""
        now = self.machine.now
        if self.state is State.RUNNING:
            self.cpu_time += now - self.since
        if self.machine.keep_history:
            self.history.append(Interval(self.state, self.since, now, cause))
        self.state = state
        self.since = now

    def choose_cpu(self) -> Cpu:
        if self.pinned or self.cpu.is_free():
            return self.cpu
        other = self.machine.random.choice(self.machine.cpus)
        if other.is_free() or len(other.run_queue) + 1 < len(self.cpu.run_queue):
            return other
        return self.cpu

    def emit(self, event: EventClass, *values: Value) -> None:
        self.machine.written += 1
        self.cpu.kernel_stream.write(event, self.machine.now, values)

    def tracepoint(self, event: EventClass, *values: Value) -> Program:
        """Write a user-space event. Its time is `machine.now` at the call."""
        self.machine.written += 1
        self.cpu.ust_stream.write(event, self.machine.now, (self.process.pid, self.tid, self.comm, *values))
        yield self.about(800)

    def call(self, syscall: Syscall, arguments: tuple[Value, ...], results: tuple[Value, ...], cost: int) -> Program:
        """Make a system call that does not block, and takes about `cost` nanoseconds."""
        self.emit(syscall.entry, *arguments)
        yield self.about(cost)
        self.emit(syscall.exit, *results)
        yield 500

    def read(self, fd: int, count: int) -> Program:
        return self.call(self.events.read, (fd, count), (count, self.buffer), 3 * US)

    def write(self, fd: int, count: int) -> Program:
        return self.call(self.events.write, (fd, self.buffer, count), (count,), 6 * US)

    def lseek(self, fd: int, offset: int) -> Program:
        return self.call(self.events.lseek, (fd, offset, 0), (offset,), 600)

    def sendmsg(self, fd: int, count: int) -> Program:
        return self.call(self.events.sendmsg, (fd, self.buffer, 0), (count,), 14 * US)

    def openat(self, name: bytes, flags: int) -> Program:
        """Open a file. Its descriptor is then in `opened`."""
        self.emit(self.events.openat.entry, AT_FDCWD, name, flags, 0)
        yield self.about(8 * US)
        self.opened = self.process.add_file(name)
        self.emit(self.events.openat.exit, self.opened)
        yield 500

    def close(self, fd: int) -> Program:
        yield from self.call(self.events.close, (fd,), (0,), 1500)
        del self.process.files[fd]

    def recvmsg(self, fd: int, count: int, wait: int) -> Program:
        """Receive a packet that arrives in `wait` nanoseconds."""
        self.emit(self.events.recvmsg.entry, fd, self.buffer, 0)
        yield self.about(2 * US)
        cpu = self.machine.random.choice(self.machine.cpus)
        cpu.interrupt_at(self.machine.now + wait, cpu.network_interrupt(self))
        yield self.cpu.switch(PrevState.INTERRUPTIBLE)
        self.emit(self.events.recvmsg.exit, count, self.buffer)
        yield 500

    def pread(self, fd: int, count: int, position: int, disk_time: int = 0) -> Program:
        """Read from the page cache, or from the disk if that is given a time."""
        self.emit(self.events.pread.entry, fd, count, position)
        yield self.about(5 * US)
        if disk_time:
            yield self.wait_for_disk(count, Transfer.SYNC_READ, disk_time)
        self.emit(self.events.pread.exit, count, self.buffer)
        yield 500

    def fsync(self, fd: int, count: int, disk_time: int) -> Program:
        self.emit(self.events.fsync.entry, fd)
        yield self.about(30 * US)
        yield self.wait_for_disk(count, Transfer.SYNC_WRITE, disk_time)
        yield self.about(8 * US)
        self.emit(self.events.fsync.exit, 0)
        yield 500

    def sleep_until(self, time: int) -> Program:
        timer_abstime = 1
        self.emit(self.events.nanosleep.entry, CLOCK_MONOTONIC, timer_abstime, self.buffer)
        yield self.about(1500)
        yield self.wait_for_timer(time)
        self.emit(self.events.nanosleep.exit, 0, 0)
        yield 500

    def lock(self, lock: Lock) -> Program:
        if lock.taken:
            self.emit(self.events.futex.entry, lock.address, FUTEX_WAIT_PRIVATE, 2, 0, 0, 0)
            yield self.about(1500)
            # The holder may have let go in the meantime.
            if lock.taken:
                yield self.wait(lock.waiters)
            lock.taken = True
            self.emit(self.events.futex.exit, 0, lock.address, 0)
            yield 500
        lock.taken = True

    def unlock(self, lock: Lock) -> Program:
        if lock.waiters:
            yield from self.futex_wake(lock.address, lock.waiters)
        else:
            lock.taken = False

    def futex_wait(self, address: int, queue: Queue) -> Program:
        """Wait to be woken, unless `queue` gets an item first."""
        self.emit(self.events.futex.entry, address, FUTEX_WAIT_PRIVATE, 0, 0, 0, 0)
        yield self.about(1500)
        if not queue.items:
            yield self.wait(queue.waiters)
        self.emit(self.events.futex.exit, 0, address, 0)
        yield 500

    def futex_wake(self, address: int, waiters: deque[Thread]) -> Program:
        """Wake the first waiter. There must be one."""
        waiter = waiters.popleft()
        self.emit(self.events.futex.entry, address, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0)
        yield self.about(1500)
        yield self.cpu.wake(waiter, self.label)
        self.emit(self.events.futex.exit, 1, address, 0)
        yield 500

    def write_pipe(self, fd: int, pipe: Queue, item: int) -> Program:
        self.emit(self.events.write.entry, fd, self.buffer, 8)
        yield self.about(2 * US)
        pipe.items.append(item)
        if pipe.waiters:
            yield self.cpu.wake(pipe.waiters.popleft(), self.label)
        self.emit(self.events.write.exit, 8)
        yield 500

    def read_pipe(self, fd: int, pipe: Queue) -> Program:
        """Wait for an item, which is then in `received`."""
        self.emit(self.events.read.entry, fd, 8)
        yield self.about(1500)
        yield from self.finish_read_pipe(pipe)

    def finish_read_pipe(self, pipe: Queue) -> Program:
        while not pipe.items:
            yield self.wait(pipe.waiters)
        self.received = pipe.items.popleft()
        self.emit(self.events.read.exit, 8, self.buffer)
        yield 500

    def wait(self, waiters: deque[Thread]) -> Routine:
        waiters.append(self)
        return self.cpu.switch(PrevState.INTERRUPTIBLE)

    def wait_for_timer(self, time: int) -> Routine:
        absolute_mode = 0
        self.emit(self.events.hrtimer_start, self.timer, WAKEUP_FUNCTION, time, time, absolute_mode)
        yield self.about(1500)
        self.cpu.interrupt_at(time, self.cpu.timer_interrupt(self))
        yield from self.cpu.switch(PrevState.INTERRUPTIBLE)

    def wait_for_disk(self, count: int, transfer: Transfer, disk_time: int) -> Routine:
        sector = 8 * self.machine.random.getrandbits(24)
        sectors = count // 512
        self.emit(self.events.block_issue, DISK_DEVICE, sector, sectors, count, self.tid, transfer, self.comm)
        yield self.about(4 * US)
        self.cpu.interrupt_at(self.machine.now + disk_time, self.cpu.disk_interrupt(self, sector, sectors, transfer))
        yield from self.cpu.switch(PrevState.UNINTERRUPTIBLE)


@dataclass
class Request:
    id: int
    tid: int
    duration: int


@dataclass
class Truth:
    """What the traces hold. Only requests that ended count, and only times on a CPU that ended with a switch."""

    events: int = 0
    requests: int = 0
    slowest: Request | None = None
    cpu_time: dict[int, int] = field(default_factory=dict)


@dataclass
class Pipe:
    queue: Queue
    read_fd: int
    write_fd: int


class Service:
    """A process of the benchmark. Workers serve requests, and ask helpers through pipes. The main thread flushes."""

    WORKERS = 7
    HELPERS = 2
    # How long a worker computes before each operation of a request.
    COMPUTING = 14 * US

    def __init__(self, server: Server, pid: int, name: str) -> None:
        self.server = server
        self.machine = server.machine
        self.name = name
        self.process = self.machine.add_process(pid)
        self.data = self.process.add_file(f"/var/lib/{name}/data".encode())
        self.log = self.process.add_file(f"/var/log/{name}.log".encode())
        self.lock = Lock(0x55D0_0000_4040 + (pid << 16))
        self.questions = self.add_pipe()
        self.answers = [self.add_pipe() for _ in range(self.WORKERS)]

        tids = itertools.count(pid)
        self.start_main(self.machine.add_thread(self.process, next(tids), name))
        for number in range(self.HELPERS):
            # A helper preempts the worker that has its CPU.
            self.start_helper(self.machine.add_thread(self.process, next(tids), f"{name}-io{number}", priority=15))
        for number in range(self.WORKERS):
            worker = self.machine.add_thread(self.process, next(tids), f"{name}-w{number}")
            socket = self.process.add_file(b"socket:[%d]" % (30_000 + worker.tid))
            self.start_worker(worker, number, socket)

    def start_main(self, main: Thread) -> None:
        main.start(self.flush_often(main), self.start_time())

    def start_helper(self, helper: Thread) -> None:
        helper.start(self.answer_all(helper), self.start_time())

    def start_worker(self, worker: Thread, number: int, socket: int) -> None:
        worker.start(self.serve_all(worker, number, socket), self.start_time())

    def start_time(self) -> int:
        """A time after the state dump."""
        return TRACE_BEGIN + self.machine.random.randrange(2 * MS, 8 * MS)

    def add_pipe(self) -> Pipe:
        name = b"pipe:[%d]" % (100 * self.process.pid + len(self.process.files))
        return Pipe(Queue(), read_fd=self.process.add_file(name), write_fd=self.process.add_file(name))

    def serve_all(self, worker: Thread, number: int, socket: int) -> Program:
        while True:
            yield from worker.recvmsg(socket, REQUEST_SIZE, wait=worker.about(4 * MS, spread=0.95))
            yield from self.serve(worker, number, socket)

    def serve(self, worker: Thread, number: int, socket: int) -> Program:
        machine = self.machine
        id = next(self.server.request_ids)
        begin = machine.now
        yield from worker.tracepoint(self.server.request_begin, id)
        for _ in range(machine.random.randrange(3, 11)):
            yield machine.about(self.COMPUTING)
            yield from self.operation(worker, number)
        yield from worker.sendmsg(socket, 1400)
        self.server.count(Request(id, worker.tid, machine.now - begin))
        yield from worker.tracepoint(self.server.request_end, id)

    def operation(self, worker: Thread, number: int) -> Program:
        """One of the things that a request does, chosen by chance."""
        chance = self.machine.random.random()
        position = 4096 * self.machine.random.getrandbits(16)
        if chance < 0.35:
            yield from worker.lseek(self.data, position)
            yield from worker.read(self.data, 4096)
        elif chance < 0.55:
            yield from worker.pread(self.data, 4096, position)
        elif chance < 0.58:
            yield from worker.pread(self.data, 4096, position, disk_time=worker.about(400 * US, spread=0.8))
        elif chance < 0.80:
            yield from worker.lock(self.lock)
            yield from worker.write(self.log, 120)
            yield from worker.unlock(self.lock)
        elif chance < 0.85:
            yield from worker.openat(b"/srv/%s/%d.json" % (self.name.encode(), position % 997), 0)
            fd = worker.opened
            yield from worker.read(fd, 2048)
            yield from worker.close(fd)
        else:
            answers = self.answers[number]
            yield from worker.write_pipe(self.questions.write_fd, self.questions.queue, number)
            yield from worker.read_pipe(answers.read_fd, answers.queue)

    def answer_all(self, helper: Thread) -> Program:
        while True:
            yield from helper.read_pipe(self.questions.read_fd, self.questions.queue)
            yield from self.answer(helper)

    def answer(self, helper: Thread) -> Program:
        answers = self.answers[helper.received]
        yield helper.about(15 * US)
        yield from helper.write_pipe(answers.write_fd, answers.queue, 0)

    def flush_often(self, main: Thread) -> Program:
        while True:
            yield from main.sleep_until(self.machine.now + main.about(60 * MS))
            yield from self.flush(main)

    def flush(self, main: Thread) -> Program:
        yield from main.lock(self.lock)
        yield from main.fsync(self.log, 65536, disk_time=main.about(3 * MS, spread=0.9))
        yield from main.unlock(self.lock)


class Server:
    """The benchmark's host: 8 CPUs, and 20 processes of 10 threads."""

    def __init__(self, folder: Path) -> None:
        self.machine = Machine(folder, "bench", cpus=8, seed=1)
        self.request_begin = self.machine.ust.declare("app:request_begin", id=U64)
        self.request_end = self.machine.ust.declare("app:request_end", id=U64)
        self.request_ids = itertools.count(1)
        self.truth = Truth()
        self.add_services()

    def add_services(self) -> None:
        for number in range(20):
            Service(self, pid=1000 + 20 * number, name=f"svc{number}")

    def count(self, request: Request) -> None:
        self.truth.requests += 1
        if self.truth.slowest is None or request.duration > self.truth.slowest.duration:
            self.truth.slowest = request


def write(folder: Path, events: int) -> Truth:
    """Write folder/kernel and folder/ust, with `events` events between them."""
    server = Server(folder)
    server.machine.run(events=events)
    truth = server.truth
    truth.events = server.machine.written
    truth.cpu_time = {thread.tid: thread.cpu_time for thread in server.machine.threads if thread.cpu_time}
    return truth


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(json.dumps(asdict(write(Path(sys.argv[1]), int(sys.argv[2])))))
