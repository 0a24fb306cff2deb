#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <random>
#include <thread>

namespace
{

struct ModelNode {
    std::string data;
    std::string acl;
    int64_t owner = 0, czxid = 0, mzxid = 0, pzxid = 0;
    int32_t version = 0, creations = 0, children = 0;
};

std::string describe(const std::string &data, const std::string &acl, const zk_stat &s)
{
    return data + acl + i64(s.ephemeral_owner) + i64(s.czxid) + i64(s.mzxid) + i64(s.pzxid) +
           i32(s.version) + i32(s.cversion) + i32(s.child_count);
}

using Dump = std::map<std::string, std::string>;

// The tree as plainly as it can be said: a map that is copied to roll back.
struct Model {
    std::map<std::string, ModelNode> nodes{{"/t", {"", text_of(acl_open()), 0, 1, 1, 1}}};

    ModelNode *parent_of(const std::string &path)
    {
        auto found = nodes.find(path.substr(0, path.rfind('/')));
        return found != nodes.end() ? &found->second : nullptr;
    }

    int32_t create(std::string path, const ModelNode &node, bool sequential)
    {
        ModelNode *parent = parent_of(path);
        if (parent == nullptr)
            return ZK_NO_NODE;
        std::string suffix = std::to_string(parent->creations);
        if (sequential)
            path += std::string(10 - suffix.size(), '0') + suffix;
        if (nodes.contains(path))
            return ZK_NODE_EXISTS;
        if (parent->owner != 0)
            return ZK_NO_CHILDREN_FOR_EPHEMERALS;
        parent->creations++, parent->children++, parent->pzxid = node.czxid;
        nodes[path] = node;
        return ZK_OK;
    }

    int32_t check(const std::string &path, int32_t version)
    {
        if (!nodes.contains(path))
            return ZK_NO_NODE;
        return version == -1 || version == nodes[path].version ? ZK_OK : ZK_BAD_VERSION;
    }

    int32_t set(const std::string &path, const std::string &data, int32_t version, int64_t zxid)
    {
        if (int32_t error = check(path, version))
            return error;
        ModelNode &node = nodes[path];
        node.data = data, node.version++, node.mzxid = zxid;
        return ZK_OK;
    }

    int32_t remove(const std::string &path, int32_t version, int64_t zxid)
    {
        if (int32_t error = check(path, version))
            return error;
        if (nodes[path].children > 0)
            return ZK_NOT_EMPTY;
        parent_of(path)->children--, parent_of(path)->pzxid = zxid;
        nodes.erase(path);
        return ZK_OK;
    }

    void close(int64_t session, int64_t zxid)
    {
        for (const auto &[path, node] : decltype(nodes)(nodes)) {
            if (node.owner == session)
                remove(path, -1, zxid);
        }
    }

    Dump dump() const
    {
        Dump all;
        for (const auto &[path, n] : nodes)
            all[path] = describe(n.data, n.acl,
                                 {n.czxid, n.mzxid, 0, 0, n.version, 2 * n.creations - n.children,
                                  0, n.owner, 0, n.children, n.pzxid});
        return all;
    }
};

Dump dump_of(const tree *t, uint64_t view)
{
    Dump all;
    const node *top = view_find(t, view, slice_text("/t"));
    for (const node *n = top; n != nullptr; n = view_next_below(t, view, top, n)) {
        EXPECT_EQ(view_find(t, view, node_path(n)), n);
        const node_version *v = view_version(n, view);
        all[text_of(node_path(n))] =
            describe(text_of(version_data(v)), text_of(version_acl(v)), view_stat(n, v));
    }
    return all;
}

// Sends the same random writes to a leader and to the model.
struct Run {
    std::mt19937 random;
    Leader leader;
    Model model;
    std::vector<Dump> history{{}, model.dump()}; // by zxid, which here is also the view
    std::vector<std::string> log{""};

    explicit Run(unsigned seed) : random(seed)
    {
        leader.prepare(create_op("/t"));
        log.push_back(leader.open.back());
        leader.commit();
    }

