"""Each limit of docs/limits.md holds under a memory cap, while a modest client is served.

test_bad_input.py has the frame size, the counts of connections, and clients that never read.
"""

import contextlib
import re
import resource
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import (
    OPEN,
    Acl,
    Closed,
    Code,
    Err,
    EventType,
    Flag,
    Perm,
    assert_same_trees,
    op,
    wait_until,
)
from harness.protocol import blob, i32, i64

MIB = 1 << 20
MEMORY_CAP_BYTES = 1024 * MIB
# What may stay in use once a greedy client has gone.
RESIDUE_BYTES = 24 * MIB
MAX_FRAME = MIB - 1
ACL_ENTRIES = 4096
IDENTITY_BYTES = 64 << 10
WATCH_BYTES = 256 * MIB


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+) kB", status)[1]) * 1024


@contextlib.contextmanager
def modest_client(server):
    """Writes and reads all through the block, on one connection, and is never refused."""
    client, stop = server.connect(), threading.Event()
    path = client.create("/modest-", flags=Flag.EPHEMERAL_SEQUENTIAL)

    def work():
        for version in range(1, 2**31):
            last = stop.wait(0.01)
            assert client.set(path, str(version)).version == version
            assert client.get(path)[0] == str(version).encode()
            if last:
                return

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        try:
            yield
        finally:
            stop.set()
        working.result()


@pytest.fixture
def server(lab):
    """Fails the test if the modest client suffers, or the memory does not come back."""
    made = lab.server(properties={"zookeeper.nio.sessionlessCnxnTimeout": 4000})
    made.wrapper = ["prlimit", f"--data={MEMORY_CAP_BYTES}"]
    made.env["MALLOC_CONF"] = "dirty_decay_ms:100"  # sooner than usual, to spare the wait
    made.start()
    with modest_client(made):
        before = resident_bytes(made)
        yield made
        for client in made.clients[1:]:
            client.drop()
        wait_until(lambda: resident_bytes(made) < before + RESIDUE_BYTES, "the memory to return")


@pytest.fixture
def many_files():
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual, most))


def digests(count):
    return [Acl(Perm.ALL, "digest", f"user{number}:hash") for number in range(count)]


def test_a_path_may_be_ten_thousand_levels_deep(lab):
    server = lab.server()
    server.wrapper = ["prlimit", f"--data={MEMORY_CAP_BYTES}", f"--stack={MIB // 4}"]
    paths = ["/d" * depth for depth in range(1, 10_001)]
    client = server.start().connect()
    with modest_client(server):
        client.run_all(map(op.create, paths))
        client.run(op.add_watch("/d", recursive=True))
        client.set(paths[-1], b"deep")
        assert client.take_events() == [(EventType.DATA_CHANGED, paths[-1])]
    server.restart()
    client = server.connect()
    assert client.get(paths[-1])[0] == b"deep"
    assert client.run(op.get_all_children_number("/d")) == len(paths) - 1
    client.run_all(map(op.delete, reversed(paths)))


