"""Restarts on files that were left by a crash, damaged, or written by the other kind of server."""

import fcntl
import shutil
import signal

import pytest

from harness import (
    PADDOCK,
    ZOOKEEPER,
    Acl,
    Err,
    Flag,
    Perm,
    assert_same_dump,
    assert_same_trees,
    churn,
    disk,
    dump_tree,
    op,
    wait_until,
)
from harness.cli import Cli

LASTING = {"maxSessionTimeout": churn.SESSION_TIMEOUT_MS, "extendedTypesEnabled": True}


def plant_one_of_each(client):
    client.run_all([
        op.create("/kinds", None, [Acl(Perm.ALL, "world", "anyone"), Acl(3, "digest", "a:b")]),
        op.create("/kinds/mine", b"", flags=Flag.EPHEMERAL),
        op.create_container("/kinds/box"),
        op.create_ttl("/kinds/ttl", 3_600_000),
        op.multi(op.create2("/kinds/first"), op.create_ttl("/kinds/second", 3_600_000),
                 op.create_container("/kinds/third"), op.create("/kinds/名前", bytes(200_000))),
    ])  # fmt: skip


def tree_by_zookeeper(lab, crashed):
    """What ZooKeeper itself makes of a copy of the files."""
    oracle = lab.server(ZOOKEEPER, LASTING)
    # A write in a ring can outlive its process, and holds the log's lock until it has landed.
    for log in crashed.files("log.*"):
        with log.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    shutil.copytree(crashed.data_dir, oracle.data_dir, dirs_exist_ok=True)
    shutil.copytree(crashed.log_dir, oracle.log_dir)
    tree = dump_tree(oracle.start().connect())
    oracle.kill()
    return tree


def kill_on_a_fuzzy_snapshot(server):
    """Kills the server at a moment when the snapshot that a restart will load is fuzzy."""

    def newest_is_fuzzy():
        return disk.is_fuzzy([p for p in server.files("snapshot.*") if disk.looks_whole(p)][-1])

    def paused_on_one():
        if not newest_is_fuzzy():
            return False
        server.pause()
        return newest_is_fuzzy() or server.resume()

    wait_until(paused_on_one, "a fuzzy snapshot")
    server.kill()


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))]
)
def test_a_killed_zookeeper_and_a_killed_paddock_take_over_from_each_other(lab, seed):
    server = lab.standalone(ZOOKEEPER, {**LASTING, "snapCount": 600})
    owner = server.connect(timeout_ms=churn.SESSION_TIMEOUT_MS)
    plant_one_of_each(owner)
    churn.plant(owner)
    writer = lab.writer([server])
    with churn.Churn([server], seed, pause_s=0) as load:
        load.wait_progress(2000)
        kill_on_a_fuzzy_snapshot(server)
    writer.halt()
    expected = tree_by_zookeeper(lab, server)
    server.restart(PADDOCK)
    assert_same_dump(assert_same_trees([server]), expected)
    writer.verify([server])
    assert server.adopt(owner).run(op.get_ephemerals()) == ["/kinds/mine"]

    last_by_zookeeper = disk.named_zxid(server.files("snapshot.*")[-1])
    second_writer = lab.writer([server], "/second")
    with churn.Churn([server], -seed) as load:
        load.wait_progress(3000)
        second_writer.wait_progress()
        wait_until(
            lambda: disk.named_zxid(server.files("snapshot.*")[-1]) > last_by_zookeeper,
            "a snapshot by Paddock",
        )
        server.kill()
    second_writer.halt()
    unrepaired = tree_by_zookeeper(lab, server)
    server.restart()
    assert_same_dump(assert_same_trees([server]), unrepaired)
    server.restart(ZOOKEEPER)
    assert_same_dump(assert_same_trees([server]), unrepaired)
    second_writer.verify([server])
    assert server.adopt(owner).run(op.get_ephemerals()) == ["/kinds/mine"]


def logs_begun_by(server, snapshot):
    zxid = disk.named_zxid(snapshot)
    return [log for log in server.files("log.*") if disk.named_zxid(log) <= zxid]


@pytest.mark.parametrize("method", ["gz", "snappy"])
def test_compressed_snapshots_pass_both_ways(lab, method):
    settings = {**LASTING, "snapshot.compression.method": method, "snapCount": 100}
    server = lab.standalone(settings=settings)
    client = server.connect()
    plant_one_of_each(client)
    client.run_all(op.create(f"/n{number}", str(number) * 200) for number in range(300))
    wait_until(lambda: len(server.files(f"snapshot.*.{method}")) > 1, "a snapshot")
    expected = dump_tree(client)
    for kind in ZOOKEEPER, PADDOCK:
        server.stop()
        *older, newest = server.files("snapshot.*")
        assert newest.suffix == f".{method}"
        for path in older + logs_begun_by(server, newest)[:-1]:
            path.unlink()
        server.restart(kind)
        assert_same_dump(assert_same_trees([server]), expected)
    assert disk.named_zxid(newest) > 300


