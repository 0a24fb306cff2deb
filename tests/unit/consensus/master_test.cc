// Observer masters, from the side of the follower, the leader and the observer.
#include "tests/unit/consensus/following.h"
#include "tests/unit/consensus/leading.h"

namespace
{

constexpr int64_t SESSION = Z(1, 1);
constexpr int MASTER_PORT = 2191;

Bytes greeting(int64_t id, Kind kind = ZOOKEEPER, const Bytes &tail = "", struct mark its_mark = {})
{
    return packet(OBSERVERINFO, Z(1, 0),
                  i64(id) + i32(0x10000) + i64(0) + tag(kind) +
                      (kind >= PADDOCK ? mark_bytes(its_mark) : "") + tail);
}

// Takes what was sent on `carrier`, and gives the part that belongs to one channel.
Link relayed(Link &carrier, int64_t channel = 1)
{
    Link inner;
    for (const Packet &p : carrier.packets()) {
        if (p.type == RELAY && p.zxid == channel) {
            inner.out += p.data;
            inner.closed = p.data.empty();
        }
    }
    return inner;
}

// The member under test is follower 3, and observers 4 and 5 come to it.
struct Master : Following {
    Master() : Following(3, members(3, 2))
    {
        config.quorum.observer_master_port = MASTER_PORT;
    }

    Link &arrive(const Bytes &bytes)
    {
        Link &observer = accept(PEER_PORT_MASTER);
        observer.feed(bytes);
        return observer;
    }
};

TEST_F(Master, KeepsAnObserverWaitingUntilItFollows)
{
    start();
    Link &observer = arrive(greeting(4));
    EXPECT_EQ(observer.lines(), Lines{});
    follow(1, 2);
    EXPECT_EQ(observer.lines(), Lines{"LEADERINFO 2:0"});
}

TEST_F(Master, TurnsAwayFollowersStrangersAndObserversOfAnotherLeader)
{
    Link &leader = serve();
    EXPECT_TRUE(arrive(packet(FOLLOWERINFO, Z(1, 0), i64(2) + i32(0x10000) + i64(0))).closed);
    EXPECT_TRUE(arrive(greeting(9)).closed);
    EXPECT_TRUE(arrive(greeting(3)).closed);
    Link &elsewhere = arrive(greeting(4, BEATING_PADDOCK, i64(2)));
    pass(TICK);
    EXPECT_TRUE(elsewhere.closed);
    EXPECT_EQ(elsewhere.lines(), Lines{});
    EXPECT_EQ(leader.lines(), Lines{});
}

TEST_F(Master, TakesNoObserverWhileItLeads)
{
    lead();
    EXPECT_TRUE(arrive(greeting(4)).closed);
}

struct Proxying : Master {
    Link *leader = &serve(ZOOKEEPER);

    // As far as ACKEPOCH, for which we ask the leader for a sync.
    Link &promise_from(int64_t id, int64_t last_zxid)
    {
        Link &observer = arrive(greeting(id));
        EXPECT_EQ(observer.lines(), Lines{"LEADERINFO 2:0"});
        leader->out.clear();
        observer.send(ACKEPOCH, last_zxid, i32(1));
        EXPECT_EQ(leader->lines(), Lines{"REQUEST"});
        return observer;
    }

    Link &attach(int64_t id)
    {
        Link &observer = promise_from(id, status().last_logged_zxid);
        leader->send(SYNC, 0);
        observer.send(ACK, Z(2, 0));
        EXPECT_EQ(observer.lines().back(), "UPTODATE");
        return observer;
    }

