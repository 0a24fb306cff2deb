"""One-shot, persistent and recursive watches: what sets, fires, restores and removes them."""

import select
import time

import pytest

from harness import OPEN, Acl, Err, EventType, Flag, Perm, WatchType, op
from harness.process import PATIENCE_S

pytestmark = pytest.mark.sanitize

CREATED, DELETED, CHANGED, CHILDREN = EventType
UNREADABLE = [Acl(Perm.ALL - Perm.READ, "world", "anyone")]


@pytest.fixture
def writer(server):
    return server.connect()


def test_an_event_carries_the_zxid_of_its_change(client, writer):
    client.exists("/a", watch=True)
    zxid = writer.call(op.create("/a")).zxid
    assert client.next_event() == (CREATED, "/a", zxid)


def test_only_exists_watches_a_missing_node(client, writer):
    client.pipeline([op.get_data("/a", True), op.get_children("/a", True)])
    writer.run_all([op.create("/a"), op.create("/a/c"), op.set_data("/a", b"")])
    assert client.take_events() == []


def test_set_acl_and_check_fire_nothing(client, writer):
    writer.create("/a")
    client.run_all([op.get_data("/a", True), op.get_children2("/a", True), op.add_watch("/a")])
    writer.run_all([op.set_acl("/a", OPEN), op.multi(op.check("/a"))])
    assert client.take_events() == []


def test_many_matching_watches_give_one_event_per_step(client, writer):
    writer.run_all([op.create("/p"), op.create("/p/a")])
    client.run_all([
        op.get_data("/p/a", True), op.exists("/p/a", True), op.get_children("/p/a", True),
        op.add_watch("/p/a"), op.add_watch("/p/a", True), op.add_watch("/p", True),
        op.add_watch("/", True), op.get_children("/p", True), op.add_watch("/p"),
    ])  # fmt: skip
    writer.delete("/p/a")
    assert client.take_events() == [(DELETED, "/p/a"), (CHILDREN, "/p")]


def test_a_multi_fires_part_by_part(client, writer):
    client.run_all([op.add_watch("/"), op.add_watch("/a")])
    change = op.set_data("/a", b"")
    writer.run(op.multi(op.create("/a"), change, change, op.delete("/a")))
    assert client.take_events() == [
        (CREATED, "/a"), (CHILDREN, "/"), (CHANGED, "/a"), (CHANGED, "/a"),
        (DELETED, "/a"), (CHILDREN, "/"),
    ]  # fmt: skip


def test_a_recursive_watch_covers_descendants_and_no_child_lists(client, writer):
    assert client.run(op.add_watch("/a", recursive=True)) == 0
    writer.run_all(op.create(path) for path in ("/a", "/a/b", "/a/b/c", "/ab"))
    writer.delete("/a/b/c")
    assert client.take_events() == [
        (CREATED, "/a"), (CREATED, "/a/b"), (CREATED, "/a/b/c"), (DELETED, "/a/b/c"),
    ]  # fmt: skip
    assert client.error(op.add_watch("/a", 2)) == Err.MARSHALLING


def held(client, path):
    return {kind for kind in WatchType if client.error(op.check_watches(path, kind)) == Err.OK}


def watch_in_every_way(client, path):
    lasting = [op.add_watch(path), op.add_watch(path, recursive=True)]
    client.run_all([*lasting, op.get_data(path, True), op.get_children(path, True)])


def test_firing_spends_only_the_one_shot_watch(client, writer):
    writer.create("/a")
    watch_in_every_way(client, "/a")
    writer.run_all([op.set_data("/a", b"")] * 2)
    assert client.take_events() == [(CHANGED, "/a")] * 2
    assert held(client, "/a") == set(WatchType) - {WatchType.DATA}


def test_each_kind_of_watch_is_removed_alone(client, writer):
    writer.create("/a")
    for kind in set(WatchType) - {WatchType.ANY}:
        watch_in_every_way(client, "/a")
        client.run(op.remove_watches("/a", kind))
        assert held(client, "/a") == set(WatchType) - {kind}
        assert client.error(op.remove_watches("/a", kind)) == Err.NO_WATCHER
    assert held(writer, "/a") == held(client, "/a/below") == set()
    client.run(op.remove_watches("/a", WatchType.ANY))
    writer.delete("/a")
    assert (held(client, "/a"), client.take_events()) == (set(), [])
    for request in op.check_watches("/a", 0), op.remove_watches("/a", 6):
        assert client.error(request) == Err.MARSHALLING


