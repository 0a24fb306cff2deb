"""Where the server runs on io_uring and where on epoll, and what its log writes keep on epoll."""

import json
import os
import subprocess

import pytest

from harness import REPOSITORY, Closed, binary, op, wait_until
from harness.cli import Cli
from harness.io_uring import has_io_uring, is_built_with_io_uring, needs_io_uring, rings
from harness.shim import preload
from harness.syscall_filter import under

# It stalls while one file exists, and fails while another does.
FAULTY_SYNC = """
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int fdatasync(int fd) {
    char name[16] = "";
    syscall(SYS_prctl, 16 /* PR_GET_NAME */, name);
    if (__builtin_strcmp(name, "file-writer") != 0) return syscall(SYS_fdatasync, fd);
    if (access("stall", F_OK) == 0) close(creat("stalled", 0600));
    while (access("stall", F_OK) == 0) usleep(1000);
    return access("fail", F_OK) == 0 ? (errno = EINTR, -1) : syscall(SYS_fdatasync, fd);
}
"""


def explanations(server):
    return [line for line in server.process.output().splitlines() if "io_uring" in line]


def assert_serves_on(server, backend):
    client = server.connect()
    client.create("/a", b"1")
    client.set("/a", b"2")
    assert client.get("/a")[0] == b"2"
    assert f"\npaddock.io={backend}\n" in server.word("envi")
    assert server.metrics()["paddock_io_uring"] == str(int(backend == "io_uring"))
    assert rings(server) == (server.settings["paddock.reactors"] + 1) * (backend == "io_uring")


def test_where_io_uring_is_forbidden_one_line_says_how_to_allow_it(lab):
    server = lab.server()
    server.wrapper = under("no-io-uring")
    assert_serves_on(server.start(), "epoll")
    (line,) = explanations(server)
    advice = "seccomp profile allow" if is_built_with_io_uring() else "build with liburing"
    assert "using epoll" in line and advice in line
    status, output = server.check()
    assert status == 0 and "using epoll" in output


def test_io_uring_can_be_demanded_and_epoll_never_tries_it(lab):
    server = lab.server(settings={"paddock.io": "io_uring"})
    server.wrapper = under("no-io-uring")
    for status, output in server.check(), server.fail_to_start():
        assert status == 1 and "cannot use io_uring" in output and "using epoll" not in output
    assert server.files("*") == []

    server.settings["paddock.io"] = "epoll"
    server.wrapper = under("io-uring-kills")
    assert_serves_on(server.start(), "epoll")
    assert explanations(server) == []


@pytest.mark.sanitize
@needs_io_uring
@pytest.mark.parametrize(
    "lack, cause",
    [
        ("no-enter", "io_uring_enter"),
        ("no-register", "io_uring_register"),
        ("no-buffer-rings", "registering buffers"),
    ],
)
def test_an_io_uring_that_lacks_something_is_not_used(lab, lack, cause):
    server = lab.server()
    server.wrapper = under(lack)
    assert_serves_on(server.start(), "epoll")
    (line,) = explanations(server)
    assert f"using epoll: cannot use io_uring ({cause}: " in line


@needs_io_uring
def test_io_uring_is_the_default_and_the_doctor_says_who_runs_on_what(lab):
    ensemble = lab.ensemble(3, start=False)
    ensemble.servers[1].wrapper = under("no-io-uring")
    first = ensemble.start().servers[0]
    assert_serves_on(first, "io_uring")
    assert explanations(first) == []
    cli = Cli(lab, first.address)
    report = cli.run("doctor", "--no-walk").stdout.decode()
    assert "On io_uring: member 1, member 3\nOn epoll: member 2\n" in report
    shown = json.loads(cli.run("--json", "doctor", "--no-walk").stdout)["io"]
    assert shown == {"member 1": "io_uring", "member 2": "epoll", "member 3": "io_uring"}


def test_nothing_newer_than_linux_4_18_is_needed(lab):
    ensemble = lab.ensemble(3, {"snapCount": 1000}, start=False)
    for server in ensemble.servers:
        server.wrapper = under("linux-4.18")
    leader = ensemble.start().leader()
    assert "Linux 6.1 or later" in explanations(leader)[0] or not has_io_uring()

    def run(*command):
        done = subprocess.run([*under("linux-4.18"), *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    # Enough for snapshots, new log files, and a heap that is mapped ahead.
    fill = "fill --count 3000 --value-size 8000 --root /filled --keep".split()
    assert "using epoll" in run(binary("paddock-bench"), *fill, "-s", leader.address).stderr
    wait_until(lambda: len(leader.files("snapshot.*")) > 1, "a snapshot")
    leader.restart()
    check = ["verify", "--count", "3000", "--value-size", "8000", "--root", "/filled"]
    run(binary("paddock-bench"), *check, "-s", leader.address)
    assert run(binary("paddock"), "--server", leader.address, "ls", "/").stdout == "zookeeper\n"


@pytest.mark.long
def test_an_old_liburing_gives_a_build_for_epoll_alone(lab):
    (lab.root / "liburing.pc").write_text("Name: liburing\nDescription: old\nVersion: 2.1\n")
    folder = lab.root / "build"
    options = ["-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug", "-DPADDOCK_TESTS=OFF"]
    env = {**os.environ, "PKG_CONFIG_PATH": str(lab.root)}
    configure = ["cmake", "-S", REPOSITORY, "-B", folder, *options]
    done = subprocess.run(configure, env=env, capture_output=True, text=True, check=True)
    assert "epoll only" in done.stderr
    subprocess.run(["cmake", "--build", folder, "--target", "paddockd"], env=env, check=True)
    assert b"liburing.so" not in (folder / "paddockd").read_bytes()

    server = lab.server()
    server.paddockd = str(folder / "paddockd")
    assert_serves_on(server.start(), "epoll")
    assert "build with liburing 2.3 or later" in explanations(server)[0]


@pytest.fixture
def faulty(lab):
    """A server on epoll whose log is open, so that its next write is the loop's."""
    server = lab.server()
    server.wrapper = under("no-io-uring")
    preload(server, FAULTY_SYNC)
    server.start().connect().create("/a", b"old")
    return server


def test_a_stalled_sync_holds_back_its_write_and_nothing_else(faulty):
    writer, reader = faulty.connect(), faulty.connect()
    (faulty.home / "stall").touch()
    try:
        writer.send(op.set_data("/a", b"new"))
        wait_until((faulty.home / "stalled").exists, "the sync to begin")
        # The figure comes from the consensus thread.
        assert faulty.metrics()["paddock_open_transactions"] == "1"
        assert reader.get("/a")[0] == b"old"
    finally:
        (faulty.home / "stall").unlink()
    assert writer.receive().err == 0
    assert reader.get("/a")[0] == b"new"


def test_a_failed_sync_stops_the_server_and_is_not_tried_again(faulty):
    writer = faulty.connect()
    (faulty.home / "fail").touch()
    with pytest.raises(Closed):
        writer.set("/a", b"new")
    status, output = faulty.wait_exit()
    assert status == 1 and "the log can take no more writes" in output
