"""The ordering promises, checked by seeded sessions that race each other on every reactor.

Each session owns one counter node, writes only that, and reads and watches them all. A node's
version counts its writes, so every reply can be judged against what its reader must know by then.
"""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Closed, Err, Event, op, wait_until

pytestmark = pytest.mark.sanitize

SESSIONS = 6
BURSTS = 150


class Racer:
    def __init__(self, server, number, seed, acknowledged, same_member):
        self.client = server.connect()
        self.client.sync()
        self.own = f"/{number}"
        self.rng = random.Random(seed * 100 + number)
        self.acknowledged = acknowledged
        self.same_member = same_member
        self.writes_sent = 0
        self.seen = dict.fromkeys(acknowledged, 0)
        self.armed = {}  # path: the Stat of the reply that set its watch
        self.event_count = 0
        self.zxid = 0

    def plan(self):
        """A request, the path that it tells of, whether it watches, and its least version."""
        roll, path = self.rng.random(), self.rng.choice(list(self.seen))
        if roll < 0.3:
            write = op.set_data(self.own, str(self.writes_sent + 1), self.writes_sent)
            self.writes_sent += 1
            return [(write, self.own, False, self.writes_sent)]
        if roll < 0.35:
            return [(op.ping(), None, False, 0)]
        if roll < 0.4:
            return [(op.set_data(path, b"", 2**30), None, False, 0)]
        synced = roll < 0.5
        floor = self.acknowledged[path] if synced or self.same_member(path, self.own) else 0
        watch = self.rng.random() < 0.5
        least = self.writes_sent if path == self.own else floor
        read = (op.get_data(path, watch), path, watch, least)
        return [(op.sync(), None, False, 0), read] if synced else [read]

    def on_event(self, event):
        assert event.path in self.armed, "an event came before the reply that set its watch"
        assert event.zxid > self.armed.pop(event.path).mzxid
        self.event_count += 1

    def on_reply(self, reply, request, path, watch, least):
        assert reply.zxid >= self.zxid, "time went back"
        self.zxid = reply.zxid
        if path is None:
            assert reply.err in (Err.OK, Err.BAD_VERSION)
            return
        assert reply.err == Err.OK
        data, stat = reply.value if len(reply.value) == 2 else (None, reply.value)
        assert data in (None, str(stat.version).encode())
        assert stat.version >= max(least, self.seen[path]), "a read missed an earlier write"
        if path == self.own:
            assert stat.version == least, "a read saw a later write of its session"
            self.acknowledged[path] = least
        if path in self.armed:
            assert stat == self.armed[path], "a change showed before its event"
        if watch:
            self.armed[path] = stat
        self.seen[path] = stat.version

    def exchange(self, steps):
        self.client.send(*(step[0] for step in steps))
        for step in steps:
            while isinstance(message := self.client.next_message(), Event):
                self.on_event(message)
            self.on_reply(message, *step)

    def race(self):
        for _ in range(BURSTS):
            self.exchange([step for _ in range(self.rng.randrange(1, 30)) for step in self.plan()])

    def settle(self):
        """Reads every final value, which exposes any event that was lost."""
        reads = [(op.get_data(path), path, False, n) for path, n in self.acknowledged.items()]
        self.exchange([(op.sync(), None, False, 0), *reads])
        assert self.event_count > 0


@pytest.mark.parametrize("members, seed", [(1, 1), (1, 2), (3, 3)])
def test_racing_sessions_see_one_order(lab, members, seed):
    # Frequent snapshots pin views while versions come and go.
    settings = {"snapCount": 500}
    servers = lab.ensemble(members, settings).servers if members > 1 else [
        lab.standalone(settings=settings)
    ]  # fmt: skip
    acknowledged = {f"/{number}": 0 for number in range(SESSIONS)}
    servers[0].connect().run_all(op.create(path, b"0") for path in acknowledged)

    def same_member(path, other):
        return int(path[1:]) % members == int(other[1:]) % members

    racers = [
        Racer(servers[number % members], number, seed, acknowledged, same_member)
        for number in range(SESSIONS)
    ]
    with ThreadPoolExecutor(SESSIONS) as pool:
        list(pool.map(Racer.race, racers))
    for racer in racers:
        racer.settle()


