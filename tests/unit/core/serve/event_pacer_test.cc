extern "C" {
#include "core/serve/event_pacer.h"
}

#include <gtest/gtest.h>

namespace
{

constexpr int64_t START_US = 5'000'000;

struct EventPacer : testing::Test {
    event_pacer state;
    std::vector<list> conns;

    void gather(size_t count)
    {
        event_pacer_init(&state);
        conns.assign(count, list{});
        for (list &conn : conns)
            event_pacer_join(&state, &conn, START_US);
        event_pacer_note_event(&state, slice_text("/watched"), true);
    }

    void change(const char *path, int64_t after_us)
    {
        event_pacer_note_event(&state, slice_text(path), false);
        state.written_us = START_US + after_us;
    }

    size_t share(int64_t after_us, size_t requesters = 0)
    {
        return event_pacer_share(&state, START_US + after_us, requesters);
    }
};

TEST_F(EventPacer, AFewNeverWait)
{
    gather(16);
    change("/watched", 0);
    EXPECT_EQ(share(0, 500), 16U);
    EXPECT_EQ(event_pacer_due_us(&state), START_US);
}

TEST_F(EventPacer, ManyWatchersGiveWayToRequestsForATimeThatGrowsWithTheirNumber)
{
    gather(100);
    EXPECT_EQ(share(0), 16U);
    EXPECT_EQ(share(9'999, 30), 0U);
    EXPECT_EQ(share(10'000, 30), 46U);
    EXPECT_EQ(share(10'000, 500), 100U);
    gather(50'000);
    EXPECT_EQ(share(199'999, 30), 0U);
    EXPECT_EQ(share(200'000, 30), 46U);
    EXPECT_EQ(share(300'000, 30), 1046U);
}

TEST_F(EventPacer, WritesElsewhereHoldNobodyUp)
{
    gather(1000);
    change("/other", 100);
    change("/other", 200);
    EXPECT_EQ(share(200), 16U);
}

TEST_F(EventPacer, OutdatedEventsAwaitAPauseOrTheLongestDelay)
{
    gather(1000);
    change("/watched", 2000);
    EXPECT_EQ(share(11'999), 0U);
    EXPECT_EQ(share(12'000), 16U);
    EXPECT_EQ(event_pacer_due_us(&state), START_US + 12'000);
    change("/other", 99'000);
    EXPECT_EQ(event_pacer_due_us(&state), START_US + 100'000);
    EXPECT_EQ(share(100'000), 16U);
}

TEST_F(EventPacer, CountsAClientConnOnceAndStartsAfreshWhenAllHaveGone)
{
    gather(20);
    change("/watched", 0);
    event_pacer_join(&state, &conns[0], START_US);
    for (int twice = 0; twice < 2; twice++)
        for (list &conn : conns)
            event_pacer_leave(&state, &conn);
    EXPECT_EQ(event_pacer_due_us(&state), INT64_MAX);
    for (list &conn : conns)
        event_pacer_join(&state, &conn, START_US + 1);
    EXPECT_EQ(share(1), 16U);
}

} // namespace
