// A leader applies what it prepared without checking it again, so here a follower checks each step,
// on the nodes and writes that have rules of their own.
#include "tests/unit/core/images.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

extern "C" {
#include "core/txn/txn.h"
}

namespace
{

tree *odd_tree()
{
    return load_nodes({
        {.path = ""},
        {.path = "/a", .version = -2, .cversion = INT32_MAX - 3, .aversion = -2},
        {.path = "/b", .cversion = -3},
        {.path = "/zookeeper"},
        {.path = "/zookeeper/config"},
    });
}

struct Prepared : testing::TestWithParam<bool> {
    std::mt19937 random;

    template <typename T> T any_of(std::initializer_list<T> choices)
    {
        return choices.begin()[random() % choices.size()];
    }

    std::string any_path()
    {
        return any_of({"/", "/a", "/b", "/a/a", "/a/b", "/b/a", "/a/a/a", "/zookeeper",
                       "/zookeeper/config", "/zookeeper/quota/a",
                       "/zookeeper/quota/a/zookeeper_limits", "/zookeeper/quota/a/zookeeper_stats",
                       "/zookeeper/quota/a/zookeeper_stats/a"});
    }

    Op any_part()
    {
        std::string path = any_path(), acl = text_of(acl_open());
        std::string data = any_of<std::string>(
            {i32(-1), str(""), str("count=3"), str(std::string(257, (char)random()))});
        switch (random() % 8) {
        case 0:
            return {OP_SET_DATA, str(path) + data + i32(any_of({-1, -1, 0}))};
        case 1:
        case 2:
            return delete_op(path);
        case 3:
            return {OP_CREATE_TTL, str(path) + data + acl + i32(CREATE_TTL) + i64(1)};
        case 4:
            return {OP_CREATE_CONTAINER, str(path) + data + acl + i32(CREATE_CONTAINER)};
        default:
            return {OP_CREATE, str(path) + data + acl +
                                   i32(any_of({CREATE_PERSISTENT, CREATE_PERSISTENT,
                                               CREATE_EPHEMERAL, CREATE_EPHEMERAL_SEQUENTIAL}))};
        }
    }

    int32_t prepare_reconfig_on(Leader &leader)
    {
        write_request request{1, 0, OP_RECONFIG, SLICE_NULL, SLICE_NULL};
        prepare_context context{++leader.zxid, 1000};
        buffer txn{};
        int32_t error =
            prepare_reconfig(leader.preparer, &request, &context, slice_text("members"), &txn);
        leader.open.push_back(take_text(&txn));
        return error;
    }

    int32_t prepare_any(Leader &leader)
    {
        int64_t session = any_of({1, 2});
        leader.previews = random() % 2 == 0;
        switch (random() % 12) {
        case 0:
            return leader.prepare({OP_CLOSE_SESSION, ""}, session);
        case 1:
            return leader.prepare({OP_DELETE_CONTAINER, str(any_path())}, 0);
        case 2:
            return leader.prepare({OP_SET_ACL, str(any_path()) + text_of(acl_open()) + i32(-1)});
        case 3:
            return prepare_reconfig_on(leader);
        case 4:
        case 5:
        case 6:
            return leader.prepare(multi_op({any_part(), any_part(), any_part()}), session);
        default:
            return leader.prepare(any_part(), session);
        }
    }
};

TEST_P(Prepared, AFollowerAgreesWithEveryKindOfWrite)
{
    // A leader that serves no clients asks for no outcome, and its tree frees nodes at once.
    bool serves = GetParam();
    std::set<int32_t> succeeded;
    for (unsigned seed = 0; seed < 20; seed++) {
        SCOPED_TRACE(seed);
        random.seed(seed);
        Leader leader(odd_tree()), follower(odd_tree());
        for (int step = 0; step < 1500 || !leader.open.empty(); step++) {
            if (step < 1500 && (leader.open.empty() || random() % 100 < 51)) {
                if (prepare_any(leader) == ZK_OK)
                    succeeded.insert(
                        load_i32(bytes_of(leader.open.back()).data + TXN_HEADER_BYTES - 4));
                continue;
            }
            slice txn = bytes_of(leader.open.front());
            ASSERT_EQ(preparer_apply(leader.preparer, txn, serves ? &leader.outcome : nullptr),
                      APPLY_OK);
            ASSERT_EQ(tree_apply(follower.tree, txn, APPLY_EXACT, nullptr), APPLY_OK);
            leader.open.pop_front();
            leader.collect(tree_view(leader.tree));
        }
        ASSERT_EQ(present_image(leader.tree), present_image(follower.tree));
    }
    EXPECT_EQ(succeeded, (std::set<int32_t>{OP_CREATE, OP_CREATE_TTL, OP_CREATE_CONTAINER,
                                            OP_DELETE, OP_DELETE_CONTAINER, OP_SET_DATA, OP_SET_ACL,
                                            OP_MULTI, OP_RECONFIG, OP_CLOSE_SESSION}));
}

INSTANTIATE_TEST_SUITE_P(Serving, Prepared, testing::Bool());

} // namespace
