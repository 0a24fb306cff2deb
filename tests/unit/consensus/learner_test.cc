// A follower or an observer, from its promise to its leader's loss.
#include "tests/unit/consensus/following.h"

namespace
{

Bytes create_txn(int64_t zxid, const Bytes &path, int32_t parent_cversion,
                 const Bytes &trailer = "")
{
    Bytes body = str(path) + str("") + text_of(acl_open()) + Bytes(1, 0) + i32(parent_cversion);
    return txn(zxid, OP_CREATE, body + trailer);
}

TEST_F(Following, StoresItsPromiseBeforeGivingIt)
{
    start();
    hold_jobs = true;
    Link &leader = approach(1, 2);
    EXPECT_EQ(disk, Lines{"accepted 2"});
    EXPECT_EQ(leader.lines(), Lines{});
    release_disk();
    EXPECT_EQ(leader.out, packet(ACKEPOCH, Z(1, 2), i32(1)));
}

TEST_F(Following, PromisesAnEpochOnceAndNeverAnEarlierOne)
{
    promise().drop();
    Link &again = approach(2, 2);
    EXPECT_EQ(again.out, packet(ACKEPOCH, Z(1, 2), i32(-1)));
    again.drop();
    EXPECT_TRUE(approach(1, 1).closed);
}

TEST_F(Following, ReportsOnlyWhatIsLogged)
{
    Link &leader = promise();
    leader.send(DIFF, Z(1, 9));
    leader.commit(Z(1, 3));
    leader.drop();
    EXPECT_EQ(next_claim(), "ACKEPOCH 1:3");
}

TEST_F(Following, VotesAndSyncsFromTheEndOfItsLog)
{
    Link &leader = serve();
    leader.propose(Z(2, 1));
    election_link(2).out.clear();
    leader.drop();
    EXPECT_EQ(tree_zxid(the_tree()), Z(1, 2));
    EXPECT_EQ(election_link(2).votes(), Lines{"LOOKING 3 2:1"});
    EXPECT_EQ(next_claim(), "ACKEPOCH 2:1");
}

TEST_F(Following, DrainsItsLogBeforeVoting)
{
    Link &leader = serve();
    hold_log = true;
    leader.propose(Z(2, 1));
    election_link(2).out.clear();
    leader.drop();
    pass(TICK);
    EXPECT_EQ(election_link(2).votes(), Lines{});
    release_disk();
    EXPECT_EQ(election_link(2).votes(), Lines{"LOOKING 3 2:1"});
}

TEST_F(Following, KeepsItsOldStateAfterABrokenSnap)
{
    Link &leader = promise();
    Bytes image = image_of({txn(Z(1, 9))});
    leader.feed(packet(SNAP, Z(1, 9)) + image.substr(0, image.size() / 2));
    leader.drop();
    EXPECT_EQ(disk, Lines{"load"});
    EXPECT_EQ(sessions(), 2);
    EXPECT_EQ(next_claim(), "ACKEPOCH 1:2");
}

TEST_F(Following, ReplaysOverAFuzzySnapAndStoresOnlyTheExactResult)
{
    std::vector<Bytes> txns = {create_txn(Z(1, 5), "/a", 1), create_txn(Z(1, 6), "/b", 2),
                               txn(Z(1, 7), OP_DELETE, str("/a")), txn(Z(1, 8))};
    Bytes stream = packet(SNAP, Z(1, 5)) + image_of({txns[0], txns[1], txns[2]});
    for (int i = 0; i < 4; i++)
        stream += packet(PROPOSAL, Z(1, 5 + i), txns[i]) + packet(COMMIT, Z(1, 5 + i));
    stream +=
        packet(PROPOSAL, Z(2, 1), txn(Z(2, 1))) + packet(NEWLEADER, Z(2, 0)) + packet(UPTODATE, -1);

    Link &leader = promise();
    for (char byte : stream)
        leader.feed(Bytes(1, byte));
    EXPECT_EQ(disk, (Lines{"load", "set aside and install 1:8", "append 2:1", "current 2"}));
    EXPECT_EQ(leader.lines(), (Lines{"ACK 2:0", "ACK 2:1", "ACK 2:0"}));
    EXPECT_EQ(sessions(), 1);

    Rig replayed(0);
    replayed.history = txns;
    replayed.start();
    EXPECT_EQ(tree_digest(the_tree()), tree_digest(replayed.the_tree()));
}

TEST_F(Following, LogsTheDiffBeforeAcknowledgingNewLeader)
{
    Link &leader = promise();
    leader.feed(packet(DIFF, Z(1, 3)) + packet(PROPOSAL, Z(1, 3), txn(Z(1, 3))) +
                packet(COMMIT, Z(1, 3)) + packet(NEWLEADER, Z(2, 0)));
    EXPECT_EQ(disk, (Lines{"append 1:3", "current 2"}));
    EXPECT_EQ(leader.lines(), Lines{"ACK 2:0"});
}

TEST_F(Following, SyncsTheDiffBeforeAcknowledgingNewLeader)
{
    Link &leader = promise();
    hold_log = true;
    leader.send(DIFF, Z(1, 3));
    leader.commit(Z(1, 3));
    leader.send(NEWLEADER, Z(2, 0));
    EXPECT_EQ(leader.lines(), Lines{});
    release_disk();
    EXPECT_EQ(leader.lines(), Lines{"ACK 2:0"});
}

TEST_F(Following, MakesItsHistoryDurableAndThenItsCurrentEpoch)
{
    Link &leader = promise();
    hold_log = hold_jobs = true;
    leader.send(DIFF, Z(1, 3));
    leader.commit(Z(1, 3));
    leader.send(NEWLEADER, Z(2, 0));
    EXPECT_EQ(disk, Lines{"append 1:3"});
    hold_log = false;
    turn();
    EXPECT_EQ(disk.back(), "current 2");
    EXPECT_EQ(leader.lines(), Lines{});
}

TEST_F(Following, SendsNothingAheadOfTheAckOfNewLeader)
{
    Link &leader = promise();
    leader.send(DIFF, Z(1, 2));
    leader.propose(Z(2, 1));
    leader.send(PING, Z(2, 1));
    leader.propose(Z(2, 2));
    leader.send(NEWLEADER, Z(2, 0));
    EXPECT_EQ(leader.lines(true), (Lines{"ACK 2:0", "ACK 2:1", "ACK 2:2"}));
}

TEST_F(Following, KeepsOneQueueOfProposalsAcrossNewLeaderAndUpToDate)
{
    Link &leader = promise();
    leader.send(DIFF, Z(1, 2));
    leader.propose(Z(2, 1));
    leader.propose(Z(2, 2));
    leader.send(NEWLEADER, Z(2, 0));
    leader.send(COMMIT, Z(2, 1));
    EXPECT_EQ(tree_zxid(the_tree()), Z(1, 2));
    EXPECT_EQ(serving, SERVING_NOTHING);
    leader.send(UPTODATE, -1);
    EXPECT_EQ(tree_zxid(the_tree()), Z(2, 1));
    leader.send(COMMIT, Z(2, 2));
    EXPECT_EQ(tree_zxid(the_tree()), Z(2, 2));
}

TEST_F(Following, RejectsAGapAndAsksThatLeaderForASnap)
{
    Link &leader = serve();
    leader.propose(Z(2, 1));
    leader.propose(Z(2, 3));
    EXPECT_TRUE(leader.closed);
    EXPECT_EQ(disk, Lines{"append 2:1"});
    EXPECT_EQ(approach(1, 2).out, packet(ACKEPOCH, 0, i32(-1)));
}

TEST_F(Following, NeverAcknowledgesOrVotesWithAWriteThatDidNotComplete)
{
    Link &leader = serve();
    hold_log = true;
    leader.commit(Z(2, 1));
    election_link(2).out.clear();
    pass(20 * TICK);
    EXPECT_EQ(leader.lines(), Lines{});
    EXPECT_EQ(election_link(2).votes(), Lines{});
    EXPECT_EQ(serving, SERVING_NOTHING);
}

TEST_F(Following, AcknowledgesEachProposalToZooKeeperAndABatchToPaddock)
{
    for (Kind kind : {ZOOKEEPER, PADDOCK}) {
        Rig rig;
        rig.start();
        Link &leader = rig.follow(1, 2, kind);
        rig.hold_log = true;
        leader.propose(Z(2, 1));
        leader.propose(Z(2, 2));
        rig.release_disk();
        EXPECT_EQ(leader.lines(),
                  (kind == PADDOCK ? Lines{"ACK 2:2"} : Lines{"ACK 2:1", "ACK 2:2"}));
    }
}

TEST_F(Following, NeverLogsARepeatedZxid)
{
    Link &leader = serve();
    leader.propose(Z(2, 1));
    leader.send(PROPOSAL, Z(2, 1), txn(Z(2, 1), OP_ERROR, i32(ZK_MARSHALLING_ERROR)));
    EXPECT_EQ(disk, Lines{"append 2:1"});
    EXPECT_FALSE(leader.closed);
}

TEST_F(Following, TruncatesWithoutAReloadWhatItNeverApplied)
{
    Link &first = serve();
    first.commit(Z(2, 1));
    first.propose(Z(2, 2));
    first.drop();
    approach(2, 3).feed(packet(TRUNC, Z(2, 1)) + packet(NEWLEADER, Z(3, 0)) + packet(UPTODATE, -1));
    EXPECT_EQ(disk, (Lines{"append 2:1", "append 2:2", "accepted 3", "truncate 2:1", "current 3"}));
    EXPECT_EQ(sessions(), 3);
}

TEST_F(Following, ReloadsItsTreeWhenTruncatedBelowIt)
{
    promise().feed(packet(TRUNC, Z(1, 1)) + packet(NEWLEADER, Z(2, 0)) + packet(UPTODATE, -1));
    EXPECT_EQ(disk, (Lines{"reload 1:1", "current 2"}));
    EXPECT_EQ(sessions(), 1);
}

TEST_F(Following, StartsFromNothingWhenItsFilesDoNotReachTheCut)
{
    files_reach_back = false;
    promise().send(TRUNC, Z(1, 1));
    Link &other = approach(2, 3);
    EXPECT_EQ(other.lines(), Lines{"ACKEPOCH 1:2"}) << "only that leader may be told less";
    other.drop();
    Link &leader = approach(1, 4);
    EXPECT_EQ(leader.lines(), Lines{"ACKEPOCH 0:0"});
    leader.send(DIFF, Z(1, 1));
    leader.commit(Z(1, 1));
    leader.feed(packet(NEWLEADER, Z(4, 0)) + packet(UPTODATE, -1));
    EXPECT_EQ(disk.at(disk.size() - 2), "set aside and install 1:1");
    EXPECT_EQ(sessions(), 1);
}

TEST_F(Following, TellsItsOwnTransactionFromAnotherUnderTheSameXid)
{
    Link &leader = serve();
    Request &write = submit(SUBMIT_WRITE, 7, OP_CREATE, create_body("/a"));
    Request &sync = submit(SUBMIT_SYNC, 7);
    int32_t cxid = load_i32(slice_in(leader.packets().at(0).data).data + 8);
    leader.send(INFORM, Z(2, 1), txn(Z(2, 1), OP_ERROR, i32(ZK_SESSION_MOVED), 7, 1));
    EXPECT_FALSE(write.error);
    leader.send(INFORM, Z(2, 2), txn(Z(2, 2), OP_ERROR, i32(ZK_NODE_EXISTS), 7, cxid));
    EXPECT_EQ(write.error, ZK_NODE_EXISTS);
    EXPECT_FALSE(sync.error);
    leader.send(SYNC, 0);
    EXPECT_EQ(sync.error, ZK_OK);
}

TEST_F(Following, ResumesASessionOnlyBehindItsEarlierWrites)
{
    Link &leader = serve();
    Request &live = submit(SUBMIT_RESUME, 7);
    Request &dead = submit(SUBMIT_RESUME, 8);
    EXPECT_EQ(leader.lines(), (Lines{"REVALIDATE", "REQUEST", "REVALIDATE", "REQUEST"}));
    leader.send(REVALIDATE, -1, i64(7) + "\1");
    leader.send(REVALIDATE, -1, i64(8) + Bytes(1, 0));
    EXPECT_TRUE(answered.empty());
    leader.feed(packet(SYNC, 0) + packet(SYNC, 0));
    EXPECT_EQ(live.error, ZK_OK);
    EXPECT_EQ(dead.error, ZK_SESSION_EXPIRED);
}

TEST_F(Following, NamesEachActiveSessionOnceInItsNextPing)
{
    Link &leader = serve();
    session_touch touches[] = {{7, 4000}, {8, -1}, {7, 4000}};
    consensus_touch(c, touches, 3);
    leader.feed(packet(PING, 5) + packet(PING, 6));
    EXPECT_EQ(leader.out, packet(PING, 5, i64(7) + i32(4000)) + packet(PING, 6, ""));
}

TEST_F(Following, LeavesASilentLeaderAndFailsWhatWasForwarded)
{
    Link &leader = serve();
    Request &write = open_session(7);
    pass(5 * TICK - 1);
    EXPECT_FALSE(leader.closed);
    pass(1);
    EXPECT_TRUE(leader.closed);
    EXPECT_EQ(write.error, ZK_CONNECTION_LOSS);
}

TEST_F(Following, PassesATransferOnlyToAPaddock)
{
    Link &zookeeper = serve();
    EXPECT_EQ(transfer(3).error, ZK_UNIMPLEMENTED);
    zookeeper.drop();
    Link &paddock = follow(2, 3, PADDOCK);
    Request &request = transfer(3);
    EXPECT_EQ(paddock.out, packet(TRANSFER, -1, i64(3)));
    paddock.feed(packet(TRANSFER, -1, i32(ZK_OK)) + packet(HANDOVER, -1, i64(3)));
    EXPECT_EQ(request.error, ZK_OK);
    EXPECT_EQ(status().role, PEER_LEADING);
}

TEST_F(Following, StopsWhenItsDigestIsNotAPaddockLeaders)
{
    serve(PADDOCK).send(INFORM, Z(2, 1), create_txn(Z(2, 1), "/a", 1, i32(2) + i64(1)));
    EXPECT_EQ(serving, SERVING_NOTHING);
    EXPECT_NE(stopped.value_or("").find("diverged: transaction 0x200000001"), Bytes::npos);
}

TEST_F(Following, ComparesAPaddockLeadersDigestWhateverThePaths)
{
    serve(PADDOCK).send(INFORM, Z(2, 1), create_txn(Z(2, 1), "/é", 1, i32(2) + i64(1)));
    EXPECT_NE(stopped.value_or("").find("diverged: transaction 0x200000001"), Bytes::npos);
}

TEST_F(Following, GoesOnPastADigestThatMayDifferHarmlessly)
{
    Link &zookeeper = serve();
    zookeeper.send(INFORM, Z(2, 1), create_txn(Z(2, 1), "/a", 1, i32(2) + i64(1)));
    zookeeper.send(INFORM, Z(2, 2), create_txn(Z(2, 2), "/é", 2, i32(2) + i64(1)));
    EXPECT_FALSE(stopped);
    EXPECT_TRUE(has_node("/é"));
    EXPECT_EQ(status().counters.digest_mismatches, 1);
}

TEST_F(Following, StopsOnATransactionThatDoesNotFitItsTree)
{
    serve().send(INFORM, Z(2, 1), txn(Z(2, 1), OP_SET_DATA, str("/missing") + str("") + i32(1)));
    EXPECT_NE(stopped.value_or("").find("does not fit"), Bytes::npos);
}

TEST_F(Following, LeavesALeaderThatSendsBadBytes)
{
    start();
    const Bytes faults[] = {packet(PROPOSAL, Z(2, 1), "junk"),
                            packet(COMMIT, Z(2, 5)),
                            packet(SYNC, 0),
                            packet(SNAP, 0),
                            i32(PROPOSAL) + i64(0) + i32(-7),
                            "\xff\xff\xff\xff"};
    for (const Bytes &bytes : faults) {
        Link &leader = follow(1, 2);
        leader.feed(bytes);
        EXPECT_TRUE(leader.closed) << bytes;
        EXPECT_EQ(disk, Lines{});
    }
    Link &leader = follow(1, 2);
    leader.send(0x6000, 0, "from a later version");
    EXPECT_FALSE(leader.closed);
}

TEST(DamagedStream, FromTheLeaderNeverCrashesALearner)
{
    Bytes reconfig = str("/zookeeper/config") + str(members(4) + "version=200000002") + i32(-1);
    const Bytes whole =
        packet(SNAP, Z(1, 5)) + image_of({create_txn(Z(1, 4), "/a", 1), txn(Z(1, 5))}) +
        packet(PROPOSAL, Z(1, 6), create_txn(Z(1, 6), "/b", 2)) + packet(COMMIT, Z(1, 6)) +
        packet(NEWLEADER, Z(2, 0), members(3)) + packet(UPTODATE, -1) + packet(PING, 0) +
        packet(INFORM, Z(2, 1), txn(Z(2, 1))) +
        packet(PROPOSAL, Z(2, 2), txn(Z(2, 2), OP_RECONFIG, reconfig)) +
        packet(COMMITANDACTIVATE, Z(2, 2), i64(1));
    std::map<bool, size_t> closed;
    for (size_t at = 0; at < whole.size(); at++) {
        Rig rig;
        rig.config.quorum.reconfig_enabled = true;
        rig.start();
        Link &leader = rig.approach(1, 2, PADDOCK);
        Bytes damaged = whole;
        damaged[at] ^= at % 2 == 0 ? '\x01' : '\x80';
        leader.feed(damaged);
        closed[leader.closed]++;
        rig.pass(11 * TICK);
        EXPECT_TRUE(leader.closed) << "it hangs on after damage at " << at;
    }
    EXPECT_GT(closed[true], 100U);
    EXPECT_GT(closed[false], 100U);
}

TEST_F(Following, ActivatesAMembershipOnlyOnceItIsCommitted)
{
    config.quorum.reconfig_enabled = true;
    Bytes text = members(2, 1) + "version=200000001";
    Link &leader = promise();
    leader.send(DIFF, Z(1, 2));
    leader.send(PROPOSAL, Z(2, 1),
                txn(Z(2, 1), OP_RECONFIG, str("/zookeeper/config") + str(text) + i32(-1)));
    leader.feed(packet(NEWLEADER, Z(2, 0), text) + packet(UPTODATE, -1));
    EXPECT_EQ(disk, (Lines{"membership same next 2:1", "append 2:1", "current 2"}));
    EXPECT_EQ(serving, SERVING_FOLLOWER);
    leader.send(COMMITANDACTIVATE, Z(2, 1), i64(1));
    EXPECT_EQ(disk.back(), "membership 2:1 next none");
    EXPECT_EQ(status().role, PEER_OBSERVING);
}

struct Observing : Following {
    Observing() : Following(4, members(3, 1))
    {
    }
};

TEST_F(Observing, AppliesWhatItIsToldAndAcknowledgesNothing)
{
    Link &leader = serve();
    EXPECT_EQ(serving, SERVING_OBSERVER);
    leader.send(INFORM, Z(2, 1), txn(Z(2, 1)));
    EXPECT_EQ(sessions(), 3);
    EXPECT_EQ(leader.lines(), Lines{});
}

TEST_F(Observing, MaySkipTheLogAndThenStoresItsTreeBeforeAnyOtherRole)
{
    config.quorum.observers_log = false;
    Link &leader = serve();
    leader.send(INFORM, Z(2, 1), txn(Z(2, 1)));
    leader.send(INFORM, Z(2, 2), txn(Z(2, 2)));
    EXPECT_EQ(sessions(), 4);
    EXPECT_EQ(disk, Lines{});
    leader.drop();
    EXPECT_EQ(next_claim(), "ACKEPOCH 2:2");
    EXPECT_EQ(disk, (Lines{"install 2:2", "accepted 3"}));
}

} // namespace
