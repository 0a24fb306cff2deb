// The work of reads and writes, in steps and bytes.
#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

extern "C" {
#include "core/tree/node_list.h"
#include "core/tree/version_index.h"
}

namespace
{

struct Walk {
    size_t seen = 0, passed = 0;
};

Walk walk(const node *owner, node_list list, uint64_t view)
{
    Walk w;
    for (const node *n = LOAD_ACQUIRE(owner->first_child);
         (n = node_list_visible(n, list, view, &w.passed)) != nullptr;
         n = LOAD_ACQUIRE(node_links_in(n, list)->next))
        w.seen++;
    return w;
}

std::string item(size_t number)
{
    return "/queue/" + std::to_string(number);
}

const node *fill_queue(Leader &leader, size_t items)
{
    leader.write(create_op("/queue"));
    for (size_t i = 0; i < items; i++)
        leader.write(create_op(item(i), "", CREATE_EPHEMERAL));
    return view_find(leader.tree, tree_view(leader.tree), slice_text("/queue"));
}

} // namespace

TEST(TreeCost, AListingJumpsOverTheDeadThatAPinHolds)
{
    constexpr size_t ITEMS = 500;
    std::vector<size_t> rising(ITEMS);
    std::iota(rising.begin(), rising.end(), 0);
    std::vector<size_t> falling(rising.rbegin(), rising.rend()), shuffled = rising;
    std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(1));
    for (const std::vector<size_t> &order : {rising, falling, shuffled}) {
        Leader leader;
        tree *t = leader.tree;
        const node *queue = fill_queue(leader, ITEMS);
        const node *session = view_find_session(t, tree_view(t), 1);
        struct tree_pin *first = tree_pin(t), *second = nullptr;
        auto expect_listing = [&](size_t left) {
            leader.collect(tree_view(t));
            for (Walk w : {walk(queue, NODE_LIST_SIBLINGS, tree_view(t)),
                           walk(session, NODE_LIST_OWNED, tree_view(t))}) {
                EXPECT_EQ(w.seen, left);
                EXPECT_LE(w.passed, left + 1);
            }
        };
        for (size_t gone = 1; gone <= ITEMS && !HasFailure(); gone++) {
            leader.write(delete_op(item(order[gone - 1])));
            expect_listing(ITEMS - gone);
            if (gone == ITEMS / 2)
                second = tree_pin(t);
        }
        EXPECT_EQ(walk(queue, NODE_LIST_SIBLINGS, tree_pin_state(first)->view).seen, ITEMS);
        tree_unpin(first);
        expect_listing(0);
        EXPECT_EQ(walk(session, NODE_LIST_OWNED, tree_pin_state(second)->view).seen, ITEMS / 2);
        tree_unpin(second);
        expect_listing(0);
        EXPECT_EQ(t->dead_runs.count, 0U);
    }
}

TEST(TreeCost, AReadSearchesTheVersionsOfAHotNode)
{
    constexpr uint64_t WRITES = 4000;
    Leader leader;
    leader.write(create_op("/hot", "1"));
    const node *hot = view_find(leader.tree, 1, slice_text("/hot"));
    auto expect_found = [&](uint64_t view) {
        size_t steps = 0;
        EXPECT_EQ(text_of(version_data(version_find(hot, view, &steps))), std::to_string(view));
        EXPECT_LE(steps, LONGEST_UNINDEXED_CHAIN + 2U);
    };
    std::vector<struct tree_pin *> pins;
    std::mt19937 random(1);
    for (uint64_t view = 2, oldest = 1; view <= WRITES && !HasFailure(); view++) {
        leader.write(multi_op({set_op("/hot", "unseen"), set_op("/hot", std::to_string(view))}));
        if (view == 100 || view == 200)
            pins.push_back(tree_pin(leader.tree));
        if (view % 300 == 0)
            leader.collect(oldest = view % 1500 == 0 ? view : oldest + 100);
        expect_found(oldest);
        expect_found(oldest + random() % (view - oldest + 1));
        for (struct tree_pin *pin : pins)
            expect_found(tree_pin_state(pin)->view);
    }
    for (struct tree_pin *pin : pins)
        tree_unpin(pin);
}

TEST(TreeCost, PinsStayWholeOnAnotherThreadWhileRunsAndIndexesChange)
{
    constexpr size_t ITEMS = 100;
    for (unsigned seed = 0; seed < 20; seed++) {
        Leader leader;
        const node *queue = fill_queue(leader, ITEMS);
        std::vector<size_t> order(ITEMS);
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end(), std::mt19937(seed));
        struct tree_pin *early = tree_pin(leader.tree);
        for (size_t i = 0; i < ITEMS / 4; i++)
            leader.write(delete_op(item(order[i])));
        struct tree_pin *late = tree_pin(leader.tree);
        uint64_t view = tree_view(leader.tree);
        std::atomic<bool> done = false;
        std::atomic<int> reads = 0;
        std::thread thread([&] {
            tree_reader *reader = tree_reader_open(leader.tree);
            for (; !done; reads++) {
                tree_reader_enter(reader);
                EXPECT_EQ(walk(queue, NODE_LIST_SIBLINGS, view).seen, ITEMS - ITEMS / 4);
                EXPECT_EQ((size_t)version_stat(queue, view_version(queue, view)).child_count,
                          ITEMS - ITEMS / 4);
                tree_reader_leave(reader);
            }
            tree_reader_close(reader);
        });
        while (reads == 0)
            std::this_thread::yield();
        for (size_t i = ITEMS / 4; i < ITEMS; i++) {
            leader.write(delete_op(item(order[i])));
            tree_collect(leader.tree, tree_view(leader.tree) - 40);
            if (i == ITEMS * 3 / 4)
                tree_unpin(early);
        }
        leader.collect(tree_view(leader.tree));
        done = true;
        thread.join();
        tree_unpin(late);
    }
}

TEST(TreeCost, FindingAQuotaGrowsNoFasterThanDepth)
{
    auto hashed_bytes = [](size_t depth) {
        Leader leader;
        std::string path, quota = "/zookeeper/quota";
        while (path.size() < 2 * depth) {
            path += "/a";
            leader.write(create_op(path));
            leader.write(create_op(quota + path));
        }
        leader.write(create_op(quota + path + "/zookeeper_limits", "byteHardLimit=3"));
        leader.write(create_op(quota + path + "/zookeeper_stats"));
        uint64_t before = leader.tree->quota_hashed_bytes;
        EXPECT_EQ(leader.write(set_op(path, "abc")), ZK_OK);
        EXPECT_EQ(leader.write(create_op(path + "/b", "d")), ZK_QUOTA_EXCEEDED);
        return leader.tree->quota_hashed_bytes - before;
    };
    EXPECT_LT(hashed_bytes(3000), 12 * hashed_bytes(300));
}
