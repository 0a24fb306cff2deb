"""TLS on the metrics port, and the admin port behind a proxy."""

import http.client
import ssl
from contextlib import closing

import pytest
from harness import HOST, OPEN, Acl, Perm, op, wait_until
from harness.certificates import Authority
from harness.process import PATIENCE_S
from harness.web import WITH_ADMIN, fetch

pytestmark = pytest.mark.sanitize

PROVIDER = {
    "metricsProvider.className": (
        "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
    ),
    "metricsProvider.httpHost": HOST,
}
REFUSED = (ssl.SSLError, ConnectionError, http.client.HTTPException)


def is_scraped(port, tls=None):
    try:
        return b"\nznode_count " in fetch(port, "/metrics", tls=tls).body
    except REFUSED:
        return False


def test_the_metrics_port_takes_tls_alone_beside_plain_text_or_on_one_port(lab):
    authority, port, plain_port = Authority(lab.root), lab.port(), lab.port()
    stores = authority.settings("metricsProvider.ssl.", authority.issue("server"))
    scraper, anonymous = map(authority.client_context, (authority.issue("scraper"), None))
    stranger = authority.client_context(Authority(lab.root, "Other").issue("scraper"))
    server = lab.standalone(
        settings={
            **PROVIDER, **stores, "metricsProvider.httpsPort": port,
            "X509AuthenticationProvider.superUser": "CN=scraper",
        }
    )  # fmt: skip
    assert [is_scraped(port, tls) for tls in (scraper, anonymous, stranger, None)] == [1, 0, 0, 0]
    assert "the metrics port is" not in server.output()

    # The scrapers' authority makes nobody a super user.
    server.connect().login("a:b").create("/payroll", acl=[Acl(Perm.ALL, "auth", "")])
    assert "payroll" in server.word("mntr")
    assert b"payroll" not in fetch(port, "/metrics", "x509", tls=scraper).body

    server.settings["metricsProvider.httpPort"] = plain_port
    server.settings["metricsProvider.ssl.need.client.auth"] = False
    server.restart()
    assert is_scraped(port, anonymous) and is_scraped(plain_port)
    assert not is_scraped(port) and not is_scraped(plain_port, anonymous)

    server.settings["metricsProvider.httpPort"] = port
    server.restart()
    assert is_scraped(port, anonymous) and is_scraped(port)

    server.settings["metricsProvider.ssl.keyStore.location"] = lab.root / "absent.pem"
    status, output = server.check()
    assert status == 2 and "absent.pem" in output


def status_through_proxy(server, *forwarded, path="/commands/connections", body=None):
    with closing(http.client.HTTPConnection(HOST, server.admin_port, timeout=PATIENCE_S)) as link:
        link.putrequest("POST" if body else "GET", path)
        link.putheader("Authorization", "ip")
        for value in forwarded:
            link.putheader("X-Forwarded-For", value)
        link.putheader("Content-Length", len(body or b""))
        link.endheaders(body)
        return link.getresponse().status


def test_the_last_forwarded_address_is_the_identity_only_when_asked(lab):
    operator = "127.0.0.77"
    server = lab.standalone(settings=WITH_ADMIN)
    server.connect().run(op.set_acl("/", [*OPEN, Acl(Perm.ALL, "ip", operator)]))
    assert status_through_proxy(server, operator) == 403

    server.settings["IPAuthenticationProvider.usexforwardedfor"] = True
    server.restart()
    for forwarded in [operator], [f"127.0.0.9, {operator}"], ["127.0.0.9", f"::ffff:{operator}"]:
        assert status_through_proxy(server, *forwarded) == 200
    for forwarded in [], [f"{operator}, 127.0.0.9"], [operator, "unknown"], [f"{operator},"]:
        assert status_through_proxy(server, *forwarded) == 403
    assert fetch(server, "/commands/connections", "ip", source=operator).status == 200
    # A large body is let in by the same identity, and then found to be no snapshot.
    restore = {"path": "/commands/restore", "body": bytes(1 << 20)}
    assert status_through_proxy(server, operator, **restore) == 400


def test_a_proxy_on_the_host_does_not_bring_its_callers_to_a_client_port_on_loopback(lab):
    server = lab.standalone(settings={
        **WITH_ADMIN, "IPAuthenticationProvider.usexforwardedfor": True, "audit.enable": True,
        "paddock.admin.hostNames": '"zk.example" # not old.example',
    })  # fmt: skip
    node = "/dashboard/node?path=/"
    assert status_through_proxy(server, "127.0.0.9", path=node) == 200
    for caller in "192.0.2.7", "unknown":
        assert status_through_proxy(server, caller, path=node) == 403
    assert status_through_proxy(server, "192.0.2.7") == 403
    line = f"user=192.0.2.7,{HOST}\tip={HOST}\toperation=connections"
    wait_until(lambda: line in server.output(), "the audit line")

    for host, status in ("zk.example", 200), ("old.example", 403):
        browser = {"Host": host, "Accept-Language": "en"}
        assert fetch(server, "/metrics", headers=browser).status == status
