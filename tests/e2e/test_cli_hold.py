"""paddock lock, elect and register."""

import os
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import PADDOCK, ZOOKEEPER, Code, op, wait_until
from harness.cli import Cli
from harness.relay import Relay
from harness.terminal import Terminal

TIMED_OUT, NOT_HELD = 124, 125
SHORT_SESSION = ["--session-timeout", "4s"]
# Ignores SIGTERM, and has a child that has left its process group and session.
STUBBORN = "trap 'echo asked' TERM; setsid sleep 300 & echo pids $$ $!; while :; do sleep 0.1; done"


@pytest.fixture(scope="module")
def server(module_lab):
    return module_lab.standalone()


@pytest.fixture
def cli(lab, server):
    return Cli(lab, server.address)


def until_file(name):
    """A program that says when it has started, and ends when the file appears."""
    return ["--", "sh", "-c", f"echo started; until [ -e {name} ]; do sleep 0.02; done"]


def wait_output(process, text):
    wait_until(lambda: text in process.output(), f"{text!r} in the output")


def start_stubborn(cli, *words):
    holder = cli.spawn("stubborn", *words, "--", "sh", "-c", STUBBORN)
    wait_output(holder, "pids")
    return holder, [int(pid) for pid in holder.output().partition("pids")[2].split()[:2]]


def any_alive(pids):
    return any(Path(f"/proc/{pid}").exists() for pid in pids)


def queue(client, path):
    return sorted(client.call(op.get_children(path)).value or [], key=lambda name: name[-10:])


@pytest.mark.sanitize
def test_program_runs_with_no_shell_and_gives_its_status(cli, client):
    assert cli("lock", "/plain/deep", "--", "echo", "$HOME; *", "--json") == "$HOME; * --json\n"
    assert cli("lock", "/plain/deep", "--", "cat", stdin=b"input") == "input"
    cli.fails("lock", "/plain/deep", "--", "sh", "-c", "exit 7", status=7)
    cli.fails("lock", "/plain/deep", "--", "sh", "-c", "kill -9 $$", status=137)
    assert "no-such" in cli.fails("lock", "/plain/deep", "--", "no-such-program", status=127)
    assert "denied" in cli.fails("lock", "/plain/deep", "--", "/dev/null", status=126)
    assert queue(client, "/plain/deep") == []
    assert "refused" in Cli(cli.lab).fails("lock", "/a", "--", "true", status=NOT_HELD)


def test_tokens_grow_even_if_the_lock_is_made_anew(cli):
    tokens = []
    for _ in range(3):
        tokens.append(int(cli("lock", "/tokens", "--", "printenv", "PADDOCK_FENCING_TOKEN")))
        cli.run("delete", "/tokens")
    assert tokens[0] < tokens[1] < tokens[2]


@pytest.mark.sanitize
def test_waiters_watch_their_predecessor_and_leave_cleanly(cli, server, client):
    holders = []
    for n in range(4):
        holders.append(cli.spawn(f"h{n}", "elect", "/line", f"host{n}", *until_file(f"go{n}")))
        wait_until(lambda: len(queue(client, "/line")) == n + 1, "a place in the queue")
    names = queue(client, "/line")
    assert client.get(f"/line/{names[0]}")[0] == b"host0"

    def watched():
        return {line for line in server.word("wchp").splitlines() if line.startswith("/line")}

    wait_until(lambda: watched() == {f"/line/{name}" for name in names[:3]}, "the watches")
    for seconds in (0, 0.2):
        errors = cli.fails("elect", "-t", seconds, "/line", "--", "true", status=TIMED_OUT)
        assert errors == "paddock: /line: timed out waiting for it\n"
    holders[1].signal(signal.SIGINT)
    assert holders[1].wait() == 128 + signal.SIGINT
    assert queue(client, "/line") == [names[0], *names[2:]]

    for turn, waiting in ((0, (2, 3)), (2, (3,)), (3, ())):
        wait_output(holders[turn], "started")
        assert all(holders[n].output() == "" for n in waiting)
        (cli.lab.root / f"go{turn}").touch()
        assert holders[turn].wait() == 0


