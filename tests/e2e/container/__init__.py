"""Stand-ins for a container engine and for Kubernetes, which run the packaged files as they are.

Each runs in namespaces of its own, so its fixed ports and addresses never meet the host's.
"""

import sys
from pathlib import Path

from harness.prefix import PACKAGING

FILES = PACKAGING / "container"


def confined(*options: str) -> list[str | Path]:
    """The start of a command that runs under seccomp.json."""
    return [sys.executable, Path(__file__).parent / "confine.py", *options, FILES / "seccomp.json"]
