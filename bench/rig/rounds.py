"""Measures two sides in turn, so that a change in the machine's speed falls on both."""

from collections.abc import Callable, Mapping

from .bench import Bench
from .load import Figures
from .rows import ROWS
from .servers import PADDOCK, running

DEFAULT_ROUNDS = 5

Trial = Callable[[Bench], Figures]
Runs = dict[str, dict[str, list[float]]]  # by figure and then by side: one for each round


def rows_on_new_servers(*names: str) -> Trial:
    """The rows must share a stage."""

    def trial(bench: Bench) -> Figures:
        with running(bench, PADDOCK, ROWS[names[0]].stage.layout) as cluster:
            return {name: ROWS[name].measure(cluster) for name in names}

    return trial


def alternate(
    sides: Mapping[str, Bench], trial: Trial, rounds: int, report: Callable[[str, Figures], None]
) -> Runs:
    """The side that goes first in one round goes last in the next."""
    runs: Runs = {}
    for number in range(rounds):
        for side in reversed(list(sides)) if number % 2 else list(sides):
            figures = trial(sides[side])
            report(side, figures)
            for name, figure in figures.items():
                runs.setdefault(name, {}).setdefault(side, []).append(figure)
    return runs