def test_no_event_tells_of_a_node_that_may_not_be_read(client, writer):
    writer.run_all([op.create("/a"), op.create("/hidden", acl=UNREADABLE)])
    client.get("/a", watch=True)
    client.run_all([op.add_watch("/hidden", recursive=True), op.add_watch("/hidden")])
    writer.run_all([op.set_acl("/a", UNREADABLE), op.set_data("/a", b"")])
    writer.run_all([op.set_acl("/a", OPEN), op.set_data("/a", b"")])
    writer.run_all([op.create("/hidden/shut", acl=UNREADABLE), op.delete("/hidden/shut")])
    writer.run_all([op.create("/hidden/open"), op.delete("/hidden/open")])
    assert client.take_events() == [(CREATED, "/hidden/open"), (DELETED, "/hidden/open")]


def test_a_refused_read_sets_no_watch(client, writer):
    writer.create("/a", acl=UNREADABLE)
    for read in op.exists, op.get_data, op.get_children, op.get_children2:
        assert client.error(read("/a", True)) == Err.NO_AUTH
    assert held(client, "/a") == set()


def test_set_watches_reports_what_was_missed_and_sets_the_rest(client, writer):
    writer.run_all(op.create(path) for path in ("/same", "/changed", "/grown"))
    seen = writer.last_zxid
    writer.run_all([op.set_data("/changed", b""), op.create("/grown/c")])
    writer.create("/born", acl=UNREADABLE)
    client.run(op.set_watches2(
        seen,
        data=["/same", "/gone", "/changed"],
        exist=["/born", "/later"],
        child=["/gone", "/grown", "/same"],
        persistent=["/born"],
        recursive=["/grown"],
    ))  # fmt: skip
    assert client.events == [
        (DELETED, "/gone", -1), (CHANGED, "/changed", -1), (CREATED, "/born", -1),
        (DELETED, "/gone", -1), (CHILDREN, "/grown", -1),
    ]  # fmt: skip
    assert {path: held(client, path) - {WatchType.ANY} for path in (
        "/same", "/changed", "/gone", "/later", "/born", "/grown",
    )} == {
        "/same": {WatchType.DATA, WatchType.CHILDREN}, "/changed": set(), "/gone": set(),
        "/later": {WatchType.DATA}, "/born": {WatchType.PERSISTENT},
        "/grown": {WatchType.RECURSIVE},
    }  # fmt: skip
    assert client.error(op.set_watches(seen, data=None)) == Err.MARSHALLING


def test_a_closing_session_hears_of_its_own_ephemerals(client):
    client.run_all(op.create(path, flags=Flag.EPHEMERAL) for path in ("/a", "/b"))
    client.run(op.add_watch("/", recursive=True))
    zxid = client.call(op.close_session()).zxid
    assert sorted(client.events) == [(DELETED, "/a", zxid), (DELETED, "/b", zxid)]
    client.expect_closed()


def test_subscribers_on_every_reactor_read_each_new_child_list(server, writer):
    writer.create("/service")
    subscribers = [server.connect() for _ in range(12)]
    members = []
    for number in range(20):
        for subscriber in subscribers:
            assert subscriber.children("/service", watch=True) == members
        members = [*members[number % 3 == 2 :], f"m{number:02}"]
        stale = set(writer.children("/service")) - set(members)
        departures = (op.delete(f"/service/{name}") for name in stale)
        writer.run(op.multi(*departures, op.create(f"/service/{members[-1]}")))
        for subscriber in subscribers:
            assert subscriber.next_event() == (CHILDREN, "/service", writer.last_zxid)


def crowd_watching(server, path):
    """On each of three reactors, more than are told in one turn."""
    crowd = [server.connect() for _ in range(54)]
    for subscriber in crowd:
        subscriber.children(path, watch=True)
    return crowd


def test_a_crowd_hears_of_a_burst_once_the_server_is_idle(server, writer):
    writer.create("/service")
    crowd = crowd_watching(server, "/service")
    writer.run(op.multi(op.create("/service/a"), op.create("/service/b")))
    for subscriber in crowd:
        assert subscriber.next_event() == (CHILDREN, "/service", writer.last_zxid)


def test_a_crowd_hears_of_changes_that_never_pause(server, writer):
    writer.create("/service")
    crowd = crowd_watching(server, "/service")
    changes = [op.create("/service/m", flags=Flag.SEQUENTIAL)] * 50

    def all_have_heard():
        writer.send(*changes)
        for _ in changes:
            writer.receive()
        return len(select.select([each.socket for each in crowd], [], [], 0)[0]) == len(crowd)

    writer.send(*changes)  # so that some are always in flight
    deadline = time.monotonic() + PATIENCE_S
    while not all_have_heard():  # wait_until would pause between the batches
        assert time.monotonic() < deadline
    assert {subscriber.next_event()[:2] for subscriber in crowd} == {(CHILDREN, "/service")}
