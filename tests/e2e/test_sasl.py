"""SASL for clients and between members, required authentication, and the audit log."""

import getpass
import re

import pytest
from kazoo.client import KazooClient
from puresasl.client import SASLClient

from harness import HOST, PADDOCK, ZOOKEEPER, Acl, Err, Flag, Perm, assert_same_trees, op
from harness import wait_until
from harness.jaas import KERBEROS_MODULE, QUORUM_SASL, REALM, SASL_PROVIDER, Kdc
from harness.jaas import digest_login, digest_users, jaas_file, login_module
from harness.shell import java_identities

USERS = {"bob": "bob-s3cret", "root": "root-s3cret", "super": "super-s3cret"}
BAD_CONFIG = 2


def digest_server(lab, **settings):
    flags = jaas_file(lab, {"Server": digest_users(**USERS)})
    return lab.standalone(settings={**SASL_PROVIDER, **settings}, properties=flags)


def digest_md5(user, password):
    return SASLClient("zk-sasl-md5", "zookeeper", "DIGEST-MD5", username=user, password=password)


def log_in(client, user, password=None):
    """Returns the last reply, having checked the server's proof if there is one."""
    ours = digest_md5(user, password or USERS[user])
    reply = client.call(op.sasl(ours.process(client.run(op.sasl(b"")))))
    if reply.value:
        ours.process(reply.value)
        assert ours.complete
    return reply


def sasl_ids(client):
    return [id for scheme, id in client.run(op.who_am_i()) if scheme == "sasl"]


def test_digest_md5_with_the_java_client_and_kazoo(lab):
    server = digest_server(lab)
    flags = jaas_file(lab, {"Client": digest_login("bob", USERS["bob"])})
    assert java_identities(server.port, flags) == {("ip", HOST), ("sasl", "bob")}

    options = {"mechanism": "DIGEST-MD5", "username": "root", "password": USERS["root"]}
    kazoo = KazooClient(server.address, timeout=60, sasl_options=options)
    kazoo.start(60)
    lab.cleanup.callback(kazoo.stop)
    server.connect().create("/root", b"1", [Acl(Perm.ALL, "sasl", "root")])
    assert kazoo.get("/root")[0] == b"1"


@pytest.mark.sanitize
def test_sasl_acls_super_users_and_failures(lab):
    server = digest_server(lab, **{"superUser.ops": "root"})
    clients = {user: server.connect() for user in USERS}
    for user, client in clients.items():
        assert log_in(client, user).err == Err.OK
    clients["bob"].create("/bob", b"", [Acl(Perm.ALL, "auth", "")])
    assert clients["bob"].run(op.get_acl("/bob"))[0] == [Acl(Perm.ALL, "sasl", "bob")]
    clients["bob"].create("/other", b"", [Acl(Perm.ALL, "sasl", "other")])
    errors = {user: client.error(op.get_data("/other")) for user, client in clients.items()}
    assert errors == {"bob": Err.NO_AUTH, "root": Err.OK, "super": Err.OK}

    for user in ("bob", "nobody"):
        refused = server.connect()
        assert log_in(refused, user, "guess-s3cret")[1:] == (0, Err.AUTH_FAILED, None)
        refused.expect_closed()
    for token in (b"\xff" * 100, b'username="', bytes(100_000)):
        refused = server.connect()
        refused.run(op.sasl(b""))
        assert refused.error(op.sasl(token)) == Err.AUTH_FAILED
    for _ in range(20):
        with server.connect() as vanishing:
            vanishing.send(op.sasl(b""))

    words = "".join(server.word(word) for word in ("conf", "envi", "cons", "dump"))
    assert "s3cret" not in server.output() + words


def test_a_request_behind_the_last_token_has_the_identity(lab):
    client = digest_server(lab).connect()
    ours = digest_md5("bob", USERS["bob"])
    last = op.sasl(ours.process(client.run(op.sasl(b""))))
    assert ("sasl", "bob") in client.run_all([last, op.who_am_i()])[1]


def test_failed_clients_may_stay(lab):
    client = digest_server(lab, allowSaslFailedClients=True).connect()
    assert log_in(client, "bob", "guess")[2:] == (Err.OK, None)
    assert sasl_ids(client) == []


def test_a_server_without_jaas_gives_no_identity(client):
    assert client.call(op.sasl(b""))[2:] == (Err.OK, None)
    assert sasl_ids(client) == []


