"""The figures of a comparison, on disk and as a table."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import tables
from .bench import Failure
from .load import Figures
from .rows import ROWS
from .servers import PADDOCK, ZOOKEEPER


@dataclass
class Results:
    machine: str
    quick: bool
    # By row and then by server: each run's figure.
    runs: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # By workload and then by server: a point for each offered rate.
    curves: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    # By row and then by server: how many the client lost in each fault.
    lost_connections: dict[str, dict[str, list[int]]] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Results":
        try:
            return Results(**json.loads(path.read_text(encoding="utf-8-sig")))
        except (ValueError, TypeError) as error:
            raise Failure(f"{path} was not saved by bench/compare: {error}") from error

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def median(self, row: str, kind: str) -> float | None:
        figures = self.runs.get(row, {}).get(kind)
        return statistics.median(figures) if figures else None

    def lost(self, row: str, kind: str) -> list[int]:
        return self.lost_connections.get(row, {}).get(kind, [])

    def advantage(self, row: str) -> float | None:
        paddock, zookeeper = self.median(row, PADDOCK), self.median(row, ZOOKEEPER)
        return ROWS[row].advantage(paddock, zookeeper) if paddock and zookeeper else None

    def is_met(self, row: str) -> bool | None:
        """None if there is nothing to judge by."""
        if self.quick:
            return None
        if limit := ROWS[row].limit:
            median, lost = self.median(row, PADDOCK), self.lost(row, PADDOCK)
            return median <= limit and not any(lost) if median else None
        advantage, target = self.advantage(row), ROWS[row].target
        return advantage >= target if advantage and target else None

    def figure(self, row: str, kind: str) -> str:
        median, lost = self.median(row, kind), self.lost(row, kind)
        shown = ROWS[row].show(median) if median else ""
        return f"{shown}, {sum(lost)} lost in {len(lost)}" if lost else shown

    def cells(self, name: str) -> list[str]:
        row = ROWS[name]
        advantage = self.advantage(name)
        target = f"{row.target:g}×" if row.target else ""
        is_single = all(len(figures) == 1 for figures in self.runs[name].values())
        return [
            f"{row.label} (one run)" if row.takes_minutes and is_single else row.label,
            *(self.figure(name, kind) for kind in (ZOOKEEPER, PADDOCK)),
            f"{tables.significant(advantage)}×" if advantage else "",
            f"{row.show(row.limit)}, none lost" if row.limit else target,
            {True: "met", False: "MISSED", None: ""}[self.is_met(name)],
        ]

    def table(self, markdown: bool) -> str:
        heading = ["Workload", "ZooKeeper", "Paddock", "Better by", "Target", "Verdict"]
        rows = [self.cells(name) for name in ROWS if name in self.runs]
        usual = [row for name, row in self.runs.items() if not ROWS[name].takes_minutes]
        rows_counted = usual or self.runs.values()
        fewest = min((len(figures) for row in rows_counted for figures in row.values()), default=0)
        runs = f"Medians of {fewest} runs" if fewest > 1 else "One run"
        note = f"{'A quick trial, not a measurement,' if self.quick else runs} on {self.machine}."
        if any(self.lost(name, kind) for name in self.runs for kind in (ZOOKEEPER, PADDOCK)):
            note += ' "1 lost in 5" is one lost connection in five failures of the leader.'
        return f"{tables.render([heading, *rows], '<>>>><', markdown)}\n\n{note}"
