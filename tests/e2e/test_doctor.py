"""paddock doctor: each finding is provoked on a live server, and a healthy ensemble gets none."""

import errno
import json
import os
import resource
import socket
import tempfile
import threading

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, Acl, Flag, Perm, op, wait_until
from harness.cli import Cli
from harness.disk import write_snapshot
from harness.io_uring import has_io_uring
from harness.relay import relay_quorum_links
from harness.shim import preload
from harness.web import WITH_ADMIN

GOOD_TIMEOUT = {"timeout_ms": 30_000}
OWNER = "app:s3cret"
PRIVATE = [Acl(Perm.ALL, "auth", ""), Acl(Perm.READ, "world", "anyone")]
SLOW_FSYNC = """
#include <sys/syscall.h>
#include <unistd.h>
int fdatasync(int fd) { usleep(40000); return syscall(SYS_fdatasync, fd); }
"""


def examine(lab, servers, *words):
    done = Cli(lab, servers).run("--json", "doctor", *words)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["findings"])
    assert all(finding["evidence"] and finding["fix"] for finding in report["findings"])
    found = {finding["id"]: finding["evidence"] for finding in report["findings"]}
    return found, report["unchecked"]


def findings(lab, servers, *words):
    return examine(lab, servers, *words)[0]


@pytest.mark.sanitize
def test_healthy_ensemble_gets_no_findings(lab):
    other_disk = lab.cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
    ensemble = lab.ensemble(4, {**WITH_ADMIN, "maxClientCnxns": 60}, None, 1, False)
    for server in ensemble.servers:
        server.settings["dataLogDir"] = f"{other_disk}/{server.myid}"
        lab.cleanup.callback(lambda server=server: server.process and server.stop())
    client = ensemble.start().leader().connect(**GOOD_TIMEOUT).login(OWNER)
    client.create("/app", bytes(1000), PRIVATE)
    for _ in range(200):  # a sync for each, so that one stall cannot make their mean slow
        client.create("/app/n", b"", PRIVATE, Flag.EPHEMERAL_SEQUENTIAL)
    client.run_all(op.set_data("/app", b"") for _ in range(30))
    client.children("/app", watch=True)

    assert examine(lab, None, ensemble.servers[0].config) == ({}, [])
    backend = "io_uring" if has_io_uring() else "epoll"
    report = f"On {backend}: member 1, member 2, member 3, member 4\nNo findings.\n"
    assert Cli(lab, ensemble.servers[1].address)("doctor") == report


def test_config_file_alone(lab):
    config = lab.root / "zoo.cfg"
    members = "".join(f"server.{n}=zk{n}.invalid:2888:3888\n" for n in range(1, 5))
    limits = "initLimit=5\nsyncLimit=2\ntickTime=200\nautopurge.purgeInterval=0\n"
    config.write_text(f"dataDir=elsewhere\n{limits}{members}")
    found, unchecked = examine(lab, None, "--offline", config)
    assert found == {
        "even-voters": ["the ensemble: 4 voters outlast no more failures than 3 would"],
        "shared-disk": [f"{config}: dataDir and dataLogDir are on one file system"],
        "purge-off": [f"{config}: autopurge.purgeInterval is 0"],
        "session-timeout": [f"{config}: maxSessionTimeout allows only 4000 ms"],
    }
    assert "cannot be seen" in unchecked[0]

    cli = Cli(lab)
    text = cli.run("doctor", "--offline", config).stdout.decode()
    assert "Fix: Remove autopurge.purgeInterval" in text and text.endswith("4 findings.\n")
    config.write_text("tickTime=soon\n")
    assert "tickTime" in cli.fails("doctor", config)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
def test_disk_filling(lab):
    server = lab.server()
    server.log_dir.mkdir()
    fill = 'mount -t tmpfs -o size=20m small "$0" && fallocate -l 18m "$0/ballast" && exec "$@"'
    server.wrapper = ["unshare", "--mount", "sh", "-c", fill, str(server.log_dir)]
    (evidence,) = findings(lab, server.start().address)["disk-filling"]
    assert "the disk of dataLogDir is 9" in evidence


@pytest.fixture(
    scope="module", params=[pytest.param(PADDOCK, marks=pytest.mark.sanitize), ZOOKEEPER]
)
def server(module_lab, request):
    return module_lab.standalone(request.param, {"dataLogDir": None, "maxClientCnxns": 40})


def test_nodes(lab, server):
    client = server.connect().login(OWNER)
    for n in range(5):
        client.create(f"/large{n}", bytes(300_000 + n), PRIVATE)
    client.create("/open", acl=[Acl(Perm.CREATE, "world", "anyone")])
    client.create("/busy", acl=PRIVATE)
    client.run(op.multi(*[op.set_data("/busy", b"")] * 2000))
    client.close()

    found, unchecked = examine(lab, server.address)
    largest = [f"/large{n}: {300_000 + n} bytes" for n in (4, 3, 2)]
    assert found["large-node"] == [*largest, "and 2 more"]
    assert found["rewritten-node"][0].startswith("/busy: ")
    assert "shared-disk" in found and "purge-off" not in found
    assert any("ZooKeeper members" in line and "purging" in line for line in unchecked) == (
        server.kind != PADDOCK
    )
    assert "world-writable" not in found and any("1 subtrees" in line for line in unchecked)

    server.connect(**GOOD_TIMEOUT).create("/anyone")
    assert findings(lab, server.address)["world-writable"][0].startswith("/anyone: ")
    assert "large-node" not in findings(lab, server.address, "--no-walk")


