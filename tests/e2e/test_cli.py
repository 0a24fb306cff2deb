"""The paddock command on nodes, against Paddock and against ZooKeeper."""

import base64
import itertools
import os
import re
import signal
import subprocess

import pytest

from harness import HOST, PADDOCK, REPOSITORY, ZOOKEEPER, Acl, Err, Flag, Perm, op, wait_until
from harness.certificates import Authority
from harness.cli import Cli
from harness.terminal import Terminal

USAGE = 2
EVERY_BYTE = bytes(range(256)) * 400
folder_numbers = itertools.count()


@pytest.fixture(
    scope="module", params=[pytest.param(PADDOCK, marks=pytest.mark.sanitize), ZOOKEEPER]
)
def server(module_lab, request):
    # Completion gives up after two seconds, which one slow sync could use up.
    settings = {"extendedTypesEnabled": True, "enforceQuota": True, "forceSync": "no"}
    return module_lab.standalone(request.param, settings)


@pytest.fixture
def top(client):
    return client.create(f"/test{next(folder_numbers)}")


@pytest.fixture
def cli(module_lab, server):
    return Cli(module_lab, server.address)


def plant(client, top):
    nodes = {"a": b"12345", "a/x": b"1", "a/y": b"", "a/y/deep": b"123", "b": b"12"}
    client.run_all(op.create(f"{top}/{path}", data) for path, data in nodes.items())


def test_create_get_set_stat_and_delete(cli, client, top):
    assert cli("create", f"{top}/a", "one") == f"{top}/a\n"
    assert cli("get", f"{top}/a") == "one"
    assert cli("set", "--if-version", 0, f"{top}/a", "--", "-two") == ""
    assert "version does not match" in cli.fails("set", "-v", 0, f"{top}/a", "three")

    data, stat = client.get(f"{top}/a")
    assert data == b"-two"
    assert f"mZxid = {stat.mzxid:#x}" in cli.lines("stat", f"{top}/a/")
    zxids = {name: hex(getattr(stat, name)) for name in ("czxid", "mzxid", "pzxid")}
    assert cli.json("get", f"{top}/a") == {
        "path": f"{top}/a",
        "data": "-two",
        "stat": {**stat._asdict(), **zxids, "ephemeral_owner": "0x0"},
    }
    assert "version does not match" in cli.fails("delete", "-v", 0, f"{top}/a")
    cli("delete", f"{top}/a")
    assert client.children(top) == []


def test_kinds_of_node(cli, client, top):
    assert cli("create", "-ps", f"{top}/p/q/job-") == f"{top}/p/q/job-0000000000\n"
    assert cli("create", "-s", f"{top}/p/q/") == f"{top}/p/q/0000000001\n"
    cli("create", "--container", f"{top}/container")
    cli("create", "--ttl", "1h", f"{top}/ttl")
    assert sorted(client.children(top)) == ["container", "p", "ttl"]
    assert "register" in cli.fails("create", "-e", f"{top}/e", status=USAGE)


def test_data_is_binary_safe(cli, client, top, tmp_path):
    (tmp_path / "blob").write_bytes(EVERY_BYTE)
    cli("create", f"{top}/file", "--file", tmp_path / "blob")
    cli("create", f"{top}/pipe", "-", stdin=EVERY_BYTE)
    cli("set", top, stdin=EVERY_BYTE)
    for path in (f"{top}/file", f"{top}/pipe", top):
        assert client.get(path)[0] == cli.run("get", path).stdout == EVERY_BYTE
    assert base64.b64decode(cli.json("get", top)["data_base64"]) == EVERY_BYTE
    assert cli.json("get", client.create(f"{top}/null", None))["data"] is None


def test_errors_name_the_path_and_change_nothing(cli, client, top):
    client.create(f"{top}/child")
    for words, cause in [
        (["get", f"{top}/none"], "no such node"),
        (["tree", f"{top}/none"], "no such node"),
        (["create", f"{top}/child"], "already exists"),
        (["create", f"{top}/none/x"], "parent does not exist"),
        (["delete", top], "has children"),
        (["delete", "-r", "/"], "cannot be deleted"),
    ]:
        done = cli.run(*words)
        assert (done.returncode, done.stdout) == (1, b"")
        assert re.match(f"paddock: {words[-1]}: .*{cause}", done.stderr.decode())
    assert "jute.maxbuffer" in cli.fails("set", top, stdin=bytes(2 << 20))
    assert "missing.txt" in cli.fails("set", top, "--file", "missing.txt")
    assert client.get(top)[0] == b"" and client.children(top) == ["child"]


