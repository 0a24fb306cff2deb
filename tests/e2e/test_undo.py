"""changes, export, import, diff and undo."""

import base64
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
from harness import HOST, OPEN, ZOOKEEPER, Acl, Err, Flag, Perm, dump_tree, op, wait_until
from harness.cli import Cli
from harness.disk import flip_byte, is_fuzzy, log_records, looks_whole, named_zxid
from harness.terminal import Terminal
from harness.web import WITH_ADMIN, fetch, fetch_locally

OWN = [Acl(Perm.ALL, "auth", "")]
READ_ONLY = [Acl(Perm.READ, "world", "anyone")]
SETTINGS = {**WITH_ADMIN, "admin.rateLimiterIntervalInMS": 0, "extendedTypesEnabled": True}
BOB = ("--auth", "bob:secret")
SEQUENTIAL, EPHEMERAL = Flag.SEQUENTIAL, Flag.EPHEMERAL


@pytest.fixture(scope="module")
def shared(module_lab):
    return module_lab.standalone(settings=SETTINGS)


@pytest.fixture
def bob(shared):
    return shared.connect().login("bob:secret")


@pytest.fixture
def cli(module_lab, shared):
    return Cli(module_lab, shared.address)


def contents(client, top):
    return {p[len(top) :]: (node.data, node.acl) for p, node in dump_tree(client, top).items()}


def mark(client):
    """The zxid of a write that changes nothing."""
    return hex(client.call(op.multi(op.check("/"))).zxid)


def time_of(client, path):
    """The time of the node's last write, once the clock has moved on."""
    mtime = client.exists(path).mtime
    wait_until(lambda: time.time() * 1000 > mtime + 2, "the next millisecond")
    return datetime.fromtimestamp(mtime / 1000 + 0.0001, UTC).isoformat(timespec="milliseconds")


def delete_all(client, paths):
    paths = sorted(paths, reverse=True)
    client.run_all(op.multi(*map(op.delete, paths[i : i + 500])) for i in range(0, len(paths), 500))


def snapshot(server):
    assert fetch_locally(server, "/commands/snapshot?streaming=false").status == 200
    return server.files("snapshot.*")[-1]


def by_path(lines):
    return {line["path"]: line for line in lines}


def fill(client, top):
    """Nodes of every sort, under parents that only their owner, or nobody, may write to."""
    client.create(top, b"top")
    client.run_all([
        op.create(f"{top}/null", None),
        op.create(f"{top}/empty", b""),
        op.create(f"{top}/binary", bytes(range(256))),
        op.create(f"{top}/nul", b'a\0"\n'),
        op.create(f"{top}/large", os.urandom(1_000_000)),
        op.create(f'{top}/é "a b" %20&?\\'),
        op.create(f"{top}/a"), op.create(f"{top}/a-b"), op.create(f"{top}/a/b"),
        op.create(f"{top}/own", b"secret", OWN),
        op.create(f"{top}/own/child", b"too", [*OWN, Acl(Perm.READ, "ip", "192.0.2.0/24")]),
        op.create(f"{top}/frozen"), op.create(f"{top}/frozen/child"),
        op.set_acl(f"{top}/frozen", [*READ_ONLY, Acl(Perm.ADMIN, "world", "anyone")]),
        op.create_container(f"{top}/container"), op.create(f"{top}/container/child"),
        op.create_ttl(f"{top}/ttl", 600_000, b"soon"),
    ])  # fmt: skip


