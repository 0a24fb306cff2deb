"""JAAS files, and a throwaway Kerberos KDC on loopback.

    both = {"QuorumServer": digest_users(zk="pw"), "QuorumLearner": digest_login("zk", "pw")}
    lab.ensemble(3, QUORUM_SASL, jaas_file(lab, both))

    kdc = Kdc(lab, ["zkquorum/localhost"])
    login = kdc.login("zkquorum/localhost")
    lab.ensemble(3, QUORUM_SASL, kdc.jaas_file({"QuorumServer": login, "QuorumLearner": login}))

With Kerberos, a member's principal must name a host of the server lines.
"""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .lab import Lab
from .process import HOST, wait_until

DIGEST_MODULE = "org.apache.zookeeper.server.auth.DigestLoginModule"
KERBEROS_MODULE = "com.sun.security.auth.module.Krb5LoginModule"
REALM = "PADDOCK.TEST"
SASL_PROVIDER = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
QUORUM_SASL = {
    "quorum.auth.enableSasl": True,
    "quorum.auth.learnerRequireSasl": True,
    "quorum.auth.serverRequireSasl": True,
}


def login_module(class_name: str, **options: object) -> str:
    return f"{class_name} required" + "".join(f'\n    {k}="{v}"' for k, v in options.items()) + ";"


def digest_users(**passwords: str) -> str:
    return login_module(DIGEST_MODULE, **{f"user_{user}": pw for user, pw in passwords.items()})


def digest_login(user: str, password: str) -> str:
    return login_module(DIGEST_MODULE, username=user, password=password)


def jaas_file(lab: Lab, sections: Mapping[str, str]) -> dict[str, object]:
    """Writes the file, and returns the -D flags that put it to use."""
    with tempfile.NamedTemporaryFile("w", dir=lab.root, suffix=".jaas", delete=False) as file:
        file.writelines(f"{name} {{\n  {body}\n}};\n" for name, body in sections.items())
    return {"java.security.auth.login.config": file.name, "zookeeper.fips-mode": False}


class Kdc:
    """Serves REALM until the lab closes. One keytab holds all of the principals."""

    def __init__(self, lab: Lab, principals: Sequence[str]) -> None:
        self.lab = lab
        folder = Path(tempfile.mkdtemp(prefix="kdc", dir=lab.root))
        self.keytab = folder / "all.keytab"
        self.config = folder / "krb5.conf"
        address = f"{HOST}:{lab.port()}"
        self.config.write_text(
            f"""[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
udp_preference_limit = 1
[realms]
{REALM} = {{
kdc = {address}
kdc_listen = {address}
kdc_tcp_listen = {address}
database_name = {folder}/principals
key_stash_file = {folder}/stash
supported_enctypes = aes256-cts-hmac-sha1-96:normal
}}
[logging]
kdc = STDERR
"""
        )
        path = f"{os.environ['PATH']}:/usr/sbin"
        env = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config), "PATH": path}
        script = "".join(f"addprinc -randkey {p}\nktadd -k {self.keytab} {p}\n" for p in principals)
        for command in (["kdb5_util", "create", "-s", "-P", "master"], ["kadmin.local"]):
            subprocess.run(command, input=script.encode(), env=env, capture_output=True, check=True)
        self.process = lab.spawn("kdc", ["krb5kdc", "-n"], env)
        wait_until(lambda: "commencing operation" in self.process.output(), "the KDC to serve")

    def login(self, principal: str) -> str:
        return login_module(
            KERBEROS_MODULE,
            useKeyTab="true",
            storeKey="true",
            keyTab=self.keytab,
            principal=f"{principal}@{REALM}",
        )

    def jaas_file(self, sections: Mapping[str, str]) -> dict[str, object]:
        return {**jaas_file(self.lab, sections), "java.security.krb5.conf": self.config}
