"""Many plain sessions in one thread, for loads that the generator does not make."""

import select
import socket
import struct
import time
from collections.abc import Iterable
from itertools import islice

from .bench import Failure
from .servers import LOOPBACK, PATIENCE_S, Member

CREATE, DELETE, GET_DATA, SET_DATA, GET_CHILDREN, MULTI = 1, 2, 4, 5, 8, 14
COUNT_DESCENDANTS, ADD_WATCH, CLOSE_SESSION = 104, 106, -11
SESSION_TIMEOUT_MS = 600_000  # so that no pings are needed
REPLY_HEADER_BYTES = 20
STAT_BYTES = 68
MULTI_HEADER_BYTES = 9
MULTI_BYTES = 200_000
ANY_VERSION = struct.pack(">i", -1)
# Far past any limit that is checked, and short of what the machine has.
RUNAWAY_BYTES = 4 << 30


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def request(opcode: int, body: bytes = b"") -> bytes:
    return sized(struct.pack(">ii", 1, opcode) + body)


def multi(opcode: int, bodies: Iterable[bytes]) -> bytes:
    head, end = struct.pack(">i?i", opcode, False, -1), struct.pack(">i?i", -1, True, -1)
    return request(MULTI, b"".join(head + body for body in bodies) + end)


OPEN_ACL = struct.pack(">ii", 1, 31) + sized(b"world") + sized(b"anyone")


def creation(path: bytes, data: bytes = b"", ephemeral: bool = False) -> bytes:
    return sized(path) + sized(data) + OPEN_ACL + struct.pack(">i", ephemeral)


def update(path: bytes) -> bytes:
    return sized(path) + sized(b"x") + ANY_VERSION


def recursive_watch(path: bytes) -> bytes:
    return request(ADD_WATCH, sized(path) + struct.pack(">i", 1))


def event_bytes(path: bytes) -> int:
    return REPLY_HEADER_BYTES + 8 + len(sized(path))


def receive(link: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := link.recv(count - len(data))):
                raise Failure("the server closed a connection")
            data += more
        return data

    return exactly(int.from_bytes(exactly(4), "big"))


class Crowd:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.links: list[socket.socket] = []
        self.closed = 0  # by the server

    def close(self) -> None:
        for link in self.links:
            link.close()

    def connect(self, count: int) -> None:
        handshake = sized(struct.pack(">iqiqi16s", 0, 0, SESSION_TIMEOUT_MS, 0, 16, b""))
        for start in range(0, count, 200):
            self.links += [socket.socket() for _ in range(min(200, count - start))]
            for link in self.links[start:]:
                # As on Ethernet: with loopback's segments the kernel would take megabytes at once.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1448)
                link.settimeout(PATIENCE_S)
                link.connect((LOOPBACK, self.member.port))
                link.sendall(handshake)
            for link in self.links[start:]:
                receive(link)

    def call(self, packet: bytes) -> None:
        """Sends one request in each session. All must succeed."""
        for link in self.links:
            link.sendall(packet)
        for link in self.links:
            reply = receive(link)
            if reply[12:16] != bytes(4) or reply[16:20] == b"\xff" * 4:
                raise Failure(f"a request was refused: {reply[:40].hex()}")

    def call_each(self, opcode: int, bodies: Iterable[bytes], longest_bytes: int = 200) -> None:
        left = iter(bodies)
        while batch := list(islice(left, max(MULTI_BYTES // longest_bytes, 1))):
            self.call(multi(opcode, batch))

    def exchange(self, packets: bytes, due_bytes: int, seconds: float | None = None) -> None:
        """Sends the packets in each session, and discards what comes. That ends when each session
        has had `due_bytes` or is closed, or after `seconds`. The crowd takes no more calls."""
        links = {link.fileno(): link for link in self.links}
        unsent = dict.fromkeys(links, memoryview(packets))
        due = dict.fromkeys(links, due_bytes)
        room = bytearray(1 << 22)
        end = time.monotonic() + (seconds or 5 * PATIENCE_S)
        most_bytes = self.member.resident_bytes() + RUNAWAY_BYTES
        with select.epoll() as poll:
            for fd, link in links.items():
                link.setblocking(False)
                poll.register(fd, select.EPOLLIN | select.EPOLLOUT)
            while due and time.monotonic() < end:
                if self.member.resident_bytes() > most_bytes:
                    raise Failure(f"the server grew by over {RUNAWAY_BYTES >> 30} GiB")
                for fd, events in poll.poll(0.1, 1000):
                    try:
                        if events & select.EPOLLOUT:
                            unsent[fd] = unsent[fd][links[fd].send(unsent[fd]) :]
                            if not unsent[fd]:
                                poll.modify(fd, select.EPOLLIN)
                        if events & ~select.EPOLLOUT:
                            if not (count := links[fd].recv_into(room, 0, socket.MSG_TRUNC)):
                                raise ConnectionResetError
                            due[fd] -= count
                    except BlockingIOError:
                        continue
                    except ConnectionError:
                        self.closed += 1
                        due[fd] = 0
                    if due[fd] <= 0:
                        poll.unregister(fd)
                        del due[fd]
        if due and seconds is None:
            raise Failure(f"{len(due):,} sessions did not get all that was due")
