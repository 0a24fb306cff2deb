"""Ensembles under crashes and pauses, of every size and shape."""

import random

import pytest

from harness import PADDOCK, ZOOKEEPER, Closed, Err, Flag, assert_same_trees, churn, op, wait_until

BUSY = {"maxSessionTimeout": churn.SESSION_TIMEOUT_MS, "snapCount": 2000}
LONG = pytest.mark.long
# For tests that wait for a silent leader to go, or for a member without one to refuse a handshake.
DEFAULT_DETECTION = {"paddock.electionTimeoutMs": None}


def assert_no_service(ensemble):
    wait_until(lambda: not any(s.mode() for s in ensemble.running()), "the members to give up")
    for server in ensemble.running():
        assert server.word("ruok") == "imok"
        assert "not currently serving requests" in server.word("srvr")
        with pytest.raises(Closed):
            server.connect()


def finish(ensemble, writer):
    ensemble.start()
    writer.wait_progress()
    ensemble.leader()
    writer.verify(ensemble.servers)
    assert_same_trees(ensemble.servers, replayed_own_files=True)


def victims_of(ensemble, whom, rng):
    if whom == "leader":
        return [ensemble.leader()]
    return [rng.choice(ensemble.followers())] if whom == "follower" else ensemble.servers


def kill_and_restart(ensemble, victims, writer):
    # Stopping them first makes the crash simultaneous.
    for server in victims:
        server.pause()
    for server in victims:
        server.kill()
    if ensemble.running():
        writer.wait_progress()
    ensemble.start()


def pause_and_resume(ensemble, victims, writer):
    for server in victims:
        server.pause()
    if ensemble.running():
        writer.wait_progress()
    else:
        wait_until(lambda: not writer.connected, "the writer to notice")
    for server in victims:
        server.resume()


@pytest.mark.parametrize(
    "kinds, fault, rounds",
    [
        pytest.param([PADDOCK] * 3, kill_and_restart, 3, id="kill", marks=pytest.mark.sanitize),
        pytest.param([PADDOCK] * 3, pause_and_resume, 1, id="pause"),
        pytest.param([PADDOCK] * 3, pause_and_resume, 4, id="pause-often", marks=LONG),
        pytest.param([PADDOCK] * 5, kill_and_restart, 15, id="kill-5", marks=LONG),
        pytest.param([ZOOKEEPER, PADDOCK, PADDOCK], kill_and_restart, 3, id="zpp", marks=LONG),
        pytest.param([PADDOCK, ZOOKEEPER, ZOOKEEPER], kill_and_restart, 3, id="pzz", marks=LONG),
        pytest.param([PADDOCK, ZOOKEEPER, PADDOCK], pause_and_resume, 2, id="pzp", marks=LONG),
    ],
)
def test_repeated_faults_lose_no_acknowledged_write(lab, kinds, fault, rounds):
    ensemble = lab.ensemble(kinds, {**BUSY, **DEFAULT_DETECTION})
    churn.plant(ensemble.leader().connect())
    writer = lab.writer(ensemble.servers)
    rng = random.Random(rounds)
    with churn.Churn(ensemble.servers, seed=rounds, pause_s=0.03):
        for whom in ["leader", "follower", "all"] * rounds:
            writer.wait_progress()
            fault(ensemble, victims_of(ensemble, whom, rng), writer)
    finish(ensemble, writer)


