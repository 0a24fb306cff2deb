"""The four-letter words: their forms, their figures and the whitelist."""

import re
import socket
import struct

import pytest
from harness import HOST, PADDOCK, ZOOKEEPER, Flag, op, wait_until
from harness.process import PATIENCE_S

pytestmark = pytest.mark.sanitize

ALWAYS = ("ruok", "isro", "envi", "gtmk")
NEED_SERVICE = "srvr stat cons conf mntr dirs wchs wchc wchp wtop dump srst crst hash".split()


def dial(server):
    return socket.create_connection((HOST, server.port), PATIENCE_S)


def ask_bytes(server, raw):
    with dial(server) as link:
        link.sendall(raw)
        link.shutdown(socket.SHUT_WR)
        return link.makefile("rb").read()


def fields(text, separator):
    return dict(line.split(separator, 1) for line in text.splitlines() if separator in line)


def shape(text):
    """The distinct lines in their order, with figures, dates and versions blanked."""
    text = re.sub(r"(version: |expire at ).*", r"\1", text)
    text = re.sub(r"(?<==)/.*/version-2|0x[0-9a-f]+|-?\d+(\.\d+)?", "#", text)
    return list(dict.fromkeys(text.split("\n")))


def populate(server):
    client = server.connect()
    client.run_all(op.create(f"/n{i}", b"data") for i in range(130))
    client.create("/mine", flags=Flag.EPHEMERAL)
    client.children("/n1", watch=True)
    client.run(op.add_watch("/n2"))
    client.get("/mine", watch=True)
    return client


def test_the_words_read_as_zookeepers_do(lab):
    ours, theirs = lab.standalone(PADDOCK), lab.standalone(ZOOKEEPER)
    populate(ours)
    populate(theirs)
    for word in ("ruok", "isro", "gtmk", "wchs"):
        assert ours.word(word) == theirs.word(word)
    for word in ("srvr", "stat", "conf", "dirs", "hash", "cons", "wchc", "wchp"):
        assert sorted(shape(ours.word(word))) == sorted(shape(theirs.word(word))), word
    for word in ("srvr", "stat", "conf", "dump"):
        assert shape(ours.word(word)) == shape(theirs.word(word)), word

    our_metrics, their_metrics = ours.metrics(), theirs.metrics()
    for name in "znode_count watch_count ephemerals_count approximate_data_size".split():
        assert our_metrics[name] == their_metrics[name], name
    only_ours = {name for name in our_metrics if name not in their_metrics}
    newer = r"paddock_|^process_|^p\d+_fsynctime|(snapshot|restore)_error_count|_per_namespace"
    assert {name for name in only_ours if not re.search(newer, name)} == set()
    for word in ("srst", "crst"):
        assert ours.word(word) == theirs.word(word)


def test_the_figures_are_true(server):
    client = populate(server)
    sid = f"0x{client.session_id:x}"
    srvr = fields(server.word("srvr"), ": ")
    assert re.fullmatch(r"3\.9\.5-paddock-[\d.]+, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC",
                        srvr["Zookeeper version"])  # fmt: skip
    assert (srvr["Zxid"], srvr["Node count"]) == (hex(client.last_zxid), "136")
    assert (srvr["Outstanding"], srvr["Mode"]) == ("0", "standalone")
    wait_until(lambda: "Connections: 2\n" in server.word("srvr"), "earlier askers to be gone")

    line = "/%s:%d[1](queued=0,recved=135,sent=135" % client.socket.getsockname()
    assert f" {line})\n" in server.word("stat")
    assert f" {line},sid={sid},lop=GETD," in server.word("cons")
    assert server.word("wchc") == f"{sid}\n\t/mine\n\t/n2\n\n"
    assert server.word("wchp") == f"/mine\n\t{sid}\n/n2\n\t{sid}\n\n"
    assert f"\t{sid}\nephemeral nodes dump:\nSessions with Ephemerals (1):\n{sid}:\n\t/mine\n" in (
        server.word("dump")
    )
    server.connect().children("/n1", watch=True)
    assert server.word("wtop") == "2\t/n1\n1\t/mine\n1\t/n2\n\n"

    folders = (server.data_dir / "version-2", server.log_dir / "version-2")
    on_disk = [sum(path.stat().st_size for path in folder.iterdir()) for folder in folders]
    assert server.word("dirs") == "datadir_size: %d\nlogdir_size: %d\n" % tuple(on_disk)
    metrics = server.metrics()
    assert (metrics["global_sessions"], metrics["cnt_updatelatency"]) == ("2", "133")
    assert int(metrics["open_file_descriptor_count"]) < int(metrics["max_file_descriptor_count"])
    del metrics["version"], metrics["server_state"]
    assert all(re.fullmatch(r"-?\d+(\.\d+)?", value) for value in metrics.values())

    server.word("srst")
    server.word("crst")
    assert server.metrics()["cnt_updatelatency"] == "0"
    assert ",recved=0,sent=0,sid=" + sid in server.word("cons")