def test_a_deleted_subtree_comes_back_through_any_member(lab):
    ensemble = lab.ensemble(3, {**SETTINGS, "audit.enable": True, "snapCount": 20})
    first, second = ensemble.followers()
    owner = ensemble.leader().connect().login("bob:secret")
    owner.create("/app")
    for group in range(100):
        acl = [OWN, OPEN, [*OWN, *READ_ONLY]][group % 3]
        children = (op.create(f"/app/{group}/{i}", os.urandom(i), acl) for i in range(99))
        owner.run(op.multi(op.create(f"/app/{group}", None, acl), *children))
    owner.set("/app", b"10,000 below")
    before, good = contents(owner, "/app"), time_of(owner, "/app")
    assert len(before) == 10_001
    culprit = second.connect().login("bob:secret")
    delete_all(culprit, [f"/app{path}" for path in before])

    changes = Cli(lab, first.address).json_lines("changes", "/app", "--since", good)
    assert [c["operation"] for c in changes] == ["setData"] + ["delete"] * 10_001
    assert {c["session"] for c in changes[1:]} == {hex(culprit.session_id)}
    cli = Cli(lab, second.address)
    *steps, summary = cli.json_lines("undo", "/app", "--to", good)
    assert len(steps) == summary["create"] == 10_001 and not summary["applied"]
    assert summary["to"] == changes[0]["zxid"] and not owner.exists("/app")

    assert cli("undo", "/app", "--to", good, "--apply", *BOB) == "Applied: 10001 create.\n"
    assert contents(owner, "/app") == before
    assert cli("undo", "/app", "--to", good) == "Nothing to change.\n"
    assert cli("diff", "/app", "--at", good) == ""
    wait_until(lambda: re.search("operation=changes\t.*app", first.output()), "the audit log")
    for record in "operation=export\t.*app", "bob.*operation=create\tznode=/app/99/98\t":
        wait_until(lambda: re.search(record, second.output()), "the audit log")

    # A member that was sent a whole tree has no history, so another is asked.
    first.stop()
    first.wipe()
    ensemble.start()
    refilled = Cli(lab, first.address)
    assert refilled("diff", "/app", "--at", good) == ""
    history = refilled.json_lines("changes", "/app/0/0")
    assert [change["operation"] for change in history] == ["create", "delete", "create"]
    assert not first.files("snapshot.0")


def test_a_subtree_is_copied_from_zookeeper_and_back(lab, cli, bob):
    old = lab.standalone(ZOOKEEPER, {"snapCount": 20}, {"zookeeper.extendedTypesEnabled": True})
    owner, theirs = old.connect().login("bob:secret"), Cli(lab, old.address)
    fill(owner, "/moved")
    owner.create("/moved/lock", flags=EPHEMERAL)
    source = f"{old.address}/moved"
    assert "/moved/own: permission denied" in cli.fails("import", source)
    assert not bob.exists("/moved")

    assert cli.lines("import", source, *BOB)[1] == "Left out 1 ephemeral node."
    assert cli("diff", source, "/moved", *BOB) == ""
    assert cli.run("diff", source, "/moved", "--ephemerals", *BOB).stdout == b"- /moved/lock\n"
    owner.delete("/moved/lock")
    assert contents(bob, "/moved") == contents(owner, "/moved")
    assert "current Paddock" in theirs.fails("undo", "/moved", "--to", "1s")

    fill(bob, "/returned")
    theirs("import", "-", *BOB, stdin=cli("export", "/returned").encode())
    assert contents(owner, "/returned") == contents(bob, "/returned")
    # Its files show the kinds, which a walk cannot.
    folders = ("--data-dir", old.data_dir, "--data-log-dir", old.log_dir)
    assert cli("diff", "-", stdin=cli("export", "/returned", *folders).encode()) == ""
    assert by_path(cli.json_lines("export", "/returned", *folders))["/returned/ttl"]["ttl_ms"]


