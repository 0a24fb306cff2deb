// An ensemble of one.
#include "tests/unit/consensus/leading.h"

namespace
{

struct Standalone : testing::Test, Rig {
    Standalone() : Rig(0)
    {
    }
};

TEST_F(Standalone, ContinuesItsZxidsAndStoresNoEpoch)
{
    history = {txn(Z(5, 0xfffffffe))};
    start();
    EXPECT_EQ(serving, SERVING_STANDALONE);
    open_session(7);
    open_session(8);
    EXPECT_EQ(disk, (Lines{"append 5:4294967295", "append 6:1"}));
    EXPECT_EQ(submit(SUBMIT_SYNC, 7).error, ZK_OK);
    EXPECT_EQ(transfer(1).error, ZK_UNIMPLEMENTED);
}

TEST_F(Standalone, AnswersInOrderAndOnlyWhatIsDurable)
{
    options.open_txns = 3;
    start();
    hold_log = true;
    std::vector<const Request *> sent = {&open_session(7), &submit(SUBMIT_RESUME, 8),
                                         &submit(SUBMIT_WRITE, 7, OP_CREATE, create_body("/a"))};
    EXPECT_TRUE(answered.empty());
    EXPECT_FALSE(consensus_has_room(c));
    release_disk();
    EXPECT_EQ(answered, sent);
    EXPECT_EQ(sent[1]->error, ZK_SESSION_EXPIRED);
    EXPECT_TRUE(consensus_has_room(c));
}

TEST_F(Standalone, AnswersALargeBatchInSlicesWithoutBeingWoken)
{
    start();
    open_session(7);
    answered.clear();
    hold_log = true;
    std::vector<const Request *> sent;
    while (sent.size() < 1000)
        sent.push_back(&submit(SUBMIT_WRITE, 7, OP_CREATE, create_body("/a")));
    consensus_log_durable(c, durable = appended);
    consensus_flush(c);
    EXPECT_GT(answered.size(), 0U);
    EXPECT_LT(answered.size(), sent.size());
    turn();
    EXPECT_EQ(answered, sent);
}

TEST_F(Standalone, ExpiresManySessionsABatchAtATime)
{
    history = first_epoch(10000);
    start();
    pass(500 * TICK);
    session_touch alive{Z(1, 5), 1000 * TICK};
    consensus_touch(c, &alive, 1);
    hold_log = true;
    pass(502 * TICK);
    EXPECT_GT(disk.size(), 0U);
    EXPECT_LT(disk.size(), 1000U);
    release_disk();
    EXPECT_EQ(sessions(), 1);
}

TEST_F(Standalone, ReapsAContainerThatHasBeenEmptied)
{
    start();
    open_session(7, 1000 * TICK);
    submit(SUBMIT_WRITE, 7, OP_CREATE_CONTAINER, create_body("/c", CREATE_CONTAINER));
    submit(SUBMIT_WRITE, 7, OP_CREATE, create_body("/c/x"));
    submit(SUBMIT_WRITE, 7, OP_DELETE, str("/c/x") + i32(-1));
    pass(config.containers.check_interval_ms - 1);
    EXPECT_TRUE(has_node("/c"));
    pass(1);
    EXPECT_FALSE(has_node("/c"));
}

} // namespace
