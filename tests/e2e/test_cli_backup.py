"""paddock backup over several members and into a folder, and paddock snapshot."""

import re

import pytest

from harness import HOST, REPOSITORY, ZOOKEEPER, Acl, Perm
from harness.cli import Cli
from harness.web import WITH_ADMIN

ANY_TIME = {**WITH_ADMIN, "admin.rateLimiterIntervalInMS": 0}
USAGE = 2


def by_members(lab, *servers):
    cli = Cli(lab, ",".join(server.address for server in servers))
    cli.env["PADDOCK_ADMIN"] = ""
    return cli


@pytest.mark.sanitize
def test_the_other_members_are_tried(lab):
    ensemble = lab.ensemble(3, ANY_TIME, start=False)
    refusing = ensemble.servers[0]
    refusing.settings["admin.snapshot.enabled"] = False
    leader = ensemble.start().leader()
    leader.connect().create("/kept")

    done = by_members(lab, refusing).run("backup", "found")
    assert done.returncode == 0 and b"snapshots are turned off" in done.stderr

    dead = next(server for server in ensemble.followers() if server is not refusing)
    alive = next(server for server in ensemble.servers if server not in (dead, refusing))
    dead.kill()
    cli = by_members(lab, dead, refusing, alive)
    done = cli.run("backup", "listed")
    assert done.returncode == 0 and dead.address.encode() in done.stderr
    assert "/kept" in cli("inspect", "listed")

    urls = [f"{HOST}:{server.admin_port}" for server in (dead, refusing, alive)]
    assert "no backup was made" in cli.fails("backup", "given", "--admin", ",".join(urls[:2]))
    cli("backup", "given", "--admin", ",".join(urls))
    cli.fails("backup", "other", "--admin", f"{urls[2]},ftp://{HOST}", status=USAGE)
    assert not list(lab.root.glob("other")) + list(lab.root.glob(".paddock*"))


@pytest.mark.sanitize
def test_keep_removes_only_its_own_backups_and_only_after_a_good_one(lab):
    server = lab.standalone(settings=ANY_TIME)
    cli = by_members(lab, server)
    folder = lab.root / "backups"
    assert "no such folder" in cli.fails("backup", "--keep", 2, folder)
    folder.mkdir()
    old, older, oldest, future, link = (
        folder / f"paddock-{year}0101T000000Z-{1:016x}.snapshot"
        for year in (2003, 2002, 2001, 2999, 2000)
    )
    others = {folder / name for name in ("a.snapshot", "snapshot.1", f"{oldest.name}.keep")}
    for path in (old, older, oldest, future, *others):
        path.write_bytes(b"older")
    link.symlink_to("a.snapshot")
    others.add(link)

    before = set(folder.iterdir())
    Cli(lab).fails("backup", "--keep", 1, folder)
    cli.fails("backup", "--keep", 0, folder, status=USAGE)
    assert set(folder.iterdir()) == before

    made = cli.json("backup", "--keep", 3, folder)
    assert made["removed"] == [str(older), str(oldest)]
    assert {str(path) for path in set(folder.iterdir()) - others} == {
        str(path) for path in (old, future, made["file"])
    }

    # The timer's command, with the newest name in the folder belonging to an older backup.
    unit = (REPOSITORY / "tools/packaging/paddock-backup.service.in").read_text()
    values = {"${BACKUPS_KEPT}": 1, "${BACKUP_FOLDER}": folder}
    _, *words = re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)[0].split()
    server.connect().create("/later")
    assert f"removed {future}" in cli.lines(*(values.get(word, word) for word in words))
    (left,) = set(folder.iterdir()) - others
    assert "/later" in cli("inspect", left) and others < set(folder.iterdir())


@pytest.mark.parametrize("goes_back", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_snapshot_step_of_the_migration_page(lab, goes_back):
    server = lab.standalone(settings=WITH_ADMIN)
    client = server.connect().login("ops:secret")
    client.create("/closed", b"data", [Acl(Perm.ALL, "auth", "")])
    page = (REPOSITORY / "docs/migration.md").read_text()
    (step,) = re.findall(r"^ *sudo -u zookeeper paddock (.*snapshot)$", page, re.MULTILINE)
    cli = by_members(lab, server)

    assert cli.json(*step.split())["zxid"] == hex(client.last_zxid)
    assert server.files("snapshot.*")[-1].name == f"snapshot.{client.last_zxid:x}"
    assert "rateLimiterIntervalInMS" in cli.fails(*step.split())
    if goes_back:
        server.stop()
        server.restart(ZOOKEEPER)
        assert server.connect().login("ops:secret").get("/closed")[0] == b"data"
