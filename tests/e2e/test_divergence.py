"""Members whose trees differ: who stops, what it says, and how the right tree is kept."""

import pytest

from harness import PADDOCK, ZOOKEEPER, assert_same_dump, assert_same_trees, disk, op, wait_until
from harness.tree import digest_mismatches, dump_tree, write_through_each


def last_logged(server):
    zxids = (record.zxid for log in server.files("log.*") for record in disk.log_records(log))
    return max(zxids, default=0)


@pytest.mark.sanitize
def test_a_member_that_has_diverged_stops_and_stays_out(ensemble):
    client, odd = ensemble.leader().connect(), ensemble.followers()[0]
    client.create("/fact", b"true")
    assert_same_trees(ensemble.servers)
    client.sync()
    log = wait_until(lambda: odd.files("log.*"), "a log")[-1]
    # With a transaction left to fetch, it would find out before it has started.
    wait_until(lambda: disk.log_records(log)[-1].zxid >= client.last_zxid, "a full log")
    odd.stop()
    disk.forge(log, b"true", b"fake")
    status, output = odd.fail_to_start()
    assert status == 1 and "diverged" in output and "Refill" in output

    odd.settings["paddock.startDiverged"] = True
    odd.start()
    client.create("/next")
    status, output = odd.wait_exit()
    assert status == 1 and "leaves a digest other than the leader's" in output

    # With a sound log, the mark is all that is left to go by.
    disk.forge(log, b"fake", b"true")
    odd.settings["paddock.startDiverged"] = None
    assert "paddock-diverged" in odd.fail_to_start()[1]
    odd.settings["paddock.startDiverged"] = True
    odd.start()
    assert odd.files("paddock-diverged") == []
    write_through_each(ensemble.servers, "healed")


@pytest.mark.parametrize(
    "behind, setting, value",
    [(True, "paddock.startDiverged", True), (False, "digest.enabled", False)],
    ids=["within a log", "where a log starts"],
)
def test_the_right_tree_outlasts_a_zookeeper_leader_with_a_wrong_one(lab, behind, setting, value):
    ensemble = lab.ensemble([PADDOCK, PADDOCK, ZOOKEEPER])
    right, other, wrong = ensemble.servers
    client = wrong.connect()
    client.create("/fact", b"true")
    wait_until(lambda: all(last_logged(s) >= client.last_zxid for s in ensemble.servers), "logs")
    right.kill()
    if behind:
        ensemble.leader()
        client = wrong.connect()
        client.create("/missed")
        wait_until(lambda: last_logged(wrong) >= client.last_zxid, "a full log")
    wrong.kill()
    other.kill()
    disk.forge(wrong.files("log.*")[0], b"true", b"fake")
    wrong.launch()
    right.launch()
    assert ensemble.leader() is wrong
    client = right.connect()
    client.create("/later")
    assert client.get("/fact")[0] == b"true"
    assert digest_mismatches(right) > 0

    wrong.kill()
    right.kill()
    status, output = right.fail_to_start()
    assert status == 1 and "either tree may be the wrong one" in output
    assert f"{setting}={str(value).lower()}" in output

    right.settings[setting] = value
    ensemble.servers.remove(wrong)
    assert ensemble.start().leader() is right
    right.connect().create("/healed")
    tree = dump_tree(other.connect())
    assert tree["/fact"].data == b"true" and tree.keys() >= {"/later", "/healed"}
    assert_same_dump(dump_tree(right.connect()), tree)

    # Once a snapshot lies past the other leader's digests, the setting can go.
    right.settings["snapCount"] = 10
    right.restart()
    right.connect().run_all([op.create("/filler"), op.delete("/filler")] * 20)
    healed = tree["/healed"].stat.czxid
    wait_until(lambda: disk.named_zxid(right.files("snapshot.*")[-1]) > healed, "a snapshot")
    right.settings[setting] = None
    right.restart()
    assert right.connect().get("/fact")[0] == b"true"
    assert digest_mismatches(right) == 0
