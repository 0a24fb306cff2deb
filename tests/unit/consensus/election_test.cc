// How a member votes, and what it does with no quorum.
#include "tests/unit/consensus/following.h"

namespace
{

using Election = Following;

TEST_F(Election, AdoptsABetterVoteAndWaitsForOneBetterStill)
{
    start();
    EXPECT_EQ(election_link(1).votes(), Lines{"LOOKING 3 1:2"});
    vote(1, PEER_LOOKING, 1, Z(1, 3));
    EXPECT_EQ(election_link(1).votes(), Lines{"LOOKING 1 1:3"});
    pass(199);
    EXPECT_EQ(status().role, PEER_LOOKING);
    pass(1);
    EXPECT_EQ(status().leader_id, 1);
}

TEST(Voting, AWildcardTakesNoHostFromAnotherEnsemble)
{
    const auto lines = [](const Bytes &first, const Bytes &second, const Bytes &third) {
        return "server.1=" + first + ":1:2\nserver.2=" + second + ":1:2\nserver.3=" + third +
               ":1:2";
    };
    Rig rig(3, lines("a", "b", "0.0.0.0"));
    rig.config.quorum.reconfig_enabled = true;
    rig.start();
    for (const Bytes &text : {lines("0.0.0.0", "y", "z"), lines("0.0.0.0", "b", "c")})
        rig.election_link(1).feed(
            str(i32(PEER_LOOKING) + i64(1) + i64(0) + i64(1) + i64(1) + i32(2) + str(text)));
    EXPECT_STREQ(member_host(membership_find(rig.status().membership, 3)), "c");
}

TEST_F(Election, DoesNotWaitForALeaderThatIsGone)
{
    Link &leader = serve();
    election_link(1).drop();
    leader.drop();
    vote(2, PEER_LOOKING, 3, Z(1, 2));
    EXPECT_EQ(status().role, PEER_LEADING);
}

TEST_F(Election, LooksAgainAtOnceIfItsChosenLeaderBeginsAnotherRound)
{
    start();
    vote(1, PEER_LOOKING, 1, Z(1, 3));
    pass(200);
    ASSERT_EQ(status().role, PEER_FOLLOWING);
    vote(1, PEER_LOOKING, 1, Z(1, 3), 1);
    vote(2, PEER_LOOKING, 2, Z(1, 3), 2);
    EXPECT_EQ(status().role, PEER_FOLLOWING);
    election_link(1).out.clear();
    vote(1, PEER_LOOKING, 1, Z(1, 3), 2);
    EXPECT_EQ(status().role, PEER_LOOKING);
    EXPECT_EQ(election_link(1).votes().at(0), "LOOKING 3 1:2");
}

TEST_F(Election, AnswersAnEarlierRoundWithoutCountingIt)
{
    start();
    vote(1, PEER_LOOKING, 1, 0, 5);
    election_link(2).out.clear();
    vote(2, PEER_LOOKING, 2, Z(1, 9), 4);
    EXPECT_EQ(election_link(2).votes(), Lines{"LOOKING 3 1:2"});
}

TEST_F(Election, TellsALatecomerOfTheLeaderWithTheNewEpoch)
{
    serve();
    election_link(2).out.clear();
    vote(2, PEER_LOOKING, 2, 0);
    EXPECT_EQ(election_link(2).out.substr(4, 12), i32(PEER_FOLLOWING) + i64(1));
    EXPECT_EQ(election_link(2).out.substr(32, 8), i64(2));
}

TEST_F(Election, KnocksOnAHigherIdAndHangsUp)
{
    config.my_id = 2;
    start();
    Link &knock = *dialled(PEER_PORT_ELECTION, 3);
    consensus_link_up(c, knock.id);
    EXPECT_EQ(knock.out, i64(-65536) + i64(2) + str("h2:3888"));
    EXPECT_TRUE(knock.closed);
}

TEST_F(Election, ReadsTheOldFormsOfHandshakeAndVote)
{
    config.my_id = 2;
    start();
    Link &link = accept(PEER_PORT_ELECTION);
    link.feed(i64(3) + str(i32(PEER_LOOKING) + i64(3) + i64(Z(1, 2)) + i64(1)));
    EXPECT_EQ(link.votes().back(), "LOOKING 3 1:2");
}

TEST_F(Election, LetsTheHostAuthenticateAfterTheHandshake)
{
    config.my_id = 2;
    options.authenticate_election_links = true;
    start();
    Link &link = accept(PEER_PORT_ELECTION);
    Bytes handshake = i64(-65536) + i64(3) + str("h3:3888");
    link.feed(handshake.substr(0, 5));
    EXPECT_EQ(consensus_link_bytes(c, link.id, slice_in(handshake.substr(5) + "sasl")),
              handshake.size() - 5);
    turn();
    EXPECT_TRUE(link.authenticating);
    EXPECT_EQ(link.out, "");
    consensus_link_up(c, link.id);
    turn();
    EXPECT_EQ(link.votes(), Lines{"LOOKING 2 1:2"});
}

TEST_F(Election, DropsOnlyTheLinkThatSendsBadBytes)
{
    config.my_id = 2;
    serve();
    Bytes handshake = i64(-65536) + i64(3) + str("h3:3888");
    const Bytes faults[] = {
        "GET / HTTP/1.1\r\n\r\n",
        i64(-1),
        i64(-65536) + i64(3) + i32(1 << 20),
        i64(-65536) + i64(9) + str("h9:3888"),
        handshake + i32(1 << 20),
        handshake + str(i32(7) + Bytes(24, 0)),
        handshake + str(Bytes(36, 0) + i32(2) + i32(99)),
    };
    for (const Bytes &bytes : faults) {
        Link &bad = accept(PEER_PORT_ELECTION);
        bad.feed(bytes);
        EXPECT_TRUE(bad.closed) << bytes;
    }
    EXPECT_EQ(serving, SERVING_FOLLOWER);
}

TEST_F(Election, ABlankMemberCastsNoVoteAndWaitsToBeFilled)
{
    history.clear();
    mark.kind = MARK_BLANK;
    start();
    vote(1, PEER_LOOKING, 1, Z(1, 2));
    pass(TICK);
    EXPECT_EQ(election_link(1).votes().back(), "LOOKING -1 -1");
    EXPECT_EQ(approach(1, 2).out, packet(ACKEPOCH, -1, i32(1)));
}

TEST_F(Election, ServesReadsWithoutAQuorumAndStopsBeforeItSyncs)
{
    config.quorum.read_only_mode = true;
    start();
    pass(1999);
    EXPECT_EQ(serving, SERVING_NOTHING);
    pass(1);
    EXPECT_EQ(serving, SERVING_READ_ONLY);
    approach(1, 2);
    EXPECT_EQ(serving, SERVING_NOTHING);
}

} // namespace
