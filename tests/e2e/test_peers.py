"""The links between members: bad input, addresses, catching up, hand-over, TLS and SASL."""

import contextlib
import random
import socket

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, assert_same_trees, op, wait_until
from harness.certificates import Authority
from harness.jaas import QUORUM_SASL, digest_login, digest_users, jaas_file
from harness.process import PATIENCE_S
from harness.protocol import blob, i32, i64
from harness.tree import write_through_each

FOLLOWERINFO, PROPOSAL = 11, 2
ELECTION_PROTOCOL = -65536


def packet(kind, data=None):
    return i32(kind) + i64(0) + blob(data) + i32(-1)


def assert_dropped(port, payload):
    """The member has to hang up: this end never does."""
    with socket.create_connection((HOST, port), PATIENCE_S) as link:
        with contextlib.suppress(ConnectionError):
            link.sendall(payload)
            while link.recv(1 << 16):
                pass


def set_hosts(ensemble, hosts):
    for member, host in zip(ensemble.servers, hosts):
        line = f"{host}:{member.quorum_port}:{member.election_port};{member.address}"
        for server in ensemble.servers:
            server.settings[f"server.{member.myid}"] = line


@pytest.mark.sanitize
def test_bad_bytes_on_a_peer_port_cost_that_link_only(lab):
    ensemble = lab.ensemble(3, {"initLimit": 10})
    leader = ensemble.leader()
    clients = [server.connect() for server in ensemble.servers]
    lookings = [server.metrics()["looking_count"] for server in ensemble.servers]
    greeting = i64(ELECTION_PROTOCOL) + i64(99)
    stranger = greeting + blob(f"{HOST}:{lab.port()}")
    noise = b"\xfe" + random.Random(1).randbytes(100_000)

    for server in leader, ensemble.followers()[0]:
        for payload in (
            noise,
            greeting + i32(1 << 30),
            greeting + i32(-7),
            i64(ELECTION_PROTOCOL) + i64(server.myid) + blob(f"{HOST}:{server.election_port}"),
            stranger + i32(1 << 30),
            stranger + i32(-1),
        ):
            assert_dropped(server.election_port, payload)
        for payload in (
            noise,
            i32(FOLLOWERINFO) + i64(0) + i32(0x7FFFFFFF),
            i32(FOLLOWERINFO) + i64(0) + i32(-9),
            i32(FOLLOWERINFO) + i64(0) + blob(bytes(20)) + i32(0x7FFFFFFF) + noise,
            packet(FOLLOWERINFO, b"short"),
            packet(FOLLOWERINFO, i64(server.myid) + i32(0x10000) + i64(0)),
            packet(FOLLOWERINFO, i64(99) + i32(0x10000) + i64(0)) + packet(PROPOSAL, bytes(64)),
            packet(PROPOSAL, bytes(64)),
        ):
            assert_dropped(server.quorum_port, payload)

    for number, client in enumerate(clients):
        client.create(f"/after-{number}")
    assert [server.metrics()["looking_count"] for server in ensemble.servers] == lookings


@pytest.mark.sanitize
def test_silent_connections_do_not_lock_a_member_out(lab, ensemble):
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    follower.kill()
    for port in [leader.quorum_port, leader.election_port] * 150:
        lab.cleanup.enter_context(socket.create_connection((HOST, port), PATIENCE_S))
    follower.start()
    write_through_each(ensemble.servers, "rejoined")


@pytest.mark.parametrize(
    "myid, expected, words", [(None, 2, "myid"), ("one\n", 2, "myid"), ("7\n", 1, "server.7")]
)
def test_a_member_must_know_who_it_is(lab, myid, expected, words):
    server = lab.ensemble(3, start=False).servers[0]
    (server.data_dir / "myid").unlink()
    if myid:
        (server.data_dir / "myid").write_text(myid)
    status, output = server.fail_to_start()
    assert status == expected and words in output


