"""A history: every request, reply and event of every session. Times are of one monotonic clock."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import Code, Err

REGISTERS = ["/register0", "/register1", "/register2"]
FOLLOWED = "/followed"  # a register that has persistent watches, and no others
FENCED = "/fenced"  # a register that only the lock's holder writes
LOCK = "/lock"
QUEUE = "/queue"
PRESENT = "/present"  # one ephemeral node for each session, named by its id
NODES = [*REGISTERS, FOLLOWED, FENCED, LOCK, QUEUE, PRESENT]

WRITES = {Code.CREATE, Code.DELETE, Code.SET_DATA, Code.MULTI, Code.CLOSE_SESSION}
# The outcomes that have a place in the order of transactions.
DECIDED = {Err.OK, Err.BAD_VERSION, Err.NO_NODE, Err.NODE_EXISTS}


class Sight(NamedTuple):
    """One state of a node: its data, version and mzxid, or its children, cversion and pzxid."""

    value: bytes | tuple[str, ...]
    version: int
    zxid: int


@dataclass
class Call:
    code: int
    path: str = ""
    data: bytes = b""  # no two writes have the same
    version: int = -1  # that a write insists on
    watch: bool = False
    synced: bool = False  # a read that was sent right behind a sync
    fence: int | None = None  # the number of the lock node that a write was made under
    number: int = 0  # in its session's order of sending
    connection: int = 0
    sent_s: float = 0
    # The rest stay as they are if no reply comes.
    answered_s: float | None = None
    zxid: int = 0
    err: int | None = None
    sight: Sight | None = None
    created: str | None = None

    def is_decided_write(self) -> bool:
        return self.code in WRITES and self.err in DECIDED


@dataclass
class Notice:
    """A watch event."""

    path: str
    type: int
    zxid: int  # -1 if the server gave none
    connection: int


@dataclass
class Session:
    id: int
    timeout_s: float
    asked_s: float
    members: list[int] = field(default_factory=list)  # of each connection
    calls: list[Call] = field(default_factory=list)  # as sent
    heard: list[Call | Notice] = field(default_factory=list)  # as received
    expired_s: float | None = None  # when a member said so

    @property
    def name(self) -> str:
        return f"{self.id:x}"


@dataclass
class History:
    # With a ZooKeeper among the members, only its promises are asked for.
    mixed: bool
    sessions: list[Session] = field(default_factory=list)
    faults: list[tuple[float, str]] = field(default_factory=list)
    granted: Counter[str] = field(default_factory=Counter)  # of what the faults asked for
    spared: set[int] = field(default_factory=set)  # members that users just now only read from

    def calls(self) -> Iterator[Call]:
        return (call for session in list(self.sessions) for call in session.calls)

    def tally(self) -> Counter[str]:
        counts = Counter(sessions=len(self.sessions), faults=len(self.faults))
        counts["epochs"] = len({call.zxid >> 32 for call in self.calls() if call.sight})
        counts.update(self.granted)
        for session in list(self.sessions):
            counts["connections"] += len(session.members)
            counts["expiries"] += session.expired_s is not None
            counts["events"] += sum(isinstance(item, Notice) for item in session.heard)
        for call in self.calls():
            done = call.err == Err.OK
            counts["requests"] += 1
            counts["unanswered"] += call.err is None
            counts["writes"] += done and call.code in WRITES
            counts["synced reads"] += done and call.synced
            counts["fenced writes"] += done and call.fence is not None
            counts["closes"] += done and call.code == Code.CLOSE_SESSION
        return counts
