"""Other people's suites and systems with three Paddock members behind them."""

import json
import os
import pwd
import signal
import subprocess
import sys
import urllib.request
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import kazoo
import pytest

from harness import HOST, assert_same_trees, java, wait_until

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
CURATOR_JARS = (
    "zookeeper slf4j-simple guava curator-client curator-framework curator-recipes "
    "curator-x-discovery"
)
RECIPES = (
    "mutex read-write-lock semaphore leader-latch leader-selector barrier counter "
    "sequential-ids configuration discovery"
).split()


def test_the_kazoo_suite_passes_whole(lab):
    suite = Path(kazoo.__file__).parent / "tests"
    report = lab.root / "report.xml"
    command = [
        *(sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", "--disable-warnings"),
        *("-p", "kazoo_launcher", "-p", "no:cacheprovider", f"--junitxml={report}", suite),
        *(f"--ignore={suite / name}" for name in ("test_build.py", "test_utils.py")),
    ]
    env = {"PYTHONPATH": f"{HERE}:{HERE / 'clients'}", "TMPDIR": str(lab.root)}
    status = lab.spawn("kazoo", command, env).wait(1800)
    cases = ElementTree.parse(report).findall(".//testcase")
    troubles = [
        f"{case.get('classname')}.{case.get('name')}: {outcome.tag}\n{outcome.text}"
        for case in cases
        for outcome in case
        if outcome.tag in ("failure", "error", "skipped")
    ]
    assert not troubles, "\n".join(troubles)
    assert (status, len(cases)) == (0, 467)


@pytest.mark.parametrize("kills", [0, 4], ids=["calm", "leader killed"])
def test_curator_recipes_keep_their_promises(lab, ensemble, kills):
    classpath = ":".join(f"/usr/share/java/{name}.jar" for name in CURATOR_JARS.split())
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    source = str(HERE / "clients" / "Recipes.java")
    program = lab.spawn("curator", java(classpath, quiet, source, ensemble.hosts))

    def rounds():
        assert program.running(), program.output()[-3000:]
        return Counter(program.output().splitlines())

    def wait_for_more_rounds(count):
        before = rounds()

        def all_advanced():
            gained = rounds() - before
            return all(gained[f"round {name}"] >= count for name in RECIPES)

        wait_until(all_advanced, "every recipe to go on", 200)

    wait_for_more_rounds(10)
    for _ in range(kills):
        ensemble.leader().kill()
        wait_for_more_rounds(3)
        ensemble.start()
    ensemble.leader().connect().create("/stop")
    assert program.wait() == 0
    assert ("interruptions 0" in program.output()) == (kills == 0)


class Database:
    """One PostgreSQL server under its own Patroni."""

    def __init__(self, lab, name, ensemble):
        self.name = name
        self.home = lab.root / name
        self.port, self.api_port = lab.port(), lab.port()
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.home.mkdir()
        # PostgreSQL refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            lab.root.chmod(0o711)
            os.chown(self.home, pwd.getpwnam(user).pw_uid, -1)
        config = self.home / "patroni.yml"
        config.write_text(json.dumps(self.settings(ensemble)))
        lab.cleanup.callback(self.kill_postgres)
        self.patroni = lab.spawn(name, ["patroni", config], {"HOME": str(self.home)}, user)

    def settings(self, ensemble):
        api, sql = f"{HOST}:{self.api_port}", f"{HOST}:{self.port}"
        return {
            "scope": "shop",
            "name": self.name,
            "zookeeper": {"hosts": ensemble.hosts.split(",")},
            "restapi": {"listen": api, "connect_address": api},
            "watchdog": {"mode": "off"},
            "bootstrap": {
                "dcs": {"ttl": 20, "loop_wait": 1, "retry_timeout": 8},
                "initdb": ["no-sync", {"auth": "trust"}],
            },
            "postgresql": {
                "listen": sql,
                "connect_address": sql,
                "data_dir": str(self.home / "data"),
                "bin_dir": str(self.bin),
                "pgpass": str(self.home / "pgpass"),
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "postgres"},
                },
                "basebackup": {"checkpoint": "fast"},
                "parameters": {"unix_socket_directories": str(self.home), "fsync": "off"},
            },
        }

    def role(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{HOST}:{self.api_port}/patroni", timeout=10) as reply:
                status = json.load(reply)
        except OSError:
            return None
        return status["state"] == "running" and status["role"].replace("master", "primary")

    def query(self, sql):
        target = ["-h", HOST, "-p", str(self.port), "-U", "postgres"]
        command = [self.bin / "psql", "-XAtq", *target, "-c", sql]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.split()

    def kill_postgres(self):
        """The postmaster leaves Patroni's process group, so it needs a signal of its own."""
        pid_file = self.home / "data" / "postmaster.pid"
        if pid_file.exists():
            os.kill(int(pid_file.read_text().split()[0]), signal.SIGQUIT)
            wait_until(lambda: not pid_file.exists(), "PostgreSQL to exit")


def test_patroni_fails_a_primary_over(lab, ensemble):
    first = Database(lab, "first", ensemble)
    wait_until(lambda: first.role() == "primary", "a primary", 200)
    second = Database(lab, "second", ensemble)
    wait_until(lambda: second.role() == "replica", "a replica", 200)

    ensemble.leader().kill()
    first.query("create table orders as select 1 as id")
    wait_until(lambda: second.query("select id from orders") == ["1"], "replication")
    ensemble.start()
    store = ensemble.leader().connect()
    assert store.get("/service/shop/leader")[0] == b"first"
    assert (first.role(), second.role()) == ("primary", "replica")

    first.patroni.kill()
    first.kill_postgres()
    wait_until(lambda: second.role() == "primary", "the failover", 200)
    assert second.query("insert into orders values (2); select id from orders") == ["1", "2"]
    assert store.get("/service/shop/leader")[0] == b"second"
    second.patroni.signal(signal.SIGTERM)
    second.patroni.wait()
    assert "/service/shop/leader" not in assert_same_trees(ensemble.servers)
