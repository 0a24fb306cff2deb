"""Checks on members that must not serve, and on what they tell the operator."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from .cli import Cli
from .lab import Lab
from .process import wait_until
from .server import Server
from .web import fetch

NOT_SERVING = "This ZooKeeper instance is not currently serving requests\n"
# Members that may elect a leader have done so, several times over, by then.
ELECTION_S = 0.7


def wait_listening(server: Server) -> None:
    def answers() -> bool:
        server.alive()
        try:
            return server.word("ruok", 5) == "imok"
        except OSError:
            return False

    wait_until(answers, f"{server} to listen")


def assert_stay_down(servers: Sequence[Server], seconds: float = ELECTION_S) -> None:
    for server in servers:
        wait_listening(server)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert [server for server in servers if server.mode()] == []
        time.sleep(0.05)


def wait_reason(server: Server, words: str) -> str:
    """Until the reason that srvr gives for not serving holds these words."""

    def reason() -> str | None:
        given = server.srvr_line("Reason") or ""
        return given if words in given else None

    return wait_until(reason, f"{server} to say {words!r}")


def assert_told_everywhere(lab: Lab, server: Server, mark: str | None, words: str) -> None:
    """srvr, /readyz, paddock status and the doctor give that mark, and these words as reason."""
    reason = wait_reason(server, words)
    lines = (f"Mark: {mark}\n" if mark else "") + f"Reason: {reason}\n"
    assert server.word("srvr").startswith(NOT_SERVING + lines)
    assert server.word("mntr") == server.word("stat") == NOT_SERVING
    readiness = fetch(server, "/readyz")
    assert (readiness.status, readiness.body.decode()) == (503, f"not serving\n{lines}")

    cli = Cli(lab, server.address)
    status = cli.run("status", "--json")
    (row,) = (row for row in json.loads(status.stdout) if row["address"] == server.address)
    assert (status.returncode, row["role"], row["mark"]) == (1, "not-serving", mark)
    assert reason in row["problem"] and reason in status.stderr.decode()
    findings = json.loads(cli.run("doctor", "--json").stdout)["findings"]
    evidence = {finding["id"]: finding["evidence"] for finding in findings}
    told = f"member {server.myid}: {row['problem']}"
    assert told in evidence["member-marked" if mark else "member-waiting"]


def copies_of(server: Server, content: bytes) -> list[Path]:
    """The files with exactly that content, wherever the server has put them."""
    files = (path for path in server.home.rglob("*") if path.is_file())
    return [p for p in files if p.stat().st_size == len(content) and p.read_bytes() == content]
