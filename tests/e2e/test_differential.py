"""The same seeded requests go to Paddock and to ZooKeeper, and every answer must be equal.

With $ZOOKEEPER_CLASSPATH naming a 3.9 release, what changed since 3.8 is compared too.
"""

import random

import pytest

from harness import OPEN, PADDOCK, ZOOKEEPER, Acl, Flag, Perm, Stat, WatchType, dump_tree, op

SUPER = {"DigestAuthenticationProvider.superDigest": "super:D/InIHSb7yEEbrWz8b9l71RjZJU="}
SETTINGS = {
    **SUPER,
    "extendedTypesEnabled": True,
    "enforceQuota": True,
    "forceSync": "no",
}
NO_REAPING = {"znode.container.checkIntervalMs": 3_600_000}
ODD_PATHS = ["", "/", "a", "/a/", "/a//b", "/a/.", "/a/\0", "/a/\x7f", "/zookeeper/quota"]
QUOTA = "count=-1,bytes=-1=;byteHardLimit=12;countHardLimit=4"
SESSIONS = 3
LONG = pytest.mark.long


class Script:
    def __init__(self, seed, modern, create2_in_multi):
        self.rng = random.Random(seed)
        self.modern = modern
        self.create2_in_multi = create2_in_multi

    def path(self):
        if self.rng.random() < 0.05:
            return self.rng.choice(ODD_PATHS)
        return "/" + "/".join(self.rng.choices("abé", k=self.rng.choice([1, 1, 2, 2, 3])))

    def changeable_path(self):
        """Locking the root would leave little else to test."""
        return self.path().replace("/zookeeper", "/z").rstrip("/") or "/a/"

    def data(self):
        return self.rng.choice([None, b"", self.rng.randbytes(self.rng.randrange(8))])

    def version(self):
        return self.rng.choice([-1] * 6 + [0, 1, 2])

    def acl(self):
        if self.rng.random() < 0.7:
            return OPEN
        who = [("world", "anyone"), ("auth", ""), ("ip", "127.0.0.0/8"), ("digest", "ann:x")]
        entries = self.rng.choices(who + [("ip", "bad")], [4, 4, 4, 2, 1], k=self.rng.randrange(4))
        acl = [Acl(self.rng.randrange(32) | self.rng.randrange(32), *entry) for entry in entries]
        return acl if self.modern else [*acl, Acl(Perm.READ, "world", "anyone")]

    def part(self, in_multi):
        path, data, acl = self.path(), self.data(), self.acl()
        flags = self.rng.choices(range(4), [12, 3, 1, 1])[0]
        ttl_ms = self.rng.choice([0, 3_600_000, 3_600_000])
        choices = [
            op.create(path, data, acl, flags),
            op.create(path, data, acl, flags),
            op.create_container(path, data, acl),
            op.create_ttl(path, ttl_ms, data, acl, Flag.TTL),
            *[op.delete(path, self.version())] * 3,
            *[op.set_data(path, data, self.version())] * 2,
        ]
        if in_multi:
            choices.append(op.check(path, self.version()))
        if self.create2_in_multi or not in_multi:
            choices.append(op.create2(path, data, acl, flags))
        return self.rng.choice(choices)

    def read(self):
        path, watch = self.path(), self.rng.random() < 0.5
        choices = [
            *(read(path, watch) for read in (op.exists, op.get_data, op.get_children2)),
            op.get_children(path, watch),
            op.get_acl(path),
            op.get_all_children_number(path or "/"),
            op.get_ephemerals(path if path.isprintable() else "/"),
            op.multi_read(op.get_data(path), op.get_children(self.path())),
            op.get_data("/zookeeper/quota/a/zookeeper_stats"),
            op.who_am_i(),
        ]
        if self.modern:
            path, kind = self.changeable_path(), self.rng.choice(list(WatchType))
            choices += [op.add_watch(path, watch), op.check_watches(path, kind)]
            choices += [op.remove_watches(path, kind)] * 2
        return self.rng.choice(choices)

    def request(self):
        roll = self.rng.random()
        if roll < 0.4:
            return self.part(in_multi=False)
        if roll < 0.5:
            return op.multi(*(self.part(in_multi=True) for _ in range(self.rng.randrange(4))))
        if roll < 0.55:
            return op.set_acl(self.changeable_path(), self.acl(), self.version())
        return self.read()


