#include "tests/unit/core/serve/test_server.h"

#include <gtest/gtest.h>

namespace
{

constexpr int64_t TIMEOUT_US = 10'000'000; // what TestServer's clients ask for

struct Lease : testing::TestWithParam<serving_mode> {
    TestServer server;

    void SetUp() override
    {
        gateway_serve(server.gateway, GetParam(), server.leader.tree);
        gateway_publish(server.gateway);
        server.settle();
    }

    void lease_until(int64_t until_us)
    {
        gateway_lease(server.gateway, until_us / 1000);
        gateway_publish(server.gateway);
    }

    Client &with_unsent_reply()
    {
        Client &client = server.open_session(0);
        client.reads = false;
        client.send(read_op(OP_EXISTS, "/"));
        server.settle();
        EXPECT_GT(client_conn_backlog_bytes(&client.conn), 0U);
        return client;
    }

    Client &closing_with_unsent_reply()
    {
        Client &client = with_unsent_reply();
        client_conn_close(&client.conn, CONN_CLOSING);
        return client;
    }

    void expire(const Client &client)
    {
        ASSERT_EQ(server.leader.write({OP_CLOSE_SESSION, ""}, client.conn.session), ZK_OK);
        gateway_applied(server.gateway, &server.leader.outcome, nullptr);
        gateway_publish(server.gateway);
    }

    std::string read_on(Client &client)
    {
        client.reads = true;
        server.settle();
        return client.output;
    }

    // As if the shard's turn had ended before it could take the last entry.
    std::string read_on_while_lagging(Client &client)
    {
        client.reads = true;
        server.shards[0].entries_published = gateway_entries_made(server.gateway);
        server.turn(0, true);
        return client.output;
    }
};

TEST_P(Lease, AHeldClientIsAnsweredWhenTheLeaseIsRenewed)
{
    Client &client = server.open_session(0);
    lease_until(1000);
    server.now_us = 1000;
    client.send(read_op(OP_EXISTS, "/"));
    server.settle();
    EXPECT_EQ(client.output, "");

    lease_until(TIMEOUT_US);
    server.settle();
    EXPECT_NE(client.take_frame(), "");
    EXPECT_FALSE(client_conn_is_closing(&client.conn));
}

TEST_P(Lease, AHeldClientIsClosedAfterAThirdOfItsTimeout)
{
    Client &client = server.open_session(0);
    lease_until(0);
    server.settle();
    server.now_us = TIMEOUT_US / 4;
    server.settle();
    EXPECT_FALSE(client_conn_is_closing(&client.conn));

    server.now_us = TIMEOUT_US / 3;
    server.settle();
    EXPECT_TRUE(client_conn_is_closing(&client.conn));
    EXPECT_EQ(client.output, "");
}

TEST_P(Lease, AReplyThatComesAfterAWholeTimeoutOfSilenceIsNotSent)
{
    Client &client = server.open_session(0);
    client.send(create_op("/n"));
    server.turn(0);
    server.now_us = TIMEOUT_US;
    server.settle();
    EXPECT_EQ(client.output, "");
    EXPECT_TRUE(client_conn_is_closing(&client.conn));
}

TEST_P(Lease, ASilentClientIsNotSentItsLastRepliesWhenServiceEnds)
{
    Client &client = server.open_session(0);
    client.send(create_op("/n"));
    server.turn(0);
    server.admit();
    server.commit();
    gateway_serve(server.gateway, SERVING_READ_ONLY, server.leader.tree);
    gateway_publish(server.gateway);
    server.now_us = TIMEOUT_US;
    server.settle();
    EXPECT_EQ(client.output, "");
    EXPECT_TRUE(client_conn_is_closing(&client.conn));
}

TEST_P(Lease, AHandshakeThatTookAWholeTimeoutIsNotAnswered)
{
    Client &client = server.greet(0);
    server.turn(0);
    server.now_us = TIMEOUT_US;
    server.settle();
    EXPECT_EQ(client.output, "");
    EXPECT_TRUE(client_conn_is_closing(&client.conn));
}

TEST_P(Lease, AClosingConnectionSendsItsLastRepliesWhileItsSessionIsSureToLive)
{
    EXPECT_NE(read_on(closing_with_unsent_reply()), "");
}

TEST_P(Lease, AClosingConnectionSendsNothingOnceItsSessionHasEnded)
{
    Client &client = closing_with_unsent_reply();
    expire(client);
    EXPECT_EQ(read_on(client), "");
}

TEST_P(Lease, AClosingConnectionOnALaggingShardSendsNothingOnceItsSessionHasEnded)
{
    Client &client = closing_with_unsent_reply();
    expire(client);
    EXPECT_EQ(read_on_while_lagging(client), "");
}

TEST_P(Lease, AClosingConnectionSendsNothingOnceTheLeaseHasLapsed)
{
    Client &client = closing_with_unsent_reply();
    lease_until(0);
    EXPECT_EQ(read_on(client), "");
}

TEST_P(Lease, AClosingConnectionSendsNothingUnderReadOnlyService)
{
    Client &client = closing_with_unsent_reply();
    gateway_serve(server.gateway, SERVING_READ_ONLY, server.leader.tree);
    gateway_publish(server.gateway);
    EXPECT_EQ(read_on(client), "");
}

TEST_P(Lease, ASessionThatExpiresBeforeItsOwnCloseIsSentNothing)
{
    Client &client = with_unsent_reply();
    client.send({OP_CLOSE_SESSION, ""});
    server.turn(0);
    expire(client);
    EXPECT_EQ(read_on_while_lagging(client), "");
    EXPECT_EQ(read_on(client), "");
}

TEST_P(Lease, ASessionThatClosesItselfGetsEveryReplyHoweverSlowlyItReads)
{
    Client &client = with_unsent_reply();
    client.send({OP_CLOSE_SESSION, ""});
    server.turn(0);
    server.admit();
    server.commit();
    read_on_while_lagging(client);
    client.reads = false;
    server.settle();
    server.now_us = TIMEOUT_US;
    read_on(client);
    EXPECT_NE(client.take_frame(), "");
    EXPECT_NE(client.take_frame(), "");
}

TEST_P(Lease, ATouchAfterAWholeTimeoutOfSilenceComesTooLate)
{
    Client &client = with_unsent_reply();
    server.now_us = TIMEOUT_US;
    server.turn(0);
    client_conn_touch(&client.conn);
    EXPECT_EQ(read_on(client), "");
}

TEST_P(Lease, ATouchThatNoLeaderHearsOfDoesNotBreakTheSilence)
{
    Client &client = closing_with_unsent_reply();
    server.now_us = TIMEOUT_US / 2;
    server.settle();
    client_conn_touch(&client.conn);
    server.now_us = TIMEOUT_US;
    EXPECT_EQ(read_on(client), "");
}

INSTANTIATE_TEST_SUITE_P(Members, Lease, testing::Values(SERVING_LEADER, SERVING_FOLLOWER));

} // namespace
