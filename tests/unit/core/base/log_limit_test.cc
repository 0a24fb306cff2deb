extern "C" {
#include "core/base/log_limit.h"
}

#include <gtest/gtest.h>

TEST(LogLimit, SaysThatItLeavesLinesOutAndLaterHowMany)
{
    static std::vector<std::string> lines;
    lines.clear();
    log_set_sink([](log_level, const char *line) { lines.emplace_back(line); }, LOG_LEVEL_INFO);
    log_limit limit{};
    auto admitted = [&](int count, int64_t now_ms) {
        int sum = 0;
        for (; count > 0; count--)
            sum += log_limit_admits(&limit, now_ms, LOG_LEVEL_INFO, "cats");
        return sum;
    };
    EXPECT_EQ(admitted(130, 5), LOG_LIMIT_LINES);
    EXPECT_EQ(admitted(1, 4 + LOG_LIMIT_PERIOD_MS), 0);
    EXPECT_EQ(admitted(LOG_LIMIT_LINES, 5 + LOG_LIMIT_PERIOD_MS), LOG_LIMIT_LINES);
    EXPECT_EQ(admitted(1, 5 + 2 * LOG_LIMIT_PERIOD_MS), 1);
    log_set_sink(nullptr, LOG_LEVEL_INFO);
    EXPECT_EQ(lines,
              (std::vector<std::string>{"leaving out further lines about cats for up to 10 s",
                                        "31 lines about cats were left out"}));
}
