"""Runs the paddock command, always against servers that the test names."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .lab import Lab
from .process import HOST, PATIENCE_S, SANITIZER_REPORT, Process, binary

Word = str | int | Path
CREDENTIALS = ("AUTH", "CA", "CERT", "KEY", "JAAS", "SASL", "SERVER_PRINCIPAL")


class Cli:
    """With no `servers` or `admin_port`, those point at a port of the lab where nothing listens."""

    def __init__(self, lab: Lab, servers: str | None = None, admin_port: int | None = None) -> None:
        self.lab = lab
        self.env = {
            "PADDOCK_SERVER": servers or f"{HOST}:{lab.port()}",
            "PADDOCK_ADMIN": f"{HOST}:{admin_port or lab.port()}",
            **{f"PADDOCK_{name}": "" for name in CREDENTIALS},
            "HOME": str(lab.root),
        }

    @staticmethod
    def command(*words: Word) -> list[str]:
        return [binary("paddock"), *map(str, words)]

    def run(
        self, *words: Word, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        done = subprocess.run(
            self.command(*words),
            input=stdin,
            capture_output=True,
            cwd=self.lab.root,
            env={**os.environ, **self.env, **(env or {})},
            timeout=PATIENCE_S,
        )
        errors = done.stderr.decode()
        assert done.returncode >= 0 and not SANITIZER_REPORT.search(errors), errors
        return done

    def __call__(self, *words: Word, stdin: bytes = b"") -> str:
        """The output of a run that must succeed."""
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def lines(self, *words: Word) -> list[str]:
        return self(*words).splitlines()

    def json_lines(self, *words: Word) -> list[Any]:
        return [json.loads(line) for line in self.lines("--json", *words)]

    def json(self, *words: Word) -> Any:
        (value,) = self.json_lines(*words)
        return value

    def fails(self, *words: Word, status: int = 1, stdin: bytes = b"") -> str:
        """The errors of a run that must fail."""
        done = self.run(*words, stdin=stdin)
        assert done.returncode == status, done.stderr.decode()
        return done.stderr.decode()

    def spawn(self, name: str, *words: Word) -> Process:
        return self.lab.spawn(name, self.command(*words), self.env)
