"""The server as a process: its command line, its log and its service manager."""

import re
import resource
import socket
import subprocess

from harness import binary, op, wait_until
from harness.process import PATIENCE_S

# Runs a program with io_uring_setup refused, as a container's default profile does.
WITHOUT_IO_URING = """
import ctypes, errno, os, struct, sys
LOAD_NUMBER, IF_EQUAL, RETURN, IO_URING_SETUP = 0x20, 0x15, 0x06, 425
rules = ctypes.create_string_buffer(struct.pack("HBBI" * 4,
    LOAD_NUMBER, 0, 0, 0,
    IF_EQUAL, 0, 1, IO_URING_SETUP,
    RETURN, 0, 0, 0x00050000 | errno.EPERM,
    RETURN, 0, 0, 0x7FFF0000))
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
prctl = ctypes.CDLL(None).prctl
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER, struct.pack("HP", 4, ctypes.addressof(rules))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def paddockd(*arguments):
    return subprocess.run([binary("paddockd"), *arguments], capture_output=True, text=True)


def test_help_version_and_wrong_arguments():
    assert paddockd("--help").stdout.startswith("Usage: paddockd FILE")
    assert re.fullmatch(r"paddockd \d+\.\d+\.\d+\n", paddockd("--version").stdout)
    for arguments in [], ["--frobnicate"], ["--check"]:
        run = paddockd(*arguments)
        assert (run.returncode, run.stdout) == (2, "") and "Usage:" in run.stderr


def test_check_reads_the_settings_and_touches_nothing(lab):
    server = lab.server(settings={"tickTime": 1234})
    server.write_config()
    run = paddockd("--check", server.config)
    assert run.returncode == 0 and "tickTime=1234\n" in run.stdout
    assert not server.log_dir.exists() and server.files("*") == []

    server.settings["tickTime"] = "soon"
    server.write_config()
    run = paddockd("--check", server.config)
    assert run.returncode == 2 and str(server.config) in run.stderr and "tickTime" in run.stderr


def test_where_io_uring_is_forbidden_it_says_how_to_allow_it(lab):
    server = lab.server()
    server.wrapper = ("/usr/bin/python3", "-c", WITHOUT_IO_URING)
    status, output = server.fail_to_start()
    assert status == 1 and "cannot use io_uring" in output and "seccomp" in output
    assert server.files("*") == []


def test_a_run_under_a_service_manager(lab):
    server = lab.server()
    server.wrapper = ("prlimit", "--nofile=256:1000")
    server.env["NOTIFY_SOCKET"] = str(lab.root / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(server.env["NOTIFY_SOCKET"])
        manager.settimeout(PATIENCE_S)
        process = server.launch()
        assert manager.recv(100) == b"READY=1"
        server.connect().create("/ready")
        assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (1000, 1000)
        server.stop()
        assert manager.recv(100) == b"STOPPING=1"
    line = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z (INFO |WARN ) .+\n"
    assert re.fullmatch(f"({line})+", server.output())


def test_a_snapshot_that_fails_is_skipped(lab):
    server = lab.standalone(settings={"snapCount": 10})
    client = server.connect()
    folder = server.data_dir / "version-2"
    folder.rename(server.data_dir / "away")
    client.run_all(op.create(f"/a{n}") for n in range(20))
    wait_until(lambda: "skipping a snapshot" in server.output(), "the failure to be logged")

    (server.data_dir / "away").rename(folder)
    client.run_all(op.create(f"/b{n}") for n in range(20))
    wait_until(lambda: len(server.files("snapshot.*")) > 1, "a later snapshot")
    server.restart()
    assert len(server.connect().children("/")) == 41
