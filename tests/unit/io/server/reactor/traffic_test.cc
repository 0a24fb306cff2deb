extern "C" {
#include "io/server/reactor/traffic.h"
}

#include <gtest/gtest.h>

namespace
{

constexpr int64_t SECOND_US = 1'000'000;

struct Traffic : testing::Test {
    int64_t now_us = 77 * SECOND_US;
    int64_t requests = 0;
    traffic_meter meter = traffic_meter_start(now_us);

    void send(int64_t per_s, int64_t seconds)
    {
        for (int64_t i = 0; i < per_s * seconds; i++) {
            traffic_meter_advance(&meter, now_us, requests);
            requests++;
            meter.received_bytes += 10;
            meter.sent_bytes += 100;
            now_us += SECOND_US / per_s;
        }
    }

    traffic_rates rates()
    {
        return traffic_meter_rates(&meter, now_us, requests);
    }
};

} // namespace

TEST_F(Traffic, ASteadyRateReadsTheSameWheneverItIsAskedFor)
{
    for (int second = 0; second < 9; second++) {
        send(500, 1);
        EXPECT_DOUBLE_EQ(rates().requests_per_s, 500);
        EXPECT_DOUBLE_EQ(rates().received_bytes_per_s, 5000);
        EXPECT_DOUBLE_EQ(rates().sent_bytes_per_s, 50000);
    }
}

TEST_F(Traffic, AFloodIsForgottenTwoPeriodsAfterItEnds)
{
    send(1000, 3);
    now_us += SECOND_US;
    EXPECT_GT(rates().requests_per_s, 0);
    now_us += 2 * TRAFFIC_PERIOD_US - SECOND_US;
    EXPECT_EQ(rates().requests_per_s, 0);
}

TEST_F(Traffic, ALongSilenceDoesNotHideAFloodThatFollows)
{
    now_us += 3600 * SECOND_US;
    send(1000, 1);
    EXPECT_GT(rates().requests_per_s, 300);
    send(1000, 3);
    EXPECT_DOUBLE_EQ(rates().requests_per_s, 1000);
}

TEST_F(Traffic, AHandshakeIsNoFlood)
{
    requests = 1;
    now_us += 10;
    EXPECT_DOUBLE_EQ(rates().requests_per_s, 1);
}
