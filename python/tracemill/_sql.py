"""SQL over a trace, on DuckDB."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _columns, _trace
from ._errors import SelectionError, TraceError, printable
from ._table import Table

if TYPE_CHECKING:
    import duckdb

_LISTING = re.compile(r"\bshow\s+(all\s+)?tables\b")
_WITH = re.compile(r"\s*with\s+(recursive\s+)?", re.IGNORECASE)
_NEED_EVENTS = {"threads", "thread_states", "wakeups", "causes", "callbacks", "topics"}


def sql(
    query: str, path: _trace.Trace | _trace.Path | Iterable[_trace.Path], *more: _trace.Path, **options: Any
) -> duckdb.DuckDBPyRelation:
    """Run a query over the tables of a trace: one for each event name, and the others that `show tables` lists.

    The result is a DuckDB relation, with `fetchall()`, `df()`, `pl()` and so on. Only the tables and columns that
    the query names are decoded, as a stream. The options are those of `open`.
    """
    connection = connect()
    trace = path if isinstance(path, _trace.Trace) else _trace.open(path, *more, **options)
    return run(connection, query, trace)


def connect() -> duckdb.DuckDBPyConnection:
    try:
        import duckdb
    except ImportError:
        raise TraceError("SQL needs DuckDB: pip install duckdb pyarrow") from None
    return duckdb.connect()


def run(connection: duckdb.DuckDBPyConnection, query: str, trace: _trace.Trace) -> duckdb.DuckDBPyRelation:
    """Give the connection the tables that the query names, and run it."""
    import duckdb

    text = query.lower()
    try:
        names = trace.names()
    except TraceError:
        # There are too many names for a table each, but `events` has them all.
        names = []
    further = trace.further_names()
    if _LISTING.fullmatch(text.strip().removesuffix(";").rstrip()):
        return _listing(connection, [*further, *names])
    wants_all = _LISTING.search(text)
    named = [name for name in [*further, *names] if name and (wants_all or name.lower().replace('"', '""') in text)]
    try:
        return _bind(connection, query, trace, _spelled_as_in(query, named))
    except duckdb.CatalogException as error:
        missing = re.search(r"Table with name (\w+) does not exist", str(error))
        if missing and missing[1].lower() in _NEED_EVENTS:
            # This fails, and says which events to record.
            trace.table(missing[1].lower())
        known = ", ".join([*further, *names[:20]]) + (", …" if len(names) > 20 else "")
        raise SelectionError(f"{printable(str(error).splitlines()[0])}\n  The tables are: {printable(known)}") from None


def _bind(
    connection: duckdb.DuckDBPyConnection, query: str, trace: _trace.Trace, names: list[str]
) -> duckdb.DuckDBPyRelation:
    """Tables of events get the column `thread` only for a query that misses it, since every event is then read."""
    import duckdb

    def bind(thread: bool) -> duckdb.DuckDBPyRelation:
        for name in names:
            connection.register(name, trace.table(name, thread=thread))
        relation = connection.sql(query)
        narrowed = _narrowed(connection, query, trace, names, thread)
        return relation if narrowed is None else narrowed

    try:
        return bind(thread=False)
    except duckdb.BinderException as error:
        if '"thread"' not in str(error).lower():
            raise
    return bind(thread=True)


def _narrowed(
    connection: duckdb.DuckDBPyConnection, query: str, trace: _trace.Trace, names: list[str], thread: bool
) -> duckdb.DuckDBPyRelation | None:
    """The same query over only the columns that it names, if that can be had.

    A `with` clause puts those in the tables' place for this query alone, so that later ones see the whole tables.
    """
    import duckdb

    reach = _columns.reach_of(connection, query)
    if reach is None:
        return None
    stand_ins = []
    for number, name in enumerate(name for name in names if name.lower() in reach.tables):
        known = trace.table(name, thread=thread).column_names
        columns = [column for column in known if column.lower() in reach.words] or known[:1]
        # To DuckDB a dictionary is text, and is faster than plain text.
        table = Table(trace._native.stream(name, None, thread, columns, dictionaries=True))
        connection.register(f"tracemill_narrowed_{number}", table)
        quoted = name.replace('"', '""')
        stand_ins.append(f'"{quoted}" as not materialized (select * from tracemill_narrowed_{number})')
    own = _WITH.match(query)
    start, rest = (own[0], "," + query[own.end() :]) if own else ("with ", query)
    try:
        return connection.sql(f"{start}{', '.join(stand_ins)}\n{rest}")
    except duckdb.ParserException:
        # The query has no table of the trace, or its own `with` clause cannot be joined so.
        return None


def _listing(connection: duckdb.DuckDBPyConnection, names: list[str]) -> duckdb.DuckDBPyRelation:
    """What `show tables` gives. DuckDB's own would lack names that differ only in case."""
    return connection.sql("select unnest(?::varchar[]) as name", params=[names])


def _spelled_as_in(query: str, names: list[str]) -> list[str]:
    """DuckDB ignores case and ovni's names do not, so among names that differ only by it, the query's own counts."""
    chosen: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name in query):
        other = chosen.get(name.lower())
        if other is not None and other in query:
            advice = "Use the `events` table, and compare its `name`."
            raise SelectionError(f"SQL cannot tell the tables {other!r} and {name!r} apart\n  {advice}")
        chosen[name.lower()] = name
    return list(chosen.values())
