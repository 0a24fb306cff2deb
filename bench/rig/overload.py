"""Heavy loads of a registry, each at two sizes: what they cost, and what a bystander sees."""

import sys
import threading
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from . import crowd as wire
from .bench import Bench, Failure, descriptor_limit
from .crowd import Crowd, creation, multi, recursive_watch, request, sized, update
from .items import MILLION, NO_SNAPSHOTS, SHORTEST_SESSION, SPARE_DESCRIPTORS, Finding
from .load import holding
from .servers import LOOPBACK, PADDOCK, PATIENCE_S, Cluster, Layout, Member, port_for, running
from .tables import duration, significant, size

MOST_GROWTH_BYTES = 1 << 30
SLOWEST_READ_US = 250_000
MOST_CPU_RATIO = 15


@dataclass
class Trial:
    """One load at one size, on servers of its own."""

    cluster: Cluster
    member: Member
    stack: ExitStack
    times: int
    cpu_us: float = 0
    growth_bytes: int = 0
    slowest_read_us: float = 0
    closed: int = 0

    def scaled(self, count: int) -> int:
        return self.cluster.bench.scaled(count) * self.times

    def crowd(self, count: int, first_request: bytes = b"") -> Crowd:
        crowd = self.stack.enter_context(closing(Crowd(self.member)))
        crowd.connect(min(count, descriptor_limit() - SPARE_DESCRIPTORS))
        if first_request:
            crowd.call(first_request)
        return crowd

    def owner_of(self, path: bytes, data: bytes = b"") -> Crowd:
        return self.crowd(1, request(wire.CREATE, creation(path, data)))

    @contextmanager
    def measured(self, crowd: Crowd) -> Iterator[None]:
        """Fails if the bystander loses its session."""
        bystander = f"get --rate 100 -c 1 --keys 10 --warmup 0.1 {SHORTEST_SESSION}"
        with holding(self.cluster, bystander, [self.member]) as reader:
            resident_bytes, cpu_s = self.member.reset_peak(), self.member.cpu_seconds()
            yield
            self.cpu_us = (self.member.cpu_seconds() - cpu_s) * 1e6
            self.growth_bytes = max(self.member.peak_bytes() - resident_bytes, 0)
        self.slowest_read_us, self.closed = reader.figures["max_us"], crowd.closed


def numbered(parent: bytes, count: int) -> Iterator[bytes]:
    return (b"%s/%010d" % (parent, number) for number in range(count))


def backlog(trial: Trial) -> str:
    bench = trial.cluster.bench
    rate = bench.scaled(20_000)
    watchers = trial.crowd(trial.scaled(2000), recursive_watch(b"/hot"))
    load = f"set -c 8 --rate {rate} --warmup 0 --root /hot --keys 100 --keep"
    with trial.measured(watchers), holding(trial.cluster, load, [trial.cluster.leader()]):
        watchers.exchange(b"", sys.maxsize, bench.seconds(15))
    return f"{len(watchers.links):,} recursive watchers on a follower, {rate:,} sets a second"


def closing_session(trial: Trial) -> str:
    count, owner = trial.scaled(20_000), trial.owner_of(b"/owned")
    owner.call_each(wire.CREATE, (creation(path, b"", True) for path in numbered(b"/owned", count)))
    watchers = trial.crowd(trial.cluster.bench.scaled(1000), recursive_watch(b"/owned"))
    with trial.measured(watchers):
        owner.links[0].sendall(request(wire.CLOSE_SESSION))
        watchers.exchange(b"", count * wire.event_bytes(next(numbered(b"/owned", 1))))
    return f"{count:,} ephemerals go under {len(watchers.links):,} recursive watchers"


def herd(trial: Trial) -> str:
    trial.owner_of(b"/config", bytes(MILLION))
    readers = trial.crowd(trial.scaled(1500))
    with trial.measured(readers):
        readers.exchange(request(wire.GET_DATA, sized(b"/config") + b"\1"), MILLION)
    return f"{len(readers.links):,} clients read one 1 MB node"


def long_reads(trial: Trial) -> str:
    nodes = trial.cluster.bench.scaled(MILLION)
    trial.owner_of(b"/big").call_each(wire.CREATE, map(creation, numbered(b"/big", nodes)))
    readers = trial.crowd(trial.scaled(400))
    count = request(wire.COUNT_DESCENDANTS, sized(b"/big"))
    with trial.measured(readers):
        readers.exchange(count, wire.REPLY_HEADER_BYTES + 4)
    return f"{len(readers.links):,} clients count {nodes:,} nodes"


@contextmanager
def slow_backup(trial: Trial) -> Iterator[None]:
    url = f"http://{LOOPBACK}:{port_for(trial.member.number, 'admin')}/commands/snapshot"
    ask = urllib.request.Request(url, headers={"Authorization": "digest backup:secret"})
    done = threading.Event()
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with no_proxy.open(ask, timeout=PATIENCE_S) as backup:

        def download() -> None:
            while not done.wait(0.1) and backup.read(100_000):
                pass

        thread = threading.Thread(target=download)
        thread.start()
        try:
            yield
            if not thread.is_alive() and not trial.cluster.bench.quick:
                raise Failure("the backup ended before the measurement")
        finally:
            done.set()
            thread.join()


