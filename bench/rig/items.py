"""The ways in which Paddock's costs could grow, each as a measurement with a limit."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .bench import Bench, Failure, descriptor_limit
from .fairness import modest_writer_latencies
from .load import Figures, generate, holding
from .servers import PADDOCK, Cluster, Layout, running, wait_for
from .tables import duration, significant, size

# A cost is level if ten or more times the size raises it by no more than this.
LEVEL = 1.5
READ_STALL_US = 50_000
WRITE_STALL_US = 250_000  # a write also waits for the disk
IDLE_CPU_SHARE = 0.005
FLOOD_SLOWDOWN = 3
CHURN_S = 600
CHURN_GROWTH = 1.05

MILLION = 1_000_000
CONNECTIONS = 50_000
SPARE_DESCRIPTORS = 200
SHORTEST_SESSION = "--session-timeout 4000"
NO_SNAPSHOTS = Layout(settings={"snapCount": "2000000000", "snapSizeLimitInKb": "2000000000"})


@dataclass(frozen=True)
class Finding:
    subject: str
    measured: str
    limit: str = ""
    holds: bool | None = None


def level(subject: str, show: Callable[[float], str], small: float, large: float) -> Finding:
    measured = f"{show(small)}, then {show(large)} ({significant(large / small)}×)"
    return Finding(subject, measured, f"{LEVEL}×", large <= LEVEL * small)


def tail(figures: Figures) -> str:
    return f"p99.9 {duration(figures['p999_us'])}, max {duration(figures['max_us'])}"


@contextmanager
def probed(cluster: Cluster, subject: str, findings: list[Finding]) -> Iterator[None]:
    """Adds what a reading client and a writing client saw while the block ran."""
    common = "-c 1 --keys 10 --warmup 0.1"
    with holding(cluster, f"get --rate 2000 {common}") as reader:
        with holding(cluster, f"set --rate 500 {common}") as writer:
            yield
    reads, writes = reader.figures, writer.figures
    findings.append(
        Finding(
            subject,
            f"reads {tail(reads)}; writes {tail(writes)}",
            f"{duration(READ_STALL_US)}; {duration(WRITE_STALL_US)}",
            reads["max_us"] <= READ_STALL_US and writes["max_us"] <= WRITE_STALL_US,
        )
    )


def costs_at(bench: Bench, nodes: int) -> Figures:
    with running(bench, PADDOCK) as cluster:
        server = cluster.members[0]
        empty_bytes = server.resident_bytes()
        generate(cluster, f"fill --count {nodes} --root /fill --keep")
        server.wait_idle()
        memory = (server.resident_bytes() - empty_bytes) / nodes
        restart_us = server.time_restart("/fill") * 1e6
        server.wait_idle()
        read_us = generate(cluster, "verify --root /fill --keep")["server_cpu_us"]
        times = f"--warmup {bench.seconds(1)} --duration {bench.seconds(3)}"
        sets = generate(cluster, f"set {times}")["per_second"]
    return {
        "memory per node": memory,
        "server CPU per scattered get": read_us,
        "time per set, snapshots included": 1e6 / sets,
        "restart time per node": restart_us / nodes,
    }


def tree_size(bench: Bench, findings: list[Finding]) -> None:
    few, many = bench.scaled(MILLION), bench.scaled(10 * MILLION)
    # Some of these costs are over in half a second, and a shared host drifts, so sizes take turns.
    smalls, larges = zip(*[(costs_at(bench, few), costs_at(bench, many)) for _ in range(3)])
    for cost in smalls[0]:
        show = size if cost.startswith("memory") else duration
        subject = f"{few:,}, then {many:,} nodes: {cost}"
        small, large = (statistics.median(run[cost] for run in runs) for runs in (smalls, larges))
        findings.append(level(subject, show, small, large))


def siblings(bench: Bench, findings: list[Finding]) -> None:
    many = bench.scaled(MILLION)
    times = f"--warmup {bench.seconds(1)} --duration {bench.seconds(3)}"
    with running(bench, PADDOCK, NO_SNAPSHOTS) as cluster:
        costs = [generate(cluster, f"churn -n {n} {times}")["server_cpu_us"] for n in (10, many)]
    subject = f"10, then {many:,} siblings: server CPU per create or delete"
    findings.append(level(subject, duration, costs[0], costs[1]))


def connections(bench: Bench, findings: list[Finding]) -> None:
    wanted = bench.scaled(CONNECTIONS)
    count = min(wanted, descriptor_limit() - SPARE_DESCRIPTORS)
    watches = f"watches -c {count} -n {bench.scaled(MILLION)} --keys {bench.scaled(100_000)}"
    with running(bench, PADDOCK) as cluster, holding(cluster, watches) as watchers:
        server = cluster.members[0]
        with probed(cluster, "during wchp on those watches", findings):
            listed = min(server.ask("wchp").count(b"\t0x") for _ in range(3))
    figures = watchers.figures
    if listed != figures["watches"]:
        raise Failure(f"wchp listed {listed:,} of {figures['watches']:,} watches")
    subject = f"{count:,} connections with {figures['watches']:,} watches"
    if count < wanted:
        subject += f" (the descriptor limit, {descriptor_limit():,}, rules out {wanted:,})"
    per_connection, per_watch = (figures[f"server_bytes_per_{x}"] for x in ("connection", "watch"))
    findings.insert(
        -1, Finding(subject, f"{size(per_connection)} a connection, {size(per_watch)} a watch")
    )


def expiry(bench: Bench, findings: list[Finding]) -> None:
    count = bench.scaled(10_000)
    with running(bench, PADDOCK) as cluster:
        with holding(cluster, f"abandon -c {count} --session-timeout 6000") as doomed:
            with probed(cluster, f"while {count:,} clients ping and hang up at once", findings):
                doomed.release()
                time.sleep(bench.seconds(3))
            # The probes queue behind that burst of input as behind any other, so it has no limit.
            findings[-1] = replace(findings[-1], limit="", holds=None)
            with probed(cluster, f"while their {count:,} sessions expire", findings):
                doomed.finish()


def snapshot(bench: Bench, findings: list[Finding]) -> None:
    nodes = bench.scaled(MILLION)
    layout = Layout(settings={"snapCount": str(bench.scaled(100_000))})
    with running(bench, PADDOCK, layout) as cluster:
        server = cluster.members[0]
        generate(cluster, f"fill --count {nodes} --keep")
        server.wait_idle()
        with probed(cluster, f"during snapshots of {nodes:,} nodes", findings):
            before = server.snapshots()
            # The first might have begun before the probes did.
            with holding(cluster, "set -c 4 --rate 20000 --warmup 0"):
                wait_for(lambda: len(server.snapshots() - before) >= 2, "two snapshots", 0.2)


def index(bench: Bench, findings: list[Finding]) -> None:
    nodes = bench.scaled(2 * MILLION)
    # With few in flight, what the probes see is pauses and not a queue.
    with running(bench, PADDOCK, NO_SNAPSHOTS) as cluster:
        with probed(cluster, f"while the index grows to {nodes:,} nodes", findings):
            generate(cluster, f"fill --count {nodes} -c 2 -p 128 --keep")


def large_values(bench: Bench, findings: list[Finding]) -> None:
    """The idle sessions outlast their timeout, and fail the run if one of them is lost."""
    for value_bytes, rate in ((100_000, 1000), (MILLION, 100)):
        load = f"set -v {value_bytes} --rate {rate} -c 4 -p 4 --keys 16 --warmup 0"
        with running(bench, PADDOCK) as cluster:
            with holding(cluster, f"watches -c 100 -n 100 {SHORTEST_SESSION}"):
                with holding(cluster, f"ping --rate 1000 --warmup 0.1 {SHORTEST_SESSION}") as pings:
                    written = generate(cluster, f"{load} --duration {bench.seconds(7)}")
        findings.append(
            Finding(
                f"while {size(value_bytes)} is written {written['per_second']:,.0f} times a second",
                f"pings {tail(pings.figures)}; no session lost",
                duration(READ_STALL_US),
                pings.figures["max_us"] <= READ_STALL_US,
            )
        )


def idle(bench: Bench, findings: list[Finding]) -> None:
    with running(bench, PADDOCK) as cluster:
        share = cluster.members[0].cpu_share(bench.seconds(3))
        with probed(cluster, "with nothing else going on, for comparison", findings):
            time.sleep(bench.seconds(3))
    with running(bench, PADDOCK, Layout(members=3)) as cluster:
        leader = cluster.leader()
        leader.wait_idle()
        leader_share = leader.cpu_share(bench.seconds(3))
    findings.append(
        Finding(
            "CPU of an idle server",
            f"{share:.3%} alone, {leader_share:.3%} leading two others",
            f"{IDLE_CPU_SHARE:.1%}",
            max(share, leader_share) <= IDLE_CPU_SHARE,
        )
    )


def churn(bench: Bench, findings: list[Finding]) -> None:
    """Nodes and values change all the time; sessions and watches in a burst before each sample."""
    seconds = bench.scaled(CHURN_S)
    storm = "storm -c 100 --providers 200 --restarts 100 --services 10 --rounds 2 --warmup 0"
    samples: list[int] = []
    with running(bench, PADDOCK) as cluster:
        with holding(cluster, f"churn -c 8 --rate 5000 -n {bench.scaled(100_000)} --warmup 0"):
            with holding(cluster, "mixed -c 8 --rate 10000 --write-percent 50 --warmup 0"):
                end = time.monotonic() + seconds
                while time.monotonic() < end or len(samples) < 4:
                    generate(cluster, storm)
                    time.sleep(seconds / 120)
                    samples.append(cluster.members[0].resident_bytes())
    count = len(samples)
    quarters = [statistics.median(samples[i * count // 4 : (i + 1) * count // 4]) for i in range(4)]
    findings.append(
        Finding(
            f"RSS in each quarter of {seconds} s of churn, 10,000 writes a second",
            ", ".join(map(size, quarters)),
            f"last {CHURN_GROWTH}× the second",
            quarters[3] <= CHURN_GROWTH * quarters[1],
        )
    )


def flood(bench: Bench, findings: list[Finding]) -> None:
    seen = modest_writer_latencies(bench)
    ratio = seen.beside_us / seen.alone_us
    findings.append(
        Finding(
            "a modest writer's median latency, alone and then beside a flooder that is held to "
            f"{seen.flood_per_second:,.0f} writes a second",
            f"{duration(seen.alone_us)}, then {duration(seen.beside_us)} ({significant(ratio)}×)",
            f"{FLOOD_SLOWDOWN}×",
            ratio <= FLOOD_SLOWDOWN,
        )
    )


GROWTH_ITEMS: Mapping[str, Callable[[Bench, list[Finding]], None]] = {
    "size": tree_size,
    "siblings": siblings,
    "connections": connections,
    "expiry": expiry,
    "snapshot": snapshot,
    "index": index,
    "large": large_values,
    "flood": flood,
    "idle": idle,
    "churn": churn,
}
