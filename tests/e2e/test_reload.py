"""SIGHUP, and the signals that a server ignores."""

import os
import re
import shlex
import signal
import subprocess

import pytest
from cryptography import x509
from harness import HOST, REPOSITORY, Closed, Err, op, wait_until
from harness.certificates import Authority
from harness.web import WITH_ADMIN

pytestmark = pytest.mark.sanitize

GREEDY = "127.0.0.77"


def reload(server, **changes):
    """Returns what the server logs for it."""
    server.settings.update(changes)
    server.write_config()
    before = len(server.output())
    server.alive().signal(signal.SIGHUP)

    def outcome():
        said = server.output()[before:]
        return said if "reloaded the settings" in said or "the reload failed" in said else None

    return wait_until(outcome, "the end of the reload")


def figure(server, name):
    return float(server.metrics()[name])


def test_limits_change_and_the_rest_is_named_for_a_restart(lab):
    server = lab.standalone(settings={"4lw.commands.whitelist": "mntr"})
    first = server.dial(source=GREEDY).handshake()
    assert "changed: nothing" in reload(server)

    changes = {"maxClientCnxns": 1, "4lw.commands.whitelist": "*", "tickTime": 600}
    said = reload(server, superUser="al", **changes)
    assert "changed: maxClientCnxns, 4lw.commands.whitelist\n" in said
    assert "need a restart: tickTime, minSessionTimeout, the providers, super users" in said
    with pytest.raises(Closed):
        server.dial(source=GREEDY).handshake()
    assert "tickTime=500\nmaxClientCnxns=1\n" in server.word("conf")

    said = reload(server, maxClientCnxns=0, globalOutstandingLimit=1)
    assert "need a restart: tickTime" in said
    assert server.dial(source=GREEDY).handshake().session_id
    first.run_all(op.create(f"/{n}") for n in range(20))

    throttle = {"connection_throttle_tokens": 1, "connection_throttle_fill_time": 3_600_000}
    reload(server, **throttle)
    server.connect()
    reload(server, **{"paddock.connectionsPerSecondPerAddress": 5})
    with pytest.raises(Closed):
        server.connect()
    for _ in range(12):
        server.dial(source=GREEDY)
    wait_until(lambda: figure(server, "paddock_connections_delayed_total") > 0, "one to wait")
    server.stop()


def test_a_rate_limit_reaches_an_open_connection_and_lets_it_go_again(lab):
    limit = "paddock.requestsPerSecondPerAddress"
    server = lab.standalone()
    client = server.dial(source=GREEDY).handshake(timeout_ms=120_000)
    reload(server, **{limit: 1})
    client.send(*[op.exists("/")] * 5000)
    wait_until(lambda: figure(server, "paddock_rate_limited_connections") == 1, "it to wait")
    assert figure(server, "paddock_address_request_rate_limit") == 1
    reload(server, **{limit: None})
    assert {client.receive().err for _ in range(5000)} == {Err.OK}
    server.stop()


def test_a_bad_file_changes_nothing_but_the_audit_file_is_reopened(lab):
    audit = lab.root / "audit.log"
    server = lab.standalone(
        settings={"maxCnxns": 50, "audit.enable": True, "paddock.audit.file": audit}
    )
    wait_until(lambda: "serverStart" in audit.read_text(), "the first line")
    audit.rename(lab.root / "audit.log.1")
    said = reload(server, maxCnxns=60, tickTime="soon")
    assert "has changed nothing" in said and "tickTime: 'soon' is not" in said
    wait_until(audit.exists, "a new audit file")

    said = reload(server, maxCnxns="6O", tickTime=500, maxClientCnxns=9)
    assert "has changed nothing" in said and "maxCnxns: '6O' is not" in said
    server.config.unlink()
    assert f"cannot read {server.config}" in reload(server)
    assert figure(server, "paddock_max_connections") == 50
    assert "maxClientCnxns=0\n" in server.word("conf")

    assert "maxCnxns" in reload(server, maxCnxns=60, **{"paddock.logLevel": "warn"})
    assert figure(server, "paddock_max_connections") == 60
    server.stop()
    assert "stopping on" not in server.output()


def test_certificates_change_on_every_port_together_or_not_at_all(lab):
    authority, secure_port, metrics_port = Authority(lab.root), lab.port(), lab.port()
    prefixes = "ssl.", "ssl.quorum.", "metricsProvider.ssl."
    old = authority.issue("old")
    settings = {
        **WITH_ADMIN, "admin.forceHttps": True,
        "secureClientPort": secure_port, "secureClientPortAddress": HOST,
        "metricsProvider.className":
            "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider",
        "metricsProvider.httpHost": HOST, "metricsProvider.httpsPort": metrics_port,
    }  # fmt: skip
    for prefix in prefixes:
        settings.update(authority.settings(prefix, old))
    server = lab.standalone(settings=settings)
    user = authority.client_context(authority.issue("user"))

    def served():
        ports = secure_port, server.admin_port, metrics_port
        shown = (server.dial(port=port, tls=user).socket.getpeercert(True) for port in ports)
        return set(map(x509.load_der_x509_certificate, shown))

    client = server.dial(port=secure_port, tls=user).handshake()
    renewed = authority.issue("renewed")
    renewed.pem.replace(old.pem)
    assert "and the certificates" in reload(server)
    assert served() == {renewed.certificate}

    moved, late = authority.issue("moved"), authority.issue("late", days_left=-1)
    locations = {f"{prefix}keyStore.location": moved.pem for prefix in prefixes}
    said = reload(server, maxCnxns=50, **{**locations, "ssl.quorum.keyStore.location": late.pem})
    assert f"changed nothing: key store {late.pem}: the certificate of CN=late expired" in said
    assert served() == {renewed.certificate} and figure(server, "paddock_max_connections") == 0

    reload(server, **locations)
    assert served() == {moved.certificate}
    assert client.create("/kept") == "/kept"
    server.stop()


def test_a_member_tells_its_own_edits_from_the_operators(lab):
    member = lab.ensemble(1, {"standaloneEnabled": False, "reconfigEnabled": True}).servers[0]
    wait_until(lambda: "dynamicConfigFile" in member.config.read_text(), "zoo.cfg to be split")
    said = reload(member)
    assert "changed: nothing" in said and "restart" not in said
    added = f"{HOST}:{lab.port()}:{lab.port()}"
    assert "need a restart: the server lines\n" in reload(member, **{"server.9": added})


def test_the_units_reload_command_reloads(lab):
    unit = (REPOSITORY / "tools/packaging/paddock.service.in").read_text()
    (command,) = re.findall(r"^ExecReload=(.*)", unit, re.MULTILINE)
    server = lab.standalone()
    env = {"MAINPID": str(server.alive().pid)}
    subprocess.run(shlex.split(command.replace("$$", "$")), env=env, check=True)
    wait_until(lambda: "reloaded the settings" in server.output(), "the reload")


def test_no_signal_ends_it_unasked_even_during_the_start(lab):
    server = lab.server()
    server.write_config()
    text = server.config.read_text()
    server.config.unlink()
    os.mkfifo(server.config)
    process = server.launch()
    ignored = signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGALRM, signal.SIGRTMIN
    # This opens once the server is reading its settings.
    with server.config.open("w") as pipe:
        for number in signal.SIGHUP, *ignored:
            process.signal(number)
        server.config.unlink()
        server.config.write_text(text)
        pipe.write(text)
    server.wait_serving()
    wait_until(lambda: server.output().count("ignoring signal") == len(ignored), "a line for each")
    assert "reloaded the settings" in server.output()
    server.stop()
