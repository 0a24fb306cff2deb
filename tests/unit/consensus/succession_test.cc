// A leader changes the membership, or hands over.
#include "tests/unit/consensus/leading.h"

namespace
{

using Reconfig = Leading;
using HandOver = Leading;

TEST_F(Reconfig, NeedsQuorumsOfBothMemberships)
{
    config.quorum.reconfig_enabled = true;
    Link &old_voter = lead();
    EXPECT_EQ(status().membership->version, Z(2, 0));
    Link &joiner = join(4);
    Request &change = reconfig("server.4=h4:2888:3888;2181", "");
    Request &second = reconfig("", "2");
    EXPECT_EQ(disk, (Lines{"membership same next 2:1", "append 2:1", "append 2:2"}));
    old_voter.send(ACK, Z(2, 2));
    EXPECT_FALSE(change.error);
    joiner.send(ACK, Z(2, 2));
    EXPECT_EQ(change.error, ZK_OK);
    EXPECT_EQ(second.error, ZK_RECONFIG_IN_PROGRESS);
    EXPECT_EQ(disk.back(), "membership 2:1 next none");
    EXPECT_EQ(joiner.lines(),
              (Lines{"PROPOSAL 2:1", "PROPOSAL 2:2", "COMMITANDACTIVATE 2:1", "COMMIT 2:2"}));
}

TEST_F(Reconfig, IsRefusedWithoutASyncedQuorumOfTheNewMembers)
{
    config.quorum.reconfig_enabled = true;
    Link &learner = lead();
    Request &change = reconfig("", "1");
    learner.send(ACK, Z(2, 1));
    EXPECT_EQ(change.error, ZK_NEW_CONFIG_NO_QUORUM);
}

TEST_F(Reconfig, IsRefusedWithLinesThatAnOlderPaddockCannotRead)
{
    config.quorum.reconfig_enabled = config.quorum.multi_address = true;
    Link &learner = lead(OLD_PADDOCK);
    Request &several = reconfig("server.2=a:2888:3888|b:2888:3888;2181", "");
    Request &secure = reconfig("server.2=a:2888:3888;2181;2281", "");
    Request &plain = reconfig("server.2=a:2888:3888;2181", "");
    learner.send(ACK, Z(2, 3));
    EXPECT_EQ(several.error, ZK_BAD_ARGUMENTS);
    EXPECT_EQ(secure.error, ZK_BAD_ARGUMENTS);
    EXPECT_EQ(plain.error, ZK_OK);
}

TEST_F(Reconfig, ThatRemovesTheLeaderNamesItsSuccessor)
{
    config.quorum.reconfig_enabled = true;
    Link &first = lead();
    Link &second = join(2);
    Request &change = reconfig("", "3");
    first.send(ACK, Z(2, 1));
    second.send(ACK, Z(2, 1));
    EXPECT_EQ(change.error, ZK_OK);
    Packet last = second.packets().back();
    EXPECT_EQ(last.type, COMMITANDACTIVATE);
    EXPECT_EQ(last.data, i64(1));
    EXPECT_EQ(status().role, PEER_FOLLOWING);
    EXPECT_NE(dialled(PEER_PORT_QUORUM, 1), nullptr);
}

TEST_F(HandOver, WaitsUntilTheSuccessorHasEverything)
{
    Link &successor = lead(PADDOCK);
    Link &zookeeper = join(2);
    Request &write = create("/a");
    EXPECT_EQ(transfer(1).error, ZK_OK);
    zookeeper.send(ACK, Z(2, 1));
    EXPECT_EQ(write.error, ZK_OK);
    EXPECT_EQ(status().role, PEER_LEADING);
    successor.send(ACK, Z(2, 1));
    EXPECT_EQ(successor.lines(), (Lines{"PROPOSAL 2:1", "COMMIT 2:1", "HANDOVER"}));
    EXPECT_EQ(zookeeper.lines(), (Lines{"PROPOSAL 2:1", "COMMIT 2:1"}));
    EXPECT_EQ(status().leader_id, 1);
}

TEST_F(HandOver, RefusesATargetThatCannotLead)
{
    lead(PADDOCK);
    EXPECT_EQ(transfer(2).error, ZK_BAD_ARGUMENTS);
    join(2);
    EXPECT_EQ(transfer(2).error, ZK_BAD_ARGUMENTS);
    EXPECT_EQ(transfer(9).error, ZK_BAD_ARGUMENTS);
    EXPECT_EQ(transfer(3).error, ZK_OK);
    EXPECT_TRUE(consensus_has_room(c));
}

TEST_F(HandOver, ComesBeforeAStopAndPicksTheFurthestFollower)
{
    Link &behind = lead(PADDOCK);
    Link &ahead = join(2, PADDOCK);
    create("/a");
    ahead.send(ACK, Z(2, 1));
    consensus_stop(c);
    turn();
    EXPECT_EQ(behind.packets().back().data, i64(2));
    EXPECT_EQ(stopped, "");
}

TEST_F(HandOver, DelaysAStopByOneTickAtMost)
{
    lead(PADDOCK);
    join(2, PADDOCK);
    create("/a");
    consensus_stop(c);
    turn();
    pass(TICK - 1);
    EXPECT_FALSE(stopped);
    pass(1);
    EXPECT_EQ(stopped, "");
}

TEST_F(HandOver, IsLeftOutOfAStopIfTheRestAreNoQuorum)
{
    Link &follower = lead(PADDOCK);
    consensus_stop(c);
    EXPECT_EQ(stopped, "");
    EXPECT_EQ(follower.lines(), Lines{});
}

} // namespace
