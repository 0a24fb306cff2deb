#include <gtest/gtest.h>

#include <thread>

extern "C" {
#include "io/os/cpus.h"
}

TEST(Cpus, FollowTheThreadsMask)
{
    unsigned count = cpus_available().in_mask;
    int last = cpu_at(count - 1);
    ASSERT_GE(last, 0);
    EXPECT_EQ(cpu_at(count), -1);
    std::thread([&] {
        ASSERT_EQ(cpu_pin(last), 0);
        EXPECT_EQ(cpus_available().in_mask, 1u);
        EXPECT_EQ(cpu_at(0), last);
    }).join();
}
