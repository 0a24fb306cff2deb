"""paddock status, transfer-leader, reconfig, backup, restore and inspect."""

import base64
import gzip
import hashlib
import http.server
import json
import shutil
import threading
import zlib

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, Acl, Flag, Perm, assert_same_dump, dump_tree, op
from harness.certificates import Authority
from harness.cli import Cli
from harness.protocol import blob, i64
from harness.relay import Relay

ADMIN = {"admin.enableServer": True, "admin.rateLimiterIntervalInMS": 0}
ROOT = "root:s3cret"
ROOT_DIGEST = "root:" + base64.b64encode(hashlib.sha1(ROOT.encode()).digest()).decode()
SUPER = {"DigestAuthenticationProvider.superDigest": ROOT_DIGEST}


def roles(rows):
    return {row["id"]: row["role"] for row in rows}


@pytest.mark.sanitize
def test_status_finds_every_member_from_one(lab):
    ensemble = lab.ensemble(4, {"4lw.commands.whitelist": None}, observers=1)
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    cli = Cli(lab, follower.address)
    rows = cli.json("status")
    assert roles(rows) == {server.myid: server.mode() for server in ensemble.servers}
    assert [row["address"] for row in rows] == ensemble.hosts.split(",")
    assert all(row["connections"] > 0 and row["lag"] >= 0 and row["version"] for row in rows)
    assert f"Zxid: {rows[leader.myid - 1]['zxid']}\n" in leader.word("srvr")
    assert len(cli.json("status", "--server", f"{leader.address},localhost:{leader.port}")) == 4
    table = [line.split() for line in cli.lines("status")]
    assert table[0][:7] == "ID ADDRESS ROLE VERSION ZXID LAG CONNECTIONS".split()
    assert table[leader.myid][:3] == [str(leader.myid), leader.address, "leader"]

    ensemble.servers[3].kill()
    done = cli.run("status", "--json")
    assert (done.returncode, roles(json.loads(done.stdout))[4]) == (1, "unreachable")
    assert ensemble.servers[3].address in done.stderr.decode()


@pytest.mark.sanitize
def test_leadership_goes_to_the_member_named(lab):
    ensemble = lab.ensemble(4, {"tickTime": 4000}, observers=1)  # a hand-over has one tick
    writer = lab.writer(ensemble.servers)
    for asked, wanted in [(1, 1), (1, 2), (4, 3), (3, 1), (2, 1)]:
        cli = Cli(lab, ensemble.servers[asked - 1].address)
        assert cli("transfer-leader", wanted) == f"member {wanted} leads\n"
        assert ensemble.leader().myid == wanted
        writer.wait_progress(5)
    writer.verify(ensemble.servers)

    assert "observer" in cli.fails("transfer-leader", 4)
    assert "no member 9" in cli.fails("transfer-leader", 9)
    cli("--auth", ROOT, "acl", "/", "auth::cdrwa,world:anyone:cdrw")
    assert "ADMIN" in cli.fails("transfer-leader", 2)
    assert ensemble.leader().myid == 1
    cli("--auth", ROOT, "transfer-leader", 2)
    assert ensemble.leader().myid == 2


@pytest.mark.sanitize
def test_reconfig(lab):
    ensemble = lab.ensemble(3, {"reconfigEnabled": True, "standaloneEnabled": False, **SUPER})
    cli, spare = Cli(lab, ensemble.leader().address), ensemble.followers()[0]
    saved = cli("config")
    assert cli("config", "-c").split()[1] == ensemble.hosts
    assert "super user" in cli.fails("reconfig", "--remove", spare.myid)

    reconfig = ["--auth", ROOT, "reconfig"]
    assert "does not match" in cli.fails(*reconfig, "--remove", spare.myid, "-v", "abc")
    assert "server.ID=" in cli.fails(*reconfig, "--add", "nonsense")
    smaller = cli.json(*reconfig, "-remove", spare.myid)
    assert {member["id"] for member in smaller["members"]} == {1, 2, 3} - {spare.myid}

    line = f"server.{spare.myid}={spare.member_line('observer')}"
    assert line in cli.lines(*reconfig, "--add", line, "--if-version", smaller["version"])
    (lab.root / "members").write_text(f"\ufeff# saved\n{saved}".replace("\n", "\r\n"))
    assert cli.lines(*reconfig, "--file", "members")[:3] == saved.splitlines()[:3]


