"""Our zkServer.sh, the pid file, and ZooKeeper's own zkServer.sh on a Paddock."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import HOST, ZOOKEEPER, wait_until
from harness.certificates import Authority
from harness.prefix import Prefix
from harness.process import PATIENCE_S

STARTED = "Starting zookeeper ... STARTED\n"
STOPPED = "Stopping zookeeper ... STOPPED\n"
NOT_RUNNING = "Error contacting service. It is probably not running.\n"


@pytest.fixture
def prefix(lab):
    return Prefix(lab)


@pytest.fixture
def stopped(lab):
    server = lab.server()
    server.write_config()
    return server


@pytest.fixture
def script(prefix):
    def run(server, *arguments, status=0, program=prefix.script, **env):
        env = {**os.environ, "ZOOCFGDIR": str(server.home), **{k: str(v) for k, v in env.items()}}
        done = subprocess.run(
            [program, *arguments], env=env, capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def pid_file(server):
    return server.data_dir / "zookeeper_server.pid"


def test_start_status_restart_and_stop(prefix, script, stopped):
    assert script(stopped, "status", status=1).stdout.endswith(NOT_RUNNING)
    started = script(stopped, "start")
    assert (started.stdout, started.stderr) == (STARTED, f"Using config: {stopped.config}\n")
    (first,) = prefix.servers()
    assert pid_file(stopped).read_text() == str(first)
    stopped.connect().create("/kept", b"1")
    assert script(stopped, "status").stdout == (
        f"Client port found: {stopped.port}. Client address: {HOST}. Client SSL: false.\n"
        "Mode: standalone\n"
    )
    again = script(stopped, "start", status=1)
    assert again.stdout == f"Starting zookeeper ... already running as process {first}.\n"

    assert script(stopped, "restart").stdout == STOPPED + STARTED
    assert prefix.servers() == [int(pid_file(stopped).read_text())] != [first]
    assert stopped.connect().get("/kept")[0] == b"1"

    assert script(stopped, "stop").stdout == STOPPED
    assert prefix.servers() == [] and not pid_file(stopped).exists()
    (log,) = stopped.data_dir.glob("zookeeper-*-server-*.out")
    assert log.read_text().count("stopping on SIGTERM") == 2
    assert f"(could not find file {pid_file(stopped)})" in script(stopped, "stop").stdout


def test_version_and_usage(script, stopped):
    assert script(stopped, "version").stdout.startswith("Paddock, version 0.")
    assert "Usage:" in script(stopped, "strat", status=2).stderr
    assert "missing.cfg" in script(stopped, "stop", "missing.cfg", status=1).stderr


def test_the_environment_files_are_run(lab, prefix, script, stopped):
    stopped.config.rename(stopped.home / "other.cfg")
    (stopped.home / "zookeeper-env.sh").write_text(
        f"ZOOCFG=other.cfg\nZOOPIDFILE='{lab.root}/run it/pid'\nZOO_LOG_DIR={lab.root}/logs\n"
        'SERVER_JVMFLAGS="-Xmx1g -Dzookeeper.maxCnxns=77"\n'
    )
    (stopped.home / "java.env").write_text(
        'JVMFLAGS="$JVMFLAGS -Dzookeeper.snapCount=4321"\n'
        'if false; then JVMFLAGS="-Dzookeeper.skipACL=yes"; fi\n'
    )
    elsewhere = {"ZOOCFGDIR": lab.root}
    assert script(stopped, "--config", stopped.home, "start", **elsewhere).stdout == STARTED
    assert prefix.servers() == [int((lab.root / "run it/pid").read_text())]
    assert len(list((lab.root / "logs").iterdir())) == 1 and not pid_file(stopped).exists()

    command = script(stopped, "print-cmd").stdout.replace("/paddockd ", "/paddockd --check ")
    checked = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert {"maxCnxns=77", "snapCount=4321", "skipACL=no"} <= set(checked.stdout.split())
    environment = Path(f"/proc/{prefix.servers()[0]}/environ").read_text()
    assert "maxCnxns=77" in environment and "snapCount=4321" in environment
    assert script(stopped, "stop").stdout == STOPPED


def test_a_link_in_zookeepers_folder_uses_its_conf_and_logs(lab, prefix, script, stopped):
    home = lab.root / "zookeeper"
    (home / "bin").mkdir(parents=True)
    (home / "bin/zkServer.sh").symlink_to(prefix.script)
    (home / "conf").mkdir()
    # As an editor on Windows saves it.
    text = stopped.config.read_text().replace("=", " : ").replace("\n", " \r\n")
    (home / "conf/zoo.cfg").write_text(text, encoding="utf-16")
    linked = {"program": home / "bin/zkServer.sh", "ZOOCFGDIR": ""}
    assert script(stopped, "start", **linked).stdout == STARTED
    assert pid_file(stopped).exists() and len(list((home / "logs").iterdir())) == 1
    assert script(stopped, "stop", **linked).stdout == STOPPED


def test_start_foreground_becomes_the_server(lab, prefix, script, stopped):
    process = lab.spawn("foreground", [prefix.script, "start-foreground", stopped.config])
    wait_until(pid_file(stopped).exists, "the pid file")
    assert prefix.servers() == [process.pid]
    assert script(stopped, "stop", stopped.config).stdout == STOPPED
    assert process.wait() == 0 and "is starting standalone" in process.output()


@pytest.mark.sanitize
def test_a_failed_start_gives_its_cause(lab, prefix, script, stopped):
    def cause(**env):
        done = script(stopped, "start", status=1, **env)
        assert done.stdout.startswith("Starting zookeeper ... FAILED TO START")
        assert prefix.servers() == [] and not pid_file(stopped).exists()
        return done.stdout + done.stderr

    assert "version-2 is missing" in cause(ZOO_DATADIR_AUTOCREATE_DISABLE=1)
    stopped.settings["admin.enableServer"] = True
    stopped.write_config()
    with socket.create_server((HOST, stopped.admin_port)):
        assert str(stopped.admin_port) in cause()
    assert "cannot write the pid file" in cause(ZOOPIDFILE=stopped.home)


def test_bad_settings_refuse_a_restart_but_not_a_stop(prefix, script, stopped):
    script(stopped, "start")
    running = prefix.servers()
    stopped.settings["clientPort"] = "none"
    stopped.write_config()
    refused = script(stopped, "restart", status=1)
    assert "clientPort" in refused.stderr and prefix.servers() == running
    assert script(stopped, "stop").stdout == STOPPED and prefix.servers() == []


def test_a_stale_pid_file_stops_no_other_process(lab, script, stopped):
    for other in lab.spawn("sleep", ["sleep", "infinity"]), lab.standalone().process:
        pid_file(stopped).write_text(str(other.pid))
        assert "no zookeeper to stop" in script(stopped, "stop").stdout
        pid_file(stopped).write_text(str(other.pid))
        assert script(stopped, "restart").stdout.endswith(STARTED)
        assert script(stopped, "stop").stdout == STOPPED
        assert other.running()


def test_a_pid_file_that_is_no_plain_file_is_left_alone(lab, script, stopped):
    special = lab.root / "special"
    with socket.socket(socket.AF_UNIX) as holder:
        holder.bind(str(special))
    assert "not a regular file" in script(stopped, "start", status=1, ZOOPIDFILE=special).stderr
    script(stopped, "stop", ZOOPIDFILE=special)
    assert special.is_socket()


def test_a_server_with_no_pid_file_is_found(script, server):
    pid_file(server).unlink()
    assert "already running" in script(server, "start", status=1).stdout
    assert script(server, "stop").stdout == STOPPED
    assert server.wait_exit()[0] == 0


def test_a_second_server_leaves_the_pid_file_alone(lab, server):
    second = lab.server(settings={"dataDir": server.data_dir, "dataLogDir": server.log_dir})
    second.fail_to_start()
    assert pid_file(server).read_text() == str(server.process.pid)


def test_a_link_in_place_of_the_pid_file_is_not_followed(lab, stopped):
    pid_file(stopped).symlink_to(stopped.data_dir / "myid")
    stopped.start()
    assert (stopped.data_dir / "myid").read_text() == "1\n"
    assert pid_file(stopped).read_text() == str(stopped.process.pid)


def test_status_tells_each_role(lab, script):
    ensemble = lab.ensemble(3, settings={"clientPort": None, "clientPortAddress": None})
    leader, followers = ensemble.leader(), ensemble.followers()
    assert script(leader, "status").stdout.endswith("Mode: leader\n")
    assert script(followers[0], "status").stdout.endswith("Mode: follower\n")
    for server in followers:
        server.kill()
    wait_until(lambda: not leader.mode(), "the leader to give up")
    alone = script(leader, "status", status=1)
    assert alone.stdout.endswith(NOT_RUNNING) and "not currently serving" in alone.stderr


@pytest.mark.sanitize
@pytest.mark.parametrize("operator_socket", [True, False])
def test_status_needs_no_plain_port(lab, script, stopped, operator_socket):
    authority = Authority(lab.root)
    stopped.settings |= authority.settings("ssl.", authority.issue("server", hosts=["zk1"]))
    stopped.settings |= {"clientPort": None, "clientPortAddress": None}
    stopped.settings |= {"secureClientPort": stopped.port, "secureClientPortAddress": HOST}
    stopped.settings["admin.enableServer"] = operator_socket
    stopped.write_config()
    script(stopped, "start")
    assert script(stopped, "status").stdout.endswith("Client SSL: true.\nMode: standalone\n")
    script(stopped, "stop")
    assert script(stopped, "status", status=1).stdout.endswith(NOT_RUNNING)


def test_restart_replaces_a_running_zookeeper(lab, script):
    server = lab.standalone(ZOOKEEPER)
    server.connect().create("/kept", b"1")
    pid_file(server).write_text(str(server.process.pid))
    assert script(server, "restart").stdout == STOPPED + STARTED
    assert server.wait_exit()[0] == 128 + signal.SIGTERM
    assert server.connect().get("/kept")[0] == b"1"
    assert "paddock" in server.word("srvr").lower()


def test_zookeepers_script_sees_and_stops_paddock(script, server):
    def theirs(command):
        # Debian's script takes its file relative to the packaged configuration folder.
        folder = os.path.realpath("/etc/zookeeper/conf")
        config = os.path.relpath(server.config, folder)
        arguments = ["/usr/share/zookeeper/bin/zkServer.sh", command, config]
        return subprocess.run(arguments, cwd=folder, capture_output=True, text=True).stdout

    assert f"already running as process {server.process.pid}" in theirs("start")
    assert theirs("stop") == STOPPED
    assert server.wait_exit()[0] == 0 and not pid_file(server).exists()
