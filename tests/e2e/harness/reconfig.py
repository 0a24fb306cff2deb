"""Changes an ensemble's membership, and waits for its members to have the change."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

from . import op
from .client import Client
from .lab import Ensemble
from .process import wait_until
from .server import Server

LOGIN = "super:secret"
DIGEST = "super:" + base64.b64encode(hashlib.sha1(LOGIN.encode()).digest()).decode()
SETTINGS = {
    "reconfigEnabled": True,
    "standaloneEnabled": False,
    "DigestAuthenticationProvider.superDigest": DIGEST,
}


def line(server: Server, role: str = "participant") -> str:
    return f"server.{server.myid}={server.member_line(role)}"


def config_of(client: Client) -> tuple[list[str], int]:
    """The server lines, sorted, and the version."""
    client.sync()
    *lines, version = client.get("/zookeeper/config")[0].decode().split("\n")
    return sorted(lines), int(version.removeprefix("version="), 16)


def reconfigure(through: Server, **change: Any) -> int | None:
    """Returns the error code. None means that the change cost the connection its answer."""
    try:
        return through.connect().login(LOGIN).error(op.reconfig(**change))
    except ConnectionError:
        return None


def await_shown(server: Server, lines: Sequence[str]) -> int:
    """The server shows these lines. Returns their version."""

    def shown() -> int | None:
        try:
            lines_now, version = config_of(server.connect())
        except ConnectionError:
            return None
        return version if lines_now == sorted(lines) else None

    return wait_until(shown, f"{server} to show the membership")


def await_membership(servers: Sequence[Server], lines: Sequence[str]) -> Server:
    """Each server shows these lines, and has them in its files. Returns the leader."""

    def stored(server: Server, version: int) -> bool:
        dynamic = server.home / f"zoo.cfg.dynamic.{version:x}"
        return (
            f"dynamicConfigFile={dynamic}\n" in server.config.read_text()
            and sorted(dynamic.read_text().split()) == sorted(lines)
            and not (server.home / "zoo.cfg.dynamic.next").exists()
        )

    for server in servers:
        version = await_shown(server, lines)
        wait_until(lambda: stored(server, version), f"{server} to store the membership")
    return Ensemble(servers).leader()
