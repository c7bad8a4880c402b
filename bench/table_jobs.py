"""Print what tables take in Python, as JSON. Imports are not timed.

usage: table_jobs.py polars TRACE OUR_PARQUET SCRATCH | table_jobs.py sql TRACE QUERY
"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any

import duckdb
import polars
import pyarrow.parquet
import tracemill


def write_with_polars(trace: str, ours: str, scratch: str) -> dict[str, Any]:
    """Writes the tables of our Parquet files from memory, with Polars' defaults, and checks our files by them."""
    seconds, size, copy = 0.0, 0, Path(scratch) / "polars.parquet"
    for file in Path(ours).iterdir():
        name = pyarrow.parquet.read_metadata(file).metadata[b"tracemill.table"].decode()
        frame = tracemill.open(trace).table(name).to_polars().rechunk()
        if not polars.read_parquet(file).equals(frame):
            raise SystemExit(f"{file} differs from its table")
        start = time.perf_counter()
        frame.write_parquet(copy)
        seconds += time.perf_counter() - start
        size += copy.stat().st_size
        copy.unlink()
    return {"seconds": seconds, "bytes": size, "version": polars.__version__}


def run_query(trace: str, query: str) -> dict[str, Any]:
    start = time.perf_counter()
    rows = tracemill.sql(query, trace).fetchall()
    return {"seconds": time.perf_counter() - start, "rows": rows, "version": duckdb.__version__}


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    print(json.dumps(write_with_polars(*arguments) if job == "polars" else run_query(*arguments)))
