"""What servers make of restored folders: fuzzy snapshots, and zxids that go on rising."""

import shutil
from pathlib import Path

import pytest

from harness import (
    PADDOCK,
    ZOOKEEPER,
    assert_same_trees,
    churn,
    disk,
    dump_tree,
    wait_until,
)
from harness.cli import Cli
from harness.web import WITH_ADMIN, fetch_locally


@pytest.fixture(scope="module")
def saved(module_lab):
    server = module_lab.standalone(settings={"admin.enableServer": True})
    server.connect().create("/saved")
    Cli(module_lab, admin_port=server.admin_port)("backup", "saved")
    server.stop()
    return module_lab.root / "saved"


def restore(lab, server, *arguments):
    """Onto a new disk, and with no zoo.cfg to say what kind of server this is."""
    if server.process:
        server.kill()
    server.wipe()
    folders = ["--data-dir", server.data_dir, "--data-log-dir", server.log_dir]
    return Cli(lab).json("restore", *arguments, *folders)


def write_after(server, seen_zxid, path):
    """As a client that has seen that zxid. Returns the zxid of the write."""
    client = server.connect(last_zxid=seen_zxid)
    client.create(path)
    assert client.last_zxid > seen_zxid
    return client.last_zxid


def test_a_member_restored_late_keeps_the_writes_since_and_zxids_always_rise(lab, saved):
    ensemble = lab.ensemble(3)
    first, second, late = ensemble.servers
    zxid = write_after(first, 0, "/lost")
    late.kill()
    for server in (first, second):
        restore(lab, server, saved)
    first.launch(), second.launch()
    zxid = write_after(ensemble.leader(), zxid, "/since")

    # It has the highest id and the latest promise, and only one member holds the write.
    second.kill()
    restore(lab, late, saved)
    late.launch()
    assert ensemble.leader() is first
    zxid = write_after(late, zxid, "/later")
    ensemble.start()
    tree = assert_same_trees(ensemble.servers)
    assert {"/saved", "/since", "/later"} <= set(tree) and "/lost" not in tree

    # Once more, and now the late one has promised more than a leader that is serving.
    late.kill()
    for server in (first, second):
        restore(lab, server, saved)
    first.launch(), second.launch()
    zxid = write_after(ensemble.leader(), zxid, "/since")
    restore(lab, late, saved, "--after-zxid", hex(zxid))
    ensemble.start()
    assert late.connect().exists("/since").czxid == zxid


def test_a_standalone_server_goes_on_above_its_earlier_zxids(lab, saved):
    server = lab.server()
    restore(lab, server, saved)
    server.start().restart()
    zxid = write_after(server, 1 << 40, "/lost")
    server.restart()
    assert server.connect().exists("/lost").czxid == zxid

    restore(lab, server, saved)
    write_after(server.start(), zxid, "/lost")
    restore(lab, server, saved, "--after-zxid", "0x7000000000000005")
    write_after(server.start(), 0x7000000000000005, "/lost")

    fresh = ["restore", saved, "--data-dir", "fresh", "--after-zxid"]
    assert "too few epochs" in Cli(lab).fails(*fresh, "0x7fffffff00000000")
    assert not (lab.root / "fresh").exists()


@pytest.mark.parametrize("year", [1971, 2090])
def test_restore_refuses_a_clock_that_is_not_set(lab, saved, year):
    faketime = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    # With libc's allocator: libfaketime and jemalloc each need the other to start.
    env = {"LD_PRELOAD": f"{faketime} libc.so.6", "FAKETIME": f"@{year}-01-01 00:00:00"}
    done = Cli(lab).run("restore", saved, "--data-dir", "fresh", env=env)
    assert done.returncode == 1 and b"clock is not between" in done.stderr
    assert not (lab.root / "fresh").exists()


def copy_fuzzy_snapshots(lab, count, seed):
    server = lab.standalone(
        ZOOKEEPER, {"maxSessionTimeout": churn.SESSION_TIMEOUT_MS, "snapCount": 600}
    )
    churn.plant(server.connect())
    judged, copies = set(), []

    def enough():
        for path in set(server.files("snapshot.*")) - judged:
            # Once a later one exists, this one is no longer being written.
            if path != server.files("snapshot.*")[-1]:
                judged.add(path)
                if disk.is_fuzzy(path):
                    copies.append(shutil.copy(path, lab.root))
        return len(copies) >= count

    with churn.Churn([server], seed, pause_s=0):
        wait_until(enough, "fuzzy snapshots")
    server.kill()
    return copies[:count]


@pytest.mark.parametrize(
    "count, kinds",
    [
        (1, [PADDOCK] * 3),
        pytest.param(4, [PADDOCK, PADDOCK, ZOOKEEPER], marks=pytest.mark.long),
    ],
)
def test_a_snapshot_copied_from_a_busy_zookeeper_restores(lab, count, kinds):
    ensemble = lab.ensemble(kinds, start=False)
    alone = lab.server(settings={**WITH_ADMIN, "admin.rateLimiterIntervalInMS": 0})
    everyone = [*ensemble.servers, alone]
    for copy in copy_fuzzy_snapshots(lab, count, seed=count):
        results = [restore(lab, server, copy, "--allow-fuzzy") for server in everyone]
        assert len({(result["zxid"], result["digest"]) for result in results}) == 1

        items = Cli(lab).json_lines("inspect", results[0]["file"])
        sessions = {item["id"] for item in items if item["type"] == "session"}
        stats = [item["stat"] for item in items if item["type"] == "node"]
        assert {stat["ephemeral_owner"] for stat in stats} - {"0x0"} <= sessions
        assert max(int(stat["mzxid"], 16) for stat in stats) <= int(results[0]["zxid"], 16)
        assert len(stats) == Cli(lab).json("inspect", "--verify", copy)["nodes"]
        assert not items[-1]["fuzzy"]

        ensemble.start(), alone.start()
        for number, server in enumerate(everyone):
            write_after(server, int(results[0]["zxid"], 16), f"/after-{number}")
        for server in everyone:
            server.restart(wait=False)
        ensemble.leader(), alone.wait_serving()
        for number, server in enumerate(everyone):
            assert server.connect().exists(f"/after-{number}")
            assert server.metrics()["digest_mismatches_count"] == "0"

        # The admin route repairs it as the command does.
        expected = {item["path"] for item in items if item["type"] == "node"}
        assert fetch_locally(alone, "/commands/restore", Path(copy).read_bytes()).status == 200
        write_after(alone, int(results[0]["zxid"], 16), "/after-route")
        alone.restart()
        assert {*dump_tree(alone.connect()), "/zookeeper/config"} == {*expected, "/after-route"}
        assert alone.metrics()["digest_mismatches_count"] == "0"
