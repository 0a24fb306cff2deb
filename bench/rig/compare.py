"""Measures Paddock and then Debian's ZooKeeper on the same zoo.cfg, and prints the ratios.
With --baseline, measures two builds of Paddock in alternating rounds."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from . import baseline, charts, gaps, network, tables
from .bench import EXIT_FAILED, EXIT_MISSED, Bench, Failure
from .bench import common_parser, describe_machine, install, positive, prepare, say, some_of
from .results import Results
from .rows import CURVE_WORKLOADS, GAP_ROWS, ROWS, STAGES, STANDALONE, Stage, curve
from .servers import JARS, NAMES, PADDOCK, ZOOKEEPER, Cluster, running

CURVES = "curves"
CHOICES = [*ROWS, CURVES]
DEFAULT_RUNS = 3


def parse_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--runs", type=positive, metavar="N", help="take the median of N (3; with --baseline, 5)")
    add(
        "--rows",
        type=some_of([*CHOICES, *baseline.OWN_LINES]),
        help=f"some of {', '.join(CHOICES)}, with commas (all); "
        f"with --baseline also {', '.join(baseline.OWN_LINES)}",
    )
    add("--baseline", type=Path, metavar="DIR", help="compare with the paddockd in this folder")
    add("--only", choices=list(NAMES), help="measure this server alone")
    add("--charts", type=Path, metavar="DIR", help="draw ratios.svg and latency.svg here")
    add(
        "--from",
        dest="earlier",
        type=Path,
        metavar="FILE",
        help="start from these saved figures, and measure again only what --rows names",
    )
    arguments = parser.parse_args()
    rows = arguments.rows or []
    if not arguments.baseline:
        if paired := [name for name in rows if name in baseline.OWN_LINES]:
            parser.error(f"the row {paired[0]} needs --baseline")
    elif arguments.only or arguments.charts or arguments.earlier or CURVES in rows:
        parser.error("--baseline does not go with --only, --charts, --from or the curves")
    elif not (arguments.baseline / "paddockd").is_file():
        parser.error(f"--baseline: {arguments.baseline} has no paddockd")
    return arguments


def needed_packages(names: Sequence[str], kinds: Sequence[str]) -> dict[str, str]:
    packages = {"openssl": "openssl"} if "tls" in names else {}
    if GAP_ROWS.keys() & names:
        packages |= gaps.PACKAGES
    if "cut" in names:
        packages |= network.PACKAGES
    if ZOOKEEPER in kinds:
        packages |= JARS
        if "memory" in names:
            packages["default-jdk-headless"] = "jcmd"
    return packages


def measure_row(cluster: Cluster, name: str, results: Results) -> None:
    if name == CURVES:
        for workload in CURVE_WORKLOADS:
            points = list(curve(cluster, workload))
            results.curves.setdefault(workload, {})[cluster.kind] = points
            highest = tables.per_second(max(point["per_second"] for point in points))
            say(f"{NAMES[cluster.kind]:9}  {workload} at fixed rates: up to {highest}")
        return
    row = ROWS[name]
    figure = row.measure(cluster)
    results.runs[name][cluster.kind].append(figure)
    results.lost_connections[name][cluster.kind] += cluster.lost_connections
    cluster.lost_connections.clear()
    say(f"{NAMES[cluster.kind]:9}  {row.label}: {row.show(figure)}")


def plan(stage: Stage, kind: str, names: Sequence[str], runs: int | None) -> list[list[str]]:
    """For each start of the servers, the rows to measure, in order."""
    rows = [name for name in ROWS if name in names and ROWS[name].stage is stage]
    counts = {name: runs or (1 if ROWS[name].takes_minutes else DEFAULT_RUNS) for name in rows}
    if stage.refills and kind == PADDOCK:
        starts = range(max(counts.values(), default=0))
        return [[name for name in rows if start < counts[name]] for start in starts]
    steps = [name for name in rows for _ in range(counts[name])]
    if stage is STANDALONE and CURVES in names:
        steps.append(CURVES)
    return [steps] if steps else []


def measure_stage(
    bench: Bench, stage: Stage, kind: str, starts: list[list[str]], results: Results
) -> bool:
    for name in {name for steps in starts for name in steps} - {CURVES}:
        results.runs.setdefault(name, {})[kind] = []
        results.lost_connections.setdefault(name, {})[kind] = []
    try:
        for steps in starts:
            with running(bench, kind, stage.layout) as cluster:
                for name in steps:
                    measure_row(cluster, name, results)
    except (Failure, OSError) as failure:
        say(f"FAILED: {NAMES[kind]}, {stage.name}: {failure}")
        return False
    return True


def main() -> int:
    arguments = parse_arguments()
    if arguments.baseline:
        slow = [name for name, row in ROWS.items() if row.takes_minutes]
        names = arguments.rows or [name for name in baseline.LINES if name not in slow]
        install(needed_packages(names, [PADDOCK]))
        return baseline.compare(prepare(arguments), names, arguments)

    names = arguments.rows or ([] if arguments.earlier else CHOICES)
    kinds = [arguments.only] if arguments.only else [PADDOCK, ZOOKEEPER]
    results = Results(describe_machine(), arguments.quick)
    if arguments.earlier:
        results = Results.read(arguments.earlier)
        results.quick |= arguments.quick
    if arguments.charts:
        install({"gnuplot-nox": "gnuplot"})

    succeeded = True
    if names:
        install(needed_packages(names, kinds))
        bench = prepare(arguments)
        runs = 1 if bench.quick else arguments.runs
        for stage in STAGES:
            for kind in kinds:
                starts = plan(stage, kind, names, runs)
                succeeded &= measure_stage(bench, stage, kind, starts, results)
                if arguments.json:
                    results.write(arguments.json)

    print(results.table(arguments.markdown))
    if arguments.charts:
        charts.draw_all(results, arguments.charts)
    if not succeeded:
        return EXIT_FAILED
    return EXIT_MISSED if any(results.is_met(name) is False for name in ROWS) else 0
