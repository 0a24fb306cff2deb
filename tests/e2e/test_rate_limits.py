"""Rate limits on a real server, and the metrics of quotas. The unit tests check the rates."""

import pytest
from harness import Acl, Closed, Err, Perm, op, wait_until
from harness.web import WITH_ADMIN, fetch, fetch_locally

pytestmark = pytest.mark.sanitize

GREEDY = "127.0.0.77"


def figure(server, name):
    return float(server.metrics()[name])


def test_a_limited_client_is_slowed_and_outlives_its_timeout_while_another_is_served(lab):
    server = lab.standalone(
        settings={"paddock.requestsPerSecondPerAddress": 200, "minSessionTimeout": 2000}
    )
    modest = server.connect()
    flooders = [server.dial(source=GREEDY).handshake(timeout_ms=2000) for _ in range(3)]
    for flooder in flooders:
        flooder.send(*[op.exists("/")] * 250)
    wait_until(lambda: figure(server, "paddock_rate_limited_connections") > 0, "a request waits")
    modest.create("/served")
    for flooder in flooders:
        assert {flooder.receive().err for _ in range(250)} == {Err.OK}
    assert figure(server, "paddock_address_requests_delayed_total") > 0
    assert figure(server, "stale_sessions_expired") == 0
    for budget in ("output", "request"):
        used, limit = (figure(server, f"paddock_{budget}{x}_bytes") for x in ("", "_budget"))
        assert 0 <= used < limit
    assert f"slowing a client at {GREEDY}" in server.output()


def test_new_connections_wait_for_their_rate_and_too_long_a_queue_is_refused(lab):
    server = lab.standalone(settings={"paddock.connectionsPerSecondPerAddress": 10})
    clients = [server.dial(source=GREEDY) for _ in range(55)]
    assert all(client.handshake().session_id for client in clients[:14])
    assert figure(server, "paddock_connections_delayed_total") > 0
    assert figure(server, "connection_rejected") > 0
    server.stop()


def test_zookeepers_connection_throttle_refuses_handshakes(lab):
    server = lab.standalone(
        settings={"connection_throttle_tokens": 2, "connection_throttle_fill_time": 3_600_000}
    )
    clients = [server.connect(), server.connect()]
    with pytest.raises(Closed):
        server.connect()
    assert clients[0].exists("/")
    assert figure(server, "connection_rejected") == 1
    assert figure(server, "paddock_handshakes_throttled_total") == 1


def test_quotas_are_summed_by_namespace_and_protected_names_are_for_operators(lab):
    server = lab.standalone(settings={**WITH_ADMIN, "enforceQuota": True})
    owner = server.connect().login("ops:secret")
    owner.create("/closed", acl=[Acl(Perm.ALL, "auth", "")])
    owner.run_all(map(op.create, ["/open", "/zookeeper/quota/open"]))
    owner.run_all([op.create("/open/a", "12345"), op.create("/open/b")])
    for path, limits in (
        ("/open/a", "count=9,bytes=-1=;countHardLimit=1"),
        ("/open/b", "count=4,bytes=100"),
        ("/closed", "count=7,bytes=-1"),
    ):
        quota = f"/zookeeper/quota{path}"
        nodes = {"": "", "/zookeeper_limits": limits, "/zookeeper_stats": "count=0,bytes=0"}
        owner.run_all(op.create(quota + name, data) for name, data in nodes.items())
    assert owner.error(op.create("/open/a/more")) == Err.QUOTA_EXCEEDED

    kinds = ("count_limit", "bytes_limit", "count_usage", "bytes_usage", "exceeded_error")
    for name, expected in (("open", [5, 100, 2, 5, 1]), ("closed", [7, -1, 1, 0, 0])):
        assert [figure(server, f"{name}_quota_{kind}_per_namespace") for kind in kinds] == expected
    assert b'quota_count_limit_per_namespace{key="open"} 5\n' in fetch(server, "/metrics").body
    for route in ("/metrics", "/commands/monitor"):
        names = (b'"closed"', b"closed_quota")
        assert not any(name in fetch(server, route).body for name in names)
        assert any(name in fetch_locally(server, route).body for name in names)
