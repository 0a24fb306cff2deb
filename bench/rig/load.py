"""Runs paddock-bench against a cluster."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .bench import Failure
from .servers import LOOPBACK, Cluster, Member, port_for

JVM_WARMUP_S = 15

Figures = dict[str, float]


class Load:
    """One run of the generator. `figures` is filled when it ends."""

    def __init__(self, cluster: Cluster, arguments: str, members: Sequence[Member]) -> None:
        self.cluster = cluster
        self.arguments = arguments
        self.figures: Figures = {}
        self.complaints = ""
        purpose = "tls" if cluster.certificate else "client"
        servers = ",".join(f"{LOOPBACK}:{port_for(m.number, purpose)}" for m in members)
        command = [str(cluster.bench.generator), "--json", "--quiet"]
        command += [f"--servers={servers}", f"--threads={cluster.bench.threads}"]
        if cluster.certificate:
            command.append(f"--tls-ca={cluster.certificate}")
        if len(members) == 1:
            command.append(f"--server-pid={members[0].pid()}")
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command + arguments.split(), stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def wait_until_holding(self) -> None:
        assert self.process.stderr
        if (line := self.process.stderr.readline()) != "holding\n":
            self.complaints = line
            self.finish()
            raise Failure(f"paddock-bench {self.arguments} ended early")

    def release(self) -> None:
        """Ends the hold without waiting for what follows it."""
        assert self.process.stdin
        self.process.stdin.close()
        self.process.stdin = None

    def finish(self) -> Figures:
        """Ends the hold, if there is one, and waits for the result."""
        output, complaints = self.process.communicate()
        if self.process.returncode != 0:
            for member in self.cluster.members:
                if member.process:
                    member.pid()  # a server's death is the better explanation
            problem = (self.complaints + complaints).strip() or f"status {self.process.returncode}"
            raise Failure(f"{self.arguments}: {problem}")
        self.figures = json.loads(output)
        return self.figures


@contextmanager
def started(cluster: Cluster, arguments: str, members: Sequence[Member] = ()) -> Iterator[Load]:
    load = Load(cluster, arguments, members or cluster.members)
    with load.process:
        try:
            yield load
            if not load.figures:
                load.finish()
        finally:
            load.process.kill()


def generate(cluster: Cluster, arguments: str) -> Figures:
    with started(cluster, arguments) as load:
        return load.finish()


@contextmanager
def holding(cluster: Cluster, arguments: str, members: Sequence[Member] = ()) -> Iterator[Load]:
    """A load that is set up and warm when the block begins, and goes on until it ends."""
    with started(cluster, f"{arguments} --hold", members) as load:
        load.wait_until_holding()
        yield load
