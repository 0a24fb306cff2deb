"""A new ensemble begins when every voter is present, or on the operator's word."""

import itertools

import pytest

from harness import PADDOCK, ZOOKEEPER, wait_until
from harness.outage import assert_stay_down, assert_told_everywhere, wait_listening, wait_reason
from harness.tree import write_through_each
from harness.web import WITH_ADMIN, samples

READ_ONLY_DELAY_S = 2


@pytest.mark.sanitize
def test_blank_members_wait_for_every_voter_and_say_for_whom(lab):
    settings = {**WITH_ADMIN, "readonlymode.enabled": True}
    first, second, third, observer = lab.ensemble(4, settings, observers=1, start=False).servers
    first.launch()
    wait_reason(first, "Waiting for members 2, 3:")
    third.launch()
    # Nor does an empty tree go to read-only clients.
    assert_stay_down([first, third], READ_ONLY_DELAY_S + 0.5)
    assert_told_everywhere(lab, first, "blank", "Waiting for member 2:")
    reason = wait_reason(third, "Waiting for member 2:")
    assert "initialize" in reason and "dataLogDir" in reason
    wait_until(lambda: reason in third.output(), "the same in its log")
    assert samples(third)["paddock_waiting"] == 1

    second.start()
    observer.start()
    write_through_each([s for s in (first, second, third, observer) if s.wait_serving()], "founded")
    assert "\nReason:" not in first.word("srvr") and samples(first)["paddock_waiting"] == 0


def test_the_initialize_file_founds_without_the_absent_and_is_used_up(lab):
    ensemble = lab.ensemble(3, start=False)
    *founders, late = ensemble.servers
    for server in founders:
        server.launch()
    for server in founders:
        wait_reason(server, "Waiting for member 3:")
        server.allow_founding().restart(wait=False)
        if server is founders[0]:
            assert_stay_down(founders)
    ensemble.leader().connect().create("/early")
    assert [server for server in founders if (server.log_dir / "initialize").exists()] == []
    assert late.start().connect().exists("/early")


def mixes():
    quick = [("PPZ", (2, 0, 1)), ("ZPP", (1, 2, 0)), ("PZZ", (1, 0, 2))]
    for kinds in "PPZ", "ZPP", "PZZ", "ZZP":
        for order in itertools.permutations(range(3)):
            marks = () if (kinds, order) in quick else pytest.mark.long
            name = "-".join(f"{kinds[index]}{index + 1}" for index in order)
            yield pytest.param(kinds, order, marks=marks, id=name)


@pytest.mark.parametrize("kinds, order", mixes())
def test_a_mixed_ensemble_is_founded_in_any_order(lab, kinds, order):
    ensemble = lab.ensemble([{"P": PADDOCK, "Z": ZOOKEEPER}[kind] for kind in kinds], start=False)
    for index in order:
        ensemble.servers[index].launch()
        wait_listening(ensemble.servers[index])
    ensemble.leader()
    write_through_each(ensemble.servers, "founded")
