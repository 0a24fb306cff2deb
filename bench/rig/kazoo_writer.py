"""Writes through kazoo, a write at a time, until standard input ends and one more is acknowledged.

Prints "holding" once it is writing, and at the end the longest gap and the lost connections.
"""

import json
import logging
import select
import sys
import time

from kazoo.client import KazooClient, KazooState  # type: ignore[import]
from kazoo.exceptions import ConnectionLoss  # type: ignore[import]

PATH = "/gap"
WARMUP_WRITES = 200
SESSION_TIMEOUT_S = 30


def write(client: KazooClient) -> float:
    """Returns when it was acknowledged."""
    while True:
        try:
            client.set(PATH, b"")
            return time.monotonic()
        except ConnectionLoss:
            continue


def main() -> None:
    logging.disable(logging.WARNING)
    client = KazooClient(sys.argv[1], timeout=SESSION_TIMEOUT_S, randomize_hosts=False)
    client.start()
    client.ensure_path(PATH)
    states: list[str] = []
    client.add_listener(states.append)
    last_s = max(write(client) for _ in range(WARMUP_WRITES))
    print("holding", flush=True)
    gap_s, has_ended = 0.0, False
    while not has_ended:
        has_ended = bool(select.select([sys.stdin], [], [], 0)[0])
        now_s = write(client)
        gap_s, last_s = max(gap_s, now_s - last_s), now_s
    print(json.dumps({"gap_us": gap_s * 1e6, "lost": states.count(KazooState.SUSPENDED)}))
    client.stop()


if __name__ == "__main__":
    main()
