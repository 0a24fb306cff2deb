"""The HTTP server: commands, backup and restore, metrics, probes, TLS and its limits."""

import base64
import hashlib
import http.client
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from harness import HOST, OPEN, REPOSITORY, Acl, Flag, Perm, dump_tree, op, wait_until
from harness.certificates import Authority
from harness.process import PATIENCE_S
from harness.web import WITH_ADMIN, command, fetch, fetch_locally, samples

pytestmark = pytest.mark.sanitize

NOT_SERVING = "This ZooKeeper instance is not currently serving requests"
SUPER = "digest super:hush"
WITH_SUPER = {
    **WITH_ADMIN,
    "DigestAuthenticationProvider.superDigest":
        "super:" + base64.b64encode(hashlib.sha1(b"super:hush").digest()).decode(),
}  # fmt: skip
NO_RATE_LIMIT = {**WITH_SUPER, "admin.rateLimiterIntervalInMS": 0}
PROMETHEUS = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
PACKAGING = REPOSITORY / "tools/packaging"
ALIASES = {
    "configuration": "conf config", "connection_stat_reset": "crst", "connections": "cons",
    "dirs": "", "dump": "", "environment": "env envi", "get_trace_mask": "gtmk", "hash": "",
    "initial_configuration": "icfg", "is_read_only": "isro", "last_snapshot": "lsnp",
    "monitor": "mntr", "observer_connection_stat_reset": "orst", "observers": "obsr", "ruok": "",
    "server_stats": "srvr", "stat_reset": "srst", "stats": "stat", "system_properties": "sysp",
    "voting_view": "", "watch_summary": "wchs", "watches": "wchc", "watches_by_path": "wchp",
    "zabstate": "",
}  # fmt: skip


@pytest.fixture
def server(lab):
    return lab.standalone(settings=NO_RATE_LIMIT)


def dial(server):
    return socket.create_connection((HOST, server.admin_port), PATIENCE_S)


def read_to_end(link):
    try:
        return link.makefile("rb").read()
    except ConnectionResetError:
        return b""


def fill(client, megabytes):
    client.run_all(op.create(f"/big{i}", bytes([i]) * 1_000_000) for i in range(megabytes))


def test_every_command_answers_under_each_of_its_names_whatever_the_whitelist(lab):
    server = lab.standalone(settings={**WITH_SUPER, "4lw.commands.whitelist": "srvr"})
    index = fetch(server, "/commands").body.decode()
    for name, aliases in ALIASES.items():
        assert f'href="/commands/{name}"' in index
        for alias in (name, *aliases.split()):
            answer = command(server, alias, SUPER)
            assert (answer["command"], answer["error"]) == (name, None)
    assert command(server, "nope") == {"command": "nope", "error": "Unknown command: nope"}
    assert command(server, "leader")["error"] == "server is not initialized"
    assert fetch(server, "/commandsx").status == 404
    assert fetch(server, "/commands/ruok", body=b"").status == 405
    assert fetch(server, "/commands/restore", auth="ip").status == 405


def test_commands_show_true_figures(server, client):
    client.create("/é", flags=Flag.EPHEMERAL)
    zxid = client.get("/é", watch=True)[1].czxid
    sid = client.session_id

    stats = command(server, "stats")
    assert stats["node_count"] == 6
    assert stats["server_stats"]["last_processed_zxid"] == zxid
    assert stats["server_stats"]["server_state"] == "standalone"
    (seen,) = (c for c in command(server, "cons", SUPER)["connections"] if c["session_id"] == sid)
    assert seen["remote_socket_address"] == "%s:%d" % client.socket.getsockname()
    assert (seen["last_operation"], seen["packets_received"]) == ("GETD", 3)
    assert command(server, "wchc", SUPER)["session_id_to_watched_paths"] == {str(sid): ["/é"]}
    assert command(server, "wchp", SUPER)["path_to_session_ids"] == {"/é": [sid]}
    assert command(server, "wchs")["num_total_watches"] == 1
    dump = command(server, "dump", SUPER)
    assert dump["session_id_to_ephemeral_paths"] == {str(sid): ["/é"]}
    assert list(dump["expiry_time_to_session_ids"].values()) == [[sid]]
    conf = command(server, "conf")
    assert (conf["client_port"], conf["data_dir"]) == (server.port, f"{server.data_dir}/version-2")
    monitor = command(server, "monitor")
    assert set(monitor) == {*server.metrics(), "command", "error"}
    assert (monitor["znode_count"], monitor["ephemerals_count"]) == (6, 1)

    assert command(server, "stmk?traceMask=-7")["tracemask"] == -7
    assert command(server, "stmk?traceMask=1%ff")["error"].endswith("got 1\ufffd")
    assert server.word("gtmk") == "-7"


