"""Whether the server under test should be able to use io_uring here, and whether it does."""

import ctypes
import os
import struct
from pathlib import Path

import pytest

from .process import binary
from .server import Server
from .syscall_filter import SETUP


def is_built_with_io_uring() -> bool:
    return b"liburing.so" in Path(binary("paddockd")).read_bytes()


def has_io_uring() -> bool:
    """Asks the kernel for a ring with deferred task work, which came with Linux 6.1."""
    parameters = ctypes.create_string_buffer(struct.pack("III", 0, 0, 3 << 12), 120)
    ring = ctypes.CDLL(None).syscall(SETUP, 1, parameters)
    if ring >= 0:
        os.close(ring)
    return bool(ring >= 0) and is_built_with_io_uring()


needs_io_uring = pytest.mark.skipif(not has_io_uring(), reason="io_uring cannot be used here")


def rings(server: Server) -> int:
    descriptors = Path(f"/proc/{server.alive().pid}/fd").iterdir()
    return sum(os.path.realpath(path).endswith("[io_uring]") for path in descriptors)
