"""The one rule of the admin port: nobody sees or does more than as a client, but operators."""

import fcntl
import os
import socket
import struct
from contextlib import ExitStack, contextmanager, suppress

import pytest
from harness import HOST, OPEN, Acl, Flag, Perm, op, wait_until
from harness.certificates import Authority
from harness.cli import Cli
from harness.process import PATIENCE_S
from harness.relay import Relay
from harness.web import WITH_ADMIN, command, fetch, fetch_locally, operator_socket

pytestmark = pytest.mark.sanitize
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it acts as a second user")

SETTINGS = {**WITH_ADMIN, "admin.rateLimiterIntervalInMS": 0, "4lw.commands.whitelist": "srvr"}
PROMETHEUS = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
SNAPSHOT, RESTORE = "/commands/snapshot", "/commands/restore"
OWN = [Acl(Perm.ALL, "auth", "")]
OPS = "digest ops:secret"
CLIENT_HOST = "127.0.0.77"
NOBODY = 65534


@contextmanager
def as_nobody():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def address_off_loopback():
    """One of this host's own, so that what is sent from it stays on the host."""
    get_interface_address = 0x8915
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                entry = fcntl.ioctl(probe, get_interface_address, struct.pack("40s", name.encode()))
                if entry[20] != 127:
                    return socket.inet_ntoa(entry[20:24])
    return pytest.skip("this host has only loopback addresses")


def start_unseen(server):
    """For a server whose client port the harness cannot ask."""
    server.launch()
    wait_until(lambda: "the admin port is" in server.output(), "the admin port")


def wait_ready(server, **how):
    wait_until(lambda: fetch(server, "/readyz", **how).status == 200, "readiness")


def test_no_route_shows_or_changes_a_protected_tree_for_a_stranger(lab):
    metrics_port = lab.port()
    server = lab.standalone(settings={
        **SETTINGS, "maxClientCnxns": 10, "superUser": "classified-admin",
        "metricsProvider.className": PROMETHEUS, "metricsProvider.httpHost": HOST,
        "metricsProvider.httpPort": metrics_port,
    })  # fmt: skip
    empty = fetch(server, SNAPSHOT, "ip").body
    # Enough from one address for the doctor to name it.
    clients = [server.dial(source=CLIENT_HOST) for _ in range(9)]
    for client in clients:
        client.handshake()
    owner = clients[0].login("ops:secret")
    owner.create("/classified", b"classified" * 30_000, OWN)
    owner.create("/classified/lock", acl=OWN, flags=Flag.EPHEMERAL)
    owner.create("/open")
    owner.run(op.set_acl("/", [*OWN, Acl(Perm.ADMIN, "world", "anyone")]))
    for path in ("/classified/lock", "/classified/absent", "/open"):
        owner.exists(path, watch=True)
    secrets = [b"classified", CLIENT_HOST.encode(), str(server.data_dir).encode()]
    secrets += [form % c.session_id for c in clients for form in (b"%d", b"%x")]

    def state():
        stats = command(server, "stats", OPS)
        return (
            command(server, "gtmk"),
            stats["server_stats"]["last_processed_zxid"],
            sorted(each["packets_received"] for each in stats["connections"]),
            stats["server_stats"]["packets_received"],
        )

    def leaks(port, route, auth, body=None):
        answer = fetch(port, route + "?path=/classified&traceMask=1", auth, body)
        assert answer.status != 404, route
        return {secret for secret in secrets if secret in answer.body}

    routes = fetch(server, "/routes").body.decode().split()
    assert {"/", "/metrics", "/dashboard/node", SNAPSHOT, RESTORE} < set(routes)
    before = state()
    for auth in (None, "ip", "x509", "digest ops:wrong"):
        assert not leaks(metrics_port, "/metrics", auth)
        for route in routes:
            assert not leaks(server, route, auth), route
            assert not leaks(server, route, auth, empty), route
    assert state() == before
    assert fetch(server, "/words/dump", OPS).status == 404

    # The same walk finds each secret for an operator, so the one above could have.
    shown = {route: leaks(server, route, OPS) for route in routes}
    assert set().union(*shown.values()) >= {*secrets[:3], *secrets[3::2]}
    for route in ("/metrics", "/dashboard/insights", "/commands/monitor", "/commands/watches"):
        assert b"classified" in shown[route]
    assert CLIENT_HOST.encode() in shown["/dashboard/insights"]