def test_walks(cli, client, top):
    plant(client, top)
    assert cli.lines("ls", top) == cli.json("ls", top)["children"] == ["a", "b"]
    assert cli.lines("ls", "-R", f"{top}/a") == [f"{top}/a{p}" for p in ("", "/x", "/y", "/y/deep")]
    assert re.fullmatch(r"- +5 +2 \S+Z a", cli.lines("ls", "-l", top)[0])
    assert cli.lines("tree", top) == [
        top,
        "├── a  [5 B]",
        "│   ├── x  [1 B]",
        "│   └── y",
        "│       └── deep  [3 B]",
        "└── b  [2 B]",
    ]
    assert len(cli.json_lines("tree", "--depth", 1, top)) == 3
    assert [line.split() for line in cli.lines("du", top)] == [
        ["9", "4", f"{top}/a"],
        ["2", "1", f"{top}/b"],
        ["11", "6", top],
    ]
    assert cli("getAllChildrenNumber", top) == "5\n"


def test_large_subtree_is_counted_and_deleted(cli, client, top):
    paths = [f"{top}/{n}{below}" for n in range(600) for below in ("", "/a", "/a/b")]
    client.run_all(op.create(path, b"12") for path in paths)
    assert cli.json("du", "-d", 0, top) == {"path": top, "bytes": 3600, "nodes": 1801}
    cli("delete", "--recursive", top)
    assert client.exists(top) is None


def test_unreadable_node_is_reported_and_stops_a_recursive_delete(cli, client, top):
    plant(client, top)
    client.run(op.set_acl(f"{top}/a/y", [Acl(Perm.ADMIN, "world", "anyone")]))
    done = cli.run("ls", "-R", top)
    assert done.returncode == 1 and f"{top}/b" in done.stdout.decode()
    assert done.stderr.decode() == f"paddock: {top}/a/y: permission denied\n"
    rows = cli.run("ls", "-lR", f"{top}/a").stdout.decode().splitlines()
    assert rows[2].split() == ["-", "-", "-", "-", f"{top}/a/y"] and len(rows[2]) == len(rows[1])
    cli.fails("delete", "-r", top)
    assert client.run(op.get_all_children_number(top)) == 5


def test_chroot(cli, server, client, top):
    inside = ["--server", f"{server.address}{top}"]
    assert cli(*inside, "create", "/a", "1") == "/a\n"
    assert cli.lines("ls", "-R", *inside) == ["/", "/a"]
    assert client.get(f"{top}/a")[0] == b"1"
    cli(*inside, "quota", "-n", 9, "/a")
    assert cli.json("quota", f"{top}/a")["soft_nodes"] == 9


def test_acls_and_digest_identities(cli, client, top):
    plant(client, top)
    alice = ["--auth", "alice:s3cret"]
    assert "digest:alice" in cli.lines(*alice, "whoami")
    cli(*alice, "acl", "-R", f"{top}/a", "auth::cdrwa,ip:192.0.2.0/24:R")
    digest, address = cli.lines(*alice, "acl", f"{top}/a/y/deep")
    assert re.fullmatch(r"digest:alice:\S+=:cdrwa", digest) and address == "ip:192.0.2.0/24:r"
    assert "permission denied" in cli.fails("get", f"{top}/a/x")
    assert cli.run("get", f"{top}/a/x", env={"PADDOCK_AUTH": "alice:s3cret"}).stdout == b"1"

    cli("create", f"{top}/copy", "", digest)
    assert cli.json(*alice, "acl", f"{top}/copy")["acl"][0]["permissions"] == "cdrwa"
    assert "entry 2" in cli.fails("acl", top, "world:anyone:r,world:anyone:x", status=USAGE)
    assert "refused the ACL" in cli.fails("acl", top, "nonesuch:x:r")


def test_quota(cli, client, top):
    plant(client, top)
    assert "no quota" in cli.fails("quota", f"{top}/a")
    cli("quota", "--hard-nodes", 4, f"{top}/a")
    cli("setquota", "-b", 100, f"{top}/a")
    rows = [line.split() for line in cli.lines("quota", f"{top}/a")]
    assert rows[1:] == [["nodes", "4", "-", "4"], ["bytes", "9", "100", "-"]]
    assert "quota would be exceeded" in cli.fails("create", f"{top}/a/z")
    for nested in (top, f"{top}/a/y/deep"):
        assert f"{top}/a has one" in cli.fails("quota", "-n", 1, nested)

    cli("delquota", "-N", f"{top}/a")
    cli("create", f"{top}/a/z")
    cli("quota", "--delete", f"{top}/a")
    assert client.error(op.exists(f"/zookeeper/quota{top}")) == Err.NO_NODE


