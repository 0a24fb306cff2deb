"""Measures Paddock on io_uring and on epoll in alternating rounds, and prints the ratios."""

import json
import statistics
from dataclasses import replace

from . import tables
from .bench import EXIT_MISSED, Bench
from .bench import common_parser, describe_machine, positive, prepare, say, some_of
from .load import Figures
from .rounds import DEFAULT_ROUNDS, alternate, rows_on_new_servers
from .rows import ROWS

BACKENDS = ("io_uring", "epoll")
CHOICES = ("get", "set", "create", "set3", "mixed3", "cpu", "get1", "set1", "fanout", "storm")
# The least part of io_uring's rate that epoll must reach.
TARGETS = {"get": 0.7, "set": 0.7}

Runs = dict[str, list[float]]  # by back end


def measure(bench: Bench, name: str, rounds: int) -> Runs:
    """Each figure comes from new servers. The generator's back end is the same for all."""
    row = ROWS[name]
    sides = {io: replace(bench, settings={**bench.settings, "paddock.io": io}) for io in BACKENDS}

    def report(backend: str, figures: Figures) -> None:
        say(f"{backend:8}  {row.label}: {row.show(figures[name])}")

    return alternate(sides, rows_on_new_servers(name), rounds, report)[name]


def cells(name: str, runs: Runs, quick: bool) -> list[str]:
    row, target = ROWS[name], TARGETS.get(name)
    uring, epoll = (statistics.median(runs[backend]) for backend in BACKENDS)
    share = row.advantage(epoll, uring)
    shares = list(map(row.advantage, runs["epoll"], runs["io_uring"]))
    return [
        row.label,
        row.show(uring),
        row.show(epoll),
        f"{share:.0%}",
        f"{min(shares):.0%} to {max(shares):.0%}",
        f"{target:.0%}" if target else "",
        "" if quick or not target else "met" if share >= target else "MISSED",
    ]


def main() -> int:
    parser = common_parser(__doc__)
    add = parser.add_argument
    add("--rounds", type=positive, metavar="N", help="take the median of N rounds (5)")
    add(
        "--rows",
        type=some_of(CHOICES),
        default=list(TARGETS),
        help=f"some of {', '.join(CHOICES)}, with commas ({','.join(TARGETS)})",
    )
    arguments = parser.parse_args()
    bench = prepare(arguments)
    rounds = 1 if bench.quick else arguments.rounds or DEFAULT_ROUNDS
    runs: dict[str, Runs] = {}
    for name in arguments.rows:
        runs[name] = measure(bench, name, rounds)
        if arguments.json:
            arguments.json.write_text(json.dumps(runs, indent=1) + "\n")

    heading = ["Workload", *BACKENDS, "epoll's speed", "By round", "Target", "Verdict"]
    rows = [cells(name, figures, bench.quick) for name, figures in runs.items()]
    print(tables.render([heading, *rows], "<>>>>><", arguments.markdown))
    what = "A quick trial, not a measurement," if bench.quick else f"Medians of {rounds} rounds"
    print(f"\n{what} on {describe_machine()}.")
    return EXIT_MISSED if any(row[-1] == "MISSED" for row in rows) else 0
