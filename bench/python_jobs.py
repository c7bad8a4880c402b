"""Print the seconds that an event takes in Python, and a checksum of the first events. usage: JOB TRACE"""

import itertools
import sys
import time

FIRST = 50_000


def with_bt2(path: str) -> tuple[int, int]:
    import bt2

    def plain(field: object) -> object:
        if isinstance(field, bt2._ArrayFieldConst):
            return [plain(item) for item in field]
        for kind, convert in ((bt2._IntegerFieldConst, int), (bt2._RealFieldConst, float)):
            if isinstance(field, kind):
                return convert(field)
        return str(field)

    messages = (m for m in bt2.TraceCollectionMessageIterator(path) if type(m) is bt2._EventMessageConst)
    total = 0
    for message in itertools.islice(messages, FIRST):
        event = message.event
        row = {key: plain(field) for key, field in [*event.common_context_field.items(), *event.payload_field.items()]}
        total += message.default_clock_snapshot.ns_from_origin + len(event.name) + len(row)
    return FIRST, total


def iterate(path: str) -> tuple[int, int]:
    import tracemill

    count = total = 0
    for count, event in enumerate(tracemill.open(path), 1):
        part = (event.ts or 0) + len(event.name) + len(event.context) + len(event.fields)
        total += part if count <= FIRST else 0
    return count, total


def load(path: str) -> tuple[int, int]:
    import pyarrow
    import tracemill

    return sum(len(pyarrow.table(table)) for table in tracemill.open(path).tables().values()), 0


if __name__ == "__main__":
    # Imports are not timed. pyarrow imports pandas, if that is installed, when it first makes a table.
    for module in ["bt2"] if sys.argv[1] == "bt2" else ["pyarrow", "pandas", "tracemill"]:
        __import__(module)
    start = time.perf_counter()
    events, checksum = {"bt2": with_bt2, "iterate": iterate, "arrow": load}[sys.argv[1]](sys.argv[2])
    print((time.perf_counter() - start) / events, checksum)
