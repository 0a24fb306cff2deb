"""An operator finds the client behind an incident and acts: sessions, top, evict and drain."""

import itertools
import json
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from harness import HOST, OPEN, PADDOCK, ZOOKEEPER, Acl, Closed, EventType, Flag, Perm
from harness import op, wait_until
from harness.certificates import Authority
from harness.cli import Cli
from harness.relay import Relay
from harness.terminal import Terminal
from harness.web import WITH_ADMIN, fetch, fetch_locally

OWN = [Acl(Perm.ALL, "auth", "")]
OPS = ("--auth", "ops:secret")
OPS_HEADER = "digest ops:secret"
SETTINGS = {**WITH_ADMIN, "audit.enable": True, "4lw.commands.whitelist": "srvr"}


def name(client):
    return hex(client.session_id)


def address(client):
    return "%s:%d" % client.socket.getsockname()


def connect_from(server, source):
    return server.dial(source=source).handshake()


def name_operator(server):
    admin = server.connect().login("ops:secret")
    admin.run(op.set_acl("/", [*OPEN, Acl(Perm.ADMIN, "auth", "")]))
    admin.close()


def audit_lines(server, operation):
    return [line for line in server.output().splitlines() if f"\toperation={operation}\t" in line]


def findings(cli, *words):
    report = json.loads(cli.run(*words, "--json", "doctor", "--no-walk").stdout)
    return {finding["id"]: finding["evidence"] for finding in report["findings"]}


@contextmanager
def flooding(client, request):
    """Until the block ends or the server closes the connection, which sets the event."""
    halt, closed = threading.Event(), threading.Event()

    def flood():
        try:
            while not halt.wait(0.005):
                client.pipeline([request] * 100)
        except Closed:
            closed.set()

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        yield closed
    finally:
        halt.set()
        thread.join()


@pytest.fixture(scope="module")
def shared(module_lab):
    ensemble = module_lab.ensemble(3, SETTINGS)
    name_operator(ensemble.leader())
    return ensemble


@pytest.fixture
def trio(module_lab, shared):
    """Each test starts with no sessions."""
    yield shared
    cli = Cli(module_lab, shared.hosts)
    left = [row["session"] for row in cli.json("sessions")["sessions"]]
    if left:
        cli("evict", *left)


@pytest.fixture
def cli(lab, trio):
    """On the members' host, and told of only one of them."""
    return Cli(lab, trio.servers[0].address)


@pytest.fixture
def remote(lab, trio):
    """A relay's port names no operator socket, so this one has to use the admin ports."""
    return Cli(lab, ",".join(Relay(lab, server.port).address for server in trio.servers))


@pytest.mark.sanitize
def test_a_flooding_client_is_found_and_evicted(trio, cli):
    home = trio.servers[2]
    bystander = trio.servers[1].connect()
    flooder = connect_from(home, "127.0.0.66").login("batch:secret")
    flooder.create("/flooded", b"x" * 1000, OWN)
    flooder.create("/flooder-lock", flags=Flag.EPHEMERAL)
    bystander.sync()
    assert bystander.exists("/flooder-lock", watch=True)
    where = address(flooder)

    with flooding(flooder, op.get_data("/flooded")) as closed:
        view = wait_until(lambda: (top := cli.json("top"))["paths"] and top, "a sampled path")
        assert (view["sessions"], view["unasked"]) == (2, [])
        busiest, hottest = view["clients"][0], view["paths"][0]
        assert (busiest["session"], busiest["member"]) == (name(flooder), 3)
        assert busiest["sent_bytes_per_s"] > 10 * busiest["received_bytes_per_s"] > 0
        assert hottest["path"] == "/flooded"
        assert hottest["client"]["address"] == where
        assert hottest["client"]["identities"] == ["digest:batch"]
        assert any(where in line and "/flooded" in line for line in cli.lines("top"))

        evidence = wait_until(lambda: findings(cli).get("hot-path"), "the doctor to see it")
        assert evidence[0].startswith("/flooded: ")
        assert evidence[0].endswith(f"by session {name(flooder)} from {where} (digest:batch)")

        (owner,) = cli.json("sessions", "--owner", "/flooder-lock")["sessions"]
        assert (owner["session"], owner["ephemerals"]) == (name(flooder), 1)
        evicted = cli.json("evict", name(flooder))
        assert evicted == {"session": name(flooder), "member": 3, "address": where, "ephemerals": 1}
        wait_until(closed.is_set, "the flood's end")

    assert bystander.next_event()[:2] == (EventType.DELETED, "/flooder-lock")
    assert [server.adopt(flooder).session_id for server in trio.servers] == [0, 0, 0]
    assert f"session {name(flooder)} from 127.0.0.66 was evicted\n" in home.output()
    line = f"user=operator-socket\toperation=evict\targuments=session={name(flooder)}\tresult="
    wait_until(lambda: f"{line}success" in home.output(), "the audit line")
    assert "there is no such session" in cli.fails("evict", name(flooder))


