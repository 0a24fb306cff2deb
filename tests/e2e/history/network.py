"""A loopback proxy on every link between members, which can hold up either direction.

A reconfig gives all members the same server lines, so those lines hold names, and each member has
a hosts file of its own: to member 2, member 3 is 127.2.3.1, where the proxy listens.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import Coroutine, Iterable, Sequence
from functools import partial
from itertools import permutations

from harness import HOST, Server

Direction = tuple[int, int]  # from which member, and to which


def member_line(server: Server, role: str = "participant") -> str:
    return server.member_line(role).replace(HOST, f"member{server.myid}.localhost", 1)


def _address(source: Server, target: Server) -> str:
    return HOST if source is target else f"127.{source.myid}.{target.myid}.1"


def _give_hosts_file(server: Server, servers: Sequence[Server]) -> None:
    hosts = server.home / "hosts"
    hosts.write_text("".join(f"{_address(server, s)} member{s.myid}.localhost\n" for s in servers))
    if server.is_java():
        server.properties["jdk.net.hosts.file"] = hosts
        return
    # The library unlocks a mutex of its own that it has not locked.
    excuses = server.home / "suppressions"
    excuses.write_text("mutex:libnss_wrapper.so\n")
    server.env.update(
        LD_PRELOAD="libnss_wrapper.so",
        NSS_WRAPPER_HOSTS=str(hosts),
        # These let it load beside a sanitizer.
        NSS_WRAPPER_DISABLE_DEEPBIND="1",
        ASAN_OPTIONS=os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        TSAN_OPTIONS=os.environ.get("TSAN_OPTIONS", "") + f":suppressions={excuses}",
    )


class Network:
    def __init__(self, servers: Sequence[Server]) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._open: dict[Direction, asyncio.Event] = {}
        # For each link, the socket that faces each of its two members.
        self._links: dict[asyncio.Task, dict[int, asyncio.StreamWriter]] = {}
        self._listeners: list[asyncio.Server] = []
        for server in servers:
            _give_hosts_file(server, servers)
            server.settings.update({f"server.{s.myid}": member_line(s) for s in servers})
        for source, target in permutations(servers, 2):
            self._run(self._listen(source, target))

    def members_carried(self) -> set[int]:
        return {member for ends in list(self._links.values()) for member in ends}

    def cut(self, directions: Iterable[Direction]) -> None:
        """Bytes and closes wait, as they do in TCP when packets are lost."""
        for direction in directions:
            self._loop.call_soon_threadsafe(self._open[direction].clear)

    def hang_up_on_peers_of(self, member: int) -> None:
        """The others see their links to it close. While those are cut, it does not."""
        for ends in list(self._links.values()):
            for other, end in list(ends.items()):
                if member in ends and other != member:
                    self._loop.call_soon_threadsafe(end.close)

    def mend(self, directions: Sequence[Direction], reset: bool) -> None:
        """What waited is delivered, or with `reset` is lost together with its connection."""
        self._run(self._mend(directions, reset))

    def close(self) -> None:
        for listener in self._listeners:
            self._loop.call_soon_threadsafe(listener.close)
        self.mend(list(self._open), reset=True)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _mend(self, directions: Sequence[Direction], reset: bool) -> None:
        pairs = [set(direction) for direction in directions] if reset else []
        broken = [link for link, ends in self._links.items() if any(set(ends) <= p for p in pairs)]
        for link in broken:
            link.cancel()
        await asyncio.gather(*broken, return_exceptions=True)
        for direction in directions:
            self._open[direction].set()

    async def _listen(self, source: Server, target: Server) -> None:
        direction = source.myid, target.myid
        self._open[direction] = asyncio.Event()
        self._open[direction].set()
        for port in target.quorum_port, target.election_port:
            link = partial(self._link, direction, port)
            self._listeners.append(await asyncio.start_server(link, _address(source, target), port))

    async def _link(self, direction: Direction, port: int, near_in, near_out) -> None:
        task = asyncio.current_task()
        assert task
        self._links[task] = {direction[0]: near_out}
        with contextlib.ExitStack() as ends, contextlib.suppress(OSError, asyncio.CancelledError):
            ends.callback(self._links.pop, task)
            ends.callback(near_out.close)
            await self._open[direction].wait()
            far_in, far_out = await asyncio.open_connection(HOST, port)
            ends.callback(far_out.close)
            self._links[task][direction[1]] = far_out
            await asyncio.gather(
                self._carry(direction, near_in, far_out),
                self._carry(direction[::-1], far_in, near_out),
            )

    async def _carry(self, direction: Direction, source, sink) -> None:
        with contextlib.suppress(OSError):
            while chunk := await source.read(1 << 16):
                await self._open[direction].wait()
                sink.write(chunk)
                await sink.drain()
        await self._open[direction].wait()
        sink.close()