def test_a_multi_is_seen_whole_on_every_reactor(server, client):
    client.run_all([op.create("/set"), op.create("/set/0"), op.create("/name", b"0")])
    done = threading.Event()

    def observe(reader):
        names = set()
        while not done.is_set():
            look = op.multi_read(op.get_children("/set"), op.get_data("/name"))
            for children, name in reader.run_all([look] * 20):
                assert children.value == [name.value[0].decode()]
                names.add(name.value[0])
        return names

    def swap(n):
        rename = op.delete(f"/set/{n % 3}"), op.create(f"/set/{(n + 1) % 3}")
        return op.multi(*rename, op.set_data("/name", str((n + 1) % 3)))

    with ThreadPoolExecutor(3) as pool:
        observers = [pool.submit(observe, server.connect()) for _ in range(3)]
        try:
            for first in range(0, 2000, 10):
                client.run_all(swap(n) for n in range(first, first + 10))
        finally:
            done.set()
        assert len(set().union(*(observer.result() for observer in observers))) > 1


def test_replies_to_an_old_connection_never_reach_the_new_one(server, client):
    client.create("/a")
    for _ in range(30):
        client.send(*[op.set_data("/a", b"old")] * 50)
        resumed = server.adopt(client)
        names = [f"/a/{resumed.socket.fileno()}-{number}" for number in range(20)]
        assert resumed.run_all(op.create(name) for name in names) == names
        with pytest.raises(Closed):
            while True:
                client.receive()
        client = resumed


def converse(client):
    """Enough small requests, one at a time, to earn a multishot receive."""
    for _ in range(12):
        client.run(op.ping())
    return client


def test_a_calm_session_that_floods_and_calms_again_loses_no_byte(server):
    clients = [server.connect() for _ in range(SESSIONS)]

    def swing(number):
        client, rng = clients[number], random.Random(number)
        path = client.create(f"/{number}")
        for count, size in [(3, 150), (1, 900_000), (5000, 10), (40, 400), (300, 3000)]:
            converse(client)
            values = [rng.randbytes(size) for _ in range(count)]
            requests = [r for v in values for r in (op.set_data(path, v), op.get_data(path))]
            sending = senders.submit(client.send_bytes, b"".join(map(client.encode, requests)))
            replies = [client.receive() for _ in requests]
            sending.result()
            assert [reply.value[0] for reply in replies[1::2]] == values

    with ThreadPoolExecutor(SESSIONS) as senders, ThreadPoolExecutor(SESSIONS) as threads:
        list(threads.map(swing, range(SESSIONS)))


def test_a_calm_sessions_last_requests_are_served_before_its_hang_up(server, client):
    leaver = converse(server.connect())
    # Paused, the server finds the requests and the end of the input in one turn.
    server.pause()
    leaver.send(op.exists("/"), op.create("/last-words", bytes(2000)))
    leaver.socket.shutdown(socket.SHUT_WR)
    server.resume()
    assert leaver.receive().err == Err.OK
    wait_until(lambda: client.exists("/last-words"), "the last write")
    with pytest.raises(Closed):
        while True:
            assert leaver.receive().value == "/last-words"


def test_calm_sessions_that_together_empty_their_pool_lose_no_byte(lab):
    server = lab.standalone(settings={"paddock.reactors": 1, "forceSync": "no"})
    clients = [converse(server.connect()) for _ in range(150)]
    # The kernel serves only some tens of sockets a turn, so each must bring many buffers' worth.
    values = [random.Random(number).randbytes(20_000) for number in range(len(clients))]
    server.pause()
    for number, client in enumerate(clients):
        client.send(op.create(f"/{number}", values[number]), op.get_data(f"/{number}"))
    server.resume()
    for number, client in enumerate(clients):
        assert client.receive().value == f"/{number}"
        assert client.receive().value[0] == values[number]
