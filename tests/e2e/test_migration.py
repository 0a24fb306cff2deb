"""A live ZooKeeper ensemble becomes Paddock one member at a time, and goes back."""

import pytest

from harness import PADDOCK, ZOOKEEPER, assert_same_trees, churn


def swap(server, kind, wipe=False):
    server.stop()
    if wipe:
        server.wipe()
    server.restart(kind)


@pytest.mark.parametrize(
    "voters, observers",
    [(3, 0), *(pytest.param(*shape, marks=pytest.mark.long) for shape in [(3, 1), (5, 0)])],
)
def test_members_are_swapped_there_and_back_under_writes(lab, voters, observers):
    settings = {"maxSessionTimeout": churn.SESSION_TIMEOUT_MS, "snapCount": 3000, "syncLimit": 40}
    ensemble = lab.ensemble([ZOOKEEPER] * (voters + observers), settings, observers=observers)
    churn.plant(ensemble.leader().connect())
    writer = lab.writer(ensemble.servers)

    def write_through_all(seed):
        with churn.Churn(ensemble.servers, seed) as load:
            load.wait_progress(1000)
        writer.wait_progress()

    for kind in PADDOCK, ZOOKEEPER:
        leader = ensemble.leader()
        learners = [server for server in ensemble.servers if server is not leader]
        with churn.Churn(ensemble.servers, seed=voters, pause_s=0.05):
            for server in learners:
                swap(server, kind, wipe=server is learners[1])
                writer.wait_progress()
        write_through_all(seed=len(kind))
        assert ensemble.leader() is leader and leader.kind != kind
        with writer.held():
            assert_same_trees(ensemble.servers)
        swap(leader, kind)
        write_through_all(seed=-len(kind))
        ensemble.leader()
        with writer.held():
            assert_same_trees(ensemble.servers)
    writer.verify(ensemble.servers)
