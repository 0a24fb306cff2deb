"""Reads whole trees through the client protocol and compares them."""

from collections.abc import Sequence
from typing import NamedTuple

from . import op
from .client import Client
from .protocol import Acl, Stat
from .server import Server


class Node(NamedTuple):
    data: bytes | None
    acl: list[Acl]
    stat: Stat


def dump_tree(client: Client, root: str = "/") -> dict[str, Node]:
    """Every node of a tree at rest, but for the config node, which each member fills itself."""
    client.sync()
    nodes = {}
    level = [root]
    while level:
        contents = client.run_all(op.get_data(path) for path in level)
        acls = client.run_all(op.get_acl(path) for path in level)
        for path, (data, stat), (acl, _) in zip(level, contents, acls):
            nodes[path] = Node(data, acl, stat)
        parents = [path for path in level if nodes[path].stat.num_children]
        listings = client.run_all(op.get_children(path) for path in parents)
        level = [f"{p.rstrip('/')}/{name}" for p, names in zip(parents, listings) for name in names]
    nodes.pop("/zookeeper/config", None)
    return nodes


def assert_same_dump(actual: dict[str, Node], expected: dict[str, Node]) -> None:
    differing = sorted(p for p in {*actual, *expected} if actual.get(p) != expected.get(p))
    shown = "\n".join(f"{p}:\n  {actual.get(p)}\n  {expected.get(p)}" for p in differing[:5])
    assert not differing, f"{len(differing)} nodes differ (actual, then expected):\n{shown}"


def digest_mismatches(server: Server) -> float:
    return float(server.metrics()["digest_mismatches_count"])


def assert_same_trees(
    servers: Sequence[Server], login: str | None = None, replayed_own_files: bool = False
) -> dict[str, Node]:
    """Also fails if a member has counted a digest mismatch. Returns the common tree.

    What a ZooKeeper counted while it `replayed_own_files` says nothing about Paddock. It is then
    judged by the digests of the sessions that are opened and closed here.
    """
    excused = {s: digest_mismatches(s) for s in servers if replayed_own_files and s.is_java()}
    dumps = []
    for server in servers:
        client = server.connect()
        dumps.append(dump_tree(client.login(login) if login else client))
        client.close()
        assert_same_dump(dumps[-1], dumps[0])
        assert digest_mismatches(server) == excused.get(server, 0), server
    return dumps[0]


def write_through_each(servers: Sequence[Server], name: str) -> None:
    for server in servers:
        server.connect().create(f"/{name}-{server.myid}")
    tree = assert_same_trees(servers)
    assert all(f"/{name}-{server.myid}" in tree for server in servers)