@pytest.mark.parametrize("voters", [3, 5, 7])
def test_a_majority_serves_and_a_minority_refuses(lab, voters):
    ensemble = lab.ensemble(voters, DEFAULT_DETECTION)
    writer = lab.writer(ensemble.servers)
    for _ in range(voters // 2):
        ensemble.leader().kill()
        writer.wait_progress()
    last_leader = ensemble.leader()
    stranded = last_leader.connect(timeout_ms=3000)
    ensemble.followers()[0].kill()
    with pytest.raises(Closed):
        stranded.create("/without-a-quorum")
    assert_no_service(ensemble)
    finish(ensemble, writer)


@pytest.mark.sanitize
def test_observers_serve_clients_and_do_not_vote(lab):
    ensemble = lab.ensemble(5, DEFAULT_DETECTION, observers=2)
    observers = ensemble.servers[3:]
    assert [server.mode() for server in observers] == ["observer"] * 2
    writer = lab.writer(observers)
    ensemble.leader().kill()
    writer.wait_progress()
    ensemble.followers()[0].kill()
    assert_no_service(ensemble)
    ensemble.start()
    for server in *observers, ensemble.followers()[0]:
        server.kill()
    ensemble.leader().connect().create("/by-two-of-five")
    finish(ensemble, writer)


def test_a_hierarchical_quorum_counts_groups_and_weights(lab):
    groups = {"group.1": "1:2:3", "group.2": "4:5:6", "group.3": "7"}
    weights = {f"weight.{myid}": 3 if myid == 1 else 1 for myid in range(1, 8)}
    ensemble = lab.ensemble(7, {**groups, **weights, **DEFAULT_DETECTION})
    writer = lab.writer(ensemble.servers)
    for myid in 2, 3, 4, 5, 6:
        ensemble.servers[myid - 1].kill()
    writer.wait_progress()
    ensemble.start()
    for myid in 1, 7:
        ensemble.servers[myid - 1].kill()
    assert_no_service(ensemble)
    finish(ensemble, writer)


@pytest.mark.sanitize
def test_an_empty_or_stale_member_catches_up_under_writes(lab):
    ensemble = lab.ensemble(3, {**BUSY, "snapCount": 200})
    writer = lab.writer(ensemble.servers)
    stale, empty = ensemble.followers()
    stale.kill()
    churn.plant(ensemble.leader().connect())
    with churn.Churn(ensemble.servers, seed=3):
        stale.start()
        empty.kill()
        empty.wipe()
        empty.start()
        writer.wait_progress()
    for server in ensemble.servers:
        server.kill()
    finish(ensemble, writer)


def strand_a_write_on_the_leader(ensemble):
    """Leaves a create in the leader's log alone, and the whole ensemble dead."""
    leader, followers = ensemble.leader(), ensemble.followers()
    client = leader.connect()
    for server in followers:
        server.pause()
    client.send(op.create("/stranded"))
    wait_until(
        lambda: any(b"/stranded" in log.read_bytes() for log in leader.files("log.*")),
        "the log write",
    )
    for server in leader, *followers:
        server.kill()
    return leader, followers


@pytest.mark.parametrize(
    "old_kind, new_kind",
    [
        pytest.param(PADDOCK, PADDOCK, marks=pytest.mark.sanitize),
        pytest.param(PADDOCK, ZOOKEEPER, marks=LONG),
        pytest.param(ZOOKEEPER, PADDOCK, marks=LONG),
    ],
)
def test_a_write_that_only_the_old_leader_logged_is_dropped(lab, old_kind, new_kind):
    ensemble = lab.ensemble([old_kind] * 3)
    old_leader, others = strand_a_write_on_the_leader(ensemble)
    for server in others:
        server.restart(new_kind, wait=False)
    ensemble.leader().connect().create("/after")
    for _ in range(2):
        old_leader.restart()
        assert old_leader.connect().children("/") == ["after", "zookeeper"]
    assert_same_trees(ensemble.servers)


def test_a_deposed_leader_never_answers_a_sync_with_stale_data(lab):
    ensemble = lab.ensemble(3, DEFAULT_DETECTION)
    deposed = ensemble.leader()
    reader = deposed.connect()
    reader.create("/a", b"old")
    deposed.pause()
    wait_until(lambda: any(s.mode() == "leader" for s in ensemble.running()), "a new leader")
    ensemble.leader().connect().set("/a", b"new")
    reader.send(op.sync(), op.get_data("/a"))
    deposed.resume()
    assert reader.receive().err == Err.OK
    assert reader.receive().value[0] == b"new"


@pytest.mark.sanitize
def test_stopping_each_leader_in_turn_loses_nothing(lab, ensemble):
    writer = lab.writer(ensemble.servers)
    for _ in range(5):
        writer.wait_progress()
        ensemble.leader().stop()
        writer.wait_progress()
        ensemble.start()
    finish(ensemble, writer)


def test_a_new_leader_takes_over_expiry_and_reaping(lab):
    ensemble = lab.ensemble(3, properties={"znode.container.checkIntervalMs": 50})
    leader, survivor = ensemble.leader(), ensemble.followers()[0]
    doomed = leader.connect(timeout_ms=3000)
    doomed.run(op.create_container("/box"))
    doomed.create("/box/mine", flags=Flag.EPHEMERAL)
    leader.kill()
    wait_until(lambda: any(s.mode() == "leader" for s in ensemble.running()), "a new leader")
    ensemble.leader()
    client = survivor.connect()
    wait_until(lambda: not client.exists("/box"), "the session and its container to go")


def test_every_member_shows_the_membership_in_the_config_node(lab):
    ensemble = lab.ensemble(4, observers=1)
    lines = [f"server.{n}={ensemble.servers[0].settings[f'server.{n}']}" for n in range(1, 5)]
    for server in ensemble.servers:
        data, stat = server.connect().get("/zookeeper/config")
        assert data.decode().split("\n") == [*lines, f"version={stat.mzxid:x}"]
        assert stat.version == -1
