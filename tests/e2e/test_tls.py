"""TLS on the client port and between members, and the x509 scheme."""

import functools
import http.server
import os
import socket
import ssl
import subprocess
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import NameOID

from harness import HOST, Acl, Err, Perm, assert_same_trees, op, wait_until
from harness.certificates import STORE_PASSWORD, Authority
from harness.shell import OVER_TLS, java_identities

NETTY = {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory"}
BAD_CONFIG = 2


class Site:
    """A standalone server with a secure port, not yet started."""

    def __init__(self, lab, settings=None, kind="pem"):
        self.authority = Authority(lab.root)
        self.credential = self.authority.issue("server")
        self.port = lab.port()
        secure = {"secureClientPort": self.port, "secureClientPortAddress": HOST}
        stores = self.authority.settings("ssl.", self.credential, kind)
        self.server = lab.server(settings={**NETTY, **secure, **stores, **(settings or {})})

    def start(self):
        self.server.start()
        return self

    def connect(self, credential=None, port=None):
        context = self.authority.client_context(credential)
        return self.server.dial(port=port or self.port, tls=context).handshake()

    def refuses(self, credential):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            self.connect(credential)

    def logs(self, text):
        if not self.server.is_java():
            wait_until(lambda: text in self.server.output(), f"the log to say {text!r}")


def subjects(client):
    return [id for scheme, id in client.run(op.who_am_i()) if scheme == "x509"]


@pytest.mark.parametrize("kind", ["pem", "p12", "jks"])
def test_java_client_with_each_kind_of_store(lab, kind):
    site = Site(lab, kind=kind).start()
    flags = site.authority.settings("zookeeper.ssl.", site.authority.issue("java"))
    assert ("x509", "CN=java") in java_identities(site.port, {**OVER_TLS, **flags})
    shown = site.server.output() + site.server.word("conf") + site.server.word("envi")
    assert STORE_PASSWORD not in shown


def test_pkcs12_named_jks_with_its_password_in_a_file(lab):
    site = Site(lab)
    store = site.authority.key_store(site.credential, "p12").rename(lab.root / "keys.jks")
    (lab.root / "password").write_text(STORE_PASSWORD + "\n")
    site.server.settings["ssl.keyStore.location"] = store
    site.server.settings["ssl.keyStore.passwordPath"] = lab.root / "password"
    assert subjects(site.start().connect(site.authority.issue("a"))) == ["CN=a"]


@pytest.mark.parametrize("mode", ["need", "want", "none"])
def test_client_auth(lab, mode):
    site = Site(lab, {"ssl.clientAuth": mode}).start()
    known = site.connect(site.authority.issue("known", hosts=()))
    assert subjects(known) == ([] if mode == "none" else ["CN=known"])
    if mode == "need":
        site.refuses(None)
    else:
        assert subjects(site.connect()) == []
    if mode != "none":
        site.refuses(Authority(lab.root).issue("stranger"))
        site.refuses(site.authority.issue("late", days_left=-1))
        site.logs("CN=late is refused: certificate has expired")


def test_only_a_store_that_is_named_is_trusted(lab):
    site = Site(lab, {"ssl.trustStore.location": None})
    public = Authority(lab.root, "Public authority")
    site.server.env["SSL_CERT_FILE"] = str(public.pem)
    status, output = site.server.check()
    assert status == BAD_CONFIG and "needs ssl.trustStore.location" in output
    assert site.server.fail_to_start()[0] == BAD_CONFIG

    # Java reads its own store without the password, but heeds a wrong one.
    site.server.properties["javax.net.ssl.trustStore"] = site.authority.trust_store("jks")
    site.server.properties["javax.net.ssl.trustStoreType"] = "jks"
    assert subjects(site.start().connect(site.authority.issue("a"))) == ["CN=a"]
    site.refuses(public.issue("stranger"))
    for password, status in (STORE_PASSWORD, 0), ("wrong", BAD_CONFIG):
        site.server.properties["javax.net.ssl.trustStorePassword"] = password
        assert site.server.check()[0] == status


def test_tls_1_2_has_only_suites_with_forward_secrecy(lab):
    keys = lab.root / "rsa.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=rsa"]
    keys.write_bytes(subprocess.check_output([*request, "-keyout", "-"], stderr=subprocess.DEVNULL))
    site = Site(lab, {"ssl.keyStore.location": keys, "ssl.clientAuth": "none"}).start()

    def agreed(suites):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(keys)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(suites)
        return site.server.dial(port=site.port, tls=context).socket.cipher()[0]

    assert agreed("ALL") == "ECDHE-RSA-AES128-GCM-SHA256"
    assert agreed("ECDHE-RSA-AES256-SHA") == "ECDHE-RSA-AES256-SHA"
    with pytest.raises((ssl.SSLError, ConnectionError)):
        agreed("ALL:!ECDHE")


