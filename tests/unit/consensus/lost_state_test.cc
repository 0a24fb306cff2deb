// What a member that has lost its files may do, and what others make of it.
#include "tests/unit/consensus/following.h"
#include "tests/unit/consensus/leading.h"

#include <algorithm>
#include <memory>

namespace
{

bool says(const std::string &text, const std::string &part)
{
    return text.find(part) != std::string::npos;
}

constexpr mark BLANK = {MARK_BLANK, 0};
constexpr mark DAMAGED = {MARK_DAMAGED, Z(1, 9)};

struct Marked : testing::Test, Rig {
    Marked()
    {
        mark = BLANK;
        epoch = 0;
    }

    std::string waiting()
    {
        return status().waiting;
    }

    // Member 1 holds the only history, and leads epoch 2. Returns our ACKEPOCH.
    Bytes yield_to(Kind kind)
    {
        start();
        abstain(2, BLANK);
        vote(1, PEER_LOOKING, 1, Z(1, 5), 7, 1);
        Link &leader = links.at(dialled(PEER_PORT_QUORUM, 1)->id);
        consensus_link_up(c, leader.id);
        turn();
        leader.out.clear();
        leader.send(LEADERINFO, Z(2, 0), i32(0x10000) + tag(kind) + str("") + i64(1));
        return leader.out;
    }
};

TEST_F(Marked, DoesNotVoteForAStaleMemberWhileAVoterIsAbsent)
{
    start();
    vote(1, PEER_LOOKING, 1, Z(1, 2), 1, 1);
    pass(100 * TICK);
    EXPECT_EQ(status().role, PEER_LOOKING);
    Lines votes = election_link(1).votes();
    EXPECT_EQ(votes, Lines(std::max<size_t>(votes.size(), 1), "LOOKING -1 -1"));
    EXPECT_PRED2(says, waiting(), "Waiting for member 2, since");
    EXPECT_PRED2(says, waiting(), "Member 1 is intact, with files up to zxid 0x100000002");
}

TEST_F(Marked, DoesNotCompleteALeadersQuorum)
{
    start();
    vote(1, PEER_LEADING, 1, Z(1, 2), 1, 1);
    pass(TICK);
    EXPECT_EQ(dialled(PEER_PORT_QUORUM, 1), nullptr);
}

TEST_F(Marked, DoesNotBelieveAFollowerThatHasBeenInALaterEpoch)
{
    start();
    vote(1, PEER_LEADING, 1, Z(5, 2), 1, 5);
    auto follow_from = [&](int64_t reach) {
        election_link(2).feed(str(i32(PEER_FOLLOWING) + i64(1) + i64(Z(5, 2)) + i64(1) + i64(5) +
                                  i32(2) + str("") + tag(PADDOCK) + i32(-1) +
                                  mark_bytes({MARK_NONE, reach})));
    };
    follow_from(Z(6, 0));
    EXPECT_EQ(status().role, PEER_LOOKING);
    follow_from(Z(5, 2));
    EXPECT_EQ(status().leader_id, 1);
}

TEST_F(Marked, NamesNoLeaderToOthersWhileItIsRefilled)
{
    start();
    approach(1, 2, PADDOCK);
    EXPECT_EQ(election_link(2).votes().back(), "FOLLOWING -1 -1");
}

TEST_F(Marked, ClearsItsMarkLastAndOnlyThenAcknowledges)
{
    start();
    Link &leader = approach(1, 2, PADDOCK);
    EXPECT_EQ(leader.lines(), Lines{"ACKEPOCH"});
    leader.feed(packet(SNAP, Z(1, 1)) + image_of({txn(Z(1, 1))}));
    hold_jobs = true;
    leader.send(NEWLEADER, Z(2, 0));
    while (job) {
        EXPECT_EQ(status().mark.kind, MARK_BLANK);
        EXPECT_EQ(leader.lines(), Lines{});
        consensus_job_done(c, std::exchange(job, nullptr)());
        turn();
    }
    EXPECT_EQ(disk, (Lines{"accepted 2", "load", "install 1:1", "current 2", "clear mark"}));
    EXPECT_EQ(leader.lines(), Lines{"ACK 2:0"});
    EXPECT_EQ(status().mark.kind, MARK_NONE);
    EXPECT_EQ(status().counters.refills, 1);
}

TEST_F(Marked, StaysMarkedIfTheLeaderDiesWhileTheTreeIsStored)
{
    start();
    Link &leader = approach(1, 2, PADDOCK);
    leader.feed(packet(SNAP, Z(1, 1)) + image_of({txn(Z(1, 1))}));
    hold_jobs = true;
    leader.send(NEWLEADER, Z(2, 0));
    leader.drop();
    election_link(1).drop();
    release_disk();
    vote(2, PEER_LOOKING, 2, 0, 0, 1);
    pass(10 * TICK);
    EXPECT_EQ(disk.back(), "install 1:1");
    EXPECT_EQ(status().mark.kind, MARK_BLANK);
    EXPECT_EQ(election_link(2).votes().back(), "LOOKING -1 -1");
}

TEST_F(Marked, ServesNoReads)
{
    config.quorum.read_only_mode = true;
    start();
    pass(100 * TICK);
    EXPECT_EQ(serving, SERVING_NOTHING);
}

TEST_F(Marked, FoundsAnEnsembleOnlyWithEveryVoter)
{
    start();
    abstain(1, BLANK);
    pass(100 * TICK);
    EXPECT_EQ(disk, Lines{});
    EXPECT_PRED2(says, waiting(), "Waiting for member 2: a new ensemble");
    EXPECT_PRED2(says, waiting(), "initialize");

    hold_jobs = true;
    abstain(2, BLANK);
    EXPECT_EQ(disk, Lines{"clear mark"});
    EXPECT_EQ(election_link(1).votes().back(), "LOOKING -1 -1");
    release_disk();
    EXPECT_EQ(election_link(1).votes().back(), "LOOKING 3 0:0");
}

// Member 1 has lost its data, but not the file of a reconfig that adds one voter.
struct Forgetful : Rig {
    std::unique_ptr<membership, decltype(&membership_free)> next{nullptr, membership_free};

