"""A program on a pseudo-terminal of its own."""

import os
import select
import subprocess
from collections.abc import Mapping, Sequence

from .process import PATIENCE_S


class Terminal:
    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self.master, slave = os.openpty()
        self.child = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**os.environ, "TERM": "vt100", **env},
        )
        os.close(slave)
        self.unread = b""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()
        os.close(self.master)

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def _read(self) -> bool:
        assert select.select([self.master], [], [], PATIENCE_S)[0], f"silence after {self.unread!r}"
        try:
            self.unread += os.read(self.master, 1 << 16)
        except OSError:
            return False
        return True

    def expect(self, text: str) -> bytes:
        """Waits for the text, and returns what came before it."""
        while text.encode() not in self.unread:
            assert self._read(), f"no {text!r} in {self.unread!r}"
        before, _, self.unread = self.unread.partition(text.encode())
        return before

    def finish(self) -> tuple[int, bytes]:
        """The exit status, and the output that was not yet expected."""
        while self._read():
            pass
        return self.child.wait(PATIENCE_S), self.unread