def test_an_evicted_slow_reader_does_not_get_the_rest_of_a_reply(trio, cli):
    reader = trio.servers[0].connect()
    reader.create("/long", bytes(1_000_000), flags=Flag.EPHEMERAL)
    reader.send(*[op.get_data("/long")] * 200)
    cli("evict", name(reader))
    received = 0
    with suppress(ConnectionError):
        while chunk := reader.socket.recv(1 << 20):
            received += len(chunk)
    reply_bytes = 4 + 16 + 4 + 1_000_000 + 68
    assert received % reply_bytes != 0


def test_a_watch_leaker_is_found_and_evicted_from_another_host(trio, remote):
    home = trio.servers[1]
    trio.servers[0].connect().exists("/", watch=True)
    leaker = connect_from(home, "127.0.0.67")
    paths = [f"/leak/{n}" for n in range(20_000)]
    leaker.create("/leak")
    leaker.run_all(op.multi(*map(op.create, paths[n : n + 1000])) for n in range(0, 20_000, 1000))
    leaker.run(op.set_watches(leaker.last_zxid, data=paths[:3], child=paths))
    leaker.run_all([op.add_watch("/leak"), op.add_watch("/a", True), op.add_watch("/b", True)])
    leaker.set(paths[0], b"spends one")

    listing = remote.json(*OPS, "sessions", "--sort", "watches", "-n", 1)
    (row,) = listing["sessions"]
    assert (listing["total"], row["session"], row["member"]) == (2, name(leaker), 2)
    kinds = {"data": 2, "child": 20_000, "persistent": 1, "recursive": 2}
    assert row["watches"] == {"total": 20_005, **kinds}
    _, first, more = remote.lines(*OPS, "sessions", "--sort", "watches", "-n", 1)
    assert first.split()[:4] == [name(leaker), "2", address(leaker), "120s"]
    assert (first.split()[-3:], more) == (["20005", "2/20000/1/2", "-"], "and 1 more")

    named = f"session {name(leaker)} from {address(leaker)}: 20005 watches"
    assert findings(remote, *OPS)["watch-leak"] == [named]
    assert "watch-leak" not in findings(remote)
    assert named in fetch(home, "/dashboard/insights", OPS_HEADER).body.decode()
    assert name(leaker) not in fetch(home, "/dashboard/insights", "ip").body.decode()

    assert remote(*OPS, "evict", name(leaker)) == f"evicted {name(leaker)} from {address(leaker)}\n"
    leaker.expect_closed()
    assert [row["watches"]["total"] for row in remote.json(*OPS, "sessions")["sessions"]] == [1]
    caller = f"user={HOST},ops\tip={HOST}\toperation=evict"
    wait_until(lambda: caller in home.output(), "the audit line")


def test_the_doctor_adds_up_the_sessions_of_an_address_over_the_members(trio, cli):
    def leak(server):
        return connect_from(server, "127.0.0.65").login("forged\nline:secret")

    for server in trio.servers * 33:
        leak(server)
    assert "session-leak" not in findings(cli)
    leak(trio.servers[1])
    (evidence,) = findings(cli)["session-leak"]
    assert evidence.startswith("127.0.0.65: 100 sessions, such as session 0x")
    assert evidence.endswith("(digest:forged?line)")