@pytest.mark.sanitize
def test_register(cli, client):
    first = cli.spawn("first", "register", "/web/host1", "host1:80", *until_file("go"))
    wait_output(first, "started")
    data, stat = client.get("/web/host1")
    assert data == b"host1:80" and stat.ephemeral_owner != 0
    cli.fails("register", "-t", 0, "/web/host1", "--", "true", status=TIMED_OUT)
    assert "not ephemeral" in cli.fails("register", "/web", "--", "true", status=NOT_HELD)

    second = cli.spawn("second", "register", "/web/host1", "--", "printenv", "PADDOCK_NODE")
    (cli.lab.root / "go").touch()
    assert (first.wait(), second.wait(), second.output()) == (0, 0, "/web/host1\n")
    assert client.children("/web") == []


def test_signals_reach_the_program_which_keeps_the_lock_until_it_ends(cli, client):
    holder, (shell, child) = start_stubborn(cli, "lock", "/signals")
    holder.signal(signal.SIGTERM)
    wait_output(holder, "asked")
    assert len(queue(client, "/signals")) == 1
    os.kill(child, signal.SIGKILL)
    holder.signal(signal.SIGUSR1)
    assert holder.wait() == 128 + signal.SIGUSR1
    assert queue(client, "/signals") == [] and not any_alive([shell])


def test_program_can_use_the_terminal(cli):
    script = "trap 'echo caught; exit 3' INT; read line; echo got $line; while :; do sleep 1; done"
    with Terminal(cli.command("lock", "/tty", "--", "sh", "-c", script), cli.env) as terminal:
        terminal.type("this\n")
        terminal.expect("got this")
        terminal.type("\x03")
        status, output = terminal.finish()
        assert (status, output.count(b"caught")) == (3, 1)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_program_is_gone_before_the_lock_if_paddock_dies_or_hangs(cli, client, fate):
    # The margin is a twentieth of the session, and must outlast a stall of the machine.
    holder, pids = start_stubborn(cli, "--session-timeout", "15s", "lock", f"/{fate.name}")
    holder.signal(fate)
    alive = f"kill -0 {pids[0]} || kill -0 {pids[1]}"
    cli.fails("lock", f"/{fate.name}", "--", "sh", "-c", alive, status=1)
    assert "asked" in holder.output()
    if fate == signal.SIGSTOP:
        holder.signal(signal.SIGCONT)
        assert holder.wait() == NOT_HELD


@pytest.mark.sanitize
def test_program_is_stopped_if_its_node_is_deleted(cli, client):
    holder, pids = start_stubborn(cli, "--session-timeout", 10, "lock", "/broken")
    client.delete(f"/broken/{queue(client, '/broken')[0]}")
    assert holder.wait() == NOT_HELD and not any_alive(pids)
    assert "/broken: stopped sh: its node was deleted" in holder.output()


def test_waiter_whose_session_expires_queues_again(cli, client):
    holder = cli.spawn("holder", "lock", "/again", *until_file("go"))
    wait_output(holder, "started")
    waiter = cli.spawn("waiter", "--session-timeout", 6, "lock", "/again", "--", "echo", "ran")
    wait_until(lambda: len(queue(client, "/again")) == 2, "the waiter")
    waiter.signal(signal.SIGSTOP)
    wait_until(lambda: len(queue(client, "/again")) == 1, "its session to expire")
    waiter.signal(signal.SIGCONT)
    wait_until(lambda: len(queue(client, "/again")) == 2, "the waiter to come back")
    assert waiter.output() == ""
    (cli.lab.root / "go").touch()
    assert (waiter.wait(), waiter.output()) == (0, "ran\n")


def test_program_is_stopped_if_its_guard_is_killed(cli):
    holder, pids = start_stubborn(cli, "lock", "/unguarded")
    guard = Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()[1]
    os.kill(int(guard), signal.SIGKILL)
    assert holder.wait() == NOT_HELD and not any_alive(pids)


