"""A seeded, pipelined load of every kind of write, failing ones included."""

import random
import threading
from collections.abc import Sequence

from . import op
from .client import Client
from .process import wait_until
from .protocol import OPEN, Acl, Flag, Perm
from .server import Server

ROOT = "/churn"
FOLDERS = 20
NAMES = 150
BURST = 50
ACLS = [(*OPEN, Acl(Perm.READ, "ip", f"127.0.{number}.0/24")) for number in range(FOLDERS)]
# Servers must allow this, or the sessions left behind expire while trees are being compared.
SESSION_TIMEOUT_MS = 3_600_000


def _write(rng: random.Random) -> op.Request:
    path = f"{ROOT}/{rng.randrange(FOLDERS)}/{rng.choice('né')}{rng.randrange(NAMES // 2)}"
    data = rng.choice([None, b"", rng.randbytes(rng.randrange(200))])
    acl = rng.choice([OPEN, rng.choice(ACLS)])
    simple = [
        op.create(path, data, acl, rng.choice([Flag.PERSISTENT] * 4 + [Flag.EPHEMERAL])),
        op.create(f"{path}/leaf", data, acl),
        op.set_data(path, data),
        op.set_data(path, data, version=rng.randrange(3)),
        op.delete(f"{path}/leaf"),
        op.delete(path),
    ]
    compound = [
        op.create2(path, data, acl),
        op.create(f"{path}/s-", data, acl, Flag.EPHEMERAL_SEQUENTIAL),
        op.set_acl(path, acl),
        op.multi(op.check(path), *rng.sample(simple, 2)),
        op.multi(op.delete(path), op.create(path, data, acl), op.create(f"{path}/leaf")),
    ]
    return rng.choice(simple + compound)


def plant(client: Client) -> None:
    """Enough nodes that writing a snapshot takes a while.

    The folders hold every ACL in use, so that any ZooKeeper can load any snapshot of this tree.
    """
    folders = [f"{ROOT}/{number}" for number in range(FOLDERS)]
    nodes = [f"{f}/{letter}{n}" for f in folders for letter in "né" for n in range(NAMES // 2)]
    client.create(ROOT)
    client.run_all(op.create(folder, acl=acl) for folder, acl in zip(folders, ACLS))
    client.run_all(op.create(path, b"planted") for path in nodes)


class Churn:
    """Writes under a planted ROOT for as long as its `with` block lasts."""

    def __init__(self, servers: Sequence[Server], seed: int, pause_s: float = 0.01) -> None:
        self.answered = 0
        self._ports = [server.port for server in servers]
        self._rng = random.Random(seed)
        self._pause_s = pause_s
        self._halting = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Churn":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._halting.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def wait_progress(self, writes: int) -> None:
        goal = self.answered + writes
        wait_until(lambda: self._failure or self.answered >= goal, "the churn to go on")

    def _run(self) -> None:
        while not self._halting.wait(self._pause_s):
            try:
                self._use_one_session()
            except OSError:
                continue
            except Exception as failure:
                self._failure = failure
                return

    def _use_one_session(self) -> None:
        with Client(self._rng.choice(self._ports)) as client:
            client.socket.settimeout(10)
            client.handshake(SESSION_TIMEOUT_MS)
            for _ in range(self._rng.randrange(1, 10)):
                self.answered += len(client.pipeline(_write(self._rng) for _ in range(BURST)))
                self._halting.wait(self._pause_s)
            client.close()
