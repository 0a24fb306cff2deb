"""Observers that follow through a follower, among Paddocks and mixed with ZooKeeper."""

import socket

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, Err, Flag, assert_same_trees, op, wait_until
from harness.certificates import Authority
from harness.jaas import QUORUM_SASL, digest_login, digest_users, jaas_file
from harness.protocol import zookeeper_password
from harness.release import released_paddockd
from harness.stream import Stream
from harness.tree import write_through_each

LONG = pytest.mark.long
RECONFIG = {"reconfigEnabled": True, "skipACL": "yes"}


def address_of(server):
    """The voters share observerMasterPort, so each needs an address of its own."""
    return f"127.0.0.{10 + server.myid}"


def line(server, role):
    return server.member_line(role).replace(HOST, address_of(server), 1)


def with_masters(lab, voters, observers, settings=None, secured=False):
    """An ensemble that has not been started."""
    settings, properties = {"observerMasterPort": lab.port(), **(settings or {})}, {}
    ensemble = lab.ensemble([*voters, *observers], start=False)
    for member in ensemble.servers:
        role = "participant" if member.myid <= len(voters) else "observer"
        settings[f"server.{member.myid}"] = line(member, role)
    if secured:
        authority = Authority(lab.root)
        credential = authority.issue("member", [HOST, *map(address_of, ensemble.servers)])
        settings |= {"sslQuorum": True, **authority.settings("ssl.quorum.", credential)}
        settings |= QUORUM_SASL
        login = {"QuorumServer": digest_users(m="word"), "QuorumLearner": digest_login("m", "word")}
        properties = jaas_file(lab, login)
    for server in ensemble.servers:
        server.settings |= settings
        server.properties |= properties
    return ensemble


def master_of(ensemble, observer):
    """Waits until it serves through a follower."""

    def found():
        chosen = observer.metrics().get("observer_master_id")
        return next((s for s in ensemble.followers() if str(s.myid) == chosen), None)

    return wait_until(found, f"{observer} to have a master")


def assert_sync_is_real(writer, reader):
    path = writer.create("/synced-", flags=Flag.SEQUENTIAL)
    for number in range(30):
        writer.set(path, str(number))
        assert reader.run_all([op.sync("/"), op.get_data(path)])[1][0] == b"%d" % number


def assert_old_connection_cannot_write(old, server):
    server.connect()  # It has then seen all that the old connection was shown.
    new = server.adopt(old)
    assert new.session_id == old.session_id
    path = new.create("/moved-", b"new", flags=Flag.SEQUENTIAL)
    try:
        assert old.error(op.set_data(path, "old")) != Err.OK
    except ConnectionError:
        pass
    assert new.run_all([op.sync("/"), op.get_data(path)])[1][0] == b"new"
    return new


def assert_pings_keep_sessions(observers, witness):
    """The sessions that ping outlive one with a longer timeout that does not."""
    pinging = [observer.connect(timeout_ms=2000) for observer in observers]
    nodes = [c.create("/alive-", flags=Flag.EPHEMERAL_SEQUENTIAL) for c in pinging]
    silent = observers[0].connect(timeout_ms=3000)
    gone = silent.create("/gone-", flags=Flag.EPHEMERAL_SEQUENTIAL)
    silent.drop()
    wait_until(lambda: [c.run(op.ping()) for c in pinging] and not witness.exists(gone), "expiry")
    assert all(witness.exists(node) for node in nodes)


@pytest.mark.sanitize
def test_clients_outlast_a_master_and_a_leader_over_secured_links(lab):
    ensemble = with_masters(lab, [PADDOCK] * 3, [PADDOCK], secured=True).start()
    observer, leader = ensemble.servers[-1], ensemble.leader()
    master = master_of(ensemble, observer)
    assert master.metrics()["synced_observers"] == "1"
    assert [leader.metrics()[name] for name in ("learners", "synced_observers")] == ["2", "0"]
    client = observer.connect()
    assert client.password != zookeeper_password(client.session_id)
    assert_sync_is_real(leader.connect(), client)
    for server in master, observer:
        client = assert_old_connection_cannot_write(client, server)

    stream = Stream(observer.connect().login("user:password"))
    for victim in lambda: master, ensemble.leader:
        stream.wait_progress()
        victim().kill()
        stream.wait_progress()
        master_of(ensemble.start(), observer)
    stream.finish()

    observer.kill()
    observer.wipe()
    observer.start()
    observer.connect().create("/refilled")
    assert "/refilled" in assert_same_trees(ensemble.servers, "user:password")


