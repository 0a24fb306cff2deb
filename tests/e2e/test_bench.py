"""paddock-bench runs each workload, notices wrong replies and removes its own nodes only."""

import json
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from harness import HOST, REPOSITORY, Code, Err, binary, dump_tree, wait_until
from harness.io_uring import needs_io_uring

BRIEFLY = "--warmup 0 --duration 0.2"
PATIENCE_S = 120


@pytest.fixture(scope="module")
def shared(module_lab):
    server = module_lab.standalone()
    with server.connect() as client:
        client.create("/bystander", b"not the generator's")
    return server


@pytest.fixture
def watcher(shared):
    """A client; at the end the tree must be as it was, but for the Stat of "/"."""

    def nodes():
        return {path: node for path, node in dump_tree(client).items() if path != "/"}

    with shared.connect() as client:
        before = nodes()
        yield client
        assert nodes() == before


@contextmanager
def generator(servers, arguments):
    command = [binary("paddock-bench"), "--json", "--quiet", "-s", servers, *arguments.split()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def held(servers, arguments):
    with generator(servers, f"{arguments} --warmup 0 --hold") as process:
        assert process.stderr.readline() == "holding\n"
        yield process


def result(process, status=0):
    output, errors = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, errors) == (status, "")
    return json.loads(output)


def bench(servers, arguments):
    with generator(servers, arguments) as process:
        return result(process)


def complaint(servers, arguments, status=1):
    with generator(servers, arguments) as process:
        output, errors = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, output) == (status, "")
    return errors


def last_zxid(client):
    client.sync()
    return client.last_zxid


def wait_for_writes(client, count=20):
    start = last_zxid(client)
    wait_until(lambda: last_zxid(client) >= start + count, "the generator's writes")


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "arguments, key, least",
    [
        ("get -c 4", "operations", 1),
        ("get -c 1 -p 1 -v 0", "operations", 1),
        ("get -c 3 --rate 2000", "operations", 1),
        ("set -c 4", "operations", 1),
        ("set -c 2 -p 2 -v 1000000 --keys 2", "operations", 1),
        ("mixed -c 4 --keys 8 --write-percent 50", "operations", 1),
        ("multi -c 3 --batch 7", "operations", 1),
        ("create -c 3 -p 4", "operations", 1),
        ("churn -c 3 -p 3", "operations", 1),
        ("list -c 3 -n 500", "operations", 1),
        ("ping", "operations", 1),
        ("lock -c 5", "operations", 1),
        ("failover", "operations", 1),
        ("fanout -c 150 --rounds 3", "rounds", 3),
        ("storm -c 20 --providers 50 --services 7 --restarts 20 --rounds 4", "rounds", 4),
        ("fill -c 3 -n 1234 --children 100", "operations", 1234),
        ("watches -c 10 -n 500 --keys 70", "watches", 500),
        ("abandon -c 5 --session-timeout 5000", "first_expiry_seconds", 5),
    ],
)
def test_a_workload_runs_and_leaves_the_tree_as_it_was(shared, watcher, arguments, key, least):
    figures = bench(shared.address, f"{arguments} {BRIEFLY} --threads 2")
    assert figures[key] >= least
    assert watcher.exists(figures["root"]) is None
    if "max_us" in figures:
        assert 0 < figures["p50_us"] <= figures["p99_us"] <= figures["p999_us"] <= figures["max_us"]


@pytest.mark.sanitize
def test_the_registry_times_every_restart_of_a_deploy(shared, watcher):
    # Each instance restarts twice.
    figures = bench(shared.address, "registry -n 200 -c 9 --rate 2000 --warmup 0 --duration 0.2")
    assert figures["restarts"] + figures["unsent"] == 400
    assert figures["restarts"] > 0 and figures["listed_bytes"] > 400
    assert 0 < figures["p50_us"] <= figures["p99_us"] <= figures["max_us"]


def test_verify_finds_a_changed_node_and_removes_only_a_sound_tree(shared, watcher):
    bench(shared.address, "fill -c 2 -n 300 -v 33 --root /filled --parent-digits 4 --keep")
    path = "/filled/p0000/n0000000123"
    assert len(watcher.get(path)[0]) == 33
    assert bench(shared.address, "verify -c 2 --root /filled --keep")["operations"] == 300

    original, _ = watcher.get(path)
    watcher.delete(path)
    assert "wrong error code: -101" in complaint(shared.address, "verify -c 2 --root /filled")
    watcher.create(path, watcher.get("/filled/p0000/n0000000124")[0])
    assert "wrong content" in complaint(shared.address, "verify -c 2 --root /filled")
    watcher.delete(path)
    watcher.create(path, original)
    bench(shared.address, "verify -c 2 --root /filled")


def test_a_root_that_is_not_its_own_is_left_alone(shared, watcher):
    assert "must name a new node" in complaint(shared.address, "get -c 1 --root /bystander")
    assert "was not made by" in complaint(shared.address, "verify -c 1 --root /bystander")


