"""Network namespaces that last as long as a lab."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from harness import Lab, wait_until

T = TypeVar("T")


class Network:
    def __init__(self, lab: Lab) -> None:
        self.holder = lab.spawn("network", ["unshare", "--net", "sleep", "infinity"])
        self.path = f"/proc/{self.holder.pid}/ns/net"
        wait_until(lambda: not os.path.samefile(self.path, "/proc/self/ns/net"), "a namespace")
        self.enter = ["nsenter", f"--net={self.path}"]
        self.ip("link set lo up")

    def ip(self, *commands: str) -> None:
        batch = "\n".join(commands)
        subprocess.run([*self.enter, "ip", "-batch", "-"], input=batch, text=True, check=True)

    def call(self, function: Callable[[], T]) -> T:
        """Runs it on a thread in the namespace. The sockets that it opens stay there."""

        def inside() -> T:
            with open(self.path) as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()