    int32_t forwarded_opcode(Link &observer)
    {
        leader->out.clear();
        observer.request(SESSION, 7, OP_CREATE, create_body("/a"));
        Bytes data = leader->packets().at(0).data;
        EXPECT_TRUE(data.starts_with(i64(SESSION) + i32(7)));
        return load_i32(slice_in(data).data + 12);
    }
};

TEST_F(Proxying, SendsOnlyWhatIsCommitted)
{
    leader->commit(Z(2, 1));
    leader->propose(Z(2, 2));
    Link &observer = promise_from(4, Z(1, 2));
    leader->send(SYNC, 0);
    observer.send(ACK, Z(2, 0));
    EXPECT_EQ(observer.lines(),
              (Lines{"DIFF 2:1", "PROPOSAL 2:1", "COMMIT 2:1", "NEWLEADER 2:0", "UPTODATE"}));
    leader->send(COMMIT, Z(2, 2));
    EXPECT_EQ(observer.lines(), Lines{"INFORM 2:2"});
}

TEST_F(Proxying, CatchesUpWithAnObserverThatIsAheadOfIt)
{
    Link &observer = promise_from(4, Z(2, 1));
    EXPECT_EQ(observer.lines(), Lines{});
    leader->commit(Z(2, 1));
    leader->send(SYNC, 0);
    EXPECT_EQ(observer.lines(), (Lines{"DIFF 2:1", "NEWLEADER 2:0"}));

    Link &impossible = promise_from(5, Z(2, 9));
    leader->send(SYNC, 0);
    EXPECT_TRUE(impossible.closed);
}

TEST_F(Proxying, SendsASnapshotToAnObserverThatHasNothing)
{
    Link &observer = promise_from(4, -1);
    leader->send(SYNC, 0);
    EXPECT_EQ(observer.lines(), (Lines{"SNAP 1:2 of 1:2", "NEWLEADER 2:0"}));
}

TEST_F(Proxying, GivesEachSyncToWhoeverAskedAndInItsPlace)
{
    Link &slow = attach(4), &gone = attach(5);
    gone.request(SESSION, 1, OP_SYNC, str("/"));
    slow.request(SESSION, 1, OP_SYNC, str("/"));
    Request &own = submit(SUBMIT_SYNC, SESSION);
    gone.drop();
    slow.unsent = SIZE_MAX;
    leader->send(SYNC, 0);
    leader->commit(Z(2, 1));
    leader->send(SYNC, 0);
    leader->commit(Z(2, 2));
    EXPECT_FALSE(own.error);
    leader->send(SYNC, 0);
    EXPECT_EQ(own.error, ZK_OK);

    EXPECT_EQ(slow.lines(), Lines{});
    slow.unsent = 0;
    turn();
    EXPECT_EQ(slow.lines(), (Lines{"INFORM 2:1", "SYNC", "INFORM 2:2"}));
}

TEST_F(Proxying, LetsOnlyTheLastToResumeASessionWrite)
{
    Link &first = attach(4), &second = attach(5);
    EXPECT_EQ(forwarded_opcode(first), OP_CREATE);
    second.send(REVALIDATE, -1, i64(SESSION) + i32(4000));
    EXPECT_EQ(moved, std::vector<int64_t>{SESSION});
    EXPECT_EQ(forwarded_opcode(first), OP_DELETE);
    EXPECT_EQ(forwarded_opcode(second), OP_CREATE);
    leader->send(REVALIDATE, -1, i64(SESSION) + '\1');
    EXPECT_EQ(first.lines(), Lines{});
    EXPECT_EQ(second.packets().at(0).data, i64(SESSION) + '\1');

    submit(SUBMIT_RESUME, SESSION);
    EXPECT_EQ(forwarded_opcode(second), OP_DELETE);
}

TEST_F(Proxying, PassesTouchesOn)
{
    Link &observer = attach(4);
    pass(TICK / 2);
    EXPECT_EQ(observer.lines(true), Lines{"PING"});
    observer.send(PING, 0, i64(SESSION) + i32(4000));
    leader->send(PING, 0);
    EXPECT_EQ(leader->packets().back().data, i64(SESSION) + i32(4000));
}

TEST_F(Proxying, DropsASilentObserverAndAllOfThemWithItsLeader)
{
    Link &silent = attach(4), &other = attach(5);
    for (int i = 0; i < 5; i++) {
        EXPECT_FALSE(silent.closed);
        pass(TICK);
        leader->send(PING, 0);
        other.send(PING, 0, "");
    }
    EXPECT_TRUE(silent.closed);
    EXPECT_FALSE(other.closed);
    leader->drop();
    EXPECT_TRUE(other.closed);
}

TEST_F(Master, DropsAnObserverThatFallsTooFarBehindAndGoesOn)
{
    options.backlog_bytes = 1000;
    Link &leader = serve();
    Link &observer = arrive(greeting(4) + packet(ACKEPOCH, Z(1, 2), i32(1)));
    leader.send(SYNC, 0);
    observer.send(ACK, Z(2, 0));
    observer.unsent = SIZE_MAX;
    for (int counter = 1; counter <= 40; counter++) {
        leader.commit(Z(2, counter));
        EXPECT_EQ(sessions(), 2 + counter);
        EXPECT_EQ(observer.closed, counter * txn(0).size() > 1000);
    }
}

TEST_F(Master, KeepsNoMoreHistoryThanALearnerMayLagBy)
{
    options.backlog_bytes = 1000;
    config.quorum.observer_master_cache_bytes = 1 << 20;
    Link &leader = serve();
    for (int counter = 1; counter <= 100; counter++)
        leader.commit(Z(2, counter));
    Link &observer = arrive(greeting(4) + packet(ACKEPOCH, Z(1, 2), i32(1)));
    observer.unsent = SIZE_MAX;
    leader.send(SYNC, 0);
    turn();
    observer.unsent = 0;
    turn();
    EXPECT_FALSE(observer.closed);
    EXPECT_EQ(observer.lines().back(), "NEWLEADER 2:0");
}

struct Relaying : Master {
    Link *leader = &serve(BEATING_PADDOCK);
    Bytes hello = greeting(4, BEATING_PADDOCK, i64(1));
    Link *observer = &arrive(hello);

