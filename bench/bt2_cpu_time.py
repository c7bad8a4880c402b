"""Sum each thread's CPU time with babeltrace2's Python bindings, as a user's script would.

    /usr/bin/python3 bt2_cpu_time.py TRACE [EVENTS]

Reads the first EVENTS events, or all. Prints JSON: the `seconds` taken, the `events` read, and `cpu_time` in
nanoseconds by tid. A time on a CPU counts when both of its switches were read. The idle thread is left out.
"""

import json
import sys
import time
from collections import Counter

import bt2

IDLE_TID = 0


def main(path: str, limit: int | None) -> None:
    start = time.perf_counter()
    events = 0
    last_switch: dict[int, int] = {}
    cpu_time: Counter[int] = Counter()
    for message in bt2.TraceCollectionMessageIterator(path):
        if type(message) is not bt2._EventMessageConst:
            continue
        if events == limit:
            break
        events += 1
        event = message.event
        if event.name != "sched_switch":
            continue
        now = message.default_clock_snapshot.ns_from_origin
        cpu = int(event.packet.context_field["cpu_id"])
        tid = int(event.payload_field["prev_tid"])
        if cpu in last_switch and tid != IDLE_TID:
            cpu_time[tid] += now - last_switch[cpu]
        last_switch[cpu] = now
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "events": events, "cpu_time": dict(sorted(cpu_time.items()))}))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else None)
