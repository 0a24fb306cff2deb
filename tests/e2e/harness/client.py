"""A client on a bare socket that hides nothing: no retries, no pings, no reconnects.

It fails on a reply that is out of order, malformed or too long.
"""

import select
import socket
import ssl
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import op
from .process import HOST, PATIENCE_S
from .protocol import OPEN, Acl, Code, Decoder, Err, Stat, Text, blob, i32, i64

EVENT_XID = -1
PING_XID = -2
PIPELINE_WINDOW = 128
PING_AFTER_S = 3


class Closed(ConnectionError):
    """The server closed the connection."""


class Refused(Exception):
    """The server answered with an error."""

    def __init__(self, err: int, request: op.Request) -> None:
        super().__init__(f"{err!r} for opcode {request.code} {request.body[:80]!r}")
        self.err = err


class Reply(NamedTuple):
    xid: int
    zxid: int
    err: int
    value: Any


class Event(NamedTuple):
    type: int
    path: str | None
    zxid: int


class Client:
    """A connection with no session yet: call handshake(), or use Server.connect()."""

    def __init__(
        self,
        port: int,
        host: str = HOST,
        source: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        local = (source, 0) if source else None
        self.socket = socket.create_connection((host, port), PATIENCE_S, local)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.session_id = self.timeout_ms = self.last_zxid = self.xid = 0
        self.password = bytes(16)
        self.read_only: bool | None = None
        self.events: list[Event] = []
        self.awaited: deque[tuple[int, int]] = deque()
        self._input = bytearray()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.drop()

    def handshake(
        self,
        timeout_ms: int = 120_000,
        session_id: int = 0,
        password: bytes | None = bytes(16),
        last_zxid: int = 0,
        read_only: bool | None = False,
    ) -> "Client":
        """read_only=None sends the old form. An expired session leaves session_id at 0."""
        flag = b"" if read_only is None else bytes([read_only])
        head = i32(0) + i64(last_zxid) + i32(timeout_ms) + i64(session_id)
        self.send_bytes(blob(head + blob(password) + flag))
        reply = Decoder(self.read_frame())
        version, self.timeout_ms, self.session_id, length = reply.fields("iiqi")
        assert (version, length) == (0, 16)
        self.password = reply.take(length)
        self.read_only = reply.fields("?")[0] if flag else None
        reply.finish()
        self.last_zxid = last_zxid
        return self

    def drop(self) -> None:
        """Closes the socket and leaves the session alive."""
        self.socket.close()

    def close(self) -> None:
        """Ends the session."""
        self.run(op.close_session())
        self.drop()

    def send_bytes(self, raw: bytes) -> None:
        try:
            self.socket.sendall(raw)
        except ConnectionError as error:
            raise Closed(str(error)) from None

    def _fill(self, count: int) -> None:
        while len(self._input) < count:
            try:
                chunk = self.socket.recv(1 << 16)
            except ConnectionError as error:
                raise Closed(str(error)) from None
            if not chunk:
                raise Closed("end of stream")
            self._input += chunk

    def read_frame(self) -> bytes:
        self._fill(4)
        end = 4 + int.from_bytes(self._input[:4], "big")
        self._fill(end)
        frame = bytes(self._input[4:end])
        del self._input[:end]
        return frame

    def encode(self, request: op.Request, xid: int | None = None) -> bytes:
        """The request's frame. Its reply is awaited from now on."""
        if xid is None:
            xid = self.xid = self.xid + 1
        self.awaited.append((PING_XID if request.code == Code.PING else xid, request.code))
        return blob(i32(xid) + i32(request.code) + request.body)

    def send(self, *requests: op.Request) -> None:
        self.send_bytes(b"".join(map(self.encode, requests)))

    def next_message(self) -> Reply | Event:
        message = Decoder(self.read_frame())
        xid, zxid, err = message.fields("iqi")
        if xid == EVENT_XID:
            kind, state = message.fields("ii")
            event = Event(kind, message.string(), zxid)
            message.finish()
            assert (err, state) == (0, 3)
            return event
        assert self.awaited, f"a reply that nothing asked for: xid {xid}, error {err}"
        awaited_xid, code = self.awaited.popleft()
        assert xid == awaited_xid, "a reply out of order"
        has_body = err == 0 or (code == Code.SASL and message.left() > 0)
        value = op.decode(code, message) if has_body else None
        message.finish()
        self.last_zxid = max(self.last_zxid, zxid)
        return Reply(xid, zxid, Err(err), value)

    def receive(self) -> Reply:
        """The next reply. Events that come before it are added to self.events."""
        while isinstance(message := self.next_message(), Event):
            self.events.append(message)
        return message

    def call(self, request: op.Request) -> Reply:
        self.send(request)
        return self.receive()

    def error(self, request: op.Request) -> int:
        return self.call(request).err

    def run(self, request: op.Request) -> Any:
        """The reply's value; raises Refused on an error."""
        reply = self.call(request)
        if reply.err:
            raise Refused(reply.err, request)
        return reply.value

    def pipeline(self, requests: Iterable[op.Request]) -> list[Reply]:
        waiting = list(requests)
        replies: list[Reply] = []
        for start in range(0, len(waiting), PIPELINE_WINDOW):
            window = waiting[start : start + PIPELINE_WINDOW]
            self.send(*window)
            replies += [self.receive() for _ in window]
        return replies

    def run_all(self, requests: Iterable[op.Request]) -> list[Any]:
        """Pipelines requests that must all succeed, and returns their values."""
        replies = self.pipeline(requests)
        assert [reply for reply in replies if reply.err] == []
        return [reply.value for reply in replies]

    def next_event(self) -> Event:
        """Waits for one event. No request may be in flight."""
        event = self.events.pop(0) if self.events else self.next_message()
        assert isinstance(event, Event)
        return event

    def take_events(self) -> list[tuple[int, str | None]]:
        """The type and path of every event due so far, which a sync flushes out."""
        self.sync()
        taken, self.events = self.events, []
        return [(event.type, event.path) for event in taken]

    def expect_closed(self) -> None:
        """Waits for the server to close, and fails if it sends anything more first."""
        try:
            self._fill(1)
        except Closed:
            return
        raise AssertionError(f"expected a close, got {bytes(self._input[:64])!r}")

    def create(
        self, path: Text, data: Text = b"", acl: Sequence[Acl] = OPEN, flags: int = 0
    ) -> str:
        return str(self.run(op.create(path, data, acl, flags)))

    def get(self, path: Text, watch: bool = False) -> tuple[bytes | None, Stat]:
        data, stat = self.run(op.get_data(path, watch))
        return data, stat

    def set(self, path: Text, data: Text, version: int = -1) -> Stat:
        return Stat(*self.run(op.set_data(path, data, version)))

    def delete(self, path: Text, version: int = -1) -> None:
        self.run(op.delete(path, version))

    def exists(self, path: Text, watch: bool = False) -> Stat | None:
        reply = self.call(op.exists(path, watch))
        assert reply.err in (Err.OK, Err.NO_NODE)
        return None if reply.err else Stat(*reply.value)

    def children(self, path: Text, watch: bool = False) -> list[str]:
        return list(self.run(op.get_children(path, watch)))

    def sync(self) -> None:
        self.run(op.sync())

    def login(self, credential: str) -> "Client":
        """Adds the digest identity of `user:password`."""
        self.run(op.auth("digest", credential))
        return self


class PingingClient(Client):
    """Pings while a reply is long in coming, as real clients do, and drops the pings' replies."""

    _OWN_PING = (PING_XID, Code.PING)

    def _ping_if_silent(self) -> None:
        if self._input or not self.awaited or self.awaited[0][1] in (Code.AUTH, Code.SASL):
            return
        if not select.select([self.socket], [], [], PING_AFTER_S)[0]:
            self.send(op.ping())
            self.awaited[-1] = self._OWN_PING

    def next_message(self) -> Reply | Event:
        while True:
            self._ping_if_silent()
            is_own = bool(self.awaited) and self.awaited[0] is self._OWN_PING
            message = super().next_message()
            if isinstance(message, Event) or not is_own:
                return message