    explicit Forgetful(int voters) : Rig(1, members(voters))
    {
        error why;
        next.reset(membership_parse(slice_in(members(voters + 1) + "version=100000005"), &why));
        mark = BLANK;
        epoch = 0;
        config.quorum.reconfig_enabled = true;
        config.next_membership = next.get();
        start();
        pass(2 * TICK);
    }

    std::string waiting()
    {
        return status().waiting;
    }

    // An intact Paddock, which says how far its own history goes.
    void vote_holding(int64_t from, int64_t leader, int64_t zxid, int64_t held)
    {
        election_link(from).feed(str(i32(PEER_LOOKING) + i64(leader) + i64(zxid) + i64(1) + i64(1) +
                                     i32(2) + str("") + tag(PADDOCK) + i32(-1) +
                                     mark_bytes({MARK_NONE, held})));
    }
};

TEST(ForgottenChange, IsKeptOnDiskUntilItsVotersAreKnownToBeBlank)
{
    Forgetful rig(1);
    EXPECT_EQ(rig.disk, Lines{"membership same next 1:5"});
    EXPECT_NE(rig.dialled(PEER_PORT_ELECTION, 2), nullptr);
    EXPECT_PRED2(says, rig.waiting(), "Waiting for member 2: a reconfig");
    rig.abstain(2, BLANK);
    ASSERT_GE(rig.disk.size(), 3U);
    EXPECT_EQ(rig.disk[1], "clear mark");
    EXPECT_EQ(rig.disk[2], "membership same next none");
}

TEST(ForgottenChange, WaitsForTheOperatorIfOnlyItsNewVoterHasAHistory)
{
    Forgetful rig(1);
    rig.vote(2, PEER_LOOKING, 2, Z(1, 5), 1, 1);
    rig.pass(10 * TICK);
    EXPECT_EQ(rig.status().mark.kind, MARK_BLANK);
    EXPECT_PRED2(says, rig.waiting(), "Waiting for the operator: a reconfig");
    EXPECT_PRED2(says, rig.waiting(), "Member 2 is intact, with files up to zxid 0x100000005");
}

TEST(ForgottenChange, KeepsAnOlderHistoryFromLeadingUntilItsVotersAgree)
{
    Forgetful rig(3);
    rig.abstain(2, BLANK);
    rig.vote(3, PEER_LOOKING, 3, Z(1, 4), 1, 1);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    EXPECT_PRED2(says, rig.waiting(), "Waiting for member 4: a reconfig");
    rig.vote(4, PEER_LOOKING, 4, Z(1, 9), 1, 1);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.vote_holding(4, 3, Z(1, 4), Z(1, 5));
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.vote_holding(4, INT64_MIN, INT64_MIN, Z(1, 5));
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.abstain(4, DAMAGED);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.vote_holding(4, 3, Z(1, 4), Z(1, 4));
    EXPECT_EQ(rig.status().leader_id, 3);
}

TEST(ForgottenChange, IsNotOutdatedByAnEpochWithNoTransaction)
{
    Forgetful rig(3);
    rig.abstain(2, BLANK);
    rig.vote(3, PEER_LOOKING, 3, Z(1, 4), 1, 2);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.abstain(4, BLANK);
    EXPECT_EQ(rig.status().leader_id, 3);
}

TEST(ForgottenChange, HoldsUpNothingIfItNeededAnIntactVoter)
{
    Forgetful rig(2);
    rig.vote(2, PEER_LOOKING, 2, Z(1, 4), 1, 1);
    EXPECT_EQ(rig.status().leader_id, 2);
}

TEST(ForgottenChange, IsNotGivenUpForAnEmptiedZooKeeper)
{
    Forgetful rig(2);
    rig.vote(2, PEER_LOOKING, 2, 0, 1, 0);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    EXPECT_PRED2(says, rig.waiting(), "Waiting for member 3: a reconfig");
}

TEST(ForgottenChange, TakesAZooKeeperThatVotesForAnotherAsEmptied)
{
    Forgetful rig(4);
    rig.abstain(2, BLANK);
    rig.vote(3, PEER_LOOKING, 4, Z(1, 4), 1, 1);
    rig.vote(4, PEER_LOOKING, 4, Z(1, 4), 1, 1);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.abstain(5, BLANK);
    EXPECT_EQ(rig.status().leader_id, 4);
}

TEST(ForgottenChange, LearnsWhatAZooKeeperHoldsOnlyWhenItStands)
{
    Forgetful rig(3);
    rig.abstain(2, BLANK);
    rig.vote(3, PEER_LOOKING, 3, Z(1, 4), 1, 1);
    rig.vote(4, PEER_LOOKING, 3, Z(1, 4), 1, 1);
    EXPECT_EQ(rig.status().role, PEER_LOOKING);
    rig.vote(4, PEER_LOOKING, 4, Z(1, 3), 1, 1);
    EXPECT_EQ(rig.status().leader_id, 3);
}

TEST(ForgottenChange, IsToldToPeers)
{
    Forgetful rig(3);
    rig.abstain(2, BLANK);
    EXPECT_PRED2(says, rig.election_link(2).out, "version=100000005");
}

TEST_F(Marked, FoundsNothingWhileAnotherBlankMemberTellsOfAChange)
{
    config.quorum.reconfig_enabled = true;
    start();
    election_link(1).feed(str(i32(PEER_LOOKING) + i64(INT64_MIN) + i64(INT64_MIN) + i64(1) +
                              i64(INT64_MIN) + i32(2) + str("") + tag(PADDOCK) +
                              str(members(4) + "version=100000005") + mark_bytes(BLANK)));
    abstain(2, BLANK);
    pass(2 * TICK);
    EXPECT_EQ(disk, Lines{});
    EXPECT_PRED2(says, waiting(), "Waiting for member 4: a reconfig");
    abstain(4, BLANK);
    EXPECT_EQ(disk, Lines{"clear mark"});
}

TEST(ForgottenChange, DoesNotHoldUpALaterHistoryThatLacksIt)
{
    Forgetful rig(3);
    rig.abstain(2, BLANK);
    rig.vote(3, PEER_LOOKING, 3, Z(2, 1), 1, 2);
    EXPECT_EQ(rig.status().leader_id, 3);
}

TEST_F(Marked, FoundsOneBesideAMemberThatWasNeverInAnEpoch)
{
    start();
    abstain(1, BLANK);
    vote(2, PEER_LOOKING, 2, 0, 1, 0);
    EXPECT_EQ(disk, Lines{"clear mark"});
}

TEST_F(Marked, TakesAnEmptyHistoryWithAnEpochForStale)
{
    start();
    abstain(1, BLANK);
    vote(2, PEER_LOOKING, 2, 0, 1, 4);
    EXPECT_EQ(status().mark.kind, MARK_BLANK);
    EXPECT_EQ(status().leader_id, 2);
}

TEST_F(Marked, LeavesItToAPaddockWhetherItsPromiseCounts)
{
    const Bytes no_policy = i32(PASSWORDS_AUTO) + str(Bytes(41, 0));
    EXPECT_EQ(yield_to(PADDOCK), packet(ACKEPOCH, -1, i32(0) + no_policy));
    EXPECT_EQ(election_link(1).votes().back(), "FOLLOWING 1 1:5");
    EXPECT_EQ(status().mark.kind, MARK_BLANK);
}

TEST_F(Marked, PromisesAZooKeeperThatHoldsTheOnlyHistory)
{
    EXPECT_EQ(yield_to(ZOOKEEPER), packet(ACKEPOCH, 0, i32(0)));
}

TEST_F(Marked, WaitsForTheOperatorWhileAnotherHasFilesSetAside)
{
    start();
    abstain(2, DAMAGED);
    vote(1, PEER_LOOKING, 1, Z(1, 5), 1, 1);
    pass(100 * TICK);
    EXPECT_EQ(status().role, PEER_LOOKING);
    EXPECT_PRED2(says, waiting(), "Waiting for the operator");
    EXPECT_PRED2(says, waiting(), "Member 1 is intact, with files up to zxid 0x100000005");
    EXPECT_PRED2(says, waiting(), "Member 2 is damaged, with files up to zxid 0x100000009");
}

TEST_F(Marked, KeepsAHalfFinishedRefillThatIsLaterThanTheBestHistory)
{
    history = first_epoch(6);
    start();
    abstain(2, BLANK);
    vote(1, PEER_LOOKING, 1, Z(1, 5), 1, 1);
    EXPECT_EQ(status().role, PEER_LOOKING);
    vote(1, PEER_LOOKING, 1, Z(1, 6), 1, 1);
    EXPECT_EQ(status().leader_id, 1);
}

TEST(Voting, WithdrawsAVoteForAMemberThatHasSinceLostItsFiles)
{
    Rig rig(3, members(5));
    rig.start();
    rig.vote(1, PEER_LOOKING, 1, Z(1, 9));
    EXPECT_EQ(rig.election_link(1).votes().back(), "LOOKING 1 1:9");
    rig.abstain(1, BLANK);
    EXPECT_EQ(rig.election_link(1).votes().back(), "LOOKING 3 0:0");
}

TEST(Voting, AnObserverThatAnOpenChangePromotesHelpsToCommitIt)
{
    Rig rig(4, members(3, 1));
    rig.config.quorum.reconfig_enabled = true;
    rig.start();
    for (int64_t id : {2, 3, 2})
        rig.election_link(id).feed(str(i32(PEER_LOOKING) + i64(3) + i64(Z(1, 4)) + i64(5) + i64(1) +
                                       i32(2) + str("") + tag(OLD_PADDOCK) +
                                       str(members(4) + "version=100000004")));
    rig.pass(TICK / 4);
    EXPECT_EQ(rig.status().role, PEER_FOLLOWING);
    EXPECT_EQ(rig.status().leader_id, 3);
}

Link &promise_blank(Link &link)
{
    EXPECT_EQ(link.lines(), Lines{"LEADERINFO 2:0"});
    link.send(ACKEPOCH, -1, i32(0));
    return link;
}

TEST_F(Leading, RefillsAMemberOnlyOnceAQuorumHasAnsweredSinceItsGreeting)
{
    Link &follower = lead(PADDOCK);
    pass(TICK / 2);
    Lines earlier_pings = follower.lines(true);
    ASSERT_FALSE(earlier_pings.empty());
    Link &emptied = promise_blank(knock(2, BLANK));
    for (size_t i = 0; i < earlier_pings.size(); i++)
        follower.send(PING, 0, "");
    EXPECT_EQ(emptied.lines(), Lines{});
    EXPECT_TRUE(status().learners[1].marked);

    follower.send(PING, 0, "");
    EXPECT_EQ(emptied.lines(), (Lines{"SNAP 1:3 of 2:0", "NEWLEADER 2:0"}));
    emptied.send(ACK, Z(2, 0));
    EXPECT_FALSE(status().learners[1].marked);
}

TEST_F(Leading, RefillsNobodyOnceItIsDeposed)
{
    lead(PADDOCK);
    Link &emptied = promise_blank(knock(2, BLANK));
    pass(6 * TICK);
    EXPECT_EQ(emptied.lines(), Lines{});
    EXPECT_EQ(status().role, PEER_LOOKING);
}

TEST_F(Leading, TakesABlankZooKeeperForMarked)
{
    Link &follower = lead();
    follower.out.clear();
    Link &emptied = greet(2, -1);
    EXPECT_EQ(emptied.lines(), Lines{});
    for (size_t pings = follower.lines(true).size() + 1; pings > 0; pings--)
        follower.send(PING, 0, "");
    EXPECT_EQ(emptied.lines().back(), "NEWLEADER 2:0");
}

TEST_F(Leading, CountsBlankMembersOnlyIfEveryVoterPromises)
{
    start();
    win_election();
    Link &first = knock(1, BLANK);
    EXPECT_EQ(disk, Lines{});
    Link &second = knock(2, BLANK);
    promise_blank(first);
    EXPECT_EQ(disk, Lines{"accepted 2"});
    promise_blank(second);
    EXPECT_EQ(first.lines(), (Lines{"SNAP 1:3 of 1:3", "NEWLEADER 2:0"}));
    first.send(ACK, Z(2, 0));
    EXPECT_EQ(serving, SERVING_LEADER);

    // The exception ended with discovery.
    EXPECT_EQ(promise_blank(knock(2, BLANK)).lines(), Lines{});
}

TEST_F(Leading, DoesNotOverruleAMemberThatMayHoldMore)
{
    start();
    win_election();
    knock(1, BLANK);
    knock(2, DAMAGED);
    knock(2, {MARK_BLANK, Z(1, 4)});
    pass(2 * TICK);
    EXPECT_EQ(disk, Lines{});
    EXPECT_EQ(status().role, PEER_LOOKING);
}

TEST(LeadingFive, DoesNotCountAPromiseThatMayHaveBeenForgotten)
{
    Rig rig(3, members(5));
    rig.start();
    rig.win_election();
    Link *links[] = {&rig.knock(1), &rig.knock(2), &rig.knock(4)};
    links[0]->holds_checks = true;
    for (Link *link : links)
        link->out.clear();
    links[0]->send(ACKEPOCH, 0, i32(1));
    links[1]->send(ACKEPOCH, 0, i32(1));
    EXPECT_EQ(links[0]->lines(), Lines{"PROMISECHECK 0:1"});
    EXPECT_EQ(rig.disk, Lines{"accepted 2"});
    links[2]->send(ACKEPOCH, 0, i32(1));
    EXPECT_EQ(rig.disk, (Lines{"accepted 2", "current 2"}));
}

struct LaterHistory : Following {
    LaterHistory()
    {
        history = {txn(Z(5, 1))};
        epoch = 5;
    }

