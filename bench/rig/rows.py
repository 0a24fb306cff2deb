"""The rows of the comparison: what each must show, and how it is measured."""

import signal
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from . import gaps, tables
from .bench import Failure
from .load import JVM_WARMUP_S, Figures, generate
from .servers import RELEASE_DELAY_S, ZOOKEEPER, Cluster, Layout

WARMUP_SHARE = 1 / 3  # of the window
FILLED_NODES = 1_000_000
# With these, each leaf's path has 20 bytes.
FILLED_ROOT = "/f"
FILLED_PARENT_DIGITS = 4

FLEET = {"count": 12_500, "connections": 2_500}
# A deploy restarts only a few instances a second, so it needs longer than other runs.
DEPLOY_WINDOWS = 4

CURVE_WORKLOADS = ("get", "set")
CURVE_RATES = [5000 * 2**step for step in range(11)]
CURVE_WINDOW_S = 1.5


@dataclass(frozen=True)
class Stage:
    """Rows that share running servers, and so a warm JVM."""

    name: str
    layout: Layout = Layout()
    # Paddock gets an empty disk for each run. ZooKeeper takes too long to fill for that.
    refills: bool = False


STANDALONE = Stage("standalone")
# With one client, handing requests to worker threads only costs ZooKeeper time.
ONE_CLIENT = Stage("one client", Layout(jvm_flags=["-Dzookeeper.nio.numWorkerThreads=0"]))
TLS = Stage("TLS", Layout(tls=True))
ENSEMBLE = Stage("3 members", Layout(members=3))
FILLED = Stage("1M nodes", refills=True)
REGISTRY = Stage("registry", refills=True)
# Last, since the process does not leave the network namespace that this takes.
CUT = Stage("3 members, cut links", Layout(members=3, links_can_be_cut=True))
STAGES = (STANDALONE, ONE_CLIENT, TLS, ENSEMBLE, FILLED, REGISTRY, CUT)


@dataclass(frozen=True)
class Row:
    label: str
    stage: Stage
    target: float | None
    show: Callable[[float], str]
    measure: Callable[[Cluster], float]
    limit: float | None = None  # the most that Paddock's own figure may be
    takes_minutes: bool = False

    def advantage(self, paddock: float, zookeeper: float) -> float:
        return paddock / zookeeper if self.show is tables.per_second else zookeeper / paddock


def warmup(cluster: Cluster, workload: str) -> str:
    """A JVM gets its long warm-up on each workload once."""
    is_cold = cluster.kind == ZOOKEEPER and workload not in cluster.warmed
    cluster.warmed.add(workload)
    bench = cluster.bench
    return f"--warmup {bench.seconds(JVM_WARMUP_S if is_cold else WARMUP_SHARE * bench.window_s)}"


def run_workload(cluster: Cluster, workload: str, windows: int = 1, **counts: int) -> Figures:
    """`counts` are the options that --quick scales down."""
    bench = cluster.bench
    sizes = " ".join(f"--{name} {bench.scaled(count)}" for name, count in counts.items())
    times = f"{warmup(cluster, workload)} --duration {bench.seconds(windows * bench.window_s)}"
    return generate(cluster, f"{workload} {sizes} {times}")


def figure(key: str, workload: str, **counts: int) -> Callable[[Cluster], float]:
    return lambda cluster: run_workload(cluster, workload, 1, **counts)[key]


def fill(cluster: Cluster) -> int:
    nodes = cluster.bench.scaled(FILLED_NODES)
    if "fill" not in cluster.warmed:
        names = f"--root {FILLED_ROOT} --parent-digits {FILLED_PARENT_DIGITS}"
        generate(cluster, f"fill --count {nodes} {names} --keep")
        cluster.warmed.add("fill")
    cluster.members[0].wait_idle()
    return nodes


def memory(cluster: Cluster) -> float:
    nodes = fill(cluster)
    server = cluster.members[0]
    if cluster.kind == ZOOKEEPER:
        return server.live_heap_bytes() / nodes
    return server.settled_bytes(cluster.bench.seconds(RELEASE_DELAY_S)) / nodes


def restart(cluster: Cluster) -> float:
    fill(cluster)
    return cluster.members[0].time_restart(FILLED_ROOT) * 1e6


def of_deploy(key: str) -> Callable[[Cluster], float]:
    """The rows that this makes share their runs."""

    def measure(cluster: Cluster) -> float:
        if not cluster.spare_figures.get(key):
            for name, value in run_workload(cluster, "registry", DEPLOY_WINDOWS, **FLEET).items():
                cluster.spare_figures.setdefault(name, []).append(value)
        return cluster.spare_figures[key].pop(0)

    return measure