def test_sessions_are_filtered_and_one_with_no_connection_is_listed(trio, cli):
    one, two, three = (connect_from(s, f"127.0.0.7{s.myid}") for s in trio.servers)
    one.login("app\none&=:secret")
    three.create("/held", flags=Flag.EPHEMERAL)
    three.drop()

    def found(*words):
        return [row["session"] for row in cli.json("sessions", *words)["sessions"]]

    wait_until(lambda: not found("--member", 3), "the connection's end")
    assert found("--sort", "id") == [name(one), name(two), name(three)]
    assert found("--sort", "ephemerals")[0] == name(three)
    assert found("--address", "127.0.0.72") == found("--member", 2) == [name(two)]
    assert found("--identity", "one&=") == found("--session", one.session_id) == [name(one)]
    assert cli.lines("sessions", "--member", 1)[1].endswith("digest:app\\x0aone&=")
    (held,) = cli.json("sessions", "--owner", "/held")["sessions"]
    assert (held["session"], held["member"], held["address"]) == (name(three), None, None)

    assert "/zookeeper: the node is not ephemeral" in cli.fails("sessions", "--owner", "/zookeeper")
    assert "/absent: there is no such node" in cli.fails("sessions", "--owner", "/absent")
    assert "there is no member 9" in cli.fails("sessions", "--member", 9)
    for words in (("sessions", "--sort", "size"), ("sessions", "--address", "zk1"),
                  ("evict", "0x"), ("evict", "12z"), ("log-level", "loud"), ("drain", "one"),
                  ("top", "--count", 0)):  # fmt: skip
        cli.fails(*words, status=2)

    cli("evict", name(three))
    line = f"session {name(three)} from 127.0.0.73 was evicted or closed through another member"
    wait_until(lambda: line in trio.servers[2].output(), "the log line")
    assert one.exists("/held") is None


def test_top_counts_a_write_once_and_shows_slow_requests(trio, cli):
    leader, followers = trio.leader(), trio.followers()
    writer = followers[0].connect()
    writer.create("/written-often")
    writer.run_all([op.set_data("/written-often", b"")] * 2000)
    (path,) = [each for each in cli.json("top")["paths"] if each["path"] == "/written-often"]
    assert path["client"]["address"] == address(writer)
    assert path["requests_per_s"] == pytest.approx(path["writes_per_s"], abs=0.2)
    own = [fetch_locally(s, "/commands/top").json()["paths"][0] for s in trio.servers]
    assert path["writes_per_s"] < 0.7 * sum(each["writes_per_s"] for each in own)

    waiter = leader.connect()
    for follower in followers:
        follower.pause()
    waiter.send(op.create("/slow"))
    wait_until(lambda: leader.srvr_line("Outstanding") == "1", "the write to be under way")
    time.sleep(0.1)  # what makes it slow
    for follower in followers:
        follower.resume()
    waiter.receive()
    (slow,) = [each for each in cli.json("top", "-n", 200)["slow"] if each["path"] == "/slow"]
    assert (slow["operation"], slow["client"]["session"]) == ("create", name(waiter))
    assert slow["latency_ms"] >= 100

    with Terminal(cli.command("top", "--interval", "100ms"), cli.env) as terminal:
        terminal.expect(name(waiter))
        assert b"\033[2J" in terminal.expect(name(leader.connect()))


@pytest.mark.sanitize
def test_a_leader_is_drained_under_load_and_no_session_is_lost(lab, trio):
    drained, others = trio.leader(), trio.followers()
    cli = Cli(lab, drained.address)
    writers = [lab.writer([drained, *others], f"/drained{n}") for n in range(3)]
    idle = [drained.connect() for _ in range(30)]
    for writer in writers:
        writer.wait_progress()

    slowly = cli.json("drain", drained.myid, "--over", "1h", "--no-wait")
    assert slowly["sessions"] == 33 and slowly["successor"] in [s.myid for s in others]
    wait_until(lambda: trio.leader().myid == slowly["successor"], "the hand-over")
    ready = fetch(drained, "/readyz")
    assert (ready.status, fetch(drained, "/healthz").status) == (503, 200)
    assert b"Draining" in ready.body
    with pytest.raises(Closed):
        drained.connect()
    assert cli.json("sessions", "--member", drained.myid)["total"] >= 33 - 3  # one a reactor
    assert [row["id"] for row in cli.json("status") if row["draining"]] == [drained.myid]
    assert findings(cli)["member-draining"] == [f"member {drained.myid}: it takes no new clients"]
    assert "is draining" in Cli(lab, others[0].address).fails("transfer-leader", drained.myid)

    assert cli.lines("drain", drained.myid)[-1] == f"member {drained.myid} is drained"
    assert cli.json("sessions", "--member", drained.myid)["total"] == 0
    for client in idle:
        client.expect_closed()
        assert others[0].adopt(client).session_id == client.session_id
    for writer in writers:
        writer.wait_progress()

    cli("drain", others[0].myid, "--over", "1h", "--no-wait")
    assert "its sessions would expire" in cli.fails("drain", others[1].myid)
    for server in drained, others[0]:
        assert cli("drain", server.myid, "--cancel").endswith(" takes clients again\n")
    trio.leader()
    assert fetch(drained, "/readyz").status == 200
    for writer in writers:
        writer.verify(trio.servers)