    void relay(const Bytes &packets)
    {
        leader->send(RELAY, 1, packets);
    }

    void go_live()
    {
        observer->send(ACKEPOCH, Z(1, 2), i32(1));
        relay(packet(COMMIT, Z(1, 2)) + packet(NEWLEADER, Z(2, 0)) + packet(UPTODATE, -1));
        EXPECT_EQ(observer->lines(), (Lines{"DIFF 1:2", "NEWLEADER 2:0", "UPTODATE"}));
    }
};

TEST_F(Relaying, LeavesTheGreetingToTheLeaderAndSyncsOnceItHasCaughtUp)
{
    EXPECT_EQ(relayed(*leader).out, hello);
    EXPECT_EQ(observer->lines(), Lines{});
    relay(packet(LEADERINFO, Z(2, 0), "as it is"));
    EXPECT_EQ(observer->packets().at(0).data, "as it is");

    observer->send(ACKEPOCH, Z(1, 2), i32(1));
    EXPECT_EQ(relayed(*leader).lines(), Lines{"ACKEPOCH 1:2"});
    leader->propose(Z(2, 1));
    relay(packet(COMMIT, Z(2, 1)) + packet(PASSWORDS, -1, "") + packet(NEWLEADER, Z(2, 0)));
    EXPECT_EQ(observer->lines(), Lines{});
    leader->send(COMMIT, Z(2, 1));
    EXPECT_EQ(observer->lines(),
              (Lines{"DIFF 2:1", "PROPOSAL 2:1", "COMMIT 2:1", "PASSWORDS", "NEWLEADER 2:0"}));
}

TEST_F(Relaying, GoesAsFarAsTheLeaderSaysAndLetsPingsPass)
{
    go_live();
    leader->commit(Z(2, 1));
    leader->commit(Z(2, 2));
    EXPECT_EQ(observer->lines(), Lines{});
    observer->unsent = SIZE_MAX;
    relay(packet(COMMIT, Z(2, 1)) + packet(SYNC, 0) + packet(COMMIT, Z(2, 2)) + packet(PING, 0));
    observer->unsent = 0;
    turn();
    EXPECT_EQ(observer->lines(true), (Lines{"PING", "INFORM 2:1", "SYNC", "INFORM 2:2"}));
}

TEST_F(Relaying, HoldsASyncBackWhileItLagsBehindTheLeader)
{
    go_live();
    relay(packet(COMMIT, Z(2, 1)) + packet(SYNC, 0));
    leader->propose(Z(2, 1));
    EXPECT_EQ(observer->lines(), Lines{});
    leader->send(COMMIT, Z(2, 1));
    EXPECT_EQ(observer->lines(), (Lines{"INFORM 2:1", "SYNC"}));
}

TEST_F(Relaying, PassesOnWhatCameJustBeforeAHandOver)
{
    go_live();
    leader->feed(packet(RELAY, 1, packet(TRANSFER, -1, i32(ZK_OK))) + packet(HANDOVER, -1, i64(2)));
    EXPECT_TRUE(observer->closed);
    EXPECT_EQ(observer->packets().at(0).type, TRANSFER);
}

TEST_F(Relaying, PassesTheEndOfALinkOnInBothDirections)
{
    observer->drop();
    EXPECT_TRUE(relayed(*leader).closed);
    relay(packet(LEADERINFO, Z(2, 0)));
    Link &again = arrive(hello);
    EXPECT_EQ(again.lines(), Lines{});
    leader->send(RELAY, 2);
    EXPECT_TRUE(again.closed);
    EXPECT_FALSE(leader->closed);
}

// The member under test leads, and observer 4 comes through follower 1.
struct LeadingMasters : testing::Test, Rig {
    Link *master;

