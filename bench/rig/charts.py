"""Draws a comparison with gnuplot."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from . import tables
from .bench import Failure
from .results import Results
from .rows import ROWS
from .servers import NAMES, PADDOCK, ZOOKEEPER

COLOURS = {PADDOCK: "#1b7f5c", ZOOKEEPER: "#c2571a"}
STYLE = """
set encoding utf8
set border 3 lc rgb '#888888'
set tics nomirror out scale 0.5,0 textcolor rgb '#222222'
"""
RATE_TICS = "'1k' 1e3, '10k' 1e4, '100k' 1e5, '1M' 1e6, '10M' 1e7"
LATENCY_TICS = "'10 µs' 10, '100 µs' 100, '1 ms' 1e3, '10 ms' 1e4, '100 ms' 1e5, '1 s' 1e6"


def block(name: str, lines: Iterable[str]) -> str:
    return "\n".join([f"${name} << END", *lines, "END", ""])


def draw(path: Path, width: int, height: int, script: str) -> None:
    terminal = f"set terminal svg size {width},{height} font 'sans-serif,13' noenhanced"
    text = f"{terminal} background rgb 'white'\n{STYLE}{script}"
    drawn = subprocess.run(["gnuplot"], input=text.encode(), capture_output=True, check=False)
    if drawn.returncode != 0:
        raise Failure(f"gnuplot: {drawn.stderr.decode(errors='replace')}")
    path.write_bytes(drawn.stdout)


def draw_ratios(results: Results, path: Path) -> None:
    advantages = ((row, results.advantage(name)) for name, row in ROWS.items())
    ratios = {row.label: (ratio, row.target) for row, ratio in advantages if ratio}
    if not ratios:
        return
    lines = (
        f'{-place} {ratio} {target or 0} "{label}" "{tables.significant(ratio)}×"'
        for place, (label, (ratio, target)) in enumerate(ratios.items())
    )
    lowest = min(1, *(0.8 * ratio for ratio, _ in ratios.values()))
    highest = 1.6 * max(max(ratio, target or 1) for ratio, target in ratios.values())
    script = f"""
set title 'How many times better Paddock does than ZooKeeper'
set logscale x
set xrange [{lowest}:{highest}]
set xtics ({', '.join(f"'{tic}×' {tic}" for tic in (1, 2, 5, 10, 20, 50, 100, 200))})
set yrange [{0.3 - len(ratios)}:0.7]
set ytics scale 0
set lmargin at screen 0.42
set grid xtics lc rgb '#dddddd' dt solid
set key below
plot $ratios using 2:1:(1):2:($1-0.32):($1+0.32):ytic(4) with boxxyerror \\
        fill solid noborder lc rgb '{COLOURS[PADDOCK]}' title 'measured', \\
    '' using ($3 > 0 ? $3 : NaN):1 with points pt 13 ps 0.9 lc rgb '#f2b134' title 'target', \\
    '' using ({highest}):1:5 with labels right notitle
"""
    draw(path, 900, 120 + 28 * len(ratios), block("ratios", lines) + script)


def draw_latency(results: Results, path: Path) -> None:
    if not results.curves:
        return
    script = f"""
set multiplot layout 1,{len(results.curves)}
set logscale xy
set xlabel 'requests offered per second' offset 0,0.8
set xtics ({RATE_TICS})
set ytics ({LATENCY_TICS})
set xrange [3e3:*]
set yrange [8:2e6]
set grid lc rgb '#dddddd' dt solid
set key below maxrows 2 height 1
"""
    for workload, servers in results.curves.items():
        lines = []
        for kind, points in servers.items():
            script += block(kind, (f"{p['rate']} {p['p50_us']} {p['p99_us']}" for p in points))
            look = f"with linespoints lw 2 ps 0.5 lc rgb '{COLOURS[kind]}'"
            lines.append(f"${kind} using 1:2 {look} pt 7 title '{NAMES[kind]} p50'")
            lines.append(f"${kind} using 1:3 {look} pt 6 dt 2 title '{NAMES[kind]} p99'")
        script += f"set title '{workload}, 64 connections'\nplot {', '.join(lines)}\n"
    draw(path, 900, 420, script + "unset multiplot\n")


def draw_all(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draw_ratios(results, folder / "ratios.svg")
    draw_latency(results, folder / "latency.svg")
