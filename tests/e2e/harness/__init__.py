"""Runs Paddock and Debian's ZooKeeper on loopback, and talks to them.

    def test_example(lab):
        ensemble = lab.ensemble([PADDOCK, PADDOCK, ZOOKEEPER], settings={"snapCount": 100})
        client = ensemble.leader().connect()
        client.create("/a", b"1")
        assert client.error(op.create("/a")) == Err.NODE_EXISTS
        assert_same_trees(ensemble.servers)

$PADDOCK_BUILD names the folder of the binaries (default build/).
$PADDOCK_IO=epoll denies io_uring to every program that the tests start.
$PADDOCK_REFERENCE=1 runs ZooKeeper in Paddock's place, to check a test's expectations.
$ZOOKEEPER_CLASSPATH names another ZooKeeper than Debian's.
"""

from . import op
from .client import Client, Closed, Event, Refused, Reply
from .lab import Ensemble, Lab
from .process import HOST, REPOSITORY, Process, binary, java, wait_until
from .protocol import OPEN, Acl, Code, Err, EventType, Flag, Perm, Stat, WatchType
from .server import PADDOCK, ZOOKEEPER, Server
from .tree import assert_same_dump, assert_same_trees, dump_tree
from .writer import Writer

__all__ = [
    "Acl", "Client", "Closed", "Code", "Ensemble", "Err", "Event", "EventType", "Flag", "HOST",
    "Lab", "OPEN", "PADDOCK", "Perm", "Process", "REPOSITORY", "Refused", "Reply", "Server",
    "Stat", "WatchType", "Writer", "ZOOKEEPER", "assert_same_dump", "assert_same_trees", "binary",
    "dump_tree", "java", "op", "wait_until",
]  # fmt: skip
