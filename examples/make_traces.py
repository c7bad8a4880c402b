"""Write the traces examples/server and examples/robot, and print what was planted in them as JSON.

usage: python examples/make_traces.py [OUTDIR]      (OUTDIR is this folder unless given)

Nothing is recorded: the programs below run on the simulated machine of bench/make_kernel.py, and always give the
same bytes. All times are in nanoseconds.
"""

from __future__ import annotations

import itertools
import json
import statistics
import sys
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))

from lttng_writer import BOOT_TIME, HEX64, I32, I64, STRING, U64, Trace
from make_kernel import MS, TRACE_BEGIN, US, Lock, Machine, Program, Queue, State, Thread

# `nice -n -10`. In the simulation such a thread always has the CPU before a normal one.
HIGH_PRIORITY = 10
O_WRONLY_APPEND = 0o2001
O_WRONLY_CREATE = 0o101


@dataclass
class Span:
    thread: Thread
    begin: int
    end: int

    @property
    def duration(self) -> int:
        return self.end - self.begin

    def truth(self) -> dict[str, object]:
        """The span's time in each state, and what each of its waits was for."""
        totals = Counter({state.value: 0 for state in State})
        waits = []
        for interval in self.thread.history:
            begin = max(interval.begin, self.begin)
            end = min(interval.end, self.end)
            if begin >= end:
                continue
            totals[interval.state.value] += end - begin
            if interval.state is not State.RUNNING:
                waits.append({"state": interval.state.value, "dur": end - begin, "cause": interval.cause})
        assert totals.total() == self.duration
        identity = {"thread": self.thread.label, "ts": BOOT_TIME + self.begin, "dur": self.duration}
        return {**identity, **totals, "waits": waits}


