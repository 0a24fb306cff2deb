"""What must hold of any history. Zxids and versions give the order, so nothing is searched for.

Linearizability comes in three steps: all agree on each node's succession of states; each reply
shows the state as of its own zxid; and the zxids respect real time.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate, pairwise
from math import inf

from harness import Code, Err, EventType

from .record import FOLLOWED, LOCK, PRESENT, QUEUE, Call, History, Notice, Session, Sight


class Violation(AssertionError):
    pass


def require(condition: object, what: str, *evidence: object) -> None:
    if not condition:
        raise Violation("\n  ".join([what, *map(repr, evidence)]))


class States:
    """Every state of every node that anyone saw, in order."""

    def __init__(self, history: History) -> None:
        seen = defaultdict(set)
        for call in history.calls():
            if call.sight:
                seen[call.path].add(call.sight)
        self.of = {path: sorted(each, key=lambda s: s.version) for path, each in seen.items()}

    def at(self, path: str, zxid: int) -> tuple[Sight | None, Sight | None]:
        """The last state known to have begun by `zxid`, and the one known to follow it."""
        states = self.of.get(path, [])
        index = bisect_right(states, zxid, key=lambda state: state.zxid)
        return states[index - 1] if index else None, states[index] if index < len(states) else None


def one_succession_of_states(history: History, states: States) -> None:
    writes = {call.data: call for call in history.calls() if call.data}
    shown: set[object] = set()
    for path, succession in states.of.items():
        for old, new in pairwise(succession):
            require(old.version < new.version, "two states share a version", path, old, new)
            require(old.zxid < new.zxid, "versions and zxids disagree", path, old, new)
        for state in succession:
            if isinstance(state.value, tuple) or state.version == 0:
                continue
            write = writes.get(state.value)
            require(write and write.path == path, "nobody wrote this", path, state)
            assert write
            require(state.value not in shown, "a write took effect twice", write, state)
            require(write.err in (None, Err.OK), "a refused write took effect", write, state)
            require(write.version in (-1, state.version - 1), "a version check was ignored", write)
            shown.add(state.value)


def _unanswered_writes(history: History, path: str) -> list[tuple[float, Call]]:
    """Each with a zxid that it cannot have come after, the lowest first."""
    found = []
    for session in history.sessions:
        limit = inf
        for call in reversed(session.calls):
            if call.is_decided_write() and not history.mixed:
                limit = call.zxid
            elif call.err is None and call.data and call.path == path:
                found.append((limit, call))
    return sorted(found, key=lambda pair: pair[0])


def every_version_has_its_own_write(history: History, states: States) -> None:
    """A write that is applied twice leaves a version behind, even if nobody reads that one."""
    first_seen_s: dict[Sight, float] = {}
    for call in history.calls():
        if call.sight and call.answered_s:
            first_seen_s[call.sight] = min(call.answered_s, first_seen_s.get(call.sight, inf))
    for path, succession in states.of.items():
        if isinstance(succession[0].value, tuple):
            continue
        seen = {state.value for state in succession}
        spare = [pair for pair in _unanswered_writes(history, path) if pair[1].data not in seen]
        for old, new in pairwise(succession):
            for _ in range(new.version - old.version - 1):
                fits = [p for p in spare if p[0] > old.zxid and p[1].sent_s < first_seen_s[new]]
                require(fits, "no write accounts for a version", path, old, new)
                spare.remove(fits[0])


def replies_show_their_own_zxid(history: History, states: States) -> None:
    for call in history.calls():
        current, following = states.at(call.path, call.zxid)
        if call.sight:
            require(call.sight == current, "a reply is not of its own zxid", call, current)
        elif call.err == Err.BAD_VERSION and current and following:
            matched = current.version == call.version == following.version - 1
            require(not matched, "the right version was refused", call, current)


def zxids_respect_real_time(history: History, _: States) -> None:
    writes = [call for call in history.calls() if call.is_decided_write()]
    require(len({call.zxid for call in writes}) == len(writes), "two writes share a zxid")
    shown = sorted(
        (call.answered_s, call.sight.zxid if call.sight else call.zxid)
        for call in history.calls()
        if call.sight or call.is_decided_write()
    )
    newest = [-1, *accumulate((zxid for _, zxid in shown), max)]
    for call in history.calls():
        floor = newest[bisect_left(shown, (call.sent_s,))]
        if call.is_decided_write():
            require(call.zxid > floor, "a write is ordered before an earlier one", call, floor)
        elif call.synced and call.sight and not history.mixed:
            require(call.zxid >= floor, "a read after sync is stale", call, floor)


def sessions_keep_their_order(history: History, states: States) -> None:
    effects = {state.value: state.zxid for each in states.of.values() for state in each}
    for session in history.sessions:
        replies = [item for item in session.heard if isinstance(item, Call)]
        for old, new in pairwise(replies):
            require(old.number < new.number, "replies are out of order", old, new)
        newest = -1
        for call in session.calls:
            if call.is_decided_write():
                require(call.zxid > newest, "a write overtook an earlier request", call, newest)
                newest = call.zxid
            elif call.err == Err.OK:
                require(call.zxid >= newest, "time went back", call, newest)
                newest = call.zxid
            elif call.err is None and call.data and not history.mixed:
                # A write whose reply was lost takes effect in its place, or never.
                newest = max(newest, effects.get(call.data, newest))


def _check_one_time_watches(session: Session, states: States) -> None:
    armed: dict[str, Sight] = {}
    announced: dict[tuple[str, int], Sight] = {}
    for item in session.heard:
        if isinstance(item, Notice):
            if item.path == FOLLOWED:
                continue
            require(item.path in armed, "an event has no watch", item)
            state = announced[item.path, item.connection] = armed.pop(item.path)
            listed = isinstance(state.value, tuple)
            kind = EventType.CHILDREN_CHANGED if listed else EventType.DATA_CHANGED
            require(item.type == kind, "an event is of the wrong type", item)
        elif item.err == Err.OK:
            for path, state in armed.items():
                current = states.at(path, item.zxid)[0]
                require(current == state, "an event is lost or late", state, current, item)
            if item.sight:
                old = announced.pop((item.path, item.connection), None)
                require(item.sight != old, "an event announced no change", item)
                if item.watch:
                    armed[item.path] = item.sight


def _check_persistent_watch(session: Session) -> None:
    """While a connection lasts, each version brings exactly one event."""
    versions: dict[int, int] = {}
    for item in session.heard:
        if item.path != FOLLOWED:
            continue
        if isinstance(item, Notice):
            if item.connection in versions:
                versions[item.connection] += 1
        elif item.sight:
            due = versions.setdefault(item.connection, item.sight.version)
            require(due == item.sight.version, "events and versions differ in number", item, due)


def watches_fire_once_and_in_time(history: History, states: States) -> None:
    for session in history.sessions:
        _check_one_time_watches(session, states)
        _check_persistent_watch(session)


def sequence_number(name: str) -> int:
    return int(name[-10:])


def the_lock_has_one_holder(history: History, states: States) -> None:
    fences = {call.data: call.fence for call in history.calls() if call.fence is not None}
    for succession in states.of.values():
        held = [state for state in succession if state.value in fences]
        for old, new in pairwise(held):
            require(fences[old.value] <= fences[new.value], "a former holder wrote", old, new)


def sequence_numbers_are_unique(history: History, states: States) -> None:
    for parent in LOCK, QUEUE:
        made = [call for call in history.calls() if call.created and call.path == parent]
        made.sort(key=lambda call: call.zxid)
        for old, new in pairwise(made):
            rises = sequence_number(str(old.created)) < sequence_number(str(new.created))
            require(rises, "a sequence number did not rise", old, new)
    last = states.of[QUEUE][-1]
    kept = set(last.value)
    for call in history.calls():
        if call.created and call.path == QUEUE and call.zxid <= last.zxid:
            require(call.created in kept, "an acknowledged node is gone", call)


def _check_presence(session: Session, listings: list[Call], mixed: bool) -> None:
    done = [call for call in session.calls if call.err == Err.OK and call.is_decided_write()]
    closes = [call for call in session.calls if call.code == Code.CLOSE_SESSION]
    begun = any(call.created == session.name for call in done)
    born = next(call.zxid for call in done if call.created == session.name) if begun else None
    alive_until = max((call.zxid for call in done if call not in closes), default=-1)
    closed = min((call.zxid for call in closes if call.err == Err.OK), default=None)
    seen = gone = False
    for listing in listings:
        assert listing.sight and listing.answered_s
        if session.name in listing.sight.value:
            require(not gone, "an ephemeral node came back", session.name, listing)
            ended = closed is not None and closed <= listing.zxid
            if session.expired_s and listing.synced and not mixed:
                ended |= session.expired_s < listing.sent_s
            require(not ended, "an ephemeral node outlived its session", session.name, listing)
            seen = True
        elif seen or (born is not None and born <= listing.zxid):
            require(listing.zxid > alive_until, "a live session lost its node", session.name,
                    listing)  # fmt: skip
            due = listing.answered_s >= session.asked_s + session.timeout_s
            require(due or closes, "a session expired early", session.name, listing)
            gone = True


def ephemerals_live_as_long_as_their_sessions(history: History, _: States) -> None:
    listings = [call for call in history.calls() if call.sight and call.path == PRESENT]
    listings.sort(key=lambda call: call.zxid)
    for session in history.sessions:
        _check_presence(session, listings, history.mixed)


def no_member_answers_an_expired_session(history: History, _: States) -> None:
    """Once anyone has seen a session's node gone, nothing that the session sends succeeds."""
    listings = [call for call in history.calls() if call.sight and call.path == PRESENT]
    for session in history.sessions if not history.mixed else ():
        present = [call.zxid for call in session.calls if call.created == session.name]
        present += [call.zxid for call in listings if session.name in call.sight.value]
        born = min(present, default=inf)
        gone = [c for c in listings if c.zxid >= born and session.name not in c.sight.value]
        first = min(gone, key=lambda call: call.answered_s, default=None)
        for call in session.calls if first else ():
            late = call.err == Err.OK and call.sent_s > first.answered_s
            require(not late, "an expired session was answered", session.name, call, first)


CHECKS = [
    one_succession_of_states,
    every_version_has_its_own_write,
    replies_show_their_own_zxid,
    zxids_respect_real_time,
    sessions_keep_their_order,
    watches_fire_once_and_in_time,
    the_lock_has_one_holder,
    sequence_numbers_are_unique,
    ephemerals_live_as_long_as_their_sessions,
    no_member_answers_an_expired_session,
]


def check_all(history: History) -> None:
    states = States(history)
    for check in CHECKS:
        check(history, states)
