"""The server's threads and rings on a machine with many CPUs."""

import re
from pathlib import Path

import pytest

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
# Charges rings to RLIMIT_MEMLOCK, as only some kernels do, and never takes a charge back.
CHARGED_RINGS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <liburing.h>
#include <sys/resource.h>
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
static int fits(size_t bytes) {
    static size_t charged;
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return (charged += (bytes + 4095) / 4096 * 4096) <= limit.rlim_cur;
}
int io_uring_queue_init_params(unsigned entries, struct io_uring *ring, struct io_uring_params *p) {
    if (!fits(64 * entries) || !fits(320 + 4 * entries + 16 * p->cq_entries)) return -ENOMEM;
    return REAL(io_uring_queue_init_params)(entries, ring, p);
}
int io_uring_register_buf_ring(struct io_uring *ring, struct io_uring_buf_reg *r, unsigned flags) {
    return fits(16 * r->ring_entries) ? REAL(io_uring_register_buf_ring)(ring, r, flags) : -ENOMEM;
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


def start_with_locked_memory(lab, soft_kib, hard_kib):
    server = lab.server(settings={"paddock.reactors": 64})
    preload(server, CHARGED_RINGS)
    # A user namespace takes away root's exemption from the limit.
    server.wrapper = ("prlimit", f"--memlock={soft_kib << 10}:{hard_kib << 10}", "unshare", "-U")
    assert server.start().connect().create("/a") == "/a"
    return server


@needs_io_uring
def test_the_most_reactors_have_their_rings_in_8_mib_of_locked_memory(lab):
    assert rings(start_with_locked_memory(lab, 64, 8192)) == 65


# Too little for any ring, for the eleventh reactor's, and for that reactor's buffers.
@needs_io_uring
@pytest.mark.parametrize("limit_kib", [0, 576, 608])
def test_every_loop_runs_on_epoll_where_locked_memory_holds_too_few_rings(lab, limit_kib):
    server = start_with_locked_memory(lab, limit_kib, limit_kib)
    assert len(re.findall("using epoll.*ulimit -l", server.output())) == 1
    assert rings(server) == 0 and server.metrics()["paddock_io_uring"] == "0"