    LeadingMasters() : Rig(3, members(3, 1))
    {
        history = first_epoch(3);
        master = &lead(BEATING_PADDOCK);
    }

    void attach(Link &through, Kind kind = ZOOKEEPER)
    {
        through.send(RELAY, 1, greeting(4, kind));
        through.send(RELAY, 1, packet(ACKEPOCH, Z(1, 1), i32(1)));
        through.send(RELAY, 1, packet(ACK, Z(2, 0)));
        EXPECT_EQ(relayed(through).lines(), (Lines{"LEADERINFO 2:0", "COMMIT 1:3", "NEWLEADER 2:0",
                                                   "UPTODATE", "COMMIT 1:3"}));
    }

    static Bytes write()
    {
        return i32(REQUEST) + i64(-1) +
               str(i64(SESSION) + i32(7) + i32(OP_CREATE) + create_body("/a")) + i32(0);
    }
};

TEST_F(LeadingMasters, SendsARelayedObserverNoTransaction)
{
    attach(*master);
    master->send(RELAY, 1, write());
    open_session(9);
    master->send(ACK, Z(2, 2));
    EXPECT_TRUE(has_node("/a"));
    EXPECT_EQ(relayed(*master).lines(), Lines{"COMMIT 2:2"});
    EXPECT_EQ(status().learners[1].master_id, 1);
}

TEST_F(LeadingMasters, TellsAnObserversSessionFromItsMasters)
{
    attach(*master);
    master->send(REVALIDATE, -1, i64(SESSION) + i32(4000));
    master->send(RELAY, 1, write());
    master->send(ACK, Z(2, 2));
    EXPECT_EQ(status().counters.commits, 2);
    EXPECT_FALSE(has_node("/a"));
}

TEST_F(LeadingMasters, IgnoresWhatComesLateThroughAnEarlierMaster)
{
    attach(*master);
    attach(join(2, BEATING_PADDOCK));
    master->send(RELAY, 1, write());
    EXPECT_TRUE(relayed(*master).closed);
    EXPECT_EQ(status().last_logged_zxid, Z(1, 3));
    EXPECT_FALSE(master->closed);
}

TEST_F(LeadingMasters, AnswersAnObserversTransferBeforeItHandsOver)
{
    attach(*master, OLD_PADDOCK);
    master->send(RELAY, 1, packet(TRANSFER, -1, i64(1)));
    std::vector<Packet> sent = master->packets();
    EXPECT_EQ(sent.at(0).data, packet(TRANSFER, -1, i32(ZK_OK)));
    EXPECT_EQ(sent.back().type, HANDOVER);
}

TEST_F(LeadingMasters, LosesTheObserversWithTheirMaster)
{
    join(2, BEATING_PADDOCK);
    attach(*master);
    EXPECT_EQ(status().learner_count, 3U);
    master->drop();
    EXPECT_EQ(status().learner_count, 1U);
}

TEST_F(LeadingMasters, RefillsThroughAMasterOnlyOnceAQuorumHasAnswered)
{
    master->send(RELAY, 1, greeting(4, PADDOCK, "", {MARK_BLANK, 0}));
    master->send(RELAY, 1, packet(ACKEPOCH, -1, i32(0)));
    EXPECT_EQ(relayed(*master).lines(), Lines{"LEADERINFO 2:0"});
    for (int pings = 0; pings < 2; pings++)
        master->send(PING, 0, "");
    EXPECT_EQ(relayed(*master).lines(), (Lines{"COMMIT 1:3", "NEWLEADER 2:0"}));
}

TEST_F(LeadingMasters, TakesNoVoterAndNoBadBytesOnARelayedLink)
{
    master->send(RELAY, 1, packet(FOLLOWERINFO, Z(1, 0), i64(2) + i32(0x10000) + i64(0)));
    EXPECT_TRUE(relayed(*master).closed);
    master->send(RELAY, 2, greeting(4) + "not a packet");
    EXPECT_TRUE(relayed(*master, 2).closed);
    EXPECT_FALSE(master->closed);
}

// The member under test is observer 4, and member 1 leads.
struct Seeking : Following {
    Seeking() : Following(4, members(3, 1))
    {
        config.quorum.observer_master_port = MASTER_PORT;
        options.random = 2; // so its own order begins with member 3
        start();
    }