def test_the_deepest_path_that_fits_a_frame_is_only_missing(client):
    path = "/d" * (MAX_FRAME // 2 - 50)
    client.run(op.add_watch("/", recursive=True))
    requests = [op.create(path), op.delete(path), op.set_data(path, b""), op.exists(path, True)]
    assert [client.error(request) for request in requests] == [Err.NO_NODE] * 4


def test_a_multi_may_fill_its_frame(client):
    names = [f"/m/{number}" for number in range(18_000)]
    client.create("/m")
    assert [part.value for part in client.run(op.multi(*map(op.create, names)))] == names
    assert len(client.run(op.multi(*map(op.delete, names)))) == len(names)
    assert client.children("/m") == []


def test_a_request_that_grows_past_the_largest_transaction_is_refused(client):
    client.login("u" * 10_000 + ":password")
    mine = [Acl(Perm.ALL, "auth", "")]
    swollen = op.multi(*(op.create(f"/n{number}", acl=mine) for number in range(20_000)))
    assert client.error(swollen) == Err.BAD_ARGUMENTS
    assert not client.exists("/n0")
    assert client.create("/n0", acl=mine) == "/n0"


def test_the_limit_on_acl_entries_is_exact(client):
    assert client.error(op.create("/most", acl=digests(ACL_ENTRIES))) == Err.OK
    assert client.error(op.create("/more", acl=digests(ACL_ENTRIES + 1))) == Err.INVALID_ACL
    assert client.error(op.set_acl("/", digests(ACL_ENTRIES + 1))) == Err.INVALID_ACL
    client.login("one:password").login("two:password")
    doubled = [*digests(ACL_ENTRIES - 1), Acl(Perm.ALL, "auth", "")]
    assert client.error(op.create("/more", acl=doubled)) == Err.INVALID_ACL


def test_the_access_checks_of_one_request_are_limited(client):
    client.create("/a", acl=[*digests(ACL_ENTRIES - 1), *OPEN])
    client.run_all(op.auth("digest", f"other{number}:password") for number in range(1000))
    for many, part in (op.multi, op.check("/a")), (op.multi_read, op.get_data("/a")):
        assert {result.code for result in client.run(many(*[part] * 100))} == {part.code}
        assert (Code.ERROR, Err.BAD_ARGUMENTS) in client.run(many(*[part] * 50_000))


def test_identities_are_limited_in_bytes(server, client):
    for _ in range(100):
        client.login("u" * 1000 + ":the same one takes no more room")
    logins = (op.auth("digest", f"{number:01000}:password") for number in range(100))
    accepted = next(count for count, login in enumerate(logins) if client.error(login))
    assert 0.9 * IDENTITY_BYTES < accepted * 1000 < IDENTITY_BYTES
    client.expect_closed()
    assert server.adopt(client).session_id == client.session_id


def test_watches_are_limited_in_bytes_and_those_set_go_on_working(client):
    client.exists("/early", watch=True)
    for count in range(1000):
        path = f"/{count}".ljust(500_000, "x")
        if (error := client.error(op.exists(path, watch=True))) != Err.NO_NODE:
            break
    assert (error, count) == (Err.QUOTA_EXCEEDED, WATCH_BYTES // 500_000)
    assert client.error(op.add_watch(path)) == Err.QUOTA_EXCEEDED
    client.create("/early")
    assert client.take_events() == [(EventType.CREATED, "/early")]
    client.send(op.set_watches(client.last_zxid, exist=[path]))
    with pytest.raises(Closed):
        client.receive()
        client.sync()


def test_a_reply_past_the_output_limit_closes_the_connection(server, client):
    client.create("/big", bytes(1_000_000))
    assert len(client.run(op.multi_read(*[op.get_data("/big")] * 60))) == 60
    with pytest.raises(Closed):
        client.run(op.multi_read(*[op.get_data("/big")] * 5000))
    assert "over 64 MiB of replies" in server.output()


def test_slow_readers_pause_only_themselves(server, client):
    client.create("/big", bytes(1_000_000))
    readers = [server.connect() for _ in range(50)]
    for reader in readers:
        reader.send(*[op.get_data("/big")] * 1000)
    for reader in readers * 2:
        assert reader.receive().value[1].data_length == 1_000_000


def test_a_flood_of_writes_is_paused_and_then_answered_in_full(client):
    client.create("/a")
    count = 30_000
    burst = b"".join(client.encode(op.set_data("/a", bytes(500))) for _ in range(count))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(client.send_bytes, burst)
        assert [client.receive().value.version for _ in range(count)] == [*range(1, count + 1)]


def test_senders_of_a_byte_at_a_time_are_served(server):
    senders = [server.connect() for _ in range(20)]
    frames = [each.encode(op.create(f"/n{n:02}", bytes(200))) for n, each in enumerate(senders)]
    for column in zip(*frames):
        for sender, byte in zip(senders, column):
            sender.send_bytes(bytes([byte]))
    assert [sender.receive().value for sender in senders] == [f"/n{n:02}" for n in range(20)]


def test_a_declared_length_reserves_nothing(server, client, many_files):
    for _ in range(MEMORY_CAP_BYTES // MIB + 200):
        server.connect().send_bytes(i32(MAX_FRAME) + b"start")
        client.run(op.ping())
    huge = i32(2**31 - 1)
    for request in (
        op.Request(Code.CREATE, huge),
        op.Request(Code.CREATE, blob("/a") + huge),
        op.Request(Code.CREATE, blob("/a") + blob(b"") + huge),
        op.Request(Code.SET_WATCHES, i64(0) + huge),
    ):
        assert client.error(request) == Err.MARSHALLING


def test_a_flood_of_connections_that_never_finish_a_handshake_is_closed(server, many_files):
    openings = [b"", b"ru", i32(44) + bytes(20), i32(MAX_FRAME)]
    flood = [server.dial() for _ in range(2000)]
    for number, client in enumerate(flood):
        client.send_bytes(openings[number % len(openings)])
    assert server.connect().exists("/")
    for client in flood:
        client.expect_closed()


def test_trickling_bytes_does_not_stretch_the_time_for_a_handshake(server):
    client = server.dial()
    client.send_bytes(i32(MAX_FRAME))

    def is_closed():
        client.send_bytes(b"\0")
        return select.select([client.socket], [], [], 0)[0]

    wait_until(is_closed, "the close")
    client.expect_closed()


def test_limits_do_not_bind_what_is_stored_or_what_a_leader_sends(lab):
    ensemble = lab.ensemble(3, properties={"jute.maxbuffer": 4 * MIB})
    leader, (modest, _) = ensemble.leader(), ensemble.followers()
    client = leader.connect()
    client.create("/stored", bytes(3 * MIB))
    assert_same_trees(ensemble.servers)
    modest.properties["jute.maxbuffer"] = 4096
    modest.restart()
    client.create("/proposed", bytes(3 * MIB))
    assert_same_trees(ensemble.servers)
    modest.kill()
    modest.wipe()
    modest.start()
    assert_same_trees(ensemble.servers)
    with pytest.raises(Closed):
        modest.connect().create("/new", bytes(4096))


@pytest.mark.parametrize("members", [1, 3])
def test_a_step_in_the_wall_clock_neither_ends_a_session_nor_keeps_one(lab, members):
    faketime = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    offset = lab.root / "clock"

    def step(days):
        (lab.root / "next").write_text(f"{days:+}d\n")
        (lab.root / "next").replace(offset)

    step(0)
    servers = lab.ensemble(members, start=False).servers if members > 1 else [lab.server()]
    for server in servers:
        server.env.update(
            # With libc's allocator: libfaketime and jemalloc each need the other to start.
            LD_PRELOAD=f"{faketime} libc.so.6",
            FAKETIME_TIMESTAMP_FILE=str(offset),
            FAKETIME_NO_CACHE="1",
            FAKETIME_DONT_FAKE_MONOTONIC="1",
        )
        server.launch()
    for server in servers:
        server.wait_serving()
    client = servers[0].connect()
    client.create("/kept", flags=Flag.EPHEMERAL)
    for days in 400, -400:
        doomed = servers[-1].connect(timeout_ms=3000)
        doomed.create("/doomed", flags=Flag.EPHEMERAL)
        client.sync()
        step(days)
        wait_until(lambda: not client.exists("/doomed"), "the silent session to expire")
        stamped_days = (client.set("/kept", b"").mtime / 1000 - time.time()) / 86400
        assert round(stamped_days) == days
