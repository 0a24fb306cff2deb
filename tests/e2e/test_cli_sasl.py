"""paddock logs in with SASL, at Paddock and at ZooKeeper."""

import os
import subprocess

import pytest

from harness import PADDOCK, ZOOKEEPER, wait_until
from harness.cli import Cli
from harness.jaas import REALM, SASL_PROVIDER, Kdc, digest_login, digest_users, jaas_file

REQUIRED = {**SASL_PROVIDER, "sessionRequireClientSASLAuth": True}
KINDS = [
    pytest.param(PADDOCK, marks=pytest.mark.sanitize),
    pytest.param(ZOOKEEPER, marks=pytest.mark.long),
]
USAGE = 2


def client_file(lab, login):
    return jaas_file(lab, {"Client": login})["java.security.auth.login.config"]


@pytest.mark.parametrize("kind", KINDS)
def test_digest_md5(lab, kind):
    server = lab.server(kind, REQUIRED, jaas_file(lab, {"Server": digest_users(bob="s3:cret")}))
    cli = Cli(lab, server.start().address)
    assert "requires authentication" in cli.fails("ls")
    bob = ["--jaas", client_file(lab, digest_login("bob", "s3:cret"))]
    assert "sasl:bob" in cli.lines(*bob, "whoami")
    cli(*bob, "create", "/bob", "mine", "sasl:bob:cdrwa")

    cli.env["PADDOCK_SASL"] = "bob:guess"
    refusal = cli.fails("ls")
    assert "SASL authentication failed" in refusal and "guess" not in refusal
    cli.env["PADDOCK_SASL"] = "s3cret"
    refusal = cli.fails("ls", status=USAGE)
    assert "USER:PASSWORD" in refusal and "s3cret" not in refusal
    assert "No such file" in cli.fails("--jaas", "absent", "ls", status=USAGE)

    cli.env["PADDOCK_SASL"] = "bob:s3:cret"
    assert cli.lines("complete", "paddock get /b") == ["/bob"]
    watcher = cli.spawn("watch", "watch", "/bob")
    wait_until(lambda: "watching" in watcher.output(), "the watch")
    server.restart()
    wait_until(lambda: "resumed" in watcher.output(), "the session to resume")
    cli("set", "/bob", "new")
    wait_until(lambda: "changed" in watcher.output(), "an event that only bob may get")


def test_a_server_without_sasl_is_named(lab, server):
    cli = Cli(lab, server.address)
    cli.env["PADDOCK_SASL"] = "bob:s3cret"
    assert "has no SASL" in cli.fails("ls")


@pytest.mark.parametrize("kind", KINDS)
def test_kerberos(lab, kind):
    kdc = Kdc(lab, ["zookeeper/localhost", "ops"])
    flags = kdc.jaas_file({"Server": kdc.login("zookeeper/localhost")})
    cli = Cli(lab, lab.server(kind, REQUIRED, flags).start().address)
    cli.env.update(KRB5_CONFIG=str(kdc.config), KRB5CCNAME=f"FILE:{lab.root}/tickets")
    identity = f"sasl:ops@{REALM}"

    # The server is given by its address, and its principal has its name.
    keytab = ["--jaas", client_file(lab, kdc.login("ops"))]
    assert identity in cli.lines(*keytab, "whoami")
    assert identity in cli.lines(*keytab, "--server-principal", "zookeeper/localhost", "whoami")
    assert "other/localhost" in cli.fails(*keytab, "--server-principal", "other/_HOST", "ls")

    assert "No Kerberos credentials" in cli.fails("--kerberos", "ls")
    subprocess.run(["kinit", "-kt", kdc.keytab, "ops"], env={**os.environ, **cli.env}, check=True)
    assert identity in cli.lines("--kerberos", "whoami")
    assert "not both" in cli.fails("--kerberos", *keytab, "ls", status=USAGE)