def test_the_log_level_changes_with_no_restart(trio, cli):
    def levels():
        return [each["level"] for each in cli.json("log-level")["members"]]

    def logs_eviction(server):
        client = server.connect()
        cli("evict", name(client))
        return f"session {name(client)} from" in server.output()

    assert cli.lines("log-level", "ERROR", "--member", 2) == ["member 2: error, was info"]
    assert levels() == ["info", "error", "info"]
    assert [logs_eviction(server) for server in trio.servers] == [True, False, True]
    cli("log-level", "debug")
    line = f"session {name(trio.servers[1].connect())} from {HOST} has begun"
    wait_until(lambda: line in trio.servers[1].output(), "the debug line")
    cli("log-level", "info")
    assert levels() == ["info"] * 3 and logs_eviction(trio.servers[1])
    assert cli.lines("complete", "paddock log-level d") == ["debug"]
    assert cli.lines("complete", "paddock top --sort w") == ["watches"]


def test_connections_are_shed_as_by_zookeepers_route(trio):
    server = trio.servers[0]
    clients = [server.connect() for _ in range(10)]

    def shed(body, route="shed_connections"):
        return fetch(server, f"/commands/{route}", OPS_HEADER, body)

    for body in (b"", b"{", b"{}", b'{"percentage":101}', b'{"percentage":-1}',
                 b'{"percentage":"all"}'):  # fmt: skip
        assert shed(body).status == 400, body
    assert fetch(server, "/commands/shed_connections", OPS_HEADER).status == 405
    for percentage, closed in ((0, 0), (30, 3), (100, 7)):
        assert shed(json.dumps({"percentage": percentage}).encode(), "shed").json() == {
            "command": "shed_connections", "error": None,
            "connections_shed": closed, "percentage_requested": percentage,
        }  # fmt: skip
    for client in clients:
        client.expect_closed()
        assert server.adopt(client).session_id == client.session_id


@pytest.mark.sanitize
def test_a_stranger_can_do_none_of_it_and_learns_no_name(trio, cli, remote):
    server = trio.servers[0]
    victim = connect_from(server, "127.0.0.68").login("classified:secret")
    victim.create("/classified", acl=OWN)
    victim.create("/classified/lock", acl=OWN, flags=Flag.EPHEMERAL)
    victim.run_all([op.get_data("/classified/lock")] * 1000)
    secrets = ("classified", "127.0.0.68", name(victim))
    assert all(secret in remote(*OPS, "top") for secret in secrets)

    for who in ((), ("--auth", "ops:wrong")):
        report = remote.run(*who, "doctor", "--no-walk").stdout.decode()
        assert "hot paths and leaks on" in report and not any(each in report for each in secrets)
        for words in (("sessions",), ("top",), ("top", "--json"), ("log-level",),
                      ("log-level", "error"), ("drain", 1), ("drain", 1, "--cancel")):  # fmt: skip
            done = remote.run(*who, *words)
            said = (done.stdout + done.stderr).decode()
            assert done.returncode == 1 and "this is for operators" in said, words
            assert not any(secret in said for secret in secrets)
        assert "this is for operators" in remote.fails(*who, "evict", name(victim))
        there, absent = (
            remote.fails(*who, "sessions", "--owner", f"/classified/{last}").replace(last, "")
            for last in ("lock", "nothing")
        )
        assert there == absent
    for route in (f"evict?session={name(victim)}", "drain", "set_log_level?level=error", "shed"):
        for auth, status in ((None, 401), ("ip", 403), ("digest ops:wrong", 403)):
            assert fetch(server, f"/commands/{route}", auth, b'{"percentage":100}').status == status

    assert victim.exists("/classified/lock")
    assert fetch(server, "/readyz").status == 200
    assert cli.lines("log-level")[0] == "member 1: info"
    refusal = f"user={HOST}\tip={HOST}\toperation=shed_connections\tresult=failure"
    wait_until(lambda: refusal in server.output(), "the audit line")
    for operation in ("sessions", "top", "evict", "drain", "cancel_drain", "set_log_level"):
        assert any(line.endswith("result=failure") for line in audit_lines(server, operation))


