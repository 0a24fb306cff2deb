"""A session that keeps writing through failures and remembers what was acknowledged."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Sequence

from . import op
from .client import Client
from .process import wait_until
from .protocol import Err, Flag
from .server import Server

# A paused server keeps its sockets open, so silence has to count as a lost connection.
SILENCE_S = 4.0
SESSION_TIMEOUT_MS = 3_600_000  # as long as the server allows


class Writer:
    """Creates ROOT/0, ROOT/1, ... one at a time on one session, which owns ROOT-owner."""

    def __init__(self, servers: Sequence[Server], root: str, pause_s: float = 0.002) -> None:
        self.root = root
        self.pause_s = pause_s
        self.acknowledged: dict[int, float] = {}  # the node's number, and when (monotonic)
        self._ports = itertools.cycle([server.port for server in servers])
        first_port = next(server.port for server in servers if server.mode())
        self._client = Client(first_port).handshake(SESSION_TIMEOUT_MS)
        self.session_id = self._client.session_id
        self._client.create(root)
        self._client.create(f"{root}-owner", flags=Flag.EPHEMERAL)
        self._client.socket.settimeout(SILENCE_S)
        self.connected = True
        self._turn = threading.Lock()
        self._halting = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            for number in itertools.count():
                if self._halting.wait(self.pause_s):
                    return
                with self._turn:
                    self._write(number)
        except Exception as failure:
            self._failure = failure
        finally:
            self._client.drop()

    def _write(self, number: int) -> None:
        seen_zxid = self._client.last_zxid
        try:
            reply = self._client.call(op.create(f"{self.root}/{number}", str(number)))
        except OSError:
            self._reconnect()
            return
        if reply.err in (Err.SESSION_MOVED, Err.CONNECTION_LOSS):
            self._reconnect()
            return
        assert reply.err == Err.OK
        assert reply.zxid > seen_zxid, "time went back"
        self.acknowledged[number] = time.monotonic()

    def _reconnect(self) -> None:
        old = self._client
        old.drop()
        self.connected = False
        while not self._halting.wait(0.005):
            try:
                self._client = Client(next(self._ports))
                self._client.socket.settimeout(SILENCE_S)
                self._client.handshake(old.timeout_ms, old.session_id, old.password, old.last_zxid)
            except OSError:
                self._client.drop()
                continue
            assert self._client.session_id == self.session_id, "the session expired"
            self.connected = True
            return

    def _check(self) -> None:
        if self._failure:
            raise self._failure

    def wait_progress(self, writes: int = 20) -> None:
        """Waits for that many more acknowledgements."""
        goal = len(self.acknowledged) + writes
        wait_until(lambda: self._failure or len(self.acknowledged) >= goal, "writes to go on")
        self._check()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps the tree at rest for a while."""
        with self._turn:
            yield

    def halt(self) -> None:
        self._halting.set()
        self._thread.join()

    def verify(self, servers: Sequence[Server]) -> None:
        """Stops writing. Each server must hold every acknowledged write and the live session."""
        self.halt()
        self._check()
        assert self.acknowledged
        for server in servers:
            reader = server.connect()
            reader.sync()
            replies = reader.pipeline(op.get_data(f"{self.root}/{n}") for n in self.acknowledged)
            found = zip(self.acknowledged, replies)
            lost = [n for n, reply in found if reply.err or reply.value[0] != str(n).encode()]
            assert lost == [], f"{server} lost acknowledged writes"
            assert reader.get(f"{self.root}-owner")[1].ephemeral_owner == self.session_id
            reader.close()