def test_x509_acls_and_super_user(lab):
    site = Site(lab, {"X509AuthenticationProvider.superUser": "CN=root"}).start()
    owner, other, root = (site.connect(site.authority.issue(n)) for n in ("owner", "other", "root"))
    owner.create("/mine", b"1", [Acl(Perm.ALL, "auth", "")])
    assert owner.run(op.get_acl("/mine"))[0] == [Acl(Perm.ALL, "x509", "CN=owner")]
    plain = site.server.connect()
    errors = [each.error(op.set_data("/mine", b"2")) for each in (owner, other, plain, root)]
    assert errors == [Err.OK, Err.NO_AUTH, Err.NO_AUTH, Err.OK]
    assert owner.error(op.auth("x509", "")) == Err.OK
    assert plain.error(op.auth("x509", "")) == Err.AUTH_FAILED
    plain.expect_closed()


def test_subjects_read_as_java_writes_them(lab):
    def name(*parts):
        return x509.Name(
            x509.RelativeDistinguishedName(x509.NameAttribute(*pair) for pair in part.items())
            for part in parts
        )

    common, unit = NameOID.COMMON_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME
    expected = {
        r"CN=Zoë,STREET=1 Way,O=A\, B,DC=test,C=DE": name(
            {NameOID.COUNTRY_NAME: "DE"},
            {NameOID.DOMAIN_COMPONENT: "test"},
            {NameOID.ORGANIZATION_NAME: "A, B"},
            {NameOID.STREET_ADDRESS: "1 Way"},
            {common: "Zoë"},
        ),
        "1.2.840.113549.1.9.1=#1603614062,CN=a+OU=bb,UID=u": name(
            {NameOID.USER_ID: "u"}, {unit: "bb", common: "a"}, {NameOID.EMAIL_ADDRESS: "a@b"}
        ),
        r"CN=\ \ a\=\#\+\<\>\;\"\\ b\ ": name({common: '  a=#+<>;"\\ b '}),
    }
    site = Site(lab).start()
    for text, subject in expected.items():
        assert subjects(site.connect(site.authority.issue(subject))) == [text]


@pytest.mark.sanitize
def test_one_port_takes_both_and_carries_heavy_traffic(lab):
    site = Site(lab, {"client.portUnification": True}).start()
    secure = site.connect(site.authority.issue("a"), site.server.port)
    plain = site.server.connect()
    assert (subjects(secure), subjects(plain)) == (["CN=a"], [])

    large = os.urandom(900_000)
    secure.create("/large", large)
    assert [data for data, _ in secure.run_all([op.get_data("/large", True)] * 12)] == [large] * 12
    secure.run_all(op.create(f"/n{i}", b"x" * i) for i in range(1000))
    plain.set("/large", b"")
    assert secure.next_event().path == "/large"
    secure.close()

    asking = site.server.dial(port=site.port, tls=site.authority.client_context(site.credential))
    asking.send_bytes(b"ruok")
    assert asking.socket.recv(4) == b"imok"


