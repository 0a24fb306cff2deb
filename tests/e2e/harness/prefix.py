"""The programs and start scripts, laid out as they are installed, where any user can run them."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from .lab import Lab
from .process import REPOSITORY, binary

PACKAGING = REPOSITORY / "tools/packaging"


class Prefix:
    """Copies, since two runs of `cmake --install` on one build folder would disturb each other."""

    def __init__(self, lab: Lab) -> None:
        self.root = lab.root / "a prefix"
        self.paddockd = self._copy(binary("paddockd"), "bin/paddockd")
        self.script = self._copy(PACKAGING / "zkServer.sh", "share/paddock/bin/zkServer.sh")
        self.entrypoint = self._copy(PACKAGING / "container/entrypoint.sh", "entrypoint.sh")
        self.path = f"{self.script.parent}:{self.paddockd.parent}:{os.environ['PATH']}"
        for path in lab.root, self.root, *self.root.rglob("*"):
            path.chmod(0o755)
        lab.cleanup.callback(self._kill_servers)

    def _copy(self, source: str | Path, name: str) -> Path:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(source, self.root / name))

    def servers(self) -> list[int]:
        """The processes that run this copy of paddockd."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "exe").readlink() == self.paddockd:
                    found.append(int(process.name))
        return found

    def _kill_servers(self) -> None:
        """`zkServer.sh start` leaves a process that is nobody's child."""
        for pid in self.servers():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
