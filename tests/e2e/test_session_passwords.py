"""The secret behind session passwords: who has it, when it is used, and that no switch costs a
session."""

import stat

import pytest

from harness import PADDOCK, ZOOKEEPER, Closed, Flag, op, wait_until
from harness.cli import Cli
from harness.protocol import zookeeper_password

SETTING = "paddock.sessionPasswords"
FILE = "paddock-sessions"
LARGE = bytes(1_500_000)


def form_of(client):
    assert client.session_id, "the session was lost"
    return "zookeeper" if client.password == zookeeper_password(client.session_id) else "secret"


def opens_by_id(server, client, **options):
    guess = zookeeper_password(client.session_id)
    other = server.dial().handshake(client.timeout_ms, client.session_id, guess, **options)
    return other.session_id != 0


def resume(server, client):
    """As a real client does, tries again while the member closes the connection unanswered."""

    def attempt():
        try:
            return server.adopt(client)
        except Closed:
            return None

    return wait_until(attempt, f"{server} to answer")


def restart(server, setting):
    server.stop()
    server.settings[SETTING] = setting
    server.start()


def shown(lab, server):
    cli = Cli(lab, server.address)
    (form,) = {row["passwords"] for row in cli.json("status")}
    advised = b"[zookeeper-passwords]" in cli.run("doctor", "--no-walk").stdout
    assert advised == (form == "zookeeper")
    return form


@pytest.mark.sanitize
def test_the_owner_in_a_stat_does_not_open_the_session(lab):
    server = lab.standalone(settings={"snapCount": 2})
    owner = server.connect()
    owner.create("/lock", flags=Flag.EPHEMERAL)
    assert server.connect().exists("/lock").ephemeral_owner == owner.session_id
    assert not opens_by_id(server, owner)
    assert owner.exists("/lock")
    assert shown(lab, server) == "secret"

    wait_until(lambda: owner.set("/", b"") and len(server.files("snapshot.*")) > 1, "a snapshot")
    server.kill()
    (kept,) = server.files(FILE)
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    secret = kept.read_bytes()[53:85]
    assert [path for path in server.files("*") if secret in path.read_bytes()] == [kept]
    server.start()
    assert not opens_by_id(server, owner)
    assert server.adopt(owner).password == owner.password


@pytest.mark.sanitize
def test_every_member_has_the_secret_also_after_losing_its_disk(lab):
    ensemble = lab.ensemble(4, observers=1)
    client = ensemble.servers[3].connect()
    password = client.password
    for lose in ("the file", "the disk"):
        victim = ensemble.leader()
        victim.kill()
        if lose == "the disk":
            victim.wipe()
        else:
            victim.files(FILE)[0].unlink()
        ensemble.leader()
        ensemble.start()
        for server in ensemble.servers:
            assert not opens_by_id(server, client)
            client = resume(server, client)
            assert client.password == password


def test_one_server_grows_to_three_with_its_secret(lab):
    ensemble = lab.ensemble(3, start=False)
    first = ensemble.servers[0]
    member_settings = dict(first.settings)
    first.settings.update({f"server.{n}": None for n in (1, 2, 3)})
    client = first.start().connect()
    first.stop()
    first.settings.update(member_settings)
    for server in ensemble.start().servers:
        assert not opens_by_id(server, client)
        client = resume(server, client)
        assert form_of(client) == "secret"


@pytest.mark.sanitize
def test_a_switch_reaches_live_sessions_in_both_directions(lab):
    ensemble = lab.ensemble(3)
    one, two, three = ensemble.servers
    client, sleeper = two.connect(), two.connect()
    restart(one, "zookeeper")
    ensemble.leader()
    client = resume(three, client)
    assert form_of(client) == "zookeeper"

    restart(one, None)
    ensemble.leader()
    unread = resume(two, client)
    client = resume(three, client)
    assert form_of(client) == "secret" and client.password == unread.password
    client = resume(two, client)
    wait_until(lambda: not opens_by_id(one, client), "the other members to hear of the switch")
    ensemble.leader().restart()
    ensemble.leader()
    assert not any(opens_by_id(server, client) for server in ensemble.servers)
    assert form_of(resume(one, client)) == form_of(resume(one, sleeper)) == "secret"


def test_local_and_read_only_sessions_have_secret_passwords(lab):
    settings = {"localSessionsEnabled": True, "localSessionsUpgradingEnabled": True}
    ensemble = lab.ensemble(3, settings, {"readonlymode.enabled": True})
    one, two, three = ensemble.servers
    client = one.connect()
    assert not opens_by_id(one, client)
    client.create("/upgraded", flags=Flag.EPHEMERAL)
    assert not opens_by_id(two, client)
    assert form_of(resume(two, client)) == "secret"

    two.kill()
    three.kill()
    one.restart()
    reader = one.connect(read_only=True)
    assert reader.read_only and not opens_by_id(one, reader, read_only=True)
    assert one.dial().handshake(9000, reader.session_id, reader.password, read_only=True).session_id


def test_a_standalone_server_keeps_its_sessions_to_zookeeper_and_back(lab):
    server = lab.standalone()
    client = server.connect()
    restart(server, "zookeeper")
    client = server.adopt(client)
    server.stop()
    server.restart(ZOOKEEPER)
    client, newer = server.adopt(client), server.connect()

    server.settings[SETTING] = None
    server.restart(PADDOCK)
    assert "a way back to the previous server is kept for another 168 h" in server.output()
    server.restart()
    assert shown(lab, server) == form_of(server.adopt(newer)) == "zookeeper"
    restart(server, "secret")
    assert form_of(server.adopt(client)) == form_of(server.adopt(newer)) == "secret"


def takes_large_writes(server):
    try:
        return server.connect().call(op.set_data("/", LARGE)).err == 0
    except Closed:
        return False


def test_a_zookeeper_member_holds_back_the_secret_and_a_larger_maxbuffer(lab):
    ensemble = lab.ensemble([ZOOKEEPER, PADDOCK, PADDOCK], {"jute.maxbuffer": 2 * len(LARGE)})
    java, *paddocks = ensemble.servers
    client = paddocks[0].connect()
    client = resume(java, client)
    assert form_of(client) == "zookeeper"
    assert not any(map(takes_large_writes, paddocks))

    java.kill()
    for server in paddocks:
        server.kill()
        server.settings[SETTING] = "secret"
    paddocks[0].launch()
    paddocks[1].start()
    ensemble.leader()
    assert form_of(resume(paddocks[1], client)) == "zookeeper"
    assert not any(map(takes_large_writes, paddocks))

    java.restart(PADDOCK)
    assert form_of(resume(java, client)) == "secret"
    assert all(map(takes_large_writes, ensemble.servers))