def test_a_strangers_node_under_the_root_survives(shared, watcher):
    with held(shared.address, "churn -c 2 --rate 200 --root /visited") as process:
        watcher.create("/visited/stranger")
        _, errors = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 1
    assert "holds nodes that this run did not make" in errors
    assert watcher.children("/visited") == ["stranger"]
    watcher.delete("/visited/stranger")
    watcher.delete("/visited")


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "arguments",
    [
        "create -c 2 -p 2",
        "lock -c 3",
        "storm -c 4 --providers 8 --services 2 --restarts 4",
        "registry -n 30 -c 4 --rate 100",
        "fill -c 2 -p 2 -n 2000000000 --children 2000000000",
    ],
)
def test_an_interrupted_run_cleans_up(shared, watcher, arguments):
    with generator(shared.address, f"{arguments} --warmup 0 --duration 1000") as process:
        wait_for_writes(watcher, 100)
        process.send_signal(signal.SIGINT)
        assert result(process, 130)["interrupted"]


def test_idle_sessions_are_kept_alive(shared, watcher):
    with held(shared.address, "watches -c 3 -n 3 --session-timeout 6000") as process:
        bench(shared.address, "abandon -c 1 --session-timeout 6500")
        assert result(process)["watches"] == 3


class Proxy:
    """Passes every connection on, and lets `alter` replace the replies to one opcode."""

    def __init__(self, lab, server, opcode, alter):
        self.server, self.opcode, self.alter = server, opcode, alter
        self.listener = lab.cleanup.enter_context(socket.create_server((HOST, lab.port())))
        lab.cleanup.callback(self.listener.shutdown, socket.SHUT_RDWR)
        self.address = f"{HOST}:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.join, args=self.listener.accept(), daemon=True).start()

    def join(self, client, _):
        opcodes = {b"\xff" * 4: "event"}

        def note(request):
            opcodes[request[:4]] = struct.unpack_from(">i", request, 4)[0]
            return [request]

        def answer(reply):
            return self.alter(reply) if opcodes.get(reply[:4]) == self.opcode else [reply]

        with client, socket.create_connection((HOST, self.server.port)) as upstream:
            requests = threading.Thread(target=self.relay, args=(client, upstream, note))
            requests.start()
            self.relay(upstream, client, answer)
            requests.join()

    @staticmethod
    def relay(source, sink, convert):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), source.makefile("rb") as stream:
            is_handshake = True
            while frame := stream.read(int.from_bytes(stream.read(4), "big")):
                for passed in [frame] if is_handshake else convert(frame):
                    sink.sendall(struct.pack(">i", len(passed)) + passed)
                is_handshake = False
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def fifth(change):
    """Alters one reply only, so that clean-up goes through."""
    seen = []

    def alter(reply):
        seen.append(reply)
        return change(reply) if len(seen) == 5 else [reply]

    return alter


def swap_fifth_and_sixth():
    seen = []

    def alter(reply):
        seen.append(reply)
        return {5: [], 6: seen[:3:-1]}.get(len(seen), [reply])

    return alter


def flip(offset):
    def change(reply):
        changed = bytearray(reply)
        changed[offset] ^= 1
        return [bytes(changed)]

    return fifth(change)


def refuse(reply):
    return [reply[:12] + struct.pack(">i", Err.NO_AUTH)]


def turn_back_time(reply):
    return [reply[:4] + bytes(8) + reply[12:]]


GET = "get -c 1 -p 8 --keys 10"
STORM = "storm -c 4 --providers 8 --services 2 --restarts 4"
LOW_BYTE_OF_VERSION = -33
# Of the last name. A low digit could turn it into the name that another provider takes next.
FIRST_DIGIT = -10
REGISTRY = "registry -n 10 -c 4"
STAT_BYTES, NAME_BYTES = 68, 404


