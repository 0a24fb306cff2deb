"""Owns what a test starts, and checks at the end that every server stayed healthy."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from .process import SANITIZER_REPORT, Process, reserve_port, wait_until
from .server import PADDOCK, Server, Settings
from .writer import Writer

LOG_TAIL_CHARS = 6000


class Ensemble:
    def __init__(self, servers: Sequence[Server]) -> None:
        self.servers = list(servers)

    @property
    def hosts(self) -> str:
        return ",".join(server.address for server in self.servers)

    def running(self) -> list[Server]:
        return [server for server in self.servers if server.process and not server.paused]

    def start(self) -> "Ensemble":
        """Starts the members that are stopped, and waits for all to serve."""
        for server in self.servers:
            if server.process is None:
                server.launch()
        self.leader()
        return self

    def leader(self) -> Server:
        """Waits until every running member serves and exactly one of them leads."""

        def settled() -> Server | None:
            modes = {server: server.mode() for server in self.running()}
            leaders = [server for server, mode in modes.items() if mode == "leader"]
            serving = set(modes.values()) <= {"leader", "follower", "observer"}
            return leaders[0] if serving and len(leaders) == 1 else None

        return wait_until(settled, "one leader with all running members serving")

    def elect(self, kind: str) -> Server:
        """Restarts leaders until one of that kind leads. Give that kind the highest id."""
        for _ in range(10):
            if (leader := self.leader()).kind == kind:
                return leader
            leader.kill()
            self.leader()
            self.start()
        raise AssertionError(f"no {kind} was elected")

    def followers(self) -> list[Server]:
        self.leader()
        return [server for server in self.running() if server.mode() == "follower"]


class Lab:
    open_labs: list["Lab"] = []

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="paddock-test-"))
        self.servers: list[Server] = []
        self.cleanup = ExitStack()
        self.cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
        self._claims = self.cleanup.enter_context(ExitStack())
        self.cleanup.callback(self._check_sanitizers)

    def __enter__(self) -> "Lab":
        Lab.open_labs.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        Lab.open_labs.remove(self)
        self.cleanup.close()

    def port(self) -> int:
        """A loopback port that is this lab's until it closes."""
        port, claim = reserve_port()
        self._claims.enter_context(claim)
        return port

    def server(
        self,
        kind: str = PADDOCK,
        settings: Settings | None = None,
        properties: Settings | None = None,
        myid: int = 1,
    ) -> Server:
        """A server that has not been started."""
        server = Server(kind, myid, self.root / f"server{len(self.servers) + 1}", self.port)
        server.settings.update(settings or {})
        server.properties.update(properties or {})
        self.servers.append(server)
        self.cleanup.callback(self._retire, server)
        return server

    def standalone(
        self,
        kind: str = PADDOCK,
        settings: Settings | None = None,
        properties: Settings | None = None,
    ) -> Server:
        return self.server(kind, settings, properties).start()

    def ensemble(
        self,
        kinds: int | Sequence[str] = 3,
        settings: Settings | None = None,
        properties: Settings | None = None,
        observers: int = 0,
        start: bool = True,
    ) -> Ensemble:
        """Members 1 to N; a number means that many Paddocks. The last `observers` do not vote."""
        kinds = [PADDOCK] * kinds if isinstance(kinds, int) else kinds
        servers = [self.server(k, settings, properties, myid) for myid, k in enumerate(kinds, 1)]
        for member in servers:
            role = "participant" if member.myid <= len(servers) - observers else "observer"
            for server in servers:
                server.settings.setdefault(f"server.{member.myid}", member.member_line(role))
        return Ensemble(servers).start() if start else Ensemble(servers)

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Process:
        """Runs any other program in the lab's folder, with its output in NAME.log."""
        process = Process(command, self.root / f"{name}.log", env, user)
        self.cleanup.callback(process.kill)
        return process

    def writer(self, servers: Sequence[Server], root: str = "/written") -> Writer:
        writer = Writer(servers, root)
        self.cleanup.callback(writer.halt)
        return writer

    def log_tails(self) -> list[tuple[str, str]]:
        logs = sorted(self.root.glob("*.log")) + [s.log for s in self.servers if s.log.exists()]
        return [(str(log), log.read_text(errors="replace")[-LOG_TAIL_CHARS:]) for log in logs]

    @staticmethod
    def _retire(server: Server) -> None:
        """Paddock is stopped in good order, so that its exit and leak checks count too."""
        try:
            if server.process and server.is_java():
                server.kill()
            elif server.process:
                server.stop()
        except Exception as error:
            raise AssertionError(f"{error}\n{server.output()[-LOG_TAIL_CHARS:]}") from error
        finally:
            if server.process:
                server.process.kill()
            for client in server.clients:
                client.drop()

    def _check_sanitizers(self) -> None:
        for log in self.root.glob("**/*.log"):
            output = log.read_text(errors="replace")
            if report := SANITIZER_REPORT.search(output):
                raise AssertionError(f"{log}:\n{output[report.start():][:2 * LOG_TAIL_CHARS]}")
