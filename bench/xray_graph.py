"""The edges of llvm-xray's call graph and of ours, in one form."""

from __future__ import annotations

import json
import re
from collections import Counter

Edges = Counter[tuple[str, str]]


def of_llvm(dot: str, names: dict[int, str]) -> Edges:
    """From `llvm-xray graph -e count`, with each id's name. Its root, the id 0, is no function."""
    edges: Edges = Counter()
    for caller, callee, count in re.findall(r'^F(\d+) -> F(\d+) \[label="(\d+)"', dot, re.M):
        if int(caller):
            edges[names[int(caller)], names[int(callee)]] += int(count)
    return edges


def of_ours(graph: str) -> Edges:
    """From `graph --format json`. Functions of one name are taken together."""
    edges: Edges = Counter()
    for edge in json.loads(graph)["edges"]:
        caller, callee = (re.sub(r" #\d+$", "", edge[end]) for end in ("caller", "callee"))
        edges[caller, callee] += edge["count"]
    return edges


def names_by_id(info: str) -> dict[int, str]:
    """From `info EXECUTABLE --json`."""
    return {function["id"]: function["name"] for function in json.loads(info)["functions"]}
