"""An open trace."""

from __future__ import annotations

import json
import numbers
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from . import _native, _signals
from ._errors import DamageWarning, LossWarning, TraceWarning, printable
from ._table import Table

Path = str | os.PathLike[str]
Time = int | str | datetime


class _Findings:
    """The outcome of the latest reading. It is apart from the trace, which would otherwise refer to itself."""

    def __init__(self) -> None:
        self.outcome: dict[str, Any] | None = None
        self._said: set[str] = set()

    def take(self, text: str) -> None:
        self.outcome = outcome = json.loads(text)
        notes = [note for note in outcome["warnings"] if not note["reason"].startswith("the tracer lost")]
        for note in notes[:5]:
            self._warn(f"{note['path']}: {note['reason']}".removeprefix(": "), TraceWarning)
        if outcome["lost_events"] or outcome["lost_packets"]:
            lost = f"{outcome['lost_events']:,} events and {outcome['lost_packets']:,} packets"
            self._warn(f"the tracer lost {lost}", LossWarning)
        for first in outcome["damage"][:1]:
            more = f" (and {outcome['gaps'] - 1:,} more; see Trace.damage)" if outcome["gaps"] > 1 else ""
            self._warn(f"{first['path']}, byte {first['offset']:,}: {first['reason']}{more}", DamageWarning)

    def _warn(self, message: str, category: type[TraceWarning]) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(printable(message), category, stacklevel=3)


class Trace:
    """Traces of any formats as one timeline. Iterating over it gives its events, in time order. See `open`."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._findings = _Findings()
        with _signals.cleaning_up():
            self._native = _native.Trace(request, self._findings.take)

    def __iter__(self) -> Iterator[_native.Event]:
        return self._native.events()

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *_: object) -> None:
        """A trace holds nothing that its last reference does not release."""

    def table(self, name: str, *, thread: bool = False, columns: str | Iterable[str] | None = None) -> Table:
        """The events of one name, or one of the `further_names`. It is decoded, as a stream, when it is read.

        With `thread`, a table of events has the thread that each ran in, recorded or inferred, as a last column.
        With `columns`, it has only those, in that order. A table of events then fills no others.
        """
        return Table(self._native.stream(name, None, thread, None if columns is None else _list(columns)))

    def tables(self) -> dict[str, Table]:
        """A table for each event name, decoded now and in one pass."""
        names = self.names()
        return dict(zip(names, map(Table, self._native.load(names)), strict=True))

    def names(self) -> list[str]:
        """The names of the tables that `tables` gives."""
        return self._native.names()

    def further_names(self) -> list[str]:
        """The other tables that the trace has: `events`, `spans`, `threads`, `thread_states` and so on."""
        return self._native.further_names()

    def explain(self, slowest: int = 3, *, tid: int | Iterable[int] = ()) -> list[dict[str, Any]]:
        """What `tracemill explain --format json` prints."""
        return list(json.loads(self._native.explain(slowest, [tid] if isinstance(tid, int) else list(tid))))

    def info(self) -> dict[str, Any]:
        """What `tracemill info --json` prints."""
        return dict(json.loads(self._native.info()))

    @property
    def lost_events(self) -> int:
        """The events that the tracer dropped, by the latest whole reading. If there was none, one is made."""
        return int(self._outcome()["lost_events"])

    @property
    def lost_packets(self) -> int:
        """The packets that the tracer dropped."""
        return int(self._outcome()["lost_packets"])

    @property
    def damage(self) -> list[dict[str, Any]]:
        """The places that could not be read, each with its `path`, `offset` and `reason`."""
        return list(self._outcome()["damage"])

    def _outcome(self) -> dict[str, Any]:
        if self._findings.outcome is None:
            self._native.check()
        return self._findings.outcome or {}


def open(
    path: Path | Iterable[Path],
    *more: Path,
    begin: Time | None = None,
    end: Time | None = None,
    duration: int | str | None = None,
    stream_intersection: bool = False,
    event: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    where: str | Iterable[str] = (),
    limit: int | None = None,
    threads: int | None = None,
    strict: bool = False,
    utc: bool = False,
    instr_map: Path | Iterable[Path] | None = None,
    symbols: Path | Iterable[Path] | None = None,
    key_file: Path | None = None,
    metadata: Path | None = None,
    shift: Mapping[Path, int] | None = None,
    clock_offset: int = 0,
    correlate: bool = False,
    span: str | Iterable[str] = (),
    kind: str | Iterable[str] = (),
    counter: str | Iterable[str] = (),
    thread: str | None = None,
    switch: str | Iterable[str] = (),
    settings: Mapping[str, Path] | None = None,
) -> Trace:
    """Open traces, folders to search, or archives, with the command line's selection and options.

    A time is an integer of nanoseconds, like `ts`; a `datetime`; or a string as `--begin` takes it. `shift` adds
    nanoseconds to the times of an input, `clock_offset` to those of all, and `correlate` takes all clocks to have one
    origin. `span` and `kind` are for the `spans` table, and `counter` is for the `counters` table.
    `settings` has any format's options, by their names on the command line.
    """
    given = {"instr-map": instr_map, "symbols": symbols, "key-file": key_file, "metadata": metadata, **(settings or {})}
    return Trace(
        {
            "paths": [*_paths(path), *more],
            "begin": _time(begin),
            "end": _time(end),
            "duration": _time(duration),
            "stream_intersection": stream_intersection,
            "event": _list(event),
            "exclude": _list(exclude),
            "filters": _list(where),
            "limit": limit,
            "threads": threads or 0,
            "strict": strict,
            "utc": utc,
            "settings": [(name, os.fspath(value)) for name, values in given.items() for value in _paths(values)],
            "counter": _list(counter),
            "thread": thread,
            "switch": _list(switch),
            "shift": list((shift or {}).items()),
            "clock_offset": clock_offset,
            "correlate": correlate,
            "span": _list(span),
            "kind": _list(kind),
        }
    )


def _paths(given: Path | Iterable[Path] | None) -> list[Path]:
    if given is None:
        return []
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _list(texts: str | Iterable[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _time(time: Time | None) -> str | None:
    if isinstance(time, datetime):
        return time.isoformat()
    if time is None or isinstance(time, str):
        return time
    if not isinstance(time, numbers.Integral):
        raise TypeError(f"a time is integer nanoseconds, a datetime or a string, not {time!r}")
    return f"{time}ns"
