"""A pytest plugin that makes kazoo's own suite start our servers in place of its JVMs."""

import importlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from harness import Lab, Server

# These aim at addresses or ports that are not the test's own, or need a Kerberos realm.
LEFT_OUT = {
    "TestSASLGSSAPIAuthentication",
    "test_add_remove_observer",
    "test_connection_timeout",
    "test_invalid_hostname",
    "test_no_super_auth",
}
SETTINGS = {
    "tickTime": 2000,
    "initLimit": 10,
    "syncLimit": 5,
    "maxSessionTimeout": None,
    "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
}
LOCAL_SESSIONS = {"localSessionsEnabled": True, "localSessionsUpgradingEnabled": True}


class Member:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.address = server.address

    @property
    def running(self) -> bool:
        return self.server.process is not None

    def run(self) -> None:
        if not self.running:
            self.server.launch()

    def stop(self) -> None:
        if self.running:
            self.server.stop()


class Cluster(list[Member]):
    """Takes the place of kazoo.testing.common.ZookeeperCluster."""

    # One for the whole run: clients that tests leave behind keep dialling old ports, so those must
    # stay ours.
    lab: Lab
    extra_settings: dict[str, bool] = {}

    def __init__(
        self,
        size: int,
        configuration_entries: Sequence[str],
        java_system_properties: Sequence[str],
        jaas_config: str | None,
        **_: object,
    ) -> None:
        settings = dict(entry.split("=", 1) for entry in configuration_entries)
        properties = dict(flag.removeprefix("-D").split("=", 1) for flag in java_system_properties)
        properties["readonlymode.enabled"] = "true"
        if jaas_config:
            (self.lab.root / "jaas.conf").write_text(jaas_config)
            properties["java.security.auth.login.config"] = str(self.lab.root / "jaas.conf")
        self.ensemble = self.lab.ensemble(
            size, {**SETTINGS, **settings, **self.extra_settings}, properties, start=False
        )
        super().__init__(Member(server) for server in self.ensemble.servers)

    def start(self) -> None:
        self.ensemble.start()

    def terminate(self) -> None:
        for server in self.ensemble.running():
            server.kill()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    left_out = [item for item in items if LEFT_OUT & set(item.nodeid.split("::"))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def kazoo_harness() -> Iterator[Any]:
    os.environ["ZOOKEEPER_VERSION"] = "3.9.5"
    kazoo: Any = importlib.import_module("kazoo.testing.harness")
    kazoo.ZookeeperCluster = Cluster
    with Lab() as Cluster.lab:
        yield kazoo


@pytest.fixture(autouse=True)
def fitting_cluster(request: pytest.FixtureRequest, kazoo_harness: Any) -> None:
    """Read-only mode needs local sessions, which would change what other tests see."""
    wanted = LOCAL_SESSIONS if "::TestReadOnlyMode::" in request.node.nodeid else {}
    if kazoo_harness.CLUSTER and wanted != Cluster.extra_settings:
        kazoo_harness.CLUSTER.terminate()
        kazoo_harness.CLUSTER = None
    Cluster.extra_settings = wanted
    if kazoo_harness.CLUSTER:
        kazoo_harness.CLUSTER.start()