@pytest.mark.sanitize
def test_stalled_and_broken_handshakes_hold_up_nobody(lab):
    site = Site(lab).start()
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        site.authority.client_context().wrap_bio(ssl.MemoryBIO(), hello, False, HOST).do_handshake()
    whole = hello.read()
    for sent in [b"", whole[:3], whole[:40], whole] * 8:
        site.server.dial(port=site.port).send_bytes(sent)
    for _ in range(16):
        with site.server.dial(port=site.port) as vanishing:
            vanishing.send_bytes(whole)
    assert site.connect(site.credential).create("/served") == "/served"

    with socket.create_connection((HOST, site.port), 60) as plain, plain.makefile("rb") as answer:
        plain.sendall(b"\0\0\0\x2d" + bytes(45))
        assert answer.read()[:1] in (b"", b"\x15"), "anything but an alert"


def test_a_handshake_that_never_ends_is_closed(lab):
    site = Site(lab, {"nio.sessionlessCnxnTimeout": 300}).start()
    stalled = site.server.dial(port=site.port)
    stalled.send_bytes(b"\x16\x03\x01\x02\x00")
    stalled.expect_closed()


@pytest.mark.sanitize
def test_reload_and_failed_reload(lab):
    site = Site(lab, {"client.certReload": True}).start()
    user = site.authority.issue("user")

    def served():
        with site.connect(user) as client:
            return x509.load_der_x509_certificate(client.socket.getpeercert(True))

    before = site.connect(user)
    renewed = site.authority.issue("renewed")
    renewed.pem.replace(site.credential.pem)
    wait_until(lambda: served() == renewed.certificate, "the new certificate")

    site.authority.issue("late", days_left=-1).pem.replace(site.credential.pem)
    site.logs(f"key store {site.credential.pem}: the certificate of CN=late expired")
    assert served() == renewed.certificate
    assert before.create("/kept") == "/kept"


@pytest.mark.parametrize("encoding", [Encoding.DER, Encoding.PEM])
def test_revocation_lists(lab, encoding):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.root)
    web = lab.cleanup.enter_context(http.server.HTTPServer((HOST, 0), handler))
    threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
    lab.cleanup.callback(web.shutdown)

    site = Site(lab, {"ssl.crl": True})
    uris = [f"http://{HOST}:{web.server_port}/list.crl", f"file://{lab.root}/list.crl"]
    good, bad = ([site.authority.issue(n, revocation_uri=u) for u in uris] for n in ("good", "bad"))
    revocations = site.authority.revocation_list(*bad)
    (lab.root / "list.crl").write_bytes(revocations.public_bytes(encoding))
    site.start()
    for trusted, revoked in zip(good, bad):
        assert subjects(site.connect(trusted)) == ["CN=good"]
        site.refuses(revoked)
    site.logs("CN=bad is refused: certificate revoked")
    site.refuses(site.authority.issue("of unknown standing"))


def test_revocation_list_in_the_trust_store(lab):
    site = Site(lab, {"ssl.crl": True, "ssl.trustStore.location": lab.root / "trust.pem"})
    good, bad = site.authority.issue("good"), site.authority.issue("bad")
    revocations = site.authority.revocation_list(bad).public_bytes(Encoding.PEM)
    (lab.root / "trust.pem").write_bytes(site.authority.pem.read_bytes() + revocations)
    assert subjects(site.start().connect(good)) == ["CN=good"]
    site.refuses(bad)


