"""One client that works at random, reconnects as a client library would, and records it all."""

import random
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from harness import Client, Code, Err, Event, Flag, Server, op
from harness.client import Reply

from .checks import sequence_number
from .record import (
    FENCED,
    FOLLOWED,
    LOCK,
    PRESENT,
    QUEUE,
    REGISTERS,
    Call,
    History,
    Notice,
    Session,
    Sight,
)

SESSION_TIMEOUT_MS = 2500
SET_WATCHES_XID = -8
REPLY_WAIT_S = 0.7
POLL_WAIT_S = 0.05
LISTED = (LOCK, QUEUE, PRESENT)

Step = tuple[Call, op.Request]


def read(path: str, watch: bool = False) -> Step:
    request = (op.get_children2 if path in LISTED else op.get_data)(path, watch)
    return Call(request.code, path, watch=watch), request


def synced_reads(*paths: str) -> list[Step]:
    reads = [read(path) for path in paths]
    for call, _ in reads:
        call.synced = True
    return [(Call(Code.SYNC), op.sync()), *reads]


def create(parent: str, name: str, flags: int) -> Step:
    return Call(Code.CREATE, parent), op.create(f"{parent}/{name}", flags=flags)


def note_reply(call: Call, reply: Reply) -> None:
    call.answered_s, call.zxid, err, value = time.monotonic(), reply.zxid, reply.err, reply.value
    if call.code == Code.MULTI and not err:
        err = next((Err(p.value) for p in value if p.code == Code.ERROR and p.value), Err.OK)
        value = value[-1].value
    if err:
        pass
    elif call.code in (Code.SET_DATA, Code.MULTI):
        call.sight = Sight(call.data, value.version, value.mzxid)
    elif call.code == Code.GET_DATA:
        call.sight = Sight(value[0], value[1].version, value[1].mzxid)
    elif call.code == Code.GET_CHILDREN2:
        call.sight = Sight(tuple(value[0]), value[1].cversion, value[1].pzxid)
    elif call.code == Code.CREATE:
        call.created = value.rpartition("/")[2]
    call.err = err