def counter(zxid):
    return zxid % 2**32


class Side:
    """One server, and its answers with clocks, epochs and session ids taken out."""

    def __init__(self, server, modern):
        self.server = server
        self.modern = modern
        self.names = {0: 0}
        self.clients = [self.connect(number) for number in range(SESSIONS)]
        limits = op.create("/zookeeper/quota/a/zookeeper_limits", QUOTA)
        stats = op.create("/zookeeper/quota/a/zookeeper_stats", "count=0,bytes=0")
        self.clients[0].run_all([op.create("/a"), op.create("/zookeeper/quota/a"), limits, stats])

    def connect(self, number):
        client = self.server.connect()
        self.names[client.session_id] = len(self.names)
        logins = ["super:test", "ann:one"]
        return client.login(logins[number]) if number < len(logins) else client

    def plain(self, value):
        if isinstance(value, Stat):
            owner = self.names[value.ephemeral_owner]
            zxids = {name: counter(getattr(value, name)) for name in ("czxid", "mzxid", "pzxid")}
            return value._replace(ctime=0, mtime=0, ephemeral_owner=owner, **zxids)
        return [self.plain(item) for item in value] if isinstance(value, (list, tuple)) else value

    def events(self, client, ordered=True):
        client.run(op.ping())
        events = [(e.type, e.path, self.modern and counter(e.zxid)) for e in client.events]
        client.events.clear()
        return events if ordered else sorted(events)

    def ask(self, number, request):
        reply = self.clients[number].call(request)
        events = [self.events(client) for client in self.clients]
        return counter(reply.zxid), reply.err, self.plain(reply.value), events

    def replace_session(self, number):
        self.clients[number].close()
        self.clients[number] = self.connect(number)
        return [self.events(client, ordered=False) for client in self.clients]

    def tree(self):
        return {path: self.plain(node) for path, node in dump_tree(self.clients[0]).items()}


def server_in(lab, kinds):
    """A standalone server, or the first member of an ensemble whose last kind leads."""
    if len(kinds) == 1:
        return lab.standalone(kinds[0], SETTINGS, NO_REAPING)
    ensemble = lab.ensemble(kinds, SETTINGS, NO_REAPING)
    ensemble.elect(kinds[-1])
    return ensemble.followers()[0]


@pytest.mark.parametrize(
    "kinds, seed, steps",
    [
        pytest.param([PADDOCK], 0, 3000, id="standalone"),
        pytest.param([PADDOCK, PADDOCK, ZOOKEEPER], 1, 1000, id="following zookeeper"),
        pytest.param([ZOOKEEPER, ZOOKEEPER, PADDOCK], 2, 3000, id="leading zookeeper", marks=LONG),
        pytest.param([PADDOCK] * 3, 3, 3000, id="follower", marks=LONG),
        *(pytest.param([PADDOCK], n, 5000, id=f"seed {n}", marks=LONG) for n in range(4, 8)),
    ],
)
def test_random_requests_get_zookeepers_answers(lab, kinds, seed, steps):
    reference = server_in(lab, [ZOOKEEPER])
    modern = not reference.word("srvr").startswith("Zookeeper version: 3.8")
    ours, theirs = Side(server_in(lab, kinds), modern), Side(reference, modern)
    # Paddock logs such a part as a plain create, so a ZooKeeper that follows it gives no Stat.
    asks_zookeeper_under_paddock = (kinds[0], kinds[-1]) == (ZOOKEEPER, PADDOCK)
    script = Script(seed, modern, create2_in_multi=modern and not asks_zookeeper_under_paddock)
    for step in range(steps):
        number, request = script.rng.randrange(SESSIONS), script.request()
        assert ours.ask(number, request) == theirs.ask(number, request), (step, number, request)
        if script.rng.random() < 0.01:
            assert ours.replace_session(number) == theirs.replace_session(number), step
    assert ours.tree() == theirs.tree()
