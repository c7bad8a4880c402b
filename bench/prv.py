"""What a Paraver trace says, apart from how its lines are cut and ordered."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(slots=True)
class Series:
    """One type in one row. Of several values at one time, the last counts."""

    digest: int = 0
    settled: int = 0
    time: int = 0
    value: int = 0

    def settle(self) -> None:
        if self.value != self.settled:
            self.settled = self.value
            self.digest = hash((self.digest, self.time, self.value))


def frame(prv: Path) -> tuple[bytes, list[str]]:
    """The header from its duration on, and the names of the rows."""
    with prv.open("rb") as lines:
        return next(lines).split(b"):")[1], prv.with_suffix(".row").read_text().split()


def digests(prv: Path) -> dict[tuple[int, int], int]:
    """By row and type, a hash of the changes of value."""
    series: dict[tuple[int, int], Series] = {}
    with prv.open("rb") as lines:
        next(lines)
        for line in lines:
            row, time, *pairs = map(int, line.split(b":")[4:])
            for number, value in zip(pairs[::2], pairs[1::2], strict=True):
                own = series.get((row, number)) or series.setdefault((row, number), Series())
                if time != own.time:
                    own.settle()
                own.time = time
                own.value = value
    for own in series.values():
        own.settle()
    return {key: own.digest for key, own in series.items() if own.digest}
