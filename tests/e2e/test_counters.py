"""Counters that ZooKeeper's dashboards read, against ZooKeeper's own values."""

from harness import PADDOCK, ZOOKEEPER, Err, op, wait_until
from harness.web import WITH_ADMIN, fetch_locally

ENSEMBLE = {
    "authProvider.1": "org.apache.zookeeper.server.auth.EnsembleAuthenticationProvider",
    "ensembleAuthName": "east",
}
EXPECTED = {
    "connection_request_count": 5,
    "connection_drop_count": 1,
    "ensemble_auth_success": 2,
    "ensemble_auth_skip": 1,
    "ensemble_auth_fail": 1,
    "watch_bytes": 2 * (28 + len("/watched")),
    "last_client_response_size": 16 + 4 + 1000 + 68,
    "unrecoverable_error_count": 0,
}


def figures(server, names):
    metrics = server.metrics()
    return {name: int(metrics[name]) for name in names}


def test_clients_are_counted_as_zookeeper_counts_them(lab):
    for server in lab.standalone(PADDOCK, ENSEMBLE), lab.standalone(ZOOKEEPER, ENSEMBLE):
        assert server.metrics()["last_client_response_size"] == "-1"
        client, watcher, misdirected, polite, rude = (server.connect() for _ in range(5))
        for name in "east", "east", "":
            assert client.error(op.auth("ensemble", name)) == Err.OK
        misdirected.send(op.auth("ensemble", "west"))
        misdirected.expect_closed()
        polite.run(op.close_session())
        polite.expect_closed()
        rude.drop()
        for each in client, watcher:
            each.exists("/watched", watch=True)
        client.create("/watched", bytes(1000))
        watcher.next_event()
        client.get("/watched")
        wait_until(lambda: server.metrics()["connection_drop_count"] != "0", "the drop")
        assert figures(server, EXPECTED) == EXPECTED, server


def test_failed_restores_and_steps_that_roll_the_log_are_counted(lab):
    server = lab.standalone(settings={**WITH_ADMIN, "txnLogSizeLimitInKb": 1})
    client = server.connect()
    for _ in range(5):
        client.set("/", bytes(2000))
    assert len(server.files("log.*")) >= 5
    assert fetch_locally(server, "/commands/restore", b"no snapshot").status == 400
    counted = figures(server, ["cnt_fsynctime", "restore_error_count"])
    assert counted["cnt_fsynctime"] >= 6 and counted["restore_error_count"] == 1
