#include <gtest/gtest.h>

#include <atomic>
#include <thread>

extern "C" {
#include "core/rate/rate_limiter.h"
}

namespace
{

constexpr int64_t SECOND = 1000000, START = 100 * SECOND;

int64_t reserve(rate_limiter *limiter, uint64_t key, int64_t now_us, int64_t longest_us = SECOND)
{
    rate_bucket *bucket = rate_bucket_open(limiter, key, now_us);
    int64_t due_us = rate_bucket_reserve(bucket, now_us, longest_us);
    rate_bucket_close(bucket);
    return due_us - now_us;
}

TEST(RateLimiter, PassesASecondsWorthAndSpacesTheRestEvenAcrossReopening)
{
    rate_limiter *limiter = rate_limiter_create(10);
    for (int i = 0; i < 10; i++)
        EXPECT_EQ(reserve(limiter, 1, START), 0);
    for (int i = 1; i <= 10; i++)
        EXPECT_EQ(reserve(limiter, 1, START), i * SECOND / 10);
    // These are past the longest wait, and so run up no debt.
    for (int i = 0; i < 10; i++)
        EXPECT_EQ(reserve(limiter, 1, START), 11 * SECOND / 10);
    EXPECT_EQ(reserve(limiter, 2, START), 0);
    EXPECT_EQ(reserve(limiter, 1, START + 11 * SECOND / 10), 0);
    rate_limiter_destroy(limiter);
}

TEST(RateLimiter, ForgetsKeysThatHaveGone)
{
    rate_limiter *limiter = rate_limiter_create(1);
    for (int key = 0; key < 10000; key++)
        reserve(limiter, key, START + key * SECOND / 100);
    EXPECT_LE(rate_limiter_bucket_count(limiter), 101U);
    rate_limiter_destroy(limiter);
}

TEST(RateLimiter, ThreadsShareOneAllowance)
{
    rate_limiter *limiter = rate_limiter_create(10000);
    std::atomic<int> passed{0};
    std::vector<std::thread> threads(3);
    for (std::thread &thread : threads) {
        thread = std::thread([&] {
            for (int i = 0; i < 10000; i++)
                passed += reserve(limiter, 1, START, 0) == 0;
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    EXPECT_EQ(passed, 10000);
    rate_limiter_destroy(limiter);
}

} // namespace
