// Heartbeats, leases, and clients that stay through a change of leader.
#include "tests/unit/consensus/following.h"
#include "tests/unit/consensus/leading.h"

#include <algorithm>

namespace
{

constexpr int64_t NONE = INT64_MIN;
constexpr int64_t SESSION = Z(1, 1);

struct Beat {
    int64_t epoch = 2;
    int64_t token = TOKEN;
    int64_t sent = 1;
    int64_t echo = NONE;
    int64_t batch = 0;
    int64_t committed = 0;
    Bytes touches;
};

void send_beat(Link &link, const Beat &b)
{
    link.feed(str(i32(0x5001) + i64(b.epoch) + i64(b.token) + i64(b.sent) + i64(b.echo) +
                  i64(b.batch) + i64(b.committed) + b.touches));
}

// Takes all that was sent on the link, and gives the last heartbeat in it.
std::optional<Beat> last_beat(Link &link)
{
    Bytes bytes = std::exchange(link.out, "");
    reader frames = reader_of(slice_in(bytes));
    if (bytes.starts_with(i64(-65536))) {
        reader_take(&frames, 16);
        reader_slice(&frames);
    }
    std::optional<Beat> last;
    while (frames.left_bytes > 0 && !frames.failed) {
        reader r = reader_of(reader_slice(&frames));
        if (reader_i32(&r) == 0x5001)
            last = Beat{reader_i64(&r), reader_i64(&r), reader_i64(&r),          reader_i64(&r),
                        reader_i64(&r), reader_i64(&r), text_of(reader_rest(&r))};
    }
    return last;
}

struct Holding : Following {
    Link *leader = &serve(BEATING_PADDOCK);

    Request &write(int64_t session = SESSION)
    {
        return submit(SUBMIT_WRITE, session, OP_DELETE, str("/absent") + i32(-1));
    }

    // The transaction that a leader makes of it.
    static Bytes txn_of(const Request &request, int64_t zxid)
    {
        return txn(zxid, OP_ERROR, i32(ZK_NO_NODE), request.own.request.session,
                   request.own.forwarded_cxid);
    }

    // Member 2 leads next, with these after our history. As far as the fence, which is left out.
    Link &next_leader(const std::vector<Bytes> &txns = {})
    {
        leader->drop();
        Link &next = approach(2, 3, BEATING_PADDOCK);
        next.send(DIFF, 0);
        for (const Bytes &bytes : txns) {
            int64_t zxid = load_i64(slice_in(bytes).data + 12);
            next.feed(packet(PROPOSAL, zxid, bytes) + packet(COMMIT, zxid));
        }
        next.feed(packet(NEWLEADER, Z(3, 0)) + packet(UPTODATE, -1));
        EXPECT_EQ(next.lines().back(), "REQUEST");
        return next;
    }

