#include <gtest/gtest.h>

extern "C" {
#include "io/os/cgroup.h"
#include "io/server/reactor/sizing.h"
}

TEST(ReactorSizing, FollowsTheMaskTheQuotaAndTheSetting)
{
    const uint64_t none = CGROUP_UNLIMITED;
    const struct {
        cpus given;
        int32_t wanted;
        reactor_sizing expected;
    } cases[] = {
        {{1, none}, 0, {1, 2, 1024, false}},    {{3, none}, 0, {2, 2, 1024, false}},
        {{4, none}, 0, {3, 2, 1024, true}},     {{17, none}, 0, {16, 6, 1024, true}},
        {{128, none}, 0, {16, 6, 1024, false}}, {{128, 1}, 0, {1, 2, 1024, false}},
        {{128, 6}, 0, {5, 3, 1024, false}},     {{8, 32}, 0, {7, 3, 1024, false}},
        {{128, none}, 17, {17, 6, 512, true}},  {{128, none}, 64, {64, 18, 256, true}},
        {{128, 2}, 64, {64, 2, 256, false}},    {{8, none}, 8, {8, 3, 1024, false}},
    };
    for (const auto &[given, wanted, expected] : cases) {
        SCOPED_TRACE(testing::Message() << given.in_mask << " " << given.quota << " " << wanted);
        reactor_sizing sizing = reactor_sizing_for(given, wanted);
        EXPECT_EQ(sizing.reactors, expected.reactors);
        EXPECT_EQ(sizing.handshakers, expected.handshakers);
        EXPECT_EQ(sizing.submission_entries, expected.submission_entries);
        EXPECT_EQ(sizing.pinned, expected.pinned);
    }
}
