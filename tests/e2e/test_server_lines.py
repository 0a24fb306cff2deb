"""Server lines with several addresses, with a wildcard, and with a secure client port."""

import contextlib
import socket

import pytest

from harness import HOST, PADDOCK, ZOOKEEPER, Acl, Err, Flag, Perm, assert_same_trees, wait_until
from harness.certificates import Authority
from harness.cli import Cli
from harness.process import PATIENCE_S
from harness.protocol import blob, i64
from harness.reconfig import SETTINGS, await_membership, await_shown, line, reconfigure
from harness.relay import Relay
from harness.release import released_paddockd
from harness.tree import write_through_each
from harness.web import WITH_ADMIN, fetch

SECOND, THIRD = "127.0.0.2", "127.0.0.3"
MULTI = {**SETTINGS, "multiAddress.enabled": True}


def at(server, *hosts):
    """The value of its server.N key, as a server writes it."""
    addresses = "|".join(f"{host}:{server.quorum_port}:{server.election_port}" for host in hosts)
    return f"{addresses}:participant;{server.address}"


def lines_at(servers, *hosts):
    return [f"server.{server.myid}={at(server, *hosts)}" for server in servers]


def give_lines(servers, lines):
    for server in servers:
        server.settings.update(each.split("=") for each in lines)


def listens(host, port):
    with contextlib.suppress(ConnectionError), socket.create_connection((host, port)):
        return True


@pytest.mark.sanitize
def test_members_listen_at_each_address_and_a_reconfig_changes_them(lab):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.quorum.", authority.issue("member", [HOST, SECOND, THIRD]))
    ensemble = lab.ensemble(3, {**MULTI, **WITH_ADMIN, **stores, "sslQuorum": True}, start=False)
    servers, first = ensemble.servers, ensemble.servers[0]
    give_lines(servers, lines_at(servers, SECOND, HOST))
    ensemble.start()
    await_membership(servers, lines_at(servers, HOST, SECOND))
    ports = [port for s in servers for port in (s.quorum_port, s.election_port)]
    assert all(listens(host, port) for host in (HOST, SECOND) for port in ports)

    view = fetch(first, "/commands/voting_view").json()["current_config"]["1"]
    assert set(view["server_addresses"]) == {f"{h}:{first.quorum_port}" for h in (HOST, SECOND)}
    state = fetch(first, "/commands/zabstate").json()
    assert state["election_address"].split("|") == view["election_addresses"]
    cli = Cli(lab, first.address)
    assert [m["address"] for m in cli.json("config")["members"]] == [
        at(server, HOST, SECOND) for server in servers
    ]

    lines = lines_at(servers, SECOND, THIRD)
    assert reconfigure(first, members=",".join(lines)) in (Err.OK, None)
    await_membership(servers, lines).restart()
    wait_until(lambda: not any(listens(HOST, port) for port in ports), "the old address to close")
    assert all(listens(THIRD, port) for port in ports)
    write_through_each(ensemble.start().servers, "moved")

    first.settings["ssl.quorum.keyStore.location"] = authority.issue("one", [SECOND]).pem
    give_lines([first], lines)
    status, output = first.check()
    assert status == 2 and THIRD in output and "CN=one" in output


@pytest.mark.sanitize
def test_links_move_to_the_other_network_when_one_goes_silent(lab):
    ensemble = lab.ensemble(3, {"paddock.electionTimeoutMs": 800, "syncLimit": 4}, start=False)
    networks = [], []
    for member in ensemble.servers:
        addresses = []
        for network in networks:
            network += Relay(lab, member.quorum_port), Relay(lab, member.election_port)
            addresses.append(f"{network[-2].address}:{network[-1].port}")
        for other in ensemble.servers:
            if other is not member:
                other.settings[f"server.{member.myid}"] = "|".join(addresses)
    ensemble.start()

    # The relays go on accepting connections, which is worse than a network that is down.
    for number, (failed, working) in enumerate((networks, networks[::-1])):
        for relay in working:
            relay.flowing.set()
            relay.sending.set()
        for relay in failed:
            relay.flowing.clear()
            relay.sending.clear()
        for server in ensemble.servers:
            wait_until(lambda: writes(server, f"/after-{number}-"), f"{server} to write again")
    assert_same_trees(ensemble.servers)


def writes(server, prefix):
    with contextlib.suppress(ConnectionError):
        client = server.dial().handshake()
        return client.session_id and client.create(prefix, flags=Flag.SEQUENTIAL)


