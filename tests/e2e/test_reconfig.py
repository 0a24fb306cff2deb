"""Members join, leave, move and change roles while the ensemble serves."""

import shutil
import socket

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, Ensemble, Err, assert_same_trees, op, wait_until
from harness.reconfig import SETTINGS, await_membership, await_shown, config_of, line, reconfigure


def start_joiner(lab, members, myid, kind=PADDOCK):
    """It knows the members and itself, and follows without a vote."""
    joiner = lab.server(kind, SETTINGS, myid=myid)
    for server in *members, joiner:
        joiner.settings[f"server.{server.myid}"] = server.member_line()
    return joiner.start()


@pytest.mark.sanitize
def test_three_grow_to_five_and_shrink_to_three_without_their_leader(lab):
    first = lab.ensemble(3, SETTINGS).servers
    writer = lab.writer(first)
    joiners = [start_joiner(lab, first, myid) for myid in (4, 5)]
    five = first + joiners
    assert reconfigure(first[0], joining=",".join(map(line, joiners))) == Err.OK
    leader = await_membership(five, [line(server) for server in five])
    writer.wait_progress()

    leaving = [leader, next(server for server in first if server is not leader)]
    staying = [server for server in five if server not in leaving]
    ids = ",".join(str(server.myid) for server in leaving)
    assert reconfigure(staying[0], leaving=ids) in (Err.OK, None)
    await_membership(staying, [line(server) for server in staying])
    for server in leaving:
        server.stop()
    writer.wait_progress()

    # The joiners are a quorum by themselves now, also after a restart from their files.
    for server in staying:
        server.kill()
    Ensemble(joiners).start()
    Ensemble(staying).start()
    writer.wait_progress()
    writer.verify(staying)
    assert_same_trees(staying)


@pytest.mark.sanitize
def test_a_follower_and_then_the_leader_become_observers_and_come_back(lab):
    ensemble = lab.ensemble(4, SETTINGS)
    writer = lab.writer(ensemble.servers)
    for pick in lambda: ensemble.followers()[0], ensemble.leader:
        member = pick()
        others = [server for server in ensemble.servers if server is not member]
        for role, modes in ("observer", ["observer"]), ("participant", ["follower", "leader"]):
            assert reconfigure(others[0], joining=line(member, role)) in (Err.OK, None)
            await_membership(ensemble.servers, [line(member, role), *map(line, others)])
            wait_until(lambda: member.mode() in modes, f"{member} to take its role")
            writer.wait_progress()
    writer.verify(ensemble.servers)


@pytest.mark.sanitize
def test_a_whole_new_membership_moves_every_peer_port(lab):
    ensemble = lab.ensemble(3, SETTINGS)
    writer = lab.writer(ensemble.servers)
    for server in ensemble.servers:
        server.quorum_port, server.election_port = lab.port(), lab.port()
    lines = [line(server) for server in ensemble.servers]
    assert reconfigure(ensemble.followers()[0], members=",".join(lines)) in (Err.OK, None)
    await_membership(ensemble.servers, lines).kill()
    writer.wait_progress()
    writer.verify(ensemble.start().servers)


def test_a_member_moves_to_its_new_client_port(lab):
    ensemble = lab.ensemble(3, SETTINGS)
    leader, mover = ensemble.leader(), ensemble.followers()[0]
    client, old_port = mover.connect(), mover.port
    mover.port = lab.port()
    mover.address = mover.address.replace(str(old_port), str(mover.port))
    assert reconfigure(leader, joining=line(mover)) == Err.OK
    await_membership(ensemble.servers, [line(server) for server in ensemble.servers])
    with pytest.raises(ConnectionRefusedError):
        mover.dial(port=old_port)
    client.create("/still-connected")

    with socket.create_server((HOST, lab.port())) as busy:
        taken = line(mover).replace(mover.address, f"{HOST}:{busy.getsockname()[1]}")
        assert reconfigure(leader, joining=taken) == Err.OK
        wait_until(lambda: "the client port stays where it is" in mover.output(), "an error")
    mover.connect().create("/at-the-old-port")


def close_folder(server):
    server.write_config()
    server.log_dir.mkdir()
    server.home.chmod(0o555)
    server.wrapper = ("unshare", "--user")  # without root's right to write anywhere


def mount_config(server):
    script = 'mount --bind "$0" "$0" && exec "$@"'
    server.wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, server.config)