def highest_deploy_rate(cluster: Cluster) -> float:
    # Nothing follows on these servers, and an overloaded one may take no session for a clean-up.
    search = "registry --search --keep"
    rate = run_workload(cluster, search, DEPLOY_WINDOWS, **FLEET)["highest_rate"]
    if rate == 0:
        raise Failure("p99 was over a second at every deploy rate")
    return rate


def curve(cluster: Cluster, workload: str) -> Iterator[Figures]:
    """Doubles the offered load until the server no longer keeps up."""
    bench = cluster.bench
    for rate in CURVE_RATES[:2] if bench.quick else CURVE_RATES:
        times = f"{warmup(cluster, workload)} --duration {bench.seconds(CURVE_WINDOW_S)}"
        point = generate(cluster, f"{workload} --rate {rate} {times}")
        yield {key: point[key] for key in ("rate", "per_second", "p50_us", "p99_us")}
        if point["per_second"] < 0.95 * rate:
            return


def throughput(label: str, stage: Stage, target: float | None, workload: str) -> Row:
    return Row(label, stage, target, tables.per_second, figure("per_second", workload))


def timing(label: str, stage: Stage, target: float | None, how: Callable[[Cluster], float]) -> Row:
    return Row(label, stage, target, tables.duration, how)


def gap(cause: str, stage: Stage, limit_ms: int, fault: gaps.Fault) -> Row:
    label = f"{cause}, longest gap in writes"
    return Row(label, stage, None, tables.duration, gaps.gap_after(fault), limit_ms * 1000)


GAP_ROWS = {
    "failover": gap("kill -9 of the leader", ENSEMBLE, 50, gaps.ended_by(signal.SIGKILL)),
    "handover": gap("SIGTERM to the leader", ENSEMBLE, 50, gaps.ended_by(signal.SIGTERM)),
    "freeze": gap("SIGSTOP of the leader", ENSEMBLE, 750, gaps.frozen),
    "cut": gap("the leader's links cut", CUT, 750, gaps.cut_off),
}

ROWS: Mapping[str, Row] = {
    "get": throughput("get, 64 × 32", STANDALONE, 20, "get"),
    "set": throughput("set, 64 × 32", STANDALONE, 10, "set"),
    "create": throughput("create, 64 × 32", STANDALONE, 10, "create"),
    "set3": throughput("set, 64 × 32, 3 members", ENSEMBLE, 10, "set"),
    "mixed3": throughput("90% get, 10% set, 64 × 32, 3 members", ENSEMBLE, 15, "mixed"),
    "tls": throughput("get over TLS, 64 × 32", TLS, None, "get"),
    "cpu": timing(
        "get, 256 × 1, server CPU per request",
        STANDALONE,
        3.5,
        figure("server_cpu_us", "get -c 256 -p 1"),
    ),
    "get1": timing("get, 1 × 1, p50", ONE_CLIENT, 2.3, figure("p50_us", "get -c 1 -p 1")),
    "set1": timing("set, 1 × 1, p50", ONE_CLIENT, 1.3, figure("p50_us", "set -c 1 -p 1")),
    "fanout": timing(
        "one set to 5,000 watchers, until the last event",
        STANDALONE,
        1.5,
        figure("p50_us", "fanout", connections=5000),
    ),
    "storm": timing(
        "registry storm",
        STANDALONE,
        2.5,
        figure("p50_us", "storm", connections=2000, providers=5000, restarts=1000, services=50),
    ),
    "memory": Row("memory per node at 1M nodes", FILLED, 1.3, tables.size, memory),
    "restart": timing("kill -9 at 1M nodes, until the first read", FILLED, 10, restart),
    "registry-p50": timing("registry, 5 restarts/s, p50", REGISTRY, None, of_deploy("p50_us")),
    "registry-p99": timing("registry, 5 restarts/s, p99", REGISTRY, None, of_deploy("p99_us")),
    "registry-cpu": timing(
        "registry, 5 restarts/s, server CPU per restart", REGISTRY, None, of_deploy("server_cpu_us")
    ),
    "registry-rss": Row(
        "registry, 5 restarts/s, RSS", REGISTRY, None, tables.size, of_deploy("server_bytes")
    ),
    "registry-rate": Row(
        "registry, most restarts with p99 under 1 s",
        REGISTRY,
        10,
        tables.per_second,
        highest_deploy_rate,
        takes_minutes=True,
    ),
    **GAP_ROWS,
}
