"""Runs the pods of statefulset.yaml, each with its own host name, address and volumes."""

import http.client
import itertools
import os
import shutil
from pathlib import Path

import yaml

from harness import Client, Lab, Process
from harness.prefix import Prefix

from . import FILES, confined
from .namespaces import Network

MANIFESTS = {
    (each["kind"], each["metadata"]["name"]): each
    for each in yaml.safe_load_all((FILES / "statefulset.yaml").read_text())
}
SET = MANIFESTS["StatefulSet", "paddock"]["spec"]
POD = SET["template"]["spec"]
(CONTAINER,) = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
# The host has none of the image's folders, so the entrypoint is told where each volume is.
FOLDERS = {"/conf": "ZOO_CONF_DIR", "/data": "ZOO_DATA_DIR", "/datalog": "ZOO_DATA_LOG_DIR"}
SUBNET = "192.0.2"


class Cluster:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.env = {variable["name"]: variable["value"] for variable in CONTAINER["env"]}
        self.prefix = Prefix(lab)
        self.node = Network(lab)
        self.node.ip("link add pods type bridge", f"address add {SUBNET}.1/24 dev pods")
        self.node.ip("link set pods up")
        self.hosts = lab.root / "hosts"
        self.hosts.touch(0o644)
        self.numbers = itertools.count(2)
        self.pods = [Pod(self, f"paddock-{ordinal}") for ordinal in range(SET["replicas"])]

    def publish_names(self) -> None:
        """As the headless service does. The file is mounted in each pod, so it is not replaced."""
        lines = [f"{p.address} {p.name}.{SET['serviceName']}\n" for p in self.pods if p.address]
        self.hosts.write_text("".join(lines))


class Pod:
    process: Process
    network: Network

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.volumes = cluster.lab.root / name
        self.address = ""

    def _volume(self, name: str) -> Path:
        folder = self.volumes / name
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, POD["securityContext"]["fsGroup"])
        folder.chmod(0o2775)
        return folder

    def _join_network(self) -> None:
        self.network, number = Network(self.cluster.lab), next(self.cluster.numbers)
        self.cluster.node.ip(
            f"link add pod{number} type veth peer name eth0 netns {self.network.holder.pid}",
            f"link set pod{number} master pods up",
        )
        self.address = f"{SUBNET}.{number}"
        self.network.ip(f"address add {self.address}/24 dev eth0", "link set eth0 up")

    def create(self) -> None:
        """Its name does not resolve until the cluster has published it."""
        self._join_network()
        env = dict(self.cluster.env)
        for mount in CONTAINER["volumeMounts"]:
            env[FOLDERS[mount["mountPath"]]] = str(self._volume(mount["name"]))
        env |= {"PATH": self.cluster.prefix.path, "HOSTNAME": self.name}
        # A busy test machine stalls for longer than the default.
        env["JVMFLAGS"] = "-Dpaddock.electionTimeoutMs=3000"

        ids = POD["securityContext"]
        entrypoint = f"'{self.cluster.prefix.entrypoint}'"
        command = [
            *self.network.enter, "unshare", "--mount",
            "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', self.cluster.hosts,
            *confined("--kill"),
            "setpriv", f"--reuid={ids['runAsUser']}", f"--regid={ids['runAsGroup']}",
            "--clear-groups", "--pdeathsig=keep",
            *(word.replace("/docker-entrypoint.sh", entrypoint) for word in CONTAINER["command"]),
        ]  # fmt: skip
        self.process = self.cluster.lab.spawn(self.name, command, env)

    def delete(self, with_claims: bool = False) -> None:
        self.process.child.terminate()
        assert self.process.wait(POD["terminationGracePeriodSeconds"]) == 0
        self.network.holder.kill()
        self.address = ""
        self.cluster.publish_names()
        claims = SET["volumeClaimTemplates"] if with_claims else []
        for volume in POD["volumes"] + [claim["metadata"] for claim in claims]:
            shutil.rmtree(self.volumes / volume["name"])

    def probe(self, kind: str) -> tuple[int, str]:
        """The status and body; the status is 0 if there is no answer."""
        assert self.process.running(), self.process.output()
        target = CONTAINER[f"{kind}Probe"]["httpGet"]
        link = http.client.HTTPConnection(self.address, PORTS[target["port"]], timeout=10)
        try:
            self.cluster.node.call(link.connect)
            link.request("GET", target["path"])
            answer = link.getresponse()
            return answer.status, answer.read().decode()
        except OSError:
            return 0, ""
        finally:
            link.close()

    def passes(self, kind: str) -> bool:
        return self.probe(kind)[0] == 200

    def connect(self) -> Client:
        client = self.cluster.node.call(lambda: Client(port=PORTS["client"], host=self.address))
        self.cluster.lab.cleanup.callback(client.drop)
        return client.handshake()