@pytest.mark.sanitize
def test_repeated_kills_lose_no_acknowledged_write(lab):
    server = lab.standalone(settings={**LASTING, "snapCount": 300})
    churn.plant(server.connect())
    writer = lab.writer([server])
    with churn.Churn([server], seed=7):
        for _ in range(10):
            writer.wait_progress(15)
            server.restart()
        writer.wait_progress()
    writer.verify([server])
    assert_same_trees([server])


@pytest.mark.sanitize
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_stops_a_busy_server_cleanly(lab, server, client, how):
    churn.plant(client)
    writer = lab.writer([server])
    with churn.Churn([server], seed=8):
        writer.wait_progress()
        server.stop(how)
    server.start()
    writer.wait_progress()
    writer.verify([server])


def test_a_restart_gives_a_session_its_timeout_again_and_no_more(server):
    client = server.connect(timeout_ms=3000)
    client.create("/mine", flags=Flag.EPHEMERAL)
    server.restart()
    watcher = server.connect()
    assert watcher.exists("/mine", watch=True).ephemeral_owner == client.session_id
    assert watcher.next_event().path == "/mine"


def names(count):
    return [f"n{number:03}" for number in range(count)]


def write_nodes(server, first, last):
    client = server.connect()
    for name in names(last)[first:]:
        client.create(f"/{name}", name * 30)


def surviving_nodes(server):
    return server.start().connect().children("/")[:-1]


def cut(path, length):
    with path.open("r+b") as file:
        file.truncate(length)


@pytest.fixture
def crashed(server):
    """Killed before the watermark had caught up with the last of 50 writes."""
    client = server.connect()
    client.run_all(op.create(f"/{name}", name * 30) for name in names(49))
    watermarks = {path: path.read_bytes() for path in server.files("paddock-watermark")}
    client.create("/n049", "n049" * 30)
    server.kill()
    for path, content in watermarks.items():
        path.write_bytes(content)
    return server


TEARS = {
    "file ends in the header": lambda log, last: cut(log, last.start + 9),
    "file ends in the body": lambda log, last: cut(log, last.end - 20),
    "end is zeros": lambda log, last: disk.overwrite(log, last.end - 20, bytes(20)),
    "bad checksum": lambda log, last: disk.flip_byte(log, last.end - 20),
    "absurd length": lambda log, last: disk.overwrite(log, last.start + 8, b"\x7f\xff\xff\xff"),
}


@pytest.mark.sanitize
@pytest.mark.parametrize("tear", TEARS)
def test_a_torn_tail_is_set_aside_and_the_rest_is_served(crashed, tear):
    log = crashed.files("log.*")[-1]
    last = disk.log_records(log)[-1]
    TEARS[tear](log, last)
    torn = log.read_bytes()[last.start :].rstrip(b"\0")
    before = set(crashed.home.rglob("*"))
    assert surviving_nodes(crashed) == names(49)
    added = [path for path in set(crashed.home.rglob("*")) - before if path.is_file()]
    (side,) = [path for path in added if path.read_bytes().rstrip(b"\0") == torn]
    assert side.name in crashed.output()
    assert not side.name.startswith(("log.", "snapshot."))
    write_nodes(crashed, 49, 60)
    crashed.kill()
    assert surviving_nodes(crashed) == names(60)


def test_zookeeper_starts_on_a_log_whose_tail_paddock_cut(crashed):
    log = crashed.files("log.*")[-1]
    TEARS["bad checksum"](log, disk.log_records(log)[-1])
    assert surviving_nodes(crashed) == names(49)
    crashed.kill()
    crashed.kind = ZOOKEEPER
    assert surviving_nodes(crashed) == names(49)


def contents(server):
    return {path: path.read_bytes() for path in server.files("log.*") + server.files("snapshot.*")}


def assert_refuses_to_start(server, *mentions):
    before = contents(server)
    _, output = server.fail_to_start()
    assert [mention for mention in mentions if mention not in output] == [], output
    assert contents(server) == before


@pytest.mark.sanitize
@pytest.mark.parametrize("at", [7, 11, 60], ids=["checksum", "length", "body"])
def test_damage_before_the_tail_stops_the_start(crashed, at):
    log = crashed.files("log.*")[-1]
    record = disk.log_records(log)[20]
    disk.flip_byte(log, record.start + at)
    assert_refuses_to_start(crashed, log.name, str(record.start))
    disk.flip_byte(log, record.start + at)
    assert surviving_nodes(crashed) == names(50)


