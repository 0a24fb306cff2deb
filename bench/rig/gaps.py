"""The longest gap in one client's writes when the leader fails, as a client library sees it."""

import json
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from . import network
from .bench import Failure
from .load import JVM_WARMUP_S, generate
from .servers import LOOPBACK, PATIENCE_S, ZOOKEEPER, Cluster, Member

PACKAGES = {"python3-kazoo": "/usr/lib/python3/dist-packages/kazoo/client.py"}
WRITER = ["/usr/bin/python3", str(Path(__file__).with_name("kazoo_writer.py"))]
FAULTS_PER_RUN = 5
FAULT_TAKES_HOLD_S = 0.1

Fault = Callable[[Cluster, Member], AbstractContextManager[None]]


def ended_by(how: signal.Signals) -> Fault:
    @contextmanager
    def fault(_: Cluster, leader: Member) -> Iterator[None]:
        leader.end(how)
        yield
        leader.start()

    return fault


@contextmanager
def frozen(_: Cluster, leader: Member) -> Iterator[None]:
    assert leader.process
    leader.process.send_signal(signal.SIGSTOP)
    yield
    leader.end()
    leader.start()


@contextmanager
def cut_off(cluster: Cluster, leader: Member) -> Iterator[None]:
    with network.cut_off(leader.number, (m.number for m in cluster.members if m is not leader)):
        yield
        leader.end()
    leader.start()


def gap_once(cluster: Cluster, fault: Fault) -> float:
    leader = cluster.leader()
    followers_first = sorted(cluster.members, key=lambda member: member is leader)
    hosts = ",".join(f"{LOOPBACK}:{member.port}" for member in followers_first)
    pipe = subprocess.PIPE
    with subprocess.Popen([*WRITER, hosts], stdin=pipe, stdout=pipe, text=True) as writer:
        try:
            assert writer.stdout
            if writer.stdout.readline() != "holding\n":
                raise Failure("kazoo could not begin to write")
            with fault(cluster, leader):
                time.sleep(FAULT_TAKES_HOLD_S)
                output, _ = writer.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired as error:
            raise Failure(f"no write was acknowledged for {PATIENCE_S} s") from error
        finally:
            writer.kill()
    if writer.returncode != 0:
        raise Failure(f"kazoo ended with status {writer.returncode}")
    figures = json.loads(output)
    cluster.lost_connections.append(figures["lost"])
    return float(figures["gap_us"])


def gap_after(fault: Fault) -> Callable[[Cluster], float]:
    def measure(cluster: Cluster) -> float:
        if cluster.kind == ZOOKEEPER and "failover" not in cluster.warmed:
            warmup_s = cluster.bench.seconds(JVM_WARMUP_S)
            generate(cluster, f"failover --warmup 0 --duration {warmup_s}")
            cluster.warmed.add("failover")
        faults = 1 if cluster.bench.quick else FAULTS_PER_RUN
        gap_us = statistics.median(gap_once(cluster, fault) for _ in range(faults))
        cluster.leader()
        return gap_us

    return measure
