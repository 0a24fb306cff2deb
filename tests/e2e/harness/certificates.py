"""A throwaway certificate authority, and its certificates in each kind of store.

    authority = Authority(lab.root)
    settings = {"sslQuorum": True, **authority.settings("ssl.quorum.", authority.issue("member"))}
"""

import datetime
import ipaddress
import itertools
import ssl
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .process import HOST

STORE_PASSWORD = "store-s3cret"
PEM = serialization.Encoding.PEM
DAY = datetime.timedelta(days=1)

_file_numbers = itertools.count(1)


class Credential(NamedTuple):
    certificate: x509.Certificate
    pem: Path  # the key, then the certificate


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _keytool(*arguments: str | Path) -> None:
    _run("keytool", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", *arguments, "-noprompt")


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """Store kinds are "pem", "p12" and "jks"; keytool writes the last two, which takes a JVM."""

    def __init__(self, folder: Path, name: str = "Test authority") -> None:
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        is_authority = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = self._new_file("pem")
        self.pem.write_bytes(self._sign(self.name, self.key, [is_authority], 30).public_bytes(PEM))
        self._trust_stores = {"pem": self.pem}

    def _new_file(self, extension: str) -> Path:
        return self.folder / f"store{next(_file_numbers)}.{extension}"

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: Sequence[x509.ExtensionType],
        days_left: int,
    ) -> x509.Certificate:
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            self.name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - 30 * DAY,
            now + days_left * DAY,
        )
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, hashes.SHA256())

    def issue(
        self,
        subject: str | x509.Name,
        hosts: Sequence[str] = (HOST, "localhost"),
        days_left: int = 30,
        revocation_uri: str | None = None,
    ) -> Credential:
        """A subject given as text is the common name."""
        if isinstance(subject, str):
            subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
        extensions: list[x509.ExtensionType] = []
        if hosts:
            extensions.append(x509.SubjectAlternativeName(map(_host_name, hosts)))
        if revocation_uri:
            place = [x509.UniformResourceIdentifier(revocation_uri)]
            point = x509.DistributionPoint(place, None, None, None)
            extensions.append(x509.CRLDistributionPoints([point]))
        key = ec.generate_private_key(ec.SECP256R1())
        made = Credential(self._sign(subject, key, extensions, days_left), self._new_file("pem"))
        clear = serialization.NoEncryption()
        key_text = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, clear)
        made.pem.write_bytes(key_text + made.certificate.public_bytes(PEM))
        return made

    def revocation_list(self, *revoked: Credential) -> x509.CertificateRevocationList:
        now = datetime.datetime.utcnow()
        entries = [
            x509.RevokedCertificateBuilder(each.certificate.serial_number, now - DAY).build()
            for each in revoked
        ]
        builder = x509.CertificateRevocationListBuilder(
            self.name, now - DAY, now + DAY, [], entries
        )
        return builder.sign(self.key, hashes.SHA256())

    def key_store(self, credential: Credential, kind: str) -> Path:
        if kind == "pem":
            return credential.pem
        bundle, store = self._new_file("p12"), self._new_file(kind)
        secret = f"pass:{STORE_PASSWORD}"
        _run("openssl", "pkcs12", "-export", "-in", credential.pem, "-certfile", self.pem,
             "-passout", secret, "-out", bundle)  # fmt: skip
        _keytool("-importkeystore", "-srckeystore", bundle, "-srcstorepass", STORE_PASSWORD,
                 "-destkeystore", store, "-deststorepass", STORE_PASSWORD,
                 "-deststoretype", "JKS" if kind == "jks" else "PKCS12")  # fmt: skip
        return store

    def trust_store(self, kind: str) -> Path:
        if kind not in self._trust_stores:
            store = self._trust_stores[kind] = self._new_file(kind)
            _keytool("-importcert", "-file", self.pem, "-keystore", store,
                     "-storepass", STORE_PASSWORD,
                     "-storetype", "JKS" if kind == "jks" else "PKCS12")  # fmt: skip
        return self._trust_stores[kind]

    def settings(self, prefix: str, credential: Credential, kind: str = "pem") -> dict[str, object]:
        """The prefix is "ssl." or "ssl.quorum."; for a Java client's flags, "zookeeper.ssl."."""
        chosen: dict[str, object] = {
            f"{prefix}keyStore.location": self.key_store(credential, kind),
            f"{prefix}trustStore.location": self.trust_store(kind),
        }
        if kind != "pem":
            chosen[f"{prefix}keyStore.password"] = STORE_PASSWORD
            chosen[f"{prefix}trustStore.password"] = STORE_PASSWORD
        return chosen

    def client_context(self, credential: Credential | None = None) -> ssl.SSLContext:
        """For Server.dial(port=..., tls=...)."""
        context = ssl.create_default_context(cafile=self.pem)
        if credential:
            context.load_cert_chain(credential.pem)
        return context