def fill(client):
    client.login("alice:s3cret")
    client.create("/private", b"\x00\xff\x1b", [Acl(Perm.ALL, "auth", "")])
    client.create("/null", None)
    client.create("/owned", flags=Flag.EPHEMERAL)
    client.run(op.create_container("/container"))
    client.run(op.multi(op.create("/bulk"), op.set_data("/null", None), op.check("/bulk")))
    client.run_all(op.create("/bulk/n", bytes(1000), flags=Flag.SEQUENTIAL) for _ in range(500))


def served_tree(server):
    return dump_tree(server.start().connect().login("alice:s3cret"))


def test_backup_under_writes_restores_to_the_source_at_that_zxid(lab):
    source = lab.standalone(settings=ADMIN)
    fill(source.connect())
    cli = Cli(lab, source.address, source.admin_port)
    writer = lab.writer([source])
    writer.wait_progress()
    backup = cli.json("backup", "saved")
    writer.wait_progress()
    writer.halt()
    source.stop()

    # The source as it was then: its own log, cut after that zxid.
    (log,) = source.files("log.*")
    records = cli.json_lines("inspect", log)[:-1]
    later = [r for r in records if int(r["zxid"], 16) > int(backup["zxid"], 16)]
    with log.open("r+b") as file:
        file.truncate(later[0]["offset"])
    for snapshot in source.files("snapshot.*")[1:]:
        snapshot.unlink()
    (source.data_dir / "version-2" / "paddock-watermark").unlink(missing_ok=True)
    history = cli.json("inspect", "--replay", "--verify", source.data_dir, source.log_dir)
    assert (history["zxid"], history["digest"]) == (backup["zxid"], backup["digest"])
    expected = served_tree(source)
    assert "/written/19" in expected

    for kind in (PADDOCK, ZOOKEEPER):
        copy = lab.server(kind)
        copy.write_config()
        done = cli.run("restore", "saved", "--config", copy.config)
        assert done.returncode == 0 and b"(100%)" in done.stderr
        assert len(copy.files("snapshot.*")) == 1 and not copy.files("log.*")
        assert_same_dump(served_tree(copy), expected)
        assert copy.connect(last_zxid=int(records[-1]["zxid"], 16)).create("/after")
        assert copy.metrics()["digest_mismatches_count"] == "0"
        # The first record opens a session, so its trailer is this server's own sum of the tree.
        first = cli.json_lines("inspect", copy.files("log.*")[0])[0]
        assert (first["type"], first["digest"]) == ("createSession", backup["digest"])


@pytest.mark.sanitize
def test_backup_authenticates_over_https(lab):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.quorum.", authority.issue("server", hosts=[HOST]))
    server = lab.standalone(settings={**ADMIN, "admin.forceHttps": True, **stores})
    server.connect().login(ROOT).run(op.set_acl("/", [Acl(Perm.ALL, "auth", "")]))
    cli = Cli(lab, server.address, Relay(lab, server.admin_port).port)  # as from another host
    backup = ["backup", "saved", "--ca", authority.pem]

    assert "permission denied" in cli.fails(*backup)
    assert "TLS" in cli.fails("backup", "saved", "--ca", Authority(lab.root, "Another").pem)
    assert "TLS" in cli.fails(*backup, "--admin", f"https://localhost:{server.admin_port}")
    cli(*backup, "--auth", ROOT)
    assert (lab.root / "saved").stat().st_mode & 0o777 == 0o600
    assert "--force" in cli.fails(*backup, "--auth", ROOT)
    cli(*backup, "--auth", ROOT, "--force")

    # On the host it needs no identity, but the server's certificate still counts.
    cli = Cli(lab, server.address, server.admin_port)
    assert "TLS" in cli.fails("backup", "other", "--ca", Authority(lab.root, "Third").pem)
    cli(*backup, "--force")


def test_backup_says_when_there_is_no_route(lab):
    server = lab.server(ZOOKEEPER, ADMIN)
    # Debian's jar does not name the one library that its admin server lacks.
    server.env["JAVA_TOOL_OPTIONS"] = "-Xbootclasspath/a:/usr/share/java/servlet-api.jar"
    server.start()
    assert "no snapshot route" in Cli(lab, admin_port=server.admin_port).fails("backup", "saved")
    assert "no admin server" in Cli(lab).fails("backup", "saved")
    assert not list(lab.root.glob("saved")) + list(lab.root.glob(".*"))


@pytest.fixture(scope="module")
def stopped(module_lab):
    server = module_lab.standalone(settings=ADMIN)
    fill(server.connect())
    Cli(module_lab, admin_port=server.admin_port)("backup", "saved")
    server.stop()
    return server


