"""What clients see of a change of leader, and of members that are cut off or lag."""

import os
import socket
import subprocess
import sys
import time

import pytest

from harness import HOST, Closed, Err, Flag, op, wait_until
from harness.certificates import Authority
from harness.cli import Cli
from harness.relay import relay_quorum_links
from harness.stream import Stream
from history.network import Network

LONG = pytest.mark.long
ELECTION_TIMEOUT = "paddock.electionTimeoutMs"
DEFAULT_DETECTION = {ELECTION_TIMEOUT: None}
USUAL_TICKS = {"tickTime": 2000, "initLimit": 10, "syncLimit": 5}


class Streams:
    """On each member, a local session with a digest identity, and a global one over TLS."""

    def __init__(self, lab, settings=None):
        self.authority = Authority(lab.root)
        self.credential = self.authority.issue("both")
        shared = {
            "localSessionsEnabled": True,
            "localSessionsUpgradingEnabled": True,
            "secureClientPortAddress": HOST,
            **self.authority.settings("ssl.", self.credential),
        }
        self.ensemble = lab.ensemble(3, {**shared, **(settings or {})}, start=False)
        for server in self.ensemble.servers:
            server.settings["secureClientPort"] = lab.port()
        self.on = {}
        for server in self.ensemble.start().servers:
            self.open(server)

    def open(self, server):
        context = self.authority.client_context(self.credential)
        secure = server.dial(port=server.settings["secureClientPort"], tls=context).handshake()
        secure.create(f"/owner-{secure.session_id:x}", flags=Flag.EPHEMERAL)
        self.on[server] = [Stream(server.connect().login("user:password")), Stream(secure)]

    def wait_progress(self):
        for server in self.ensemble.running():
            for stream in self.on[server]:
                stream.wait_progress()

    def finish(self):
        for streams in self.on.values():
            for stream in streams:
                stream.finish()


def epoch_of(server):
    return server.connect().call(op.set_data("/", b"")).zxid >> 32


def ping_until(clients, condition, what):
    wait_until(lambda: [client.run(op.ping()) for client in clients] and condition(), what)


def ping_for(clients, seconds):
    end = time.monotonic() + seconds
    ping_until(clients, lambda: time.monotonic() > end, "time to pass")


def kill_the_leader(_, streams):
    leader = streams.ensemble.leader()
    leader.kill()
    for stream in streams.on.pop(leader):
        stream.expect_closed()
    streams.wait_progress()
    streams.open(leader.start())


def hand_over(lab, streams):
    successor = streams.ensemble.leader().myid % 3 + 1
    Cli(lab, streams.ensemble.hosts)("transfer-leader", successor)
    assert streams.ensemble.leader().myid == successor


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param([kill_the_leader, hand_over] * 2, id="both", marks=pytest.mark.sanitize),
        pytest.param([kill_the_leader] * 100, id="100-kills", marks=LONG),
        pytest.param([hand_over] * 100, id="100-hand-overs", marks=LONG),
    ],
)
def test_connections_to_survivors_outlast_a_change_of_leader(lab, changes):
    streams = Streams(lab)
    for change in changes:
        streams.wait_progress()
        change(lab, streams)
    streams.wait_progress()
    streams.finish()


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=LONG)])
def test_a_frozen_leader_is_replaced_whatever_the_ticks(lab, rounds):
    streams = Streams(lab, {**DEFAULT_DETECTION, "tickTime": 60_000})
    for _ in range(rounds):
        frozen = streams.ensemble.leader()
        frozen.pause()
        streams.wait_progress()
        frozen.resume()
        # It closes its own connections if it has to reload its tree.
        for stream in streams.on.pop(frozen):
            try:
                stream.finish()
            except OSError:
                stream.client.drop()
        streams.ensemble.leader()
        streams.open(frozen)
    streams.finish()


@pytest.mark.parametrize("role", ["follower", pytest.param("leader", marks=LONG)])
def test_a_member_without_a_quorum_closes_clients_before_they_could_expire(lab, role):
    ensemble = lab.ensemble(3, DEFAULT_DETECTION)
    lone = ensemble.leader() if role == "leader" else ensemble.followers()[0]
    others = [server for server in ensemble.servers if server is not lone]
    patient = lone.connect()
    last_heard = time.monotonic()
    client = lone.connect(timeout_ms=6000)
    for server in others:
        server.pause()
    wait_until(lambda: not lone.mode(), "the member to miss the others")
    patient.send(op.create("/held"))
    client.send(op.ping())
    client.expect_closed()
    assert time.monotonic() - last_heard < 6
    for server in others:
        server.resume()
    assert patient.receive().value == "/held"


def test_a_hand_over_keeps_a_dead_clients_deadline(lab):
    ensemble = lab.ensemble(3, {ELECTION_TIMEOUT: 200})
    witness = ensemble.servers[0].connect()
    with ensemble.servers[1].connect(timeout_ms=1500) as dead:
        dead.create("/lock", flags=Flag.EPHEMERAL)

    def is_gone_after_a_short_term():
        Cli(lab, ensemble.hosts).run("transfer-leader", ensemble.leader().myid % 3 + 1)
        time.sleep(0.7)  # half of what a fresh timeout would need
        return not witness.exists("/lock")

    first_epoch = epoch_of(ensemble.servers[0])
    wait_until(is_gone_after_a_short_term, "the session to expire")
    assert epoch_of(ensemble.servers[0]) > first_epoch


