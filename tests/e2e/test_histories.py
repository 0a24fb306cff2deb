"""Histories of real members under faults pass every check, and doctored ones do not.

$PADDOCK_HISTORY_SEEDS, such as "100 101", picks other seeds for the long runs.
"""

import os
import pickle
import tempfile

import pytest

from harness import PADDOCK, ZOOKEEPER, Code, Err, EventType, Lab, disk
from history import CHECKS, Call, Notice, Violation, check_all, run_trial
from history.checks import States
from history.record import FENCED, FOLLOWED, PRESENT, QUEUE, REGISTERS

LONG_SEEDS = [int(seed) for seed in os.environ.get("PADDOCK_HISTORY_SEEDS", "1 2").split()]
LONG_S = 120
ENSEMBLES = {
    "three": [PADDOCK] * 3,
    "five": [PADDOCK] * 5,
    "one-zookeeper": [PADDOCK, PADDOCK, ZOOKEEPER],
    "two-zookeepers": [ZOOKEEPER, PADDOCK, ZOOKEEPER],
}


def checked(history):
    print(dict(history.tally()))
    try:
        check_all(history)
    except Violation:
        with tempfile.NamedTemporaryFile(prefix="paddock-history-", delete=False) as kept:
            pickle.dump(history, kept)
        print(f"the history is pickled in {kept.name}; its faults: {history.faults}")
        raise
    return history


@pytest.fixture(scope="module")
def recorded():
    with Lab() as lab:
        return run_trial(lab, ENSEMBLES["three"], 1, 0, share=slice(0, None, 2))


def test_three_members_under_half_the_kinds_of_fault(recorded):
    checked(recorded)


@pytest.mark.sanitize
def test_five_members_under_the_other_half(lab):
    checked(run_trial(lab, ENSEMBLES["five"], 2, 0, share=slice(1, None, 2)))


@pytest.mark.long
@pytest.mark.parametrize("seed", LONG_SEEDS)
@pytest.mark.parametrize("members", ENSEMBLES)
def test_a_long_history(lab, members, seed):
    checked(run_trial(lab, ENSEMBLES[members], seed, LONG_S, share=slice(None)))


def test_putting_logs_in_order_keeps_every_transaction(server, client):
    for number in range(5):
        client.create(f"/{number}")
    server.kill()
    (log,) = server.files("log.*")
    raw, records = log.read_bytes(), disk.log_records(log)
    log.write_bytes(raw[: records[0].start] + raw[records[2].start : records[-1].end])
    log.with_name("log.5").write_bytes(raw[: records[3].end])
    log.with_name("log.9").touch()
    disk.put_in_order(server.files("log.*"))
    assert server.files("log.*") == [log]
    assert log.read_bytes() == raw[: records[-1].end]


def calls(history, code, paths=REGISTERS, err=Err.OK):
    found = (c for c in history.calls() if c.code == code and c.path in paths and c.err == err)
    return sorted(found, key=lambda call: call.zxid)


def writes(history):
    return calls(history, Code.SET_DATA, REGISTERS[:1])


def heard_around_event(history, paths=REGISTERS):
    """All that a session heard, and where in it an event lies between two sights of its node."""
    for session in history.sessions:
        seen, event = {}, {}
        for index, item in enumerate(session.heard):
            key = item.path, item.connection
            if isinstance(item, Notice) and key in seen and item.path in paths:
                event[key] = index
            elif isinstance(item, Call) and item.sight:
                if key in event:
                    return session.heard, seen[key], event[key], index
                seen[key] = index
    raise AssertionError("no such event")


def closed_session(history):
    """One that made its node and was closed, and the last listing of all."""
    last = calls(history, Code.GET_CHILDREN2, [PRESENT])[-1]
    for session in history.sessions:
        made = any(call.created == session.name for call in session.calls)
        if made and (session.calls[-1].code, session.calls[-1].err) == (Code.CLOSE_SESSION, Err.OK):
            return session, last
    raise AssertionError("no such session")


def change(call, **fields):
    call.sight = call.sight._replace(**fields)


def lose_a_write(history):
    first, second = writes(history)[:2]
    change(second, version=first.sight.version)


def reverse_zxids(history):
    change(writes(history)[-1], zxid=1, version=10**6)


def invent_a_value(history):
    writes(history)[0].data = b"other"


def apply_twice(history):
    first, *_, last = writes(history)
    change(last, value=first.data, version=10**6, zxid=2**62)


def apply_twice_unseen(history):
    change(writes(history)[-1], version=10**6, zxid=2**62)


def apply_a_refused_write(history):
    writes(history)[0].err = Err.BAD_VERSION


def ignore_a_version(history):
    writes(history)[0].version = 10**6


def show_an_old_state(history):
    calls(history, Code.GET_DATA, REGISTERS[:1])[-1].sight = writes(history)[0].sight


def refuse_the_right_version(history):
    states = States(history)
    for call in calls(history, Code.SET_DATA, err=Err.BAD_VERSION):
        call.version = states.at(call.path, call.zxid)[0].version


def share_a_zxid(history):
    writes(history)[1].zxid = writes(history)[0].zxid


def order_a_write_too_early(history):
    writes(history)[0].sent_s = writes(history)[-1].answered_s + 1


