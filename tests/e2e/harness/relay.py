"""A TCP relay between two loopback ports, for cutting, slowing and stalling connections."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Sequence

from .lab import Lab
from .process import HOST
from .server import Server

CHUNK_BYTES = 1 << 16

# Sees each chunk that the dialler sends, and both sockets. Returns False to end the copying.
Inspector = Callable[[bytes, socket.socket, socket.socket], bool]


class Relay:
    def __init__(self, lab: Lab, target_port: int, inspect: Inspector | None = None) -> None:
        self.port = lab.port()
        self.address = f"{HOST}:{self.port}"
        self.flowing = threading.Event()  # clear it to hold back what the target sends
        self.flowing.set()
        self.sending = threading.Event()  # clear it to hold back the dialler's bytes and its close
        self.sending.set()
        # These three are about what the target sends.
        self.passed_bytes = 0
        self.stall_at_bytes: int | None = None  # `flowing` is cleared, once, when so many passed
        self.bytes_per_s: int | None = None
        self._target = (HOST, target_port)
        self._inspect = inspect
        self._listener = lab.cleanup.enter_context(socket.create_server((HOST, self.port)))
        lab.cleanup.callback(self._listener.shutdown, socket.SHUT_RDWR)
        lab.cleanup.callback(self.flowing.set)
        lab.cleanup.callback(self.sending.set)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            # Or the kernel would take megabytes on the dialler's behalf.
            far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * CHUNK_BYTES)
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._copy_back, args=[far, near], daemon=True)
            back.start()
            while chunk := self._receive_from_dialler(near):
                if self._inspect and not self._inspect(chunk, near, far):
                    break
                far.sendall(chunk)
            else:
                far.shutdown(socket.SHUT_WR)
            back.join()

    def _receive_from_dialler(self, near: socket.socket) -> bytes:
        try:
            return near.recv(CHUNK_BYTES)
        finally:
            self.sending.wait()

    def _copy_back(self, far: socket.socket, near: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (chunk := far.recv(CHUNK_BYTES)) and self.flowing.wait():
                near.sendall(chunk)
                self._pace(len(chunk))
            near.shutdown(socket.SHUT_WR)

    def _pace(self, sent_bytes: int) -> None:
        self.passed_bytes += sent_bytes
        if self.stall_at_bytes is not None and self.passed_bytes >= self.stall_at_bytes:
            self.stall_at_bytes = None
            self.flowing.clear()
        if self.bytes_per_s:
            time.sleep(sent_bytes / self.bytes_per_s)


def relay_quorum_links(lab: Lab, learner: Server, leaders: Sequence[Server]) -> dict[Server, Relay]:
    """From its next start, the learner reaches each of these quorum ports through a relay."""
    relays = {leader: Relay(lab, leader.quorum_port) for leader in leaders}
    for leader, relay in relays.items():
        line = leader.member_line().replace(f":{leader.quorum_port}:", f":{relay.port}:")
        learner.settings[f"server.{leader.myid}"] = line
    return relays