def test_an_address_that_is_taken_and_answers_nobody_holds_nothing_up(lab):
    settings = {"electionPortBindRetry": 1, "cnxTimeout": 600_000}
    ensemble = lab.ensemble(3, settings, start=False)
    with contextlib.ExitStack() as taken:
        for server in ensemble.servers:
            for port in server.quorum_port, server.election_port:
                # With its queue full, a listener ignores further connections.
                taken.enter_context(socket.create_server((SECOND, port), backlog=0))
                taken.enter_context(socket.create_connection((SECOND, port)))
            addresses = at(server, SECOND, HOST, "localhost").partition(";")[0]
            for other in ensemble.servers:
                other.settings[f"server.{server.myid}"] = addresses
        first = ensemble.start().servers[0]
        write_through_each(ensemble.servers, "met")
        wait_until(lambda: "going on with the other addresses" in first.output(), "a warning")
    wait_until(lambda: listens(SECOND, first.election_port), "the address to be bound")


def test_the_tool_finds_a_member_at_the_address_that_answers(lab):
    ensemble = lab.ensemble(2, start=False)
    first, second = ensemble.servers
    # It takes clients at the later of its two hosts only.
    second.host = second.settings["clientPortAddress"] = SECOND
    addresses = second.settings["server.2"] = at(second, HOST, SECOND).partition(";")[0]
    first.settings["server.2"] = f"{addresses};{second.port}"
    ensemble.start()
    for servers in first.address, ensemble.hosts:
        assert f"{SECOND}:{second.port}" in Cli(lab, servers)("status")


@pytest.mark.parametrize(
    "enabled, hosts, version",
    [(None, [HOST], -65536), (True, [HOST], -65535), (True, [HOST, SECOND], -65535)],
)
def test_the_election_handshake_names_every_address(lab, enabled, hosts, version):
    absent, member = lab.ensemble(2, {"multiAddress.enabled": enabled}, start=False).servers
    member.settings["server.2"] = at(member, *hosts)
    named = "|".join(f"{host}:{member.election_port}" for host in hosts)
    expected = i64(version) + i64(2) + blob(named)
    with socket.create_server((HOST, absent.election_port)) as listener:
        member.launch()
        listener.settimeout(PATIENCE_S)
        with listener.accept()[0] as link:
            assert link.recv(len(expected), socket.MSG_WAITALL) == expected


@pytest.mark.parametrize("follows, leads", [(PADDOCK, ZOOKEEPER), (ZOOKEEPER, PADDOCK)])
def test_zookeeper_shares_lines_with_several_addresses(lab, follows, leads):
    flags = {"zookeeper.multiAddress.enabled": True}
    ensemble = lab.ensemble([follows, leads], SETTINGS, flags, start=False)
    servers = ensemble.servers
    give_lines(servers, lines_at(servers, SECOND, HOST))
    assert ensemble.start().leader().kind == leads
    await_membership(servers, lines_at(servers, HOST, SECOND))
    lines = lines_at(servers[:1], HOST, SECOND, THIRD) + lines_at(servers[1:], HOST, SECOND)
    assert reconfigure(servers[1], joining=lines[0]) in (Err.OK, None)
    await_membership(servers, lines)


@pytest.mark.long
def test_lines_that_the_last_release_cannot_read_wait_for_its_upgrade(lab):
    ensemble = lab.ensemble(2, MULTI, start=False)
    old, new = servers = ensemble.servers
    upgraded, old.paddockd = old.paddockd, released_paddockd()
    old.settings.update({"multiAddress.enabled": None, "paddock.electionTimeoutMs": None})
    assert ensemble.start().leader() is new
    several = lines_at([old], HOST, SECOND)[0]
    for joining in several, f"{line(old)};{lab.port()}":
        assert reconfigure(new, joining=joining) == Err.BAD_ARGUMENTS
    assert reconfigure(new, joining=line(old)) == Err.OK

    old.paddockd = upgraded
    old.settings["multiAddress.enabled"] = True
    old.restart()
    assert reconfigure(ensemble.leader(), joining=several) in (Err.OK, None)
    await_membership(servers, [several, line(new)])


def start_with_wildcards(lab, kinds):
    ensemble = lab.ensemble(kinds, SETTINGS, start=False)
    for server, wildcard in zip(ensemble.servers, ("[::]", "0.0.0.0", "0.0.0.0")):
        server.settings[f"server.{server.myid}"] = at(server, wildcard)
    return ensemble.start()


