// A leader brings its learners up to date and broadcasts to them.
#include "tests/unit/consensus/leading.h"

namespace
{

using ZooKeeperLearner = Leading;

TEST_F(ZooKeeperLearner, GetsNothingBetweenNewLeaderAndUpToDate)
{
    Link &first = lead();
    Link &late = greet(2, Z(1, 3));
    EXPECT_EQ(late.lines(true), (Lines{"DIFF 1:3", "NEWLEADER 2:0"}));
    open_session(7);
    first.send(ACK, Z(2, 1));
    pass(TICK);
    EXPECT_EQ(late.lines(true), Lines{});
    late.send(ACK, Z(2, 0));
    EXPECT_EQ(late.lines(), (Lines{"UPTODATE", "PROPOSAL 2:1", "COMMIT 2:1"}));
}

TEST_F(ZooKeeperLearner, GetsOpenProposalsOnlyAfterUpToDate)
{
    lead();
    Request &open = open_session(7);
    Link &late = greet(2, Z(1, 2));
    late.send(ACK, Z(2, 0));
    EXPECT_EQ(late.lines(), (Lines{"DIFF 1:3", "PROPOSAL 1:3", "COMMIT 1:3", "NEWLEADER 2:0",
                                   "UPTODATE", "PROPOSAL 2:1"}));
    EXPECT_FALSE(open.error);
    late.send(ACK, Z(2, 1));
    EXPECT_EQ(open.error, ZK_OK);
}

TEST_F(ZooKeeperLearner, MayAcknowledgeTheDiffAheadOfNewLeader)
{
    start();
    win_election();
    Link &learner = greet(1, Z(1, 1));
    learner.send(ACK, Z(1, 2));
    learner.send(ACK, Z(1, 3));
    EXPECT_EQ(serving, SERVING_NOTHING);
    learner.send(ACK, Z(2, 0));
    learner.send(ACK, Z(2, 0));
    EXPECT_EQ(serving, SERVING_LEADER);
    EXPECT_FALSE(learner.closed);
    EXPECT_EQ(tree_zxid(the_tree()), Z(2, 0));
}

TEST_F(ZooKeeperLearner, IsNeverTruncatedWhereItMayHaveNoRecord)
{
    Link &first = lead();
    open_session(7);
    first.send(ACK, Z(2, 1));
    EXPECT_EQ(greet(2, Z(1, 5)).lines(), (Lines{"SNAP 2:1 of 2:1", "NEWLEADER 2:0"}));
    EXPECT_EQ(greet(2, Z(1, 5), PADDOCK).lines(),
              (Lines{"TRUNC 1:3", "PROPOSAL 2:1", "COMMIT 2:1", "NEWLEADER 2:0"}));
}

TEST_F(ZooKeeperLearner, GetsASnapLabelledAboveItsLastZxid)
{
    lead();
    EXPECT_EQ(greet(2, Z(1, 5)).lines().front(), "SNAP 2:0 of 2:0");
}

TEST_F(ZooKeeperLearner, KeepsAnOpenProposalAndServesOnlyOnceItIsCommitted)
{
    Link &first = lead();
    hold_log = true;
    open_session(7);
    Link &back = greet(2, Z(2, 1));
    back.send(ACK, Z(2, 0));
    EXPECT_EQ(back.lines(), (Lines{"DIFF 1:3", "NEWLEADER 2:0"}));
    first.send(ACK, Z(2, 1));
    EXPECT_EQ(back.lines(), Lines{"UPTODATE"});
}

TEST_F(ZooKeeperLearner, GetsEveryTransactionAndEveryCommitWithNoGap)
{
    Link &zookeeper = lead();
    Link &paddock = join(2, PADDOCK);
    open_session(7);
    open_session(8);
    paddock.send(ACK, Z(2, 2));
    EXPECT_EQ(zookeeper.lines(),
              (Lines{"PROPOSAL 2:1", "PROPOSAL 2:2", "COMMIT 2:1", "COMMIT 2:2"}));
    EXPECT_EQ(paddock.lines(), (Lines{"PROPOSAL 2:1", "PROPOSAL 2:2", "COMMIT 2:2"}));
}

TEST_F(ZooKeeperLearner, GetsATransactionForEachWriteEvenARefusedOne)
{
    Link &learner = lead();
    learner.request(SESSION, 1, OP_CREATE, "cut");
    learner.request(99, 2, OP_CREATE, create_body("/a"));
    learner.request(SESSION, 3, OP_CREATE, create_body("/a"));
    std::vector<Packet> sent = learner.packets();
    ASSERT_EQ(sent.size(), 3U);
    EXPECT_EQ(sent[0].data.substr(28), i32(OP_ERROR) + i32(ZK_MARSHALLING_ERROR));
    EXPECT_EQ(sent[1].data.substr(28), i32(OP_ERROR) + i32(ZK_SESSION_EXPIRED));
    EXPECT_EQ(sent[2].data.substr(8, 12), i32(3) + i64(Z(2, 3)));
}

TEST_F(ZooKeeperLearner, NeverGetsACreate2InsideAMulti)
{
    Link &learner = lead();
    Bytes more = Bytes(1, 0) + i32(-1);
    learner.request(SESSION, 1, OP_MULTI,
                    i32(OP_CREATE2) + more + create_body("/a") + i32(-1) + "\1" + i32(-1));
    EXPECT_EQ(learner.packets().at(0).data.substr(28, 12), i32(OP_MULTI) + i32(1) + i32(OP_CREATE));
}

TEST_F(Leading, QueuesNewLeaderAfterAllThatItsSnapShows)
{
    Link &first = lead();
    open_session(7);
    open_session(8);
    first.send(ACK, Z(2, 1));
    Link &empty = greet(2, 0);
    first.send(ACK, Z(2, 2));
    EXPECT_EQ(empty.lines(), (Lines{"SNAP 2:1 of 2:1", "NEWLEADER 2:0"}));
    empty.send(ACK, Z(2, 0));
    EXPECT_EQ(empty.lines(), (Lines{"UPTODATE", "PROPOSAL 2:2", "COMMIT 2:2"}));
}

TEST_F(Leading, SendsASnapWhereContinuityIsNotProven)
{
    history = {txn(Z(1, 1)), txn(Z(1, 2)), txn(Z(3, 1))};
    epoch = 3;
    lead();
    EXPECT_EQ(greet(2, 0, PADDOCK).lines().front(), "SNAP 3:1 of 4:0");
    EXPECT_EQ(greet(2, Z(2, 0), PADDOCK).lines().front(), "SNAP 3:1 of 4:0");
    EXPECT_EQ(greet(2, Z(3, 0), PADDOCK).lines().front(), "DIFF 3:1");
}

TEST_F(Leading, SendsADiffOfThousandsAsTheLinkDrains)
{
    history = first_epoch(50000);
    lead();
    Link &behind = accept(PEER_PORT_QUORUM);
    behind.unsent = 64 << 20;
    behind.send(FOLLOWERINFO, Z(1, 0), i64(2) + i32(0x10000) + i64(0));
    behind.send(ACKEPOCH, Z(1, 1), i32(1));
    EXPECT_EQ(behind.lines(), (Lines{"LEADERINFO 2:0", "DIFF 1:50000"}));
    behind.unsent = 0;
    turn();
    EXPECT_EQ(behind.packets().size(), 2 * 49999 + 1U);
}

TEST_F(Leading, ServesAsADiffWhatItReceivedInASync)
{
    start();
    Link &leader = approach(1, 2);
    leader.send(DIFF, Z(1, 4));
    leader.commit(Z(1, 4));
    leader.feed(packet(NEWLEADER, Z(2, 0)) + packet(UPTODATE, -1));
    leader.commit(Z(2, 1));
    leader.drop();
    win_election();
    EXPECT_EQ(greet(2, Z(1, 3)).lines(), (Lines{"DIFF 2:1", "PROPOSAL 1:4", "COMMIT 1:4",
                                                "PROPOSAL 2:1", "COMMIT 2:1", "NEWLEADER 3:0"}));
}

TEST_F(Leading, StoresEachEpochBeforeItTellsAnyone)
{
    start();
    win_election();
    hold_jobs = true;
    Link &learner = accept(PEER_PORT_QUORUM);
    learner.send(FOLLOWERINFO, Z(6, 0), i64(1) + i32(0x10000) + i64(0));
    EXPECT_EQ(learner.lines(), Lines{});
    release_disk();
    hold_jobs = true;
    learner.send(ACKEPOCH, Z(1, 3), i32(1));
    EXPECT_EQ(learner.lines(), Lines{"LEADERINFO 7:0"});
    EXPECT_EQ(disk, (Lines{"accepted 7", "current 7"}));
}

TEST_F(Leading, YieldsToALaterHistory)
{
    start();
    win_election();
    EXPECT_TRUE(greet(1, Z(1, 4)).closed);
    EXPECT_EQ(status().role, PEER_LOOKING);
    EXPECT_EQ(status().current_epoch, 1);
}

TEST_F(Leading, CountsNeitherAnObserverNorABlankMemberTowardsItsEpoch)
{
    start();
    win_election();
    EXPECT_EQ(greet(1, -1).lines(), Lines{});
    EXPECT_EQ(greet(2, Z(1, 3), ZOOKEEPER, OBSERVERINFO).lines(), Lines{});
    EXPECT_EQ(status().current_epoch, 1);
}

TEST_F(Leading, CountsItsOwnLogOnlyOnceThatIsDurable)
{
    Link &learner = lead();
    hold_log = true;
    Request &write = create("/a");
    learner.send(ACK, Z(2, 1));
    EXPECT_FALSE(write.error);
    EXPECT_FALSE(has_node("/a"));
    release_disk();
    EXPECT_EQ(write.error, ZK_OK);
}

TEST_F(Leading, StepsDownWhenItsLogStopsWriting)
{
    Link &learner = lead();
    hold_log = true;
    Request &write = create("/a");
    for (int tick = 0; tick < 5; tick++) {
        learner.send(ACK, Z(2, 1));
        pass(TICK);
    }
    EXPECT_EQ(write.error, ZK_CONNECTION_LOSS);
    EXPECT_FALSE(has_node("/a"));
}

TEST_F(Leading, StepsDownSoonAfterLosingItsQuorum)
{
    lead().drop();
    Request &write = create("/a");
    pass(250);
    EXPECT_EQ(serving, SERVING_NOTHING);
    EXPECT_EQ(write.error, ZK_CONNECTION_LOSS);
}

TEST_F(Leading, AnswersASyncOnlyAfterHearingFromAQuorum)
{
    Link &learner = lead();
    pass(TICK / 2);
    Request &sync = submit(SUBMIT_SYNC, SESSION);
    EXPECT_EQ(learner.lines(true), (Lines{"PING", "PING"}));
    learner.send(PING, 0, "");
    EXPECT_FALSE(sync.error) << "that answered a ping from before the sync";
    learner.send(PING, 0, "");
    EXPECT_EQ(sync.error, ZK_OK);
}

TEST_F(Leading, KeepsASyncInItsPlaceAmongALearnersWrites)
{
    Link &learner = lead(PADDOCK);
    learner.request(SESSION, 1, OP_CREATE, create_body("/a"));
    learner.request(SESSION, 2, OP_SYNC, str("/"));
    learner.request(SESSION, 3, OP_CREATE, create_body("/b"));
    learner.send(ACK, Z(2, 2));
    EXPECT_EQ(learner.lines(),
              (Lines{"PROPOSAL 2:1", "PROPOSAL 2:2", "COMMIT 2:1", "SYNC", "COMMIT 2:2"}));
}

TEST_F(Leading, InformsAnObserverOfCommitsOnly)
{
    Link &follower = lead();
    Link &observer = join(2, ZOOKEEPER, OBSERVERINFO);
    create("/a");
    EXPECT_EQ(observer.lines(), Lines{});
    follower.send(ACK, Z(2, 1));
    EXPECT_EQ(observer.lines(), Lines{"INFORM 2:1"});
}

TEST_F(Leading, RefusesAWriteFromWhereASessionNoLongerIs)
{
    Link &learner = lead();
    create("/a");
    learner.out.clear();
    learner.send(REVALIDATE, -1, i64(SESSION) + i32(TICK));
    learner.send(REVALIDATE, -1, i64(99) + i32(TICK));
    std::vector<Packet> verdicts = learner.packets();
    EXPECT_EQ(verdicts.at(0).data, i64(SESSION) + "\1");
    EXPECT_EQ(verdicts.at(1).data, i64(99) + Bytes(1, 0));
    EXPECT_EQ(moved, std::vector<int64_t>{SESSION});
    Request &stale = create("/b");
    learner.send(ACK, Z(2, 2));
    EXPECT_EQ(stale.error, ZK_SESSION_MOVED);
}

TEST_F(Leading, TakesTheWritesOfLocalSessions)
{
    config.prepare.local_sessions = true;
    Link &learner = lead();
    learner.request(1LL << 56 | 5, 1, OP_CREATE, create_body("/theirs"));
    learner.request(3LL << 56 | 5, 2, OP_CREATE, create_body("/claims-to-be-ours"));
    sessions_are_local = true;
    Request &local = create("/ours", 3LL << 56 | 6);
    sessions_are_local = false;
    Request &expired = create("/expired", 3LL << 56 | 7);
    learner.send(ACK, Z(2, 4));
    EXPECT_TRUE(has_node("/theirs"));
    EXPECT_FALSE(has_node("/claims-to-be-ours"));
    EXPECT_EQ(local.error, ZK_OK);
    EXPECT_EQ(expired.error, ZK_SESSION_EXPIRED);
}

TEST_F(Leading, MayServeNoClients)
{
    config.quorum.leader_serves = false;
    Link &learner = lead();
    learner.request(SESSION, 1, OP_CREATE, create_body("/a"));
    learner.send(ACK, Z(2, 1));
    EXPECT_TRUE(has_node("/a"));
    EXPECT_EQ(serving, SERVING_NOTHING);
    EXPECT_TRUE(consensus_is_broadcasting(c));
}

TEST_F(Leading, CommitsWhatIsOpenAndStepsDownBeforeItsCounterRunsOut)
{
    options.final_counter = 3;
    Link &learner = lead();
    create("/a");
    Request &last = create("/b");
    EXPECT_FALSE(consensus_has_room(c));
    Request &too_many = create("/c");
    learner.send(ACK, Z(2, 2));
    EXPECT_EQ(last.zxid, Z(2, 2));
    EXPECT_EQ(too_many.error, ZK_CONNECTION_LOSS);
    EXPECT_EQ(learner.lines().back(), "COMMIT 2:2");
    EXPECT_EQ(status().role, PEER_LOOKING);
}

TEST_F(Leading, DropsALearnerThatFallsTooFarBehind)
{
    options.backlog_bytes = 500;
    Link &quick = lead();
    Link &stuck = join(2);
    stuck.unsent = 64 << 20;
    for (int counter = 1; counter <= 20; counter++) {
        open_session(counter);
        quick.send(ACK, Z(2, counter));
    }
    EXPECT_TRUE(stuck.closed);
    EXPECT_EQ(answered.size(), 20U);
}

TEST_F(Leading, StepsDownWhenItsOwnLogFallsTooFarBehind)
{
    options.backlog_bytes = 500;
    Link &first = lead();
    Link &second = join(2);
    hold_log = true;
    int counter = 0;
    while (status().role == PEER_LEADING && ++counter <= 20) {
        open_session(counter);
        for (Link *follower : {&first, &second}) {
            if (!follower->closed)
                follower->send(ACK, Z(2, counter));
        }
    }
    EXPECT_GT(counter, 5);
    EXPECT_EQ(status().role, PEER_LOOKING);
}

TEST_F(Leading, DropsOnlyTheLinkThatSendsBadBytes)
{
    Link &good = lead();
    const Bytes greetings[] = {
        "GET / HTTP/1.1\r\n\r\n",
        i32(FOLLOWERINFO) + i64(0) + i32(INT32_MAX),
        i32(FOLLOWERINFO) + i64(0) + i32(-2),
        packet(ACK, Z(2, 0)),
        packet(FOLLOWERINFO, 0, "short"),
        packet(FOLLOWERINFO, 0, i64(9) + i32(0x10000) + i64(0)),
        packet(FOLLOWERINFO, 0, i64(3) + i32(0x10000) + i64(0)),
    };
    for (const Bytes &bytes : greetings) {
        Link &bad = accept(PEER_PORT_QUORUM);
        bad.feed(bytes);
        EXPECT_TRUE(bad.closed) << bytes;
    }
    const Bytes later[] = {packet(ACK, Z(2, 9)),         packet(PING, 0, "odd"),
                           packet(REQUEST, -1, "short"), packet(NEWLEADER, 0),
                           packet(TRANSFER, -1, i64(2)), i32(REQUEST) + i64(-1) + i32(1 << 30)};
    for (const Bytes &bytes : later) {
        Link &bad = join(2);
        bad.feed(bytes);
        EXPECT_TRUE(bad.closed) << bytes;
    }
    for (int idle = 0; idle < 2000; idle++)
        ASSERT_NE(accept(PEER_PORT_QUORUM).id, link_id(LINK_NONE));
    Request &write = create("/a");
    good.send(ACK, Z(2, 1));
    EXPECT_EQ(write.error, ZK_OK);
}

} // namespace
