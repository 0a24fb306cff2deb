"""ACLs, the digest and ip schemes, and the settings that loosen or tighten them."""

import base64
import hashlib

import pytest

from harness import HOST, Acl, Closed, Err, Perm, op

pytestmark = pytest.mark.sanitize


def digest(credential, algorithm="sha1"):
    hashed = base64.b64encode(hashlib.new(algorithm, credential.encode()).digest())
    return f"{credential.partition(':')[0]}:{hashed.decode()}"


def only(credential, perms=Perm.ALL):
    return [Acl(perms, "digest", digest(credential))]


def test_each_request_needs_its_own_permission(client):
    needs = [
        (op.exists, {Perm.READ}),
        (op.get_data, {Perm.READ}),
        (op.get_children, {Perm.READ}),
        (op.get_children2, {Perm.READ}),
        (op.get_all_children_number, {Perm.READ}),
        (op.get_acl, {Perm.READ, Perm.ADMIN}),
        (lambda path: op.set_data(path, b""), {Perm.WRITE}),
        (lambda path: op.create(f"{path}/new"), {Perm.CREATE}),
        (lambda path: op.delete(f"{path}/old"), {Perm.DELETE}),
        (lambda path: op.set_acl(path, only("a:b")), {Perm.ADMIN}),
    ]
    for perm in set(Perm) - {Perm.ALL}:
        path = f"/{perm.name}"
        client.run_all([op.create(path), op.create(f"{path}/old")])
        client.run(op.set_acl(path, [Acl(perm, "world", "anyone")]))
        for request, allowed in needs:
            assert client.error(request(path)) == (Err.OK if perm in allowed else Err.NO_AUTH)


def test_acls_are_validated_and_tidied(client):
    invalid = [
        ("world", "someone"), ("unknown", "x"), ("auth", ""), ("super", ""),
        ("digest", "user"), ("digest", "user:"), ("digest", "a:b:c"), ("sasl", "user"),
        ("x509", "CN=a"), ("ip", "1.2.3"), ("ip", "1.2.3.256"), ("ip", "1.2.3.4/33"),
        ("ip", "1.2.3.4/-1"), ("ip", "::1/129"), ("ip", ":::"), ("ip", "host"), (None, "x"),
    ]  # fmt: skip
    for acl in None, [], *([Acl(Perm.ALL, *entry)] for entry in invalid):
        assert client.error(op.create("/a", acl=acl)) == Err.INVALID_ACL, acl
    for scheme in "world", "digest", "ip":
        assert client.error(op.create("/a", acl=[Acl(1, scheme, None)])) == Err.MARSHALLING
    valid = [("digest", "a:b::"), ("digest", ":b"), ("ip", "::1"), ("ip", "fe80::/10")]
    kept = [Acl(-1, "world", "anyone"), *(Acl(0, *entry) for entry in valid)]
    client.create("/a", acl=kept + kept)
    assert client.run(op.get_acl("/a"))[0] == kept


def test_the_auth_scheme_stands_for_each_digest_identity(client):
    client.login("ann:one").login("bob:two:more").login("ann:one")
    assert client.run(op.who_am_i()) == [("digest", "ann"), ("digest", "bob"), ("ip", HOST)]
    client.create("/a", acl=[Acl(Perm.ALL, "auth", None), *only("ann:one")])
    expected = only("ann:one") * 2 + only("bob:two:more")
    assert sorted(client.run(op.get_acl("/a"))[0]) == expected


def test_hashes_are_shown_only_to_an_administrator(server, client):
    public = Acl(Perm.READ, "world", "anyone")
    client.create("/a", acl=[public, *only("ann:one")])
    assert client.run(op.get_acl("/a"))[0] == [public, Acl(Perm.ALL, "digest", "ann:x")]
    assert client.login("ann:one").run(op.get_acl("/a"))[0] == [public, *only("ann:one")]
    assert server.adopt(client).error(op.set_data("/a", b"")) == Err.NO_AUTH


