#include <gtest/gtest.h>

extern "C" {
#include "core/rate/connection_throttle.h"
}

namespace
{

struct ConnectionThrottle : testing::Test {
    struct settings *settings = settings_defaults();
    throttle_settings &chosen = settings->throttle;
    connection_throttle *throttle = nullptr;

    ~ConnectionThrottle() override
    {
        connection_throttle_destroy(throttle);
        settings_free(settings);
    }

    int admitted(int tries, int64_t now_ms, handshake_kind kind = HANDSHAKE_GLOBAL_SESSION)
    {
        if (throttle == nullptr)
            throttle = connection_throttle_create(&chosen);
        int count = 0;
        while (tries-- > 0)
            count += connection_throttle_admits(throttle, kind, now_ms);
        return count;
    }
};

TEST_F(ConnectionThrottle, IsOffByDefault)
{
    EXPECT_EQ(connection_throttle_create(&chosen), nullptr);
}

TEST_F(ConnectionThrottle, RefillsByTheCountUpToTheTokens)
{
    chosen.tokens = 10, chosen.fill_time_ms = 100, chosen.fill_count = 3;
    EXPECT_EQ(admitted(50, 1000), 10);
    EXPECT_EQ(admitted(50, 1099), 0);
    EXPECT_EQ(admitted(50, 1250), 6);
    EXPECT_EQ(admitted(50, 1300, HANDSHAKE_LOCAL_SESSION), 3);
    EXPECT_EQ(admitted(50, 900000), 10);
}

TEST_F(ConnectionThrottle, WeightsMakeLighterHandshakesCheaper)
{
    chosen.tokens = 10, chosen.weighted = true;
    EXPECT_EQ(admitted(50, 1000), 10);
    EXPECT_EQ(admitted(50, 2000, HANDSHAKE_RESUMED_SESSION), 15);
    EXPECT_EQ(admitted(50, 3000, HANDSHAKE_LOCAL_SESSION), 30);
}

TEST_F(ConnectionThrottle, DropsAtRandomAfterRunningEmptyUntilItHasBeenFull)
{
    chosen.tokens = 1000, chosen.fill_time_ms = 1000, chosen.fill_count = 1000;
    chosen.freeze_time_ms = 10, chosen.drop_increase = 0.75, chosen.drop_decrease = 0.25;
    EXPECT_EQ(admitted(2000, 1000), 1000);
    EXPECT_EQ(admitted(5, 1011), 0);
    EXPECT_EQ(connection_throttle_drop_probability(throttle), 0.75);
    EXPECT_NEAR(admitted(1000, 2000), 500, 100);
    admitted(1, 3000);
    EXPECT_EQ(admitted(1000, 4000), 1000);
}

} // namespace