@pytest.mark.sanitize
def test_a_change_lasts_where_zoo_cfg_cannot_be_replaced(lab):
    ensemble = lab.ensemble(3, SETTINGS, start=False)
    closed, mounted, leaver = ensemble.servers
    closed.settings["server.1"] = closed.member_line().replace(HOST, "0.0.0.0", 1)
    for server, protect in (closed, close_folder), (mounted, mount_config), (leaver, close_folder):
        protect(server)
        lab.cleanup.callback(server.home.chmod, 0o755)
    assert closed.check()[0] == 0
    ensemble.start().leader().connect().create("/before")
    stale = mounted.config.read_text()

    joiner = start_joiner(lab, ensemble.servers, 4)
    closed.port = lab.port()
    closed.address = f"{HOST}:{closed.port}"
    members = [closed, mounted, joiner]
    lines = [line(server) for server in members]
    assert reconfigure(mounted, members=",".join(lines)) in (Err.OK, None)
    await_shown(joiner, lines)
    for server in closed, mounted, leaver:
        copy = server.data_dir / "paddock-membership"
        wait_until(lambda: line(joiner) in copy.read_text(), f"{server} to store the change")
    for server in *members, leaver:
        server.kill()
    assert mounted.config.read_text() == stale and list(mounted.home.glob("zoo.cfg.*")) == []

    # By zoo.cfg the member that has left would still vote, and the joiner would not.
    # Giving up its history, as for a refill or a restore, does not bring those lines back.
    for folder in {leaver.data_dir, leaver.log_dir}:
        shutil.rmtree(folder / "version-2")
    assert "paddock-membership has no line server.3" in leaver.fail_to_start()[1]
    for server in closed, mounted:
        assert line(joiner) in server.check()[1]
    Ensemble([closed, joiner]).start()
    assert "its server lines are out of date" in closed.output()
    await_shown(closed, lines)

    # ZooKeeper starts from the old lines and is told the new ones. It cannot keep them.
    mounted.restart(ZOOKEEPER)
    await_shown(mounted, lines)

    closed.home.chmod(0o755)
    closed.restart()
    await_shown(closed, lines)
    assert line(joiner) in max(closed.home.glob("zoo.cfg.dynamic.*")).read_text()
    assert "quorumListenOnAllIPs=true" in closed.config.read_text()
    assert "/before" in assert_same_trees(members)


def test_a_change_takes_effect_where_the_files_have_outlived_the_data(lab):
    (server,) = lab.ensemble(1, SETTINGS).servers
    server.restart()
    assert reconfigure(server, joining=line(server)) == Err.OK
    await_membership([server], [line(server)])
    server.stop()
    server.wipe()
    server.restart()
    lines = [line(server), line(lab.server(myid=2), "observer")]
    assert reconfigure(server, joining=lines[1]) == Err.OK
    await_membership([server], lines)


def test_a_member_that_was_down_learns_of_the_change(lab):
    ensemble = lab.ensemble(3, SETTINGS)
    leader, (absent, present) = ensemble.leader(), ensemble.followers()
    joiner = start_joiner(lab, ensemble.servers, 4)
    absent.kill()
    assert reconfigure(present, joining=line(joiner)) == Err.OK
    absent.start()
    four = [leader, absent, present, joiner]
    await_membership(four, [line(server) for server in four])


def test_a_refused_change_changes_nothing(lab):
    ensemble = lab.ensemble(3, SETTINGS)
    servers, follower = ensemble.servers, ensemble.followers()[0]
    await_membership(servers, [line(server) for server in servers])
    assert "server.1=" in (follower.home / "zoo.cfg.bak").read_text()
    client = follower.connect()
    before = config_of(client)
    absent = ",".join(line(lab.server(myid=myid)) for myid in (4, 5, 6))

    assert client.error(op.reconfig(leaving="1")) == Err.NO_AUTH
    assert reconfigure(follower, leaving="1", version=before[1] + 1) == Err.BAD_VERSION
    assert reconfigure(follower, joining=absent) == Err.NEW_CONFIG_NO_QUORUM
    assert reconfigure(follower, leaving="1,2,3") == Err.BAD_ARGUMENTS
    assert reconfigure(follower, joining="server.4=nonsense") == Err.BAD_ARGUMENTS
    assert config_of(client) == before

    client.get("/zookeeper/config", watch=True)
    observer = line(lab.server(myid=7), "observer")
    assert reconfigure(follower, joining=observer, version=before[1]) == Err.OK
    assert client.next_event().path == "/zookeeper/config"


def test_reconfig_is_off_unless_enabled(lab):
    ensemble = lab.ensemble(3, {**SETTINGS, "reconfigEnabled": None})
    assert reconfigure(ensemble.followers()[0], leaving="1") == Err.RECONFIG_DISABLED
    assert list(ensemble.servers[0].home.glob("zoo.cfg.*")) == []


@pytest.mark.parametrize("old, new", [(ZOOKEEPER, PADDOCK), (PADDOCK, ZOOKEEPER)])
def test_one_kind_adds_the_other_and_leaves_it_the_lead(lab, old, new):
    follower, leader = lab.ensemble([PADDOCK, old], SETTINGS).servers
    assert leader.mode() == "leader"
    writer = lab.writer([follower, leader])
    joiner = start_joiner(lab, [follower, leader], 3, new)
    three = [follower, leader, joiner]
    assert reconfigure(follower, joining=line(joiner)) == Err.OK
    await_membership(three, [line(server) for server in three])
    writer.wait_progress()

    lines = [line(follower), line(leader, "observer"), line(joiner)]
    assert reconfigure(joiner, members=",".join(lines)) in (Err.OK, None)
    assert await_membership(three, lines) is not leader
    writer.wait_progress()

    # Each kind starts from the files that the other wrote.
    leader.restart(new)
    assert leader.mode() == "observer"
    await_membership(three, lines)
    writer.verify(three)
    assert_same_trees(three)