@pytest.mark.sanitize
def test_every_source_gives_the_same_export_and_an_import_is_equal(cli, bob, shared):
    fill(bob, "/all")
    snapshot(shared)
    bob.set("/all/a", b"after the snapshot")
    bob.create("/all/lock", flags=EPHEMERAL)
    then = mark(bob)

    def export(*how):
        lines = cli.json_lines("export", "/all", *how)
        assert lines[0].pop("nodes") == len(lines) and lines[0].pop("zxid")
        return lines

    live = export()
    nodes = by_path(live)
    assert list(nodes)[:4] == ["/all", "/all/a", "/all/a/b", "/all/a-b"]
    assert (nodes["/all/null"]["data"], nodes["/all/empty"]["data"]) == (None, "")
    assert base64.b64decode(nodes["/all/binary"]["data_base64"]) == bytes(range(256))
    assert nodes["/all/lock"]["owner"] == hex(bob.session_id)
    assert (nodes["/all/container"]["kind"], nodes["/all/ttl"]["ttl_ms"]) == ("container", 600_000)
    cli("backup", "all.snapshot", "--admin", f"{HOST}:{shared.admin_port}")
    assert export("--backup", "all.snapshot") == export("--config", shared.config) == live
    walked = cli.json_lines("export", "/all", "--walk", *BOB)
    assert [n.get("next_sequence") for n in walked] == [n.get("next_sequence") for n in live]
    assert "--data-log-dir" in cli.fails("export", "/all", "--data-dir", shared.data_dir)
    bob.set("/all/a", b"later")
    bob.delete("/all/lock")
    folders = ("--data-dir", shared.data_dir / "version-2", "--data-log-dir", shared.log_dir)
    assert export("--at", then) == export("--at", then, *folders) == live

    # With no identity, and below a chroot that is not there yet.
    inside = Cli(cli.lab, f"{shared.address}/copies/of")
    inside("import", "-", stdin=cli("export", "/all").encode())
    assert contents(bob, "/copies/of/all") == contents(bob, "/all")
    assert cli("diff", "/all", "/copies/of/all") == ""
    assert inside.json_lines("export", "/")[1]["path"] == "/all"
    assert inside.json_lines("changes", "/all/a", "--node-only")[0]["path"] == "/all/a"
    assert not [n for n in cli.json_lines("export", "/") if n["path"].startswith("/zookeeper")]
    assert "the server keeps" in cli.fails("undo", "/zookeeper/quota", "--to", then)


@pytest.mark.sanitize
def test_an_export_is_of_one_zxid_while_clients_write(cli, bob):
    ends = ["/busy/a", "/busy/z"]
    bob.run_all(op.create(path) for path in ["/busy", ends[0]])
    bob.run(op.multi(*(op.create(f"/busy/m{i}", b"x" * 200) for i in range(3000))))
    bob.create(ends[1])
    seen, turns = set(), itertools.count()
    with ThreadPoolExecutor(1) as pool:
        while len(seen) < 3:
            exporting = pool.submit(cli.json_lines, "export", "/busy")
            while not exporting.done():
                data = str(next(turns))
                bob.run(op.multi(*(op.set_data(path, data) for path in ends)))
            lines = exporting.result()
            assert lines[1]["data"] == lines[-1]["data"]
            seen.add(lines[1]["data"])
    assert cli.json_lines("export", "/busy", "--at", lines[0]["zxid"]) == lines


def test_a_node_that_only_set_data_could_fill_comes_back(cli, bob):
    bob.create("/full", acl=OWN)
    data = os.urandom(0xFFFFF - len("/full") - 64)
    bob.set("/full", data)
    good = mark(bob)
    bob.delete("/full")
    cli("undo", "/full", "--to", good, "--apply")
    assert bob.get("/full")[0] == data


def test_diff_and_import_onto_nodes_that_are_there(cli, bob):
    bob.run_all(op.create(p) for p in ("/x", "/x/data", "/x/acl", "/x/kind", "/x/gone"))
    (cli.lab.root / "x.jsonl").write_text(cli("export", "/x"))
    before = contents(bob, "/x")
    bob.run_all([
        op.set_data("/x/data", None), op.set_acl("/x/acl", OWN), op.delete("/x/gone"),
        op.delete("/x/kind"), op.create_container("/x/kind"), op.create("/x/new"),
    ])  # fmt: skip
    done = cli.run("diff", "x.jsonl")
    assert done.returncode == 1 and done.stdout.decode().splitlines() == [
        "~ /x/acl  (acl)", "~ /x/data  (data)", "- /x/gone", "~ /x/kind  (kind)", "+ /x/new",
    ]  # fmt: skip
    changed = json.loads(cli.run("diff", "--json", "x.jsonl", "/x").stdout.splitlines()[1])
    assert (changed["fields"], changed["first"]["data"], changed["second"]["data"]) == (
        ["data"], "", None,
    )  # fmt: skip
    assert "no such node" in cli.fails("diff", "x.jsonl", "/y", status=2)

    assert "/x/acl is there with other data" in cli.fails("import", "x.jsonl", *BOB)
    assert "delete  /x/new" in cli.lines("import", "x.jsonl", "--dry-run", "--delete")
    assert not bob.exists("/x/gone")
    cli("import", "x.jsonl", "--overwrite", "--walk", *BOB)
    assert contents(bob, "/x") == {**before, "/new": (b"", list(OPEN))}
    cli("import", "x.jsonl", "--overwrite", "--delete")
    assert cli("diff", "x.jsonl") == ""