    bool answers() const
    {
        return serving != SERVING_NOTHING && now < lease;
    }
};

TEST_F(Holding, AnswersWhatTheHistoryHasAndSubmitsTheRestBehindAFence)
{
    Request &committed = write();
    Request &lost = write();
    Link &next = next_leader({txn_of(committed, Z(2, 1))});
    EXPECT_EQ(committed.zxid, Z(2, 1));
    EXPECT_FALSE(lost.error);
    EXPECT_EQ(serving, SERVING_FOLLOWER);
    EXPECT_FALSE(answers());
    EXPECT_FALSE(consensus_has_room(c));

    next.send(SYNC, 0);
    EXPECT_TRUE(answers());
    EXPECT_EQ(next.lines(), Lines{"REQUEST"});
    next.feed(packet(PROPOSAL, Z(3, 1), txn_of(lost, Z(3, 1))) + packet(COMMIT, Z(3, 1)));
    EXPECT_EQ(lost.zxid, Z(3, 1));
}

TEST_F(Holding, TakesAnOpenProposalAfterUpToDateForItsWrite)
{
    Request &open = write();
    Link &next = next_leader();
    next.feed(packet(PROPOSAL, Z(3, 1), txn_of(open, Z(3, 1))) + packet(COMMIT, Z(3, 1)));
    next.out.clear();
    next.send(SYNC, 0);
    EXPECT_EQ(open.zxid, Z(3, 1));
    EXPECT_EQ(next.lines(), Lines{});
}

TEST_F(Holding, KeepsASyncInItsPlace)
{
    Request &first = submit(SUBMIT_SYNC, SESSION);
    Request &second = write();
    Request &third = submit(SUBMIT_SYNC, SESSION);
    Link &next = next_leader({txn_of(second, Z(2, 1))});
    next.send(SYNC, 0);
    EXPECT_FALSE(third.error);
    next.send(SYNC, 0);
    EXPECT_EQ(answered, (std::vector<const Request *>{&first, &second, &third}));
}

TEST_F(Holding, DoesNotSubmitAgainForAClientThatHasMoved)
{
    Request &stale = write();
    int32_t resumed_on_2 = int32_t(1U << 31 | 2U << 23 | 1U << 22);
    Link &next =
        next_leader({txn(Z(2, 1), OP_ERROR, i32(ZK_SESSION_MOVED), SESSION, resumed_on_2)});
    next.send(SYNC, 0);
    EXPECT_EQ(stale.error, ZK_CONNECTION_LOSS);
    EXPECT_EQ(next.lines(), Lines{});
}

TEST_F(Holding, ClosesUnderAZooKeeper)
{
    Request &request = write();
    leader->drop();
    approach(2, 3, ZOOKEEPER);
    EXPECT_EQ(request.error, ZK_CONNECTION_LOSS);
    EXPECT_EQ(serving, SERVING_NOTHING);
}

TEST_F(Holding, ClosesBeforeASnapshot)
{
    Request &request = write();
    leader->drop();
    Link &next = approach(2, 3, BEATING_PADDOCK);
    EXPECT_FALSE(request.error);
    next.send(SNAP, Z(2, 9));
    EXPECT_EQ(request.error, ZK_CONNECTION_LOSS);
}

TEST_F(Holding, GivesUpAfterAThirdOfTheLongestSessionTimeout)
{
    config.session.max_timeout_ms = 30 * TICK;
    Request &request = write();
    leader->drop();
    pass(10 * TICK - 1);
    EXPECT_FALSE(request.error);
    pass(1);
    EXPECT_EQ(request.error, ZK_CONNECTION_LOSS);
}

TEST_F(Holding, AnswersOnlyForATimeoutFromWhatTheLeaderEchoes)
{
    int64_t began = now;
    pass(100);
    send_beat(election_link(1), {.echo = NONE});
    EXPECT_EQ(lease, began + TIMEOUT);
    send_beat(election_link(1), {.token = TOKEN + 1, .echo = now});
    EXPECT_EQ(lease, began + TIMEOUT);
    send_beat(election_link(1), {.echo = now - 10});
    EXPECT_EQ(lease, now - 10 + TIMEOUT);
}

TEST_F(Holding, LeavesASilentLeaderAndDoesNotWaitForItsVote)
{
    pass(TIMEOUT - 1);
    EXPECT_EQ(status().role, PEER_FOLLOWING);
    pass(1);
    EXPECT_EQ(status().role, PEER_LOOKING);
    vote(2, PEER_LOOKING, 3, Z(1, 2), 2);
    EXPECT_EQ(status().role, PEER_LEADING);
}

TEST_F(Holding, DoesNotBlameTheLeaderForAStallOfItsOwn)
{
    now += 10 * TIMEOUT / 5;
    consensus_set_time(c, now, now);
    turn();
    EXPECT_EQ(status().role, PEER_FOLLOWING);
    EXPECT_FALSE(answers());
}

TEST_F(Holding, StopsServingOnceItLagsBySyncLimit)
{
    for (int64_t began = now; now - began < 5 * TICK; pass(100)) {
        EXPECT_TRUE(answers());
        leader->send(PING, 0);
        send_beat(election_link(1), {.echo = now, .committed = Z(2, 1)});
    }
    send_beat(election_link(1), {.echo = now, .committed = Z(2, 1)});
    EXPECT_EQ(serving, SERVING_NOTHING);
}

TEST_F(Holding, DoesNotTakeASilentLeaderForLag)
{
    for (int64_t began = now; now - began < 5 * TICK - 200; pass(100)) {
        leader->send(PING, 0);
        send_beat(election_link(1), {.echo = now, .committed = Z(2, 1)});
    }
    for (int i = 0; i < 10; i++)
        pass(100);
    EXPECT_EQ(status().role, PEER_LOOKING);
    EXPECT_TRUE(status().holding);
}

TEST_F(Holding, KeepsTouchesUntilALeaderHasThem)
{
    session_touch touch{SESSION, 4000};
    consensus_touch(c, &touch, 1);
    send_beat(election_link(1), {});
    EXPECT_EQ(last_beat(election_link(1))->touches, i64(SESSION) + i32(4000));

    next_leader().send(SYNC, 0);
    send_beat(election_link(2), {.epoch = 3});
    Beat again = *last_beat(election_link(2));
    EXPECT_EQ(again.touches, i64(SESSION) + i32(4000));
    send_beat(election_link(2), {.epoch = 3, .batch = again.batch});
    EXPECT_EQ(last_beat(election_link(2))->touches, "");
}

TEST_F(Holding, GoesOnWithTheDeadlinesOfALeaderThatHandsOver)
{
    leader->send(DEADLINES, -1, i64(SESSION) + i32(1000 * TICK) + i32(3 * TICK));
    leader->send(HANDOVER, -1, i64(3));
    epoch = 2;
    Link &follower = accept(PEER_PORT_QUORUM);
    follower.send(FOLLOWERINFO, Z(2, 0), i64(1) + i32(0x10000) + i64(0));
    follower.send(ACKEPOCH, Z(1, 2), i32(2));
    follower.send(ACK, Z(3, 0));
    ASSERT_EQ(serving, SERVING_LEADER);
    for (int64_t began = now; status().counters.sessions_expired == 0; pass(50)) {
        ASSERT_LT(now - began, 5 * TICK);
        follower.send(PING, 0, "");
    }
    EXPECT_EQ(status().counters.sessions_expired, 1);
}

struct Beating : Leading {
    Link *follower = &lead(BEATING_PADDOCK);