class Server:
    """A web server with 20 requests of about 1 ms, but for three that wait: for a lock, a CPU and the disk."""

    REQUESTS = 20
    WAITS_FOR_LOCK = 7
    PREEMPTED = 12
    WAITS_FOR_DISK = 17
    PATHS = (b"/products", b"/cart", b"/products", b"/search", b"/checkout")

    def __init__(self, folder: Path) -> None:
        machine = Machine(folder, "web1", cpus=2, seed=7, keep_history=True)
        self.machine = machine
        self.request_begin = machine.ust.declare("app:request_begin", id=I32, path=STRING)
        self.request_end = machine.ust.declare("app:request_end", id=I32, status=I32)
        self.queue_depth = machine.ust.declare("app:queue_depth", depth=I32)

        server = machine.add_process(2140)
        self.socket = server.add_file(b"socket:[48213]")
        self.catalog = server.add_file(b"/var/lib/shop/catalog.db")
        self.access_log = server.add_file(b"/var/log/shop/access.log")
        self.journal_lock = Lock(0x55E4_1C2B_7040)
        self.backlog = Queue()
        self.backlog_futex = 0x55E4_1C2B_70A8
        self.requests: dict[int, Span] = {}

        # Request n arrives at arrivals[n - 1].
        gaps = [machine.about(14 * MS, spread=0.5) for _ in range(self.REQUESTS)]
        self.arrivals = [TRACE_BEGIN + 5 * MS + time for time in itertools.accumulate(gaps)]

        first, second = machine.cpus
        listener = machine.add_thread(server, 2140, "server", first)
        worker = machine.add_thread(server, 2141, "worker", second)
        self.flusher = machine.add_thread(server, 2142, "flusher", first)
        backup_process = machine.add_process(2977)
        self.archive = backup_process.add_file(b"/srv/backup/shop.tar.zst")
        backup = machine.add_thread(backup_process, 2977, "backup", second, HIGH_PRIORITY)

        listener.start(self.listen(listener), TRACE_BEGIN + 1700 * US)
        worker.start(self.serve(worker), TRACE_BEGIN + 2100 * US)
        self.flusher.start(self.flush(self.flusher), TRACE_BEGIN + 2900 * US)
        backup.start(self.back_up(backup), TRACE_BEGIN + 3600 * US)

    def run(self) -> dict[str, object]:
        self.machine.run(until=self.arrivals[-1] + 30 * MS)
        slow = (self.WAITS_FOR_LOCK, self.PREEMPTED, self.WAITS_FOR_DISK)
        lock_wait = max(self.waits(self.requests[self.WAITS_FOR_LOCK]), key=lambda wait: wait.duration)
        return {
            "durations": {id: span.duration for id, span in self.requests.items()},
            "slow requests": {id: self.requests[id].truth() for id in slow},
            "flusher during the wait for its lock": Span(self.flusher, lock_wait.begin, lock_wait.end).truth(),
        }

    @staticmethod
    def waits(span: Span) -> list[Span]:
        blocked = [interval for interval in span.thread.history if interval.state is State.BLOCKED]
        return [Span(span.thread, wait.begin, wait.end) for wait in blocked if span.begin <= wait.begin < span.end]

    def arrival(self, id: int) -> int:
        return self.arrivals[id - 1]

    def listen(self, listener: Thread) -> Program:
        for id in range(1, self.REQUESTS + 1):
            yield from listener.recvmsg(self.socket, listener.about(420), wait=self.arrival(id) - self.machine.now)
            yield listener.about(25 * US)
            self.backlog.items.append(id)
            yield from listener.tracepoint(self.queue_depth, len(self.backlog.items))
            if self.backlog.waiters:
                yield from listener.futex_wake(self.backlog_futex, self.backlog.waiters)

    def serve(self, worker: Thread) -> Program:
        while True:
            while not self.backlog.items:
                yield from worker.futex_wait(self.backlog_futex, self.backlog)
            id = self.backlog.items.popleft()
            yield from worker.tracepoint(self.queue_depth, len(self.backlog.items))
            yield from self.handle(worker, id)
            yield worker.about(12 * US)

    def handle(self, worker: Thread, id: int) -> Program:
        path = b"/checkout" if id == self.WAITS_FOR_LOCK else self.machine.random.choice(self.PATHS)
        begin = self.machine.now
        yield from worker.tracepoint(self.request_begin, id, path)
        yield worker.about(220 * US)
        disk_time = worker.about(12 * MS, spread=0.05) if id == self.WAITS_FOR_DISK else 0
        yield from worker.pread(self.catalog, 16384, 16384 * self.machine.random.getrandbits(12), disk_time)
        yield worker.about(450 * US)
        if path == b"/checkout":
            yield from worker.lock(self.journal_lock)
            yield worker.about(40 * US)
            yield from worker.unlock(self.journal_lock)
        yield worker.about(280 * US)
        yield from worker.sendmsg(self.socket, worker.about(5200))
        yield from worker.write(self.access_log, worker.about(96))
        self.requests[id] = Span(worker, begin, self.machine.now)
        yield from worker.tracepoint(self.request_end, id, 200)

    def flush(self, flusher: Thread) -> Program:
        """Flush the journal three times, holding its lock. The disk is slow the second time."""
        yield from flusher.openat(b"/var/lib/shop/journal", O_WRONLY_APPEND)
        journal = flusher.opened
        flushes = {
            self.arrival(2) + 3 * MS: 900 * US,
            self.arrival(self.WAITS_FOR_LOCK) - 1500 * US: 41 * MS,
            self.arrival(15) + 3 * MS: 900 * US,
        }
        for time, disk_time in flushes.items():
            yield from flusher.sleep_until(time)
            yield from flusher.lock(self.journal_lock)
            yield flusher.about(60 * US)
            yield from flusher.write(journal, 32768)
            yield from flusher.fsync(journal, 32768, flusher.about(disk_time, spread=0.05))
            yield from flusher.unlock(self.journal_lock)

    def back_up(self, backup: Thread) -> Program:
        yield from backup.sleep_until(self.arrival(self.PREEMPTED) + 500 * US)
        for _ in range(8):
            yield backup.about(2800 * US)
            yield from backup.write(self.archive, 131072)


