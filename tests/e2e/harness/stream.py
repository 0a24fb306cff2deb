"""A connection that always has requests in flight, and accepts no loss, repeat or reordering."""

import threading

from . import op
from .client import Client
from .process import wait_until
from .protocol import Acl, Err, EventType, Perm

WINDOW = 8
CREATOR_ONLY = [Acl(Perm.ALL, "auth", "")]


class Stream:
    """Writes and reads a node that only this connection's identities may use, and watches it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.path = client.create(f"/stream-{client.session_id:x}", acl=CREATOR_ONLY)
        client.run(op.add_watch(self.path))
        self.sent = self.answered = 0
        self.failure: Exception | None = None
        self._halting = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _send(self) -> None:
        self.sent += 1
        self.client.send(op.set_data(self.path, str(self.sent)), op.get_data(self.path))

    def _receive(self) -> None:
        seen_zxid, due = self.client.last_zxid, self.answered + 1
        written, read = self.client.receive(), self.client.receive()
        assert (written.err, read.err) == (Err.OK, Err.OK)
        assert seen_zxid < written.zxid <= read.zxid
        assert (written.value.version, written.value.mzxid) == (due, written.zxid)
        assert read.value == (str(due).encode(), written.value)
        assert self.client.events.pop(0) == (EventType.DATA_CHANGED, self.path, written.zxid)
        self.answered = due

    def _run(self) -> None:
        try:
            while not self._halting.is_set():
                while self.sent < self.answered + WINDOW:
                    self._send()
                self._receive()
            while self.answered < self.sent:
                self._receive()
            assert self.client.take_events() == []
        except Exception as failure:
            self.failure = failure

    def _check(self) -> None:
        if self.failure:
            raise self.failure

    def wait_progress(self) -> None:
        """Until a write that is sent from now on is answered."""
        goal = self.sent + 1
        wait_until(lambda: self.failure or self.answered >= goal, f"writes to {self.path}")
        self._check()

    def finish(self) -> None:
        """Takes the last replies. The connection must have lasted."""
        self._halting.set()
        self._thread.join()
        self._check()

    def expect_closed(self) -> None:
        self._thread.join()
        if not isinstance(self.failure, OSError):
            self._check()
        self.client.drop()