@pytest.mark.parametrize("purpose, expected", [("election", 14), ("quorum", 1), ("client", 1)])
def test_a_port_that_is_taken_stops_the_start(lab, purpose, expected):
    server = lab.ensemble(3, {"electionPortBindRetry": 1}, start=False).servers[0]
    port = getattr(server, f"{purpose}_port", server.port)
    with socket.create_server((HOST, port)):
        status, output = server.fail_to_start()
    assert status == expected
    assert f"{purpose} port {HOST}:{port}: Address already in use" in output


def test_a_port_that_comes_free_is_taken_up(lab):
    ensemble = lab.ensemble(3, {"electionPortBindRetry": 0}, start=False)
    first = ensemble.servers[0]
    with socket.create_server((HOST, first.election_port)):
        first.launch()
        wait_until(lambda: "trying again" in first.output(), "a warning about the port")
    write_through_each(ensemble.start().servers, "bound")


def test_listening_on_all_addresses_needs_no_address_of_its_own(lab):
    settings = {"quorumListenOnAllIPs": True, "clientPortAddress": None}
    server = lab.ensemble(3, settings, start=False).servers[0]
    server.settings["server.1"] = f"{HOST}:{server.quorum_port}:{server.election_port}"
    # A network of its own, in which not even loopback is up.
    server.wrapper = ("unshare", "--map-root-user", "--net")
    server.launch()
    for port in server.election_port, server.quorum_port:
        wait_until(lambda: f"port [0:0:0:0:0:0:0:0]:{port}\n" in server.output(), "a wildcard")


@pytest.mark.sanitize
def test_members_meet_by_ipv6_and_by_name_beside_a_name_that_fails(lab):
    ensemble = lab.ensemble(5, start=False)
    # A label this long is refused by the resolver itself, with no query.
    set_hosts(ensemble, ["[::1]", "localhost", "[0:0:0:0:0:0:0:1]", HOST, "x" * 64 + ".invalid"])
    for server in ensemble.servers[:4]:
        server.allow_founding().launch()
    ensemble.leader()
    write_through_each(ensemble.running(), "met")
    wait_until(lambda: "cannot resolve xxx" in ensemble.servers[0].output(), "a warning")


def test_a_name_is_looked_up_again_when_its_member_moves(lab):
    ensemble = lab.ensemble(3, start=False)
    mover, *others = ensemble.servers
    set_hosts(ensemble, ["mover.test", HOST, HOST])
    hosts = lab.root / "hosts"
    hosts.write_text("127.0.0.2 mover.test\n")
    for server in ensemble.servers:
        script = 'mount --bind "$0" /etc/hosts && exec "$@"'
        server.wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, str(hosts))
    ensemble.start()

    # It has the lowest id, so it hears no vote unless the others can dial it.
    mover.kill()
    with hosts.open("r+") as file:
        file.write("127.0.0.3")
    mover.start()
    assert f"127.0.0.3:{mover.election_port}" in mover.output()
    write_through_each(ensemble.servers, "moved")


@pytest.mark.sanitize
def test_a_member_far_behind_is_sent_a_snapshot_while_writes_go_on(lab):
    # 80 MB can keep a slow disk busy for long.
    ensemble = lab.ensemble(3, {"syncLimit": 60, "snapCount": 100})
    leader, (late, steady) = ensemble.leader(), ensemble.followers()
    late.connect().create("/before")
    late.kill()
    client = leader.connect()
    client.run_all(op.create(f"/big-{n}", bytes([n]) * 500_000) for n in range(160))
    writer = lab.writer([leader, steady])
    # As a purge would, so that no log reaches back to the late member.
    wait_until(lambda: len(leader.files("snapshot.*")) > 2, "snapshots")
    leader.files("log.*")[0].unlink()
    lookings = [server.metrics()["looking_count"] for server in (leader, steady)]
    snaps = int(leader.metrics()["snap_count"])

    # The first try is cut off, most likely in the middle of the snapshot.
    late.launch()
    wait_until(lambda: int(leader.metrics()["snap_count"]) > snaps, "a snapshot to be sent")
    late.pause()
    writer.wait_progress(100)
    late.restart()
    writer.verify(ensemble.servers)
    assert [server.metrics()["looking_count"] for server in (leader, steady)] == lookings

    late.restart()
    assert len(assert_same_trees(ensemble.servers)) > 160


