#include "tests/unit/core/images.h"

#include <gtest/gtest.h>

namespace
{

struct Counters : testing::Test {
    Leader leader{load_nodes({
        {.path = ""},
        {.path = "/v", .version = -2, .aversion = -2},
        {.path = "/inherited", .version = -1},
        {.path = "/top", .version = INT32_MAX},
        {.path = "/seq", .cversion = INT32_MAX - 2},
        {.path = "/negative", .cversion = -7},
    })};
    Op sequential = create_op("/seq/n", "", CREATE_SEQUENTIAL);

    // The leader's checksums come from its checks, and loading works them out from the nodes.
    void TearDown() override
    {
        Leader loaded(load_image(present_image(leader.tree)));
        EXPECT_EQ(tree_digest(loaded.tree), tree_digest(leader.tree));
    }

    void commit_all()
    {
        while (!leader.open.empty())
            EXPECT_EQ(leader.commit(), APPLY_OK);
    }
};

TEST_F(Counters, OfTwoPipelinedCompareAndSetsAfterMinusTwoOneFails)
{
    EXPECT_EQ(leader.prepare(set_op("/v", "a", -2)), ZK_OK);
    EXPECT_EQ(leader.prepare(set_op("/v", "b", 0)), ZK_OK);
    EXPECT_EQ(leader.prepare(set_op("/v", "c", 0)), ZK_BAD_VERSION);
    commit_all();
    EXPECT_EQ(stat_at(leader.tree, "/v").version, 1);
}

TEST_F(Counters, AMultiSkipsMinusOne)
{
    Op check{OP_CHECK, str("/v") + i32(0)};
    EXPECT_EQ(leader.write(multi_op({set_op("/v", "a"), check})), ZK_OK);
    EXPECT_EQ(stat_at(leader.tree, "/v").version, 0);
}

TEST_F(Counters, AnAclVersionSkipsMinusOne)
{
    EXPECT_EQ(leader.write({OP_SET_ACL, str("/v") + text_of(acl_open()) + i32(-2)}), ZK_OK);
    EXPECT_EQ(stat_at(leader.tree, "/v").aversion, 0);
}

TEST_F(Counters, OtherVersionsGoUpByOne)
{
    EXPECT_EQ(leader.write(multi_op({set_op("/inherited", ""), set_op("/top", "")})), ZK_OK);
    EXPECT_EQ(stat_at(leader.tree, "/inherited").version, 0);
    EXPECT_EQ(stat_at(leader.tree, "/top").version, INT32_MIN);
}

TEST_F(Counters, PipelinedSequentialCreatesStopAtTheLastNumber)
{
    for (int32_t expected : {ZK_OK, ZK_OK, ZK_BAD_ARGUMENTS, ZK_BAD_ARGUMENTS})
        EXPECT_EQ(leader.prepare(sequential), expected);
    EXPECT_EQ(leader.prepare(create_op("/seq/plain")), ZK_OK);
    EXPECT_EQ(leader.prepare(delete_op("/seq/n2147483646")), ZK_OK);
    EXPECT_EQ(leader.prepare(sequential), ZK_BAD_ARGUMENTS);
    commit_all();
    EXPECT_EQ(leader.write(sequential), ZK_BAD_ARGUMENTS);
    EXPECT_EQ(stat_at(leader.tree, "/seq").child_count, 2);
}

TEST_F(Counters, AMultiThatRunsOutOfNumbersUsesNone)
{
    EXPECT_EQ(leader.write(multi_op({sequential, sequential, sequential})), ZK_BAD_ARGUMENTS);
    EXPECT_EQ(leader.write(multi_op({sequential, sequential})), ZK_OK);
    EXPECT_EQ(stat_at(leader.tree, "/seq/n2147483645").czxid, leader.zxid);
}

TEST_F(Counters, NoSequenceNumberIsNegative)
{
    EXPECT_EQ(leader.write(create_op("/negative/n", "", CREATE_SEQUENTIAL)), ZK_BAD_ARGUMENTS);
}

} // namespace
