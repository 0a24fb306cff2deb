"""One function per request, and the layout of each reply."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .protocol import OPEN, Acl, Code, Decoder, Flag, Text, acl_list, blob, i32, i64, vector

Acls = Sequence[Acl] | None
Paths = Sequence[Text] | None


class Request(NamedTuple):
    code: int
    body: bytes = b""


class Part(NamedTuple):
    """One result of a multi. For Code.ERROR the value is the error's code."""

    code: int
    value: Any


def _parts(reply: Decoder) -> list[Part]:
    parts = []
    while (header := reply.fields("iBi")) != (-1, 1, -1):
        code, done, err = header
        value = reply.i32() if code == Code.ERROR else decode(code, reply)
        assert (done, err) == (0, value if code == Code.ERROR else 0)
        parts.append(Part(code, value))
    return parts


_REPLY_FIELDS: dict[int, tuple[Callable[[Decoder], Any], ...]] = {
    Code.CREATE: (Decoder.string,),
    Code.CREATE2: (Decoder.string, Decoder.stat),
    Code.CREATE_CONTAINER: (Decoder.string, Decoder.stat),
    Code.CREATE_TTL: (Decoder.string, Decoder.stat),
    Code.EXISTS: (Decoder.stat,),
    Code.GET_DATA: (Decoder.buffer, Decoder.stat),
    Code.SET_DATA: (Decoder.stat,),
    Code.GET_ACL: (Decoder.acl, Decoder.stat),
    Code.SET_ACL: (Decoder.stat,),
    Code.GET_CHILDREN: (Decoder.names,),
    Code.GET_CHILDREN2: (Decoder.names, Decoder.stat),
    Code.SYNC: (Decoder.string,),
    Code.MULTI: (_parts,),
    Code.MULTI_READ: (_parts,),
    Code.RECONFIG: (Decoder.buffer, Decoder.stat),
    Code.SASL: (Decoder.buffer,),
    Code.GET_EPHEMERALS: (Decoder.names,),
    Code.GET_ALL_CHILDREN_NUMBER: (Decoder.i32,),
    Code.ADD_WATCH: (Decoder.i32,),
    Code.WHO_AM_I: (lambda r: sorted(r.vector(lambda: (r.string(), r.string()))),),
}


def decode(code: int, reply: Decoder) -> Any:
    """None for a reply with no body, the value of a single field, or a tuple of them."""
    values = tuple(field(reply) for field in _REPLY_FIELDS.get(code, ()))
    return values[0] if len(values) == 1 else values or None


def create(path: Text, data: Text = b"", acl: Acls = OPEN, flags: int = 0) -> Request:
    return Request(Code.CREATE, blob(path) + blob(data) + acl_list(acl) + i32(flags))


def create2(path: Text, data: Text = b"", acl: Acls = OPEN, flags: int = 0) -> Request:
    return Request(Code.CREATE2, create(path, data, acl, flags).body)


def create_container(
    path: Text, data: Text = b"", acl: Acls = OPEN, flags: int = Flag.CONTAINER
) -> Request:
    return Request(Code.CREATE_CONTAINER, create(path, data, acl, flags).body)


def create_ttl(
    path: Text, ttl_ms: int, data: Text = b"", acl: Acls = OPEN, flags: int = Flag.TTL
) -> Request:
    return Request(Code.CREATE_TTL, create(path, data, acl, flags).body + i64(ttl_ms))


def delete(path: Text, version: int = -1) -> Request:
    return Request(Code.DELETE, blob(path) + i32(version))


def check(path: Text, version: int = -1) -> Request:
    return Request(Code.CHECK, blob(path) + i32(version))


def exists(path: Text, watch: bool = False) -> Request:
    return Request(Code.EXISTS, blob(path) + bytes([watch]))


def get_data(path: Text, watch: bool = False) -> Request:
    return Request(Code.GET_DATA, blob(path) + bytes([watch]))


def get_children(path: Text, watch: bool = False) -> Request:
    return Request(Code.GET_CHILDREN, blob(path) + bytes([watch]))


def get_children2(path: Text, watch: bool = False) -> Request:
    return Request(Code.GET_CHILDREN2, blob(path) + bytes([watch]))


def set_data(path: Text, data: Text, version: int = -1) -> Request:
    return Request(Code.SET_DATA, blob(path) + blob(data) + i32(version))


def get_acl(path: Text) -> Request:
    return Request(Code.GET_ACL, blob(path))


def set_acl(path: Text, acl: Acls, version: int = -1) -> Request:
    return Request(Code.SET_ACL, blob(path) + acl_list(acl) + i32(version))


def sync(path: Text = "/") -> Request:
    return Request(Code.SYNC, blob(path))


def ping() -> Request:
    return Request(Code.PING)


def multi(*parts: Request) -> Request:
    body = b"".join(struct.pack(">i?i", part.code, False, -1) + part.body for part in parts)
    return Request(Code.MULTI, body + struct.pack(">i?i", -1, True, -1))


def multi_read(*parts: Request) -> Request:
    return Request(Code.MULTI_READ, multi(*parts).body)


def reconfig(
    joining: Text = None, leaving: Text = None, members: Text = None, version: int = -1
) -> Request:
    return Request(Code.RECONFIG, blob(joining) + blob(leaving) + blob(members) + i64(version))


def add_watch(path: Text, recursive: int = False) -> Request:
    return Request(Code.ADD_WATCH, blob(path) + i32(recursive))


def check_watches(path: Text, kind: int) -> Request:
    return Request(Code.CHECK_WATCHES, blob(path) + i32(kind))


def remove_watches(path: Text, kind: int) -> Request:
    return Request(Code.REMOVE_WATCHES, blob(path) + i32(kind))


def set_watches(zxid: int, data: Paths = (), exist: Paths = (), child: Paths = ()) -> Request:
    lists = b"".join(vector(paths, blob) for paths in (data, exist, child))
    return Request(Code.SET_WATCHES, i64(zxid) + lists)


def set_watches2(
    zxid: int,
    data: Paths = (),
    exist: Paths = (),
    child: Paths = (),
    persistent: Paths = (),
    recursive: Paths = (),
) -> Request:
    lasting = vector(persistent, blob) + vector(recursive, blob)
    return Request(Code.SET_WATCHES2, set_watches(zxid, data, exist, child).body + lasting)


def auth(scheme: Text, credential: Text) -> Request:
    return Request(Code.AUTH, i32(0) + blob(scheme) + blob(credential))


def sasl(token: Text) -> Request:
    return Request(Code.SASL, blob(token))


def get_ephemerals(prefix: Text = "/") -> Request:
    return Request(Code.GET_EPHEMERALS, blob(prefix))


def get_all_children_number(path: Text) -> Request:
    return Request(Code.GET_ALL_CHILDREN_NUMBER, blob(path))


def who_am_i() -> Request:
    return Request(Code.WHO_AM_I)


def close_session() -> Request:
    return Request(Code.CLOSE_SESSION)