def test_a_bad_last_record_after_a_clean_stop_is_damage_with_a_way_out(lab, server):
    write_nodes(server, 0, 50)
    server.stop()
    log = server.files("log.*")[-1]
    last = disk.log_records(log)[-1]
    (watermark,) = server.files("paddock-watermark")
    shown = Cli(lab).json("inspect", watermark)
    assert (shown["zxid"], shown["mark"]) == (hex(last.zxid), "none")
    TEARS["bad checksum"](log, last)
    assert_refuses_to_start(server, log.name, str(last.start), f"remove {watermark}")
    watermark.unlink()
    assert surviving_nodes(server) == names(49)


def test_a_tree_that_is_not_the_logged_one_is_served_only_on_request(server, client):
    client.run_all([op.create("/fact", b"true"), op.create("/later")])
    server.kill()
    disk.forge(server.files("log.*")[-1], b"true", b"fake")
    assert_refuses_to_start(server, "diverged", "paddock.startDiverged")

    server.settings["paddock.startDiverged"] = True
    server.start().connect().create("/accepted")
    server.settings["paddock.startDiverged"] = None
    server.restart()
    assert dump_tree(server.connect()).keys() >= {"/fact", "/later", "/accepted"}


def test_a_missing_record_stops_the_start(crashed):
    log = crashed.files("log.*")[-1]
    record, raw = disk.log_records(log)[20], log.read_bytes()
    log.write_bytes(raw[: record.start] + raw[record.end :])
    assert_refuses_to_start(crashed, log.name, str(record.start))


def test_logs_without_a_snapshot_are_trusted_only_on_request(crashed):
    for snapshot in crashed.files("snapshot.*"):
        snapshot.unlink()
    assert_refuses_to_start(crashed, "snapshot.trust.empty")
    crashed.settings["snapshot.trust.empty"] = True
    assert surviving_nodes(crashed) == names(50)


@pytest.fixture
def long_lived(lab):
    """A stopped server with at least six snapshots, which hold most of its 600 nodes."""
    server = lab.standalone(settings={"snapCount": 40})
    for first in range(0, 600, 100):
        before = len(server.files("snapshot.*"))
        write_nodes(server, first, first + 100)
        wait_until(lambda: len(server.files("snapshot.*")) > before, "another snapshot")
    server.stop()
    assert len(server.files("snapshot.*")) >= 6
    return server


@pytest.mark.sanitize
def test_a_bad_snapshot_gives_way_to_an_older_one(long_lived):
    *_, second, newest = long_lived.files("snapshot.*")
    disk.flip_byte(newest, newest.stat().st_size // 2)
    cut(second, second.stat().st_size // 2)
    assert surviving_nodes(long_lived) == names(600)
    assert newest.name in long_lived.output()


def test_a_bad_snapshot_with_no_log_to_cover_it_stops_the_start(long_lived):
    _, *later = long_lived.files("snapshot.*")
    for snapshot in later:
        disk.flip_byte(snapshot, 100)
    missing = long_lived.files("log.*")[1]
    missing.unlink()
    assert_refuses_to_start(long_lived, long_lived.files("log.*")[1].name)


def test_autopurge_keeps_three_snapshots_and_the_logs_they_need(long_lived):
    long_lived.settings.update(
        {"autopurge.purgeInterval": 1, "autopurge.snapRetainCount": 1, "snapCount": None}
    )
    stranger = long_lived.data_dir / "version-2" / "notes.txt"
    stranger.write_text("not ours")
    long_lived.start()

    def purged():
        snapshots = long_lived.files("snapshot.*")
        return len(snapshots) in (3, 4) and len(logs_begun_by(long_lived, snapshots[0])) == 1

    wait_until(purged, "the purge")
    long_lived.stop()
    for snapshot in long_lived.files("snapshot.*")[1:]:
        snapshot.unlink()
    assert surviving_nodes(long_lived) == names(600)
    assert stranger.exists()


@pytest.mark.parametrize("shared", ["dataDir", "dataLogDir"])
def test_a_second_server_on_the_same_folder_is_refused(lab, server, client, shared):
    second = lab.server(settings={shared: server.settings[shared]})
    _, output = second.fail_to_start()
    assert str(server.settings[shared]) in output
    assert client.create("/still") == "/still"


def test_a_log_that_cannot_be_written_stops_the_server_and_loses_nothing(lab):
    server = lab.server(settings={"preAllocSize": 64})
    server.wrapper = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=1000000"]
    client = server.start().connect()
    acknowledged = []
    with pytest.raises(OSError):
        for name in names(200):
            assert client.error(op.create(f"/{name}", bytes(10_000))) == Err.OK
            acknowledged.append(name)
    status, output = server.wait_exit()
    assert status != 0 and "File too large" in output
    server.wrapper = []
    assert acknowledged and surviving_nodes(server)[: len(acknowledged)] == acknowledged