def test_secrets_are_not_shown_and_the_command_url_moves(lab):
    secret = {"DigestAuthenticationProvider.superDigest": "super:hush", "admin.commandURL": "/zk"}
    server = lab.standalone(settings={**WITH_ADMIN, **secret})
    for name in ("icfg", "sysp"):
        assert fetch(server, f"/zk/{name}").status == 401
        body = fetch_locally(server, f"/commands/{name}").body
        assert b"superDigest" in body and b"hush" not in body
    assert fetch(server, "/commands/ruok").status == 404


def test_an_ensemble_is_shown_and_readiness_follows_the_quorum(lab):
    ensemble = lab.ensemble(4, NO_RATE_LIMIT, observers=1)
    leader, (follower, other) = ensemble.leader(), ensemble.followers()
    for server in ensemble.servers:
        answer = command(server, "leader")
        assert (answer["is_leader"], answer["leader_id"]) == (server is leader, leader.myid)
        state = command(server, "zabstate")
        assert (state["zabstate"], state["voting"]) == ("broadcast", server.myid != 4)
        assert fetch(server, "/readyz").status == 200
    view = command(follower, "voting_view")["current_config"]
    assert sorted(view) == ["1", "2", "3"]
    assert view[str(leader.myid)]["client_address"] == leader.address
    assert [each["sid"] for each in command(leader, "observers")["observers"]] == [4]
    assert samples(leader)["synced_followers"] == 2

    snapshot = fetch(follower, "/commands/snapshot", auth="ip").body
    refusal = fetch(follower, "/commands/restore", auth=SUPER, body=snapshot)
    assert refusal.status == 409 and "paddock restore" in refusal.json()["error"]

    leader.kill()
    other.kill()
    wait_until(lambda: fetch(follower, "/readyz").status == 503, "readiness to end")
    assert fetch(follower, "/healthz").status == 200
    assert command(follower, "ruok")["error"] == NOT_SERVING
    assert fetch(follower, "/commands/snapshot", SUPER).status == 503
    assert command(follower, "envi")["error"] is None
    assert samples(follower)["paddock_serving"] == 0


def test_a_streamed_snapshot_restores_the_same_tree(lab, server, client):
    fill(client, 5)
    answer = fetch(server, "/commands/snapshot", auth="ip")
    assert int(answer.headers["last_zxid"], 16) == client.last_zxid

    other = lab.standalone(settings=NO_RATE_LIMIT)
    other.connect().create("/replaced")
    damaged = fetch(other, "/commands/restore", auth=SUPER, body=answer.body[:-100])
    assert damaged.status == 400 and damaged.json()["error"]
    assert other.connect().exists("/replaced")
    restored = fetch_locally(other, "/commands/restore", answer.body)
    assert restored.json() == {"last_zxid": client.last_zxid, "command": "restore", "error": None}
    other.restart()
    assert dump_tree(other.connect()) == dump_tree(client)
    assert any(b"/replaced" in log.read_bytes()
               for log in other.files("paddock-aside.1.replaced/log.*"))


def test_a_snapshot_can_stay_on_the_server_and_is_rate_limited(lab):
    server = lab.standalone(settings={**WITH_SUPER, "admin.restore.enabled": False})
    server.connect().create("/a")
    headers = fetch(server, "/commands/snapshot?streaming=false", auth="ip").headers
    newest = server.files("snapshot.*")[-1]
    assert newest.name == "snapshot." + headers["last_zxid"].removeprefix("0x")
    assert newest.stat().st_size == int(headers["snapshot_size"])
    assert command(server, "lsnp")["zxid"] == newest.suffix[1:]
    assert fetch(server, "/commands/snapshot", auth="ip").status == 429
    assert fetch(server, "/commands/restore", auth=SUPER, body=b"").status == 503


