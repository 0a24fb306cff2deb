"""One Paddock or ZooKeeper server with its own folders, through any number of restarts."""

import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .client import Client, PingingClient
from .process import HOST, PATIENCE_S, Process, binary, java, wait_until

PADDOCK = "paddock"
ZOOKEEPER = "zookeeper"
JARS = Path("/usr/share/java")
ZOOKEEPER_CLASSPATH = os.environ.get("ZOOKEEPER_CLASSPATH") or ":".join(
    f"{JARS}/{name}.jar" for name in ("zookeeper", "slf4j-simple", "snappy-java", "netty-codec")
)
HANDSHAKE_S = 20

Settings = Mapping[str, object]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Server:
    """`settings` (zoo.cfg; None drops a key) and `properties` (-D flags) apply at the next start.

    zoo.cfg is written again only when `settings` has changed, so a server's own edits last.
    """

    def __init__(self, kind: str, myid: int, home: Path, new_port: Callable[[], int]) -> None:
        self.kind = kind
        self.myid = myid
        self.host = HOST  # where clients reach it
        self.home = home
        self.config = home / "zoo.cfg"
        self.log = home / "server.log"
        self.data_dir = home / "data"
        self.log_dir = home / "txnlog"
        self.port, self.quorum_port, self.election_port, self.admin_port = (
            new_port() for _ in range(4)
        )
        self.address = f"{HOST}:{self.port}"
        self.settings: dict[str, object] = {
            "dataDir": self.data_dir,
            "dataLogDir": self.log_dir,
            "clientPort": self.port,
            "clientPortAddress": HOST,
            "tickTime": 500,
            "initLimit": 60,
            "syncLimit": 10,
            "maxSessionTimeout": 120_000,
            "maxClientCnxns": 0,
            "preAllocSize": 1024,
            "4lw.commands.whitelist": "*",
            "admin.enableServer": False,
            "admin.serverAddress": HOST,
            "admin.serverPort": self.admin_port,
            "paddock.reactors": 3,
            # A busy test machine stalls for longer than the default.
            "paddock.electionTimeoutMs": 3000,
        }
        self.properties: dict[str, object] = {}
        self.env: dict[str, str] = {}
        self.paddockd = binary("paddockd")
        self.wrapper: Sequence[str] = ()  # such as ("prlimit", "--nofile=64")
        self.process: Process | None = None
        self.paused = False
        self.clients: list[Client] = []
        self._written: Settings | None = None
        self.data_dir.mkdir(parents=True)
        (self.data_dir / "myid").write_text(f"{myid}\n")

    def __repr__(self) -> str:
        return f"{self.kind} {self.myid} at {self.address}"

    def is_java(self) -> bool:
        return self.kind == ZOOKEEPER or os.environ.get("PADDOCK_REFERENCE") == "1"

    def is_java_member(self) -> bool:
        return self.is_java() and f"server.{self.myid}" in self.settings

    def member_line(self, role: str = "participant") -> str:
        """The value of this server's server.N key."""
        return f"{HOST}:{self.quorum_port}:{self.election_port}:{role};{self.address}"

    def write_config(self) -> None:
        if self._written != self.settings:
            self._written = dict(self.settings)
            kept = ((key, value) for key, value in self.settings.items() if value is not None)
            self.config.write_text("".join(f"{key}={_text(value)}\n" for key, value in kept))

    def _flags(self) -> list[str]:
        return [f"-D{key}={_text(value)}" for key, value in self.properties.items()]

    def _environment(self) -> dict[str, str]:
        return {"JVMFLAGS": "", "SERVER_JVMFLAGS": " ".join(self._flags()), **self.env}

    def launch(self) -> Process:
        """Starts the process and does not wait for it to serve."""
        assert self.process is None, f"{self} is already running"
        self.write_config()
        if self.is_java():
            main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            natives = "-Djava.library.path=/usr/lib/x86_64-linux-gnu/jni"
            stamps = "-Dorg.slf4j.simpleLogger.showDateTime=true"
            command = java(ZOOKEEPER_CLASSPATH, natives, stamps, *self._flags(), main)
        else:
            command = [self.paddockd]
        env = self._environment()
        self.process = Process([*self.wrapper, *command, self.config], self.log, env)
        return self.process

    def check(self) -> tuple[int, str]:
        """The status and output of paddockd --check, run as the server would be."""
        self.write_config()
        command = [*self.wrapper, binary("paddockd"), "--check", str(self.config)]
        env = {**os.environ, **self._environment()}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
        return done.returncode, done.stderr + done.stdout

    def start(self) -> "Server":
        self.launch()
        self.wait_serving()
        return self

    def wait_serving(self) -> str:
        return wait_until(self.mode, f"{self} to serve")

    def wait_exit(self) -> tuple[int, str]:
        """The status and output of a run that is expected to end by itself."""
        assert self.process, f"{self} is not running"
        status, output = self.process.wait(), self.process.output()
        self.process = None
        return status, output

    def fail_to_start(self) -> tuple[int, str]:
        self.launch()
        status, output = self.wait_exit()
        assert status > 0, f"{self} ended with status {status}"
        return status, output

    def alive(self) -> Process:
        assert self.process, f"{self} is not running"
        if not self.process.running():
            raise AssertionError(f"{self} exited unasked, status {self.wait_exit()[0]}")
        return self.process

    def kill(self) -> None:
        self.alive().kill()
        self.process, self.paused = None, False

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Asks the server to exit, and fails unless it does so cleanly."""
        self.resume()
        self.alive().signal(how)
        status, _ = self.wait_exit()
        assert status == (128 + how if self.is_java() else 0), f"{self} ended with {status}"

    def restart(self, kind: str | None = None, wait: bool = True) -> None:
        """kill -9 if running, then a start on the same files, perhaps as the other kind."""
        if self.process:
            self.kill()
        self.kind = kind or self.kind
        self.launch()
        if wait:
            self.wait_serving()

    def pause(self) -> None:
        process = self.alive()
        process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.paused = True

    def resume(self) -> None:
        self.alive().signal(signal.SIGCONT)
        self.paused = False

    def wipe(self, *folders: Path) -> None:
        """Empties these disks of a stopped server, by default both, but for myid."""
        assert self.process is None
        for folder in folders or (self.data_dir, self.log_dir):
            if folder.exists():
                shutil.rmtree(folder)
            folder.mkdir()
        (self.data_dir / "myid").write_text(f"{self.myid}\n")

    def allow_founding(self) -> "Server":
        """Lets it vote in a new ensemble without waiting for every voter."""
        self.log_dir.mkdir(exist_ok=True)
        (self.log_dir / "initialize").touch()
        return self

    def files(self, pattern: str) -> list[Path]:
        """Matching files of both version-2 folders; log.* and snapshot.* come oldest first."""
        found = {p for d in (self.data_dir, self.log_dir) for p in d.glob(f"version-2/{pattern}")}
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def output(self) -> str:
        """What every run so far has logged."""
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def word(self, word: str, seconds: float = PATIENCE_S) -> str:
        """The answer to a four-letter word."""
        with socket.create_connection((self.host, self.port), seconds) as link:
            link.sendall(word.encode())
            with link.makefile("rb") as answer:
                return answer.read().decode()

    def mode(self) -> str | None:
        """srvr's Mode, or None while the server is stopped, paused or not serving."""
        return self.srvr_line("Mode")

    def srvr_line(self, label: str) -> str | None:
        """What follows that label in srvr. None if there is no such line, or no answer."""
        if self.process is None or self.paused:
            return None
        self.alive()
        try:
            return self.word("srvr", 5).partition(f"\n{label}: ")[2].partition("\n")[0] or None
        except OSError:
            return None

    def metrics(self) -> dict[str, str]:
        """mntr's figures, with no zk_ prefix."""
        rows = (line.partition("\t") for line in self.word("mntr").splitlines())
        return {name.removeprefix("zk_"): value for name, _, value in rows}

    def dial(self, **options: Any) -> Client:
        """A connection with no handshake yet. The options are those of Client."""
        options = {"port": self.port, "host": self.host, **options}
        self.clients.append((PingingClient if self.is_java_member() else Client)(**options))
        return self.clients[-1]

    def connect(self, **options: Any) -> Client:
        """A new session. The options are those of Client.handshake."""
        client = self.dial()
        if self.is_java_member():
            # A real client dials again if its handshake goes unanswered.
            client.socket.settimeout(HANDSHAKE_S)
            try:
                client.handshake(**options).socket.settimeout(PATIENCE_S)
            except TimeoutError:
                client = self.dial().handshake(**options)
        else:
            client.handshake(**options)
        assert client.session_id, f"{self} gave no session"
        return client

    def adopt(self, old: Client) -> Client:
        """Resumes another connection's session here; session_id is 0 if it has expired."""
        return self.dial().handshake(old.timeout_ms, old.session_id, old.password, old.last_zxid)
