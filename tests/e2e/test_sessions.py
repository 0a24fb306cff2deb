"""Handshakes, expiry, moving between members, local sessions and read-only mode."""

import time

import pytest

from harness import Closed, Err, EventType, Flag, op, wait_until
from harness.protocol import blob, i32, i64, zookeeper_password

pytestmark = pytest.mark.sanitize

LOCAL = {"localSessionsEnabled": True}
READ_ONLY = {"readonlymode.enabled": True}


def is_expired(client):
    return (client.session_id, client.timeout_ms, client.password) == (0, 0, bytes(16))


def test_ids_count_up_and_passwords_follow_from_them_on_request(lab):
    server = lab.standalone(settings={"paddock.sessionPasswords": "zookeeper"})
    first, second = server.connect(read_only=None), server.connect(password=None, read_only=True)
    assert (first.session_id >> 56, second.session_id) == (1, first.session_id + 1)
    assert all(c.password == zookeeper_password(c.session_id) for c in (first, second))
    assert (first.read_only, second.read_only) == (None, False)


def test_timeouts_are_clamped_at_each_handshake(lab):
    server = lab.standalone(settings={"tickTime": 3000, "maxSessionTimeout": None})
    granted = [server.connect(timeout_ms=asked).timeout_ms for asked in (-1, 6001, 2**31 - 1)]
    assert granted == [6000, 6001, 60_000]
    old = server.connect(timeout_ms=50_000)
    assert server.dial().handshake(40_000, old.session_id, old.password).timeout_ms == 40_000


def test_a_client_from_the_future_is_closed_unanswered(server, client):
    seen = client.call(op.ping()).zxid
    for session in {}, {"session_id": client.session_id, "password": client.password}:
        with pytest.raises(Closed):
            server.dial().handshake(last_zxid=seen + 1, **session)
    assert server.connect(last_zxid=seen).session_id


def test_resuming_takes_no_zxid_and_ends_the_old_connection(server, client):
    client.create("/mine", flags=Flag.EPHEMERAL)
    for _ in range(4):
        resumed = server.adopt(client)
        client.expect_closed()
        assert resumed.call(op.get_ephemerals())[1:] == (client.last_zxid, Err.OK, ["/mine"])
        client = resumed


def test_a_wrong_password_reads_as_expiry_and_spares_the_session(server, client):
    for password in bytes(16), client.password[:15], None:
        guess = server.dial().handshake(session_id=client.session_id, password=password)
        assert is_expired(guess)
        guess.expect_closed()
    assert server.adopt(client).session_id == client.session_id


def test_a_closed_session_takes_no_more_writes(server, client):
    client.send(op.close_session(), op.create("/late", flags=Flag.EPHEMERAL), op.create("/later"))
    assert client.receive().err == Err.OK
    assert is_expired(server.adopt(client))
    assert server.connect().children("/") == ["zookeeper"]


def test_a_ping_is_answered_with_its_own_xid_and_in_its_turn(client):
    replies = client.pipeline([op.create("/a"), op.ping(), op.create("/b"), op.ping()])
    assert [reply.xid for reply in replies] == [1, -2, 3, -2]
    assert replies[1].zxid >= replies[0].zxid


@pytest.mark.parametrize("members", [1, 3])
def test_silence_expires_a_session_and_pings_keep_one(lab, members):
    server = lab.standalone() if members == 1 else lab.ensemble(members).followers()[0]
    pinging, silent = server.connect(timeout_ms=6000), server.connect(timeout_ms=7000)
    last_heard = time.monotonic()
    silent.run_all(op.create(path, flags=Flag.EPHEMERAL) for path in ("/a", "/b"))
    pinging.run(op.add_watch("/", recursive=True))
    wait_until(lambda: pinging.run(op.ping()) or len(pinging.events) == 2, "expiry")
    assert time.monotonic() - last_heard >= 7
    assert {(e.type, e.zxid) for e in pinging.events} == {(EventType.DELETED, pinging.last_zxid)}
    silent.expect_closed()
    assert is_expired(server.adopt(silent))


def test_a_connection_that_never_shakes_hands_is_closed(lab):
    server = lab.standalone(settings={"nio.sessionlessCnxnTimeout": 1000})
    client, idle, halfway = server.connect(), server.dial(), server.dial()
    halfway.send_bytes(i32(44) + bytes(10))
    idle.expect_closed()
    halfway.expect_closed()
    assert client.exists("/")