    Link &next_dial(int64_t vote_epoch = 2)
    {
        for (int waits = 0; waits < 100; waits++, pass(10)) {
            for (int64_t id = 1; id <= 3 && status().role == PEER_LOOKING; id++)
                vote(id, id == 1 ? PEER_LEADING : PEER_FOLLOWING, 1, 0, 0, vote_epoch);
            for (auto &[id, link] : links) {
                if (link.port != PEER_PORT_ELECTION && !link.closed)
                    return link;
            }
        }
        throw std::runtime_error("no dial");
    }

    Link &reach(int64_t its_epoch)
    {
        Link &link = next_dial();
        consensus_link_up(c, link.id);
        turn();
        EXPECT_TRUE(link.packets().at(0).data.ends_with(i64(1)));
        link.send(LEADERINFO, Z(its_epoch, 0), i32(0x10000));
        return link;
    }
};

TEST_F(Seeking, TriesTheFollowersInTurnAndTheLeaderOnlyAfterSyncLimit)
{
    int64_t began = now, last = 0;
    Link *link = &next_dial();
    for (; link->port == PEER_PORT_MASTER; link = &next_dial()) {
        ASSERT_LT(now - began, 7 * TICK);
        EXPECT_NE(link->dialled, 1);
        EXPECT_NE(link->dialled, std::exchange(last, link->dialled));
        link->drop();
    }
    EXPECT_EQ(link->dialled, 1);
    EXPECT_GE(now - began, 5 * TICK);
}

TEST_F(Seeking, PrefersAPaddock)
{
    vote(3, PEER_FOLLOWING, 1, 0, 0, 2);
    election_link(2).feed(str(i32(PEER_FOLLOWING) + i64(1) + i64(0) + i64(1) + i64(2) + i32(2) +
                              str("") + tag(BEATING_PADDOCK) + i32(-1)));
    vote(1, PEER_LEADING, 1, 0, 0, 2);
    pass(100);
    EXPECT_EQ(next_dial().dialled, 2);
}

TEST_F(Seeking, LeavesAMasterThatDoesNotAnswer)
{
    Link &frozen = next_dial();
    consensus_link_up(c, frozen.id);
    turn();
    pass(TICK);
    EXPECT_TRUE(frozen.closed);
    EXPECT_NE(next_dial().dialled, frozen.dialled);
}

TEST_F(Seeking, LeavesAMasterOfAnEarlierEpoch)
{
    EXPECT_TRUE(reach(1).closed);
    EXPECT_FALSE(reach(2).closed);
}

TEST_F(Seeking, KeepsWhatAMasterThatIsBehindWouldCut)
{
    Link &first = reach(2);
    first.feed(packet(DIFF, 0) + packet(NEWLEADER, Z(2, 0)) + packet(UPTODATE, -1));
    first.send(INFORM, Z(2, 1), txn(Z(2, 1)));
    EXPECT_EQ(serving, SERVING_OBSERVER);
    EXPECT_EQ(status().master_id, first.dialled);
    first.drop();

    Link &behind = reach(2);
    EXPECT_NE(behind.dialled, first.dialled);
    behind.send(TRUNC, Z(1, 2));
    EXPECT_TRUE(behind.closed);
    EXPECT_EQ(status().last_logged_zxid, Z(2, 1));
}

} // namespace
