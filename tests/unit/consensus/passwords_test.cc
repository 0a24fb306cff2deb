#include "tests/unit/consensus/following.h"
#include "tests/unit/consensus/leading.h"

namespace
{

constexpr int64_t DAY_MS = 24 * 60 * 60 * 1000;

// With no members and no switched sessions. A `secret` of 0 means ZooKeeper's form, and no secret.
Bytes policy(int64_t version, char secret)
{
    return i64(version) + Bytes(1, secret != 0) + i32(secret != 0 ? 0x800 : 0) + i64(0) +
           i64(version >> 32) + str(Bytes(secret != 0 ? SESSION_SECRET_BYTES : 0, secret)) +
           i32(0) + i32(0);
}

struct LeadingPasswords : Leading {
    // As far as NEWLEADER, with what a current Paddock says in its promise.
    Link &report(int64_t id, const Bytes &its_policy, password_setting setting = PASSWORDS_AUTO)
    {
        Link &link = knock(id);
        link.out.clear();
        link.send(ACKEPOCH, status().last_logged_zxid, i32(1) + i32(setting) + str(its_policy));
        return link;
    }

    Link &lead_on(const Bytes &its_policy)
    {
        start();
        win_election();
        Link &link = report(1, its_policy);
        link.send(ACK, Z(2, 0));
        link.out.clear();
        return link;
    }

    // The rig's votes are a ZooKeeper's.
    void win_election()
    {
        for (int64_t id : {1, 2})
            election_link(id).feed(str(i32(PEER_LOOKING) + i64(3) + i64(Z(1, 3)) + i64(1) + i64(1) +
                                       i32(2) + str("") + tag(PADDOCK) + i32(-1) + mark_bytes({})));
    }
};

TEST_F(LeadingPasswords, ALeaderGoesOnWithTheSecretThatItsQuorumReports)
{
    options.new_secret[0] = 'n';
    start();
    win_election();
    hold_passwords = true;
    Link &link = report(1, policy(Z(1, 4), 's'));
    EXPECT_EQ(disk, Lines{"accepted 2"});
    hold_passwords = false;
    turn();
    EXPECT_EQ(link.lines(), (Lines{"DIFF 1:3", "PASSWORDS", "NEWLEADER 2:0"}));
    EXPECT_FALSE(passwords.secret_form);

    link.send(ACK, Z(2, 0));
    EXPECT_EQ(link.lines(), (Lines{"PASSWORDSINFORCE", "UPTODATE"}));
    EXPECT_TRUE(passwords.secret_form);
    EXPECT_EQ(passwords.secret[0], 's');
}

TEST_F(LeadingPasswords, AServerOutsideTheMembershipCannotReplaceTheSecret)
{
    config.quorum.reconfig_enabled = true;
    start();
    win_election();
    Link &member = knock(1);
    member.out.clear();
    EXPECT_FALSE(report(9, policy(Z(1, 9), 'x')).closed);
    member.send(ACKEPOCH, status().last_logged_zxid,
                i32(1) + i32(PASSWORDS_AUTO) + str(policy(Z(1, 4), 's')));
    member.send(ACK, Z(2, 0));
    EXPECT_TRUE(passwords.secret_form);
    EXPECT_EQ(passwords.secret[0], 's');
}

TEST_F(LeadingPasswords, AChangeIsInForceOnlyOnceAQuorumHasStoredIt)
{
    Link &first = lead_on(policy(Z(1, 4), 's'));
    int64_t session = SESSION;
    consensus_sessions_switched(c, &session, 1);
    turn();
    EXPECT_EQ(first.lines(), Lines{"PASSWORDS"});
    EXPECT_FALSE(password_policy_protects(&passwords, SESSION));
    first.send(PASSWORDS, passwords.version + 1);
    EXPECT_EQ(first.lines(), Lines{"PASSWORDSINFORCE"});
    EXPECT_TRUE(password_policy_protects(&passwords, SESSION));
}

TEST_F(LeadingPasswords, AnotherServerIsSentNoSecretAndServesOnlyInItsOwnForm)
{
    Link &first = lead_on(policy(Z(1, 4), 's'));
    for (Kind kind : {OLD_PADDOCK, ZOOKEEPER}) {
        hold_passwords = true;
        Link &other = greet(2, Z(1, 3), kind);
        other.send(ACK, Z(2, 0));
        EXPECT_EQ(other.lines(), (Lines{"DIFF 1:3", "NEWLEADER 2:0"}));
        hold_passwords = false;
        turn();
        EXPECT_EQ(other.lines(), Lines{"UPTODATE"});
        EXPECT_FALSE(passwords.secret_form);
        EXPECT_EQ(may_have_zookeeper, kind == ZOOKEEPER);
    }
    EXPECT_EQ(first.lines().back(), "PASSWORDSINFORCE");
}

TEST_F(LeadingPasswords, AMemberThatWasNeverSeenMayBeAZooKeeper)
{
    lead_on(policy(Z(1, 4), 's'));
    EXPECT_TRUE(may_have_zookeeper);
    report(2, policy(0, 0)).send(ACK, Z(2, 0));
    EXPECT_FALSE(may_have_zookeeper);
}

TEST_F(LeadingPasswords, AMalformedPolicyDropsTheLink)
{
    lead_on(policy(Z(1, 4), 's'));
    EXPECT_TRUE(report(2, policy(Z(1, 4), 's').substr(0, 30)).closed);
    EXPECT_TRUE(report(2, policy(Z(9, 1), 's')).closed);
}

TEST_F(Following, StoresTheLeadersPolicyBeforeItsEpochAndUsesItOnlyWhenTold)
{
    Link &leader = promise(PADDOCK);
    hold_passwords = true;
    leader.feed(packet(DIFF, 0) + packet(PASSWORDS, -1, policy(Z(2, 1), 's')) +
                packet(NEWLEADER, Z(2, 0)));
    EXPECT_EQ(disk, Lines{});
    hold_passwords = false;
    turn();
    EXPECT_EQ(disk, Lines{"current 2"});
    EXPECT_FALSE(passwords.secret_form);
    leader.feed(packet(PASSWORDSINFORCE, -1, policy(Z(2, 1), 's')) + packet(UPTODATE, -1));
    EXPECT_TRUE(passwords.secret_form);

    leader.out.clear();
    hold_passwords = true;
    leader.send(PASSWORDS, -1, policy(Z(2, 2), 's'));
    EXPECT_EQ(leader.lines(), Lines{});
    hold_passwords = false;
    turn();
    EXPECT_EQ(leader.lines(), Lines{"PASSWORDS 2:2"});

    leader.drop();
    Link &older = approach(2, 3, OLD_PADDOCK);
    EXPECT_EQ(older.packets().at(0).data, i32(2));
    older.feed(packet(DIFF, 0) + packet(NEWLEADER, Z(3, 0)) + packet(UPTODATE, -1));
    EXPECT_FALSE(passwords.secret_form);
    EXPECT_EQ(passwords.secret[0], 's');
}

TEST(StandalonePasswords, TheWaitEndsWithNoRequestToPromptIt)
{
    Rig rig(0);
    rig.config.containers.check_interval_ms = 20 * DAY_MS;
    password_policy_recover(&rig.passwords, {.last_zxid = 1});
    rig.start();
    rig.pass(7 * DAY_MS - 1);
    EXPECT_FALSE(rig.passwords.secret_form);
    rig.pass(TICK);
    EXPECT_TRUE(rig.passwords.secret_form);
}

} // namespace
