"""Paddock or Debian's ZooKeeper on loopback, alone or as an ensemble."""

import os
import random
import re
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .bench import Bench, Failure
from .network import enter_own_network, link_address

PADDOCK = "paddock"
ZOOKEEPER = "zookeeper"
NAMES = {PADDOCK: "Paddock", ZOOKEEPER: "ZooKeeper"}
LOOPBACK = "127.0.0.1"
PATIENCE_S = 120
# A server that is still starting may accept a connection and never answer it.
ATTEMPT_S = 0.2

JARS = {
    "zookeeper": "/usr/share/java/zookeeper.jar",
    "libslf4j-java": "/usr/share/java/slf4j-simple.jar",
    "libnetty-java": "/usr/share/java/netty-codec.jar",  # for TLS
}
JVM_FLAGS = ["-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages"]
QUICK_JVM_FLAGS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
SHARED_SETTINGS = {
    "tickTime": "2000",
    "initLimit": "10",
    "syncLimit": "5",
    "clientPortAddress": LOOPBACK,
    "maxClientCnxns": "0",
    "4lw.commands.whitelist": "srvr,wchp",
    "admin.enableServer": "false",
}
TUNING = {"globalOutstandingLimit": "100000", "clientPortListenBacklog": "4096"}
# Paddock keeps freed pages for about 3 s, in case it needs them again.
RELEASE_DELAY_S = 3.5


@dataclass(frozen=True)
class Layout:
    members: int = 1
    tls: bool = False
    tuned: bool = True
    links_can_be_cut: bool = False
    jvm_flags: Sequence[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)


def can_bind(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


@cache
def spare_ports() -> Iterator[int]:
    """Below the range that the kernel gives to outgoing connections."""
    return filter(can_bind, random.sample(range(5000, 10000), 5000))


@cache
def port_for(member: int, purpose: str) -> int:
    """The same all through a run, so that both kinds of server get the same zoo.cfg."""
    return next(spare_ports())


def wait_for(condition: Callable[[], object], what: str, pause_s: float = 0.05) -> None:
    give_up = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > give_up:
            raise Failure(f"gave up waiting for {what} after {PATIENCE_S} s")
        time.sleep(pause_s)


class Member:
    def __init__(self, number: int, home: Path, command: Sequence[str]) -> None:
        self.number = number
        self.home = home
        self.port = port_for(number, "client")
        self.command = [*command, str(home / "zoo.cfg")]
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        environment = {**os.environ, "JVMFLAGS": "", "SERVER_JVMFLAGS": ""}
        with (self.home / "output").open("ab") as output:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
            )

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self.process:
            self.process.send_signal(how)
            wait_for(lambda: self.process and self.process.poll() is not None, "an exit", 0.002)
            self.process = None

    def pid(self) -> int:
        """Fails if the server is gone."""
        assert self.process
        if self.process.poll() is not None:
            last_words = (self.home / "output").read_text(errors="replace")[-2000:]
            status = self.process.returncode
            raise Failure(f"server {self.number} exited with status {status}:\n{last_words}")
        return self.process.pid

    def ask(self, word: str, seconds: float = PATIENCE_S) -> bytes:
        with socket.create_connection((LOOPBACK, self.port), seconds) as link:
            link.sendall(word.encode())
            with link.makefile("rb") as stream:
                return stream.read()

    def role(self) -> str | None:
        self.pid()
        try:
            found = re.search(rb"^Mode: (\w+)", self.ask("srvr", 1), re.MULTILINE)
        except (ConnectionError, TimeoutError):
            return None
        return found[1].decode() if found else None

    def serves_read(self, path: str) -> bool:
        """Opens a session, reads the node and closes the session."""
        self.pid()
        name = path.encode()
        handshake = struct.pack(">iiqiqi16s", 44, 0, 0, 30000, 0, 16, b"")
        get_data = struct.pack(f">iiii{len(name)}s?", 13 + len(name), 1, 4, len(name), name, False)
        try:
            with socket.create_connection((LOOPBACK, self.port), ATTEMPT_S) as link:
                with link.makefile("rb") as stream:
                    for request in (handshake, get_data):
                        link.sendall(request)
                        reply = stream.read(int.from_bytes(stream.read(4), "big"))
                link.sendall(struct.pack(">iii", 8, 2, -11))
        except (ConnectionError, TimeoutError):
            return False
        if reply and (error := struct.unpack_from(">iqi", reply)[2]):
            raise Failure(f"reading {path} gave error {error}")
        return bool(reply)

    def time_restart(self, path: str) -> float:
        """Seconds from kill -9 until the node has been read."""
        killed = time.monotonic()
        self.end()
        self.start()
        wait_for(lambda: self.serves_read(path), "a read after the restart", 0.005)
        return time.monotonic() - killed

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.pid()}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def settled_bytes(self, delay_s: float) -> int:
        """The resident bytes of an idle Paddock, once they have stopped falling."""
        time.sleep(delay_s)
        before = self.resident_bytes()
        while True:
            time.sleep(0.2)
            if (now := self.resident_bytes()) >= before:
                return now
            before = now

    def live_heap_bytes(self) -> int:
        """Of a JVM, after a full collection."""
        command = ["jcmd", str(self.pid()), "GC.class_histogram"]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        total = re.search(r"^Total\s+\d+\s+(\d+)", answer.stdout, re.MULTILINE)
        if not total:
            raise Failure(f"jcmd gave no total: {answer.stdout[-300:]}{answer.stderr[-300:]}")
        return int(total[1])

    def reset_peak(self) -> int:
        """Returns the resident bytes, from which the peak starts again."""
        Path(f"/proc/{self.pid()}/clear_refs").write_text("5")
        return self.resident_bytes()

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid()}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        # What clock_getcpuclockid gives, which Python lacks.
        return time.clock_gettime(~self.pid() << 3 | 2)

    def cpu_share(self, seconds: float) -> float:
        """Of one CPU, over the next so many seconds."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds

    def wait_idle(self) -> None:
        """Lets a snapshot finish."""
        wait_for(lambda: self.cpu_share(0.3) < 0.05, "the server to fall idle", 0)

    def snapshots(self) -> set[str]:
        names = (path.name for path in self.home.glob("data/version-2/snapshot.*"))
        return {name for name in names if re.fullmatch(r"snapshot\.[0-9a-f]+", name)}


@dataclass
class Cluster:
    bench: Bench
    kind: str
    members: list[Member]
    certificate: Path | None
    warmed: set[str] = field(default_factory=set)
    # Figures that a run for one row gave for other rows, by the generator's key.
    spare_figures: dict[str, list[float]] = field(default_factory=dict)
    lost_connections: list[int] = field(default_factory=list)  # in each fault of the current row

    def leader(self) -> Member:
        """Waits until every member serves."""
        roles: list[str | None] = []

        def has_settled() -> bool:
            roles[:] = [member.role() for member in self.members]
            return all(roles) and roles.count("follower") == len(roles) - 1

        wait_for(has_settled, "every member to serve")
        return next(m for m, role in zip(self.members, roles) if role != "follower")


def make_certificate(folder: Path) -> Path:
    """One file with a key and its self-signed certificate."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = f"-subj /CN=bench -addext subjectAltName=IP:{LOOPBACK} -keyout - -out -"
    made = subprocess.run(f"{command} {names}".split(), capture_output=True, check=True)
    (folder / "server.pem").write_bytes(made.stdout)
    return folder / "server.pem"