    std::pair<Op, int32_t> random_op(int64_t session, int64_t zxid)
    {
        std::string path = "/t";
        for (unsigned depth = 1 + random() % 3; depth > 0; depth--)
            path += {'/', (char)('a' + random() % 2)};
        std::string data(random() % 8 == 0 ? 300 : random() % 4, (char)('0' + zxid % 10));
        int32_t version = random() % 4 == 0 ? (int32_t)(random() % 2) : -1;
        unsigned kind = random() % 10;
        if (kind < 3)
            return {set_op(path, data, version), model.set(path, data, version, zxid)};
        if (kind < 6)
            return {delete_op(path, version), model.remove(path, version, zxid)};
        int32_t mode = kind < 9       ? CREATE_PERSISTENT
                       : random() % 2 ? CREATE_EPHEMERAL
                                      : CREATE_EPHEMERAL_SEQUENTIAL;
        std::string acl = one_entry_acl(PERM_ALL + 32 * (int32_t)(random() % 4), "world", "anyone");
        ModelNode node{data, acl, mode == CREATE_PERSISTENT ? 0 : session, zxid, zxid, zxid};
        return {create_op(path, data, mode, acl),
                model.create(path, node, mode == CREATE_EPHEMERAL_SEQUENTIAL)};
    }

    void prepare_one()
    {
        int64_t session = 1 + random() % 3, zxid = leader.zxid + 1;
        std::pair<Op, int32_t> step{{OP_CLOSE_SESSION, ""}, ZK_OK};
        unsigned kind = random() % 20;
        if (kind == 0) {
            model.close(session, zxid);
        } else if (kind == 1) {
            step.first = {OP_CREATE_SESSION, i32(4000)};
        } else if (kind < 7) {
            Model before = model;
            std::vector<Op> parts;
            for (unsigned left = random() % 4; left > 0; left--) {
                auto [part, error] = random_op(session, zxid);
                parts.push_back(part);
                step.second = step.second != ZK_OK ? step.second : error;
            }
            step.first = multi_op(parts);
            if (step.second != ZK_OK)
                model = before;
        } else {
            step = random_op(session, zxid);
        }
        EXPECT_EQ(leader.prepare(step.first, session), step.second) << "zxid " << zxid;
        history.push_back(model.dump());
        log.push_back(leader.open.back());
    }
};

void expect_image_matches(struct tree_pin *pin, const Dump &expected)
{
    tree *loaded = load_image(image_of(pin, 100));
    ASSERT_NE(loaded, nullptr);
    const pinned_state *pinned = tree_pin_state(pin);
    EXPECT_EQ(dump_of(loaded, tree_view(loaded)), expected);
    EXPECT_EQ(tree_digest(loaded), pinned->digest);
    EXPECT_EQ(tree_totals(loaded).sessions, pinned->totals.sessions);
    EXPECT_EQ(tree_totals(loaded).ephemerals, pinned->totals.ephemerals);
    EXPECT_EQ(tree_totals(loaded).data_bytes, pinned->totals.data_bytes);
    tree_destroy(loaded);
}

} // namespace

TEST(Tree, StartsWithZooKeepersDigest)
{
    EXPECT_EQ(tree_digest(Leader().tree), 1371985504U);
}

TEST(Tree, AgreesWithTheModelAtEveryViewAndPin)
{
    for (unsigned seed = 0; seed < 40 && !HasFailure(); seed++) {
        SCOPED_TRACE(seed);
        struct Run run(seed);
        tree *t = run.leader.tree;
        std::vector<struct tree_pin *> pins;
        uint64_t oldest = 1;
        for (int step = 0; step < 1200 || !pins.empty(); step++) {
            unsigned kind = run.random() % 100;
            if (kind < 40) {
                run.prepare_one();
            } else if (kind < 85 && !run.leader.open.empty()) {
                ASSERT_EQ(run.leader.commit(), APPLY_OK);
            } else if (kind >= 85 && kind < 95) {
                oldest += run.random() % (tree_view(t) - oldest + 1);
                run.leader.collect(oldest);
                uint64_t view = oldest + run.random() % (tree_view(t) - oldest + 1);
                ASSERT_EQ(dump_of(t, view), run.history[view]);
            } else if (kind >= 95 && kind < 97 && step < 1200) {
                pins.push_back(tree_pin(t));
            } else if (kind >= 97 && !pins.empty()) {
                std::swap(pins.back(), pins[run.random() % pins.size()]);
                expect_image_matches(pins.back(), run.history[tree_pin_state(pins.back())->view]);
                tree_unpin(pins.back());
                pins.pop_back();
            }
        }
        run.leader.collect(tree_view(t));
        EXPECT_EQ(tree_totals(t).retained_versions, 0);
    }
}