@pytest.mark.sanitize
def test_a_members_own_wildcard_stays_out_of_the_membership(lab):
    ensemble = start_with_wildcards(lab, 3)
    lines = [line(server) for server in ensemble.servers]
    for _ in range(2):
        leader = await_membership(ensemble.servers, lines)
        leader.restart()
        assert listens(THIRD, leader.election_port) and listens(THIRD, leader.quorum_port)

    # A member's own file, given as the new membership.
    own = [f"server.1={at(ensemble.servers[0], '0.0.0.0')}", *lines[1:]]
    assert reconfigure(ensemble.leader(), members=",".join(own)) == Err.OK
    await_membership(ensemble.servers, lines)
    joiner = f"server.4={at(lab.server(myid=4), '0.0.0.0')}"
    assert reconfigure(ensemble.leader(), joining=joiner) == Err.BAD_ARGUMENTS


def test_a_lone_member_learns_its_name_from_the_first_joiner(lab):
    (first,) = start_with_wildcards(lab, 1).servers
    joiner = lab.server(settings=SETTINGS, myid=2)
    give_lines([joiner], [line(first), f"server.2={at(joiner, '0.0.0.0')}"])
    joiner.start()
    assert reconfigure(first, joining=line(joiner)) == Err.OK
    await_membership([first, joiner], [line(first), line(joiner)])


def test_the_wildcard_of_a_zookeeper_that_leads_is_not_taken_over(lab):
    follower, leader = start_with_wildcards(lab, [PADDOCK, ZOOKEEPER]).servers
    assert leader.mode() == "leader"
    lines = [line(follower), line(leader)]
    await_shown(follower, lines)
    assert f"server.2={at(leader, '0.0.0.0')}" in "".join(
        path.read_text() for path in leader.home.glob("zoo.cfg.dynamic.*")
    )

    # Paddock mends the file that ZooKeeper leaves.
    leader.restart(PADDOCK)
    await_membership([follower, leader], lines)


@pytest.mark.sanitize
def test_a_secure_client_port_follows_the_server_line(lab):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.", authority.issue("server"))
    no_words = {**WITH_ADMIN, "4lw.commands.whitelist": "srvr"}
    ensemble = lab.ensemble(3, {**SETTINGS, **stores, **no_words}, start=False)
    first, second, third = servers = ensemble.servers
    ports = {server: lab.port() for server in servers}
    tls = authority.client_context(authority.issue("client"))

    def secure(server, plain=True):
        peers = line(server).partition(";")[0]
        return f"{peers};{server.address if plain else ''};{HOST}:{ports[server]}"

    def write_securely(server):
        wait_until(lambda: listens(HOST, ports[server]), f"{server} to open its secure port")
        client = server.dial(port=ports[server], tls=tls).handshake()
        client.create("/n", acl=[Acl(Perm.ALL, "x509", "CN=client")], flags=Flag.SEQUENTIAL)

    lines = [secure(first), line(second), line(third)]
    give_lines(servers, lines)
    ensemble.start()
    await_membership(servers, lines)
    write_securely(first)

    # One moves its port, one has had none, and one gives up its plain port for it.
    old_port, ports[first] = ports[first], lab.port()
    lines = [secure(first), secure(second), secure(third, plain=False)]
    assert reconfigure(first, joining=",".join(lines)) == Err.OK
    for server in servers:
        write_securely(server)
    wait_until(lambda: not listens(HOST, third.port), "the plain port to close")
    assert not listens(HOST, old_port)

    wait_until(lambda: secure(third, False) in third.check()[1], "the change to be stored")
    third.restart(wait=False)
    cli = Cli(lab, f"{HOST}:{ports[first]}")
    options = "--ca", authority.pem, "--cert", authority.issue("tool").pem
    wait_until(lambda: cli.run(*options, "status").returncode == 0, "all three to serve")
    assert all(f"{HOST}:{port}" in cli(*options, "status") for port in ports.values())
    assert f"{HOST}:{ports[third]}" in cli(*options, "config", "--clients")
    assert not listens(HOST, third.port)
    # With no words allowed, the doctor needs the operator socket, which it finds from the new port.
    report = cli.run(*options, "doctor", "--no-walk").stdout
    assert b"Not checked: the nodes" in report and b"whitelist" not in report


@pytest.mark.parametrize("key", ["ssl.keyStore.location", "ssl.trustStore.location"])
def test_a_member_that_lacks_a_store_keeps_its_plain_port(lab, key):
    authority = Authority(lab.root)
    stores = authority.settings("ssl.", authority.issue("server"))
    (server,) = lab.ensemble(1, {**SETTINGS, **stores, key: None}).servers
    port = lab.port()
    assert reconfigure(server, joining=f"{line(server).partition(';')[0]};;{port}") == Err.OK
    cause = wait_until(lambda: server.output().partition("stays where it is")[2], "an error")
    assert key in cause and not listens(HOST, port)
    server.connect().create("/at-the-plain-port")