def serve_a_stale_synced_read(history):
    old = writes(history)[0]
    read = [call for call in calls(history, Code.GET_DATA, [old.path]) if call.synced][-1]
    read.sight, read.zxid = old.sight, old.zxid


def swap_replies(history):
    heard, before, _, after = heard_around_event(history)
    heard[before], heard[after] = heard[after], heard[before]


def turn_time_back(history):
    calls(history, Code.GET_DATA)[-1].zxid = 1


def let_a_write_overtake(history):
    writes(history)[-1].zxid = 1


def apply_an_unanswered_write_late(history):
    first, *_, last = writes(history)
    change(last, value=first.data, version=10**6, zxid=2**62)
    session = next(each for each in history.sessions if first in each.calls)
    session.calls.insert(0, Call(Code.SET_DATA, first.path, first.data))


def lose_an_event(history, paths=REGISTERS):
    heard, _, event, _ = heard_around_event(history, paths)
    del heard[event]


def double_an_event(history, paths=REGISTERS):
    heard, _, event, _ = heard_around_event(history, paths)
    heard.insert(event, heard[event])


def delay_an_event(history):
    heard, _, event, after = heard_around_event(history)
    heard.insert(after, heard.pop(event))


def mistype_an_event(history):
    heard, _, event, _ = heard_around_event(history)
    heard[event].type = EventType.DELETED


def announce_nothing(history):
    heard, before, _, after = heard_around_event(history)
    heard[after].sight = heard[before].sight


def lose_a_persistent_event(history):
    lose_an_event(history, [FOLLOWED])


def double_a_persistent_event(history):
    double_an_event(history, [FOLLOWED])


def let_a_former_holder_write(history):
    first, *_, last = calls(history, Code.SET_DATA, [FENCED])
    last.fence = first.fence - 1


def reuse_a_sequence_number(history):
    first, second = calls(history, Code.CREATE, [QUEUE])[:2]
    second.created = first.created


def lose_a_node(history):
    lost = calls(history, Code.CREATE, [QUEUE])[0].created
    for listing in calls(history, Code.GET_CHILDREN2, [QUEUE]):
        change(listing, value=tuple(name for name in listing.sight.value if name != lost))


def keep_a_node(history):
    session, _ = closed_session(history)
    for listing in calls(history, Code.GET_CHILDREN2, [PRESENT]):
        change(listing, value=(*listing.sight.value, session.name))
    return session


def keep_a_node_after_expiry(history):
    session = keep_a_node(history)
    session.expired_s = session.calls.pop().answered_s


def bring_a_node_back(history):
    session, last = closed_session(history)
    change(last, value=(*last.sight.value, session.name))


def write_after_the_node_went(history):
    session, last = closed_session(history)
    session.calls.append(Call(Code.DELETE, zxid=last.zxid + 1, err=Err.OK))


def expire_early(history):
    session, _ = closed_session(history)
    session.calls.pop()
    session.timeout_s = 10**6


def answer_after_the_node_went(history):
    session, last = closed_session(history)
    session.calls.append(Call(Code.GET_DATA, sent_s=last.answered_s + 1, err=Err.OK))


DOCTORS = {
    "one_succession_of_states": {
        lose_a_write: "two states share a version",
        reverse_zxids: "versions and zxids disagree",
        invent_a_value: "nobody wrote this",
        apply_twice: "took effect twice",
        apply_a_refused_write: "a refused write took effect",
        ignore_a_version: "a version check was ignored",
    },
    "every_version_has_its_own_write": {apply_twice_unseen: "no write accounts for a version"},
    "replies_show_their_own_zxid": {
        show_an_old_state: "not of its own zxid",
        refuse_the_right_version: "the right version was refused",
    },
    "zxids_respect_real_time": {
        share_a_zxid: "two writes share a zxid",
        order_a_write_too_early: "ordered before an earlier one",
        serve_a_stale_synced_read: "a read after sync is stale",
    },
    "sessions_keep_their_order": {
        swap_replies: "replies are out of order",
        turn_time_back: "time went back",
        let_a_write_overtake: "a write overtook",
        apply_an_unanswered_write_late: "time went back",
    },
    "watches_fire_once_and_in_time": {
        lose_an_event: "lost or late",
        delay_an_event: "lost or late",
        double_an_event: "an event has no watch",
        mistype_an_event: "the wrong type",
        announce_nothing: "announced no change",
        lose_a_persistent_event: "differ in number",
        double_a_persistent_event: "differ in number",
    },
    "the_lock_has_one_holder": {let_a_former_holder_write: "a former holder wrote"},
    "sequence_numbers_are_unique": {
        reuse_a_sequence_number: "did not rise",
        lose_a_node: "an acknowledged node is gone",
    },
    "ephemerals_live_as_long_as_their_sessions": {
        keep_a_node: "outlived its session",
        keep_a_node_after_expiry: "outlived its session",
        bring_a_node_back: "came back",
        write_after_the_node_went: "a live session lost its node",
        expire_early: "expired early",
    },
    "no_member_answers_an_expired_session": {answer_after_the_node_went: "was answered"},
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_a_doctored_history_fails(recorded, check):
    check(recorded, States(recorded))
    for doctor, complaint in DOCTORS[check.__name__].items():
        history = pickle.loads(pickle.dumps(recorded))
        doctor(history)
        with pytest.raises(Violation, match=complaint):
            check(history, States(history))
