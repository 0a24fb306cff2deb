#include <gtest/gtest.h>

#include <random>
#include <set>

extern "C" {
#include "core/base/deadline_heap.h"
}

TEST(DeadlineHeap, KeepsTheEarliestFirstThroughInsertionsAndRemovals)
{
    std::mt19937 random(1);
    std::vector<deadline_link> links(200);
    std::multiset<int64_t> model;
    deadline_heap heap{};
    for (int step = 0; step < 5000; step++) {
        deadline_link &link = links[random() % links.size()];
        if (link.position == 0) {
            model.insert(link.due_us = (int64_t)(random() % 1000));
            deadline_heap_insert(&heap, &link);
        } else {
            model.erase(model.find(link.due_us));
            deadline_heap_remove(&heap, &link);
        }
        ASSERT_EQ(deadline_heap_due_us(&heap), model.empty() ? INT64_MAX : *model.begin());
    }
    EXPECT_EQ(deadline_heap_take_due(&heap, *model.begin() - 1), nullptr);
    for (int64_t due_us : model)
        EXPECT_EQ(deadline_heap_take_due(&heap, due_us)->due_us, due_us);
    EXPECT_EQ(deadline_heap_take_due(&heap, INT64_MAX), nullptr);
}
