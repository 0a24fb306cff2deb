"""The folders stay bounded, a disk that fills is purged, and `paddock purge`."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from harness import Flag, binary, disk, wait_until
from harness.cli import Cli

MIB = 1 << 20
BUDGET = "paddock.diskBudgetInKb"
SMALL_BUDGET = {BUDGET: 16 << 10}


def sizes(server):
    """Each file's length, or its blocks if those are more."""
    found = {}
    for path in server.files("*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found[path.name] = max(status.st_size, status.st_blocks * 512)
    return found


def history(server):
    return server.files("snapshot.*") + server.files("log.*")


def write(server, mebibytes):
    """Sets /value four times a MiB, and returns its version."""
    client = server.connect()
    if not client.exists("/value"):
        client.create("/value")
    for _ in range(4 * mebibytes):
        version = client.set("/value", bytes(MIB // 4)).version
    client.close()
    return version


def watch_full_speed_sets(server, seconds, *options):
    """The most that the folders held, and the greatest size of each file that was seen."""
    command = [binary("paddock-bench"), "set", "-s", server.address, "--keep", "-q", "-w", "0"]
    command += map(str, ["-d", seconds, *options])
    peak, seen = 0, {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
        try:
            while load.poll() is None:
                now = sizes(server)
                peak = max(peak, sum(now.values()))
                seen.update((name, max(size, seen.get(name, 0))) for name, size in now.items())
                with suppress(subprocess.TimeoutExpired):
                    load.wait(0.02)
        finally:
            load.kill()
    assert load.returncode == 0
    return peak, seen


def largest(seen, prefix):
    return max(size for name, size in seen.items() if name.startswith(prefix))


@pytest.mark.sanitize
def test_the_default_keeps_to_its_budget_and_spares_older_files(lab):
    server = lab.standalone(settings={"autopurge.purgeInterval": 0, **SMALL_BUDGET})
    write(server, 24)
    server.stop()
    inherited = sizes(server)
    assert sum(inherited.values()) > 24 * MIB

    server.settings["autopurge.purgeInterval"] = None
    for _ in range(2):
        server.restart()
        version = write(server, 20)
    now = sizes(server)
    assert inherited.items() <= now.items()
    added = [size for name, size in now.items() if name not in inherited]
    assert sum(added) <= 16 * MIB + 5 * largest(now, "snapshot.")
    # 13/16 of the budget, less one log and its snapshot. A file counts as 1 MiB at least.
    assert sum(max(size, MIB) for size in added) > 8 * MIB
    server.restart()
    assert server.connect().exists("/value").version == version


def test_writers_slow_down_for_snapshots_that_cannot_keep_up(lab):
    # Compression makes each snapshot slow and small, which leaves the log little room.
    server = lab.standalone(settings={"snapshot.compression.method": "gz", **SMALL_BUDGET})
    client = server.connect()
    for n in range(60):
        client.create(f"/ballast{n}", bytes(MIB // 2))
    _, seen = watch_full_speed_sets(server, 2, "-v", 4000, "-c", 8, "--keys", 10)
    # The limit, a batch that began below it, and rounding up to preAllocSize.
    assert largest(seen, "log.") <= (16 * MIB + largest(seen, "snapshot.")) // 5 + 2 * MIB + MIB


@pytest.fixture
def small_disk(lab):
    """A stopped server on 48 MiB that only it can see, and the path by which the test can too."""
    server = lab.server(settings={"dataDir": lab.root / "disk", "dataLogDir": None})
    (lab.root / "disk").mkdir()
    script = 'mount -t tmpfs -o size=48m small "$0" && echo mounted && exec sleep infinity'
    holder = lab.spawn("mount", ["unshare", "--mount", "sh", "-c", script, str(lab.root / "disk")])
    wait_until(lambda: "mounted" in holder.output(), "the mount")
    server.wrapper = ["nsenter", "--mount", "--target", str(holder.pid)]
    server.data_dir = server.log_dir = Path(f"/proc/{holder.pid}/root{lab.root}/disk")
    return server


def test_an_interval_may_be_shorter_than_an_hour(lab):
    server = lab.standalone(settings={"autopurge.purgeInterval": "1s", "snapCount": 4})
    (first,) = server.files("snapshot.*")
    client = server.connect()
    wait_until(lambda: client.set("/", b"") and not first.exists(), "a purge after the first")


@pytest.mark.parametrize("hours", [None, 1])
def test_a_small_disk_does_not_fill(small_disk, hours):
    small_disk.settings["autopurge.purgeInterval"] = hours
    version = write(small_disk.start(), 120)
    small_disk.restart()
    assert small_disk.connect().exists("/value").version == version


@pytest.mark.parametrize("hours", [None, 1, 0])
def test_a_server_starts_on_a_full_disk(lab, small_disk, hours):
    """With 0 hours the files are from before the default, so only the command removes them."""
    server = small_disk
    server.settings.update({"autopurge.purgeInterval": hours, "snapCount": 8})
    version = write(server.start(), 10)
    server.kill()
    for draft in server.files("paddock-draft.*"):  # the start would free their space
        draft.unlink()
    # A torn tail has to be saved before the server can serve.
    newest = server.files("log.*")[-1]
    with newest.open("r+b") as log:
        log.seek(disk.log_records(newest)[-1].end)
        log.write(b"\xff" * 100)
    with (server.data_dir / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(server.data_dir).free)
    if hours == 0:
        server.settings["autopurge.purgeInterval"] = None
        assert "paddock purge" in server.fail_to_start()[1]
        Cli(lab)("purge", "--data-dir", server.data_dir)
    assert write(server.start(), 2) == version + 8


@pytest.mark.sanitize
def test_the_purge_command(lab):
    server = lab.standalone(settings={"snapCount": 4})
    client = server.connect()
    wait_until(
        lambda: client.create("/n", flags=Flag.SEQUENTIAL) and len(server.files("snapshot.*")) > 7,
        "eight snapshots",
    )
    nodes = sorted(client.children("/"))
    cli = Cli(lab)
    assert "in use" in cli.fails("purge", "--config", server.config)
    server.stop()

    before = history(server)
    assert "at least 3" in cli.fails("purge", "-c", server.config, "--keep", 2, status=2)
    assert "--config or --data-dir" in cli.fails("purge", status=2)
    assert "No such file" in cli.fails("purge", "--data-dir", "missing")
    planned = cli.json("purge", "--config", server.config, "--keep", 5, "--dry-run")
    assert history(server) == before and not (lab.root / "missing").exists()

    done = cli.json("purge", "--config", server.config, "--keep", 5)
    assert done == {**planned, "dry_run": False} and done["bytes"] > 0
    assert set(map(Path, done["files"])) == set(before) - set(history(server))
    assert len(server.files("snapshot.*")) == 5

    printed = cli.lines("purge", "--data-dir", server.data_dir, "--data-log-dir", server.log_dir)
    assert printed[-1].startswith(f"Removed {len(printed) - 1} files")
    _, *later = server.files("snapshot.*")
    assert len(later) == 2
    assert sorted(server.start().connect().children("/")) == nodes


@pytest.mark.long
@pytest.mark.parametrize("value_bytes", [100, 4000])
def test_ten_minutes_of_sets_stay_within_the_bound(lab, value_bytes):
    """$PADDOCK_SOAK_SECONDS, $PADDOCK_SOAK_BUDGET_KB and $PADDOCK_SOAK_KEYS change the run."""
    budget_kb = os.environ.get("PADDOCK_SOAK_BUDGET_KB")
    seconds = os.environ.get("PADDOCK_SOAK_SECONDS", 600)
    keys = os.environ.get("PADDOCK_SOAK_KEYS", 1000)
    defaults = {"preAllocSize": None, "paddock.reactors": None}
    server = lab.standalone(settings={**defaults, BUDGET: budget_kb})
    peak, seen = watch_full_speed_sets(server, seconds, "-v", value_bytes, "--keys", keys)
    bound = int(budget_kb or 4 << 20) * 1024 + 5 * largest(seen, "snapshot.")
    print(f"at most {peak // MIB} MiB, against a bound of {bound // MIB} MiB")
    assert peak <= bound
    assert not (server.log_dir / "version-2/log.1").exists(), "too little was written to tell"