def entry(scheme, name, permissions="r"):
    return [{"scheme": scheme, "id": name, "permissions": permissions}]


BAD_LINES = [
    (b'{"path": "/bad/z"', "not JSON"),
    (b'{"path": "/bad/z", "data": "\xff"}', "not JSON"),
    ([], "not a JSON object"),
    ({"path": "/bad//z"}, "not a node's path"),
    ({"path": "/bad/z", "date": ""}, '"date" is not a field'),
    ({"path": "/bad/z", "data": 7}, "neither a string nor null"),
    ({"path": "/bad/z", "data_base64": "a=b="}, "not Base64"),
    ({"path": "/bad/z", "kind": "sequential"}, '"kind" is not'),
    ({"path": "/bad/z", "kind": "ttl"}, "ttl_ms"),
    ({"path": "/bad/z", "next_sequence": -1}, "whole number"),
    ({"path": "/bad/z", "acl": []}, "one entry or more"),
    ({"path": "/bad/z", "acl": entry("world", "anyone", "rx")}, "out of cdrwa"),
    ({"path": "/bad/z", "acl": entry("world", "all")}, "not valid for its scheme"),
    ({"path": "/bad/z", "acl": entry("digest", "bob:x")}, "x for a hash"),
    ({"path": "/bad/z", "acl": entry("sasl", "bob")}, "refused the ACL"),
    ({"path": "/bad/z", "kind": "ttl", "ttl_ms": 5}, "extendedTypesEnabled"),
    ({"path": "/bad/z", "data": "x" * (1 << 20)}, "jute.maxbuffer"),
    ({"path": "/bad/7"}, "is on line 9 too"),
    ({"path": "/bad/y/z"}, "no line has /bad/y"),
    ({"path": "/other"}, "one subtree"),
    ({"path": "/bad/z", "nodes": 1003}, "ends after 1002"),
]


@pytest.mark.sanitize
def test_a_bad_line_is_named_before_anything_is_written(lab, server, client):
    cli = Cli(lab, server.address)
    good = [json.dumps({"path": p}).encode() for p in ["/bad", *(f"/bad/{i}" for i in range(1000))]]
    for line, why in BAD_LINES:
        text = line if isinstance(line, bytes) else json.dumps(line).encode()
        complaint = cli.fails("import", "-", stdin=b"\n".join([*good, text]))
        assert "line 1002: " in complaint and why in complaint, line
    assert "holds no node" in cli.fails("import", "-", "/", "--delete")
    assert "UTF-16" in cli.fails("import", "-", stdin=good[0].decode().encode("utf-16"))
    system = b'{"path": "/a"}\n{"path": "/a/zookeeper"}'
    assert "line 2: /zookeeper" in cli.fails("import", "-", "/", "--overwrite", stdin=system)
    locked = json.dumps({"path": "/no/parent", "acl": entry("world", "anyone")}).encode()
    assert "create it first" in cli.fails("import", "-", stdin=locked)
    assert client.children("/") == ["zookeeper"]

    untidy = b"\xef\xbb\xbf" + b"\r\n\r\n".join(reversed(good))
    assert cli("import", "-", stdin=untidy) == "Applied: 1001 create.\n"
    assert len(client.children("/bad")) == 1000