def test_snapshot_and_restore_refuse_bad_credentials(server, client):
    acl = [Acl(Perm.ALL, "auth", ""), Acl(Perm.ALL & ~Perm.ADMIN & ~Perm.READ, "ip", HOST)]
    client.login("ops:two words").run(op.set_acl("/", acl))
    refused = {None: 401, "digest": 401, "x509": 401, "Basic b3Bz": 401, "ip": 403,
               "digest ops:wrong": 403}  # fmt: skip
    for auth, status in refused.items():
        assert fetch(server, "/commands/snapshot", auth).status == status
        assert fetch(server, "/commands/restore", auth, b"x").status == status
    assert fetch(server, "/commands/snapshot", "digest ops:two words").status == 200
    assert "two words" not in server.output()

    with dial(server) as link:
        link.sendall(b"POST /commands/restore HTTP/1.1\r\nAuthorization: ip\r\n"
                     b"Content-Length: 1000000\r\n\r\n")  # fmt: skip
        assert read_to_end(link).startswith(b"HTTP/1.1 413")


def test_a_snapshot_needs_the_scheme_that_clients_need(lab):
    enforced = {"enforce.auth.enabled": True, "enforce.auth.schemes": "digest"}
    server = lab.standalone(settings={**WITH_ADMIN, **enforced})
    assert fetch(server, "/commands/snapshot", "ip").status == 401
    assert fetch(server, "/commands/snapshot", "digest a:b").status == 200


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_snapshot_is_whole_for_a_client_that_asks_for_keep_alive(server, version):
    whole = fetch(server, "/commands/snapshot", "ip").body
    with dial(server) as link:
        link.sendall(f"GET /commands/snapshot HTTP/{version}\r\nAuthorization: ip\r\n"
                     "Connection: keep-alive\r\n\r\n".encode())  # fmt: skip
        answer = http.client.HTTPResponse(link)
        answer.begin()
        assert (answer.status, answer.read()) == (200, whole)


def test_a_stalled_download_holds_up_nothing(server, client):
    fill(client, 30)

    def begin_download():
        link = dial(server)
        link.sendall(b"GET /commands/snapshot HTTP/1.1\r\nAuthorization: ip\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 200"
        return link

    with begin_download():
        client.set("/big0", b"still writable")
        assert fetch(server, "/healthz").status == fetch(server, "/metrics").status == 200
        assert "sent a snapshot" not in server.output()
    wait_until(lambda: "did not finish sending" in server.output(), "the download to be dropped")
    with begin_download():
        server.stop()


def test_promtool_accepts_the_metrics_on_both_ports(lab):
    port = lab.port()
    provider = {"metricsProvider.className": PROMETHEUS, "metricsProvider.httpHost": HOST,
                "metricsProvider.httpPort": port}  # fmt: skip
    server = lab.standalone(settings={**WITH_ADMIN, **provider})
    client = server.connect()
    client.create('/a"} 1\\<b>é', b"12345")
    client.get('/a"} 1\\<b>é')
    client.pipeline([op.exists(b"/\xff\n"), op.get_data(b"/\xff\n"), op.create(b"/\xfe\n")])

    for where in (server, port):
        text = fetch(where, "/metrics").body.decode()
        check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                               capture_output=True)  # fmt: skip
        advice = (check.stdout + check.stderr).splitlines()
        assert check.returncode == 3, advice  # only advice, and only on ZooKeeper's names
        assert [line for line in advice if not re.match(r"(?!paddock_)\w+ .*should", line)] == []
    assert fetch(port, "/commands/ruok").status == 404

    seen = samples(server)
    assert seen['read_per_namespace_count{key="a\\"} 1\\\\<b>é"}'] == 1
    assert (seen["znode_count"], seen["global_sessions"]) == (6, 1)
    assert seen["fsynctime_count"] >= 2 and seen['updatelatency{quantile="0.99"}'] > 0
    assert seen['paddock_reactor_cpu_seconds_total{reactor="2"}'] >= 0


def test_the_alert_rules_fire_and_use_metrics_that_exist(lab):
    rules = PACKAGING / "alerts.yml"
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", rules], check=True)
    cases = REPOSITORY / "tests/e2e/alert_cases.yml"
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    names = {name.partition("{")[0] for name in samples(lab.ensemble(3, WITH_ADMIN).leader())}
    used = set(re.findall(r'(\w+)\{job="paddock"', rules.read_text()))
    assert len(used) > 10 and used - names == {"up"}