def dead_children(trial: Trial) -> str:
    count, polls, owner = trial.scaled(500_000), trial.scaled(1000), trial.owner_of(b"/queue")
    items = partial(numbered, b"/queue", count)
    owner.call_each(wire.CREATE, (creation(path, bytes(100)) for path in items()))
    poll = request(wire.GET_CHILDREN, sized(b"/queue") + b"\0")
    with slow_backup(trial), trial.measured(owner):
        owner.call_each(wire.DELETE, (sized(path) + wire.ANY_VERSION for path in items()))
        owner.exchange(poll * polls, (wire.REPLY_HEADER_BYTES + 4) * polls)
    return f"a queue of {count:,} is emptied, then listed {polls:,} times, during a slow backup"


def hot_node(trial: Trial) -> str:
    sets, gets, rounds = 200, 10, 20
    trial.owner_of(b"/hot")
    clients = trial.crowd(trial.scaled(50))
    write = multi(wire.SET_DATA, [update(b"/hot")] * sets)
    read = request(wire.GET_DATA, sized(b"/hot") + b"\0")
    due = wire.REPLY_HEADER_BYTES + (sets + 1) * wire.MULTI_HEADER_BYTES + sets * wire.STAT_BYTES
    due += gets * (wire.REPLY_HEADER_BYTES + len(sized(b"x")) + wire.STAT_BYTES)
    with trial.measured(clients):
        clients.exchange((write + read * gets) * rounds, due * rounds)
    return f"{len(clients.links):,} clients write and read one node"


def set_under_watch(trial: Trial, watched: bytes, path: bytes, sets: int) -> None:
    writer = trial.crowd(1, recursive_watch(watched))
    due = wire.event_bytes(path) + wire.REPLY_HEADER_BYTES + wire.STAT_BYTES
    packets = request(wire.SET_DATA, update(path)) * sets
    with trial.measured(writer):
        writer.exchange(packets, due * sets)


def mixed_watches(trial: Trial) -> str:
    trial.owner_of(b"/services").call(request(wire.CREATE, creation(b"/services/a")))
    watch = request(wire.GET_CHILDREN, sized(b"/services") + b"\1")
    idle, sets = trial.crowd(trial.scaled(10_000), watch), trial.scaled(20_000)
    set_under_watch(trial, b"/services", b"/services/a", sets)
    return f"{sets:,} sets fire one recursive watch beside {len(idle.links):,} child watches"


def depth(trial: Trial) -> str:
    levels, owner = trial.scaled(1000), trial.crowd(1)
    path, quotas = b"/a" * levels, b"/zookeeper/quota"
    for top in (b"", quotas):
        paths = (top + b"/a" * level for level in range(1, levels + 1))
        owner.call_each(wire.CREATE, map(creation, paths), len(path) + 200)
    for name, text in ((b"limits", b"count=10,bytes=-1"), (b"stats", b"count=0,bytes=0")):
        owner.call(request(wire.CREATE, creation(quotas + path + b"/zookeeper_" + name, text)))
    set_under_watch(trial, path, path, 1000)
    return f"1,000 sets at depth {levels:,}, with a recursive watch and a quota there"


def run_trial(bench: Bench, load: Callable[[Trial], str], times: int) -> tuple[str, Trial]:
    settings = {**NO_SNAPSHOTS.settings, "maxSessionTimeout": str(wire.SESSION_TIMEOUT_MS)}
    if load is dead_children:
        settings |= {"admin.enableServer": "true", "admin.serverAddress": LOOPBACK}
        settings["admin.serverPort"] = str(port_for(1, "admin"))
    layout = Layout(members=3 if load is backlog else 1, settings=settings)
    with running(bench, PADDOCK, layout) as cluster, ExitStack() as stack:
        leader = cluster.leader()
        member = next((m for m in cluster.members if m is not leader), leader)
        trial = Trial(cluster, member, stack, times)
        subject = load(trial)
    return subject, trial


def measure(load: Callable[[Trial], str], bench: Bench, findings: list[Finding]) -> None:
    # Watchers that fall too far behind are closed by design.
    may_close = load in (backlog, closing_session)
    costs_us = []
    for times in (1, 10):
        subject, trial = run_trial(bench, load, times)
        costs_us.append(trial.cpu_us)
        measured = (
            f"{size(trial.growth_bytes)} more memory, slowest read"
            f" {duration(trial.slowest_read_us)}, {trial.closed:,} closed,"
            f" {duration(trial.cpu_us)} of CPU"
        )
        limit = f"{size(MOST_GROWTH_BYTES)}; {duration(SLOWEST_READ_US)}"
        holds = trial.growth_bytes <= MOST_GROWTH_BYTES and trial.slowest_read_us < SLOWEST_READ_US
        if times > 1:
            measured += f" ({significant(costs_us[1] / costs_us[0])}×)"
            limit += f"; {MOST_CPU_RATIO}×"
            holds &= costs_us[1] <= MOST_CPU_RATIO * costs_us[0]
        holds &= may_close or trial.closed == 0
        findings.append(Finding(subject, measured, limit, holds))


OVERLOAD_ITEMS: Mapping[str, Callable[[Bench, list[Finding]], None]] = {
    "backlog": partial(measure, backlog),
    "closing": partial(measure, closing_session),
    "herd": partial(measure, herd),
    "long-reads": partial(measure, long_reads),
    "dead-children": partial(measure, dead_children),
    "hot-node": partial(measure, hot_node),
    "mixed-watches": partial(measure, mixed_watches),
    "depth": partial(measure, depth),
}
