"""The server of the last release, for tests of upgrades.

$PADDOCK_RELEASE names its paddockd. Otherwise it is built from git's history, once.
"""

import fcntl
import os
import subprocess
from pathlib import Path

from .process import REPOSITORY

RELEASE = "2a48bc7"


def build(source: Path, built: Path) -> None:
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASE], capture_output=True)
    assert archive.returncode == 0, f"git has no {RELEASE}: fetch it, or set PADDOCK_RELEASE"
    source.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    subprocess.run(["cmake", "-S", source, "-B", built, "-G", "Ninja"], check=True)
    subprocess.run(["cmake", "--build", built, "--target", "paddockd"], check=True)


def released_paddockd() -> str:
    if named := os.environ.get("PADDOCK_RELEASE"):
        return os.path.abspath(named)
    folder = REPOSITORY / "build" / f"release-{RELEASE}"
    folder.mkdir(parents=True, exist_ok=True)
    # Several workers may ask at once.
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build" / "paddockd").exists():
            build(folder / "source", folder / "build")
    return str(folder / "build" / "paddockd")