def test_changes_lists_each_kind_of_change(cli, bob, shared):
    other = shared.connect()
    bob.run_all([op.create("/c"), op.create("/cousin")])
    since = mark(bob)
    other.create("/c/lock", b"abc", flags=EPHEMERAL)
    bob.run(op.multi(op.check("/c"), op.create("/c/a"), op.set_data("/c", b"1")))
    bob.call(op.multi(op.create("/c/never"), op.delete("/c/absent")))
    bob.run_all([op.set_acl("/c/a", OWN), op.set_data("/cousin", b"")])
    until = mark(bob)
    other.close()
    bob.delete("/c/a")

    def listed(*how):
        return [(c["operation"], c["path"]) for c in cli.json_lines("changes", "/c", *how)]

    everything = [
        ("create", "/c"), ("create", "/c/lock"), ("create", "/c/a"), ("setData", "/c"),
        ("setACL", "/c/a"), ("closeSession", "/c/lock"), ("delete", "/c/a"),
    ]  # fmt: skip
    assert listed() == listed("--since", "1h") == listed("--config", shared.config) == everything
    assert listed("--since", since, "--until", until) == everything[1:5]
    assert listed("--node-only") == [everything[0], everything[3]]
    assert listed("--session", hex(other.session_id)) == [everything[1], everything[5]]
    stat = bob.exists("/c")
    when, *rest = cli.lines("changes", "/c")[3].split()
    assert round(datetime.fromisoformat(when).timestamp() * 1000) == stat.mtime
    assert rest == [hex(stat.mzxid), hex(bob.session_id), "setData", "/c"]
    for bad in "17", "yesterday", "2026-02-30T00:00:00Z", "2026-01-05", "0x", "-5m", "":
        assert "takes a zxid" in cli.fails("changes", "/c", f"--since={bad}", status=2)


def test_undo_leaves_ephemeral_nodes_alone(cli, bob):
    bob.run_all(op.create(p) for p in ("/e", "/e/taken", "/e/taken/child", "/e/parent"))
    bob.create("/e/old", flags=EPHEMERAL)
    good = mark(bob)
    bob.run_all([
        op.delete("/e/old"), op.delete("/e/taken/child"), op.delete("/e/taken"),
        op.create("/e/taken", b"mine", flags=EPHEMERAL),
        op.create("/e/new"), op.create("/e/new/junk"), op.create("/e/new/lock", flags=EPHEMERAL),
        op.delete("/e/parent"), op.create_container("/e/parent", b"new"),
        op.create("/e/parent/lock", flags=EPHEMERAL),
    ])  # fmt: skip
    *kept, summary = cli.json_lines("undo", "/e", "--to", good, "--apply")
    assert [step["path"] for step in kept] == ["/e/new", "/e/parent", "/e/taken"]
    assert (summary["delete"], summary["setData"], summary["skipped_ephemerals"]) == (1, 1, 1)
    assert {path: data for path, (data, _) in contents(bob, "/e").items()} == {
        "": b"", "/taken": b"mine", "/new": b"", "/new/lock": b"", "/parent": b"",
        "/parent/lock": b"",
    }  # fmt: skip


@pytest.mark.parametrize("name, path, meddling", [
    ("set", "a", [op.set_data("/set/a", b"newer")]),
    ("acl", "a", [op.set_acl("/acl/a", [*OPEN, *OWN])]),
    ("again", "new", [op.delete("/again/new"), op.create("/again/new")]),
    ("hidden", "new", [op.set_acl("/hidden/new", OWN)]),
    ("child", "new", [op.create("/child/new/child")]),
    ("made", "gone", [op.create("/made/gone", b"newer")]),
])  # fmt: skip
def test_undo_stops_at_a_node_that_changed_since_the_plan(cli, bob, name, path, meddling):
    top = f"/{name}"
    bob.run_all(op.create(p) for p in (top, f"{top}/a", f"{top}/gone"))
    good = mark(bob)
    bob.run_all([op.set_data(f"{top}/a", b"1"), op.delete(f"{top}/gone"), op.create(f"{top}/new")])
    plan = cli("undo", top, "--to", good)
    bob.run_all(meddling)
    before = dump_tree(bob, top)
    complaint = cli.fails("undo", top, *plan.partition("To do it, use ")[2].split())
    assert f"{top}/{path}: it has changed since the plan was made" in complaint
    assert "no step was applied" in complaint and dump_tree(bob, top) == before


def test_an_undo_that_widens_an_acl_never_shows_what_it_replaces(cli, bob, shared):
    bob.run_all([op.create("/w"), op.create("/w/data", b"public"), op.create("/w/names")])
    good, before = mark(bob), contents(bob, "/w")
    bob.run_all([
        op.set_acl("/w/data", OWN), op.set_data("/w/data", b"classified"),
        op.set_acl("/w/names", OWN), op.create("/w/names/classified", acl=OWN),
    ])  # fmt: skip
    plan = cli("undo", "/w", "--to", good)
    bob.set("/w/names/classified", b"changed")
    complaint = cli.fails(*BOB, "undo", "/w", *plan.partition("To do it, use ")[2].split())
    assert "stopped after 2 of 4 steps" in complaint
    stranger = shared.connect()
    assert stranger.error(op.get_data("/w/data")) == Err.NO_AUTH
    assert stranger.error(op.get_children("/w/names")) == Err.NO_AUTH
    assert stranger.error(op.set_acl("/w/data", OPEN)) == Err.NO_AUTH
    assert stranger.error(op.get_acl("/w/data")) == Err.NO_AUTH
    cli(*BOB, "undo", "/w", "--to", good, "--apply")
    assert contents(stranger, "/w") == before


