"""The client protocol's constants and its encoding of values."""

import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Code(IntEnum):
    CLOSE_SESSION = -11
    CREATE_SESSION = -10
    ERROR = -1
    CREATE = 1
    DELETE = 2
    EXISTS = 3
    GET_DATA = 4
    SET_DATA = 5
    GET_ACL = 6
    SET_ACL = 7
    GET_CHILDREN = 8
    SYNC = 9
    PING = 11
    GET_CHILDREN2 = 12
    CHECK = 13
    MULTI = 14
    CREATE2 = 15
    RECONFIG = 16
    CHECK_WATCHES = 17
    REMOVE_WATCHES = 18
    CREATE_CONTAINER = 19
    DELETE_CONTAINER = 20
    CREATE_TTL = 21
    MULTI_READ = 22
    AUTH = 100
    SET_WATCHES = 101
    SASL = 102
    GET_EPHEMERALS = 103
    GET_ALL_CHILDREN_NUMBER = 104
    SET_WATCHES2 = 105
    ADD_WATCH = 106
    WHO_AM_I = 107


class Err(IntEnum):
    OK = 0
    RUNTIME_INCONSISTENCY = -2
    CONNECTION_LOSS = -4
    MARSHALLING = -5
    UNIMPLEMENTED = -6
    BAD_ARGUMENTS = -8
    UNKNOWN_SESSION = -12
    NEW_CONFIG_NO_QUORUM = -13
    RECONFIG_IN_PROGRESS = -14
    NO_NODE = -101
    NO_AUTH = -102
    BAD_VERSION = -103
    NO_CHILDREN_FOR_EPHEMERALS = -108
    NODE_EXISTS = -110
    NOT_EMPTY = -111
    SESSION_EXPIRED = -112
    INVALID_ACL = -114
    AUTH_FAILED = -115
    SESSION_MOVED = -118
    NOT_READ_ONLY = -119
    EPHEMERAL_ON_LOCAL_SESSION = -120
    NO_WATCHER = -121
    RECONFIG_DISABLED = -123
    AUTH_REQUIRED = -124
    QUOTA_EXCEEDED = -125
    THROTTLED = -127


class Flag(IntEnum):
    PERSISTENT = 0
    EPHEMERAL = 1
    SEQUENTIAL = 2
    EPHEMERAL_SEQUENTIAL = 3
    CONTAINER = 4
    TTL = 5
    TTL_SEQUENTIAL = 6


class Perm(IntEnum):
    READ = 1
    WRITE = 2
    CREATE = 4
    DELETE = 8
    ADMIN = 16
    ALL = 31


class EventType(IntEnum):
    CREATED = 1
    DELETED = 2
    DATA_CHANGED = 3
    CHILDREN_CHANGED = 4


class WatchType(IntEnum):
    CHILDREN = 1
    DATA = 2
    ANY = 3
    PERSISTENT = 4
    RECURSIVE = 5


class Acl(NamedTuple):
    perms: int
    scheme: str | None
    id: str | None


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    ephemeral_owner: int
    data_length: int
    num_children: int
    pzxid: int


OPEN = (Acl(Perm.ALL, "world", "anyone"),)
Text = str | bytes | None


def i32(value: int) -> bytes:
    return struct.pack(">i", value)


def i64(value: int) -> bytes:
    return struct.pack(">q", value)


def blob(value: Text) -> bytes:
    """A string, a buffer or a frame: all are a length and bytes."""
    if value is None:
        return i32(-1)
    raw = value.encode() if isinstance(value, str) else value
    return i32(len(raw)) + raw


def vector(items: Sequence[T] | None, encode: Callable[[T], bytes]) -> bytes:
    return i32(-1) if items is None else i32(len(items)) + b"".join(map(encode, items))


def acl_list(acl: Sequence[Acl] | None) -> bytes:
    return vector(acl, lambda entry: i32(entry.perms) + blob(entry.scheme) + blob(entry.id))


class Decoder:
    """Reads one message, and fails on anything short, left over or out of range."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.offset = 0

    def take(self, count: int) -> bytes:
        assert 0 <= count <= self.left(), f"{count} bytes wanted of {self.raw[:200]!r}"
        self.offset += count
        return self.raw[self.offset - count : self.offset]

    def left(self) -> int:
        return len(self.raw) - self.offset

    def finish(self) -> None:
        assert self.left() == 0, f"{self.left()} bytes left over in {self.raw[:200]!r}"

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(">" + layout, self.take(struct.calcsize(">" + layout)))

    def i32(self) -> int:
        return int.from_bytes(self.take(4), "big", signed=True)

    def buffer(self) -> bytes | None:
        length = self.i32()
        return None if length == -1 else self.take(length)

    def string(self) -> str | None:
        raw = self.buffer()
        return None if raw is None else raw.decode()

    def vector(self, item: Callable[[], T]) -> list[T]:
        count = self.i32()
        assert count >= 0, "a null list"
        return [item() for _ in range(count)]

    def names(self) -> list[str]:
        """Sorted, since servers send lists of names in no set order."""
        return sorted(self.vector(lambda: self.take(self.i32()).decode()))

    def acl(self) -> list[Acl]:
        return self.vector(lambda: Acl(self.i32(), self.string(), self.string()))

    def stat(self) -> Stat:
        return Stat(*self.fields("qqqqiiiqiiq"))


def zookeeper_password(session_id: int) -> bytes:
    """The form that follows from the id."""
    state = (session_id ^ 0xB3415C00 ^ 0x5DEECE66D) % 2**48
    password = b""
    while len(password) < 16:
        state = (state * 0x5DEECE66D + 11) % 2**48
        password += struct.pack("<I", state >> 16)
    return password
