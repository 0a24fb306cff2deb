"""Child processes that cannot outlive the tests, ports that cannot collide, and waiting."""

import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

HOST = "127.0.0.1"
PATIENCE_S = 90.0
REPOSITORY = Path(__file__).resolve().parents[3]
# Below the kernel's range for outgoing connections, which could otherwise take a stopped
# server's port.
PORTS = range(10_240, 15_000)
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

# The kernel kills a child when the thread that forked it ends, so one lasting thread forks all.
_forker = ThreadPoolExecutor(max_workers=1)


def binary(name: str) -> str:
    return str(REPOSITORY / os.environ.get("PADDOCK_BUILD", "build") / name)


def java(classpath: str, *arguments: str) -> list[str]:
    """A command for a JVM that starts quickly and stays small."""
    lean = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx256m"]
    return ["java", *lean, "-Dfile.encoding=UTF-8", "-cp", classpath, *arguments]


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = PATIENCE_S) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    pause_s = 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what}"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return result


def reserve_port() -> tuple[int, socket.socket]:
    """A free port, and a claim that keeps other test processes off it until it is closed."""
    for port in random.SystemRandom().sample(PORTS, 500):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0paddock-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            return port, claim
    raise OSError(f"no free port in {PORTS}")


class Process:
    """One run of a program, with both of its outputs appended to a log."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> None:
        self.log = log
        launcher = ["setpriv", "--pdeathsig", "KILL"]
        if user:
            launcher += ["--reuid", user, "--regid", user, "--init-groups"]
        with log.open("ab") as output:
            self._log_start = output.tell()
            self.child = _forker.submit(
                lambda: subprocess.Popen(
                    [*launcher, "--", *command],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=log.parent,
                    env={**os.environ, **(env or {})},
                    start_new_session=True,
                )
            ).result()
        self.pid = self.child.pid

    def running(self) -> bool:
        return self.child.poll() is None

    def output(self) -> str:
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def signal(self, number: signal.Signals) -> None:
        self.child.send_signal(number)

    def wait(self, seconds: float = PATIENCE_S) -> int:
        return self.child.wait(seconds)

    def kill(self) -> int:
        """Ends the program and the rest of its process group."""
        if self.running():
            os.killpg(self.pid, signal.SIGKILL)
        return self.wait()
