#include <gtest/gtest.h>

#include <random>

extern "C" {
#include "core/base/table.h"
}

TEST(Table, FindsExactlyWhatItHoldsWhileGrowingAndShrinking)
{
    std::vector<table_link> links(40000);
    std::vector<bool> held(links.size());
    std::mt19937_64 random(1);
    table t{};
    for (unsigned percent_held : {95, 0, 60, 1}) {
        for (size_t i = 0; i < links.size(); i++) {
            bool wanted = random() % 100 < percent_held;
            if (wanted && !held[i])
                table_insert(&t, &links[i], hash_number(i));
            if (!wanted && held[i])
                table_remove(&t, &links[i]);
            held[i] = wanted;
        }
        for (size_t i = 0; i < links.size(); i++)
            ASSERT_EQ(table_find(&t, hash_number(i)), held[i] ? &links[i] : nullptr);
    }
    EXPECT_LT(t.bucket_count, 5000U);
    table_free(&t);
}