def test_watch(cli, client, top):
    watcher = cli.spawn("watch", "watch", "--recursive", "--count", 3, top)
    wait_until(lambda: "watching" in watcher.output(), "the watch")
    client.create(f"{top}/a")
    client.set(f"{top}/a", b"1")
    client.delete(f"{top}/a")
    assert watcher.wait() == 0
    events = watcher.output().splitlines()[1:]
    assert events == [f"{kind} {top}/a" for kind in ("created", "changed", "deleted")]


def test_a_terminal_gets_no_escapes_from_users(cli, client, top):
    client.create(f"{top}/a\u202eb", b"\x1b]0;title\x07\xc2\x9b\xff\r\ncaf\xc3\xa9")

    def shown(*words):
        with Terminal(cli.command(*words), cli.env) as terminal:
            return terminal.finish()[1].decode().replace("\r\n", "\n")

    assert shown("ls", top) == "a\\u{202e}b\n"
    assert shown("get", f"{top}/a\u202eb") == "\\x1b]0;title\\x07\\u{9b}\\xff\\x0d\ncafé\n"
    assert shown("ls", "--json", top).isascii()
    assert cli("ls", top) == "a\u202eb\n"
    assert "\x1b" not in cli.fails("get", "/\x1b[2J", status=USAGE)


def test_shell_script_with_zkcli_verbs(cli, client, top):
    script = f"""\ufeff# as an editor on Windows saves it
        create -e {top}/mine "two words"
        getEphemerals {top}
        get -w {top}/mine
        set {top}/mine changed
        addauth digest bob:s3cret
        setAcl {top}/mine auth::r
        redo 2
        addWatch -m PERSISTENT {top}
        create -s {top}/n 1 world:anyone:r
        removewatches {top}
        deleteall {top}/n0000000001
        sync {top}
        close
        connect
        ls {top}
        quit
        create {top}/never""".replace("\n", "\r\n")
    assert cli(stdin=script.encode()).splitlines() == [
        f"{top}/mine",
        f"{top}/mine",
        "two words",
        f"changed {top}/mine",
        "changed",
        f"{top}/n0000000001",
        f"children {top}",
    ]
    assert client.children(top) == []

    done = cli.run(stdin=f"addauth nonesuch x\nget 'open\nlock /a -- true\ncreate {top}/z".encode())
    assert (done.returncode, done.stdout.decode()) == (1, f"{top}/z\n")
    assert "authentication failed" in done.stderr.decode()


def test_shell_on_a_terminal(cli, server, client, top):
    client.create(f"{top}/two words", b"found it")
    client.create(f"{top}/twin")
    prompt = f"{server.address}> "
    with Terminal(cli.command(), cli.env) as shell:

        def enter(keys, answer):
            shell.expect(prompt)
            shell.type(keys)
            shell.expect(answer)

        enter(f"get {top}/t\t\t", "twin  two words")
        enter("o\t-w\n", "found it")
        shell.expect(prompt)
        client.set(f"{top}/two words", b"again")
        shell.expect(f"changed {top}/two words")
        enter(f"delete -r {top}\x03", "^C")
        enter("addauth digest bob:s3cret\n", "s3cret")
        enter(f"watch {top}\n", "watching")
        shell.type("\x03")
        enter("\x04", "\n")
        status, output = shell.finish()
        assert status == 0, output.decode()
    assert len(client.children(top)) == 2
    assert "s3cret" not in (cli.lab.root / ".paddock_history").read_text()

    with Terminal(cli.command(), cli.env) as shell:
        enter("\x10\x10\n", "again")


def test_bash_completion(cli, client, top):
    client.create(f"{top}/$(id) x")
    client.create(f"{top}/plain")
    client.create(f"{top}/plain/below", flags=Flag.EPHEMERAL)

    def offers(line):
        script = 'source "$0"; COMP_LINE=$2 COMP_POINT=${#2}; _paddock "$1" "${2##* }"'
        script += '; printf "%s\\n" "${COMPREPLY[@]}"'
        source = REPOSITORY / "tools/packaging/paddock.bash"
        command = ["bash", "-c", script, source, *cli.command(), f"paddock {line}"]
        output = subprocess.check_output(command, env={**os.environ, **cli.env}, text=True)
        return output.splitlines()

    assert offers("--json tr") == ["tree", "transfer-leader"]
    assert offers("delete --rec") == ["--recursive"]
    assert offers(f"get {top}/") == [f"{top}/\\$\\(id\\)\\ x", f"{top}/plain"]
    assert offers(f"get {top}/p") == [f"{top}/plain/"]


