extern "C" {
#include "io/server/replica/pacing.h"
}

#include <gtest/gtest.h>

namespace
{

constexpr int64_t NEVER = INT64_MAX;
constexpr struct tree_totals SMALL_TREE = {.nodes = 10, .data_bytes = 1000};
constexpr struct tree_totals LARGE_TREE = {.nodes = 5'000'000, .data_bytes = 600'000'000};

struct Pacing : testing::Test {
    storage_settings settings = {.snap_count = 100'000, .snap_size_limit_bytes = 4LL << 30};
    pacing state = {.settings = &settings, .logged_ms = 1'000'000};

    int64_t due_after(int64_t txns, int64_t bytes_each, struct tree_totals tree,
                      uint32_t random = 0)
    {
        pacing_restart(&state, random);
        state.txns = txns;
        state.bytes = txns * bytes_each;
        return pacing_due_ms(&state, tree);
    }
};

TEST_F(Pacing, AnOperatorsCountFallsBetweenItsHalfAndItsWhole)
{
    settings.snap_count_is_set = true;
    pacing_rest(&state, 1000, 1000);
    EXPECT_EQ(due_after(50'000, 100, LARGE_TREE, 0), NEVER);
    EXPECT_EQ(due_after(50'001, 100, LARGE_TREE, 0), 0);
    EXPECT_EQ(due_after(100'000, 100, LARGE_TREE, UINT32_MAX), NEVER);
    EXPECT_EQ(due_after(100'001, 100, LARGE_TREE, UINT32_MAX), 0);
}

TEST_F(Pacing, TheSizeLimitCountsUnlessItIsOff)
{
    pacing_rest(&state, 1000, 1000);
    EXPECT_EQ(due_after(5000, 1 << 20, LARGE_TREE), 0);
    settings.snap_size_limit_bytes = 0;
    EXPECT_EQ(due_after(5000, 1 << 20, LARGE_TREE), NEVER);
}

TEST_F(Pacing, ByDefaultASnapshotWaitsForEnoughLogAndForItsRest)
{
    pacing_rest(&state, 1000, 3000);
    EXPECT_EQ(due_after(200'000, 150, LARGE_TREE), NEVER);
    EXPECT_EQ(due_after(4'000'000, 150, LARGE_TREE), 31'000);
    pacing_rest(&state, 1000, 1);
    EXPECT_EQ(due_after(200'000, 150, SMALL_TREE), 6000);
}

TEST_F(Pacing, ALullInWritesNeedsNoRestAndLessLog)
{
    pacing_rest(&state, 1000, 3000);
    state.logged_ms = 2000;
    EXPECT_EQ(due_after(50'000, 150, SMALL_TREE), NEVER);
    EXPECT_EQ(due_after(800'000, 150, LARGE_TREE), NEVER);
    EXPECT_EQ(due_after(900'000, 150, LARGE_TREE), 2200);
    EXPECT_EQ(due_after(4'000'000, 150, LARGE_TREE), 2200);
}

TEST_F(Pacing, ALongReplayCutsTheRestShort)
{
    pacing_rest(&state, 1000, 60'000);
    EXPECT_EQ(due_after(2'000'000, 150, SMALL_TREE), 0);
    EXPECT_EQ(due_after(10'000'000, 40, LARGE_TREE), 0);
}

TEST_F(Pacing, TheDisksLimitOverridesEveryReasonToWait)
{
    settings.snap_size_limit_bytes = 0;
    state.interval_bytes = 1000;
    pacing_rest(&state, 1000, 60'000);
    for (auto [random, limit] : {std::pair{0U, 500}, {UINT32_MAX, 1000}}) {
        pacing_restart(&state, random);
        state.written_bytes = limit - 1;
        EXPECT_EQ(pacing_due_ms(&state, LARGE_TREE), NEVER);
        state.written_bytes = limit;
        EXPECT_EQ(pacing_due_ms(&state, LARGE_TREE), 0);
    }
}

TEST_F(Pacing, TheLogSlowsGraduallyAndStopsAtTheDisksLimit)
{
    auto delay_at = [&](int64_t written_bytes, struct tree_totals tree = SMALL_TREE) {
        state.written_bytes = written_bytes;
        return pacing_log_delay_ms(&state, tree);
    };
    EXPECT_EQ(delay_at(5000), 0) << "with purging off";
    state.interval_bytes = 1000;
    EXPECT_EQ(delay_at(750, LARGE_TREE), 4900) << "a first snapshot is judged by its size";
    pacing_rest(&state, 0, 8000);
    EXPECT_EQ(delay_at(500), 0);
    EXPECT_EQ(delay_at(600), 2000);
    EXPECT_EQ(delay_at(750), 8000);
    EXPECT_EQ(delay_at(900), 32'000);
    EXPECT_EQ(delay_at(1000), NEVER);
}

} // namespace