    // Member 1 answers each heartbeat.
    void live_for(int64_t ms, const Bytes &touches = "")
    {
        for (int64_t end = now + ms; now < end; pass(50)) {
            follower->send(PING, 0, "");
            if (std::optional<Beat> beat = last_beat(election_link(1)))
                send_beat(election_link(1),
                          {.token = beat->token, .echo = beat->sent, .touches = touches});
        }
    }

    int64_t open(int32_t timeout_ms)
    {
        open_session(9, timeout_ms);
        follower->send(ACK, status().last_logged_zxid);
        return 9;
    }
};

TEST_F(Beating, ALeaderThatIsCutOffStopsAnsweringWhenTheOthersReplaceIt)
{
    live_for(TICK);
    EXPECT_GT(lease, now);
    EXPECT_LE(lease, now + TIMEOUT);
    pass(TIMEOUT);
    EXPECT_LE(lease, now);
    pass(200);
    EXPECT_EQ(status().role, PEER_LOOKING);
    EXPECT_TRUE(status().holding);
}

TEST_F(Beating, TouchesThatComeWithHeartbeatsKeepASession)
{
    int64_t session = open(2 * TICK);
    live_for(10 * TICK, i64(session) + i32(2 * TICK));
    EXPECT_EQ(status().counters.sessions_expired, 0);
    live_for(3 * TICK + 200);
    EXPECT_EQ(status().counters.sessions_expired, 1);
}

TEST_F(Beating, ALeaderThatWasPausedAsksBeforeItExpiresAnything)
{
    int64_t session = open(2 * TICK);
    live_for(TICK);
    now += 4 * TICK;
    consensus_set_time(c, now, now);
    turn();
    EXPECT_EQ(status().counters.sessions_expired, 0);
    live_for(TICK, i64(session) + i32(2 * TICK));
    EXPECT_EQ(status().counters.sessions_expired, 0);
    EXPECT_EQ(status().role, PEER_LEADING);
}

TEST_F(Beating, ALearnerThatSendsAllButHeartbeatsIsDropped)
{
    live_for(TICK);
    for (int64_t began = now; !follower->closed; pass(50)) {
        ASSERT_LE(now - began, 6 * TIMEOUT);
        follower->send(PING, 0, "");
    }
}

TEST_F(Beating, AResumeIsRecordedInTheHistory)
{
    follower->send(REVALIDATE, -1, i64(SESSION) + i32(4000));
    EXPECT_EQ(follower->lines(), (Lines{"REVALIDATE", "PROPOSAL 2:1"}));
}

TEST_F(Beating, ADeposedLeaderKnowsItsOwnWritesByZxid)
{
    Request &kept = create("/kept");
    Request &cut = create("/cut");
    follower->drop();
    pass(200);
    Link &next = approach(1, 3, BEATING_PADDOCK);
    next.feed(packet(TRUNC, Z(2, 1)));
    next.feed(packet(NEWLEADER, Z(3, 0)) + packet(UPTODATE, -1));
    EXPECT_EQ(kept.zxid, Z(2, 1));
    EXPECT_FALSE(cut.error);
    next.out.clear();
    next.send(SYNC, 0);
    EXPECT_EQ(next.lines(), Lines{"REQUEST"});
}

} // namespace