def test_misuse_is_explained_without_a_server(lab):
    cli = Cli(lab)
    for words, cause in [
        (["frobnicate"], "unknown command"),
        (["get"], "get takes PATH"),
        (["get", "relative"], "starts with /"),
        (["get", "/a//b"], "no empty"),
        (["tree", "--depth", "deep"], "whole number"),
        (["lock", "/a", "true"], "-- PROGRAM"),
        (["lock", "--timeout", "soon", "/a", "--", "true"], "duration"),
        (["--server", f"{HOST}:99999", "ls"], "HOST:PORT"),
        (["--auth", "s3cret", "ls"], "USER:PASSWORD"),
        (["ls", "--auht=me:s3cret"], "unknown option --auht"),
    ]:
        errors = cli.fails(*words, status=USAGE)
        assert cause in errors and "s3cret" not in errors
    assert f"{cli.env['PADDOCK_SERVER']}: Connection refused" in cli.fails("ls")


def test_every_command_and_option_is_documented(lab):
    cli = Cli(lab)
    page = (REPOSITORY / "docs/command-line.md").read_text()
    manual = (REPOSITORY / "tools/packaging/paddock.1").read_text().replace("\\-", "-")
    names = cli.lines("complete", "paddock ")
    assert "lock" in names and "Examples:" in cli("--help")
    for name in names:
        options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", cli(name, "--help"), re.MULTILINE)
        assert name in manual
        if name not in ("deleteall", "delquota"):
            assert [word for word in (name, *options) if word not in page] == []


@pytest.mark.sanitize
def test_watch_and_identity_outlast_a_restart(lab):
    server = lab.standalone()
    secret = [Acl(Perm.ALL, "auth", "")]
    server.connect().login("alice:s3cret").create("/secret", acl=secret)
    watcher = Cli(lab, server.address).spawn("watch", "--auth", "alice:s3cret", "watch", "/secret")
    wait_until(lambda: "watching" in watcher.output(), "the watch")
    with open(f"/proc/{watcher.pid}/cmdline") as arguments:
        assert "s3cret" not in arguments.read()

    server.restart()
    wait_until(lambda: "resumed /secret" in watcher.output(), "the session to resume")
    writer = server.connect().login("alice:s3cret")
    wait_until(lambda: writer.set("/secret", b"") and "changed" in watcher.output(), "an event")
    watcher.signal(signal.SIGTERM)
    assert watcher.wait() == 128 + signal.SIGTERM


@pytest.mark.sanitize
def test_tls(lab):
    authority, port = Authority(lab.root), lab.port()
    settings = {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "secureClientPort": port,
        "secureClientPortAddress": HOST,
        **authority.settings("ssl.", authority.issue("server", hosts=["localhost"])),
    }
    lab.standalone(settings=settings)
    cli = Cli(lab, f"localhost:{port}")
    identity = ["--cert", authority.issue("operator").pem]
    secure = ["--ca", authority.pem, *identity]
    assert "x509:CN=operator" in cli.lines(*secure, "whoami")
    cli(*secure, "create", "/big", "-", stdin=EVERY_BYTE)
    assert cli.run(*secure, "get", "/big").stdout == EVERY_BYTE
    assert cli.json(*secure, "status")[0]["role"] == "standalone"

    assert "TLS" in cli.fails("--ca", Authority(lab.root, "Another").pem, *identity, "ls")
    assert "cannot connect" in cli.fails("--connect-timeout", "300ms", "ls")


@pytest.mark.sanitize
def test_tls_checks_the_host_name(lab):
    authority, port = Authority(lab.root), lab.port()
    stores = authority.settings("ssl.", authority.issue("server", hosts=["other.invalid"]))
    secure = {"secureClientPort": port, "secureClientPortAddress": HOST, "ssl.clientAuth": "none"}
    lab.standalone(settings={**secure, **stores})
    cli = Cli(lab, f"{HOST}:{port}")
    assert "TLS" in cli.fails("--ca", authority.pem, "ls")
    assert cli.lines("--ca", authority.pem, "--any-host", "ls") == ["zookeeper"]
