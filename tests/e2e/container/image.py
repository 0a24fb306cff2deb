"""Follows the Containerfile in folders that debootstrap has filled, with chroot for an engine."""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import REPOSITORY, Lab

from . import FILES

BASE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]


class Stage:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.env = {"PATH": BASE_PATH}
        self.settings = {"WORKDIR": "/", "USER": "0:0"}

    def inside(self, command: Sequence[str], env: Mapping[str, str]) -> list[str | Path]:
        """Runs the command as process 1 of its namespaces, with the stage's user and folder."""
        user, group = self.settings["USER"].split(":")
        return [
            "unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
            f"--root={self.root}", f"--wd={self.settings['WORKDIR']}",
            "setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--pdeathsig=keep",
            "env", "-i", *(f"{name}={value}" for name, value in {**self.env, **env}.items()),
            *command,
        ]  # fmt: skip

    def start_command(self) -> list[str]:
        return json.loads(self.settings["ENTRYPOINT"]) + json.loads(self.settings["CMD"])


def _copy(source: Path, target: Path) -> None:
    if source.is_file():
        shutil.copy(source, target)
        return
    patterns = (REPOSITORY / ".dockerignore").read_text().split()
    ignored = {path for pattern in patterns for path in source.glob(pattern)}
    shutil.copytree(
        source, target, ignore=lambda at, found: [n for n in found if Path(at, n) in ignored]
    )


def build(lab: Lab, arguments: Mapping[str, str]) -> Stage:
    """The last stage. `arguments` are those of --build-arg."""
    base, stages = lab.root / "base", {}
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (FILES / "Containerfile").read_text())
    assert "ARG BASE=debian:12-slim\n" in text
    _run("debootstrap", "--variant=minbase", "bookworm", base)
    # As an engine does, so that the package mirror is found.
    shutil.copy("/etc/hosts", base / "etc/hosts")

    for instruction, rest in re.findall(r"(?m)^(\S+) (.*)", text):
        if instruction == "FROM":
            name = rest.partition(" AS ")[2] or "image"
            stage = stages[name] = Stage(lab.root / name)
            _run("cp", "--archive", base, stage.root)
        elif instruction == "RUN":
            _run(*stage.inside(["sh", "-c", rest], arguments))
        elif instruction == "COPY":
            origin, source, target = re.fullmatch(r"(?:--from=(\w+) /)?(\S+) /(\S+)", rest).groups()
            _copy((stages[origin].root if origin else REPOSITORY) / source, stage.root / target)
        elif instruction == "ENV":
            pairs = shlex.split(rest.replace("$PATH", stage.env["PATH"]))
            stage.env.update(pair.split("=", 1) for pair in pairs)
        elif instruction in ("WORKDIR", "USER", "ENTRYPOINT", "CMD"):
            stage.settings[instruction] = rest
        else:
            assert instruction in ("ARG", "VOLUME", "EXPOSE"), instruction
    return stage