@pytest.mark.parametrize("name, expected", [("anybody", Err.OK), (None, Err.NO_AUTH)])
def test_one_name_can_stand_for_every_sasl_user(lab, name, expected):
    server = digest_server(lab, letAnySaslUserDoX=name)
    bob, stranger = server.connect(), server.connect()
    log_in(bob, "bob")
    stranger.create("/staff", b"", [Acl(Perm.READ, "sasl", "anybody")])
    assert bob.error(op.get_data("/staff")) == expected
    assert bob.error(op.set_data("/staff", b"")) == Err.NO_AUTH
    assert stranger.error(op.get_data("/staff")) == Err.NO_AUTH


def test_required_sasl(lab):
    server = digest_server(lab, sessionRequireClientSASLAuth=True, allowSaslFailedClients=True)
    admitted, guessing, silent = (server.connect() for _ in range(3))
    log_in(admitted, "bob")
    assert admitted.create("/in") == "/in"
    assert log_in(guessing, "bob", "guess").err == Err.AUTH_REQUIRED
    guessing.expect_closed()
    assert silent.login("bob:x").call(op.exists("/in"))[1:3] == (0, Err.AUTH_REQUIRED)
    silent.expect_closed()


@pytest.mark.parametrize("required", [False, True])
def test_a_provider_with_no_jaas_file_starts_and_lets_nobody_authenticate(lab, required):
    server = lab.standalone(settings={**SASL_PROVIDER, "sessionRequireClientSASLAuth": required})
    assert "login.config is not set, so no client can use SASL" in server.output()
    client = server.connect()
    assert not client.run(op.sasl(b""))
    if required:
        assert client.error(op.exists("/")) == Err.AUTH_REQUIRED
    else:
        assert sasl_ids(client) == []


def test_enforced_digest_and_ensemble_name(lab):
    server = lab.standalone(
        settings={
            "enforce.auth.enabled": True,
            "enforce.auth.schemes": "digest",
            "authProvider.1": "org.apache.zookeeper.server.auth.EnsembleAuthenticationProvider",
            "ensembleAuthName": "east, west",
        }
    )
    client = server.connect().login("a:b")
    assert client.error(op.auth("ensemble", "west")) == Err.OK
    assert client.create("/in") == "/in"
    client.send(op.auth("ensemble", "north"))
    client.expect_closed()
    assert server.connect().error(op.exists("/in")) == Err.AUTH_REQUIRED


def test_bad_jaas_files_stop_the_start(lab):
    keytab = lab.root / "absent.keytab"
    kerberos = login_module(KERBEROS_MODULE, useKeyTab="true", keyTab=keytab, principal="zk/a@B")
    cases = [
        ({"Server": digest_users(bob="s3cret").rstrip(";")}, {}, "line 4: expected"),
        ({"Server": kerberos}, {}, f"keytab {keytab}: No such file"),
        ({}, {"sasl.serverconfig": "Clients"}, "no section Clients"),
    ]
    for sections, settings, cause in cases:
        flags = jaas_file(lab, sections)
        server = lab.server(settings={**SASL_PROVIDER, **settings}, properties=flags)
        status, output = server.fail_to_start()
        assert status == BAD_CONFIG
        assert flags["java.security.auth.login.config"] in output and cause in output
        assert "s3cret" not in output


@pytest.mark.parametrize("shortened", [False, pytest.param(True, marks=pytest.mark.long)])
def test_kerberos_client(lab, shortened):
    kdc = Kdc(lab, ["zookeeper/localhost", "kafka/broker"])
    settings = {f"kerberos.remove{part}FromPrincipal": shortened for part in ("Host", "Realm")}
    server = lab.standalone(
        settings={**SASL_PROVIDER, **settings},
        properties=kdc.jaas_file({"Server": kdc.login("zookeeper/localhost")}),
    )
    flags = kdc.jaas_file({"Client": kdc.login("kafka/broker")})
    flags["zookeeper.server.principal"] = f"zookeeper/localhost@{REALM}"
    identity = ("sasl", "kafka" if shortened else f"kafka/broker@{REALM}")
    assert identity in java_identities(server.port, flags)
    assert server.connect().error(op.sasl(b"no ticket")) == Err.AUTH_FAILED

    if not server.is_java():
        lacking = lab.server(properties=kdc.jaas_file({"Server": kdc.login("other/localhost")}))
        assert re.search(f"{kdc.keytab}.*other/localhost", lacking.fail_to_start()[1])


