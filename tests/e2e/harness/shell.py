"""ZooKeeper's own Java client, through its shell."""

import re
import subprocess

from .process import HOST, PATIENCE_S, java
from .server import JARS, ZOOKEEPER_CLASSPATH, Settings

# Debian's jar does not name all of Netty that its TLS client needs.
CLASSPATH = f"{ZOOKEEPER_CLASSPATH}:{JARS}/netty-resolver.jar"
OVER_TLS = {
    "zookeeper.client.secure": "true",
    "zookeeper.clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
}


def java_identities(port: int, properties: Settings) -> set[tuple[str, str]]:
    """Who the server takes a client with these -D flags for, as (scheme, id) pairs."""
    flags = [f"-D{key}={value}" for key, value in properties.items()]
    shell = ["org.apache.zookeeper.ZooKeeperMain", "-server", f"{HOST}:{port}", "whoami"]
    command = java(CLASSPATH, *flags, *shell)
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE_S)
    table = done.stdout.partition("Auth scheme: User\n")[2]
    assert table, done.stdout + done.stderr
    # The shell's other thread may print its events among the rows.
    return set(re.findall(r"^(\w+): (.*)$", table, re.MULTILINE))