def test_what_an_operator_resets_or_reads_past_the_acls_is_audited(trio):
    server = trio.servers[0]
    server.connect().login("a:b").create("/ledger", acl=OWN)
    for command in ("dump", "watches", "watches_by_path", "stats", "environment", "hash",
                    "stat_reset", "connection_stat_reset", "set_trace_mask"):  # fmt: skip
        fetch(server, f"/commands/{command}?traceMask=306", OPS_HEADER)
        wait_until(lambda: audit_lines(server, command), f"the audit line of {command}")
    for path in "/ledger", "/ledger", "/":
        assert fetch(server, f"/dashboard/node?after={'a' * 1100}&path={path}", OPS_HEADER).json()
    fetch(server, "/dashboard/node?path=/zookeeper")
    fetch(server, "/commands/dump")
    for word in "srvr", "crst":
        assert fetch_locally(server, f"/words/{word}").status == 200
    wait_until(lambda: audit_lines(server, "crst"), "the audit line of the word")
    nodes = [line.split("\t")[-2] for line in audit_lines(server, "dashboard_node")]
    assert nodes == ["arguments=path=/ledger", "arguments=path=/"]
    assert len(audit_lines(server, "dump")) == 1 and not audit_lines(server, "srvr")


@pytest.mark.sanitize
def test_only_a_members_own_admin_port_gets_the_credential(lab, trio):
    """Through a tunnel, the number that a member gives for that port leads elsewhere."""
    member, other, _ = trio.servers
    heard = []
    elsewhere = Relay(lab, other.admin_port, lambda chunk, *_: heard.append(chunk) or True)

    def tunnel(*answering):
        answers = itertools.cycle(
            server.word("admn").replace(f"Port: {server.admin_port}", f"Port: {elsewhere.port}")
            for server in answering
        )

        def answer_admn(chunk, near, far):
            if chunk.startswith(b"admn"):
                near.sendall(next(answers).encode())
                far.shutdown(socket.SHUT_RDWR)
            return not chunk.startswith(b"admn")

        return Cli(lab, Relay(lab, member.port, answer_admn).address)

    astray = tunnel(member)
    for words in ("log-level", "error", "--member", 1), ("snapshot",), ("changes", "/"):
        assert "is not its admin port" in astray.fails(*OPS, *words)
    assert b"is not its admin port" in astray.run(*OPS, "doctor", "--no-walk").stdout
    assert heard and not any(b"secret" in chunk or b"POST" in chunk for chunk in heard)

    # A load balancer picks a member for each connection.
    assert tunnel(member, member, other)(*OPS, "log-level", "--member", 1) == "member 1: info\n"


@pytest.mark.sanitize
def test_an_eviction_is_answered_through_a_change_of_leader_and_a_stop(lab):
    ensemble = lab.ensemble(3, SETTINGS)
    leader, (asked, third) = ensemble.leader(), ensemble.followers()
    first, second = asked.connect(), asked.connect()
    first.create("/held", flags=Flag.EPHEMERAL)

    def evict(client):
        return fetch_locally(asked, f"/commands/evict?session={name(client)}", b"").status

    leader.pause()
    wait_until(lambda: evict(first) in (200, 404), "an eviction under the next leader")
    first.expect_closed()
    second.sync()
    assert second.exists("/held") is None

    assert fetch_locally(asked, "/commands/drain?over_ms=3600000", b"").status == 200
    third.pause()
    with ThreadPoolExecutor() as pool:
        status = pool.submit(evict, second)
        assert fetch(asked, "/healthz").status == 200
        asked.stop()
        assert status.exception() or status.result() == 503
    leader.kill()
    third.kill()