def kerberos_ensemble(lab, kinds):
    """An ensemble that is not started, and the -D flags of a member on a host outside it."""
    principals = [f"zkquorum/{HOST}", "zkquorum/elsewhere"]
    kdc = Kdc(lab, principals)
    flags, outside_flags = (
        kdc.jaas_file({"QuorumServer": kdc.login(principals[0]), "QuorumLearner": kdc.login(each)})
        for each in principals
    )
    settings = {**QUORUM_SASL, "quorum.auth.kerberos.servicePrincipal": "zkquorum/_HOST"}
    return lab.ensemble(kinds, settings, flags, start=False), outside_flags


@pytest.mark.sanitize
def test_kerberos_admits_only_the_members_hosts(lab):
    ensemble, outside_flags = kerberos_ensemble(lab, 3)
    first, second, odd = ensemble.servers
    odd.properties = outside_flags
    for server in first.allow_founding(), second.allow_founding(), odd:
        server.launch()
    second.wait_serving()
    second.connect().create("/guarded")
    cause = f"zkquorum/elsewhere@{REALM} is not a principal of a member's host"
    wait_until(lambda: cause in first.output(), "a refusal in the log")
    assert odd.mode() is None

    odd.properties = first.properties
    odd.restart()
    assert "/guarded" in assert_same_trees(ensemble.servers)


@pytest.mark.long
@pytest.mark.parametrize("kinds", [(PADDOCK, ZOOKEEPER), (ZOOKEEPER, PADDOCK)], ids="-".join)
def test_kerberos_in_a_mixed_ensemble(lab, kinds):
    ensemble, _ = kerberos_ensemble(lab, kinds)
    follower, leader = ensemble.start().servers
    assert ensemble.leader() is leader
    follower.connect().create("/forwarded")
    assert "/forwarded" in assert_same_trees(ensemble.servers)


@pytest.mark.sanitize
def test_audit_log(lab):
    server = lab.standalone(settings={"audit.enable": True})
    client = server.connect().login("bob:s3cret")
    client.create("/a")
    client.create("/a/s", flags=Flag.EPHEMERAL_SEQUENTIAL)
    client.get("/a")
    client.set("/a", b"data-s3cret")
    client.run(op.set_acl("/a", [Acl(Perm.ALL, "world", "anyone"), Acl(Perm.READ, "ip", HOST)]))
    client.error(op.delete("/a"))
    client.run(op.multi(op.create("/b"), op.check("/a"), op.delete("/b")))
    client.call(op.multi(op.create("/c"), op.delete("/absent")))
    client.close()
    server.stop()

    session = f"session={client.session_id:#x}"
    who, own = f"{session} user={HOST},bob ip={HOST}", f"user={getpass.getuser()}"
    lines = re.findall(r"\b(?:session|user)=.*\tresult=\w+", server.output())
    assert [line.replace(f"bob,{HOST}", f"{HOST},bob").split("\t") for line in lines] == [
        line.split()
        for line in (
            f"{own} operation=serverStart result=success",
            f"{who} operation=create znode=/a znode_type=persistent result=success",
            f"{who} operation=create znode=/a/s0000000000 znode_type=ephemeral_sequential"
            " result=success",
            f"{who} operation=setData znode=/a result=success",
            f"{who} operation=setAcl znode=/a acl=world:anyone:cdrwaip:{HOST}:r result=success",
            f"{who} operation=delete znode=/a result=failure",
            f"{who} operation=create znode=/b znode_type=persistent result=success",
            f"{who} operation=delete znode=/b result=success",
            f"{who} operation=multiOperation result=failure",
            f"{session} {own} operation=ephemeralZNodeDeletionOnSessionCloseOrExpire"
            " znode=/a/s0000000000 result=success",
            f"{own} operation=serverStop result=invoked",
        )
    ]
    assert "s3cret" not in server.output()


def test_audit_file_can_be_rotated(lab):
    file = lab.root / "audit.txt"
    client = lab.standalone(settings={"audit.enable": True, "paddock.audit.file": file}).connect()
    for path in ("/first", "/second"):
        client.create(path)
        wait_until(lambda: file.exists() and path in file.read_text(), f"a line about {path}")
        assert file.rename(lab.root / "audit.old").read_text().count("operation=create") == 1
