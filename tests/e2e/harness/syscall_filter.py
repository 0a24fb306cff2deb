"""Seccomp filters that make system calls fail as they do on other machines.

    /usr/bin/python3 syscall_filter.py NAME COMMAND...
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from typing import NamedTuple

LOAD, IF_AT_LEAST, IF_ABOVE, RETURN = 0x20, 0x35, 0x25, 0x06
ALLOW, FAIL, KILL = 0x7FFF0000, 0x00050000, 0x80000000
NO_NEW_PRIVS, SET_SECCOMP, FILTER_MODE = 38, 22, 2

SETUP, ENTER, REGISTER = 425, 426, 427
REGISTER_BUFFER_RING = 22
FIRST_CALL_AFTER_4_18, FIRST_ADVICE_AFTER_4_18 = 424, 20
MADVISE = {"x86_64": 28, "aarch64": 233}[platform.machine()]
LAST = 0xFFFFFFFF


class Rule(NamedTuple):
    verdict: int
    calls: tuple[int, int]  # the first and the last number
    argument: tuple[int, int, int] = (0, 0, LAST)  # which, and its least and greatest value


FILTERS = {
    # As the default profiles of container engines do.
    "no-io-uring": [Rule(FAIL | errno.EPERM, (SETUP, SETUP))],
    "no-enter": [Rule(FAIL | errno.EPERM, (ENTER, ENTER))],
    "no-register": [Rule(FAIL | errno.EPERM, (REGISTER, REGISTER))],
    "no-buffer-rings": [
        Rule(FAIL | errno.EINVAL, (REGISTER, REGISTER), (1, REGISTER_BUFFER_RING, LAST))
    ],
    "io-uring-kills": [Rule(KILL, (SETUP, REGISTER))],
    "linux-4.18": [
        Rule(FAIL | errno.ENOSYS, (FIRST_CALL_AFTER_4_18, LAST)),
        Rule(FAIL | errno.EINVAL, (MADVISE, MADVISE), (2, FIRST_ADVICE_AFTER_4_18, LAST)),
    ],
}


def install(name: str) -> None:
    """For this thread, and for good, with all that it starts."""
    program = []
    for verdict, (first, last), (argument, least, most) in FILTERS[name]:
        # The second and third field say how many steps to skip if a test holds, and if not.
        program += [(LOAD, 0, 0, 0), (IF_AT_LEAST, 0, 5, first), (IF_ABOVE, 4, 0, last)]
        program += [(LOAD, 0, 0, 16 + 8 * argument), (IF_AT_LEAST, 0, 2, least)]
        program += [(IF_ABOVE, 1, 0, most), (RETURN, 0, 0, verdict)]
    program.append((RETURN, 0, 0, ALLOW))
    steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    header = struct.pack("HP", len(program), ctypes.addressof(steps))
    assert prctl(SET_SECCOMP, FILTER_MODE, header) == 0


def under(name: str) -> tuple[str, ...]:
    """What goes before a command."""
    return "/usr/bin/python3", __file__, name


if __name__ == "__main__":
    install(sys.argv[1])
    os.execvp(sys.argv[2], sys.argv[2:])
