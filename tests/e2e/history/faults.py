"""What is done to the members. Each fault lasts for a `with` block, and is undone after it."""

import random
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness import Client, Ensemble, Err, Server, disk, op, wait_until
from harness.protocol import i64

from .network import Direction, Network, member_line
from .record import History

TRANSFER_LEADER = 0x5001
ANSWER_WAIT_S = 2.0
LULL_S = 0.2
# By then a new leader has expired the session of the deposed one's Reader.
EXPIRY_S = 1.0


def relaunch(server: Server) -> None:
    """Only Paddock's recovery is on trial: it starts from its files just as they were left."""
    if server.is_java():
        disk.put_in_order(server.files("log.*"))
    server.launch()


class Faults:
    def __init__(
        self, history: History, servers: Sequence[Server], network: Network, seed: int
    ) -> None:
        self.history = history
        self.servers = servers
        self.network = network
        self.random = random.Random(seed)
        self.kinds = [
            self.kill, self.kill_all, self.pause, self.restart, self.hand_over, self.demote,
            self.remove, self.isolate, self.mute, self.deafen, self.split, self.depose,
            self.replace_log_disk, self.replace_data_disk, self.replace_both_disks,
        ]  # fmt: skip

    def inflict(self, kinds: Sequence, seconds: float) -> None:
        """These faults together, each on another member, the first most often on the leader."""
        victims = self.random.sample(self.servers, len(self.servers))
        if self.random.random() < 0.7 or self.depose in kinds:
            victims.sort(key=lambda server: server.mode() != "leader")
        with ExitStack() as lasting:
            for kind, victim in zip(kinds, victims):
                self.history.faults.append((time.monotonic(), f"{kind.__name__} {victim.myid}"))
                lasting.enter_context(contextmanager(kind)(victim))
                time.sleep(seconds * self.random.uniform(0.2, 1.8) / len(kinds))

    def pick(self) -> list:
        """One fault, or two. The second hits one member and asks nothing of the others."""
        first = self.random.choice(self.kinds)
        second = self.random.choice([self.kill, self.pause, self.isolate, self.mute, self.deafen])
        return [first] if first == self.kill_all or self.random.random() < 0.5 else [first, second]

    def kill(self, victim: Server) -> Iterator[None]:
        victim.kill()
        yield
        relaunch(victim)

    def kill_all(self, _: Server) -> Iterator[None]:
        for server in self.servers:
            server.kill()
        for server in self.random.sample(self.servers, len(self.servers)):
            relaunch(server)
        yield

    def pause(self, victim: Server) -> Iterator[None]:
        victim.pause()
        yield
        victim.resume()

    def restart(self, victim: Server) -> Iterator[None]:
        victim.wait_serving()
        victim.stop()
        yield
        relaunch(victim)

    def replace_disks(self, victim: Server, *folders: Path) -> Iterator[None]:
        """It ends only when the member is whole again, so no two have lost a disk at once.

        A ZooKeeper would vote on what is left, so it is only killed. And since a deposed one would
        refill a Paddock, a mixed ensemble settles first.
        """
        victim.wait_serving()
        victim.kill()
        if not victim.is_java():
            victim.wipe(*folders)
            self.history.granted["replaced disks"] += len(folders)
        yield
        if self.history.mixed:
            Ensemble(self.servers).leader()
        relaunch(victim)
        victim.wait_serving()
        # As its operator would. Otherwise it comes to suspect its disk, and refuses to start.
        for folder in victim.files("paddock-aside.*.damaged"):
            shutil.rmtree(folder)

    def replace_log_disk(self, victim: Server) -> Iterator[None]:
        yield from self.replace_disks(victim, victim.log_dir)

    def replace_data_disk(self, victim: Server) -> Iterator[None]:
        yield from self.replace_disks(victim, victim.data_dir)

    def replace_both_disks(self, victim: Server) -> Iterator[None]:
        yield from self.replace_disks(victim, victim.data_dir, victim.log_dir)

    def ask(self, request: op.Request, wait: bool = True) -> int | None:
        """Through any member that knows the request. None if there is no answer."""
        known = [s for s in self.servers if request.code != TRANSFER_LEADER or not s.is_java()]
        with suppress(OSError), Client(self.random.choice(known).port) as client:
            client.socket.settimeout(ANSWER_WAIT_S)
            client.handshake(timeout_ms=10_000).send(request)
            return client.receive().err if wait else None
        return None

    def hand_over(self, _: Server) -> Iterator[None]:
        followers = [server for server in self.servers if server.mode() == "follower"]
        heir = self.random.choice(followers or self.servers)
        answer = self.ask(op.Request(TRANSFER_LEADER, i64(heir.myid)))
        self.history.granted["hand-overs"] += answer == Err.OK
        yield

    def reconfigure(self, victim: Server, request: op.Request) -> Iterator[None]:
        answer = self.ask(request, wait=self.random.random() < 0.7)
        self.history.granted["reconfigs"] += answer == Err.OK
        yield
        line = f"server.{victim.myid}={member_line(victim)}"
        wait_until(lambda: self.ask(op.reconfig(joining=line)) == Err.OK, f"{victim} to rejoin")

        def has_stored_it() -> bool:
            """Like ZooKeeper, a member does not start from files that leave it out."""
            named = victim.config.read_text().partition("dynamicConfigFile=")[2].partition("\n")[0]
            files = victim.home.glob("zoo.cfg.dynamic.*")
            return any(str(path) == named and line in path.read_text() for path in files)

        wait_until(lambda: victim.mode() and has_stored_it(), f"{victim} to store its return")

    def demote(self, victim: Server) -> Iterator[None]:
        line = f"server.{victim.myid}={member_line(victim, 'observer')}"
        yield from self.reconfigure(victim, op.reconfig(joining=line))

    def remove(self, victim: Server) -> Iterator[None]:
        yield from self.reconfigure(victim, op.reconfig(leaving=str(victim.myid)))

    def cut(self, directions: list[Direction]) -> Iterator[None]:
        self.network.cut(directions)
        yield
        self.network.mend(directions, reset=self.random.random() < 0.5)

    def ways_from(self, victim: Server) -> list[Direction]:
        return [(victim.myid, server.myid) for server in self.servers if server is not victim]

    def mute(self, victim: Server) -> Iterator[None]:
        yield from self.cut(self.ways_from(victim))

    def deafen(self, victim: Server) -> Iterator[None]:
        yield from self.cut([(b, a) for a, b in self.ways_from(victim)])

    def isolate(self, victim: Server) -> Iterator[None]:
        yield from self.cut([way for a, b in self.ways_from(victim) for way in ((a, b), (b, a))])

    def depose(self, victim: Server) -> Iterator[None]:
        """The others elect anew while it still thinks that it leads. No write is sent to it, since
        a sync would wait behind that and never show what it knows."""
        self.history.spared.add(victim.myid)
        time.sleep(LULL_S)
        with contextmanager(self.isolate)(victim):
            self.network.hang_up_on_peers_of(victim.myid)
            time.sleep(EXPIRY_S)
            yield
        self.history.spared.clear()

    def split(self, _: Server) -> Iterator[None]:
        """Any half of all directions, so that members disagree about who is there."""
        ways = [way for server in self.servers for way in self.ways_from(server)]
        yield from self.cut(self.random.sample(ways, len(ways) // 2))
