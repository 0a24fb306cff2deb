"""A live ensemble changes its server one member at a time, and goes back."""

import pytest

from harness import PADDOCK, ZOOKEEPER, assert_same_trees, binary, churn
from harness.release import released_paddockd

SETTINGS = {"maxSessionTimeout": churn.SESSION_TIMEOUT_MS, "snapCount": 3000, "syncLimit": 40}


def swap(server, kind, paddockd, wipe=False):
    server.stop()
    if wipe:
        server.wipe()
    server.paddockd = paddockd
    server.restart(kind)


def swap_in_turn(lab, ensemble, versions):
    """To each (kind, paddockd) under writes, with the leader last and one member's disks new."""
    churn.plant(ensemble.leader().connect())
    writer = lab.writer(ensemble.servers)

    def write_through_all(seed):
        with churn.Churn(ensemble.servers, seed) as load:
            load.wait_progress(1000)
        writer.wait_progress()

    for turn, version in enumerate(versions, 1):
        leader = ensemble.leader()
        learners = [server for server in ensemble.servers if server is not leader]
        with churn.Churn(ensemble.servers, seed=len(learners), pause_s=0.05):
            for server in learners:
                swap(server, *version, wipe=server is learners[1])
                writer.wait_progress()
        write_through_all(seed=turn)
        assert ensemble.leader() is leader and (leader.kind, leader.paddockd) != version
        with writer.held():
            assert_same_trees(ensemble.servers)
        swap(leader, *version)
        write_through_all(seed=-turn)
        ensemble.leader()
        with writer.held():
            assert_same_trees(ensemble.servers)
    writer.verify(ensemble.servers)


@pytest.mark.parametrize(
    "voters, observers",
    [(3, 0), *(pytest.param(*shape, marks=pytest.mark.long) for shape in [(3, 1), (5, 0)])],
)
def test_members_are_swapped_there_and_back_under_writes(lab, voters, observers):
    ensemble = lab.ensemble([ZOOKEEPER] * (voters + observers), SETTINGS, observers=observers)
    swap_in_turn(lab, ensemble, [(kind, binary("paddockd")) for kind in (PADDOCK, ZOOKEEPER)])


@pytest.mark.long
@pytest.mark.parametrize("voters, observers", [(3, 0), (5, 1)])
def test_the_last_release_is_upgraded_and_brought_back_under_writes(lab, voters, observers):
    old, new = released_paddockd(), binary("paddockd")
    known_to_both = {**SETTINGS, "paddock.electionTimeoutMs": None}
    ensemble = lab.ensemble(voters + observers, known_to_both, observers=observers, start=False)
    for server in ensemble.servers:
        server.paddockd = old
    # The second upgrade finds side files that the old server has not kept up.
    swap_in_turn(lab, ensemble.start(), [(PADDOCK, paddockd) for paddockd in (new, old, new)])
    assert {s.metrics()["paddock_set_aside_damaged"] for s in ensemble.servers} == {"0"}