class User:
    timeout_ms = SESSION_TIMEOUT_MS

    def __init__(self, history: History, servers: Sequence[Server], seed: str) -> None:
        self.history = history
        self.servers = servers
        self.random = random.Random(seed)
        self.session: Session | None = None
        self.client: Client | None = None
        self.password = bytes(16)
        self.last_zxid = 0
        self.watched: set[str] = set()
        self.versions: dict[str, int] = {}
        self.awaited: deque[Call] = deque()

    def work(self, stop: threading.Event, pause_s: float) -> None:
        actions = {self.mix: 200, self.contend: 40, self.drop: 3, self.close: 1}
        actions |= {self.abandon: 0.3, self.doze: 0.4}
        while not stop.wait(self.random.uniform(0, 2 * pause_s)):
            if self.client and self.session and self.session.members[-1] in self.history.spared:
                self.attempt(lambda: self.exchange(*synced_reads(*REGISTERS)))
            else:
                self.attempt(self.random.choices(list(actions), list(actions.values()))[0])

    def attempt(self, action) -> bool:
        """Connects first if need be. False if the connection failed or the session had expired."""
        open_to_all = [each for each in self.servers if each.myid not in self.history.spared]
        try:
            if self.client or self.connect(self.random.choice(open_to_all or self.servers)):
                action()
                return True
        except (ConnectionError, TimeoutError):
            pass
        self.drop()
        return False

    def connect(self, server: Server) -> bool:
        asked_s = time.monotonic()
        client = self.client = Client(server.port)
        client.socket.settimeout(3 * REPLY_WAIT_S)
        old = self.session
        client.handshake(self.timeout_ms, old.id if old else 0, self.password, self.last_zxid)
        if not client.session_id:
            assert old, "a new session was called expired"
            old.expired_s = time.monotonic()
            self.abandon()
            return False
        client.socket.settimeout(REPLY_WAIT_S)
        if not old:
            self.password = client.password
            self.session = Session(client.session_id, client.timeout_ms / 1000, asked_s)
            self.history.sessions.append(self.session)
        assert self.session
        self.session.members.append(server.myid)
        listed = self.watched.intersection(LISTED)
        again = op.set_watches(self.last_zxid, list(self.watched - listed), (), list(listed))
        self.exchange(
            (Call(Code.SET_WATCHES), again),
            (Call(Code.ADD_WATCH), op.add_watch(FOLLOWED)),
            create(PRESENT, self.session.name, Flag.EPHEMERAL) if not old else read(FOLLOWED),
        )
        return True

    def send(self, steps: Sequence[Step]) -> None:
        assert self.session and self.client
        frames, now_s = b"", time.monotonic()
        for call, request in steps:
            call.number, call.sent_s = len(self.session.calls), now_s
            call.connection = len(self.session.members) - 1
            self.session.calls.append(call)
            self.awaited.append(call)
            xid = SET_WATCHES_XID if call.code == Code.SET_WATCHES else None
            frames += self.client.encode(request, xid)
        self.client.send_bytes(frames)

    def exchange(self, *steps: Step) -> Call:
        """Pipelines the steps, and returns the last one's call once all are answered."""
        self.send(steps)
        while self.awaited:
            try:
                self.receive()
            except TimeoutError:
                if self.random.random() < 0.3:
                    raise
                # A paused or cut-off leader must not answer this from what it knew.
                self.send(synced_reads(self.random.choice(REGISTERS)))
        return steps[-1][0]

    def receive(self) -> None:
        assert self.session and self.client
        message = self.client.next_message()
        if isinstance(message, Event):
            path, connection = str(message.path), len(self.session.members) - 1
            self.session.heard.append(Notice(path, message.type, message.zxid, connection))
            self.watched.discard(path)
            return
        call = self.awaited.popleft()
        note_reply(call, message)
        self.session.heard.append(call)
        if call.err in (Err.SESSION_EXPIRED, Err.SESSION_MOVED, Err.CONNECTION_LOSS):
            raise ConnectionError(call.err)
        self.last_zxid = max(self.last_zxid, call.zxid)
        if call.sight:
            self.versions[call.path] = call.sight.version
            if call.watch:
                self.watched.add(call.path)

    def write(self, path: str, version: int = -1, guard: op.Request | None = None) -> Step:
        data = self.random.randbytes(8).hex().encode()
        request = op.set_data(path, data, version)
        if guard:
            request = op.multi(guard, request)
        return Call(request.code, path, data, version), request

    def some_steps(self) -> list[Step]:
        path = self.random.choice(REGISTERS)
        match self.random.randrange(12):
            case 0 | 1:
                return [self.write(path)]
            case 2:
                return [self.write(path, self.versions.get(path, 0))]
            case 3:
                return [self.write(path, guard=op.check(QUEUE))]
            case 4 | 5 | 6:
                return [read(path, watch=self.random.random() < 0.7)]
            case 7 | 8:
                return synced_reads(self.random.choice([path, path, PRESENT]))
            case 9:
                return [read(PRESENT, watch=True)]
            case 10:
                return [self.random.choice([self.write, read])(FOLLOWED)]
            case _:
                return [create(QUEUE, "q", Flag.SEQUENTIAL)]

    def mix(self) -> None:
        self.exchange(*(s for _ in range(self.random.randint(1, 4)) for s in self.some_steps()))

    def contend(self) -> None:
        """One move of the lock recipe: queue up, or write as the holder and perhaps let go."""
        assert self.session
        listing = self.exchange(read(LOCK, watch=True)).sight
        assert listing and isinstance(listing.value, tuple)
        line = sorted(listing.value, key=sequence_number)
        mine = [name for name in line if name.startswith(self.session.name)]
        if not mine:
            self.exchange(create(LOCK, f"{self.session.name}-", Flag.EPHEMERAL_SEQUENTIAL))
        elif mine[0] == line[0]:
            node = f"{LOCK}/{mine[0]}"
            # ZooKeeper may yet carry out a release whose reply was lost.
            write = self.write(FENCED, guard=op.check(node) if self.history.mixed else None)
            write[0].fence = sequence_number(node)
            release = [(Call(Code.DELETE), op.delete(node))] * (self.random.random() < 0.8)
            self.exchange(write, *release, read(FENCED))

    def drop(self) -> None:
        if self.client:
            self.client.drop()
        self.client = None
        self.awaited.clear()

    def doze(self) -> None:
        """Comes back at about the moment when the session expires."""
        self.drop()
        time.sleep(self.random.uniform(0.9, 1.4) * SESSION_TIMEOUT_MS / 1000)

    def abandon(self) -> None:
        """Leaves the session to expire."""
        self.drop()
        self.session, self.password = None, bytes(16)
        self.watched.clear()

    def close(self) -> None:
        try:
            self.exchange((Call(Code.CLOSE_SESSION), op.close_session()))
        finally:
            self.abandon()


class Reader(User):
    """Stays with one member, and sends it plain reads for as long as the connection is open.

    Its session is short enough to expire during a fault, when the member must fall silent.
    """

    timeout_ms = 600

    def work(self, stop: threading.Event, pause_s: float) -> None:
        while not stop.wait(2 * pause_s):
            self.attempt(self.poll)
        self.abandon()

    def poll(self) -> None:
        assert self.client
        self.client.socket.settimeout(POLL_WAIT_S)
        self.send([read(PRESENT)])
        with suppress(TimeoutError):
            while self.awaited:
                self.receive()