// The leader takes its checksums from its checks, and a follower works out its own.
TEST(Tree, AFollowerReachesTheLeadersDigestAfterEachTransaction)
{
    for (unsigned seed = 0; seed < 40 && !HasFailure(); seed++) {
        SCOPED_TRACE(seed);
        struct Run run(seed);
        for (int step = 0; step < 600 || !run.leader.open.empty(); step++) {
            if (step < 600 && (run.leader.open.empty() || run.random() % 100 < 55))
                run.prepare_one();
            else
                ASSERT_EQ(run.leader.commit(), APPLY_OK);
            run.leader.collect(tree_view(run.leader.tree));
        }
        tree *follower = tree_create({true, false});
        for (size_t zxid = 1; zxid < run.log.size(); zxid++)
            EXPECT_EQ(tree_apply(follower, bytes_of(run.log[zxid]), APPLY_EXACT, nullptr),
                      APPLY_OK);
        EXPECT_EQ(tree_digest(follower), tree_digest(run.leader.tree));
        EXPECT_EQ(dump_of(follower, tree_view(follower)), run.history.back());
        tree_destroy(follower);
    }
}

TEST(Tree, APreviewChangesNoTransaction)
{
    Leader own, forwarded;
    forwarded.previews = false;
    const std::string paths[] = {"/",     "",     "a",    "/a",   "/a/",     "/a/b",
                                 "/a//b", "/a/.", "/a/é", "/b/c", "/a/\x7f", {"/a\0", 3}};
    int accepted = 0;
    for (const std::string &path : paths) {
        for (const Op &op : {create_op(path, "one"), set_op(path, "two"), create_op(path, ""),
                             create_op(path, "three", CREATE_SEQUENTIAL)}) {
            accepted += own.prepare(op) == ZK_OK;
            forwarded.prepare(op);
            ASSERT_EQ(own.open.back(), forwarded.open.back()) << path;
        }
    }
    EXPECT_GT(accepted, 10);
    while (!own.open.empty())
        ASSERT_EQ(own.commit(), APPLY_OK);
}

TEST(Tree, ReplayOverALaterImageEndsExact)
{
    for (unsigned seed = 0; seed < 60 && !HasFailure(); seed++) {
        SCOPED_TRACE(seed);
        struct Run run(seed);
        std::string image;
        for (int step = 0; step < 200; step++) {
            run.prepare_one();
            ASSERT_EQ(run.leader.commit(), APPLY_OK);
            if (step != 150)
                continue;
            struct tree_pin *pin = tree_pin(run.leader.tree);
            image = image_of(pin);
            tree_unpin(pin);
        }
        tree *replayed = load_image(image);
        for (size_t zxid = 50 + seed; zxid < run.log.size(); zxid++)
            tree_apply(replayed, bytes_of(run.log[zxid]), APPLY_FUZZY, nullptr);
        EXPECT_EQ(dump_of(replayed, tree_view(replayed)), run.history.back());
        EXPECT_EQ(tree_digest(replayed), tree_digest(run.leader.tree));
        tree_destroy(replayed);
    }
}

TEST(Tree, APinHoldsOnlyWhatItSees)
{
    Leader leader;
    leader.write(create_op("/a", "pinned"));
    struct tree_pin *pin = tree_pin(leader.tree);
    for (int i = 0; i < 1000; i++)
        leader.write(multi_op({set_op("/a", "later"), create_op("/a/b"), delete_op("/a/b")}));
    leader.collect(tree_view(leader.tree));
    EXPECT_EQ(tree_totals(leader.tree).retained_versions, 1);
    uint64_t view = tree_pin_state(pin)->view;
    const node *a = view_find(leader.tree, view, slice_text("/a"));
    EXPECT_EQ(text_of(version_data(view_version(a, view))), "pinned");
    tree_unpin(pin);
}

TEST(Tree, ASessionWithMoreNodesThanATransactionCanListLosesThemAll)
{
    Leader leader;
    leader.write({OP_CREATE_SESSION, i32(4000)});
    for (int i = 0; i < 200; i++)
        leader.write(create_op("/" + std::string(1000, 'n'), "", CREATE_EPHEMERAL_SEQUENTIAL));
    leader.prepare({OP_CLOSE_SESSION, ""});
    EXPECT_LE(leader.open.back().size(), Leader::LARGEST_TXN_BYTES);
    EXPECT_EQ(leader.commit(), APPLY_OK);
    EXPECT_EQ(leader.outcome.op_count, 200U);
    EXPECT_EQ(tree_totals(leader.tree).nodes, 4);
}

TEST(Tree, EveryTruncatedImageIsRefused)
{
    struct Run run(1);
    for (int step = 0; step < 40; step++) {
        run.prepare_one();
        run.leader.commit();
    }
    struct tree_pin *pin = tree_pin(run.leader.tree);
    std::string image = image_of(pin);
    tree_unpin(pin);
    for (size_t size = 0; size < image.size(); size++)
        ASSERT_EQ(load_image(image.substr(0, size)), nullptr);
}

