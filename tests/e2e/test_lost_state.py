"""Disks are replaced, emptied and damaged, and no acknowledged write is lost."""

import json
import shutil
import zlib

import pytest

from harness import PADDOCK, ZOOKEEPER, Ensemble, assert_same_trees, disk, wait_until
from harness.cli import Cli
from harness.outage import assert_stay_down, assert_told_everywhere, copies_of, wait_reason
from harness.protocol import blob, i32, i64
from harness.relay import relay_quorum_links
from harness.tree import write_through_each
from harness.web import WITH_ADMIN, samples

DIGEST_VERSION = 2
MIB = 1 << 20
NAMES = [f"n{number:03}" for number in range(200)]


def write_names(server, data=b"precious" * 16):
    """One at a time, so that each is a batch of its own."""
    client = server.connect()
    client.create("/kept")
    for name in NAMES:
        client.create(f"/kept/{name}", data)


def assert_all_hold_the_names(ensemble):
    for server in ensemble.start().servers:
        client = server.connect()
        client.sync()
        assert client.children("/kept") == NAMES, server
        assert server.srvr_line("Mark") is None
    write_through_each(ensemble.servers, "healed")


def early_record(server):
    log = server.files("log.*")[-1]
    return log, disk.log_records(log)[20]


def zero_a_sector(server):
    log, record = early_record(server)
    disk.overwrite(log, record.start // 512 * 512, bytes(512))


def flip_a_byte(server):
    log, record = early_record(server)
    disk.flip_byte(log, record.end - 20)


def cut_the_log_between_records(server):
    log, record = early_record(server)
    with log.open("r+b") as file:
        file.truncate(record.start)


def replace_both_disks(server):
    server.wipe()


def replace_the_log_disk(server):
    server.wipe(server.log_dir)


def replace_the_data_disk(server):
    server.wipe(server.data_dir)


def history_of(server):
    return [path.read_bytes() for path in server.files("log.*") + server.files("snapshot.*")]


def leave_two_holders(lab):
    """All are stopped. The third member lacks the names, which the first two acknowledged."""
    ensemble = lab.ensemble(3, WITH_ADMIN)
    leader, (second, stale) = ensemble.leader(), ensemble.followers()
    stale.connect().create("/before")
    stale.kill()
    write_names(leader)
    second.stop()
    leader.kill()
    return ensemble, (leader, second, stale)


@pytest.mark.parametrize(
    "harm, mark",
    [
        pytest.param(replace_both_disks, "blank", marks=pytest.mark.sanitize),
        (replace_the_log_disk, "damaged"),
        (replace_the_data_disk, "damaged"),
        pytest.param(zero_a_sector, "damaged", marks=pytest.mark.sanitize),
        (flip_a_byte, "damaged"),
        (cut_the_log_between_records, "damaged"),
    ],
)
def test_a_member_that_lost_writes_elects_no_stale_one_and_is_refilled(lab, harm, mark):
    ensemble, (holder, victim, stale) = leave_two_holders(lab)
    harm(victim)
    left = history_of(victim)
    victim.launch()
    stale.launch()
    assert_stay_down([victim, stale])
    assert_told_everywhere(lab, victim, mark, f"Waiting for member {holder.myid}")
    figures = samples(victim)
    assert (figures["paddock_marked"], figures["paddock_damaged"]) == (1, mark == "damaged")

    assert_all_hold_the_names(ensemble)
    figures = samples(victim)
    assert (figures["paddock_marked"], figures["paddock_refills_total"]) == (0, 1)
    assert all(copies_of(victim, content) for content in left)

    # It counts as a holder again.
    for server in ensemble.servers:
        server.kill()
    assert "/kept/n199" in assert_same_trees(Ensemble([victim, stale]).start().servers)


def test_files_that_are_set_aside_are_reported_until_they_are_deleted(lab):
    ensemble = lab.ensemble(3, WITH_ADMIN)
    victim = ensemble.followers()[0]
    write_names(victim)
    victim.stop()
    flip_a_byte(victim)
    least_bytes = sum(map(len, history_of(victim)))
    victim.start()
    victim.restart()
    cli = Cli(lab, victim.address)

    def reported():
        report = json.loads(cli.run("doctor", "--json", "--no-walk").stdout)
        evidence = {finding["id"]: finding["evidence"] for finding in report["findings"]}
        return (
            cli.json("status")[victim.myid - 1]["set_aside_bytes"],
            samples(victim)["paddock_set_aside_bytes"],
            evidence.get("files-set-aside"),
        )

    size = int(victim.srvr_line("Bytes set aside"))
    assert size >= least_bytes
    assert reported() == (size, size, [f"member {victim.myid}: {size} bytes"])
    for folder in victim.files("paddock-aside.*"):
        shutil.rmtree(folder)
    assert victim.srvr_line("Bytes set aside") is None
    assert reported() == (0, 0, None)


def launch_until_stalled(lab, learner, leader):
    """Its sync stops after the first megabyte, until the relay is made to flow again."""
    relay = relay_quorum_links(lab, learner, [leader])[leader]
    relay.stall_at_bytes = MIB
    learner.launch()
    wait_until(lambda: not relay.flowing.is_set(), "a part of the sync")
    return relay


@pytest.mark.sanitize
def test_a_member_stays_marked_when_its_leader_dies_in_the_refill(lab):
    ensemble = lab.ensemble(3, WITH_ADMIN)
    leader, (victim, other) = ensemble.leader(), ensemble.followers()
    write_names(leader, bytes(20_000))
    victim.kill()
    victim.wipe()
    relay = launch_until_stalled(lab, victim, leader)
    assert_told_everywhere(lab, victim, "blank", f"member {leader.myid} refills it")
    assert samples(victim)["paddock_refilling"] == samples(leader)["paddock_marked_learners"] == 1

    leader.kill()
    relay.flowing.set()
    wait_reason(victim, f"Waiting for member {leader.myid}")
    victim.restart(wait=False)
    assert_stay_down([victim, other])
    assert_all_hold_the_names(ensemble)


def test_a_leader_that_dies_between_an_empty_and_a_stale_member_takes_nothing_with_it(lab):
    ensemble = lab.ensemble(3)
    leader, (emptied, stale) = ensemble.leader(), ensemble.followers()
    stale.kill()
    write_names(leader, bytes(20_000))
    emptied.kill()
    emptied.wipe()
    emptied.launch()
    relay = launch_until_stalled(lab, stale, leader)
    leader.kill()
    relay.flowing.set()
    assert_stay_down([emptied, stale])
    assert_all_hold_the_names(ensemble)


@pytest.mark.parametrize("since", ["no epoch since", "no write since", "writes since"])
def test_a_deposed_leader_refills_nobody(lab, since):
    written_since = since == "writes since"
    patience = {"syncLimit": 240, "initLimit": 240, "paddock.electionTimeoutMs": 60_000}
    ensemble = lab.ensemble(3, patience)
    deposed, (emptied, witness) = ensemble.leader(), ensemble.followers()
    direct_line = deposed.member_line()
    relays = []
    for server in emptied, witness:
        relays.append(relay_quorum_links(lab, server, [deposed])[deposed])
        server.restart()
    assert ensemble.leader() is deposed
    if not written_since:
        write_names(deposed)

    # It never learns that its followers have gone, and may have begun an epoch without it.
    for relay in relays:
        relay.sending.clear()
    deposed.pause()
    for server in emptied, witness:
        server.kill()
    if since != "no epoch since":
        successor = Ensemble([emptied, witness]).start().leader()
        if written_since:
            write_names(successor)
        for server in emptied, witness:
            server.kill()
    deposed.resume()

    emptied.wipe()
    emptied.settings[f"server.{deposed.myid}"] = direct_line
    witness.launch()
    emptied.launch()
    if written_since:
        wait_reason(witness, "Staying out")
    else:
        # The witness says that it follows while its own greeting is held up. The emptied member
        # is sure to take its word only if it has not been in a later epoch.
        follower = emptied if since == "no epoch since" else witness
        greeted = f"FOLLOWING member {deposed.myid}"
        wait_until(lambda: greeted in follower.alive().output(), "a member to greet it")
    assert_stay_down([emptied, witness])
    assert deposed.mode() == "leader"
    assert emptied.srvr_line("Mark") == "blank" and emptied.files("snapshot.*") == []

    for relay in relays:
        relay.sending.set()
    wait_until(lambda: witness.mode(), "a leader that the witness accepts")
    assert_all_hold_the_names(ensemble)


def assert_the_only_history_leads(ensemble, holder):
    empty = [server for server in ensemble.servers if server is not holder]
    for server in empty:
        server.launch()
    assert_stay_down(empty)
    wait_reason(empty[0], f"Waiting for member {holder.myid}")
    assert ensemble.start().leader() is holder
    assert "Leading with the best history that is left" in holder.output()
    assert_all_hold_the_names(ensemble)


@pytest.mark.sanitize
def test_two_emptied_members_wait_for_the_third(lab):
    ensemble, (holder, *others) = leave_two_holders(lab)
    for server in others:
        server.wipe()
    assert_the_only_history_leads(ensemble, holder)


def test_one_server_grows_to_three(lab):
    ensemble = lab.ensemble(3, start=False)
    first = ensemble.servers[0]
    as_member = dict(first.settings)
    first.settings |= {f"server.{myid}": None for myid in (1, 2, 3)}
    write_names(first.start())
    first.stop()
    first.settings = as_member
    assert_the_only_history_leads(ensemble, first)


def test_the_operator_decides_when_a_damaged_member_may_hold_the_only_copy(lab):
    ensemble, (emptied, damaged, stale) = leave_two_holders(lab)
    emptied.wipe()
    last_zxid = disk.log_records(damaged.files("log.*")[-1])[-1].zxid
    flip_a_byte(damaged)
    for server in ensemble.servers:
        server.launch()
    assert_stay_down(ensemble.servers)
    assert_told_everywhere(lab, stale, None, "Waiting for the operator")
    wait_reason(stale, f"Member {damaged.myid} is damaged, with files up to zxid {last_zxid:#x}")
    assert samples(stale)["paddock_waiting"] == 1

    damaged.stop()
    for number, folder in enumerate(damaged.files("paddock-aside.*")):
        folder.rename(lab.root / f"given-up-{number}")
    assert ensemble.start().leader() is stale
    assert "/before" in assert_same_trees(ensemble.servers)


def test_members_that_all_started_without_their_log_disks_go_on_once_those_are_back(lab):
    ensemble = lab.ensemble(3, start=False)
    for server in ensemble.servers:
        server.settings["dataLogDir"] = lab.root / f"logs-{server.myid}"
    write_names(ensemble.start().leader())
    for server in ensemble.servers:
        server.stop()
        server.settings["dataLogDir"] = lab.root / f"unmounted-{server.myid}"
    for server in ensemble.servers:
        server.launch()
    for server in ensemble.servers:
        wait_reason(server, "Waiting for the operator")
    for server in ensemble.servers:
        server.stop()
        server.settings["dataLogDir"] = lab.root / f"logs-{server.myid}"
    assert_all_hold_the_names(ensemble)


def test_fuzzy_snapshots_with_no_logs_never_give_way_to_an_empty_one(lab):
    ensemble = lab.ensemble(3, start=False)
    for server in ensemble.servers:
        disk.write_snapshot(server.data_dir, 0, {})
        disk.write_snapshot(server.data_dir, 0x100000050, {"/kept": 0}, changed_at=0x100000055)
        for name in "acceptedEpoch", "currentEpoch":
            (server.data_dir / "version-2" / name).write_text("1")
        fuzzy = server.files("snapshot.*")[-1]
        content = fuzzy.read_bytes() + i64(0x100000055) + i32(DIGEST_VERSION) + i64(1)
        content += i64(zlib.adler32(content)) + blob("/")
        fuzzy.write_bytes(content)
        server.launch()
    assert_stay_down(ensemble.servers)
    for server in ensemble.servers:
        wait_reason(server, "Waiting for the operator")
        assert copies_of(server, content)
        assert "--allow-fuzzy" in server.output()


@pytest.mark.parametrize("kind", [PADDOCK, ZOOKEEPER])
def test_a_member_from_a_later_epoch_stays_out_and_keeps_its_files(lab, kind):
    ensemble = lab.ensemble(3, WITH_ADMIN)
    ensemble.leader().kill()
    ensemble.leader()
    later, *others = ensemble.start().servers
    write_names(later)
    later.stop()
    kept = history_of(later)
    for server in others:
        server.kill()
        server.wipe()
    for server in others:
        server.allow_founding().restart(kind, wait=False)
    leader = ensemble.leader()
    leader.connect().create("/of-the-new-ensemble")

    later.launch()
    assert_told_everywhere(lab, later, None, "Staying out")
    assert_stay_down([later])
    assert history_of(later) == kept
    assert leader.connect().children("/") == ["of-the-new-ensemble", "zookeeper"]

    # The way out that it names.
    for server in others:
        server.kill()
        server.wipe()
        server.kind = PADDOCK
    assert_all_hold_the_names(ensemble)


@pytest.mark.parametrize("harm", [zero_a_sector, flip_a_byte, cut_the_log_between_records])
def test_a_standalone_server_refuses_a_log_that_lost_writes(server, harm):
    write_names(server)
    server.stop()
    log = server.files("log.*")[-1]
    whole = log.read_bytes()
    harm(server)
    damaged = history_of(server)
    for _ in range(2):
        _, output = server.fail_to_start()
        assert str(log.parent if harm is cut_the_log_between_records else log) in output
        assert "Restore the files from a backup" in output
        assert history_of(server) == damaged
    log.write_bytes(whole)
    assert server.start().connect().children("/kept") == NAMES


def test_a_standalone_server_refuses_to_go_on_without_its_log_disk(server):
    write_names(server)
    server.stop()
    replace_the_log_disk(server)
    _, output = server.fail_to_start()
    assert str(server.log_dir) in output and "Restore the files from a backup" in output

    # The other way out that it names.
    (watermark,) = server.files("paddock-watermark")
    assert f"remove {watermark}" in output
    watermark.unlink()
    assert server.start().connect().children("/") == ["zookeeper"]


def test_a_zookeeper_leader_refills_a_damaged_and_an_emptied_member(lab):
    ensemble = lab.ensemble([PADDOCK, PADDOCK, ZOOKEEPER])
    leader = ensemble.elect(ZOOKEEPER)
    first, second, _ = ensemble.servers
    write_names(first)
    for victim, harm in (first, flip_a_byte), (second, replace_both_disks):
        victim.stop()
        harm(victim)
        victim.start()
        assert victim.metrics()["paddock_refills_total"] == "1"
    assert ensemble.leader() is leader
    leader.kill()
    assert_all_hold_the_names(Ensemble([first, second]))
    assert assert_same_trees([first, second])["/kept/n000"].data == b"precious" * 16