@pytest.fixture(scope="module")
def saved(module_lab, stopped):
    return module_lab.root / "saved"


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.sanitize
@pytest.mark.parametrize("fault", ["damaged", "broke off"])
def test_a_bad_download_never_replaces_a_backup(lab, saved, fault):
    content = saved.read_bytes()

    class Route(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/octet-stream")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(flipped(content, 9000) if fault == "damaged" else content[:9000])

    (lab.root / "saved").write_bytes(b"older")
    with http.server.HTTPServer((HOST, lab.port()), Route) as route:
        threading.Thread(target=route.handle_request, daemon=True).start()
        assert fault in Cli(lab, admin_port=route.server_port).fails("backup", "--force", "saved")
    assert [(path.name, path.read_bytes()) for path in lab.root.iterdir()] == [("saved", b"older")]


@pytest.mark.sanitize
def test_restore_never_overwrites_and_refuses_damage(lab, stopped, saved):
    cli = Cli(lab)
    before = {path: path.read_bytes() for path in stopped.files("*")}
    assert "not empty" in cli.fails("restore", saved, "--config", stopped.config)
    logs_only = ["--data-dir", "fresh", "--data-log-dir", stopped.log_dir]
    assert "not empty" in cli.fails("restore", saved, *logs_only)
    assert {path: path.read_bytes() for path in stopped.files("*")} == before

    (lab.root / "bad").write_bytes(flipped(saved.read_bytes(), 9000))
    assert "damaged" in cli.fails("restore", "bad", "--data-dir", "fresh")
    assert not (lab.root / "fresh").exists()

    (lab.root / "packed").write_bytes(gzip.compress(saved.read_bytes()))
    assert cli.json("restore", "packed", "--data-dir", "fresh")["file"].endswith(".gz")
    assert cli.json("inspect", "--replay", "--verify", "fresh")["nodes"] == 509


def test_restore_takes_a_fuzzy_snapshot_only_when_told(lab, saved):
    # Up to the digest, which the last zxid and two seals follow. Then another tree's digest.
    content = saved.read_bytes()[: -(8 + 13 + 8 + 13)] + i64(12345)
    (lab.root / "fuzzy").write_bytes(content + i64(zlib.adler32(content)) + blob("/"))
    restore = ["restore", "fuzzy", "--data-dir", "fresh"]
    assert "--allow-fuzzy" in Cli(lab).fails(*restore)
    assert Cli(lab).json(*restore, "--allow-fuzzy")["fuzzy"]


@pytest.mark.sanitize
def test_inspect_prints_logs_and_snapshots(lab, stopped, saved):
    cli = Cli(lab)
    *records, verdict = cli.json_lines("inspect", stopped.log_dir)
    assert (verdict["sound"], verdict["transactions"]) == (True, len(records))
    (multi,) = [record for record in records if record["type"] == "multi"]
    assert [part["path"] for part in multi["parts"]] == ["/bulk", "/null", "/bulk"]
    text = cli("inspect", stopped.log_dir)
    assert r'create "/private" data="\x00\xff\x1b" acl=digest:alice:' in text

    items = cli.json_lines("inspect", saved)
    nodes = {item["path"]: item for item in items if item["type"] == "node"}
    assert base64.b64decode(nodes["/private"]["data_base64"]) == b"\x00\xff\x1b"
    sessions = [item["id"] for item in items if item["type"] == "session"]
    assert nodes["/owned"]["stat"]["ephemeral_owner"] in sessions
    assert len(nodes) == items[-1]["nodes"]


@pytest.mark.sanitize
def test_inspect_names_the_first_damaged_byte(lab, stopped, saved):
    cli = Cli(lab)
    log = lab.root / "log.1"
    shutil.copy(stopped.files("log.*")[0], log)
    content = log.read_bytes()
    good, bad = cli.json_lines("inspect", log)[9:11]

    log.write_bytes(flipped(content, bad["offset"] + 30))
    errors = cli.fails("inspect", "--verify", log)
    assert f"at byte {bad['offset']}:" in errors and f"through zxid {good['zxid']}" in errors
    log.write_bytes(content[: bad["offset"] + 30])
    assert f"torn at byte {bad['offset']}:" in cli.fails("inspect", "--verify", log)
    log.write_bytes(flipped(content, 0))
    assert "at byte 0:" in cli.fails("inspect", log)

    (lab.root / "short").write_bytes(saved.read_bytes()[:9000])
    done = cli.run("--json", "inspect", "short", saved, "--verify")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, first["sound"], second["sound"]) == (1, False, True)
    assert 7000 < first["offset"] <= 9000
    assert "missing" in cli.fails("inspect", "missing")
