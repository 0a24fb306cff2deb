"""The server's threads and rings on a machine with many CPUs."""

import re
from pathlib import Path

from harness.io_uring import needs_io_uring, rings
from harness.shim import preload

# The mask has $CPUS, and the server's cgroup is described by two files in its home.
LARGE_HOST = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask) {
    CPU_ZERO_S(size, mask);
    for (int cpu = atoi(getenv("CPUS")); cpu-- > 0;) CPU_SET_S(cpu, size, mask);
    return 0;
}
int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *mask) {
    for (int cpu = 0; cpu < 8 * size; cpu++)
        if (CPU_ISSET_S(cpu, size, mask)) dprintf(2, "pinned to %d\n", cpu);
    return 0;
}
FILE *fopen(const char *path, const char *mode) {
    if (!strcmp(path, "/proc/self/cgroup") || !strcmp(path, "/proc/self/mountinfo"))
        path += strlen("/proc/self/");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : fdopen(fd, mode);
}
"""


def test_threads_follow_the_mask_and_the_quota(lab):
    server = lab.server(settings={"paddock.reactors": None})
    preload(server, LARGE_HOST)
    (server.home / "cgroup").write_text("0::/pod/app\n")
    (server.home / "mountinfo").write_text(f"9 1 0:9 / {server.home} rw - cgroup2 none rw\n")
    (server.home / "pod").mkdir()

    def start(cpus, quota):
        """How many reactors and handshake threads it has, and the CPUs that were pinned."""
        server.env["CPUS"] = str(cpus)
        (server.home / "pod/cpu.max").write_text(f"{quota} 100000\n")
        server.restart()
        server.metrics()  # every reactor answers, so each has begun
        threads = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
        names = [thread.read_text().strip().partition("-")[0] for thread in threads]
        pins = re.findall(r"pinned to (\d+)", server.process.output())
        return names.count("reactor"), names.count("handshake"), sorted(map(int, pins))

    assert start(128, "max") == (16, 6, [])
    assert start(128, 350_000) == (3, 2, [])
    assert start(5, "max") == (4, 3, [1, 2, 3, 4])


def start_with_locked_memory(lab, limits):
    server = lab.server(settings={"paddock.reactors": 64})
    # A user namespace takes away root's exemption from the limit.
    server.wrapper = ("prlimit", f"--memlock={limits}", "unshare", "--user")
    assert server.start().connect().create("/a") == "/a"
    return server


@needs_io_uring
def test_the_most_reactors_have_their_rings_in_8_mib_of_locked_memory(lab):
    server = start_with_locked_memory(lab, f"{64 << 10}:{8 << 20}")
    assert server.metrics()["paddock_io_uring"] == "1"


@needs_io_uring
def test_it_serves_where_locked_memory_holds_only_some_rings(lab):
    server = start_with_locked_memory(lab, 1 << 20)
    # Not every kernel charges rings to the limit.
    on_epoll = server.metrics()["paddock_io_uring"] == "0"
    assert len(re.findall("using epoll.*ulimit -l", server.output())) == on_epoll
    assert rings(server) == (0 if on_epoll else 65)
