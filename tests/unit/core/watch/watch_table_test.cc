#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

extern "C" {
#include "core/watch/watch_table.h"
}

namespace
{

struct Watches {
    watch_table table{};
    std::vector<watcher> watchers;

    explicit Watches(size_t count) : watchers(count)
    {
        for (watcher &w : watchers)
            list_init(&w.watches);
    }

    ~Watches()
    {
        for (watcher &w : watchers)
            watch_remove_all(&table, &w);
        watch_table_free(&table);
    }

    void add(size_t who, const std::string &path, watch_kind kind)
    {
        ASSERT_TRUE(watch_add(&table, &watchers[who], bytes_of(path), kind));
    }

    std::multiset<watcher *> fire(watch_event event, const std::string &path)
    {
        std::multiset<watcher *> told;
        watch_fire(
            &table, event, bytes_of(path),
            [](void *set, watcher *w) { ((std::multiset<watcher *> *)set)->insert(w); }, &told);
        return told;
    }
};

} // namespace

TEST(WatchTable, AnEventVisitsOnlyTheWatchesThatItFires)
{
    Watches w(1003);
    for (size_t who = 3; who < 1003; who++)
        w.add(who, "/services", WATCH_CHILDREN);
    w.add(0, "/services", WATCH_RECURSIVE);
    w.add(1, "/services", WATCH_DATA);
    w.add(2, "/services", WATCH_PERSISTENT);
    EXPECT_EQ(w.fire(WATCH_EVENT_DATA_CHANGED, "/services/a").size(), 1U);
    EXPECT_EQ(w.table.visited_watches, 1U);
    EXPECT_EQ(w.fire(WATCH_EVENT_DATA_CHANGED, "/services").size(), 3U);
    EXPECT_EQ(w.table.visited_watches, 4U);
    EXPECT_EQ(w.fire(WATCH_EVENT_CHILDREN_CHANGED, "/services").size(), 1001U);
    EXPECT_EQ(w.table.visited_watches, 1005U);
}

TEST(WatchTable, HashingGrowsNoFasterThanDepth)
{
    auto hashed_bytes = [](size_t depth) {
        std::string path;
        while (path.size() < 2 * depth)
            path += "/a";
        Watches w(2);
        w.add(0, "/", WATCH_RECURSIVE);
        w.add(1, path, WATCH_RECURSIVE);
        EXPECT_EQ(w.fire(WATCH_EVENT_CREATED, path + "/b").size(), 2U);
        return w.table.hashed_bytes;
    };
    EXPECT_LT(hashed_bytes(10000), 11 * hashed_bytes(1000));
}

TEST(WatchTable, AgreesWithAPlainListOfWatches)
{
    const std::string far = "/a/" + std::string(125, 'x');
    const std::string paths[] = {"/", "/a", "/ab", "/a/b", far, far + "/c", far + far + "/c"};
    const watch_event events[] = {WATCH_EVENT_CREATED, WATCH_EVENT_DELETED,
                                  WATCH_EVENT_DATA_CHANGED, WATCH_EVENT_CHILDREN_CHANGED};
    std::mt19937 random(1);
    Watches w(5);
    std::map<std::pair<size_t, std::string>, unsigned> model;
    for (int step = 0; step < 10000; step++) {
        size_t who = random() % 5;
        const std::string &path = paths[random() % std::size(paths)];
        unsigned action = random() % 8, kind = 1U << random() % 4, &held = model[{who, path}];
        if (action < 4) {
            w.add(who, path, (watch_kind)kind);
            held |= kind;
            continue;
        }
        if (action < 7) {
            ASSERT_EQ(watch_remove(&w.table, &w.watchers[who], bytes_of(path), kind),
                      (held & kind) != 0);
            held &= ~kind;
            continue;
        }
        watch_event event = events[random() % 4];
        unsigned fired = event == WATCH_EVENT_CHILDREN_CHANGED ? WATCH_CHILD_TABLE
                         : event == WATCH_EVENT_DELETED        ? WATCH_ANY
                                                               : WATCH_DATA_TABLE;
        std::set<watcher *> due;
        for (auto &[key, kinds] : model) {
            bool is_above = key.second == "/" || path.starts_with(key.second + "/");
            if (kinds & fired & (key.second == path ? ~0U : is_above * WATCH_RECURSIVE))
                due.insert(&w.watchers[key.first]);
            if (key.second == path)
                kinds &= ~(fired & (WATCH_DATA | WATCH_CHILDREN));
        }
        ASSERT_EQ(w.fire(event, path), std::multiset<watcher *>(due.begin(), due.end()));
    }
}
