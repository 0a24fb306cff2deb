"""A TCP relay between two loopback ports, for cutting and stalling connections."""

import contextlib
import socket
import threading
from collections.abc import Callable

from .lab import Lab
from .process import HOST

# Sees each chunk that the dialler sends, and both sockets. Returns False to end the copying.
Inspector = Callable[[bytes, socket.socket, socket.socket], bool]


class Relay:
    def __init__(self, lab: Lab, target_port: int, inspect: Inspector | None = None) -> None:
        self.port = lab.port()
        self.address = f"{HOST}:{self.port}"
        self.flowing = threading.Event()  # clear it to hold back what the target sends
        self.flowing.set()
        self._target = (HOST, target_port)
        self._inspect = inspect
        self._listener = lab.cleanup.enter_context(socket.create_server((HOST, self.port)))
        lab.cleanup.callback(self._listener.shutdown, socket.SHUT_RDWR)
        lab.cleanup.callback(self.flowing.set)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            back = threading.Thread(target=self._copy_back, args=[far, near], daemon=True)
            back.start()
            while chunk := near.recv(1 << 16):
                if self._inspect and not self._inspect(chunk, near, far):
                    break
                far.sendall(chunk)
            else:
                far.shutdown(socket.SHUT_WR)
            back.join()

    def _copy_back(self, far: socket.socket, near: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (chunk := far.recv(1 << 16)) and self.flowing.wait():
                near.sendall(chunk)
            near.shutdown(socket.SHUT_WR)