def test_the_offered_command_repeats_no_sequences(cli, bob):
    bob.run_all([op.create("/n")])
    good = mark(bob)
    bob.set("/n", b"1")
    assert cli("undo", "/n", "--to", good, "--no-sequences").endswith(" --no-sequences --apply\n")


def test_sequence_numbers_do_not_repeat(cli, bob):
    bob.run_all([op.create("/s"), op.create("/s/queue", acl=OWN), op.create_container("/s/box")])
    for parent in "/s/queue", "/s/box":
        items = bob.run_all(op.create(f"{parent}/n-", flags=SEQUENTIAL) for _ in range(600))
        bob.run_all(map(op.delete, items[:-1]))
    good, before = mark(bob), contents(bob, "/s")
    later = {p: bob.create(f"{p}/n-", flags=SEQUENTIAL) for p in ("/s/queue", "/s/box")}
    delete_all(bob, dump_tree(bob, "/s"))
    assert "its parent /s is not there" in cli.fails("undo", "/s/queue", "--to", good)
    cli("undo", "/s", "--to", good, "--apply")
    assert contents(bob, "/s") == before
    for parent, last in later.items():
        assert bob.create(f"{parent}/n-", flags=SEQUENTIAL) > last

    used_up = b'{"path": "/s/old", "next_sequence": 2000000000}'
    assert "--no-sequences" in cli.fails("import", "-", stdin=used_up)
    assert cli("import", "-", "--no-sequences", stdin=used_up) == "Applied: 1 create.\n"


def test_a_stopped_import_can_be_finished_and_an_undo_fits_its_quota(lab):
    server = lab.standalone(settings={**SETTINGS, "enforceQuota": True})
    client, cli = server.connect(), Cli(lab, server.address)
    lines = [{"path": "/q/a", "acl": entry("world", "anyone")}]
    lines += [{"path": f"/q/a/{i}"} for i in range(1000)]
    text = "\n".join(map(json.dumps, lines)).encode()
    client.create("/q")
    cli("quota", "/q", "--hard-nodes", 300)
    complaint = cli.fails("import", "-", stdin=text)
    assert re.search(r"line \d+: /q/a/\d+: a quota would be exceeded\n.* of 1001 steps", complaint)
    cli("quota", "/q", "--hard-nodes", 1003)
    cli("import", "-", "--overwrite", *complaint.split()[-2:], stdin=text)
    assert cli("diff", "-", stdin=text) == ""

    client.create("/q/z")
    good = mark(client)
    client.delete("/q/z")
    client.create("/q/zz")
    assert client.error(op.create("/q/z")) == Err.QUOTA_EXCEEDED
    cli("undo", "/q", "--to", good, "--apply")
    assert sorted(client.children("/q")) == ["a", "z"]