def test_a_moved_session_cannot_write_on_its_old_connection(ensemble):
    leader, (one, other) = ensemble.leader(), ensemble.followers()
    for source, target in (one, other), (one, leader), (leader, one):
        for write in op.create("/stale"), op.multi(op.create("/stale")):
            old = source.connect()
            assert old.session_id >> 56 == source.myid
            target.connect().sync()
            new = target.adopt(old)
            assert new.session_id == old.session_id
            with pytest.raises(Closed):
                old.call(write)
            new.sync()
            assert new.exists("/stale") is None
            assert new.error(op.set_data("/", b"")) == Err.OK


def test_a_leader_that_does_not_serve_turns_clients_away(lab):
    ensemble = lab.ensemble(3, settings={"leaderServes": "no"}, start=False)
    for server in ensemble.servers:
        server.launch()

    def serving():
        return [server for server in ensemble.servers if server.mode() == "follower"]

    wait_until(lambda: len(serving()) == 2, "two followers")
    (leader,) = set(ensemble.servers) - set(serving())
    with pytest.raises(Closed):
        leader.connect()
    assert serving()[0].connect().create("/a") == "/a"


def test_a_local_session_is_known_to_one_member_only(lab):
    ensemble = lab.ensemble(3, settings=LOCAL)
    for home, away in (ensemble.leader(), ensemble.followers()[0]), ensemble.followers():
        anchor = home.connect()
        before = anchor.call(op.set_data("/", b"")).zxid
        home.connect().close()
        client = home.connect()
        assert client.call(op.set_data("/", b"")).zxid == before + 1
        refusal = client.call(op.create("/e", flags=Flag.EPHEMERAL))
        assert refusal[1:3] == (before + 2, Err.EPHEMERAL_ON_LOCAL_SESSION)
        away.connect().sync()
        assert is_expired(away.adopt(client))
        assert home.adopt(client).session_id == client.session_id


def test_a_local_session_expires_on_its_own_member(lab):
    follower = lab.ensemble(3, settings=LOCAL).followers()[0]
    client = follower.connect(timeout_ms=1000)
    client.expect_closed()
    assert is_expired(follower.adopt(client))


def test_an_ephemeral_node_upgrades_a_local_session(lab):
    ensemble = lab.ensemble(3, settings={**LOCAL, "localSessionsUpgradingEnabled": True})
    leader, (one, other) = ensemble.leader(), ensemble.followers()
    ephemeral = op.create("/e", flags=Flag.EPHEMERAL)
    for home, request in (leader, ephemeral), (one, ephemeral), (one, op.multi(ephemeral)):
        client, witness = home.connect(), other.connect()
        _, _, stat = client.run_all([op.set_data("/", b""), request, op.exists("/e")])
        assert stat.ephemeral_owner == client.session_id
        witness.sync()
        other.adopt(client).close()
        assert witness.exists("/e") is None


def isolate_first_member(ensemble):
    for server in ensemble.servers[1:]:
        server.kill()
    lone = ensemble.servers[0]
    wait_until(lambda: lone.mode() == "read-only", "read-only mode")
    return lone


def test_a_member_without_a_quorum_serves_reads_to_those_who_ask(lab):
    upgrading = {**LOCAL, "localSessionsUpgradingEnabled": True}
    ensemble = lab.ensemble(3, settings=upgrading, properties=READ_ONLY)
    earlier = ensemble.servers[0].connect()
    earlier.create("/a", b"kept", flags=Flag.EPHEMERAL)
    local = ensemble.servers[0].connect()
    lone = isolate_first_member(ensemble)
    earlier.expect_closed()
    assert is_expired(lone.dial().handshake(9000, local.session_id, local.password, read_only=True))
    assert lone.word("isro") == "ro"
    resume = {"session_id": earlier.session_id, "password": earlier.password, "read_only": True}
    for options in {"read_only": False}, {"read_only": None}, resume:
        with pytest.raises(Closed):
            lone.dial().handshake(**options)
    reader = lone.connect(read_only=True)
    assert (reader.read_only, reader.get("/a")[0]) == (True, b"kept")
    refused = op.create("/b"), op.delete("/a"), op.set_data("/a", b""), op.multi(), op.sync()
    assert [reply.err for reply in reader.pipeline(refused)] == [Err.NOT_READ_ONLY] * 5
    ensemble.start()
    reader.expect_closed()
    assert lone.word("isro") == "rw"
    assert lone.adopt(earlier).set("/a", b"again").version == 1


def test_read_only_mode_gives_no_session_without_local_sessions(lab):
    client = isolate_first_member(lab.ensemble(3, properties=READ_ONLY)).dial()
    client.send_bytes(blob(i32(0) + i64(0) + i32(30_000) + i64(0) + blob(bytes(16)) + b"\1"))
    header = client.read_frame()
    assert (len(header), header[12:]) == (16, i32(Err.NOT_READ_ONLY))
