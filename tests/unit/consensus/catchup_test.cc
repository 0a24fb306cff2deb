// A learner that is far behind must get there in the end, whatever the writers do.
#include "tests/unit/consensus/leading.h"

namespace
{

struct CatchingUp : Leading {
    Link *follower = nullptr;

    // Lets time pass, with the first follower answering.
    void live_for(int64_t ms)
    {
        for (int64_t left = ms; left > 0; left -= TICK / 2) {
            follower->send(PING, 0, "");
            pass(std::min<int64_t>(left, TICK / 2));
        }
    }

    // Proposes a write of 1 kB, which the first follower acknowledges.
    Request &write()
    {
        Request &request =
            submit(SUBMIT_WRITE, SESSION, OP_SET_DATA, str("/") + str(Bytes(1000, 'x')) + i32(-1));
        follower->send(ACK, status().last_logged_zxid);
        return request;
    }
};

TEST_F(CatchingUp, ASnapshotMayTakeAnyTimeWhileItMoves)
{
    follower = &lead();
    Link &slow = greet(2, 0);
    slow.unsent = 1;
    for (int i = 0; i < 10; i++) {
        slow.sent += 1000;
        live_for(9 * TICK);
    }
    EXPECT_FALSE(slow.closed);
    live_for(2 * TICK);
    EXPECT_TRUE(slow.closed);
}

TEST_F(CatchingUp, SoMayOneThatTheQuorumWaitsFor)
{
    start();
    win_election();
    Link &slow = greet(1, 0);
    slow.unsent = 1;
    for (int i = 0; i < 10; i++) {
        slow.sent += 1000;
        turn();
        pass(9 * TICK);
    }
    slow.unsent = 0;
    slow.send(ACK, Z(2, 0));
    EXPECT_EQ(serving, SERVING_LEADER);
}

TEST(CatchingUpInFive, SoMayOneThatAFastFollowerWaitsFor)
{
    Rig rig(3, members(5));
    rig.history = first_epoch(3);
    rig.start();
    rig.win_election();
    Link *links[] = {&rig.knock(1), &rig.knock(2)};
    for (Link *link : links)
        link->out.clear();
    links[0]->send(ACKEPOCH, 0, i32(1));
    links[1]->send(ACKEPOCH, Z(1, 3), i32(1));
    links[0]->unsent = 1;
    for (int tick = 0; tick < 110; tick++) {
        if (links[1]->closed)
            links[1] = &rig.greet(2, Z(1, 3), PADDOCK);
        links[1]->send(ACK, Z(2, 0));
        links[0]->sent += 1000;
        rig.pass(TICK / 2);
    }
    links[0]->send(ACK, Z(2, 0));
    EXPECT_EQ(rig.serving, SERVING_LEADER);
}

TEST_F(CatchingUp, StoringASnapshotIsGivenTimeByItsSize)
{
    follower = &lead();
    Link &slow = greet(2, 0);
    slow.sent = 100 << 20;
    live_for(30 * TICK);
    EXPECT_FALSE(slow.closed);
    live_for(10 * TICK);
    EXPECT_TRUE(slow.closed);
}

struct ShortJournal : CatchingUp {
    ShortJournal()
    {
        history = first_epoch(200);
        history.push_back(txn(Z(2, 1)));
        history.push_back(txn(Z(2, 2)));
        forgotten_txns = 200;
        epoch = 2;
    }
};

TEST_F(ShortJournal, ADiffComesFromTheLog)
{
    lead();
    Lines lines = greet(2, Z(1, 2), PADDOCK).lines();
    ASSERT_EQ(lines.size(), 203U);
    EXPECT_EQ(lines[0], "DIFF 2:2");
    for (int counter = 3; counter <= 200; counter++)
        EXPECT_EQ(lines[counter - 2], "PROPOSAL 1:" + std::to_string(counter));
    EXPECT_EQ(Lines(lines.end() - 4, lines.end()),
              (Lines{"PROPOSAL 2:1", "PROPOSAL 2:2", "COMMIT 2:2", "NEWLEADER 3:0"}));
    EXPECT_EQ(status().counters.log_reads, 1);
}

TEST_F(ShortJournal, SoDoesATrunc)
{
    lead();
    EXPECT_EQ(greet(2, Z(1, 201), PADDOCK).lines().at(0), "TRUNC 1:200");
}

TEST_F(ShortJournal, WritesGoOnWhileTheLogIsRead)
{
    options.cache_bytes = 200;
    follower = &lead(PADDOCK);
    hold_log_reads = true;
    Link &behind = greet(2, Z(1, 199), PADDOCK);
    for (int i = 0; i < 3; i++)
        EXPECT_TRUE(write().error);
    EXPECT_EQ(behind.lines(), Lines{});
    hold_log_reads = false;
    turn();
    EXPECT_EQ(behind.lines().at(0), "DIFF 3:3");
}

TEST_F(ShortJournal, ASnapshotIsSentIfTheLogFallsShort)
{
    files_reach_back = false;
    lead();
    EXPECT_EQ(greet(2, Z(1, 2), PADDOCK).lines().at(0), "SNAP 2:2 of 3:0");
}

TEST_F(CatchingUp, WritersAreSlowedUntilTheLearnerIsThere)
{
    options.backlog_bytes = 640'000;
    follower = &lead(PADDOCK);
    Link &behind = greet(2, 0, PADDOCK);
    behind.sent = 1000;
    for (int i = 0; i < 500; i++)
        write();
    size_t unslowed = answered.size();
    EXPECT_NEAR(unslowed, 150, 10) << "a quarter of the backlog";
    live_for(TICK);
    size_t slowed = answered.size();
    EXPECT_NEAR(slowed - unslowed, 15, 5) << "a 32nd of the room that is left";

    behind.send(ACK, Z(2, 0));
    behind.send(ACK, Z(2, 16));
    EXPECT_NEAR(answered.size() - slowed, 8, 2) << "half of what the learner takes";
    behind.send(ACK, Z(2, 500));
    EXPECT_EQ(answered.size(), 500U);
    EXPECT_FALSE(behind.closed);
    EXPECT_EQ(status().counters.slowdowns, 1);
}

TEST_F(CatchingUp, ALongSnapshotLeavesRoomHoweverMuchIsWritten)
{
    options.backlog_bytes = 640'000;
    follower = &lead(PADDOCK);
    create("/a");
    submit(SUBMIT_WRITE, SESSION, OP_SET_DATA, str("/a") + str(Bytes(300'000, 'x')) + i32(-1));
    follower->send(ACK, status().last_logged_zxid);
    Link &behind = greet(2, 0, PADDOCK);
    behind.unsent = 1;
    for (int i = 0; i < 1000; i++)
        write();
    for (int second = 0; second < 300; second++) {
        behind.sent += 1000;
        live_for(TICK);
        follower->out.clear();
    }
    EXPECT_FALSE(behind.closed);
    EXPECT_GT(answered.size(), 200U);
}

TEST_F(CatchingUp, AnObserverSlowsNobody)
{
    options.backlog_bytes = 640'000;
    follower = &lead(PADDOCK);
    greet(2, 0, PADDOCK, OBSERVERINFO);
    for (int i = 0; i < 500; i++)
        write();
    EXPECT_EQ(answered.size(), 500U);
}

} // namespace