@pytest.mark.sanitize
def test_any_past_state_is_rebuilt_or_refused_with_the_kept_range(lab):
    server = lab.standalone(settings={**SETTINGS, "closeSessionTxn.enabled": False})
    cli, client, chance = Cli(lab, server.address), server.connect(), random.Random(1)
    client.create("/r")
    passing, states, times = server.connect(), {}, []
    for turn in range(16):
        for _ in range(30):
            path = "/r/" + "/".join(chance.choices("ab", k=chance.randint(1, 3)))
            data = chance.choice([None, b"", b"%d" % turn])
            chance.choice([client, passing]).call(chance.choice([
                op.create(path, data), op.create(path, data, flags=EPHEMERAL), op.delete(path),
                op.multi(op.create(path), op.set_data(path, data)), op.set_data(path, data),
                op.set_acl(path, [*OPEN, Acl(turn, "ip", "192.0.2.1")]),
            ]))  # fmt: skip
        if turn % 2:
            passing.close()
            passing = server.connect()
        client.set("/r", b"%d" % turn)
        states[mark(client)] = cli.lines("export", "/r")[1:]
        times.append(time_of(client, "/r"))
        if turn % 4 == 2:
            snapshot(server)
    for when, (zxid, state) in zip(times, states.items()):
        assert cli.lines("export", "/r", "--at", zxid)[1:] == state
        assert cli.lines("export", "/r", "--at", when)[1:] == state

    zxids, snapshots, logs = list(states), server.files("snapshot.*"), server.files("log.*")
    flip_byte(snapshots[-1], 40)
    assert cli.lines("export", "/r", "--at", zxids[-1])[1:] == states[zxids[-1]]
    for purged in snapshots[0], logs[0]:
        purged.unlink()
    kept = f"outside the kept history, which runs from zxid {hex(named_zxid(snapshots[1]))} (20"
    for outside in zxids[0], times[0], "1d", "0x7000000000", "2999-01-01 00:00+01:00":
        assert kept in cli.fails("undo", "/r", "--to", outside, "--apply")
        assert kept in cli.fails("export", "/r", "--at", outside, "--config", server.config)

    lost = next(log for log in logs[1:] if int(zxids[8], 16) in [r.zxid for r in log_records(log)])
    lost.unlink()
    for inside in zxids[8], times[8]:
        assert "has a gap between" in cli.fails("export", "/r", "--at", inside)
    assert b"has a gap between" in cli.run("changes", "/r").stderr
    assert cli.lines("export", "/r", "--at", zxids[4])[1:] == states[zxids[4]]


@pytest.mark.long
def test_the_past_is_exact_over_the_fuzzy_snapshots_of_zookeeper(lab):
    server = lab.standalone(ZOOKEEPER, {"snapCount": 2000, "forceSync": "no"})
    client, cli, chance = server.connect(), Cli(lab), random.Random(2)
    client.create("/f")
    client.run_all(op.create(f"/f/{i}", b"x" * 200) for i in range(20_000))
    requests = []
    for turn in range(30_000):
        path, data = f"/f/{chance.randrange(20_000)}", str(turn)
        write = chance.choice([op.create, op.set_data, None])
        requests.append((path, write and data, write(path, data) if write else op.delete(path)))
    replies = client.pipeline(request for *_, request in requests)
    server.kill()
    assert any(is_fuzzy(path) for path in server.files("snapshot.*") if looks_whole(path))

    state = {"/f": "", **{f"/f/{i}": "x" * 200 for i in range(20_000)}}
    for turn, ((path, data, _), reply) in enumerate(zip(requests, replies)):
        if not reply.err:
            state[path] = data
        if not reply.err and turn % 1000 < 2:
            lines = cli.json_lines("export", "/f", "-c", server.config, "--at", hex(reply.zxid))
            assert {n["path"]: n["data"] for n in lines} == {
                path: data for path, data in state.items() if data is not None
            }


