"""The server as a process: its command line, its log and its service manager."""

import contextlib
import re
import resource
import signal
import socket
import subprocess

from harness import HOST, Err, binary, op, wait_until
from harness.process import PATIENCE_S

# In a user namespace that maps nobody, even root is bound by the files' modes.
UNPRIVILEGED = ("unshare", "--user")


def paddockd(*arguments):
    return subprocess.run([binary("paddockd"), *arguments], capture_output=True, text=True)


def take_port(port):
    with contextlib.suppress(OSError):
        return socket.create_server((HOST, port))


def test_help_version_and_wrong_arguments():
    assert paddockd("--help").stdout.startswith("Usage: paddockd FILE")
    assert re.fullmatch(r"paddockd \d+\.\d+\.\d+\n", paddockd("--version").stdout)
    for arguments in [], ["--frobnicate"], ["--check"]:
        run = paddockd(*arguments)
        assert (run.returncode, run.stdout) == (2, "") and "Usage:" in run.stderr


def test_check_reads_the_settings_and_touches_nothing(lab):
    server = lab.server(settings={"tickTime": 1234})
    server.write_config()
    run = paddockd("--check", server.config)
    assert run.returncode == 0 and "tickTime=1234\n" in run.stdout
    assert not server.log_dir.exists() and server.files("*") == []

    server.settings["tickTime"] = "soon"
    server.write_config()
    run = paddockd("--check", server.config)
    assert run.returncode == 2 and str(server.config) in run.stderr and "tickTime" in run.stderr


def test_flags_that_java_reads_by_itself_keep_protecting(lab):
    server = lab.server()
    server.env["JAVA_TOOL_OPTIONS"] = "-Dzookeeper.enforce.auth.enabled=true"
    server.env["JDK_JAVA_OPTIONS"] = '"-Dzookeeper.enforce.auth.schemes=digest"'
    assert server.start().connect().error(op.create("/a")) == Err.AUTH_REQUIRED


def test_prefer_ipv4_stack_keeps_the_port_off_ipv6(lab):
    server = lab.server(settings={"clientPortAddress": None})
    server.properties["java.net.preferIPv4Stack"] = True
    server.wrapper = ("unshare", "--map-root-user", "--net")
    server.launch()
    wait_until(lambda: "the client port is" in server.output(), "the port to open")
    assert f"the client port is 0.0.0.0:{server.port}" in server.output()


def test_check_and_the_start_say_what_going_back_will_need(lab):
    server = lab.standalone(settings={"jute.maxbuffer": 4194304})
    status, output = server.check()
    assert status == 0
    for text in output, server.output():
        assert "going back to it will need -Djute.maxbuffer=4194304" in text


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_whatever_stops_the_start_fails_check(lab):
    absent, closed, jaas = lab.root / "absent.pem", lab.root / "closed", lab.root / "jaas.conf"
    closed.mkdir(0o555)
    jaas.write_text("Server { com.example.OwnLoginModule required; };")
    secure = {"secureClientPort": lab.port(), "secureClientPortAddress": HOST}
    https = {"admin.enableServer": True, "admin.forceHttps": True}
    cases = [
        ({**secure, "ssl.keyStore.location": absent, "ssl.clientAuth": "none"}, "absent.pem"),
        ({**https, "ssl.quorum.keyStore.location": absent}, "absent.pem"),
        ({"java.security.auth.login.config": jaas}, "only DigestLoginModule"),
        ({"audit.enable": True, "paddock.audit.file": closed / "audit"}, "audit log"),
        ({"DigestAuthenticationProvider.digestAlg": "ROT13"}, "ROT13"),
        ({"dataLogDir": closed}, str(closed)),
        ({"dataDir": jaas}, "Not a directory"),
        ({"datadir.autocreate": False}, "does not exist"),
        ({"db.autocreate": False}, "holds no data"),
    ]
    for settings, cause in cases:
        server = lab.server(settings=settings)
        server.wrapper = UNPRIVILEGED
        server.write_config()
        before = contents(lab.root)
        status, output = server.check()
        assert status != 0 and cause in output, settings
        assert contents(lab.root) == before
        start_status, output = server.fail_to_start()
        assert start_status == status and cause in output


def test_check_loads_the_data_of_a_stopped_server(lab):
    server = lab.standalone()
    server.connect().create("/a")
    server.stop()
    before = contents(server.home)
    status, output = server.check()
    assert status == 0 and "loaded" in output and contents(server.home) == before

    server.files("snapshot.*")[-1].write_bytes(b"not a snapshot")
    before = contents(server.home)
    status, output = server.check()
    assert status != 0 and contents(server.home) == before
    start_status, start_output = server.fail_to_start()
    assert start_status == status and output.partition(" ERROR ")[2] in start_output


def test_check_fails_for_what_only_a_member_needs(lab):
    member = lab.ensemble(3, {"reconfigEnabled": True}, start=False).servers[0]
    member.wrapper = UNPRIVILEGED
    assert member.check()[0] == 0
    (member.data_dir / "paddock-membership").write_text("server.1=nonsense")
    status, output = member.check()
    member.wipe(member.data_dir)
    assert status == 2 and "paddock-membership:1: server.1: expected" in output

    # In a network of its own, the machine has no IPv6 address at all.
    member.wrapper = ("unshare", "--map-root-user", "--net")
    member.settings["clientPortAddress"] = None
    member.settings[f"server.{member.myid}"] = f"[::1]:{member.quorum_port}:{member.election_port}"
    status, output = member.check()
    assert status == 14 and "cannot listen on the election port" in output


def test_no_file_is_touched_while_another_server_has_the_client_port(lab):
    """A running ZooKeeper holds no lock, and the end of its log may look torn."""
    server = lab.standalone()
    server.connect().create("/a", b"last record")
    server.kill()
    log = server.files("log.*")[-1]
    log.write_bytes(log.read_bytes().partition(b"last record")[0])
    before = contents(server.data_dir), contents(server.log_dir)
    with wait_until(lambda: take_port(server.port), "the port to come free"):
        assert server.check()[0] == 0
        status, output = server.fail_to_start()
    assert status == 1 and "is another server running" in output
    assert (contents(server.data_dir), contents(server.log_dir)) == before


def test_a_run_under_a_service_manager(lab):
    server = lab.server()
    server.wrapper = ("prlimit", "--nofile=256:1000")
    server.env["NOTIFY_SOCKET"] = str(lab.root / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(server.env["NOTIFY_SOCKET"])
        manager.settimeout(PATIENCE_S)
        process = server.launch()
        assert manager.recv(100) == b"READY=1"
        server.connect().create("/ready")
        assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (1000, 1000)
        process.signal(signal.SIGHUP)
        assert (manager.recv(100), manager.recv(100)) == (b"RELOADING=1", b"READY=1")
        server.stop()
        assert manager.recv(100) == b"STOPPING=1"
    line = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (INFO |WARN ) .+\n"
    assert re.fullmatch(f"({line})+", server.output())


def test_a_snapshot_that_fails_is_skipped(lab):
    server = lab.standalone(settings={"snapCount": 10})
    client = server.connect()
    folder = server.data_dir / "version-2"
    folder.rename(server.data_dir / "away")
    client.run_all(op.create(f"/a{n}") for n in range(20))
    wait_until(lambda: "skipping a snapshot" in server.output(), "the failure to be logged")

    (server.data_dir / "away").rename(folder)
    client.run_all(op.create(f"/b{n}") for n in range(20))
    wait_until(lambda: len(server.files("snapshot.*")) > 1, "a later snapshot")
    server.restart()
    assert len(server.connect().children("/")) == 41