def test_an_observer_and_its_master_change_places(lab):
    ensemble = with_masters(lab, [PADDOCK] * 3, [PADDOCK], RECONFIG).start()
    promoted = ensemble.servers[-1]
    demoted = master_of(ensemble, promoted)
    client = ensemble.leader().connect()
    client.run(op.reconfig(joining=f"server.{promoted.myid}={line(promoted, 'participant')}"))
    wait_until(lambda: promoted.mode() == "follower", "a promotion")
    (other,) = set(ensemble.followers()) - {promoted, demoted}
    client.run(op.reconfig(joining=f"server.{demoted.myid}={line(demoted, 'observer')}"))
    wait_until(lambda: demoted.mode() == "observer", "a demotion")
    client.run(op.reconfig(leaving=str(other.myid)))
    other.kill()
    assert master_of(ensemble, demoted) is promoted
    write_through_each(ensemble.running(), "changed")


def test_with_no_master_an_observer_goes_to_the_leader(lab):
    ensemble = with_masters(lab, [PADDOCK] * 2, [PADDOCK], {"syncLimit": 2, "tickTime": 250})
    *voters, observer = ensemble.servers
    for voter in voters:
        voter.settings |= {"observerMasterPort": None, "tickTime": 500, "syncLimit": 10}
    observer.settings["syncLimit"] = 4
    ensemble.start()
    assert "observing the leader itself" in observer.output()
    write_through_each(ensemble.servers, "direct")


@pytest.mark.parametrize(
    "leader_kind, master_kind, secured",
    [
        (ZOOKEEPER, PADDOCK, False),
        pytest.param(PADDOCK, PADDOCK, False, marks=LONG),
        (PADDOCK, ZOOKEEPER, False),
        pytest.param(ZOOKEEPER, ZOOKEEPER, False, marks=LONG),
        pytest.param("release", PADDOCK, False, marks=LONG),
        pytest.param(ZOOKEEPER, PADDOCK, True, marks=LONG),
        pytest.param(PADDOCK, PADDOCK, True, marks=LONG),
        pytest.param(PADDOCK, ZOOKEEPER, True, marks=LONG),
    ],
)
def test_each_kind_serves_each_kind(lab, leader_kind, master_kind, secured):
    # With two voters and no history the higher id leads, and the other is the only master.
    kinds = [PADDOCK, ZOOKEEPER] if master_kind == PADDOCK else [PADDOCK]
    ensemble = with_masters(lab, [master_kind, leader_kind], kinds, RECONFIG, secured)
    master, leader, *observers = ensemble.servers
    if leader_kind == "release":
        leader.kind, leader.paddockd = PADDOCK, released_paddockd()
        leader.settings |= dict.fromkeys(["observerMasterPort", "paddock.electionTimeoutMs"])
    if master_kind == PADDOCK:
        master.settings["observerMaster.sizeLimit"] = 100_000
    for server in master, leader:
        server.allow_founding().launch()
    assert ensemble.leader() is leader
    witness = leader.connect()
    witness.run_all(op.create(f"/big-{n}", bytes(300_000)) for n in range(10))
    ensemble.start()
    assert all(master_of(ensemble, observer) is master for observer in observers)
    assert master.metrics()["synced_observers"] == str(len(observers))
    assert master.is_java() or master.metrics()["snap_count"] == "2"

    for observer in observers:
        client = observer.connect()
        assert client.password == zookeeper_password(client.session_id)
        assert_sync_is_real(witness, client)
    route = [leader, *observers, master, observers[-1]] if master_kind == PADDOCK else [leader]
    for server in route:
        client = assert_old_connection_cannot_write(client, server)
    assert_pings_keep_sessions(observers, witness)

    spare = f"server.9={HOST}:{lab.port()}:{lab.port()}:observer;{HOST}:{lab.port()}"
    witness.run(op.reconfig(joining=spare))
    observers[0].kill()
    witness.create("/missed")
    observers[0].start()
    write_through_each(ensemble.servers, "mixed")
    assert all(b"server.9=" in s.connect().get("/zookeeper/config")[0] for s in observers)


@LONG
def test_a_zookeeper_observer_finds_another_master_and_another_leader(lab):
    ensemble = with_masters(lab, [PADDOCK] * 3, [ZOOKEEPER]).start()
    observer = ensemble.servers[-1]
    writer = lab.writer([observer])
    for victim in [lambda: master_of(ensemble, observer), ensemble.leader] * 3:
        writer.wait_progress()
        victim().kill()
        writer.wait_progress()
        ensemble.start()
    writer.verify(ensemble.servers)


def test_a_voter_goes_on_while_its_port_is_taken(lab):
    ensemble = with_masters(lab, [PADDOCK] * 2, [PADDOCK], {"electionPortBindRetry": 1})
    master, leader, observer = ensemble.servers
    with socket.create_server((address_of(master), master.settings["observerMasterPort"])):
        for server in master, leader:
            server.launch()
        wait_until(lambda: "going on without it" in master.output(), "a warning")
        assert ensemble.leader() is leader
    assert master_of(ensemble.start(), observer) is master