def test_lists_show_a_stranger_what_a_client_could_find_and_say_so(lab):
    server = lab.standalone(settings={**SETTINGS, "4lw.commands.whitelist": "envi"})
    owner = server.connect().login("ops:secret")
    owner.create("/closed", acl=OWN)
    for path in ("/closed/open", "/open"):
        owner.create(path, flags=Flag.EPHEMERAL)
        owner.get(path, watch=True)

    for name, field, shown in (
        ("dump", "session_id_to_ephemeral_paths", {str(owner.session_id): ["/open"]}),
        ("dump", "expiry_time_to_session_ids", {}),
        ("watches", "session_id_to_watched_paths", {"0": ["/open"]}),
        ("watches_by_path", "path_to_session_ids", {"/open": [0]}),
        ("stats", "connections", []),
        ("monitor", "ephemerals_count", 2),
    ):
        answer = command(server, name)
        assert (answer[field], answer["error"]) == (shown, None) and answer["left_out"]
        assert "left_out" not in fetch_locally(server, f"/commands/{name}").json()
    metrics = fetch(server, "/metrics").body
    assert b'key="open"' in metrics and b'"closed"' not in metrics
    assert b"left out" in metrics
    statuses = [fetch(server, f"/commands/{name}", "ip").status for name in ("cons", "srst", "env")]
    assert statuses == [403, 403, 200]


def test_an_operator_is_named_by_the_root_acl_and_a_reader_of_all_may_back_up(lab):
    server = lab.standalone(settings=SETTINGS)
    owner = server.connect().login("ops:secret")

    def statuses(auth, **how):
        """An operator's restore gets as far as finding that the body is no snapshot."""
        return (
            fetch(server, SNAPSHOT, auth, **how).status,
            fetch(server, RESTORE, auth, b"x", **how).status,
        )

    assert statuses("ip") == (200, 403)
    assert statuses(None) == (401, 401)
    owner.create("/a")
    owner.create("/a/b", acl=[*OWN, Acl(Perm.READ, "ip", CLIENT_HOST)])
    assert statuses("ip") == (403, 403)
    assert fetch(server, SNAPSHOT + "?streaming=false", "ip").status == 403
    assert statuses("ip", source=CLIENT_HOST) == statuses(OPS) == (200, 403)

    for scheme, name, auth, expected in (
        ("ip", "0.0.0.0/0", "ip", (403, 403)),
        ("ip", HOST, "ip", (200, 400)),
        ("ip", HOST, None, (401, 401)),
        ("auth", "", OPS, (200, 400)),
    ):
        owner.run(op.set_acl("/", [*OPEN, Acl(Perm.ADMIN, scheme, name)]))
        assert statuses(auth) == expected, (name, auth)


def test_the_trees_digests_follow_the_whitelist_of_words(lab):
    """Two digests give the checksum of what changed between them, which confirms a guess."""
    server = lab.standalone(settings=SETTINGS)
    client = server.connect().login("ops:secret")
    client.create("/pin", acl=OWN)
    client.run_all(op.set_data("/pin", b"%d" % n) for n in range(128))
    assert fetch(server, "/commands/hash").status == 401
    assert fetch(server, "/commands/hash", "ip").status == 403
    assert fetch_locally(server, "/commands/hash").json()["digests"]
    server.settings["4lw.commands.whitelist"] = "srvr,hash"
    server.restart()
    assert fetch(server, "/commands/hash").status == 200


def test_a_reader_does_not_use_up_the_operators_turn(lab):
    server = lab.standalone(settings=WITH_ADMIN)
    assert [fetch(server, SNAPSHOT, "ip").status for _ in range(2)] == [200, 429]
    assert [fetch_locally(server, SNAPSHOT).status for _ in range(2)] == [200, 429]


def test_a_caller_who_cannot_reach_the_client_port_reads_nothing(lab):
    source = address_off_loopback()
    server = lab.server(settings={**SETTINGS, "clientPortAddress": CLIENT_HOST})
    start_unseen(server)
    wait_ready(server)
    assert fetch(server, SNAPSHOT, "ip").status == 200
    assert fetch(server, SNAPSHOT, "ip", source=source).status == 403
    assert fetch(server, "/dashboard/node?path=/", source=source).status == 403


def test_a_tls_only_client_port_asks_the_same_certificate_of_a_caller(lab):
    members, clients = Authority(lab.root), Authority(lab.root, "Clients")
    trusted = lab.root / "both.pem"
    trusted.write_bytes(members.pem.read_bytes() + clients.pem.read_bytes())
    server = lab.server(settings={
        **SETTINGS, **members.settings("ssl.quorum.", members.issue("server")),
        **clients.settings("ssl.", clients.issue("server")),
        "ssl.quorum.trustStore.location": trusted, "admin.portUnification": True,
        "admin.needClientAuth": True, "X509AuthenticationProvider.superUser": "CN=ops",
    })  # fmt: skip
    server.settings.update(clientPort=None, clientPortAddress=None,
                           secureClientPort=server.port, secureClientPortAddress=HOST)  # fmt: skip
    start_unseen(server)
    wait_ready(server)

    assert fetch(server, SNAPSHOT, "ip").status == 403
    for authority, name, auth, status in (
        (members, "reader", "ip", 403),
        (members, "ops", "x509", 401),
        (clients, "reader", "ip", 200),
        (clients, "ops", "x509", 200),
    ):
        tls = members.client_context(authority.issue(name))
        assert fetch(server, SNAPSHOT, auth, tls=tls).status == status, name