def test_bad_stores_stop_the_start(lab):
    site = Site(lab)
    mismatched = lab.root / "mismatched.pem"
    key = site.credential.pem.read_text().partition("-----BEGIN CERTIFICATE")[0]
    mismatched.write_text(key + site.authority.pem.read_text())
    cases = [
        ("keyStore", lab.root / "absent.pem", "No such file"),
        ("keyStore", mismatched, "does not match"),
        ("keyStore", site.authority.issue("late", days_left=-1).pem, "expired"),
        ("trustStore", site.authority.trust_store("jks"), "password is wrong"),
    ]
    good = dict(site.server.settings)
    for store, file, cause in cases:
        bad = {f"ssl.{store}.location": file, f"ssl.{store}.password": "hunter2"}
        site.server.settings = {**good, **bad}
        status, output = site.server.fail_to_start()
        assert status == BAD_CONFIG
        assert any(str(file) in line and cause in line for line in output.splitlines()), output
        assert "hunter2" not in output


def secure_ensemble(lab, authority, **settings):
    stores = authority.settings("ssl.quorum.", authority.issue("member"))
    return lab.ensemble(3, {"sslQuorum": True, **stores, **settings}, start=False)


def start_without(ensemble, odd, cause):
    """Starts all, and checks that the others refuse `odd` for that cause and serve without it."""
    others = [server for server in ensemble.servers if server is not odd]
    odd.launch()
    for server in others:
        server.allow_founding().launch()
    others[0].wait_serving()
    others[0].connect().create("/guarded")
    for server in others:
        wait_until(lambda: cause in server.output(), f"{server} to refuse the certificate")
    assert odd.mode() is None


@pytest.mark.long
def test_members_with_different_kinds_of_store(lab):
    authority = Authority(lab.root)
    ensemble = secure_ensemble(lab, authority)
    for server, kind in zip(ensemble.servers, ("jks", "p12")):
        named = authority.issue(kind, ["localhost"])
        server.settings |= authority.settings("ssl.quorum.", named, kind)
    ensemble.start().leader().connect().create("/a")
    assert_same_trees(ensemble.servers)


def test_check_tests_a_members_certificate_against_its_server_line(lab):
    authority = Authority(lab.root)
    member = secure_ensemble(lab, authority).servers[0]
    member.settings["ssl.quorum.allowReverseDnsLookup"] = False
    line = f"localhost:{member.quorum_port}:{member.election_port}"
    member.settings[f"server.{member.myid}"] = line
    assert member.check()[0] == 0
    for host, key in ("127.0.0.9", "hostname"), ("localhost", "clientHostname"):
        key = f"ssl.quorum.{key}Verification"
        member.settings["ssl.quorum.keyStore.location"] = authority.issue("odd", [host]).pem
        status, output = member.check()
        assert status == BAD_CONFIG and "CN=odd" in output and f"set {key}=false" in output
        member.settings[key] = False
        assert member.check()[0] == 0
        member.settings[key] = None


def test_a_members_certificate_must_name_its_host(lab):
    authority = Authority(lab.root)
    ensemble = secure_ensemble(lab, authority)
    odd = ensemble.servers[1]
    odd.settings["ssl.quorum.keyStore.location"] = authority.issue("odd", ["127.0.0.9"]).pem
    start_without(ensemble, odd, "CN=odd is refused: it does not name the host")
    assert "ssl.quorum.hostnameVerification=false on every member" in odd.output()

    for server in ensemble.servers:
        server.settings["ssl.quorum.hostnameVerification"] = False
        server.restart(wait=False)
    ensemble.leader()
    assert "/guarded" in assert_same_trees(ensemble.servers)


@pytest.mark.sanitize
def test_members_take_up_a_new_authority_without_a_restart(lab):
    old, new = Authority(lab.root), Authority(lab.root, "New authority")
    ensemble = secure_ensemble(lab, old, sslQuorumReloadCertFiles=True)
    odd = ensemble.servers[1]
    odd.settings["ssl.quorum.keyStore.location"] = new.issue("odd").pem
    start_without(ensemble, odd, "CN=odd is refused: unable to get local issuer")

    with old.pem.open("ab") as trusted:
        trusted.write(new.pem.read_bytes())
    ensemble.leader()
    assert "/guarded" in assert_same_trees(ensemble.servers)
