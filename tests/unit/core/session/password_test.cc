#include "tests/unit/core/serve/test_server.h"

#include <gtest/gtest.h>

extern "C" {
#include "core/session/tracker.h"
}

namespace
{

using Members = std::vector<known_member>;

constexpr int64_t DAY_MS = 24 * 60 * 60 * 1000;
constexpr int64_t OLD_SESSION = 0x0100000000000001;

known_member paddock(int64_t id, password_setting setting = PASSWORDS_AUTO)
{
    return {id, SOFTWARE_PADDOCK, setting};
}

known_member zookeeper(int64_t id)
{
    return {id, SOFTWARE_ZOOKEEPER, PASSWORDS_AUTO};
}

known_member absent(int64_t id)
{
    return {id, SOFTWARE_UNKNOWN, PASSWORDS_AUTO};
}

const Members ALL_PADDOCK = {paddock(1), paddock(2), paddock(3)};
const Members GOING_BACK = {paddock(1), paddock(2, PASSWORDS_ZOOKEEPER), paddock(3)};

std::string derived(int64_t session)
{
    std::string password(PASSWORD_BYTES, 0);
    session_zookeeper_password(session, (uint8_t *)password.data());
    return password;
}

struct Policy : password_policy {
    Leader leader;
    int64_t epoch = 1;
    int64_t wall_ms = 1000 * DAY_MS;
    std::string new_secret;

    explicit Policy(char secret_byte = 7)
        : password_policy{}, new_secret(SESSION_SECRET_BYTES, secret_byte)
    {
    }

    ~Policy()
    {
        password_policy_free(this);
    }

    bool decide(const Members &known)
    {
        password_facts facts{epoch,
                             wall_ms,
                             known.data(),
                             known.size(),
                             leader.tree,
                             (const uint8_t *)new_secret.data(),
                             0};
        return password_policy_decide(this, &facts);
    }

    void restart(int64_t current_epoch, bool other_server_ran = false)
    {
        password_policy_recover(this, {false, other_server_ran, 1, current_epoch, current_epoch});
        epoch = current_epoch + 1;
    }

    std::string issue(int64_t session) const
    {
        std::string password(PASSWORD_BYTES, 0);
        password_policy_issue(this, session, (uint8_t *)password.data());
        return password;
    }

    bool accepts(int64_t session, const std::string &password) const
    {
        return password_policy_check(this, session, (const uint8_t *)password.data()) !=
               PASSWORD_REFUSED;
    }

    bool add_switched(const std::vector<int64_t> &ids, const std::vector<int64_t> &live)
    {
        session_tracker *tracker = session_tracker_create(1);
        for (int64_t id : live)
            session_tracker_add(tracker, id, 1, SESSION_UNOWNED, 0);
        bool changed = password_policy_add_switched(this, ids.data(), ids.size(), tracker);
        session_tracker_destroy(tracker);
        return changed;
    }

    std::string why() const
    {
        buffer text{};
        password_policy_explain(this, wall_ms, &text);
        return take_text(&text);
    }

