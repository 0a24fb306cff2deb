"""Malformed requests and greedy clients cost their own connection at most."""

import contextlib
import random
import re
import select
from pathlib import Path

import pytest

from harness import (
    PADDOCK,
    ZOOKEEPER,
    Acl,
    Closed,
    Code,
    Err,
    Flag,
    assert_same_dump,
    assert_same_trees,
    dump_tree,
    op,
    wait_until,
)
from harness.protocol import OPEN, blob, i32

MAX_FRAME = 1_048_575
MIB = 1 << 20
WRITES = [
    op.create("/a/new", b"data"),
    op.create2("/a/s", b"data", flags=Flag.SEQUENTIAL),
    op.create_container("/a/box"),
    op.create_ttl("/a/ttl", 600_000),
    op.set_data("/a", b"data"),
    op.set_acl("/a", OPEN),
    op.delete("/a/old"),
    op.multi(op.check("/a"), op.create("/a/part"), op.set_data("/a", b"")),
]
READS = [
    op.get_data("/a", True),
    op.get_children2("/a"),
    op.get_acl("/a"),
    op.sync("/a"),
    op.multi_read(op.get_data("/a")),
    op.add_watch("/a"),
    op.remove_watches("/a", 1),
    op.set_watches2(0, ["/b"], ["/b"], ["/b"], ["/b"], ["/b"]),
    op.get_ephemerals("/a"),
]


@pytest.mark.sanitize
def test_a_bad_frame_closes_only_its_connection(server, client):
    frames = [i32(-1), i32(MAX_FRAME + 1), i32(2**31 - 1), blob(b""), blob(bytes(7))]
    for raw in frames:
        for sender in server.connect(), server.dial():
            sender.send_bytes(raw)
            sender.expect_closed()
    assert client.create("/alive") == "/alive"


@pytest.mark.sanitize
@pytest.mark.parametrize("limit", [MAX_FRAME, 4096, 3 * MIB])
def test_the_frame_limit_is_exact(lab, limit):
    server = lab.standalone(properties={} if limit == MAX_FRAME else {"jute.maxbuffer": limit})
    client = server.connect()
    data = random.Random(limit).randbytes(limit - 8 - len(op.create("/a").body))
    client.create("/a", data)
    with pytest.raises(Closed):
        client.create("/b", data + b"!")
    server.restart()
    assert server.adopt(client).get("/a")[0] == data


@pytest.mark.sanitize
def test_bytes_after_a_whole_body_are_ignored(client):
    assert client.run(op.Request(Code.CREATE, op.create("/a").body + b"extra")) == "/a"
    assert client.run(op.Request(Code.GET_CHILDREN, op.get_children("/a").body + b"extra")) == []


@pytest.mark.sanitize
def test_unknown_and_internal_opcodes_are_refused(server, client):
    client.run(op.create_container("/box"))
    requests = [
        *(op.Request(code) for code in (0, -1, 10, 23, 108, -12, 2**31 - 1, -(2**31))),
        op.check("/box"),
        op.Request(Code.DELETE_CONTAINER, blob("/box")),
        op.Request(Code.CREATE_SESSION, i32(30_000)),
    ]
    for request in requests:
        sender = server.connect()
        assert sender.call(request)[1:3] == (-1, Err.UNIMPLEMENTED), request
        sender.expect_closed()
    assert client.exists("/box")


def assert_disagreeing_creates_are_refused(client):
    requests = [
        op.create("/x", flags=Flag.CONTAINER),
        op.create2("/x", flags=Flag.CONTAINER),
        *(op.create_container("/x", flags=flags) for flags in range(4)),
        *(op.create_ttl("/x", ttl, flags=flags) for flags in range(5) for ttl in (-1, 1000)),
    ]
    assert [reply.err for reply in client.pipeline(requests)] == [Err.BAD_ARGUMENTS] * len(requests)


def assert_truncations_are_refused(client):
    for request in WRITES + READS:
        cuts = (op.Request(request.code, request.body[:n]) for n in range(len(request.body)))
        assert {reply.err for reply in client.pipeline(cuts)} == {Err.MARSHALLING}, request


@pytest.mark.parametrize(
    "leader", [*(pytest.param(k, marks=pytest.mark.sanitize) for k in (None, PADDOCK)), ZOOKEEPER]
)
def test_malformed_requests_are_answered_and_change_nothing(lab, leader):
    settings = {"extendedTypesEnabled": True}
    if leader:
        ensemble = lab.ensemble([PADDOCK, PADDOCK, leader], settings)
        ensemble.elect(leader)
        client = ensemble.followers()[0].connect()
    else:
        client = lab.standalone(settings=settings).connect()
    client.run_all([op.create("/a"), op.create("/a/old")])
    before = dump_tree(client)
    assert_disagreeing_creates_are_refused(client)
    assert_truncations_are_refused(client)
    assert_same_dump(assert_same_trees(lab.servers), before)


@pytest.mark.sanitize
def test_an_acl_must_be_text_and_of_bounded_length(client):
    entries = [Acl(perms, "world", "anyone") for perms in range(4097)]
    for acl in entries, [Acl(1, "digest", b"\xff:x")]:
        assert client.error(op.create("/a", acl=acl)) == Err.INVALID_ACL
    assert client.error(op.create("/a", acl=entries[:-1])) == Err.OK


def mangle(rng, request):
    body = bytearray(request.body)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(body))
        patch = rng.choice([rng.randbytes(1), i32(rng.choice([-2, -1, 0, 1, 4, 5, 21, 2**31 - 1]))])
        body[at : at + len(patch)] = patch
    return op.Request(request.code, bytes(body))