def test_ip_entries_match_the_peer_by_prefix(server):
    client = server.dial(source="127.0.1.130").handshake()
    readable = {
        "127.0.1.130": True, "127.0.1.131": False, "127.0.1.131/31": True, "127.0.1.0/25": False,
        "127.0.1.128/25": True, "0.0.0.0/0": True, "::/0": False,
    }  # fmt: skip
    for number, (network, expected) in enumerate(readable.items()):
        client.create(f"/{number}", acl=[Acl(Perm.READ, "ip", network)])
        assert (client.error(op.get_data(f"/{number}")) == Err.OK) == expected, network


def test_ip_entries_match_ipv6_peers(lab):
    server = lab.server(settings={"clientPortAddress": "::1"})
    server.host = "::1"
    client = server.start().connect()
    assert client.run(op.who_am_i()) == [("ip", "0:0:0:0:0:0:0:1")]
    readable = {"::1": True, "::2": False, "::/127": True, "0.0.0.0/0": False}
    for number, (network, expected) in enumerate(readable.items()):
        client.create(f"/{number}", acl=[Acl(Perm.READ, "ip", network)])
        assert (client.error(op.get_data(f"/{number}")) == Err.OK) == expected, network


def test_auth_with_a_scheme_that_takes_none_closes_the_connection(server):
    for scheme in "unknown", "world", "sasl":
        client = server.connect()
        assert client.call(op.auth(scheme, "x"))[1:3] == (0, Err.AUTH_FAILED)
        client.expect_closed()
        assert server.adopt(client).session_id == client.session_id


def test_sasl_without_a_login_file_answers_a_null_token(client):
    assert client.call(op.sasl(b""))[1:] == (0, Err.OK, None)


def test_the_super_digest_passes_every_check(lab):
    key = "zookeeper.DigestAuthenticationProvider"
    secret = digest("root:word", "sha256")
    properties = {f"{key}.superDigest": secret, f"{key}.digestAlg": "SHA-256"}
    client = lab.standalone(properties=properties).connect()
    client.create("/a", acl=only("ann:one"))
    assert client.login("root:guess").error(op.set_data("/a", b"")) == Err.NO_AUTH
    assert client.login("root:word").error(op.set_data("/a", b"")) == Err.OK
    assert ("super", "") in client.run(op.who_am_i())


@pytest.mark.parametrize("value, expected", [("yes", Err.OK), ("true", Err.NO_AUTH)])
def test_skip_acl_is_on_only_for_yes(lab, value, expected):
    client = lab.standalone(settings={"skipACL": value}).connect()
    client.create("/a", acl=only("ann:one"))
    for request in op.get_data("/a"), op.set_data("/a", b""), op.create("/a/b"):
        assert client.error(request) == expected
    assert client.error(op.create("/b", acl=[])) == Err.INVALID_ACL


def test_an_eager_refusal_by_a_member_uses_no_zxid(lab):
    client = lab.ensemble(3, {"enableEagerACLCheck": True}).followers()[0].connect()
    client.run_all([op.create("/a"), op.create("/a/b"), op.set_acl("/a", only("ann:one"))])
    before = client.last_zxid
    writes = op.set_data("/a", b""), op.create("/a/c"), op.delete("/a/b")
    for request in *writes, op.set_acl("/a", only("ann:one")):
        assert client.call(request)[1:3] == (0, Err.NO_AUTH)
    assert client.call(op.create("/b", acl=[]))[1:3] == (0, Err.INVALID_ACL)
    assert client.call(op.set_data("/none", b""))[1:3] == (before + 1, Err.NO_NODE)
    client.login("ann:one").run_all(writes)


def test_enforced_authentication_admits_only_the_listed_schemes(lab):
    server = lab.standalone(
        settings={"enforce.auth.enabled": True, "enforce.auth.schemes": "digest"}
    )
    for request in op.get_data("/"), op.create("/a"), op.ping():
        client = server.connect()
        client.send_bytes(client.encode(request, xid=-2))
        assert client.receive()[1:3] == (0, Err.AUTH_REQUIRED)
        with pytest.raises(Closed):
            client.login("ann:one")
    assert server.connect().login("ann:one").children("/") == ["zookeeper"]


def test_enforced_authentication_needs_a_list_of_schemes(lab):
    _, output = lab.server(settings={"enforce.auth.enabled": True}).fail_to_start()
    assert "enforce.auth.schemes" in output
