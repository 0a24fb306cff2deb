#include "tests/unit/core/serve/message.h"
#include "tests/unit/core/serve/test_server.h"

#include <gtest/gtest.h>

#include <random>

extern "C" {
#include "core/wire/limits.h"
}

namespace
{

// One client's requests on /n, and what the four ordering rules let it hear back.
struct Observer {
    struct Sent {
        int32_t xid;
        int32_t opcode;
        int32_t acknowledged_before; // by any client, when this was sent
    };

    Client *client;
    std::deque<Sent> sent{};
    int32_t version_seen = 0;
    int64_t zxid_seen = 0;
    int32_t watching_since = -1;
    int events = 0;

    void hear(const Message &message, int32_t *acknowledged)
    {
        ASSERT_GE(message.zxid, zxid_seen);
        zxid_seen = message.zxid;
        if (message.xid == XID_EVENT) {
            ASSERT_NE(watching_since, -1) << "an event came before the reply that set its watch";
            watching_since = -1;
            events++;
            return;
        }
        Sent request = sent.front();
        sent.pop_front();
        ASSERT_EQ(message.xid, request.xid);
        if (request.opcode == OP_SYNC)
            return;
        int32_t version = message.version();
        ASSERT_GE(version, request.acknowledged_before) << "an acknowledged write was not seen";
        ASSERT_TRUE(watching_since == -1 || version == watching_since) << "the event is late";
        // Strictly, for a write: no earlier read of this session may have seen it.
        ASSERT_GE(version, version_seen + (request.opcode == OP_SET_DATA));
        version_seen = version;
        if (request.opcode == OP_SET_DATA)
            *acknowledged = std::max(*acknowledged, version);
        if (request.opcode == OP_GET_DATA)
            watching_since = version;
    }
};

} // namespace

TEST(Order, HoldsAcrossShardsInAnyInterleaving)
{
    const Op ops[] = {set_op("/n", "x"),
                      read_op(OP_GET_DATA, "/n", true),
                      read_op(OP_EXISTS, "/n"),
                      read_op(OP_EXISTS, "/n"),
                      {OP_SYNC, str("/")}};
    for (unsigned seed = 0; seed < 30 && !HasFailure(); seed++) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        TestServer server;
        std::vector<Observer> observers(5);
        for (unsigned i = 0; i < observers.size(); i++)
            observers[i].client = &server.open_session(i % TestServer::SHARDS);
        observers[0].client->send(create_op("/n"));
        server.settle();
        observers[0].client->take_frame();

        int32_t acknowledged = 0;
        auto listen = [&] {
            for (Observer &observer : observers) {
                for (std::string frame; !(frame = observer.client->take_frame()).empty();)
                    observer.hear(Message(frame), &acknowledged);
            }
        };
        for (int step = 0; step < 3000 && !HasFailure(); step++) {
            unsigned kind = random() % 10;
            if (kind < 5) {
                Observer &observer = observers[random() % observers.size()];
                const Op &op = ops[random() % std::size(ops)];
                observer.client->send(op);
                observer.sent.push_back({observer.client->xid, op.opcode, acknowledged});
            } else if (kind < 8) {
                server.turn(random() % TestServer::SHARDS);
                listen();
            } else if (kind < 9) {
                server.admit();
            } else {
                server.commit(random() % 8);
            }
        }
        server.settle();
        listen();
        for (const Observer &observer : observers) {
            EXPECT_TRUE(observer.sent.empty());
            EXPECT_GT(observer.events, 0);
            EXPECT_TRUE(observer.watching_since == -1 || observer.watching_since == acknowledged)
                << "an event was lost";
        }
    }
}

TEST(Order, AnOldConnectionCannotWriteAfterTheResume)
{
    TestServer server;
    Client &old = server.open_session(0);
    Client &resumed = server.greet(1, old.conn.session);
    server.turn(1);
    server.admit();
    server.commit();
    server.turn(1);
    ASSERT_EQ(resumed.conn.stage, CONN_IN_SESSION);

    old.send(create_op("/late"));
    server.turn(0, true);
    ASSERT_EQ(old.conn.submitted, 1U);
    server.settle();
    EXPECT_TRUE(client_conn_is_closing(&old.conn));
    EXPECT_EQ(old.output, "");
    EXPECT_EQ(view_find(server.leader.tree, tree_view(server.leader.tree), slice_text("/late")),
              nullptr);
}