@pytest.mark.parametrize("key", ["admin.forceHttps", "admin.portUnification"])
def test_https(lab, key):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.quorum.", authority.issue("server"))
    server = lab.standalone(settings={**NO_RATE_LIMIT, **stores, key: True})
    tls = authority.client_context()
    fill(server.connect(), 5)

    snapshot = fetch(server, "/commands/snapshot", "ip", tls=tls).body
    assert fetch(server, "/commands/restore", SUPER, snapshot, tls).json()["error"] is None
    with tls.wrap_socket(dial(server), server_hostname=HOST) as link:
        link.sendall(b"GET /commands/snapshot HTTP/1.0\r\nAuthorization: ip\r\n\r\n")
        assert len(read_to_end(link)) > 5_000_000
    if key == "admin.portUnification":
        assert fetch(server, "/healthz").status == 200
    else:
        with pytest.raises(ConnectionError):
            fetch(server, "/healthz")


def test_a_client_certificate_can_be_required_and_authorizes_a_snapshot(lab):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.quorum.", authority.issue("server"))
    required = {"admin.forceHttps": True, "admin.needClientAuth": True,
                "X509AuthenticationProvider.superUser": "CN=backup"}  # fmt: skip
    server = lab.standalone(settings={**WITH_ADMIN, **stores, **required})
    server.connect().run(op.set_acl("/", [OPEN[0]._replace(perms=Perm.WRITE)]))

    with pytest.raises((ssl.SSLError, ConnectionError)):
        fetch(server, "/healthz", tls=authority.client_context())
    for subject, status in (("other", 403), ("backup", 200)):
        tls = authority.client_context(authority.issue(subject))
        assert fetch(server, "/commands/snapshot", "x509", tls=tls).status == status


def test_requests_are_bounded_in_size_and_malformed_ones_are_refused(server):
    for request in (b"GET /" + b"a" * 20_000, b"nonsense\r\n\r\n", b"PUT / HTTP/1.1\r\n\r\n"):
        with dial(server) as link:
            link.sendall(request)
            assert re.match(rb"HTTP/1.1 (400|413|501)", link.recv(100))
    with closing(http.client.HTTPConnection(HOST, server.admin_port, PATIENCE_S)) as link:
        for method, body in (("HEAD", b""), ("GET", b"ok\n"), ("GET", b"ok\n")):
            link.request(method, "/healthz")
            assert link.getresponse().read() == body


def test_a_request_that_trickles_in_is_cut_off(lab):
    server = lab.standalone(settings={**WITH_ADMIN, "admin.idleTimeout": 1000})
    with dial(server) as link:
        link.sendall(b"GET /")
        wait_until(lambda: not trickle(link), "the server to close")


def trickle(link):
    try:
        return link.send(b"a")
    except ConnectionError:
        return 0


def test_silent_connections_do_not_lock_out_a_probe(lab):
    server = lab.standalone(settings={**WITH_ADMIN, "admin.idleTimeout": 600_000})
    with ExitStack() as links:
        server.pause()  # so that they arrive as one burst
        oldest, *_ = [links.enter_context(dial(server)) for _ in range(300)]
        server.resume()
        assert fetch(server, "/healthz").status == 200
        assert read_to_end(oldest) == b""
    # The table of descriptors never shrinks, so its size shows the most that were ever open.
    status = Path(f"/proc/{server.alive().pid}/status").read_text()
    assert int(re.search(r"FDSize:\s*(\d+)", status)[1]) <= 256


@pytest.mark.parametrize("first_bytes", [b"", b"\x16"], ids=["silent", "tls"])
def test_admin_connections_leave_the_log_its_descriptors(lab, first_bytes):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.quorum.", authority.issue("server"))
    server = lab.server(settings={**WITH_ADMIN, **stores, "admin.portUnification": True,
                                  "admin.idleTimeout": 600_000, "snapCount": 10})  # fmt: skip
    server.wrapper = ["prlimit", "--nofile=128"]
    client = server.start().connect()
    with ExitStack() as links:
        server.pause()  # so that they arrive as one burst
        for _ in range(200):
            links.enter_context(dial(server)).sendall(first_bytes)
        server.resume()
        assert fetch(server, "/healthz").status == 200
        for number in range(40):
            client.create(f"/n{number}")
        assert len(server.files("log.*")) > 1
        assert int(command(server, "mntr")["open_file_descriptor_count"]) < 112


def test_a_taken_port_stops_a_standalone_server_and_only_warns_a_member(lab):
    ensemble = lab.ensemble(3, WITH_ADMIN, start=False)
    member = ensemble.servers[0]
    alone = lab.server(settings={**WITH_ADMIN, "admin.serverPort": member.admin_port})
    with socket.create_server((HOST, member.admin_port)):
        status, output = alone.fail_to_start()
        assert status == 4 and str(member.admin_port) in output
        ensemble.start()
        assert "without the admin port" in member.output()