@pytest.mark.sanitize
@pytest.mark.parametrize("verb", ["lock", "register"])
@pytest.mark.parametrize("deliver", [True, False], ids=["answer lost", "request lost"])
def test_connection_lost_during_create(lab, server, client, verb, deliver):
    folder = client.create(f"/lost-{verb}-{deliver}")
    cuts = []

    def cut_first_create(chunk, near, far):
        if cuts or chunk[8:12] != struct.pack(">i", Code.CREATE2):
            return True
        cuts.append(chunk)
        near.shutdown(socket.SHUT_RDWR)
        if deliver:
            far.sendall(chunk)
            wait_until(lambda: observer.children(folder), "the create to land")
        return False

    observer = server.connect()
    relay = Relay(lab, server.port, cut_first_create)
    path = folder if verb == "lock" else f"{folder}/me"
    holder = Cli(lab, relay.address).spawn("holder", verb, path, *until_file("go"))
    wait_output(holder, "started")
    assert (len(cuts), len(client.children(folder))) == (1, 1)
    (lab.root / "go").touch()
    assert holder.wait() == 0 and client.children(folder) == []


def test_program_is_stopped_while_a_member_cut_off_from_the_leader_still_answers(lab):
    ensemble = lab.ensemble(3, {"syncLimit": 600, "paddock.electionTimeoutMs": 60_000})
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    holder, pids = start_stubborn(Cli(lab, follower.address), *SHORT_SESSION, "lock", "/cut")
    leader.pause()
    wait_until(lambda: not any_alive(pids), "the program to be stopped")
    assert follower.mode() == "follower"
    leader.resume()
    assert holder.wait() == NOT_HELD


@pytest.mark.long
def test_program_outlasts_a_frozen_member_and_its_session_timeout(lab):
    ensemble = lab.ensemble(3)
    leader, followers = ensemble.leader(), ensemble.followers()
    cli = Cli(lab, ",".join(follower.address for follower in followers))
    holder = cli.spawn("holder", "--session-timeout", 12, "lock", "/kept", *until_file("go"))
    wait_output(holder, "started")
    (member,) = [follower for follower in followers if "sid=" in follower.word("cons")]
    member.pause()
    Cli(lab, leader.address).fails("lock", "-t", 20, "/kept", "--", "true", status=TIMED_OUT)
    (lab.root / "go").touch()
    assert holder.wait() == 0


@pytest.mark.parametrize("kind", [PADDOCK, pytest.param(ZOOKEEPER, marks=pytest.mark.long)])
def test_five_locks_never_overlap_while_leaders_are_killed(lab, kind):
    ensemble = lab.ensemble([kind] * 3)
    cli = Cli(lab, ensemble.hosts)
    journal = lab.root / "journal"
    journal.touch()
    section = (
        "echo enter $PADDOCK_FENCING_TOKEN >>journal; sleep 0.03;"
        "echo leave $PADDOCK_FENCING_TOKEN >>journal"
    )
    lock = cli.command("--connect-timeout", 60, "lock", "/mutex", "--", "sh", "-c", section)
    repeat = ["sh", "-c", 'until [ -e done ]; do "$@" || exit; done', "sh", *lock]
    workers = [lab.spawn(f"worker{n}", repeat, cli.env) for n in range(5)]

    def wait_for_turns():
        goal = journal.read_text().count("leave") + 10
        wait_until(lambda: journal.read_text().count("leave") >= goal, "ten more turns")

    for _ in range(3):
        wait_for_turns()
        leader = ensemble.leader()
        leader.kill()
        wait_for_turns()
        leader.start()
    (lab.root / "done").touch()
    assert [worker.wait() for worker in workers] == [0] * 5

    entries = [line.split() for line in journal.read_text().splitlines()]
    tokens = sorted({int(token) for _, token in entries})
    assert entries == [[step, str(token)] for token in tokens for step in ("enter", "leave")]
    reader = ensemble.leader().connect()
    assert queue(reader, "/mutex") == []