def test_the_whitelist(lab):
    server = lab.standalone(settings={"4lw.commands.whitelist": None})
    for word in {*ALWAYS, *NEED_SERVICE} - {"srvr"}:
        assert server.word(word) == f"{word} is not executed because it is not in the whitelist.\n"
    assert server.word("nope") == ""
    server.settings["4lw.commands.whitelist"] = "ruok, wchp"
    server.restart()
    assert [server.word(word) for word in ("ruok", "wchp", "wtop")] == ["imok", "\n", "\n"]
    assert "whitelist" in server.word("wchc")


def test_probes_and_the_trace_mask(server):
    assert ask_bytes(server, b"ruok\n") == b"imok"
    assert ask_bytes(server, b"stmk" + struct.pack(">q", 1 << 40)) == b"%d" % (1 << 40)
    assert server.word("gtmk") == str(1 << 40)
    assert fields(server.word("envi"), "=")["zookeeper.version"].startswith("3.9.5-paddock-")


def test_a_name_cannot_forge_a_line(server, client):
    client.create("/two words")
    client.call(op.exists("/a\n0x1", watch=True))
    assert server.word("wchp") == f"/a?0x1\n\t0x{client.session_id:x}\n\n"
    assert server.metrics()["cnt_two_words_write_per_namespace"] == "1"


def test_a_namespaces_figure_is_whole_or_absent(server):
    names = [f"n{i}" for i in range(100)]
    clients = [server.connect() for _ in range(3)]
    clients[0].run_all(op.create(f"/{name}") for name in names)
    for i, client in enumerate(clients):
        client.run_all(op.get_data(f"/{name}") for name in names[10 * i:] + names[:10 * i])
    figures = server.metrics()
    reads, writes = (
        [int(figures[key]) for n in names if (key := f"cnt_{n}_{kind}_per_namespace") in figures]
        for kind in ("read", "write")
    )
    assert set(reads) == {3} and set(writes) == {1}
    (omitted,) = (value for key, value in figures.items() if "namespace_omitted" in key)
    assert sum(reads) + sum(writes) + int(omitted) == 400


def test_an_ensemble_is_shown_truly(lab):
    ensemble = lab.ensemble(4, observers=1)
    leader, followers, observer = ensemble.leader(), ensemble.followers(), ensemble.servers[3]
    assert leader.word("srvr").endswith("Proposal sizes last/min/max: -1/-1/-1\n")
    client = followers[0].connect()
    assert re.search(r"\nProposal sizes last/min/max: \d+/\d+/\d+\n$", leader.word("srvr"))
    assert f"Global Sessions(1):\n0x{client.session_id:x}\t120000ms\n" in followers[0].word("dump")

    def counts():
        metrics = leader.metrics()
        names = ("learners", "synced_followers", "synced_observers", "quorum_size")
        return [metrics[name] for name in names]

    wait_until(lambda: counts() == ["3", "2", "1", "3"], "the leader to count its learners")
    config = client.get("/zookeeper/config")[0].decode()
    for server, role in ((leader, "leading"), (followers[0], "following"), (observer, "observing")):
        metrics = server.metrics()
        assert metrics["peer_state"] == f"{role} - broadcast"
        assert ("synced_followers" in metrics) == (server is leader)
        settings, _, membership = server.word("conf").partition("membership: \n")
        conf = fields(settings, "=")
        assert membership == config
        assert (conf["serverId"], conf["quorumPort"]) == (str(server.myid), str(server.quorum_port))
        assert conf["peerType"] == str(int(server is observer))

    followers[0].kill()
    wait_until(lambda: counts() == ["2", "1", "1", "3"], "the leader to miss a follower")
    followers[1].kill()
    wait_until(lambda: leader.word("isro") == "null", "the quorum to be lost")
    for word in NEED_SERVICE:
        assert leader.word(word) == "This ZooKeeper instance is not currently serving requests\n"
    assert leader.word("ruok") == "imok"


def test_read_only_mode_is_shown(lab):
    settings = {"readonlymode.enabled": True, "4lw.commands.whitelist": None}
    server = lab.ensemble(3, settings, start=False).servers[0].allow_founding().start()
    assert server.word("isro") == "ro"
    lines = server.word("srvr").splitlines()
    assert lines[1] == "READ-ONLY mode; serving only read-only clients"
    assert "Mode: read-only" in lines


def test_a_large_listing_is_whole_and_its_reader_holds_up_nobody(server):
    paths = [f"/{'x' * 100}{i:05}" for i in range(20_000)]
    clients = [server.connect() for _ in range(3)]
    for client in clients:
        for at in range(0, len(paths), 5000):
            client.run(op.set_watches(client.last_zxid, exist=paths[at:][:5000]))
    assert server.word("wchs") == "3 connections watching 20000 paths\nTotal watches:60000\n"
    assert server.word("wchp").splitlines()[:-1:4] == paths
    # Little is done meanwhile, since an answer that is not taken in 10 s is dropped.
    with dial(server) as idle_reader:
        idle_reader.sendall(b"wchc")
        assert idle_reader.recv(2) == b"0x"
        clients[0].create("/meanwhile")
        assert server.word("cons").count("sid=") == 3
        assert idle_reader.makefile("rb").read().count(b"\n\t/") == 60_000
