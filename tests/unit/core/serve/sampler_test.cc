extern "C" {
#include "core/serve/sampler.h"
}

#include <gtest/gtest.h>
#include <map>
#include <string>

namespace
{

constexpr int64_t SECOND_US = 1000000, WINDOW_US = 5 * SECOND_US;

struct Sampler : testing::Test {
    ~Sampler() override
    {
        sampler_free(&s);
    }

    // Sends `per_s` requests a second for ten seconds.
    template <typename PathOf> void run(int per_s, PathOf path_of)
    {
        for (int i = 0; i < 10 * per_s; i++) {
            now_us += SECOND_US / per_s;
            std::string path = path_of(i);
            if (sampler_is_due(&s))
                sampler_take(&s, SAMPLE_READ, slice_of(path.data(), path.size()), 7, now_us);
        }
    }

    std::map<std::pair<std::string, uint64_t>, double> rates() const
    {
        std::map<std::pair<std::string, uint64_t>, double> found;
        sample_window window = sampler_window(&s, now_us, WINDOW_US);
        for (size_t age = 0; age < window.count; age++) {
            const path_sample *sample = sampler_at(&s, age);
            std::string path(reinterpret_cast<char *>(sample->path.data), sample->path.size);
            found[{path, sample->cut_hash}] += window.per_s;
        }
        return found;
    }

    sampler s{};
    int64_t now_us = 100 * SECOND_US;
};

TEST_F(Sampler, GivesALongPathItsOwnRate)
{
    std::string long_path = "/" + std::string(404, 'x');
    for (int per_s : {1000, 20000}) {
        run(per_s, [&](int i) { return i % 50 == 0 ? "/short" : long_path; });
        EXPECT_NEAR((rates()[{long_path, 0}]), per_s, per_s * 0.2);
        EXPECT_LT((rates()[{"/short", 0}]), per_s * 0.08);
    }
}

TEST_F(Sampler, KeepsApartPathsThatDifferAfterTheCut)
{
    run(1000, [](int i) { return std::string(SAMPLE_PATH_BYTES, 'x') + std::to_string(i % 2); });
    ASSERT_EQ(rates().size(), 2U);
    for (const auto &[path, per_s] : rates()) {
        EXPECT_EQ(path.first.size(), size_t{SAMPLE_PATH_BYTES});
        EXPECT_NEAR(per_s, 500, 200);
    }
}

TEST_F(Sampler, FavoursNoPathOfACycle)
{
    for (int paths = 32; paths <= 2 * SAMPLE_EVERY_REQUESTS; paths++) {
        run(2000, [&](int i) { return "/" + std::to_string(i % paths); });
        for (const auto &[path, per_s] : rates())
            ASSERT_LT(per_s, 250) << path.first << " of " << paths;
    }
}

TEST_F(Sampler, ForgetsWhatIsOlderThanTheWindow)
{
    run(20000, [](int) { return "/a"; });
    now_us += WINDOW_US;
    EXPECT_TRUE(rates().empty());
}

} // namespace