def test_enforced_authentication_hides_the_lists_of_an_open_tree(lab):
    enforced = {"enforce.auth.enabled": True, "enforce.auth.schemes": "digest"}
    server = lab.standalone(settings={**SETTINGS, **enforced})
    server.connect().login("a:b").create("/open", flags=Flag.EPHEMERAL)
    for route in ("/commands/dump", "/metrics"):
        assert b'open"' not in fetch(server, route, "ip").body
        assert b'open"' in fetch(server, route, "digest a:b").body


def test_the_tool_needs_no_settings_on_the_host(lab):
    server = lab.server(settings={
        **SETTINGS, "clientPortAddress": CLIENT_HOST, "admin.commandURL": "/elsewhere"
    })  # fmt: skip
    start_unseen(server)
    wait_ready(server)
    cli = Cli(lab, f"{CLIENT_HOST}:{server.port}")
    cli.env["PADDOCK_ADMIN"] = ""
    cli("--auth", "ops:secret", "create", "--acl", "auth::cdrwa", "/closed", "classified")

    # Held, so that the tool's guess at an admin port could reach nothing else.
    with socket.create_server((CLIENT_HOST, 8080)):
        cli("backup", "saved")
    assert b"classified" in (lab.root / "saved").read_bytes()
    report = cli.run("doctor", "--no-walk").stdout
    assert b"Not checked: the nodes" in report and b"whitelist" not in report


def test_status_is_answered_on_the_host_when_the_client_port_is_full(lab):
    server = lab.standalone(settings={**SETTINGS, "maxCnxns": 1})
    server.connect()
    assert "standalone" in Cli(lab, server.address)("status")


def test_the_socket_is_found_from_a_client_port_that_has_moved(lab):
    ensemble = lab.ensemble(3, {**SETTINGS, "reconfigEnabled": True, "skipACL": "yes"})
    leader, mover = ensemble.leader(), ensemble.followers()[0]
    mover.port = lab.port()
    mover.address = f"{HOST}:{mover.port}"
    leader.connect().run(op.reconfig(joining=f"server.{mover.myid}={mover.member_line()}"))
    wait_until(lambda: "the client port has moved" in mover.output(), "the move")
    mover.wait_serving()
    report = Cli(lab, mover.address).run("doctor", "--no-walk").stdout
    assert b"Not checked: the nodes" in report and b"whitelist" not in report


@needs_root
def test_another_user_is_turned_away_from_the_socket(lab):
    server = lab.standalone(settings=SETTINGS)
    name = operator_socket(server)
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(PATIENCE_S)
        link.bind(f"\0{lab.root}".ljust(108, "x")[:108])  # the longest name that a peer can have
        with as_nobody():
            link.connect(name)
        with suppress(ConnectionError):
            link.sendall(b"GET /commands/connections HTTP/1.0\r\n\r\n")
            assert link.recv(100) == b""
    assert fetch_locally(server, "/commands/connections").status == 200


@needs_root
def test_the_tool_sends_nothing_to_a_socket_of_another_user(lab):
    with ExitStack() as sockets:
        port = lab.port()
        listener = sockets.enter_context(socket.create_server((HOST, port)))
        squatter = sockets.enter_context(socket.socket(socket.AF_UNIX))
        squatter.settimeout(PATIENCE_S)
        squatter.bind(f"\0paddock/{os.fstat(listener.fileno()).st_ino}/0/0/0")
        with as_nobody():
            squatter.listen()
        words = ("--auth", "ops:secret", "backup", "saved", "--timeout", "1s")
        assert f"{port}" in Cli(lab, admin_port=port).fails(*words)
        assert sockets.enter_context(squatter.accept()[0]).recv(100) == b""


def test_from_elsewhere_the_tool_must_name_an_operator(lab):
    server = lab.standalone(settings=SETTINGS)
    server.connect().login("ops:secret").run(op.set_acl("/", OWN))
    cli = Cli(lab, admin_port=Relay(lab, server.admin_port).port)
    assert "on the server's host" in cli.fails("backup", "saved")
    cli("backup", "saved", "--auth", "ops:secret")
