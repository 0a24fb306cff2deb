"""Applications on the surviving members do not notice a change of leader."""

import http.client
import threading
from contextlib import closing
from pathlib import Path

import pytest

from harness import HOST, java, wait_until
from harness.cli import Cli
from harness.server import JARS

pytestmark = pytest.mark.long

ROUNDS = 10
USUAL_TICKS = {"tickTime": 2000, "initLimit": 10, "syncLimit": 5}
CURATOR_JARS = "zookeeper slf4j-simple guava curator-client curator-framework curator-recipes"
TABLE_PATH = "/tables/events"


@pytest.fixture
def ensemble(lab):
    """The usual ticks, and the server's defaults in place of the harness's tuning."""
    made = lab.ensemble(3, USUAL_TICKS, start=False)
    for server in made.servers:
        tuning = ["maxSessionTimeout", "maxClientCnxns", "preAllocSize"]
        tuning += [key for key in server.settings if key.startswith("paddock.")]
        server.settings.update(dict.fromkeys(tuning))
    return made.start()


def change_leaders(lab, ensemble, wait_progress):
    """Each round hands over to every member in turn, and kills the third while it leads."""
    cli = Cli(lab, ensemble.hosts)
    for _ in range(ROUNDS):
        for successor in ensemble.servers:
            cli("transfer-leader", successor.myid)
            assert ensemble.leader() is successor
            wait_progress()
        ensemble.servers[2].kill()
        wait_progress()
        ensemble.start()


def test_a_curator_leader_latch_is_never_suspended(lab, ensemble):
    first, second, _ = ensemble.servers
    first.connect().create("/writes")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"
    classpath = ":".join(f"{JARS}/{name}.jar" for name in CURATOR_JARS.split())
    source = str(Path(__file__).parent / "clients" / "Latch.java")
    command = java(classpath, quiet, source, first.address, second.address)
    program = lab.spawn("curator", command)
    undisturbed = ["holder CONNECTED", "rival CONNECTED", "holder leads"]

    def events():
        assert program.running(), program.output()
        return program.output().splitlines()

    def wait_progress():
        store = first.connect()
        wanted = store.exists("/writes").version + 10
        wait_until(lambda: events() and store.exists("/writes").version >= wanted, "writes")
        store.close()
        assert events() == undisturbed

    wait_until(lambda: "holder leads" in events(), "the holder to lead", 200)
    wait_progress()
    change_leaders(lab, ensemble, wait_progress)

    # The rival's watch is as old as its session.
    first.connect().create("/release")
    wait_until(lambda: "rival leads" in events(), "the rival to take over")
    assert events() == [*undisturbed, "rival leads"]


def xml(settings):
    if not isinstance(settings, dict):
        return str(settings)
    return "".join(f"<{key}>{xml(value)}</{key}>" for key, value in settings.items())


class Replica:
    """One ClickHouse server that knows one member, and a thread that inserts without retries."""

    def __init__(self, lab, name, member):
        self.name = name
        self.member = member
        self.port = lab.port()
        self.inserted = []
        self.failures = []
        self.stopping = threading.Event()
        self.inserter = threading.Thread(target=self.insert_rows, daemon=True)
        home = lab.root / name
        home.mkdir()
        config = home / "config.xml"
        config.write_text(xml({"yandex": self.settings(lab, home)}))
        self.process = lab.spawn(name, ["/usr/sbin/clickhouse-server", f"--config-file={config}"])
        lab.cleanup.callback(self.stopping.set)

    def settings(self, lab, home):
        user = {"password": "", "networks": {"ip": HOST}, "profile": "default", "quota": "default"}
        return {
            "logger": {"console": 1, "level": "warning"},
            "listen_host": HOST,
            "http_port": self.port,
            "tcp_port": lab.port(),
            "interserver_http_host": HOST,
            "interserver_http_port": lab.port(),
            "path": f"{home}/data/",
            "tmp_path": f"{home}/tmp/",
            "user_files_path": f"{home}/user_files/",
            "format_schema_path": f"{home}/format_schemas/",
            "mark_cache_size": 1 << 28,
            "zookeeper": {"node": {"host": HOST, "port": self.member.port}},
            "users": {"default": user},
            "profiles": {"default": ""},
            "quotas": {"default": ""},
        }

    def query(self, sql):
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=90)) as connection:
            connection.request("POST", "/", sql)
            reply = connection.getresponse()
            text = reply.read().decode()
        assert reply.status == 200, f"{self.name}: {sql}: {text}"
        return text.splitlines()

    def serving(self):
        assert self.process.running(), self.process.output()
        try:
            return self.query("SELECT 1")
        except ConnectionRefusedError:
            return None

    def create_table(self):
        wait_until(self.serving, "ClickHouse to start")
        engine = f"ReplicatedMergeTree('{TABLE_PATH}', '{self.name}')"
        self.query(f"CREATE TABLE events (id String) ENGINE = {engine} ORDER BY id")
        wait_until(self.session, "the replica to be active")

    def session(self):
        with closing(self.member.connect()) as store:
            stat = store.exists(f"{TABLE_PATH}/replicas/{self.name}/is_active")
        return stat and stat.ephemeral_owner

    def insert_rows(self):
        try:
            while not self.stopping.is_set():
                row = f"{self.name}-{len(self.inserted)}"
                self.query(f"INSERT INTO events VALUES ('{row}')")
                self.inserted.append(row)
        except Exception as error:
            self.failures.append(error)

    def wait_progress(self):
        wanted = len(self.inserted) + 3
        wait_until(lambda: self.failures or len(self.inserted) >= wanted, "inserts")
        assert not self.failures

    def stop_inserting(self):
        self.stopping.set()
        self.inserter.join()
        assert not self.failures


def test_clickhouse_replicas_fail_no_insert(lab, ensemble):
    replicas = [Replica(lab, f"replica{member.myid}", member) for member in ensemble.servers[:2]]
    for replica in replicas:
        replica.create_table()
    sessions = [replica.session() for replica in replicas]
    for replica in replicas:
        replica.inserter.start()

    def wait_progress():
        for replica in replicas:
            replica.wait_progress()

    wait_progress()
    change_leaders(lab, ensemble, wait_progress)

    for replica in replicas:
        replica.stop_inserting()
    rows = sorted(row for replica in replicas for row in replica.inserted)
    for replica in replicas:
        replica.query("SYSTEM SYNC REPLICA events")
        assert replica.query("SELECT id FROM events ORDER BY id") == rows
    assert [replica.session() for replica in replicas] == sessions