    void see_leader_of(int64_t its_epoch)
    {
        vote(2, PEER_FOLLOWING, 1, 0, 1, its_epoch);
        vote(1, PEER_LEADING, 1, 0, 1, its_epoch);
    }

    void watch_leader_of(int64_t its_epoch, int ticks)
    {
        for (int i = 0; i < 2 * ticks; i++) {
            see_leader_of(its_epoch);
            pass(TICK / 2);
        }
    }
};

TEST_F(LaterHistory, StaysOutOfAnEarlierEpoch)
{
    start();
    watch_leader_of(1, 100);
    EXPECT_EQ(dialled(PEER_PORT_QUORUM, 1), nullptr);
    EXPECT_EQ(disk, Lines{});
    EXPECT_PRED2(says, status().waiting, "Staying out");
}

TEST_F(LaterHistory, StaysOutOfAHigherEpochThatBeganFromAnEarlierOne)
{
    start();
    see_leader_of(6);
    Link &leader = links.at(dialled(PEER_PORT_QUORUM, 1)->id);
    consensus_link_up(c, leader.id);
    leader.send(LEADERINFO, Z(6, 0), i32(0x10000) + tag(PADDOCK) + str("") + i64(1));
    EXPECT_TRUE(leader.closed);
    watch_leader_of(6, 100);
    EXPECT_EQ(dialled(PEER_PORT_QUORUM, 1), nullptr);
    EXPECT_EQ(disk, Lines{});
}

TEST_F(LaterHistory, DoesNotTakeOverWhenThatEnsemblesLeaderGoes)
{
    start();
    watch_leader_of(1, 11);
    election_link(1).drop();
    vote(2, PEER_LOOKING, 2, Z(1, 900), 9, 1);
    pass(TICK / 2);
    EXPECT_EQ(election_link(2).votes().back(), "LOOKING -1 -1");
    EXPECT_PRED2(says, status().waiting, "Staying out");

    abstain(1, BLANK);
    abstain(2, BLANK);
    EXPECT_EQ(election_link(2).votes().back(), "LOOKING 3 5:1");
}

TEST_F(LaterHistory, SetsItsFilesAsideIfThatEnsembleOvertakesIt)
{
    start();
    see_leader_of(1);
    pass(2 * TICK);
    approach(1, 9).feed(packet(SNAP, Z(8, 1)) + image_of({txn(Z(8, 1))}) +
                        packet(NEWLEADER, Z(9, 0)));
    EXPECT_EQ(disk, (Lines{"accepted 9", "load", "set aside and install 8:1", "current 9"}));
}

struct OnceStandalone : Following {
    OnceStandalone()
    {
        history = {txn(1, OP_CREATE, str("/a") + str("") + text_of(acl_open()) + '\0' + i32(1))};
        epoch = 0;
    }
};

TEST_F(OnceStandalone, RefusesToHaveItsWritesCut)
{
    Link &leader = promise();
    leader.send(TRUNC, 0);
    EXPECT_TRUE(leader.closed);
    EXPECT_EQ(disk, Lines{});
}

TEST_F(OnceStandalone, RefusesATreeThatLacksItsWrites)
{
    Link &leader = promise();
    leader.feed(packet(SNAP, Z(2, 0)) + image_of({}) + packet(NEWLEADER, Z(2, 0)));
    EXPECT_TRUE(leader.closed);
    EXPECT_EQ(disk, Lines{"load"});
    EXPECT_TRUE(has_node("/a"));
}

TEST_F(OnceStandalone, TakesATreeThatHasThem)
{
    promise().feed(packet(SNAP, Z(2, 0)) + image_of(history) + packet(NEWLEADER, Z(2, 0)));
    EXPECT_EQ(disk, (Lines{"load", "set aside and install 2:0", "current 2"}));
}

} // namespace