def test_sessions_connections_and_herds(lab, server):
    clients = [server.connect(**GOOD_TIMEOUT) for _ in range(33)]
    clients += [server.connect(timeout_ms=timeout_ms) for timeout_ms in (9000, 45_000)]
    clients[0].run_all([op.create("/mutex"), op.create("/plain"), op.create("/plain/child")])
    clients[0].create("/mutex/lock-", flags=Flag.EPHEMERAL_SEQUENTIAL)
    watch = op.get_children if server.kind == PADDOCK else op.get_data
    for client in clients[:25]:
        client.run_all([watch("/mutex", True), watch("/plain", True)])

    found = findings(lab, server.address)
    assert found["lock-herd"] == ["/mutex: 25 watchers"]
    assert f"connections from {HOST}, and maxClientCnxns is 40" in found["connection-limit"][0]
    assert [line.partition(": ")[2] for line in found["session-timeout"]] == [
        "sessions under 10 s: 1, the shortest 9000 ms",
        "sessions over 30 s: 1, the longest 45000 ms",
    ]


def test_huge_child_list(lab):
    server = lab.standalone()
    client = server.connect()
    client.create("/wide")
    for batch in range(10):
        client.run(op.multi(*(op.create(f"/wide/{batch}-{n}") for n in range(1000))))
    assert findings(lab, server.address)["many-children"] == ["/wide: 10000 children"]


def test_node_rewritten_now_but_not_over_its_life(lab):
    server = lab.standalone(settings={"forceSync": "no"})  # the disk must not set the rate
    client = server.connect()
    client.create("/beat")
    client.run_all([op.set_data("/beat", b"")] * 30)
    done = threading.Event()

    def beat():
        while not done.wait(0.1) and client.get("/beat")[1].version < 980:
            client.run(op.multi(*[op.set_data("/beat", b"")] * 10))

    beater = threading.Thread(target=beat)
    beater.start()
    try:
        assert findings(lab, server.address)["rewritten-node"][0].startswith("/beat: ")
    finally:
        done.set()
        beater.join()


def test_descriptor_and_connection_limits(lab):
    server = lab.standalone(settings={"maxCnxns": 50})
    for _ in range(42):
        server.connect()
    pid = server.process.pid
    limit = len(os.listdir(f"/proc/{pid}/fd")) + 8
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, limit))
    found = findings(lab, server.address)
    assert f"of {limit} descriptors are open" in found["descriptor-limit"][0]
    assert "maxCnxns is 50" in found["connection-limit"][0]


def test_slow_fsync(lab):
    server = lab.server(ZOOKEEPER)
    preload(server, SLOW_FSYNC)
    client = server.start().connect()
    for n in range(10):
        client.create(f"/{n}")
    assert "ms on average" in findings(lab, server.address)["slow-fsync"][0]


def test_sequence_counter_near_its_end(lab):
    server = lab.server()
    write_snapshot(server.data_dir, 1, {"/queue": 2_000_000_000, "/young": 1_900_000_000})
    assert server.start().connect().create("/queue/", flags=Flag.SEQUENTIAL) == "/queue/2000000000"
    evidence = findings(lab, server.address)["sequence-ending"]
    assert evidence == ["/queue: 2000000001 of 2147483647 numbers used"]


def test_lagging_member(lab):
    ensemble = lab.ensemble(4, {"syncLimit": 600}, observers=1, start=False)
    *voters, observer = ensemble.servers
    relays = relay_quorum_links(lab, observer, voters).values()
    leader = ensemble.start().leader()
    for relay in relays:
        relay.flowing.clear()
    leader.connect().run_all([op.set_data("/", b"")] * 1200)
    (evidence,) = findings(lab, leader.address, "--no-walk")["member-lagging"]
    assert evidence.startswith("member 4: 12")


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == errno.ECONNREFUSED


def test_unstable_leader_then_lost_members(lab):
    ensemble = lab.ensemble(5, observers=1)
    assert "even-voters" in (found := findings(lab, ensemble.hosts))
    assert not {"unstable-leader", "member-down", "no-leader"} & set(found)
    for _ in range(4):
        leader = ensemble.leader()
        leader.kill()
        ensemble.leader()
        ensemble.start()
    assert "elections since it started" in findings(lab, ensemble.hosts)["unstable-leader"][0]

    ensemble.servers[3].kill()
    ensemble.leader()
    wait_until(lambda: refuses(ensemble.servers[3].port), "the kernel to close the dead port")
    (evidence,) = findings(lab, ensemble.servers[0].address)["member-down"]
    assert evidence == f"member 4: {ensemble.servers[3].address}: Connection refused"
    ensemble.servers[2].kill()
    wait_until(lambda: not any(server.mode() for server in ensemble.servers), "the quorum to go")
    assert "no-leader" in findings(lab, ensemble.hosts)


def test_the_survivor_of_an_outage_names_the_dead_members(lab):
    ensemble = lab.ensemble(3, {"admin.enableServer": True})
    survivor, *dead = ensemble.servers
    for server in dead:
        server.kill()
    wait_until(lambda: not survivor.mode() and all(refuses(s.port) for s in dead), "the outage")
    found = findings(lab, survivor.address)
    assert "no-leader" in found
    blamed = [f"member {server.myid}: {server.address}: Connection refused" for server in dead]
    assert found["member-down"] == blamed


def test_says_what_the_whitelist_hides(lab):
    server = lab.standalone(settings={"4lw.commands.whitelist": None})
    _, unchecked = examine(lab, server.address)
    hidden = [line.partition(": ")[2] for line in unchecked]
    words = ("mntr", "conf", "cons", "wtop")
    assert hidden[:-1] == [f"{word} is not in 4lw.commands.whitelist" for word in words]
    assert hidden[-1].startswith("it has no admin port")