// Every transaction keeps one child under /t, whose name is the data of /t.
TEST(Tree, ReadersOnOtherThreadsSeeWholeTransactions)
{
    constexpr int READERS = 3, WRITES = 30000;
    Leader leader;
    leader.write(multi_op({create_op("/t", "0"), create_op("/t/0")}));
    std::atomic<uint64_t> published = tree_view(leader.tree), views[READERS] = {};
    std::atomic<bool> done = false;
    std::atomic<int> torn = 0, reads = 0;

    auto is_whole = [&](uint64_t view) {
        const node *top = view_find(leader.tree, view, slice_text("/t"));
        std::string name = text_of(version_data(view_version(top, view)));
        const node *child = view_first_child(top, view);
        return child != nullptr && view_next_sibling(child, view) == nullptr &&
               view_find(leader.tree, view, bytes_of("/t/" + name)) == child;
    };
    struct tree_pin *pin = tree_pin(leader.tree);
    std::vector<std::thread> threads;
    threads.reserve(READERS);
    for (auto &own_view : views)
        threads.emplace_back([&] {
            tree_reader *reader = tree_reader_open(leader.tree);
            for (; !done || reads < READERS; reads++) {
                tree_reader_enter(reader);
                uint64_t view = published;
                torn += !is_whole(view) + !is_whole(tree_pin_state(pin)->view);
                tree_reader_leave(reader);
                own_view = view;
                std::this_thread::yield();
            }
            tree_reader_close(reader);
        });
    for (int i = 1; i <= WRITES; i++) {
        std::string name = std::to_string(i % 500), last = std::to_string((i - 1) % 500);
        leader.write(
            multi_op({delete_op("/t/" + last), create_op("/t/" + name), set_op("/t", name)}));
        published = tree_view(leader.tree);
        tree_collect(leader.tree, std::min({views[0].load(), views[1].load(), views[2].load()}));
    }
    done = true;
    for (std::thread &thread : threads)
        thread.join();
    tree_unpin(pin);
    EXPECT_EQ(torn, 0);
}

TEST(Tree, AnImageNeedsParentsFirstAndEachPathOnce)
{
    auto nodes_loaded = [](std::initializer_list<const char *> paths) {
        std::string image = i32(0) + i32(0);
        for (const char *path : paths)
            image += str(path) + str("") + i64(-1) + std::string(60, 0);
        tree *loaded = load_image(image + str("/"));
        int64_t count = loaded != nullptr ? tree_totals(loaded).nodes : -1;
        tree_destroy(loaded);
        return count;
    };
    EXPECT_EQ(nodes_loaded({"", "/a", "/b", "/a/c", "/b/c", "/a/c/d"}), 9);
    EXPECT_EQ(nodes_loaded({"", "/a/c", "/a"}), -1);
    EXPECT_EQ(nodes_loaded({"", "/a", "/a"}), -1);
    EXPECT_EQ(nodes_loaded({"", "/a", "/a", "/b", "/a/c"}), -1);
    EXPECT_EQ(nodes_loaded({"/a"}), -1);
}

TEST(Tree, FindsEveryNodeThroughGrowthAndChurn)
{
    constexpr int PATHS = 30000;
    Leader leader;
    std::mt19937 random(5);
    std::vector<bool> exists(PATHS);
    for (int step = 0; step < 4 * PATHS; step++) {
        unsigned number = random() % PATHS;
        std::string path = "/" + std::to_string(number);
        ASSERT_EQ(leader.write(exists[number] ? delete_op(path) : create_op(path)), ZK_OK);
        exists[number] = !exists[number];
        if (step % 100 == 0)
            leader.collect(tree_view(leader.tree));
    }
}

TEST(Tree, FreesManyLivesOfOnePathAroundAPinnedOne)
{
    Leader leader;
    auto churn = [&] {
        for (int life = 0; life < 5000; life++)
            ASSERT_EQ(leader.write(multi_op({delete_op("/n"), create_op("/n", "later")})), ZK_OK);
    };
    ASSERT_EQ(leader.write(create_op("/n")), ZK_OK);
    churn();
    ASSERT_EQ(leader.write(set_op("/n", "pinned")), ZK_OK);
    struct tree_pin *pin = tree_pin(leader.tree);
    uint64_t view = tree_view(leader.tree);
    churn();
    leader.collect(tree_view(leader.tree));
    const node *pinned = view_find(leader.tree, view, slice_text("/n"));
    ASSERT_NE(pinned, nullptr);
    EXPECT_EQ(text_of(version_data(view_version(pinned, view))), "pinned");
    tree_unpin(pin);
    leader.collect(tree_view(leader.tree));
    EXPECT_EQ(tree_totals(leader.tree).retained_versions, 0);
    EXPECT_EQ(leader.write(delete_op("/n")), ZK_OK);
}
