#include "tests/unit/core/serve/test_server.h"

#include <gtest/gtest.h>

namespace
{

constexpr int64_t MS = 1000;

struct Limited : testing::Test {
    struct rate_limits limits {
    };
    std::unique_ptr<TestServer> server = std::make_unique<TestServer>();
    rate_settings &rates = server->settings->rates;

    ~Limited() override
    {
        server.reset();
        rate_limits_destroy(&limits);
    }

    void apply_settings()
    {
        limits = rate_limits_create(server->settings);
        for (shard &each : server->shards)
            each.rate_limits = limits;
    }

    Client &session_from(const char *address, unsigned shard_index = 0)
    {
        server->next_address = address;
        return server->open_session(shard_index);
    }

    void run_for(int64_t us, int64_t step_us = 10 * MS)
    {
        server->settle();
        for (int64_t end_us = server->now_us + us; server->now_us < end_us; server->settle())
            server->now_us += step_us;
    }

    static void send(Client &client, int count, const Op &op = read_op(OP_EXISTS, "/"))
    {
        while (count-- > 0)
            client.send(op);
    }

    static int replies(Client &client)
    {
        int count = 0;
        while (!client.take_frame().empty())
            count++;
        return count;
    }
};

TEST_F(Limited, AnAddressSharesItsRateEvenlyAcrossShardsAndLeavesOthersAlone)
{
    rates.requests_per_address = 30;
    apply_settings();
    Client *flooders[TestServer::SHARDS];
    for (unsigned i = 0; i < TestServer::SHARDS; i++)
        send(*(flooders[i] = &session_from("192.0.2.1", i)), 500, set_op("/", "x"));
    Client &modest = session_from("192.0.2.2");
    run_for(0);
    EXPECT_EQ(replies(*flooders[0]) + replies(*flooders[1]) + replies(*flooders[2]), 30);

    run_for(2000 * MS);
    for (Client *flooder : flooders)
        EXPECT_EQ(replies(*flooder), 20);
    send(modest, 30);
    run_for(0);
    EXPECT_EQ(replies(modest), 30);
}

TEST_F(Limited, AnIdentityHasOneRateFromEveryAddressWhateverItAddsLater)
{
    rates.requests_per_identity = 10;
    apply_settings();
    auto login = [](const char *id) { return Op{OP_AUTH, i32(0) + str("digest") + str(id)}; };
    Client &first = session_from("192.0.2.1"), &second = session_from("192.0.2.2", 1),
           &anonymous = session_from("192.0.2.1");
    first.send(login("amy"));
    second.send(login("amy"));
    second.send(login("bob"));
    run_for(1000 * MS);
    EXPECT_EQ(replies(first) + replies(second), 3);
    for (Client *client : {&first, &second, &anonymous})
        send(*client, 100);
    run_for(0);
    EXPECT_EQ(replies(first) + replies(second), 10);
    EXPECT_EQ(replies(anonymous), 100);
}

TEST_F(Limited, PingsAndClosingAreFree)
{
    rates.requests_per_address = 1;
    apply_settings();
    Client &client = session_from("192.0.2.1");
    send(client, 1);
    send(client, 5, Op{OP_PING, ""});
    send(client, 1, Op{OP_CLOSE_SESSION, ""});
    run_for(0);
    EXPECT_EQ(replies(client), 7);
}

TEST_F(Limited, EachOfACrowdIsKeptAliveAndAnsweredWithinAQuarterOfItsTimeout)
{
    rates.requests_per_address = 1;
    apply_settings();
    for (int i = 0; i < 20; i++)
        session_from("192.0.2.1");
    for (Client &client : server->clients)
        send(client, 100);
    for (int quarter = 0; quarter < 8; quarter++) {
        run_for(2500 * MS, 100 * MS);
        shard_touch_held_up(&server->shards[0]);
        for (Client &client : server->clients) {
            int answered = replies(client);
            EXPECT_TRUE(answered >= 1 && answered <= 4) << answered;
            EXPECT_EQ(client.conn.touched_us, server->now_us);
        }
    }
}

TEST_F(Limited, AThrottledHandshakeIsClosedWithNoReply)
{
    server->settings->throttle.tokens = 1;
    apply_settings();
    EXPECT_EQ(server->open_session(0).conn.stage, CONN_IN_SESSION);
    Client &refused = server->greet(1);
    run_for(0);
    EXPECT_TRUE(client_conn_is_closing(&refused.conn) && refused.output.empty());
    run_for(10 * MS);
    EXPECT_EQ(server->open_session(1).conn.stage, CONN_IN_SESSION);
}

TEST_F(Limited, OnlyBusyShardsDivideTheOutstandingLimit)
{
    const size_t limit = (size_t)server->settings->client.outstanding_limit;
    std::vector<Client *> writers[2];
    for (unsigned i = 0; i < 20; i++)
        writers[i % 2].push_back(&session_from("192.0.2.1", i % 2));
    // Each connection may have one write past the share.
    auto flood = [&](unsigned index, size_t share) {
        for (Client *writer : writers[index])
            send(*writer, (int)limit / 5, set_op("/", ""));
        server->turn(index);
        EXPECT_GE(server->shards[index].submitted, share);
        EXPECT_LE(server->shards[index].submitted, share + writers[index].size());
    };
    flood(0, limit);
    flood(1, limit / 2);
    server->turn(0);
    EXPECT_EQ(server->shards[0].fair_share, limit / 2);
    server->settle();
    flood(1, limit);
}

struct FairShare : Limited {
    static constexpr size_t CROWD = 300, FAIR_SHARE = 40;

    FairShare()
    {
        shard &only = server->shards[0];
        only.shares.limit = only.shares.equal_part = only.fair_share = FAIR_SHARE;
        server->next_address = "192.0.2.1";
        for (size_t i = 0; i < CROWD; i++)
            server->greet(0);
        server->settle();
        for (Client &client : server->clients) {
            EXPECT_EQ(replies(client), 1);
            crowd.push_back(&client);
        }
    }

    std::vector<Client *> crowd;
};

TEST_F(FairShare, AModestWriterWaitsBehindABoundedNumberHoweverManyConnectionsFlood)
{
    Client &modest = session_from("192.0.2.2");
    for (Client *flooder : crowd)
        send(*flooder, 20, set_op("/", "flood"));
    server->turn(0);
    send(modest, 10, set_op("/", "modest"));
    server->turn(0);
    server->admit();
    EXPECT_EQ(server->open.size(), 2 * FAIR_SHARE + 10);
    server->commit();
    server->turn(0);
    EXPECT_EQ(replies(modest), 10);
}

TEST_F(FairShare, ConnectionsOfOneAddressTakeTurnsThoughSomeCloseWhenTheirsComes)
{
    for (Client *flooder : crowd)
        send(*flooder, 50, set_op("/", "flood"));
    size_t closed = 0;
    for (int round = 0; round < 8; round++) {
        server->turn(0);
        server->admit();
        server->commit();
        shard_begin_turn(&server->shards[0], 0);
        queue_pair_catch_up(server->queue_pairs[0], &server->shards[0]);
        shard_end_turn(&server->shards[0]);
        for (Client *flooder : crowd) {
            if (round == 0 && flooder->conn.share.is_granted) {
                client_conn_close(&flooder->conn, CONN_DROPPED);
                closed++;
            }
        }
    }
    server->turn(0);
    EXPECT_EQ(closed, 2 * FAIR_SHARE);
    for (Client *flooder : crowd)
        EXPECT_TRUE(client_conn_is_closing(&flooder->conn) || replies(*flooder) > 0);
}

} // namespace
