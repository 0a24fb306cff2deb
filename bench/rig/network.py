"""Drops the packets between members, in a network namespace that this process has to itself."""

import ctypes
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .bench import Failure

IP = "/sbin/ip"
NFT = "/usr/sbin/nft"
PACKAGES = {"iproute2": IP, "nftables": NFT}
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000


def run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"{command[0]}: {done.stderr.strip()}")


@cache
def enter_own_network() -> None:
    """For the rest of the run, and for every program that starts from now on."""
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)):
        raise Failure(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    run(IP, "link", "set", "lo", "up")


def link_address(source: int, target: int) -> str:
    """Where one member dials another, so that each packet shows both ends of its link."""
    return f"127.{source}.{target}.1"


@contextmanager
def cut_off(member: int, others: Iterable[int]) -> Iterator[None]:
    enter_own_network()
    links = ", ".join(f"{link_address(member, n)}, {link_address(n, member)}" for n in others)
    drops = f"ip saddr {{ {links} }} drop; ip daddr {{ {links} }} drop;"
    run(NFT, f"table ip cut {{ chain input {{ type filter hook input priority 0; {drops} }}; }}")
    try:
        yield
    finally:
        run(NFT, "delete table ip cut")