@LONG
@pytest.mark.parametrize("ways", ["both", "in", "out"])
def test_one_members_bad_link_causes_no_election(lab, ways):
    ensemble = lab.ensemble(3, {ELECTION_TIMEOUT: 2000}, start=False)
    network = Network(ensemble.servers)
    lab.cleanup.callback(network.close)
    leader, (other, cut_off) = ensemble.start().leader(), ensemble.followers()
    epoch = epoch_of(leader)
    streams = [Stream(server.connect().login("user:password")) for server in (other, cut_off)]
    inward, outward = (leader.myid, cut_off.myid), (cut_off.myid, leader.myid)
    directions = {"both": [inward, outward], "in": [inward], "out": [outward]}[ways]
    network.cut(directions)
    wait_until(lambda: not cut_off.mode(), "the member to miss its leader")
    ping_for([other.connect()], 6)
    streams[0].wait_progress()
    network.mend(directions, reset=False)
    for stream in streams:
        stream.wait_progress()
        stream.finish()
    assert (ensemble.leader(), epoch_of(leader)) == (leader, epoch)


def test_connections_that_sessions_have_left_give_up_their_places(lab):
    old, new = lab.ensemble(3, {"maxClientCnxns": 8}).followers()
    for _ in range(3):
        silent = [old.connect() for _ in range(4)]
        for client in silent:
            new.adopt(client).close()
        for client in silent:
            client.expect_closed()


@LONG
@pytest.mark.parametrize("election_timeout_ms", [500, 15_000], ids=["replaced", "kept"])
def test_a_paused_leader_expires_no_pinging_client(lab, election_timeout_ms):
    ensemble = lab.ensemble(3, {**USUAL_TICKS, ELECTION_TIMEOUT: election_timeout_ms})
    leader, followers = ensemble.leader(), ensemble.followers()
    holders = [server.connect(timeout_ms=6000) for server in followers]
    for holder in holders:
        holder.create(f"/{holder.session_id:x}", flags=Flag.EPHEMERAL)

    def outlive_a_silent_session():
        followers[0].connect(timeout_ms=4000).create("/silent", flags=Flag.EPHEMERAL)
        ping_until(holders, lambda: not holders[0].exists("/silent"), "an expiry")

    outlive_a_silent_session()
    leader.pause()
    ping_for(holders, 8)
    leader.resume()
    outlive_a_silent_session()
    for holder in holders:
        holder.sync()
        assert holder.run(op.get_ephemerals()) == [f"/{holder.session_id:x}"]


@LONG
def test_a_lagging_follower_never_shows_a_lock_that_a_rival_has_taken(lab):
    ensemble = lab.ensemble(3, {**DEFAULT_DETECTION, "syncLimit": 12}, start=False)
    slow, *others = ensemble.servers
    relays = relay_quorum_links(lab, slow, others)
    leader = ensemble.start().leader()
    assert leader is not slow
    holder, rival = slow.connect(timeout_ms=3000), leader.connect()
    lock = op.create("/lock", flags=Flag.EPHEMERAL)
    holder.run(lock)
    relays[leader].bytes_per_s = 200_000

    def is_held():
        rival.set("/", bytes(200_000))
        is_taken = rival.error(lock) == Err.OK
        assert holder.exists("/lock").ephemeral_owner == holder.session_id
        assert not is_taken

    with pytest.raises(Closed):
        wait_until(is_held, "the follower to stop serving", 30)
    wait_until(lambda: rival.error(lock) == Err.OK, "the lock to come free")


@LONG
def test_a_slow_reader_that_pings_keeps_its_session(server, client):
    client.create("/big", bytes(50_000))
    reader = server.connect(timeout_ms=3000)
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    reader.create("/alive", flags=Flag.EPHEMERAL)
    reader.send(*[op.get_data("/big")] * 300)
    for _ in range(20):
        assert reader.receive().err == Err.OK
        reader.send(op.ping())
        time.sleep(0.5)
    while reader.awaited:
        assert reader.receive().err == Err.OK
    assert client.exists("/alive")


def nft(script):
    subprocess.run(["/usr/sbin/nft", script], check=True)


@LONG
@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_member_is_back_within_two_seconds_of_a_long_partition(lab, request, role):
    """Packets are really dropped, so TCP backs off. That takes a network namespace."""
    if not os.environ.get("PADDOCK_OWN_NETWORK"):
        inside = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"']
        test = [sys.executable, "-m", "pytest", "-q", f"{__file__}::{request.node.name}"]
        run = lab.spawn("inside", [*inside, "sh", *test], {"PADDOCK_OWN_NETWORK": "1"})
        assert run.wait(300) == 0
        return
    settings = {**USUAL_TICKS, **DEFAULT_DETECTION, "quorumListenOnAllIPs": True}
    ensemble = lab.ensemble(3, settings, start=False)
    # To member 2, member 3 is 127.2.3.1, so each packet shows both ends of its link.
    for source in ensemble.servers:
        for target in ensemble.servers:
            line = target.member_line().replace(HOST, f"127.{source.myid}.{target.myid}.1", 1)
            source.settings[f"server.{target.myid}"] = line
    leader = ensemble.start().leader()
    victim = leader if role == "leader" else ensemble.followers()[0]
    rest = [server for server in ensemble.servers if server is not victim]
    stream = Stream(rest[0].connect().login("user:password"))
    links = ", ".join(f"127.{s.myid}.{victim.myid}.1, 127.{victim.myid}.{s.myid}.1" for s in rest)
    drops = f"ip saddr {{ {links} }} drop; ip daddr {{ {links} }} drop;"
    nft(f"table ip cut {{ chain input {{ type filter hook input priority 0; {drops} }}; }}")
    wait_until(lambda: not victim.mode(), "the member to miss the others")
    stream.wait_progress()
    stream.finish()
    time.sleep(30)
    assert not victim.mode()
    nft("delete table ip cut")
    wait_until(victim.mode, "the member to serve again", 2)
    assert victim.connect().login("user:password").exists(stream.path).version == stream.answered