@pytest.mark.long
def test_fifty_thousand_sessions_are_listed_whole(lab):
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    connected = min(50_000, most_descriptors * 9 // 10)
    server = lab.standalone(settings={
        **WITH_ADMIN, "paddock.reactors": 1, "forceSync": "no", "maxSessionTimeout": 3_600_000
    })  # fmt: skip
    names = set()
    for n in range(50_000):
        client = server.dial(source=f"127.0.1.{n % 200 + 1}").handshake(3_600_000)
        names.add(name(client))
        if n < 50_000 - connected:
            client.drop()

    rows = [line.split() for line in Cli(lab, server.address).lines("sessions")[1:]]
    assert sorted(row[0] for row in rows) == sorted(names)
    assert sum(row[2] != "-" for row in rows) == connected


def test_the_members_that_could_not_be_asked_are_named(lab):
    ensemble = lab.ensemble(5, SETTINGS, start=False)
    ensemble.servers[3].settings["admin.enableServer"] = False
    ensemble.start().servers[4].kill()
    ensemble.leader()
    here, unseen = ensemble.servers[0].connect(), ensemble.servers[3].connect()
    here.sync()
    cli = Cli(lab, ensemble.servers[0].address)

    done = cli.run("sessions", "--json", "--sort", "id")
    listing = json.loads(done.stdout)
    rows = [(row["session"], row["member"]) for row in listing["sessions"]]
    assert rows == [(name(here), 1), (name(unseen), None)]
    assert [each["member"] for each in listing["unasked"]] == [4, 5] and done.returncode == 1
    no_port, down = done.stderr.decode().splitlines()
    assert "member 4 (" in no_port and "could not be asked: it has no admin port" in no_port
    assert f"member 5 ({ensemble.servers[4].address}) could not be asked: " in down
    assert b"on 3 of 5 members" in cli.run("top").stdout
    cli("evict", name(unseen))
    unseen.expect_closed()


def test_a_session_of_a_zookeeper_is_evicted_through_a_paddock_that_follows_it(lab):
    ensemble = lab.ensemble([PADDOCK, PADDOCK, ZOOKEEPER], start=False)
    for server in ensemble.servers[:2]:
        server.settings.update(WITH_ADMIN)
    leader = ensemble.start().elect(ZOOKEEPER)
    victim, witness = leader.connect(), ensemble.servers[0].connect()
    victim.create("/held", flags=Flag.EPHEMERAL)
    witness.sync()
    cli = Cli(lab, leader.address)
    assert "could not be asked: it is a ZooKeeper" in cli.fails("sessions")
    cli("evict", name(victim))
    assert witness.exists("/held") is None
    victim.expect_closed()


def test_a_local_session_is_evicted_but_not_moved(lab):
    local = {"localSessionsEnabled": True, "localSessionsUpgradingEnabled": True}
    ensemble = lab.ensemble(3, {**SETTINGS, **local})
    home, other = ensemble.followers()
    cli = Cli(lab, other.address)
    staying, upgraded = home.connect(), home.connect()
    upgraded.create("/held", flags=Flag.EPHEMERAL)
    assert "but for 1 local session," in cli("drain", home.myid)
    upgraded.expect_closed()
    assert other.adopt(upgraded).session_id and staying.exists("/held")

    cli("evict", name(staying))
    staying.expect_closed()
    cli("drain", home.myid, "--cancel")
    assert home.adopt(staying).session_id == 0


def test_the_log_ties_sessions_to_addresses_and_caps_its_rate(lab):
    server = lab.standalone(settings={**WITH_ADMIN, "tickTime": 100, "paddock.reactors": 1})
    gone = server.dial(source="127.0.0.69").handshake(timeout_ms=200)
    gone.drop()
    line = f"session {name(gone)} from 127.0.0.69 has expired"
    wait_until(lambda: line in server.output(), "the expiry")

    clients = [connect_from(server, "127.0.0.70") for _ in range(120)]
    for client in clients:
        client.send(op.auth("unknown", "s3cret"))
    for client in clients:
        with suppress(Closed):
            client.receive()
    log = server.output()
    assert log.count("from 127.0.0.70 failed to authenticate") == 100 and "s3cret" not in log
    assert f"session {name(clients[0])} from 127.0.0.70 failed to authenticate" in log
    assert log.count("leaving out further lines about failures to authenticate") == 1

    assert "is standalone" in Cli(lab, server.address).fails("drain", 1)
    assert fetch_locally(server, "/commands/drain", b"").status == 409


def test_with_tls_the_operator_is_a_certificate_and_nothing_goes_in_the_clear(lab):
    authority, secure_port = Authority(lab.root), lab.port()
    own = authority.issue("server")
    server = lab.standalone(settings={
        **SETTINGS, **authority.settings("ssl.quorum.", own), **authority.settings("ssl.", own),
        "secureClientPort": secure_port, "secureClientPortAddress": HOST,
        "admin.commandURL": "/elsewhere", "X509AuthenticationProvider.superUser": "CN=ops",
    })  # fmt: skip
    cli = Cli(lab, Relay(lab, secure_port).address)

    def holder(subject):
        return ("--ca", authority.pem, "--cert", authority.issue(subject).pem)

    ops = holder("ops")
    assert "its admin port has no TLS" in cli.fails(*ops, *OPS, "sessions")
    assert audit_lines(server, "sessions") == []
    server.settings.update({"admin.forceHttps": True, "admin.needClientAuth": True})
    server.restart()
    client = server.connect()
    assert name(client) in cli(*ops, "sessions")
    assert "this is for operators" in cli.fails(*holder("app"), "sessions")