    std::string bytes() const
    {
        buffer out{};
        password_policy_put(&out, this);
        return take_text(&out);
    }
};

TEST(PasswordPolicy, ANewEnsembleUsesTheSecretAtOnce)
{
    Policy p;
    password_policy_recover(&p, {false, false, 0, 0, 0});
    EXPECT_TRUE(p.decide({paddock(1), paddock(2), absent(3)}));
    EXPECT_EQ(p.issue(OLD_SESSION),
              "\xc0\xb7\x61\xa4\x41\xa9\xae\xd3\xf5\x58\x5b\x99\xc5\x7a\xbf\x05");
    int64_t session = password_policy_session_id(&p, OLD_SESSION);
    EXPECT_EQ(session >> 56, 1);
    EXPECT_TRUE(p.accepts(session, p.issue(session)));
    EXPECT_FALSE(p.accepts(session, p.issue(session + 1)));
    EXPECT_FALSE(p.accepts(session, derived(session)));
    EXPECT_FALSE(p.decide({paddock(1), absent(2), absent(3)}));
}

TEST(PasswordPolicy, AZooKeeperHoldsItsFormWhileDownAndForSevenDaysMore)
{
    Policy p;
    p.decide({paddock(1), paddock(2), zookeeper(3)});
    p.wall_ms += 30 * DAY_MS;
    p.decide({paddock(1, PASSWORDS_SECRET), paddock(2), absent(3)});
    EXPECT_EQ(p.why(), "member 3 was last seen as a ZooKeeper");
    EXPECT_FALSE(p.has_secret);
    p.decide({paddock(1), paddock(2), {3, SOFTWARE_OLDER_PADDOCK, PASSWORDS_AUTO}});
    EXPECT_EQ(p.why(), "member 3 was last seen as an older Paddock");

    p.wall_ms += 30 * DAY_MS;
    p.decide(ALL_PADDOCK);
    EXPECT_EQ(p.why(), "a way back to the previous server is kept for another 168 h");
    p.wall_ms += 7 * DAY_MS - 1;
    p.restart(1);
    p.decide(ALL_PADDOCK);
    EXPECT_EQ(p.issue(OLD_SESSION), derived(OLD_SESSION));
    EXPECT_EQ(password_policy_session_id(&p, OLD_SESSION), OLD_SESSION);
    p.wall_ms++;
    EXPECT_TRUE(p.decide(ALL_PADDOCK));
    EXPECT_TRUE(p.secret_form);
}

TEST(PasswordPolicy, AfterATakeOverTheWaitBeginsOnceEveryMemberIsSeenOrRemoved)
{
    Policy p;
    p.restart(4);
    p.decide({paddock(1), paddock(2), absent(3)});
    p.wall_ms += 30 * DAY_MS;
    p.decide({paddock(1), paddock(2), absent(3)});
    EXPECT_EQ(p.why(), "member 3 has not been seen since the data was taken over");
    p.decide({paddock(1), absent(2)});
    EXPECT_EQ(p.wait_until_ms, p.wall_ms + 7 * DAY_MS);
}

TEST(PasswordPolicy, TheSettingsSkipTheWaitOrHoldZooKeepersForm)
{
    Policy p;
    p.restart(4);
    p.decide({paddock(1, PASSWORDS_SECRET), paddock(2), absent(3)});
    EXPECT_TRUE(p.secret_form);
    p.decide(ALL_PADDOCK);
    EXPECT_TRUE(p.secret_form);
    p.decide(GOING_BACK);
    p.decide({paddock(1, PASSWORDS_SECRET), absent(2), paddock(3)});
    EXPECT_EQ(p.why(), "paddock.sessionPasswords is zookeeper on member 2");
    p.decide(ALL_PADDOCK);
    EXPECT_TRUE(p.secret_form);
}

TEST(PasswordPolicy, NoSwitchRefusesThePasswordThatAClientLastGot)
{
    Policy p;
    p.decide(ALL_PADDOCK);
    int64_t session = password_policy_session_id(&p, OLD_SESSION);
    std::string secret = p.issue(session);
    p.add_switched({OLD_SESSION}, {OLD_SESSION});
    for (const Members &members : {GOING_BACK, ALL_PADDOCK}) {
        p.decide(members);
        EXPECT_TRUE(p.accepts(session, secret));
        EXPECT_TRUE(p.accepts(session, derived(session)));
        EXPECT_TRUE(p.accepts(OLD_SESSION, derived(OLD_SESSION)));
    }
    EXPECT_EQ(p.issue(session), secret);
}

TEST(PasswordPolicy, ANewTagIsNotThatOfALiveSession)
{
    Policy lost, p;
    lost.decide(ALL_PADDOCK);
    int64_t session = password_policy_session_id(&lost, OLD_SESSION);
    p.leader.write({OP_CREATE_SESSION, i32(1000)}, session);
    p.decide(ALL_PADDOCK);
    EXPECT_TRUE(p.accepts(session, derived(session)));
}

TEST(PasswordPolicy, ASwitchedSessionIsProtectedAndForgottenWhenItEnds)
{
    Policy p;
    p.decide(ALL_PADDOCK);
    EXPECT_TRUE(p.add_switched({9, -5, 9, 4}, {-5, 8, 9}));
    EXPECT_FALSE(p.add_switched({9}, {-5, 8, 9}));
    EXPECT_FALSE(p.accepts(9, derived(9)));
    EXPECT_FALSE(p.accepts(-5, derived(-5)));
    EXPECT_TRUE(p.accepts(8, derived(8)));
    EXPECT_TRUE(p.add_switched({}, {8}));
    EXPECT_EQ(p.switched.size, 0U);
}

TEST(PasswordPolicy, ItSeesThatAnotherServerHasRun)
{
    for (auto [current_epoch, ran] : {std::pair{3, false}, {1, true}}) {
        Policy p, peer;
        p.decide(ALL_PADDOCK);
        password_policy_copy(&peer, &p);
        peer.add_switched({9}, {9});
        std::string secret = p.issue(OLD_SESSION);
        p.restart(current_epoch, ran);
        password_policy_merge(&peer, &p);
        peer.epoch = p.epoch;
        peer.decide(ALL_PADDOCK);
        EXPECT_EQ(peer.wait_until_ms, peer.wall_ms + 7 * DAY_MS);
        EXPECT_TRUE(peer.accepts(OLD_SESSION, secret));
    }
}

TEST(PasswordPolicy, AMemberThatHasOnlyLostTheFileDoesNotOutrankItsPeers)
{
    Policy p, peer;
    peer.decide(ALL_PADDOCK);
    p.restart(1);
    password_policy_merge(&p, &peer);
    EXPECT_EQ(p.bytes(), peer.bytes());
}

TEST(PasswordPolicy, ASecretThatNeverCameIntoForceLosesToTheOneThatDid)
{
    Policy stale(1), chosen(2);
    stale.decide(ALL_PADDOCK);
    chosen.epoch = 2;
    chosen.decide(ALL_PADDOCK);
    std::string secret = chosen.issue(OLD_SESSION);
    password_policy_follow_other(&stale, 3, zookeeper(2));
    password_policy_merge(&chosen, &stale);
    password_policy_merge(&stale, &chosen);
    for (const Policy *p : {&stale, &chosen}) {
        EXPECT_EQ(p->why(), "member 2 was last seen as a ZooKeeper");
        EXPECT_TRUE(p->accepts(OLD_SESSION, secret));
    }
}

TEST(PasswordPolicy, IsReadBackWholeOrNotAtAll)
{
    Policy p, read;
    p.decide(ALL_PADDOCK);
    p.add_switched({3, 4}, {3, 4});
    std::string bytes = p.bytes();
    for (size_t size = 0; size < bytes.size(); size++)
        EXPECT_FALSE(password_policy_read(slice_of(bytes.data(), size), &read)) << size;
    EXPECT_EQ(read.version, 0);
    ASSERT_TRUE(password_policy_read(bytes_of(bytes), &read));
    EXPECT_EQ(read.bytes(), bytes);
}

struct Handshakes : testing::Test, TestServer {
    Policy policy;

