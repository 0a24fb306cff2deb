"""Requests on nodes: the order of checks, Stats, multi, containers, TTL nodes and quotas."""

import time

import pytest

from harness import (
    OPEN,
    PADDOCK,
    ZOOKEEPER,
    Acl,
    Code,
    Err,
    EventType,
    Flag,
    Perm,
    assert_same_trees,
    disk,
    dump_tree,
    op,
    wait_until,
)

pytestmark = pytest.mark.sanitize

INT_MAX = 2**31 - 1
MAX_TTL_MS = 2**40 - 1
BAD_ACL = [Acl(Perm.ALL, "nonsense", "x")]
REAPING = {"znode.container.checkIntervalMs": 50}


def world(perms):
    return [Acl(perms, "world", "anyone")]


def assert_errors(client, table):
    """Each row's request gets that row's code, and uses up exactly one zxid."""
    for request, expected in table:
        before = client.call(op.ping()).zxid
        reply = client.call(request)
        assert (reply.err, reply.zxid) == (expected, before + 1), request


def test_a_new_tree_has_the_system_nodes(client):
    assert client.children("/") == client.children("") == ["zookeeper"]
    assert client.children("/zookeeper") == ["config", "quota"]
    assert [client.get(path)[1].cversion for path in ("/", "/zookeeper")] == [-1, -2]
    assert client.get("/zookeeper/config")[0] == b""
    acl, stat = client.run(op.get_acl("/zookeeper/config"))
    assert (acl, stat.aversion) == (world(Perm.READ), -1)
    assert client.create("/zookeeper/mine") == "/zookeeper/mine"
    assert client.run(op.get_all_children_number("/")) == 4


def test_create_checks_in_order(client):
    client.create("/closed", acl=world(Perm.READ))
    client.create("/eph", flags=Flag.EPHEMERAL)
    assert_errors(client, [
        (op.create("/none/x", acl=BAD_ACL, flags=7), Err.BAD_ARGUMENTS),
        (op.create("/x", flags=-1), Err.BAD_ARGUMENTS),
        (op.create_ttl("bad", 0, acl=BAD_ACL), Err.UNIMPLEMENTED),
        (op.create("bad", acl=BAD_ACL), Err.BAD_ARGUMENTS),
        (op.create("/nul\0/x", acl=BAD_ACL), Err.BAD_ARGUMENTS),
        (op.create("/none/x", acl=BAD_ACL), Err.INVALID_ACL),
        (op.create("/none/\x01"), Err.NO_NODE),
        (op.create("/eph//x"), Err.NO_NODE),
        (op.create("/closed/\x01"), Err.NO_AUTH),
        (op.create("/eph/\x01"), Err.BAD_ARGUMENTS),
        (op.create("/"), Err.NODE_EXISTS),
        (op.create("/eph/x"), Err.NO_CHILDREN_FOR_EPHEMERALS),
        (op.create(None), Err.MARSHALLING),
    ])  # fmt: skip


def test_other_writes_check_in_order(client):
    client.create("/p")
    client.create("/p/c", acl=world(Perm.READ))
    client.create("/locked", acl=world(Perm.CREATE))
    client.create("/locked/c")
    reserved = ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config", "p", "/p\0"]
    assert_errors(client, [
        *((op.delete(path), Err.BAD_ARGUMENTS) for path in reserved),
        (op.delete("/p/\x01"), Err.NO_NODE),
        (op.delete("/locked/none"), Err.NO_AUTH),
        (op.delete("/locked/c", 9), Err.NO_AUTH),
        (op.delete("/p", 9), Err.BAD_VERSION),
        (op.delete("/p", 0), Err.NOT_EMPTY),
        (op.delete(None), Err.MARSHALLING),
        (op.set_data("/none/", b""), Err.BAD_ARGUMENTS),
        (op.set_data(None, b""), Err.BAD_ARGUMENTS),
        (op.set_data("/none", b"", 9), Err.NO_NODE),
        (op.set_data("/p/c", b"", 9), Err.NO_AUTH),
        (op.set_data("/p", b"", -2), Err.BAD_VERSION),
        (op.set_acl("/none/", BAD_ACL), Err.BAD_ARGUMENTS),
        (op.set_acl("/none", BAD_ACL), Err.INVALID_ACL),
        (op.set_acl("/none", OPEN), Err.NO_NODE),
        (op.set_acl("/p/c", OPEN, 9), Err.NO_AUTH),
        (op.set_acl("/p", OPEN, 9), Err.BAD_VERSION),
        (op.reconfig(leaving="1"), Err.RECONFIG_DISABLED),
        (op.delete("/p/c"), Err.OK),
    ])  # fmt: skip
    checks = [("/none/", -1), ("/none", 9), ("/locked", 9), ("/p", 9)]
    assert [client.run(op.multi(op.check(*check)))[0].value for check in checks] == [
        Err.BAD_ARGUMENTS, Err.NO_NODE, Err.NO_AUTH, Err.BAD_VERSION,
    ]  # fmt: skip


