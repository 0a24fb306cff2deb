#include "tests/unit/core/images.h"

#include <gtest/gtest.h>

extern "C" {
#include "core/tree/fuzzy.h"
}

namespace
{

struct Fuzzy : testing::Test {
    tree *torn = load_nodes({
        {.path = "", .pzxid = 1, .cversion = 1},
        {.path = "/p", .czxid = 1, .pzxid = 4, .cversion = 3},
        {.path = "/p/again", .czxid = 9, .pzxid = 9},
        {.path = "/p/owned", .czxid = 3, .pzxid = 3, .owner = 77},
        {.path = "/p/secret", .czxid = 4, .pzxid = 4, .acl_key = 5},
    });

    ~Fuzzy() override
    {
        tree_destroy(torn);
    }
};

TEST_F(Fuzzy, AnOwnerThatIsNotListedGetsASessionThatCanExpire)
{
    EXPECT_EQ(tree_totals(torn).sessions, 0);
    fuzzy_repair(torn);
    EXPECT_EQ(tree_totals(torn).sessions, 1);
    EXPECT_GT(session_timeout_ms(view_find_session(torn, tree_view(torn), 77), tree_view(torn)), 0);
    EXPECT_EQ(stat_at(torn, "/p/owned").ephemeral_owner, 77);
}

TEST_F(Fuzzy, AParentCountsAChildThatWasMadeAgainOnce)
{
    EXPECT_EQ(fuzzy_latest_zxid(torn), 9);
    for (int repairs = 0; repairs < 2; repairs++) {
        fuzzy_repair(torn);
        EXPECT_EQ(stat_at(torn, "/p").pzxid, 9);
        EXPECT_EQ(stat_at(torn, "/p").cversion, 5); // four creations and a deletion
    }
}

TEST_F(Fuzzy, ANodeWhoseAclIsMissingStaysClosedAndIsNamed)
{
    fuzzy_repair(torn);
    std::string named;
    fuzzy_each_closed_node(
        torn, [](void *all, slice path) { *(std::string *)all += text_of(path); }, &named);
    EXPECT_EQ(named, "/p/secret");
}

} // namespace
