"""One run: an ensemble, its users, faults one after another, and a last look from every member."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from harness import ZOOKEEPER, Ensemble, Lab, op, wait_until

from .faults import Faults
from .network import Network
from .record import NODES, PRESENT, History
from .user import Reader, User, synced_reads

USERS = 6
PAUSE_S = 0.025
TICK_MS = 200
SYNC_LIMIT_TICKS = 5
# On average, a fault outlasts the members' patience with each other.
FAULT_S = 1.3 * SYNC_LIMIT_TICKS * TICK_MS / 1000
SETTINGS = {
    "tickTime": TICK_MS,
    "syncLimit": SYNC_LIMIT_TICKS,
    "initLimit": 25,
    "paddock.electionTimeoutMs": 300,
    "snapCount": 400,
    "reconfigEnabled": True,
    "standaloneEnabled": False,
    "skipACL": "yes",
}
# A history with less than this would pass the checks too easily.
LEAST = {"writes": 300, "synced reads": 100, "events": 100, "fenced writes": 5, "closes": 1}


def await_progress(history: History, working: Sequence[Future]) -> None:
    """Until a write that is sent from now on is acknowledged."""
    since_s = time.monotonic()

    def progressed() -> bool:
        for user in working:
            if user.done():
                user.result()
        recent = (call for session in list(history.sessions) for call in session.calls[-20:])
        return any(call.sent_s > since_s and call.is_decided_write() for call in recent)

    wait_until(progressed, f"a write after the faults {history.faults[-3:]}")


def look_last(history: History, ensemble: Ensemble, users: Sequence[User]) -> None:
    """Flushes out the events that are due, and sees every session's node go."""
    for user in users:
        wait_until(lambda: user.attempt(lambda: user.exchange(*synced_reads(*NODES))), "a read")
        user.attempt(user.close)
        user.abandon()
    for server in ensemble.servers:
        user = User(history, [server], "last")

        def is_alone() -> bool:
            last = synced_reads(*NODES)
            if not user.attempt(lambda: user.exchange(*last)):
                return False
            listing = next(call.sight for call, _ in last if call.path == PRESENT)
            return bool(user.session and listing and set(listing.value) <= {user.session.name})

        wait_until(is_alone, f"the nodes of ended sessions to go from {server}")
        user.attempt(user.close)


def run_trial(lab: Lab, kinds: Sequence[str], seed: int, seconds: float, share=slice(0)) -> History:
    """First that share of the kinds of fault, once each; then any, until the time is up."""
    ensemble = lab.ensemble(kinds, SETTINGS, start=False)
    network = Network(ensemble.servers)
    lab.cleanup.callback(network.close)
    history = History(mixed=ZOOKEEPER in kinds)
    ensemble.start()
    wait_until(lambda: len(network.members_carried()) == len(kinds), "links through the proxy")

    def found() -> bool:
        try:
            with ensemble.leader().connect(timeout_ms=10_000) as client:
                return bool(client.pipeline(op.create(path) for path in NODES))
        except ConnectionError:
            return False

    wait_until(found, "the first nodes")
    faults = Faults(history, ensemble.servers, network, seed)
    users = [User(history, ensemble.servers, f"{seed} {number}") for number in range(USERS)]
    readers = [Reader(history, [s], str(seed)) for s in ensemble.servers if not history.mixed]
    stop = threading.Event()
    with ThreadPoolExecutor(USERS + len(readers)) as threads:
        try:
            working = [threads.submit(user.work, stop, PAUSE_S) for user in users + readers]
            planned = [[kind] for kind in faults.kinds[share]]
            end_s = time.monotonic() + seconds
            while planned or time.monotonic() < end_s:
                await_progress(history, working)
                time.sleep(faults.random.uniform(0, FAULT_S / 2))
                faults.inflict(planned.pop() if planned else faults.pick(), FAULT_S)
            ensemble.leader()
            await_progress(history, working)
            wait_until(lambda: all(history.tally()[k] >= n for k, n in LEAST.items()), "enough")
        finally:
            stop.set()
    for user in working:
        user.result()
    look_last(history, ensemble, users)
    return history
