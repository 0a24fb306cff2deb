"""A member that is far behind catches up, however long that takes and whatever the load."""

import pytest

from harness import assert_same_trees, binary, op, wait_until
from harness.relay import relay_quorum_links

VALUE_BYTES = 500_000


def write_megabytes(server, megabytes):
    values = (bytes([n % 256]) * VALUE_BYTES for n in range(megabytes * 1_000_000 // VALUE_BYTES))
    server.connect().run_all(op.create(f"/big-{n}", value) for n, value in enumerate(values))


def syncs_sent(leader):
    figures = leader.metrics()
    return int(figures["diff_count"]), int(figures["snap_count"])


def test_a_snapshot_that_keeps_moving_may_take_longer_than_init_limit(lab):
    ensemble = lab.ensemble(3, {"tickTime": 500, "initLimit": 4, "syncLimit": 60})
    leader, slow = ensemble.leader(), ensemble.followers()[0]
    slow.kill()
    slow.wipe()
    write_megabytes(leader, 16)
    relay = relay_quorum_links(lab, slow, [leader])[leader]
    relay.bytes_per_s = 4_000_000  # twice initLimit for the tree
    diffs, snaps = syncs_sent(leader)
    slow.start()
    assert relay.passed_bytes > 16_000_000
    assert syncs_sent(leader) == (diffs, snaps + 1)
    assert_same_trees(ensemble.servers)


@pytest.mark.sanitize
def test_a_follower_50_mb_behind_gets_a_diff_from_the_log_on_disk(lab):
    ensemble = lab.ensemble(3, {"syncLimit": 60, "snapCount": 60})
    leader, late = ensemble.leader(), ensemble.followers()[0]
    late.connect().create("/before")
    late.stop()
    write_megabytes(leader, 50)
    assert len(leader.files("log.*")) > 1
    writer = lab.writer([leader])
    diffs, snaps = syncs_sent(leader)
    late.start()
    assert syncs_sent(leader) == (diffs + 1, snaps)
    writer.verify(ensemble.servers)
    late.restart()
    assert len(assert_same_trees(ensemble.servers)) > 100


@pytest.mark.long
@pytest.mark.parametrize("emptied", [False, True], ids=["restarted", "emptied"])
def test_a_follower_rejoins_under_full_write_load(lab, emptied):
    ensemble = lab.ensemble(3, {"tickTime": 2000, "initLimit": 10, "syncLimit": 5})
    leader, late = ensemble.leader(), ensemble.followers()[0]
    client = leader.connect(timeout_ms=120_000)
    for first in range(0, 1_000_000, 2000):
        client.run(op.multi(*(op.create(f"/n{first + n}", bytes(100)) for n in range(2000))))
    late.kill()
    if emptied:
        late.wipe()

    def wait_commits(count):
        goal = int(leader.metrics()["commit_count"]) + count
        wait_until(lambda: int(leader.metrics()["commit_count"]) >= goal, "the writes to go on")

    options = f"set -s {leader.address} -v 10000 -c 16 -p 64 -w 0 --duration 300 --keep"
    load = lab.spawn("load", [binary("paddock-bench"), *options.split()])
    wait_commits(50_000)
    syncs = sum(syncs_sent(leader))
    late.start()
    wait_commits(20_000)
    assert load.running() and late.mode() == "follower"
    assert sum(syncs_sent(leader)) == syncs + 1, "it was dropped on the way"
    load.kill()
    client.create("/last")
    reader = late.connect()
    reader.sync()
    assert reader.exists("/last") and late.metrics()["digest_mismatches_count"] == "0"
