"""A Spark data source: `register(spark)`, then `spark.read.format("tracemill").option("table", NAME).load(PATH)`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession, datasource
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from . import _trace

DEFAULT_SPLIT_BYTES = 64 << 20
TEXT_OPTIONS = ("begin", "end", "duration", "event", "exclude", "where", "span", "kind", "thread", "switch")
PATH_OPTIONS = ("instr_map", "symbols", "key_file", "metadata")


def register(spark: SparkSession) -> None:
    """Make the format `tracemill` known to a session."""
    spark.dataSource.register(TracemillSource)


class TracemillSource(datasource.DataSource):
    """Reads one table of a trace.

    Its options are `table`, `split_bytes`, and of `tracemill.open`'s, `strict`, the `TEXT_OPTIONS` and the
    `PATH_OPTIONS`.
    """

    @classmethod
    def name(cls) -> str:
        return "tracemill"

    def schema(self) -> StructType:
        return from_arrow_schema(_Reader(dict(self.options)).schema)

    def reader(self, schema: StructType) -> datasource.DataSourceReader:
        return _Reader(dict(self.options))


@dataclass
class _Part(datasource.InputPartition):
    """A stream and two positions in it; `None` for the whole trace."""

    place: str | None


class _Reader(datasource.DataSourceReader):
    """It takes no filters from Spark, which would keep the narrowed reader for the DataFrame's later queries."""

    def __init__(self, options: dict[str, str]) -> None:
        self.path = os.path.abspath(options["path"].removeprefix("file:"))
        self.options: dict[str, Any] = {name: options[name] for name in TEXT_OPTIONS if name in options}
        self.options |= {name: os.path.abspath(options[name]) for name in PATH_OPTIONS if name in options}
        self.options["strict"] = options.get("strict", "false").lower() == "true"
        self.table = options.get("table", "events")
        self.split_bytes = int(options.get("split_bytes", DEFAULT_SPLIT_BYTES))
        self.schema = pa.schema(map(_signed, pa.schema(self._open().table(self.table))))

    def partitions(self) -> Sequence[datasource.InputPartition]:
        trace = self._open()
        # An analysis needs the whole trace: a span's halves, for one, may lie in any two parts.
        is_analysed = self.table != "events" and self.table in trace.further_names()
        places = [] if is_analysed else trace._native.parts(self.split_bytes)
        return [_Part(place) for place in places] or [_Part(None)]

    def read(self, partition: datasource.InputPartition) -> Iterator[pa.RecordBatch]:
        place = partition.place if isinstance(partition, _Part) else None
        for batch in pa.RecordBatchReader.from_stream(self._open()._native.stream(self.table, place)):
            yield batch.cast(self.schema)

    def _open(self) -> _trace.Trace:
        return _trace.open(self.path, threads=1, **self.options)


def _signed(field: pa.Field) -> pa.Field:
    """Spark has no unsigned types, so each becomes the next that holds it."""
    wider = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
    if pa.types.is_unsigned_integer(field.type):
        return field.with_type(wider[field.type.bit_width])
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_signed(field.type.value_field)))
    return field.with_type(pa.struct(map(_signed, field.type))) if pa.types.is_struct(field.type) else field
