"""Which columns a query can see, by DuckDB's own parse of it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import duckdb

# What a `from` clause may consist of. The rest, such as `pivot` and `query_table()`, takes unnamed columns.
_PLAIN_SOURCES = {"BASE_TABLE", "JOIN", "SUBQUERY", "EMPTY", "EXPRESSION_LIST"}
_SOURCE_KEYS = {"from_table", "left", "right"}
_UNNAMING_EXPRESSIONS = {"STAR", "POSITIONAL_REFERENCE"}

Node = dict[str, Any]


class Reach(NamedTuple):
    """Names in a query, in lower case."""

    tables: set[str]
    # Every word that could name a column.
    words: set[str]


def reach_of(connection: duckdb.DuckDBPyConnection, query: str) -> Reach | None:
    """`None` if the query is not one `select` statement, or may use a column that it does not name."""
    ((text,),) = connection.execute("select json_serialize_sql(?::varchar)", [query]).fetchall()
    try:
        parsed = json.loads(text)
    except RecursionError:
        return None
    if parsed["error"] or len(parsed["statements"]) != 1:
        return None
    nodes = list(_nodes(parsed))
    if any(map(_takes_unnamed_columns, nodes)):
        return None
    tables = [node for node in nodes if node.get("type") == "BASE_TABLE"]
    # A table's name or alias, where a column could stand, is its whole row.
    rows = {table[key].lower() for table in tables for key in ("table_name", "alias")} - {""}
    if any(word.lower() in rows for node in nodes for word in _operands(node)):
        return None
    naming = [node for node in nodes if "class" in node or "using_columns" in node]
    words = {word.lower() for node in naming for word in _texts(node) if word}
    return Reach({table["table_name"].lower() for table in tables}, words)


def _nodes(root: Node) -> Iterator[Node]:
    waiting: list[Any] = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _takes_unnamed_columns(node: Node) -> bool:
    # Only expressions have a class. Their `left` and `right` are no part of a `from` clause.
    if "class" in node:
        return node["class"] in _UNNAMING_EXPRESSIONS
    sources = [node[key] for key in _SOURCE_KEYS if isinstance(node.get(key), dict) and "alias" in node[key]]
    is_renamed = node.get("type") == "BASE_TABLE" and bool(node.get("column_name_alias"))
    is_natural = node.get("ref_type") == "NATURAL"
    return is_renamed or is_natural or any(source["type"] not in _PLAIN_SOURCES for source in sources)


def _operands(node: Node) -> list[str]:
    """The words that an expression takes as values. In `e.to_json()`, that is what looks like the function's schema."""
    if node.get("class") == "COLUMN_REF":
        return [node["column_names"][-1]]
    if node.get("class") == "FUNCTION":
        return [node.get("schema", ""), *node.get("qualified_name", {}).get("path", [])[:-1]]
    return []


def _texts(node: Node) -> list[str]:
    return [*node.get("column_names", []), *node.get("using_columns", []), node.get("catalog", ""), *_operands(node)]
