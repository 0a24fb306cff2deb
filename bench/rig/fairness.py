"""A modest writer's latency, alone and beside a client that floods writes under a rate limit."""

import statistics
from dataclasses import dataclass

from .bench import Bench
from .load import generate, holding
from .servers import PADDOCK, Layout, running

ROUNDS = 5
FLOODER_LIMIT = 2000
FLOODER = "set -c 64 -p 32 --source 127.0.0.2"


@dataclass(frozen=True)
class Latencies:
    alone_us: float
    beside_us: float
    flood_per_second: float


def modest_writer_latencies(bench: Bench) -> Latencies:
    """Each is the median over rounds, in which the two cases take turns."""
    layout = Layout(settings={"paddock.requestsPerSecondPerAddress": str(FLOODER_LIMIT)})
    times = f"--warmup {bench.seconds(0.5)} --duration {bench.seconds(3)}"
    modest = f"set -c 1 --rate 200 --keys 10 {times}"
    alone, beside, floods = [], [], []
    with running(bench, PADDOCK, layout) as cluster:
        for _ in range(1 if bench.quick else ROUNDS):
            alone.append(generate(cluster, modest)["p50_us"])
            with holding(cluster, f"{FLOODER} --keys 100 --warmup {bench.seconds(1.5)}") as flood:
                beside.append(generate(cluster, modest)["p50_us"])
            floods.append(flood.figures["per_second"])
    return Latencies(statistics.median(alone), statistics.median(beside), statistics.median(floods))
