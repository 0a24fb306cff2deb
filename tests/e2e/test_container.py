"""The entrypoint, the seccomp profile, the StatefulSet and the Containerfile, with no engine."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from container import confined, image
from container.cluster import CONTAINER, MANIFESTS, POD, PORTS, SET, Cluster
from container.namespaces import Network
from harness import HOST, Client, Closed, binary, wait_until
from harness.io_uring import needs_io_uring
from harness.prefix import Prefix

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="makes namespaces, and changes user")


class Entrypoint:
    def __init__(self, lab):
        self.prefix = Prefix(lab)
        self.conf, self.data = lab.root / "conf", lab.root / "da\\ta"
        self.folders = {
            "ZOO_CONF_DIR": str(self.conf),
            "ZOO_DATA_DIR": str(self.data),
            "ZOO_DATA_LOG_DIR": str(lab.root / "datalog"),
            "ZOO_LOG_DIR": str(lab.root / "logs"),
        }

    def env(self, **variables):
        return {"PATH": self.prefix.path, **self.folders, **variables}

    def run(self, *command, user=None, **variables):
        return subprocess.run(
            [self.prefix.entrypoint, *(command or ["true"])],
            env=self.env(**variables), cwd="/", user=user, capture_output=True, text=True,
        )  # fmt: skip

    def lines(self):
        return (self.conf / "zoo.cfg").read_text().splitlines()


@pytest.fixture
def entrypoint(lab):
    return Entrypoint(lab)


def test_the_defaults_are_the_official_images_but_for_purging(entrypoint):
    assert entrypoint.run("sh", "-c", "exit 7").returncode == 7
    assert entrypoint.lines()[2:] == [
        "tickTime=2000",
        "initLimit=5",
        "syncLimit=2",
        "maxClientCnxns=60",
        "standaloneEnabled=true",
        "admin.enableServer=true",
        "autopurge.snapRetainCount=3",
        "server.1=localhost:2888:3888;2181",
    ]
    assert (entrypoint.data / "myid").read_text() == "1\n"


def test_each_variable_sets_its_key(entrypoint):
    keys = {
        "ZOO_TICK_TIME": "tickTime=500",
        "ZOO_INIT_LIMIT": "initLimit=11",
        "ZOO_SYNC_LIMIT": "syncLimit=7",
        "ZOO_MAX_CLIENT_CNXNS": "maxClientCnxns=0",
        "ZOO_STANDALONE_ENABLED": "standaloneEnabled=false",
        "ZOO_ADMINSERVER_ENABLED": "admin.enableServer=false",
        "ZOO_AUTOPURGE_SNAPRETAINCOUNT": "autopurge.snapRetainCount=9",
        "ZOO_AUTOPURGE_PURGEINTERVAL": "autopurge.purgeInterval=0",
        "ZOO_4LW_COMMANDS_WHITELIST": "4lw.commands.whitelist=srvr, *",
    }
    servers = ["server.1=[::1]:2888:3888;2181", "server.2=0.0.0.0:2888:3888;2181"]
    variables = {name: line.partition("=")[2] for name, line in keys.items()}
    variables |= {"ZOO_SERVERS": "\n  ".join(servers), "ZOO_CFG_EXTRA": "a=$(id) *"}
    assert entrypoint.run(ZOO_MY_ID="2", **variables).returncode == 0
    assert entrypoint.lines()[2:] == [*keys.values(), *servers, "a=$(id)", "*"]
    assert (entrypoint.data / "myid").read_text() == "2\n"


def test_files_that_exist_are_kept(entrypoint):
    entrypoint.run(ZOO_MY_ID="3")
    before = entrypoint.lines()
    assert entrypoint.run(ZOO_MY_ID="3", ZOO_TICK_TIME="1").stderr == ""
    assert "holds 3" in entrypoint.run(ZOO_MY_ID="4").stderr
    assert entrypoint.lines() == before and (entrypoint.data / "myid").read_text() == "3\n"


def test_a_bad_id_is_not_stored(entrypoint):
    done = entrypoint.run(ZOO_MY_ID="zk-1")
    assert done.returncode == 2 and "ZOO_MY_ID" in done.stderr
    assert not entrypoint.data.exists() and not entrypoint.conf.exists()


@needs_root
def test_a_volume_of_another_user_is_named(entrypoint):
    entrypoint.data.mkdir()
    done = entrypoint.run(user=1000)
    assert done.returncode == 2 and f"user 1000 cannot write {entrypoint.data}" in done.stderr


@needs_root
@needs_io_uring
def test_started_as_root_it_serves_as_user_1000_on_io_uring(lab, entrypoint):
    network = Network(lab)
    entrypoint.conf.mkdir()
    os.chown(entrypoint.conf, 1000, 0)
    command = [entrypoint.prefix.entrypoint, "zkServer.sh", "start-foreground"]
    env = entrypoint.env(JVMFLAGS="-Dpaddock.io=io_uring")
    process = lab.spawn("container", [*network.enter, *confined(), *command], env)

    def serves():
        assert process.running(), process.output()
        status = [*network.enter, entrypoint.prefix.script, "status"]
        return b"Mode: standalone" in subprocess.run(status, env=env, capture_output=True).stdout

    wait_until(serves, "the server")
    with network.call(lambda: Client(port=2181, host=HOST)) as client:
        client.handshake().create("/a")
    assert entrypoint.prefix.servers() == [process.pid]
    assert "Uid:\t1000\t1000\t1000" in Path(f"/proc/{process.pid}/status").read_text()
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    assert any("io_uring" in os.path.realpath(descriptor) for descriptor in descriptors)
    assert list((entrypoint.data / "version-2").glob("snapshot.*"))
    process.signal(signal.SIGTERM)
    assert process.wait() == 0


def test_the_profile_refuses_what_it_does_not_list():
    done = subprocess.run([*confined(), "unshare", "--uts", "true"], capture_output=True, text=True)
    assert done.returncode == 1 and "Function not implemented" in done.stderr


def test_the_manifests_fit_each_other_and_the_founding_rules():
    labels = SET["template"]["metadata"]["labels"]
    members = MANIFESTS["Service", SET["serviceName"]]["spec"]
    clients = MANIFESTS["Service", "paddock"]["spec"]
    budget = MANIFESTS["PodDisruptionBudget", "paddock"]["spec"]
    assert members["selector"] == clients["selector"] == labels
    assert budget["selector"] == SET["selector"] == {"matchLabels": labels}
    assert all(PORTS[port["name"]] == port["port"] for port in members["ports"] + clients["ports"])
    # The next test shows that no pod is ready before all of them run and know each other.
    assert SET["podManagementPolicy"] == "Parallel" and members["publishNotReadyAddresses"]
    assert SET["replicas"] - budget["maxUnavailable"] > SET["replicas"] / 2
    volumes = POD["volumes"] + [claim["metadata"] for claim in SET["volumeClaimTemplates"]]
    assert {v["name"] for v in volumes} == {mount["name"] for mount in CONTAINER["volumeMounts"]}


@needs_root
def test_the_statefulset_founds_an_ensemble_rolls_and_refills_a_pod(lab):
    cluster = Cluster(lab)
    first, second, third = cluster.pods

    def await_probe(kind, *pods):
        wait_until(lambda: all(pod.passes(kind) for pod in pods), f"the {kind} probe")

    first.create()
    second.create()
    await_probe("startup", first, second)
    cluster.publish_names()
    wait_until(lambda: "Waiting for member 3" in first.probe("readiness")[1], "the reason")
    assert first.passes("liveness") and not first.passes("readiness")
    third.create()
    cluster.publish_names()
    await_probe("readiness", *cluster.pods)

    def replace(pod, path, with_claims=False):
        pod.delete(with_claims)
        others = [other for other in cluster.pods if other is not pod]
        await_probe("readiness", *others)
        others[0].connect().create(path)
        pod.create()
        cluster.publish_names()
        await_probe("readiness", pod)
        assert pod.connect().exists(path)

    for pod in third, second, first:
        replace(pod, f"/{pod.name}")
    replace(second, "/refilled", with_claims=True)
    written = {pod.name for pod in cluster.pods} | {"refilled", "zookeeper"}
    assert set(second.connect().children("/")) == written


@needs_root
def test_a_reconfig_outlasts_the_containers(lab):
    cluster = Cluster(lab)
    cluster.env["ZOO_CFG_EXTRA"] += " reconfigEnabled=true skipACL=yes"

    def start(pods):
        for pod in pods:
            pod.create()
        cluster.publish_names()
        wait_until(lambda: all(pod.passes("readiness") for pod in pods), "the readiness probe")

    def lacks_member_3(pod):
        # Removing a leader may close connections.
        with suppress(Closed, OSError), pod.connect() as client:
            return b"server.3" not in client.get("/zookeeper/config")[0]

    start(cluster.pods)
    server = f"--server={cluster.pods[0].address}"
    subprocess.run([*cluster.node.enter, binary("paddock"), server, "reconfig", "--remove=3"])
    staying = cluster.pods[:2]
    wait_until(lambda: all(map(lacks_member_3, staying)), "the new membership")
    for pod in cluster.pods:
        pod.delete()
    start(staying)
    assert all(map(lacks_member_3, staying))
    assert all(list(pod.volumes.glob("data/paddock-membership")) for pod in staying)


@needs_root
@pytest.mark.long
def test_the_containerfile_gives_an_image_that_serves(lab):
    built = image.build(lab, {"CMAKE_OPTIONS": "-DCMAKE_BUILD_TYPE=Debug"})
    network = Network(lab)

    def execute(*command):
        inside = [*network.enter, *built.inside(command, {})]
        return subprocess.run(inside, capture_output=True, text=True).stdout

    def start():
        command = built.inside(built.start_command(), {"ZOO_4LW_COMMANDS_WHITELIST": "ruok"})
        engine = lab.spawn("container", [*network.enter, *command])

        def serves():
            assert engine.running(), engine.output()
            return "Mode: standalone" in execute("zkServer.sh", "status")

        wait_until(serves, "the server")
        return engine

    def stop(engine):
        pid = int(Path(f"/proc/{engine.pid}/task/{engine.pid}/children").read_text())
        assert Path(f"/proc/{pid}/comm").read_text() == "paddockd\n"
        os.kill(pid, signal.SIGTERM)
        assert engine.wait() == 0

    engine = start()
    assert execute("sh", "-c", "echo ruok | nc localhost 2181") == "imok"
    execute("paddock", "create", "/kept", "yes")
    assert not (built.root / "data/zookeeper_server.pid").exists()
    stop(engine)
    (log,) = built.root.glob("datalog/version-2/log.*")
    assert log.stat().st_uid == 1000
    engine = start()
    assert execute("paddock", "get", "/kept") == "yes"
    stop(engine)