class RosEvents:
    """The tracepoints of ROS 2 Jazzy that the robot uses."""

    def __init__(self, trace: Trace) -> None:
        declare = trace.declare
        self.init = declare("ros2:rcl_init", context_handle=HEX64, version=STRING)
        self.node_init = declare(
            "ros2:rcl_node_init", node_handle=HEX64, rmw_handle=HEX64, node_name=STRING, namespace=STRING
        )
        self.publisher_init = declare(
            "ros2:rcl_publisher_init",
            publisher_handle=HEX64,
            node_handle=HEX64,
            rmw_publisher_handle=HEX64,
            topic_name=STRING,
            queue_depth=U64,
        )
        self.subscription_init = declare(
            "ros2:rcl_subscription_init",
            subscription_handle=HEX64,
            node_handle=HEX64,
            rmw_subscription_handle=HEX64,
            topic_name=STRING,
            queue_depth=U64,
        )
        self.rclcpp_subscription_init = declare(
            "ros2:rclcpp_subscription_init", subscription_handle=HEX64, subscription=HEX64
        )
        self.subscription_callback_added = declare(
            "ros2:rclcpp_subscription_callback_added", subscription=HEX64, callback=HEX64
        )
        self.timer_init = declare("ros2:rcl_timer_init", timer_handle=HEX64, period=I64)
        self.timer_callback_added = declare("ros2:rclcpp_timer_callback_added", timer_handle=HEX64, callback=HEX64)
        self.timer_link_node = declare("ros2:rclcpp_timer_link_node", timer_handle=HEX64, node_handle=HEX64)
        self.callback_register = declare("ros2:rclcpp_callback_register", callback=HEX64, symbol=STRING)
        self.rclcpp_publish = declare("ros2:rclcpp_publish", message=HEX64)
        self.rcl_publish = declare("ros2:rcl_publish", publisher_handle=HEX64, message=HEX64)
        self.rmw_publish = declare("ros2:rmw_publish", rmw_publisher_handle=HEX64, message=HEX64, timestamp=I64)
        self.rmw_take = declare(
            "ros2:rmw_take", rmw_subscription_handle=HEX64, message=HEX64, source_timestamp=I64, taken=I32
        )
        self.rcl_take = declare("ros2:rcl_take", message=HEX64)
        self.rclcpp_take = declare("ros2:rclcpp_take", message=HEX64)
        self.callback_start = declare("ros2:callback_start", callback=HEX64, is_intra_process=I32)
        self.callback_end = declare("ros2:callback_end", callback=HEX64)


@dataclass
class Topic:
    """A topic with one subscriber, in shared memory. The queue holds the messages' source timestamps."""

    name: str
    futex: int
    queue: Queue = field(default_factory=Queue)
    # The time of rclcpp_publish, by source timestamp.
    published: dict[int, int] = field(default_factory=dict)
    # From rclcpp_publish to callback_start, on the subscriber's thread.
    deliveries: list[Span] = field(default_factory=list)


