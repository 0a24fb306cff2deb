"""The server of the last release, for tests of upgrades.

$PADDOCK_RELEASE names its paddockd. Otherwise it is built from git's history, once.
"""

import os
import subprocess

from .process import REPOSITORY

RELEASE = "2a48bc7"


def released_paddockd() -> str:
    if named := os.environ.get("PADDOCK_RELEASE"):
        return os.path.abspath(named)
    folder = REPOSITORY / "build" / f"release-{RELEASE}"
    source, built = folder / "source", folder / "build"
    if not (built / "paddockd").exists():
        archive = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASE], capture_output=True)
        assert archive.returncode == 0, f"git has no {RELEASE}: fetch it, or set PADDOCK_RELEASE"
        source.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        subprocess.run(["cmake", "-S", source, "-B", built, "-G", "Ninja"], check=True)
        subprocess.run(["cmake", "--build", built, "--target", "paddockd"], check=True)
    return str(built / "paddockd")
