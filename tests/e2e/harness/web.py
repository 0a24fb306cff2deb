"""Requests to a server's admin port."""

import http.client
import json
import re
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

from .process import HOST, PATIENCE_S
from .server import Server

WITH_ADMIN = {"admin.enableServer": True}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def _exchange(
    link: http.client.HTTPConnection,
    path: str,
    auth: str | None,
    body: bytes | None,
    headers: Mapping[str, str] | None = None,
) -> Answer:
    headers = {**({"Authorization": auth} if auth else {}), **(headers or {})}
    link.request("GET" if body is None else "POST", path, body, headers)
    response = link.getresponse()
    return Answer(response.status, response.headers, response.read())


def fetch(
    where: Server | int,
    path: str,
    auth: str | None = None,
    body: bytes | None = None,
    tls: ssl.SSLContext | None = None,
    source: str = HOST,
    headers: Mapping[str, str] | None = None,
) -> Answer:
    """A GET, or with a body a POST, to a server's admin port or to another port."""
    port = where if isinstance(where, int) else where.admin_port
    options: dict[str, Any] = {"timeout": PATIENCE_S, "source_address": (source, 0)}
    link = (
        http.client.HTTPSConnection(HOST, port, context=tls, **options)
        if tls
        else http.client.HTTPConnection(HOST, port, **options)
    )
    with closing(link):
        return _exchange(link, path, auth, body, headers)


def samples(server: Server) -> dict[str, float]:
    """The figures of /metrics, which a server gives even while it does not serve."""
    lines = fetch(server, "/metrics").body.decode().splitlines()
    pairs = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in pairs}


def operator_socket(server: Server) -> str:
    return "\0" + str(re.findall(r"the operator socket is @(\S+)", server.output())[-1])


def fetch_locally(server: Server, path: str, body: bytes | None = None) -> Answer:
    """As an operator, over the server's Unix socket."""
    with closing(http.client.HTTPConnection("localhost")) as link:
        link.sock = socket.socket(socket.AF_UNIX)
        link.sock.settimeout(PATIENCE_S)
        link.sock.connect(operator_socket(server))
        return _exchange(link, path, None, body)


def command(server: Server, name: str, auth: str | None = None) -> Any:
    answer = fetch(server, f"/commands/{name}", auth)
    assert answer.status == 200
    return answer.json()
