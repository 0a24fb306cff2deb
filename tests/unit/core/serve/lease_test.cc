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

INSTANTIATE_TEST_SUITE_P(Members, Lease, testing::Values(SERVING_LEADER, SERVING_FOLLOWER));

} // namespace
