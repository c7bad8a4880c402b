"""Parquet against Polars, and SQL against `stats`."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measure import OURS, PYTHON, Command, Cost, Table, agree, in_turns, measure, output

COUNT_BY_NAME = "select name, count(*) from events group by name"


def in_python(*arguments: str | Path) -> Any:
    return json.loads(output([PYTHON, Path(__file__).with_name("table_jobs.py"), *arguments]))


def parquet(table: Table, trace: Path, convert: Callable[[], Cost], folder: Path) -> None:
    """`convert` writes the trace to `folder`."""
    written: dict[str, Any] = {}

    def polars() -> Cost:
        written.update(in_python("polars", trace, folder, folder.parent))
        return Cost(written["seconds"])

    ours, theirs = in_turns(convert, polars)
    peer = f"Polars {written['version']}, from memory"
    table.add(f"{trace.name} to parquet", ours, peer, theirs, 2, memory=256)
    table.size("its files", sum(file.stat().st_size for file in folder.iterdir()), peer, written["bytes"])


def count_by_name(table: Table, trace: Path) -> None:
    names = json.loads(output([OURS, "stats", "--json", trace]))["names"]

    def query() -> Cost:
        answer = in_python("sql", trace, COUNT_BY_NAME)
        agree("the counts by name", dict(answer["rows"]), names)
        return Cost(answer["seconds"])

    command: Command = [PYTHON, "-m", "tracemill", "sql", COUNT_BY_NAME, trace]
    count = partial(measure, [OURS, "stats", trace], 3)
    stats, queried, commanded = in_turns(count, query, partial(measure, command), rounds=7)
    limit = Cost(3 * stats.seconds)
    table.add("SQL count by name, in Python", queried, "three times `stats`", limit, 1)
    table.add("SQL count by name, as a command", commanded, "three times `stats`", limit, 1, memory=512)