class Node:
    """A process with one node, one thread and one callback. Its methods trace what the ROS libraries do."""

    QUEUE_DEPTH = 10

    def __init__(self, events: RosEvents, thread: Thread) -> None:
        self.events = events
        self.thread = thread
        self.machine = thread.machine
        self.callbacks: list[Span] = []
        heap = 0x5580_0000_0000 + (self.machine.random.getrandbits(26) << 12)
        self.addresses = itertools.count(heap + 0x2A0, 0x1B50)
        self.handle = next(self.addresses)
        self.callback = next(self.addresses)
        self.publisher = next(self.addresses)
        self.rmw_publisher = next(self.addresses)
        self.rmw_subscription = next(self.addresses)
        # The allocator gives each message the address of the one before it.
        self.outgoing = next(self.addresses)
        self.incoming = next(self.addresses)

    def init(self) -> Program:
        thread = self.thread
        yield from thread.tracepoint(self.events.init, next(self.addresses), b"8.2.3")
        yield thread.about(1200 * US)
        yield from thread.tracepoint(self.events.node_init, self.handle, next(self.addresses), thread.comm, b"/")

    def create_publisher(self, topic: Topic) -> Program:
        yield self.thread.about(300 * US)
        handles = (self.publisher, self.handle, self.rmw_publisher)
        yield from self.thread.tracepoint(self.events.publisher_init, *handles, topic.name.encode(), self.QUEUE_DEPTH)

    def create_subscription(self, topic: Topic, symbol: bytes) -> Program:
        tracepoint = self.thread.tracepoint
        rcl_subscription = next(self.addresses)
        subscription = next(self.addresses)
        yield self.thread.about(300 * US)
        handles = (rcl_subscription, self.handle, self.rmw_subscription)
        yield from tracepoint(self.events.subscription_init, *handles, topic.name.encode(), self.QUEUE_DEPTH)
        yield from tracepoint(self.events.rclcpp_subscription_init, rcl_subscription, subscription)
        yield from tracepoint(self.events.subscription_callback_added, subscription, self.callback)
        yield from tracepoint(self.events.callback_register, self.callback, symbol)

    def create_timer(self, period: int, symbol: bytes) -> Program:
        tracepoint = self.thread.tracepoint
        timer = next(self.addresses)
        yield self.thread.about(50 * US)
        yield from tracepoint(self.events.timer_init, timer, period)
        yield from tracepoint(self.events.timer_callback_added, timer, self.callback)
        yield from tracepoint(self.events.callback_register, self.callback, symbol)
        yield from tracepoint(self.events.timer_link_node, timer, self.handle)

    def publish(self, topic: Topic) -> Program:
        thread = self.thread
        published = self.machine.now
        yield from thread.tracepoint(self.events.rclcpp_publish, self.outgoing)
        yield from thread.tracepoint(self.events.rcl_publish, self.publisher, self.outgoing)
        timestamp = BOOT_TIME + self.machine.now - thread.about(150)
        yield from thread.tracepoint(self.events.rmw_publish, self.rmw_publisher, self.outgoing, timestamp)
        yield thread.about(70 * US)
        topic.published[timestamp] = published
        topic.queue.items.append(timestamp)
        if topic.queue.waiters:
            yield from thread.futex_wake(topic.futex, topic.queue.waiters)

    def take(self, topic: Topic) -> Program:
        """Wait for a message and take it. The callback must start at once."""
        thread = self.thread
        while not topic.queue.items:
            yield from thread.futex_wait(topic.futex, topic.queue)
        timestamp = topic.queue.items.popleft()
        yield thread.about(45 * US)
        taken = 1
        yield from thread.tracepoint(self.events.rmw_take, self.rmw_subscription, self.incoming, timestamp, taken)
        yield from thread.tracepoint(self.events.rcl_take, self.incoming)
        yield from thread.tracepoint(self.events.rclcpp_take, self.incoming)
        topic.deliveries.append(Span(thread, topic.published[timestamp], self.machine.now))

    def run_callback(self, work: int, output: Topic | None) -> Program:
        thread = self.thread
        begin = self.machine.now
        is_intra_process = 0
        yield from thread.tracepoint(self.events.callback_start, self.callback, is_intra_process)
        yield thread.about(work, spread=0.12)
        if output is not None:
            yield from self.publish(output)
        yield thread.about(6 * US)
        self.callbacks.append(Span(thread, begin, self.machine.now))
        yield from thread.tracepoint(self.events.callback_end, self.callback)
        yield thread.about(15 * US)


CAMERA_SYMBOL = b"robot_camera::Camera::Camera(rclcpp::NodeOptions const&)::{lambda()#1}"
DETECTOR_SYMBOL = (
    b"std::_Bind<void (robot_perception::Detector::*(robot_perception::Detector*, std::_Placeholder<1>))"
    b"(std::shared_ptr<sensor_msgs::msg::Image_<std::allocator<void> > const>)>"
)
PLANNER_SYMBOL = (
    b"robot_navigation::Planner::Planner(rclcpp::NodeOptions const&)::"
    b"{lambda(std::shared_ptr<vision_msgs::msg::Detection2DArray_<std::allocator<void> > const>)#1}"
)