    struct Greeting {
        Client *client;
        int64_t session;
        std::string password;
    };

    void put_in_force(const Members &members)
    {
        policy.decide(members);
        passwords_in_force in_force{&policy, true, false};
        gateway_set_passwords(gateway, &in_force);
    }

    Greeting shake(int64_t session = 0, const std::string &password = "")
    {
        Client &client = greet(0, session, password);
        settle();
        std::string frame = client.take_frame();
        return {&client, load_i64(bytes_of(frame).data + 8), frame.substr(20, PASSWORD_BYTES)};
    }

    void ping_at(Client &client, int64_t now_ms)
    {
        client.send({OP_PING, ""});
        turn(0);
        queue_pair_send_touches(queue_pairs[0], &shards[0]);
        gateway_begin_turn(gateway, now_ms);
        const session_touch *touches;
        ASSERT_GT(gateway_take_touches(gateway, &touches), 0U);
    }

    std::vector<int64_t> switched()
    {
        const int64_t *sessions;
        size_t count = gateway_take_switched(gateway, &sessions);
        return {sessions, sessions + count};
    }
};

TEST_F(Handshakes, AWrongPasswordLeavesTheSessionsConnectionAlone)
{
    put_in_force(ALL_PADDOCK);
    Greeting owner = shake();
    EXPECT_EQ(shake(owner.session, derived(owner.session)).session, 0);
    owner.client->send(create_op("/still"));
    settle();
    EXPECT_NE(view_find(leader.tree, tree_view(leader.tree), slice_text("/still")), nullptr);
}

TEST_F(Handshakes, ALostGreetingDoesNotCostAnOlderSession)
{
    Greeting old = shake();
    put_in_force(ALL_PADDOCK);
    Greeting lost = shake(old.session, old.password);
    ping_at(*lost.client, 10000);
    Greeting again = shake(old.session, old.password);
    EXPECT_EQ(again.password, policy.issue(old.session));
    EXPECT_TRUE(switched().empty());

    EXPECT_EQ(shake(old.session, again.password).password, again.password);
    EXPECT_EQ(switched(), std::vector{old.session});
    EXPECT_EQ(shake(old.session, old.password).session, 0);
}

TEST_F(Handshakes, AClientThatStaysForItsTimeoutHasItsNewPassword)
{
    Greeting old = shake();
    put_in_force(ALL_PADDOCK);
    ping_at(*old.client, 20000);
    gateway_begin_turn(gateway, 0);
    EXPECT_TRUE(switched().empty());
    ping_at(*shake(old.session, old.password).client, 10001);
    EXPECT_EQ(switched(), std::vector{old.session});
    EXPECT_EQ(shake(old.session, old.password).session, 0);
}

TEST_F(Handshakes, AMemberThatLagsDoesNotCallASessionExpired)
{
    put_in_force(ALL_PADDOCK);
    int64_t session = shake().session;
    Client &client = greet(1, session, derived(session));
    turn(1);
    admit();
    put_in_force(GOING_BACK);
    settle();
    EXPECT_TRUE(client_conn_is_closing(&client.conn));
    EXPECT_EQ(client.output, "");
    EXPECT_EQ(shake(session, derived(session)).session, session);
}

} // namespace