TEST(Order, OfTwoResumesAtOnceOnlyTheLaterIsGreeted)
{
    TestServer server;
    int64_t session = server.open_session(0).conn.session;
    Client &earlier = server.greet(1, session), &later = server.greet(1, session);
    server.settle();
    EXPECT_TRUE(client_conn_is_closing(&earlier.conn));
    EXPECT_EQ(earlier.output, "");
    EXPECT_EQ(later.conn.session, session);
}

TEST(Order, AQueuedReadKeepsTheIdentitiesThatItCameWith)
{
    TestServer server;
    Client &client = server.open_session(0);
    client.send(create_op("/n", "", CREATE_PERSISTENT, one_entry_acl(PERM_ALL, "digest", "u:h")));
    client.send(read_op(OP_GET_DATA, "/n"));
    client.send({OP_AUTH, i32(0) + str("digest") + str("u:h")});
    client.send(read_op(OP_GET_DATA, "/n"));
    server.settle();
    EXPECT_EQ(Message(client.take_frame()).xid, 3);
    EXPECT_EQ(Message(client.take_frame()).error, ZK_OK);
    EXPECT_EQ(Message(client.take_frame()).error, ZK_NO_AUTH);
    EXPECT_EQ(Message(client.take_frame()).error, ZK_OK);
}

TEST(BackPressure, APausedSessionIsKeptAliveAndThenServed)
{
    TestServer server;
    Client &client = server.open_session(0);
    for (int i = 0; i < 3 * PAUSE_AT_QUEUED_REQUESTS; i++)
        client.send(set_op("/", "x"));
    server.turn(0);
    EXPECT_LE(client.conn.queued, (size_t)PAUSE_AT_QUEUED_REQUESTS);
    EXPECT_EQ(client.conn.wait, CONN_AWAITS_SERVER);

    buffer touches = shard_take_touches(&server.shards[0]);
    buffer_free(&touches);
    shard_touch_held_up(&server.shards[0]);
    EXPECT_EQ(server.shards[0].touches.size, sizeof(session_touch));

    server.settle();
    for (int xid = 1; xid <= client.xid; xid++)
        ASSERT_EQ(Message(client.take_frame()).version(), xid);
}

TEST(ChildLists, AreEncodedOncePerChange)
{
    TestServer server;
    Client &client = server.open_session(0);
    client.send(create_op("/s"));
    for (int i = 0; i < 20; i++)
        client.send(create_op("/s/provider-", "", CREATE_SEQUENTIAL));
    server.settle();
    auto children_listed = [&](size_t expected_visits) {
        client.output.clear();
        client.send(read_op(OP_GET_CHILDREN, "/s"));
        size_t work_before = server.shards[0].work;
        server.turn(0);
        EXPECT_EQ(server.shards[0].work - work_before, expected_visits);
        return load_i32((const uint8_t *)Message(client.take_frame()).body.data());
    };
    EXPECT_EQ(children_listed(20), 20);
    EXPECT_EQ(children_listed(0), 20);
    client.send(delete_op("/s/provider-0000000003"));
    server.settle();
    EXPECT_EQ(children_listed(19), 19);
}

TEST(Limits, LongAclsEndATurnAndBoundAMulti)
{
    TestServer server;
    Client &client = server.open_session(0);
    constexpr int ENTRIES = 60, OPERATIONS = 1200;
    std::string acl = i32(ENTRIES + 1) + i32(PERM_ALL) + str("world") + str("anyone");
    for (int i = 0; i < ENTRIES; i++)
        acl +=
            i32(PERM_ALL) + str("digest") + str(std::to_string(i) + ":" + std::string(1000, 'h'));
    client.send(create_op("/n", "", CREATE_PERSISTENT, acl));
    server.settle();
    ASSERT_EQ(Message(client.take_frame()).error, ZK_OK);

    std::vector<Op> checks(OPERATIONS, {OP_CHECK, str("/n") + i32(ANY_VERSION)});
    std::vector<Op> reads(OPERATIONS, read_op(OP_GET_DATA, "/n"));
    std::string refusal = i32(OP_ERROR) + flag(false) + i32(ZK_BAD_ARGUMENTS);
    for (const Op &op : {multi_op(checks), multi_op(reads, OP_MULTI_READ)}) {
        client.send(op);
        server.settle();
        size_t refused_at = Message(client.take_frame()).body.find(refusal);
        EXPECT_NE(refused_at, std::string::npos);
        EXPECT_GT(refused_at, 1000 * refusal.size());
    }

    for (const Op &read : reads)
        client.send(read);
    server.turn(0);
    EXPECT_EQ(client.conn.wait, CONN_WANTS_TURN);
    EXPECT_EQ(Message(client.take_frame()).error, ZK_OK);
}
