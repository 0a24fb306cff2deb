// three_logs.h: a history of two epochs, for the tests that read it back.
#pragma once

#include "tests/unit/storage/rig.h"

constexpr int64_t Z(int64_t epoch, int64_t counter)
{
    return epoch << 32 | counter;
}

// Snapshots at 0, 1:5 and 1:10, and three logs: 1:1 to 1:5, 1:6 to 1:10, and 2:1 to 2:5.
struct ThreeLogs : testing::Test, Rig {
    void SetUp() override
    {
        ASSERT_TRUE(start());
        line.start_epoch(1);
        ASSERT_TRUE(append(5) && snapshot() && append(5) && snapshot());
        line.start_epoch(2);
        ASSERT_TRUE(append(5));
    }
};