def last_name_replaced(replacement):
    def change(reply):
        names, stat = reply[20 : -STAT_BYTES - NAME_BYTES], reply[-STAT_BYTES:]
        names += replacement(names)
        return [reply[:16] + struct.pack(">i", len(names) // NAME_BYTES) + names + stat]

    return lambda: fifth(change)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "arguments, opcode, lie, expected",
    [
        (GET, Code.GET_DATA, swap_fifth_and_sixth, "wrong order: reply"),
        (GET, Code.GET_DATA, lambda: fifth(lambda reply: [reply, reply]), "wrong order: reply"),
        (GET, Code.GET_DATA, lambda: fifth(turn_back_time), "wrong order: zxid"),
        (GET, Code.GET_DATA, lambda: fifth(refuse), "wrong error code: -102"),
        (GET, Code.GET_DATA, lambda: flip(20), "the data is not what was written"),
        (GET, Code.GET_DATA, lambda: flip(119), "the data is not what was written"),
        (GET, Code.GET_DATA, lambda: fifth(lambda reply: [reply[:-1]]), "cut short"),
        (GET, Code.GET_DATA, lambda: fifth(lambda reply: [reply + b"!"]), "bytes to spare"),
        ("set -c 1 --keys 4", Code.SET_DATA, lambda: flip(LOW_BYTE_OF_VERSION), "the version"),
        ("create -c 1", Code.CREATE, lambda: flip(-1), "the path is not"),
        ("list -c 1", Code.GET_CHILDREN, lambda: flip(-1), "the wrong names"),
        ("fanout -c 3", "event", lambda: flip(-1), "no watch calls for"),
        (STORM, Code.GET_CHILDREN, lambda: flip(FIRST_DIGIT), "a name that cannot be there"),
        (REGISTRY, Code.GET_CHILDREN2, lambda: flip(-200), "a name that cannot be there"),
        (REGISTRY, Code.GET_CHILDREN2, lambda: flip(-70), "a name that cannot be there"),
        (REGISTRY, Code.GET_CHILDREN2, last_name_replaced(lambda n: n[:NAME_BYTES]), "name twice"),
        (REGISTRY, Code.GET_CHILDREN2, last_name_replaced(lambda n: b""), "lacks a provider"),
        (REGISTRY, Code.GET_CHILDREN2, lambda: flip(-29), "the Stat does not belong"),
    ],
)
def test_one_wrong_reply_fails_the_run(lab, shared, watcher, arguments, opcode, lie, expected):
    proxy = Proxy(lab, shared, opcode, lie())
    assert expected in complaint(proxy.address, f"{arguments} --warmup 0 --duration 60")


def test_an_open_loop_counts_the_time_that_requests_wait_to_be_sent(shared, watcher):
    # One request at a time cannot reach this rate, so each is sent later than the one before.
    figures = bench(shared.address, "get -c 1 -p 1 --rate 1e8 --warmup 1 --duration 0.2")
    assert figures["p50_us"] > 500_000
    assert figures["unsent"] > 1_000_000


def test_failover_resumes_after_a_restart_and_notices_lost_writes(lab):
    server = lab.standalone()
    with held(server.address, "failover") as process:
        server.restart()
        wait_for_writes(server.connect())
        assert result(process)["redials"] > 0

    def rewind(reply):
        return [reply[:48] + bytes(4) + reply[52:]]

    proxy = Proxy(lab, server, Code.SET_DATA, fifth(rewind))
    assert "an acknowledged write was lost" in complaint(proxy.address, "failover")


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("", "name one workload"),
        ("sprint", "unknown workload 'sprint'"),
        ("get --connections 0", "--connections takes a whole number"),
        ("get --duration soon", "--duration takes a number"),
        ("get --pipeline", "--pipeline needs a value"),
        ("get --colour", "unknown option --colour"),
        ("get --servers 127.0.0.1:70000", "takes host:port"),
        ("get --root relative", "starts with /"),
        ("get --tls-ca /nonexistent.pem", "/nonexistent.pem"),
        ("lock --rate 5", "cannot run at a --rate"),
        ("fill --parent-digits 2", "too few for 1000 parents"),
        ("registry --threads 2", "one thread"),
        ("verify", "needs the --root"),
    ],
)
def test_bad_usage_is_explained(shared, arguments, expected):
    assert expected in complaint(shared.address, arguments, status=2)


def test_a_closed_port_is_explained(lab):
    assert "Connection refused" in complaint(f"{HOST}:{lab.port()}", "get")


def run_script(lab, name, *arguments):
    command = [sys.executable, REPOSITORY / "bench" / name, "--quick", "--markdown", *arguments]
    process = lab.spawn(name, [*command, "--build", binary(""), "--dir", lab.root])
    lab.cleanup.callback(lambda: process.running() and (process.child.terminate(), process.wait()))
    assert process.wait(600) == 0
    return [line for line in process.output().splitlines() if line.startswith("| ")][2:]


@needs_io_uring
def test_backends_measures_both(lab):
    (row,) = run_script(lab, "backends", "--rows", "set")
    assert [cell.endswith("/s") for cell in row.split(" | ")[1:3]] == [True, True]


def test_compare_measures_paddock_with_and_without_tls(lab):
    saved = lab.root / "figures.json"
    rows = run_script(lab, "compare", "--only", "paddock", "--rows", "get,tls", "--json", saved)
    assert [row.split(" | ")[2].endswith("/s") for row in rows] == [True, True]
    assert run_script(lab, "compare", "--from", saved) == rows


def test_compare_starts_the_baselines_server_for_one_side(lab):
    starts, wrapper = lab.root / "starts", lab.root / "paddockd"
    wrapper.write_text(f'#!/bin/sh\necho >>"{starts}"\nexec "{binary("paddockd")}" "$@"\n')
    wrapper.chmod(0o755)
    rows = run_script(lab, "compare", "--baseline", lab.root, "--rows", "consensus")
    assert [row.split(" | ")[2].lstrip("0123456789.,kMm µ") for row in rows] == ["/s", "s", "×"]
    assert starts.read_text() == "\n\n"  # tuned, and on default settings


@pytest.mark.long
def test_every_row_of_compare_runs_on_both_servers(lab):
    rows = run_script(lab, "compare")
    assert [row for row in rows if not row.split(" | ")[3].endswith("×")] == []


@pytest.mark.long
def test_every_growth_item_runs(lab):
    assert len(run_script(lab, "growth")) == 32
    assert len(run_script(lab, "growth", "--items", "churn")) == 1