class Robot:
    """/camera publishes /image to /detector, which publishes /objects to /planner.

    `map_saver` shares the detector's CPU. It has that CPU when one frame arrives, so the callback starts late. It
    then waits a moment for the disk, and preempts the callback for about 30 ms.
    """

    FRAMES = 40
    PERIOD = 20 * MS
    FIRST_FRAME = TRACE_BEGIN + 32 * MS
    # Counted from 0.
    LATE_FRAME = 23

    def __init__(self, folder: Path) -> None:
        machine = Machine(folder, "robot", cpus=2, seed=3, keep_history=True)
        self.machine = machine
        events = RosEvents(machine.ust)
        self.image = Topic("/image", futex=0x7F52_6C00_1088)
        self.objects = Topic("/objects", futex=0x7F52_6E40_1088)

        first, second = machine.cpus
        self.camera = Node(events, machine.add_thread(machine.add_process(3101), 3101, "camera", first))
        self.detector = Node(events, machine.add_thread(machine.add_process(3118), 3118, "detector", second))
        self.planner = Node(events, machine.add_thread(machine.add_process(3135), 3135, "planner", first))
        map_saver = machine.add_thread(machine.add_process(3260), 3260, "map_saver", second, HIGH_PRIORITY)

        self.planner.thread.start(self.plan(), TRACE_BEGIN + 2300 * US)
        self.detector.thread.start(self.detect(), TRACE_BEGIN + 5100 * US)
        self.camera.thread.start(self.capture(), TRACE_BEGIN + 10200 * US)
        map_saver.start(self.save_map(map_saver), TRACE_BEGIN + 15400 * US)

    def run(self) -> dict[str, object]:
        self.machine.run(until=self.FIRST_FRAME + self.FRAMES * self.PERIOD)
        nodes = {"/camera": self.camera, "/detector": self.detector, "/planner": self.planner}
        topics = (self.image, self.objects)
        return {
            "callbacks": {name: asdict(Summary.of(node.callbacks)) for name, node in nodes.items()},
            "topics": {topic.name: asdict(Summary.of(topic.deliveries)) for topic in topics},
            "late callback": self.detector.callbacks[self.LATE_FRAME].truth(),
            "late deliveries": {
                frame: delivery.truth()
                for frame, delivery in enumerate(self.image.deliveries)
                if delivery.duration > MS
            },
        }

    def capture(self) -> Program:
        node = self.camera
        yield from node.init()
        yield from node.create_publisher(self.image)
        yield from node.create_timer(self.PERIOD, CAMERA_SYMBOL)
        for frame in range(self.FRAMES):
            yield from node.thread.sleep_until(self.FIRST_FRAME + frame * self.PERIOD)
            yield node.thread.about(60 * US, spread=0.7)
            yield from node.run_callback(1400 * US, self.image)

    def detect(self) -> Program:
        node = self.detector
        yield from node.init()
        yield from node.create_publisher(self.objects)
        yield from node.create_subscription(self.image, DETECTOR_SYMBOL)
        while True:
            yield from node.take(self.image)
            yield from node.run_callback(6 * MS, self.objects)

    def plan(self) -> Program:
        node = self.planner
        yield from node.init()
        yield from node.create_subscription(self.objects, PLANNER_SYMBOL)
        while True:
            yield from node.take(self.objects)
            yield from node.run_callback(2200 * US, None)

    def save_map(self, saver: Thread) -> Program:
        yield from saver.sleep_until(self.FIRST_FRAME + self.LATE_FRAME * self.PERIOD - MS)
        yield from saver.openat(b"/var/lib/robot/map.pgm", O_WRONLY_CREATE)
        fd = saver.opened
        yield saver.about(7 * MS, spread=0.05)
        yield from saver.write(fd, 4096)
        yield from saver.fsync(fd, 4096, saver.about(1500 * US))
        for _ in range(10):
            yield saver.about(3 * MS, spread=0.1)
            yield from saver.write(fd, 262144)
        yield from saver.close(fd)


@dataclass
class Summary:
    """The durations of some spans. An even count has two in the middle."""

    count: int
    sum: int
    median_low: int
    median_high: int
    max: int

    @staticmethod
    def of(spans: list[Span]) -> Summary:
        durations = [span.duration for span in spans]
        return Summary(
            count=len(durations),
            sum=sum(durations),
            median_low=statistics.median_low(durations),
            median_high=statistics.median_high(durations),
            max=max(durations),
        )


def write(folder: Path) -> dict[str, object]:
    """Write folder/server and folder/robot, and return their truth."""
    return {"server": Server(folder / "server").run(), "robot": Robot(folder / "robot").run()}


if __name__ == "__main__":
    if len(sys.argv) > 2 or sys.argv[-1].startswith("-"):
        sys.exit(__doc__)
    output = Path(sys.argv[1]) if len(sys.argv) == 2 else Path(__file__).parent
    print(json.dumps(write(output), indent=2))