@pytest.mark.sanitize
def test_a_leader_hands_over_before_it_exits(lab, ensemble):
    writer = lab.writer(ensemble.servers)
    writer.wait_progress()
    leader = ensemble.leader()
    leader.stop()
    assert "Handing leadership" in leader.output()
    writer.wait_progress()
    writer.verify(ensemble.running())


def test_a_leader_exits_though_nobody_can_take_over(ensemble):
    leader, followers = ensemble.leader(), ensemble.followers()
    for follower in followers:
        follower.pause()
    leader.stop()
    for follower in followers:
        follower.resume()
    ensemble.leader().connect().create("/after")


def tls_settings(lab):
    authority = Authority(lab.root)
    return {"sslQuorum": True, **authority.settings("ssl.quorum.", authority.issue("member"))}


def jaas_properties(lab, password="right"):
    users, login = digest_users(member=password), digest_login("member", password)
    return jaas_file(lab, {"QuorumServer": users, "QuorumLearner": login})


def secured(lab, kinds, mechanisms):
    settings, properties = {}, {}
    if "tls" in mechanisms:
        settings |= tls_settings(lab)
    if "sasl" in mechanisms:
        settings |= QUORUM_SASL
        properties |= jaas_properties(lab)
    return lab.ensemble(kinds, settings, properties, start=False)


@pytest.mark.parametrize(
    "mechanisms", ["tls", "sasl", pytest.param("tls+sasl", marks=pytest.mark.long)]
)
def test_each_kind_leads_the_other_over_secured_links(lab, mechanisms):
    low, java, high = (ensemble := secured(lab, [PADDOCK, ZOOKEEPER, PADDOCK], mechanisms)).servers
    low.allow_founding().launch()
    java.launch()
    assert ensemble.leader() is java
    java.connect().run_all(op.create(f"/big-{n}", bytes(300_000)) for n in range(10))
    high.start()
    write_through_each(ensemble.servers, "led-by-zookeeper")

    java.kill()
    assert ensemble.leader() is not java
    java.wipe()
    java.start()
    write_through_each(ensemble.servers, "led-by-paddock")


@pytest.mark.sanitize
@pytest.mark.parametrize("flaw", ["certificate", "plain", "password", "no sasl"])
def test_a_member_without_the_credentials_stays_out(lab, flaw):
    ensemble = secured(lab, 3, "tls+sasl")
    *members, outsider = ensemble.servers
    good_settings, good_properties = dict(outsider.settings), dict(outsider.properties)
    if flaw == "certificate":
        key = "ssl.quorum.keyStore.location"
        outsider.settings[key] = tls_settings(lab)[key]
    elif flaw == "plain":
        outsider.settings["sslQuorum"] = False
    elif flaw == "password":
        outsider.properties |= jaas_properties(lab, "wrong")
    else:
        outsider.settings |= dict.fromkeys(QUORUM_SASL)

    for server in members:
        server.allow_founding().launch()
    leader = ensemble.leader()
    outsider.launch()
    complaint = "TLS failed" if flaw in ("certificate", "plain") else "SASL failed"
    wait_until(lambda: complaint in leader.output(), "the leader to name the cause")
    write_through_each(members, "without")
    assert outsider.mode() is None and leader.metrics()["learners"] == "1"

    outsider.settings, outsider.properties = good_settings, good_properties
    outsider.restart()
    write_through_each(ensemble.servers, "with")


@pytest.mark.sanitize
def test_tls_and_sasl_are_turned_on_by_rolling_restarts(lab, ensemble):
    writer = lab.writer(ensemble.servers)
    for step in (
        tls_settings(lab)
        | {"sslQuorum": False, "portUnification": True, "quorum.auth.enableSasl": True},
        {"sslQuorum": True, "quorum.auth.learnerRequireSasl": True},
        {"portUnification": False, "quorum.auth.serverRequireSasl": True},
    ):
        for server in ensemble.servers:
            server.stop()
            server.settings |= step
            server.properties |= jaas_properties(lab)
            ensemble.start()
            writer.wait_progress(5)
    writer.verify(ensemble.servers)
