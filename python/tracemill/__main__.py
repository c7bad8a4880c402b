"""The `tracemill` command: `sql` here, and the others in the native code."""

from __future__ import annotations

import argparse
import contextlib
import csv
import decimal
import json
import math
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from . import DamageWarning, SelectionError, TraceError, _native, _signals, _sql, _trace
from ._errors import printable

REFUSED, USAGE, DAMAGED = 1, 2, 3
TABLE_ROWS = 10_000


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.argv[1:2] != ["sql"]:
        return _native.run(["tracemill", *sys.argv[1:]])
    _signals.leave_to_native_code()
    parser = _parser()
    options = vars(parser.parse_intermixed_args(sys.argv[2:]))
    if options["duration"] and (options["end"] or options["timerange"]):
        parser.error("--duration cannot be used with --end or --timerange")
    if timerange := options.pop("timerange"):
        options["begin"], _, options["end"] = timerange.strip("[]").partition(",")
    shifts = options["shift"]
    options["shift"] = {path: sum(by for other, by in shifts if other == path) for path, _ in shifts}
    options["clock_offset"] = options["clock_offset"] * 1_000_000_000 + options.pop("clock_offset_ns")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        status = _query(options.pop("query"), options.pop("paths"), options.pop("format"), options)
    for warning in caught:
        _say("error" if warning.category is DamageWarning else "warning", warning.message)
    return status or (DAMAGED if any(warning.category is DamageWarning for warning in caught) else 0)


def _say(label: str, message: object) -> None:
    print(f"{label}:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tracemill sql",
        description="Run SQL over a trace. It has a table for each event name, and others that `show tables` lists.",
        epilog="""example: tracemill sql 'select count(*) from "shop:order_end" where cents > 500' examples/shop""",
    )
    parser.add_argument("query")
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--format", choices=["table", "csv", "jsonl"], default="table")
    for names in (["-b", "--begin"], ["-e", "--end"], ["-t", "--timerange"], ["--duration"]):
        parser.add_argument(*names)
    parser.add_argument("--instr-map", metavar="FILE", action="append", default=[])
    parser.add_argument("--symbols", metavar="DIR", action="append", default=[])
    for name in ("--key-file", "--metadata"):
        parser.add_argument(name, metavar="FILE")
    parser.add_argument("--thread", metavar="FIELD")
    for name in ("--event", "--exclude", "--where", "--span", "--kind", "--counter", "--switch"):
        parser.add_argument(name, action="append", default=[])
    for name in ("--limit", "--threads"):
        parser.add_argument(name, type=int, metavar="N")
    for name in ("--strict", "--stream-intersection"):
        parser.add_argument(name, action="store_true")
    parser.add_argument("--shift", metavar="PATH=DURATION", type=_shift, action="append", default=[])
    parser.add_argument("--clock-offset", metavar="SEC", type=int, default=0)
    parser.add_argument("--clock-offset-ns", metavar="NS", type=int, default=0)
    parser.add_argument("--clock-force-correlate", action="store_true", dest="correlate")
    parser.add_argument("--clock-gmt", action="store_true", dest="utc")
    # Released abbreviations that also start another option.
    parser.add_argument("--st", "--str", action="store_true", dest="strict", help=argparse.SUPPRESS)
    clock = ("--cl", "--clo", "--cloc", "--clock", "--clock-")
    parser.add_argument(*clock, action="store_true", dest="utc", help=argparse.SUPPRESS)
    return parser


def _shift(text: str) -> tuple[str, int]:
    path, _, duration = text.rpartition("=")
    with contextlib.suppress(TraceError):
        if path:
            return path, _native.parse_duration(duration)
    raise argparse.ArgumentTypeError("it takes PATH=DURATION, such as app.xray=-1.5s")


def _query(query: str, paths: list[str], form: str, options: dict[str, Any]) -> int:
    try:
        connection = _sql.connect()
        # DuckDB would draw a bar among the data, and spill into the current folder.
        connection.execute("set enable_progress_bar = false")
        with contextlib.suppress(TraceError):
            connection.execute("set temp_directory = ?", [str(_native.temporary_folder())])
        relation = _sql.run(connection, query, _trace.open(paths, **options))
        if relation is not None:
            import pyarrow

            batches = pyarrow.RecordBatchReader.from_stream(relation)
            rows = (
                row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            {"table": _table, "csv": _csv, "jsonl": _jsonl}[form](relation.columns, rows)
        sys.stdout.flush()
    except BrokenPipeError:
        sys.stdout = sys.stderr
    except Exception as error:
        # An error that comes while the rows are read has passed through DuckDB and pyarrow, and may be of any type.
        _say("error", error)
        is_usage = isinstance(error, SelectionError) or type(error).__name__ in ("ParserException", "BinderException")
        return USAGE if is_usage else REFUSED
    return 0


def _table(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    """The first rows settle the widths, so that a long result need not be held."""
    first = [list(map(_text, row)) for _, row in zip(range(TABLE_ROWS), rows, strict=False)]
    titles = list(map(printable, columns))
    widths = [max(map(len, cells)) for cells in zip(titles, *first, strict=True)]
    for part in ([titles, ["-" * width for width in widths]], first, (list(map(_text, row)) for row in rows)):
        for cells in part:
            print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _csv(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return "'" * is_formula + _text(value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def _jsonl(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    for row in rows:
        print(json.dumps(_plain(dict(zip(columns, row, strict=True)))))


def _plain(value: Any) -> Any:
    """A value as JSON Lines has it."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, int | float | str | None) else str(value)


def _text(value: Any) -> str:
    plain = _plain(value)
    return "" if plain is None else printable(plain) if isinstance(plain, str) else json.dumps(plain)


if __name__ == "__main__":
    sys.exit(main())