def test_a_stranger_can_do_none_of_it_and_learns_no_protected_name(lab):
    if os.geteuid() != 0:
        pytest.skip("it acts as a second user")
    server = lab.standalone(settings={**SETTINGS, "audit.enable": True})
    owner = server.connect().login("ops:secret")
    owner.run_all([
        op.create("/vault", acl=OWN), op.create("/vault/classified", b"classified", OWN),
        op.create("/shown", acl=[*OWN, *READ_ONLY]), op.set_acl("/", [*OWN, *READ_ONLY]),
    ])  # fmt: skip
    good = mark(owner)
    owner.delete("/vault/classified")
    owner.create("/vault/classified-too", acl=OWN)
    before = dump_tree(owner)
    lab.root.chmod(0o755)
    program = shutil.copy(Cli.command()[0], lab.root)

    def run(*words, stdin=b""):
        return subprocess.run(
            [program, "--server", server.address, *words], input=stdin, capture_output=True,
            user="nobody", cwd=lab.root, env={}, timeout=60,
        )  # fmt: skip

    past = [("changes", "/"), ("export", "/", "--at", good), ("diff", "/vault", "--at", good),
            ("undo", "/vault", "--to", good, "--apply")]  # fmt: skip
    present = [("export", "/vault"), ("diff", "/vault", "/"), ("import", "/vault", "/copy"),
               ("import", "-", "--overwrite", "--delete")]  # fmt: skip
    for identity in (), ("--auth", "eve:guess"):
        for words in past + present:
            done = run(*words, *identity, stdin=b'{"path": "/vault"}')
            why = b"this is for operators" if words in past else b"permission denied"
            assert done.returncode > 0 and why in done.stderr.splitlines()[-1], words
            assert not done.stdout and b"classified" not in done.stderr
    assert dump_tree(owner) == before
    assert b"hides the hashes" in run("export", "/shown").stderr
    assert json.loads(run("export", "/shown", "--no-acls").stdout)["path"] == "/shown"
    assert fetch(server, "/commands/changes?path=/").status == 401
    wait_until(lambda: re.search("eve.*operation=export.*failure", server.output()), "the audit")

    for words in past:
        done = run(*words, "--auth", "ops:secret")
        assert b"classified" in done.stdout or b"Applied: 1 create, 1 delete" in done.stdout
    assert owner.children("/vault") == ["classified"]
    for query in "", "path=vault", "path=/&zxid=-1", "path=/&zxid=1&time=1":
        assert fetch(server, f"/commands/export?{query}", "digest ops:secret").status == 400


def test_a_terminal_gets_progress_and_completion_knows_the_nodes(cli, bob):
    bob.create("/shown")
    assert cli("complete", "paddock diff app.jsonl /sho") == "/shown\n"
    with Terminal(cli.command("import", "-"), cli.env) as terminal:
        terminal.type('{"path": "/shown"}\n')
        done = iter(range(10_000))

        def has_progress():
            terminal.type('{"path": "/shown/%d"}\n' % next(done))
            terminal.expect("}")
            return b" lines" in terminal.unread or b" lines" in terminal.expect("\n")

        wait_until(has_progress, "progress")
        terminal.child.send_signal(signal.SIGINT)
    assert bob.children("/shown") == []


def peak_rss_mib(cli, *words, output=os.devnull):
    with open(output, "wb") as out:
        report = cli.lab.root / "rss"
        command = ["time", "-f", "%M %e", "-o", report, *cli.command(*words)]
        subprocess.run(command, stdout=out, env={**os.environ, **cli.env}, check=True)
    kib, seconds = report.read_text().split()
    print(f"{' '.join(map(str, words))}: {int(kib) / 1024:.0f} MiB, {seconds} s")
    return int(kib) / 1024


@contextmanager
def growth_below(server, mib):
    process = Path(f"/proc/{server.alive().pid}")

    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])

    (process / "clear_refs").write_text("5")  # resets the peak
    before = peak_kib()
    yield
    print(f"the server grew by {(peak_kib() - before) / 1024:.0f} MiB")
    assert peak_kib() - before < mib * 1024


@pytest.mark.long
def test_a_million_nodes_take_bounded_memory(lab):
    server = lab.standalone(settings=SETTINGS)
    cli, source = Cli(lab, server.address), lab.root / "million.jsonl"
    exported = lab.root / "export.jsonl"
    with source.open("w") as out:
        out.write('{"path": "/m"}\n')
        out.writelines(f'{{"path": "/m/node-{i}", "data": "{i:0100}"}}\n' for i in range(10**6))
    client = server.connect()
    client.create("/m")
    empty = mark(client)
    assert peak_rss_mib(cli, "import", source) < 64
    full = mark(server.connect())
    with growth_below(server, 16):
        assert peak_rss_mib(cli, "export", "/m", output=exported) < 64
    assert peak_rss_mib(cli, "diff", exported, "--walk") < 64
    assert peak_rss_mib(cli, "changes", "/m") < 64
    assert peak_rss_mib(cli, "undo", "/m", "--to", empty, "--apply") < 64
    assert server.connect().children("/m") == []
    assert peak_rss_mib(cli, "export", "/m", "--at", full, "--config", server.config) < 64
    with growth_below(server, 16):
        assert peak_rss_mib(cli, "export", "/m", "--at", full) < 64
    assert peak_rss_mib(cli, "undo", "/m", "--to", full, "--apply") < 64
    assert peak_rss_mib(cli, "diff", exported) < 64
