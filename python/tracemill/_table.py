"""A table of a trace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import pandas
    import polars


class Table:
    """A table that pyarrow, Polars, pandas and DuckDB take as it is. It can be read any number of times."""

    # Native code must not call a consumer of the stream. One that lets go of the GIL would call back without it, while
    # PyO3 takes it to be held.

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    @property
    def column_names(self) -> list[str]:
        """The columns' names."""
        return self._native.column_names

    def to_pandas(self) -> pandas.DataFrame:
        """Its columns keep their Arrow types, so that an integer column with nulls stays exact."""
        import pandas
        import pyarrow

        return pyarrow.table(self).to_pandas(types_mapper=pandas.ArrowDtype)

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._native.__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    def __repr__(self) -> str:
        return repr(self._native)
