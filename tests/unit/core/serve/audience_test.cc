extern "C" {
#include "core/serve/audience.h"
}

#include <gtest/gtest.h>

namespace
{

constexpr int64_t START_US = 5'000'000;

struct Audience : testing::Test {
    audience state;
    std::vector<list> callers;

    void gather(size_t count)
    {
        audience_init(&state);
        callers.assign(count, list{});
        for (list &caller : callers)
            audience_join(&state, &caller, START_US);
        audience_note_event(&state, slice_text("/watched"), true);
    }

    void change(const char *path, int64_t after_us)
    {
        audience_note_event(&state, slice_text(path), false);
        state.written_us = START_US + after_us;
    }

    size_t share(int64_t after_us, size_t requesters = 0)
    {
        return audience_share(&state, START_US + after_us, requesters);
    }
};

TEST_F(Audience, AFewNeverWait)
{
    gather(16);
    change("/watched", 0);
    EXPECT_EQ(share(0, 500), 16U);
    EXPECT_EQ(audience_due_us(&state), START_US);
}

TEST_F(Audience, ACrowdGivesWayToRequestsForATimeThatGrowsWithIt)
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

TEST_F(Audience, WritesElsewhereHoldNobodyUp)
{
    gather(1000);
    change("/other", 100);
    change("/other", 200);
    EXPECT_EQ(share(200), 16U);
}

TEST_F(Audience, AnOutdatedCrowdAwaitsAPauseOrTheEndOfItsPatience)
{
    gather(1000);
    change("/watched", 2000);
    EXPECT_EQ(share(11'999), 0U);
    EXPECT_EQ(share(12'000), 16U);
    EXPECT_EQ(audience_due_us(&state), START_US + 12'000);
    change("/other", 99'000);
    EXPECT_EQ(audience_due_us(&state), START_US + 100'000);
    EXPECT_EQ(share(100'000), 16U);
}

TEST_F(Audience, CountsACallerOnceAndStartsAfreshWhenAllHaveGone)
{
    gather(20);
    change("/watched", 0);
    audience_join(&state, &callers[0], START_US);
    for (int twice = 0; twice < 2; twice++)
        for (list &caller : callers)
            audience_leave(&state, &caller);
    EXPECT_EQ(audience_due_us(&state), INT64_MAX);
    for (list &caller : callers)
        audience_join(&state, &caller, START_US + 1);
    EXPECT_EQ(share(1), 16U);
}

} // namespace
