"""Figures and tables as text."""

from collections.abc import Sequence


def significant(value: float) -> str:
    """Three digits, and never an exponent."""
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def stepped(value: float, *suffixes: str) -> str:
    """Each suffix stands for a thousand times the one before it."""
    for suffix in suffixes[:-1]:
        if abs(value) < 999.5:
            return significant(value) + suffix
        value /= 1000
    return significant(value) + suffixes[-1]


def per_second(value: float) -> str:
    return stepped(value, "/s", "k/s", "M/s")


def duration(microseconds: float) -> str:
    return stepped(microseconds, " µs", " ms", " s")


def size(count: float) -> str:
    return stepped(count, " B", " kB", " MB", " GB")


def render(rows: Sequence[Sequence[str]], alignment: str, markdown: bool) -> str:
    """The first row is the heading. `alignment` has a < or a > for each column."""
    if markdown:
        rule = ["---:" if side == ">" else "---" for side in alignment]
        return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])
    widths = [max(map(len, column)) for column in zip(*rows)]
    padded = ((f"{c:{side}{w}}" for c, side, w in zip(row, alignment, widths)) for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)