def test_a_standalone_server_cannot_be_reconfigured(lab):
    client = lab.standalone(settings={"reconfigEnabled": True}).connect()
    assert_errors(client, [(op.reconfig(leaving="1"), Err.UNIMPLEMENTED)])


def test_paths_are_validated_to_the_code_point(client):
    refused = ["\x01", "\x1f", "\x7f", "\x9f", "\ue000", "\uf8ff", "\ufff0", "\uffff", "😀"]
    malformed = [b"\xff", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xe2\x82"]
    for name in [*(c.encode() for c in refused), *malformed, b".", b".."]:
        assert client.error(op.create(b"/" + name)) == Err.BAD_ARGUMENTS, name
        assert client.error(op.get_data(b"/" + name)) == Err.NO_NODE, name
    accepted = [" ", "~", "\xa0", "\ud7ff", "\uf900", "\uffef", "...", ".a", "a."]
    for name in accepted:
        client.create(f"/{name}")
    assert client.children("/") == sorted([*accepted, "zookeeper"])
    assert client.create("/.a/", flags=Flag.SEQUENTIAL) == "/.a/0000000000"
    assert client.create("/.a/.", flags=Flag.SEQUENTIAL) == "/.a/.0000000001"


def test_reads_use_no_zxid_and_skip_validation(client):
    zxid = client.call(op.create("/a")).zxid
    table = [
        (op.exists("/a\0"), Err.BAD_ARGUMENTS),
        (op.get_data("/a\0"), Err.NO_NODE),
        (op.get_data("/a/"), Err.NO_NODE),
        (op.get_children("a"), Err.NO_NODE),
        (op.get_acl("//"), Err.NO_NODE),
        (op.get_all_children_number("/b"), Err.NO_NODE),
        (op.get_data(""), Err.OK),
        (op.sync("no path"), Err.OK),
        *((read(None), Err.MARSHALLING) for read in (op.exists, op.get_data, op.get_children)),
    ]
    for request, expected in table:
        assert client.call(request)[1:3] == (zxid, expected), request
    assert client.run(op.sync("/anything")) == "/anything"


def test_stats_follow_each_write(client):
    started_ms = time.time() * 1000 - 1
    reply = client.call(op.create2("/a", None))
    born = reply.value[1]
    assert born == (reply.zxid, reply.zxid, born.ctime, born.ctime, 0, 0, 0, 0, 0, 0, reply.zxid)
    assert started_ms <= born.ctime <= time.time() * 1000
    assert client.get("/a") == (None, born)
    changed = client.set("/a", b"")
    assert changed == born._replace(mzxid=born.czxid + 1, mtime=changed.mtime, version=1)
    assert client.get("/a") == (b"", changed)
    guarded = client.run(op.set_acl("/a", OPEN, 0))
    assert guarded == changed._replace(aversion=1)
    client.run_all([op.create("/a/x"), op.create("/a/y"), op.delete("/a/x")])
    assert client.exists("/a") == guarded._replace(cversion=3, num_children=1, pzxid=born.czxid + 5)
    assert client.create("/a/s", flags=Flag.SEQUENTIAL) == "/a/s0000000002"


def test_a_parent_whose_sequence_numbers_are_used_up_refuses_more(lab):
    server = lab.server()
    disk.write_snapshot(server.data_dir, 5, {"/s": INT_MAX - 1})
    client = server.start().connect()
    assert client.create("/s/a", flags=Flag.SEQUENTIAL) == "/s/a2147483646"
    full = client.exists("/s")
    assert client.error(op.create("/s/a", flags=Flag.SEQUENTIAL)) == Err.BAD_ARGUMENTS
    wait_until(lambda: "under /s: its sequence numbers" in server.output(), "the warning")
    client.create("/s/plain")
    stuck = client.exists("/s")
    assert (full.cversion, stuck.cversion, stuck.pzxid) == (-3, -4, full.pzxid)
    server.restart()
    assert server.connect().exists("/s") == stuck


@pytest.mark.long
@pytest.mark.parametrize("leads, follows", [(PADDOCK, ZOOKEEPER), (ZOOKEEPER, PADDOCK)])
def test_a_mixed_ensemble_agrees_on_counters_at_their_ends(lab, leads, follows):
    ensemble = lab.ensemble([follows, leads, leads], start=False)
    for server in ensemble.servers:
        disk.write_snapshot(server.data_dir, 5, {"/s": INT_MAX - 1}, version=-2)
    ensemble.start().elect(leads)
    sequential = op.create("/s/a", flags=Flag.SEQUENTIAL)
    writes = [sequential, sequential, op.create("/s/plain"), op.multi(sequential)]
    writes += [op.set_data("/s", b""), op.set_acl("/s", OPEN)]
    ensemble.servers[0].connect().pipeline(writes)
    stat, *others = (dump_tree(server.connect())["/s"].stat for server in ensemble.servers)
    assert others == [stat, stat]
    if leads == PADDOCK:
        assert_same_trees(ensemble.servers)
        assert (stat.version, stat.aversion, stat.num_children) == (0, 0, 2)
    else:
        assert stat.version != -2 and stat.aversion != -2 and stat.num_children > 2


def test_ephemerals_are_listed_by_plain_prefix(server, client):
    client.create("/e")
    mine = ["/e/x", "/ea", "/eab", "/f"]
    client.run_all(op.create(path, flags=Flag.EPHEMERAL) for path in mine)
    server.connect().create("/eac", flags=Flag.EPHEMERAL)
    for everything in None, "", "  ", "/":
        assert client.run(op.get_ephemerals(everything)) == mine
    assert client.run(op.get_ephemerals("/ea")) == ["/ea", "/eab"]
    server.connect().delete("/ea")
    assert client.run(op.get_ephemerals("/ea")) == ["/eab"]


def test_multi_gives_each_stat_as_it_was_after_that_part(lab):
    client = lab.standalone(settings={"extendedTypesEnabled": True}).connect()
    reply = client.call(op.multi(
        op.create2("/a", b"1"),
        op.set_data("/a", b"22", 0),
        op.create_container("/a/box"),
        op.create_ttl("/a/ttl", 600_000),
        op.create("/a/s", flags=Flag.SEQUENTIAL),
        op.check("/a", 1),
        op.set_data("/a", b"333", 1),
        op.delete("/a/box"),
    ))  # fmt: skip
    assert [part.code for part in reply.value] == [15, 5, 15, 15, 1, 13, 5, 2]
    made, first, box, ttl, sequential, _, second, _ = (part.value for part in reply.value)
    assert (made[0], made[1].version, made[1].data_length) == ("/a", 0, 1)
    assert first == made[1]._replace(version=1, data_length=2)
    assert second == first._replace(version=2, data_length=3, cversion=3, num_children=3)
    assert box[1] == ttl[1] == made[1]._replace(data_length=0)
    assert (sequential, made[1].czxid) == ("/a/s0000000002", reply.zxid)


def test_a_failed_multi_changes_and_fires_nothing(client):
    client.run(op.add_watch("/", recursive=True))
    root = client.exists("/")
    reply = client.call(op.multi(op.create("/a"), op.delete("/none"), op.create("bad")))
    assert reply.err == Err.OK
    assert reply.value == [(Code.ERROR, code) for code in (0, Err.NO_NODE, -2)]
    assert (client.exists("/"), client.take_events()) == (root, [])
    assert client.call(op.multi())[1:] == (reply.zxid + 1, Err.OK, [])


def test_a_bad_ttl_fails_its_own_part_of_a_multi(lab):
    client = lab.standalone(settings={"extendedTypesEnabled": True}).connect()
    for ttl_ms in 0, MAX_TTL_MS + 1:
        parts = client.run(op.multi(op.create("/a"), op.create_ttl("/b", ttl_ms), op.check("/a")))
        assert [part.value for part in parts] == [0, Err.BAD_ARGUMENTS, Err.RUNTIME_INCONSISTENCY]


def test_multi_refuses_parts_that_do_not_belong(client):
    for stranger in op.get_data("/"), op.set_acl("/", OPEN), op.sync(), op.create("/b", flags=7):
        assert client.error(op.multi(op.create("/a"), stranger)) == Err.MARSHALLING, stranger
    assert client.error(op.multi_read(op.get_data("/"), op.create("/a"))) == Err.MARSHALLING
    assert client.children("/") == ["zookeeper"]


def test_multi_read_answers_each_part_alone_and_sets_no_watch(client):
    client.create("/a", b"1")
    client.create("/secret", acl=world(Perm.WRITE))
    reads = [op.get_data("/a", True), op.get_data("/none"), op.get_children("/secret")]
    assert client.run(op.multi_read(*reads, op.get_children("/a", True))) == [
        (Code.GET_DATA, client.get("/a")),
        (Code.ERROR, Err.NO_NODE),
        (Code.ERROR, Err.NO_AUTH),
        (Code.GET_CHILDREN, []),
    ]
    client.delete("/a")
    assert client.take_events() == []


def test_only_used_empty_containers_and_stale_empty_ttl_nodes_are_reaped(lab):
    client = lab.standalone(settings={"extendedTypesEnabled": True}, properties=REAPING).connect()
    client.run_all(op.create_container(path) for path in ("/unused", "/full", "/emptied"))
    client.run(op.multi(op.create_ttl("/parent", 1), op.create("/parent/c")))
    client.run_all([op.create("/full/c"), op.create("/emptied/c")])
    lasting = client.run(op.create_ttl("/long", MAX_TTL_MS, flags=Flag.TTL_SEQUENTIAL))[0]
    assert [client.exists(path).ephemeral_owner for path in ("/full", lasting)] == [0, 0]
    client.exists("/emptied", watch=True)
    client.delete("/emptied/c")
    assert client.next_event()[:2] == (EventType.DELETED, "/emptied")
    born = client.run(op.create_ttl("/brief", 300))[1]
    wait_until(lambda: not client.exists("/brief"), "the TTL node to go")
    assert time.time() * 1000 >= born.mtime + 300
    assert client.children("/") == ["full", lasting[1:], "parent", "unused", "zookeeper"]
    for ttl_ms in 0, -1, MAX_TTL_MS + 1:
        assert client.error(op.create_ttl("/x", ttl_ms)) == Err.BAD_ARGUMENTS
    assert client.error(op.create("/x", flags=Flag.TTL)) == Err.BAD_ARGUMENTS


def test_never_used_containers_go_when_the_setting_says_so(lab):
    properties = {**REAPING, "znode.container.maxNeverUsedIntervalMs": 100}
    client = lab.standalone(properties=properties).connect()
    client.run(op.create_container("/unused"))
    wait_until(lambda: not client.exists("/unused"), "the container to go")


def set_quota(client, path, limits):
    client.create(f"/zookeeper/quota{path}")
    client.create(f"/zookeeper/quota{path}/zookeeper_limits", limits)
    client.create(f"/zookeeper/quota{path}/zookeeper_stats", "count=0,bytes=0")


def usage(client, path):
    data, stat = client.get(f"/zookeeper/quota{path}/zookeeper_stats")
    assert stat.version == 0
    return data.decode()


def test_quota_usage_is_kept_without_events_and_through_a_restart(server, client):
    client.run_all([op.create("/q", b"12"), op.create("/q/a", b"345")])
    set_quota(client, "/q", "count=-1,bytes=-1=;byteHardLimit=1;countHardLimit=1")
    assert usage(client, "/q") == "count=2,bytes=5"
    client.get("/zookeeper/quota/q/zookeeper_stats", watch=True)
    owner = server.connect()
    owner.create("/q/a/e", b"6789", flags=Flag.EPHEMERAL)
    client.set("/q", None)
    assert usage(client, "/q") == "count=3,bytes=7"
    owner.close()
    assert (usage(client, "/q"), client.take_events()) == ("count=2,bytes=3", [])
    server.restart()
    assert usage(server.connect(), "/q") == "count=2,bytes=3"


def test_hard_quotas_refuse_and_soft_ones_do_not(lab):
    client = lab.standalone(settings={"enforceQuota": True}).connect()
    client.run_all(op.create(path) for path in ("/soft", "/hard"))
    set_quota(client, "/soft", "count=1,bytes=1")
    set_quota(client, "/hard", "count=-1,bytes=-1=;byteHardLimit=10;countHardLimit=3")
    assert_errors(client, [
        (op.create("/soft/a", b"beyond"), Err.OK),
        (op.create("/hard/a", bytes(11)), Err.QUOTA_EXCEEDED),
        (op.create("/hard/a", bytes(10)), Err.OK),
        (op.create("/hard/a", bytes(10)), Err.NODE_EXISTS),
        (op.set_data("/hard/a", bytes(11), 9), Err.QUOTA_EXCEEDED),
        (op.set_data("/hard/a", bytes(10), 9), Err.BAD_VERSION),
        (op.set_data("/hard/a", bytes(4)), Err.OK),
        (op.create("/hard/a/b", bytes(6)), Err.OK),
        (op.create("/hard/c"), Err.QUOTA_EXCEEDED),
        (op.create("/hardly", bytes(99)), Err.OK),
        (op.delete("/hard/a/b"), Err.OK),
        (op.create("/hard/c"), Err.OK),
    ])  # fmt: skip


def test_only_the_nearest_quota_applies(lab):
    client = lab.standalone(settings={"enforceQuota": True}).connect()
    client.run_all(op.create(path) for path in ("/outer", "/outer/inner"))
    set_quota(client, "/outer", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2")
    set_quota(client, "/outer/inner", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2")
    assert client.error(op.create("/outer/x")) == Err.QUOTA_EXCEEDED
    assert client.error(op.create("/outer/inner/x")) == Err.OK
    assert client.error(op.create("/outer/inner/y")) == Err.QUOTA_EXCEEDED
    client.delete("/zookeeper/quota/outer/zookeeper_limits")
    assert client.error(op.create("/outer/x")) == Err.OK