@pytest.mark.sanitize
def test_mangled_requests_leave_a_log_that_both_servers_replay(lab):
    root = "zookeeper.DigestAuthenticationProvider.superDigest"
    server = lab.standalone(
        settings={"extendedTypesEnabled": True},
        properties={root: "super:D/InIHSb7yEEbrWz8b9l71RjZJU=",
                    "znode.container.checkIntervalMs": 3_600_000},
    )  # fmt: skip
    client = server.connect().login("super:test")
    client.create("/a")
    rng = random.Random(1)
    for _ in range(40):
        client.send(*(mangle(rng, rng.choice(WRITES * 2 + READS)) for _ in range(100)))
        # Mangled paths come back in replies and events, so only the headers are read.
        while client.awaited:
            if client.read_frame()[:4] == i32(client.awaited[0][0]):
                client.awaited.popleft()
    client.close()
    expected = dump_tree(server.connect().login("super:test"))
    assert len(expected) > 20
    for kind in None, ZOOKEEPER:
        server.restart(kind)
        assert_same_dump(dump_tree(server.connect().login("super:test")), expected)
        assert server.metrics()["digest_mismatches_count"] == "0"


def admitted(server, **options):
    try:
        return server.dial(**options).handshake()
    except ConnectionError:
        return None


def test_connections_per_address_are_limited(lab):
    server = lab.standalone(settings={"maxClientCnxns": 5})
    held = [server.dial(source="127.0.0.2").handshake() for _ in range(5)]
    assert not admitted(server, source="127.0.0.2")
    assert admitted(server, source="127.0.0.3")
    held.pop().drop()
    wait_until(lambda: admitted(server, source="127.0.0.2"), "the freed place")
    assert all(client.exists("/") for client in held)


def test_a_closing_connection_keeps_its_place_while_it_holds_a_backlog(lab):
    server = lab.standalone(settings={"maxClientCnxns": 1})
    hoarder = server.dial(source="127.0.0.2").handshake()
    hoarder.create("/big", bytes(1_000_000))
    hoarder.send(op.multi_read(*[op.get_data("/big")] * 50))
    assert select.select([hoarder.socket], [], [], 60)[0]
    server.dial(source="127.0.0.3").handshake(120_000, hoarder.session_id, hoarder.password)
    assert not admitted(server, source="127.0.0.2")
    hoarder.drop()
    wait_until(lambda: admitted(server, source="127.0.0.2"), "the freed place")


def test_connections_in_all_are_limited(lab):
    server = lab.standalone(settings={"maxCnxns": 4})
    held = [wait_until(lambda: admitted(server), "a place") for _ in range(4)]
    assert not admitted(server, source="127.0.0.2")
    held.pop().drop()
    wait_until(lambda: admitted(server), "the freed place")


def test_running_out_of_descriptors_refuses_newcomers_and_keeps_the_rest(lab):
    server = lab.server(settings={"snapCount": 100})
    server.wrapper = ["prlimit", "--nofile=200"]
    server.start()
    outcomes = [admitted(server) for _ in range(220)]
    held = [client for client in outcomes if client]
    assert 50 < len(held) < 200
    held[0].run_all(op.create(f"/n{number}") for number in range(500))
    assert all(client.exists("/n499") for client in held)
    for client in held:
        client.drop()
    wait_until(lambda: admitted(server), "a free descriptor")


def peak_memory_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


def flood(client, request, most_bytes):
    """Sends without ever reading, until the server stops taking more or hangs up."""
    frame = blob(i32(1) + i32(request.code) + request.body)
    burst = frame * (1 + 65536 // len(frame))
    client.socket.setblocking(False)
    sent = 0
    with contextlib.suppress(ConnectionError):
        while sent < most_bytes and select.select([], [client.socket], [], 0.5)[1]:
            sent += client.socket.send(burst[sent % len(burst) :])


@pytest.mark.parametrize(
    "greedy",
    [op.get_data("/big"), op.multi_read(*[op.get_data("/big")] * 2000), op.ping()],
    ids=["large replies", "one huge reply", "pings"],
)
def test_a_client_that_never_reads_cannot_grow_the_server(server, client, greedy):
    client.create("/big", bytes(1_000_000))
    before = peak_memory_bytes(server)
    for _ in range(3):
        flood(server.connect(), greedy, 200 * MIB)
    for _ in range(3):
        assert server.connect().set("/", b"served").data_length == 6
    assert peak_memory_bytes(server) - before < 400 * MIB


def test_reads_queued_behind_a_write_cannot_grow_the_server(server, client):
    client.create("/big", bytes(1_000_000))
    before = peak_memory_bytes(server)
    server.connect().send(op.create("/first"), *[op.get_data("/big")] * 3000)
    wait_until(lambda: client.exists("/first"), "the write")
    for _ in range(3):
        server.connect().sync()
    assert peak_memory_bytes(server) - before < 400 * MIB


@pytest.mark.sanitize
def test_a_slow_reader_gets_every_reply_in_the_end(server, client):
    data = random.Random(0).randbytes(500_000)
    client.create("/big", data)
    client.send(*[op.get_data("/big")] * 400)
    for _ in range(3):
        server.connect().set("/", b"others are served meanwhile")
    assert all(client.receive().value[0] == data for _ in range(400))


def test_a_watcher_that_never_reads_is_cut_off_and_holds_up_nobody(server, client):
    path = "/" + "n" * 100_000
    client.create(path)
    deaf = server.connect()
    deaf.run(op.add_watch(path))
    for _ in range(30):
        client.run_all([op.set_data(path, b"")] * 100)
        if f"sid={deaf.session_id:#x}" not in server.word("cons"):
            break
    with pytest.raises(Closed):
        deaf.sync()
    assert server.adopt(deaf).session_id == deaf.session_id