def settings_for(member: Member, layout: Layout, certificate: Path | None) -> dict[str, object]:
    settings: dict[str, object] = {**SHARED_SETTINGS, "clientPort": member.port}
    settings |= {"dataDir": member.home / "data", "dataLogDir": member.home / "log"}
    settings |= TUNING if layout.tuned else {}
    for number in range(1, layout.members + 1) if layout.members > 1 else ():
        ports = f"{port_for(number, 'quorum')}:{port_for(number, 'election')}"
        host = link_address(member.number, number) if layout.links_can_be_cut else LOOPBACK
        settings[f"server.{number}"] = f"{host}:{ports}"
    if layout.links_can_be_cut:
        settings["quorumListenOnAllIPs"] = "true"
    if certificate:
        settings["secureClientPort"] = port_for(member.number, "tls")
        settings["secureClientPortAddress"] = LOOPBACK
        settings["serverCnxnFactory"] = "org.apache.zookeeper.server.NettyServerCnxnFactory"
        settings["ssl.clientAuth"] = "none"
        for store in ("keyStore", "trustStore"):
            settings |= {f"ssl.{store}.location": certificate, f"ssl.{store}.type": "PEM"}
    return {**settings, **layout.settings}


def command_for(bench: Bench, kind: str, layout: Layout) -> list[str]:
    if kind == PADDOCK:
        return [str(bench.server)]
    return [
        "java",
        *(QUICK_JVM_FLAGS if bench.quick else JVM_FLAGS),
        *layout.jvm_flags,
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-Dzookeeper.jmx.log4j.disable=true",
        f"--class-path={':'.join(JARS.values())}",
        "org.apache.zookeeper.server.quorum.QuorumPeerMain",
    ]


@contextmanager
def running(bench: Bench, kind: str, layout: Layout = Layout()) -> Iterator[Cluster]:
    """Servers on empty disks, which are killed and whose files are removed afterwards."""
    if layout.links_can_be_cut:
        enter_own_network()
    if not bench.quick:
        os.sync()  # so that no earlier server's files are still being written
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="paddock-bench-", dir=bench.scratch)
        folder = Path(stack.enter_context(scratch))
        cluster = Cluster(bench, kind, [], make_certificate(folder) if layout.tls else None)
        for number in range(1, layout.members + 1):
            member = Member(number, folder / str(number), command_for(bench, kind, layout))
            (member.home / "data").mkdir(parents=True)
            (member.home / "data/myid").write_text(f"{number}\n")
            settings = {**settings_for(member, layout, cluster.certificate), **bench.settings}
            (member.home / "zoo.cfg").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            cluster.members.append(member)
            stack.callback(member.end)
            member.start()
        cluster.leader()
        yield cluster
