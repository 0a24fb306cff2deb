"""Debian's ZooKeeper clients and tools, unchanged, against Paddock."""

import os
import re
import select
import subprocess
import threading
from pathlib import Path

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.security import make_digest_acl

from harness import REPOSITORY, wait_until
from harness.io_uring import has_io_uring
from harness.process import PATIENCE_S

SCRIPTS = Path("/usr/share/zookeeper/bin")
CLIENTS = Path(__file__).parent / "clients"
QUICK_JVM = {**os.environ, "CLIENT_JVMFLAGS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def run(command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300, **options
    )


def test_the_java_shell(lab):
    server = lab.standalone(settings={"extendedTypesEnabled": True, "enforceQuota": True})
    dialogue = [
        ("create /app hello", "Created /app"),
        ("create -s -e /app/n-", "Created /app/n-0000000000"),
        ("create -c /box", "Created /box"),
        ("create -t 600000 /ttl", "Created /ttl"),
        ("ls /app", "[n-0000000000]"),  # before any watch, whose event could split the line
        ("get -s -w /app", "numChildren = 1"),
        ("set /app world", "type:NodeDataChanged path:/app"),
        ("getEphemerals /app", "[/app/n-0000000000]"),
        ("set -v 7 /app x", "version No is not valid : /app"),
        ("addWatch -m PERSISTENT_RECURSIVE /box", ""),
        ("create /box/in", "type:NodeCreated path:/box/in"),
        ("setquota -N 2 /app", ""),
        ("listquota /app", "Output stat for /app count=2,bytes=5"),
        ("create /app/over", "Quota has exceeded : /app/over"),
        ("addauth digest ann:one", ""),
        ("whoami", "digest: ann"),
        ("setAcl /ttl auth::r", ""),
        ("getAcl /ttl", "'digest,'ann:x"),
        ("delete /app", "Node not empty: /app"),
        ("deleteall /box", "type:NodeDeleted path:/box"),
        ("sync /", "Sync is OK"),
        ("quit", ""),
    ]
    script = "".join(f"{line}\n" for line, _ in dialogue)
    output = run([SCRIPTS / "zkCli.sh", "-server", server.address], input=script, env=QUICK_JVM)
    assert [answer for _, answer in dialogue if answer not in output.stdout] == [], output.stdout
    client = server.connect()
    assert (client.get("/app")[0], client.children("/app")) == (b"world", [])


def test_the_c_shell(server, client):
    shell = subprocess.Popen(
        ["/usr/lib/zookeeper/bin/cli_mt", "-h", server.address],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    screen = Screen(shell.stdout.fileno())
    client.create("/seen", b"from-elsewhere")
    try:
        screen.wait_for("state = CONNECTED_STATE")
        for line, answer in [
            ("create /c", "name = /c"),
            ("create +e /c/mine", "name = /c/mine"),
            ("set /c from-c", "version=1"),
            ("get /seen", "from-elsewhere"),
            ("ls /c", "\tmine"),
            ("delete /c", "rc = -111"),
        ]:
            os.write(shell.stdin.fileno(), f"{line}\n".encode())
            screen.wait_for(answer)
        client.set("/seen", b"")
        screen.wait_for("Watcher CHANGED_EVENT")
        os.write(shell.stdin.fileno(), b"quit\n")
        wait_until(lambda: not client.exists("/c/mine"), "the session to close")
    finally:
        shell.kill()
        shell.communicate()
    assert client.get("/c")[0] == b"from-c"


class Screen:
    """What an interactive program has printed."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.text = ""

    def wait_for(self, pattern):
        def shown():
            if select.select([self.descriptor], [], [], 0.1)[0]:
                printed = os.read(self.descriptor, 65536).decode(errors="replace")
                print(printed, end="")
                self.text += printed
            return re.search(pattern, self.text)

        wait_until(shown, repr(pattern))


def test_kazoo_keeps_its_session_and_lock_through_a_restart(server):
    retry = {"max_tries": -1, "max_delay": 0.2}
    kazoo = KazooClient(server.address, timeout=60, connection_retry=retry)
    kazoo.start(PATIENCE_S)
    try:
        assert kazoo.server_version() == (3, 9, 5)
        kazoo.create("/private", acl=[make_digest_acl("ann", "one", all=True)])
        with pytest.raises(NoAuthError):
            kazoo.get("/private")
        kazoo.add_auth("digest", "ann:one")
        changed = threading.Event()
        kazoo.DataWatch("/setting", lambda data, _: changed.set() if data == b"new" else None)
        session = kazoo.client_id
        with kazoo.Lock("/lock", "holder"):
            server.restart()
            server.connect().create("/setting", b"new")
            assert changed.wait(PATIENCE_S)
            assert (kazoo.client_id, kazoo.Lock("/lock").contenders()) == (session, ["holder"])
        assert kazoo.get("/private")[0] == b""
    finally:
        kazoo.stop()
        kazoo.close()


def test_the_status_script_tells_each_role(ensemble):
    def status(server):
        # Debian's script takes its file relative to the packaged configuration folder.
        config = os.path.relpath(server.config, os.path.realpath("/etc/zookeeper/conf"))
        script = [SCRIPTS / "zkServer.sh", "status", config]
        return run(script, env=QUICK_JVM, cwd="/etc/zookeeper/conf")

    leader, followers = ensemble.leader(), ensemble.followers()
    assert status(leader).stdout.endswith("Mode: leader\n")
    assert status(followers[0]).stdout.endswith("Mode: follower\n")
    for server in followers:
        server.kill()
    wait_until(lambda: not leader.mode(), "the leader to give up")
    assert status(leader).returncode == 1


@pytest.mark.long
def test_zktop_shows_members_and_sessions(ensemble):
    client = ensemble.leader().connect()
    client.create("/a")
    wait_until(lambda: all("count: 6" in s.word("srvr") for s in ensemble.servers), "the node")
    terminal, inside = os.openpty()
    top = subprocess.Popen(
        ["zktop", "--servers", ensemble.hosts],
        stdin=inside,
        stdout=inside,
        stderr=inside,
        env={**os.environ, "TERM": "linux", "LINES": "30", "COLUMNS": "120"},
    )
    try:
        screen = Screen(terminal)
        screen.wait_for(f"nodecount:6 zxid:{client.last_zxid:#x}")
        for server in ensemble.servers:
            screen.wait_for(f"{server.port} {server.mode()[0].upper()}")
        screen.wait_for(f"{client.socket.getsockname()[1]} {ensemble.leader().myid - 1} 1")
    finally:
        top.kill()
        top.wait()
        os.close(terminal)
        os.close(inside)


@pytest.mark.long
def test_the_go_client(lab, ensemble):
    offline = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
    env = {**os.environ, **offline, "GOCACHE": str(lab.root / "go-cache")}
    result = run(["go", "run", CLIENTS / "session.go", ensemble.hosts], env=env)
    assert result.returncode == 0 and "all answers as expected" in result.stdout, result.stdout


@pytest.mark.long
def test_the_run_script_builds_and_serves(lab):
    server = lab.server()
    server.write_config()
    server.process = lab.spawn("run", [REPOSITORY / "tools" / "run", server.config])
    wait_until(server.mode, "the build and the start", 600)
    assert ("using epoll" in server.process.output()) != has_io_uring()
    assert server.connect().create("/a") == "/a"
    server.stop()
