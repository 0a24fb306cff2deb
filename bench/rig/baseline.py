"""Compares this build of Paddock with another. One generator, this build's, loads both."""

import argparse
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from . import tables
from .bench import EXIT_FAILED, EXIT_MISSED, Bench, Failure, describe_machine, say
from .load import Figures
from .rounds import DEFAULT_ROUNDS, Runs, Trial, alternate, rows_on_new_servers
from .rows import CUT, FILLED, REGISTRY, ROWS, run_workload
from .servers import PADDOCK, Layout, running

BASELINE, BUILD = SIDES = ("baseline", "this build")
TOLERANCE = 0.05
ONE_PIPELINE = "set -c 1 -p 65536 -v 1 --keys 1"


@dataclass(frozen=True)
class Line:
    """Of the table. It shows one figure, or the first of two divided by the second."""

    label: str
    figures: Sequence[str]
    show: Callable[[float], str]
    more_is_better: bool
    # What this build must reach. Without one it must be within TOLERANCE of the baseline.
    limit: float | None = None

    def value(self, runs: Runs, side: str) -> float:
        medians = [statistics.median(runs[name][side]) for name in self.figures]
        return medians[0] / medians[1] if len(medians) == 2 else medians[0]

    def by_round(self, runs: Runs, side: str) -> list[float]:
        rounds = zip(*(runs[name][side] for name in self.figures))
        return [each[0] / each[1] if len(each) == 2 else each[0] for each in rounds]

    def bound(self) -> float:
        return self.limit or (1 - TOLERANCE if self.more_is_better else 1 + TOLERANCE)


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def on_new_server(bench: Bench, workload: str, reactors: int = 0, tuned: bool = True) -> Figures:
    settings = {"paddock.reactors": str(reactors)} if reactors else {}
    with running(bench, PADDOCK, Layout(tuned=tuned, settings=settings)) as cluster:
        return run_workload(cluster, workload)


def sets(bench: Bench) -> Figures:
    tuned = on_new_server(bench, "set")
    return {
        "set": tuned["per_second"],
        "consensus": tuned["server_main_cpu_us"],
        "defaults": on_new_server(bench, "set", tuned=False)["per_second"],
    }


def reactors(bench: Bench) -> Figures:
    return {f"reactors {n}": on_new_server(bench, "set", n)["server_cpu_us"] for n in (1, 16)}


def pipeline(bench: Bench) -> Figures:
    runs = {n: on_new_server(bench, ONE_PIPELINE, n, tuned=False) for n in (1, 63)}
    return {f"pipeline {n}": figures["per_second"] for n, figures in runs.items()}


# The lines that only a comparison of two builds has.
OWN_LINES = {
    "consensus": Line("set, consensus thread's CPU", ["consensus"], tables.duration, False),
    "defaults": Line("set, default settings against tuned", ["defaults", "set"], times, True, 0.95),
    "reactors": Line(
        "set, CPU at 16 reactors against 1", ["reactors 16", "reactors 1"], times, False, 1.5
    ),
    "pipeline": Line(
        "one pipelining client, 63 reactors against 1",
        ["pipeline 63", "pipeline 1"],
        times,
        True,
        0.7,
    ),
}
LINES = {
    name: Line(row.label, [name], row.show, row.show is tables.per_second)
    for name, row in ROWS.items()
} | OWN_LINES


def trials_for(names: Sequence[str]) -> Mapping[tuple[str, ...], Trial]:
    """By the lines that each gives. Lines that can share a run do."""
    shared: dict[tuple[str, ...], Trial] = {
        ("set", "consensus", "defaults"): sets,
        ("reactors",): reactors,
        ("pipeline",): pipeline,
    }
    for stage in (FILLED, REGISTRY):
        rows = tuple(name for name in ROWS if name in names and ROWS[name].stage is stage)
        shared[rows] = rows_on_new_servers(*rows)
    alone = [name for name in ROWS if not any(name in lines for lines in shared)]
    # The process does not leave the network namespace that cutting links takes.
    alone.sort(key=lambda name: ROWS[name].stage is CUT)
    trials = shared | {(name,): rows_on_new_servers(name) for name in alone}
    return {lines: trial for lines, trial in trials.items() if set(lines) & set(names)}


def cells(line: Line, runs: Runs, quick: bool) -> list[str]:
    before, now = (line.value(runs, side) for side in SIDES)
    ratios = [b / a for a, b in zip(*(line.by_round(runs, side) for side in SIDES))]
    judged = now if line.limit else now / before
    is_met = judged >= line.bound() if line.more_is_better else judged <= line.bound()
    sign = "≥" if line.more_is_better else "≤"
    return [
        line.label,
        line.show(before),
        line.show(now),
        times(now / before),
        f"{times(min(ratios))} to {times(max(ratios))}",
        f"{'this build' if line.limit else 'ratio'} {sign} {line.bound():g}",
        "" if quick else "met" if is_met else "MISSED",
    ]


def report(side: str, figures: Figures) -> None:
    shown = (f"{name}: {tables.significant(figure)}" for name, figure in figures.items())
    say(f"{side:10}  {', '.join(shown)}")


def compare(bench: Bench, names: Sequence[str], arguments: argparse.Namespace) -> int:
    server = arguments.baseline.resolve() / "paddockd"
    sides = {BASELINE: replace(bench, server=server), BUILD: bench}
    rounds = 1 if bench.quick else arguments.runs or DEFAULT_ROUNDS
    runs: Runs = {}
    rows = []
    succeeded = True
    for lines, trial in trials_for(names).items():
        try:
            runs |= alternate(sides, trial, rounds, report)
        except (Failure, OSError) as failure:
            say(f"FAILED: {', '.join(lines)}: {failure}")
            succeeded = False
            continue
        rows += [cells(LINES[name], runs, bench.quick) for name in lines]
        if arguments.json:
            arguments.json.write_text(json.dumps(runs, indent=1) + "\n")

    heading = ["Workload", "Baseline", "This build", "Ratio", "By round", "Target", "Verdict"]
    print(tables.render([heading, *rows], "<>>>>><", arguments.markdown))
    what = "A quick trial, not a measurement," if bench.quick else f"Medians of {rounds} rounds"
    print(f"\n{what} on {describe_machine()}.")
    if not succeeded:
        return EXIT_FAILED
    return EXIT_MISSED if any(row[-1] == "MISSED" for row in rows) else 0
