#include <gtest/gtest.h>

#include <memory>
#include <random>

extern "C" {
#include "core/membership/membership.h"
#include "core/wire/protocol.h"
}

namespace
{

using Membership = std::unique_ptr<membership, decltype(&membership_free)>;

Membership parse(const std::string &text)
{
    error why{};
    Membership m(membership_parse(slice_of(text.data(), text.size()), &why), membership_free);
    if (!m)
        throw std::runtime_error(why.text);
    return m;
}

std::string refusal(const std::string &text)
{
    error why{};
    Membership m(membership_parse(slice_of(text.data(), text.size()), &why), membership_free);
    return m ? "accepted" : why.text;
}

std::string format(const Membership &m)
{
    buffer out{};
    membership_format(m.get(), &out);
    std::string text(reinterpret_cast<char *>(out.data), out.size);
    buffer_free(&out);
    return text;
}

std::string line(int id, const std::string &ending = "")
{
    return "server." + std::to_string(id) + "=h" + std::to_string(id) + ":1:2" + ending + "\n";
}

std::string servers(int count)
{
    std::string text;
    for (int id = 1; id <= count; id++)
        text += line(id);
    return text;
}

bool is_quorum(const Membership &m, std::initializer_list<int64_t> ids)
{
    voter_set voters = 0;
    for (int64_t id : ids)
        voters |= membership_voter_bit(m.get(), id);
    return membership_is_quorum(m.get(), voters);
}

TEST(Membership, IsWrittenAsZooKeeperWritesIt)
{
    auto m = parse("server.3=[2001:DB8::1]:2888:3888:OBSERVER;[::]:2181\n"
                   "version=100000000\r\n"
                   "server.2 = zk2.example.org\\:2888\\:3888;2181\n"
                   "server.1=[::ffff:10.0.0.1]:2888:3888:participant;");
    EXPECT_EQ(format(m),
              "server.1=10.0.0.1:2888:3888:participant\n"
              "server.2=zk2.example.org:2888:3888:participant;0.0.0.0:2181\n"
              "server.3=[2001:db8:0:0:0:0:0:1]:2888:3888:observer;[0:0:0:0:0:0:0:0]:2181\n"
              "version=100000000");
    EXPECT_EQ(m->version, 0x100000000);
    EXPECT_EQ(m->voter_count, 2U);
    EXPECT_EQ(membership_find(m.get(), 1)->client_port, PORT_NONE);
    EXPECT_EQ(membership_find(m.get(), 4), nullptr);
    EXPECT_EQ(format(parse(format(m))), format(m));
}

std::string written(const std::string &value)
{
    std::string text = format(parse("server.1=" + value));
    return text.substr(strlen("server.1="), text.find('\n') - strlen("server.1="));
}

TEST(Membership, SeveralAddressesAreWrittenByHostWithOneRole)
{
    EXPECT_EQ(written("b:3:4:observer | [::1]:5:6|a:1:2|B:3:4;7"),
              "[0:0:0:0:0:0:0:1]:5:6|a:1:2|b:3:4:observer;0.0.0.0:7");
    auto m = parse("server.1=b:1:2|a:1:2");
    EXPECT_STREQ(member_host(&m->members[0]), "a");
    EXPECT_TRUE(membership_equal(m.get(), parse("server.1=a:1:2|b:1:2").get()));
    for (const char *other : {"server.1=a:1:2", "server.1=a:1:2|b:1:3", "server.1=a:1:2|c:1:2"})
        EXPECT_FALSE(membership_equal(m.get(), parse(other).get())) << other;
}

TEST(Membership, AllHostNamesMustFitAVote)
{
    std::string text, host(250, 'h');
    for (int id = 1; id <= 255; id++)
        text += "server." + std::to_string(id) + "=a" + host + ":1:2|b" + host + ":1:2|c" + host +
                ":1:2:observer\n";
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "at most 160 KiB", refusal(text));
}

TEST(Membership, ASecureClientPortFollowsASecondSemicolon)
{
    EXPECT_EQ(written("a:1:2;3;4"), "a:1:2:participant;0.0.0.0:3;0.0.0.0:4");
    EXPECT_EQ(written("a:1:2;;[::1]:4"), "a:1:2:participant;;[0:0:0:0:0:0:0:1]:4");
    EXPECT_EQ(written("a:1:2;3;"), "a:1:2:participant;0.0.0.0:3");
    EXPECT_FALSE(
        membership_equal(parse("server.1=a:1:2;3;4").get(), parse("server.1=a:1:2;3").get()));
}

TEST(Membership, AWildcardGivesWayToTheHostsThatAreKnown)
{
    const char *const cases[][3] = {
        {"0.0.0.0:1:2;3", "a:1:2;9", "a:1:2;3"},
        {"[::]:5:6", "a:1:2|b:3:4", "a:5:6|b:5:6"},
        {"0.0.0.0:1:2|0.0.0.0:3:4", "a:1:2|b:3:4", "a:1:2|b:3:4"},
        {"0.0.0.0:1:2|c:3:4", "a:1:2", "a:1:2|c:3:4"},
        {"0.0.0.0:1:2", "[::]:1:2", "0.0.0.0:1:2"},
        {"a:1:2", "b:1:2", "a:1:2"},
    };
    const std::string key = "server.1=";
    for (const auto &[given, known, expected] : cases) {
        auto m = parse(key + given);
        EXPECT_EQ(membership_replace_wildcards(m.get(), parse(key + known).get()),
                  strcmp(given, expected) != 0);
        EXPECT_EQ(format(m), format(parse(key + expected)));
    }
}

TEST(Membership, AnotherEnsembleIsToldByItsHosts)
{
    auto own = parse("server.1=0.0.0.0:1:2\n" + line(2) + line(3));
    const std::pair<std::string, bool> cases[] = {
        {line(1) + "server.2=0.0.0.0:1:2\n" + line(3), false},
        {line(1) + "server.2=alias:1:2\nserver.3=x:5:6|H3:7:8", false},
        {line(1) + line(4), false},
        {"server.1=x1:1:2\nserver.2=0.0.0.0:1:2\nserver.3=x3:1:2", true},
        {"server.1=h2:1:2\nserver.2=h3:1:2", true},
    };
    for (const auto &[text, foreign] : cases)
        EXPECT_EQ(membership_names_other_hosts(own.get(), parse(text).get()), foreign) << text;
}

TEST(Membership, LinesComeInTheOrderOfAJavaHashMap)
{
    const std::string role = ":participant";
    EXPECT_EQ(format(parse(line(3) + line(17) + line(32))),
              line(32, role) + line(17, role) + line(3, role) + "version=0");
}

TEST(Membership, EqualityLooksAtMembersAndNotAtTheVersion)
{
    auto m = parse(servers(3));
    Membership copy(membership_copy(m.get()), membership_free);
    EXPECT_TRUE(membership_equal(m.get(), copy.get()));
    EXPECT_TRUE(membership_equal(m.get(), parse(servers(3) + "version=5").get()));
    for (const std::string &last : {line(4), line(3, ":observer"), line(3, ";9"), std::string()})
        EXPECT_FALSE(membership_equal(m.get(), parse(servers(2) + last).get())) << last;
}

TEST(Membership, RefusesBadTextAndSaysWhy)
{
    const std::pair<std::string, const char *> cases[] = {
        {"server.1=a:1", "membership:1: server.1: expected host:quorumPort"},
        {"server.1=::1:2888:3888", "brackets"},
        {"server.1=[::1:2888:3888", "expected host"},
        {"server.1=a:1:2;3;4;5", "expected host"},
        {"server.1=", "expected host"},
        {"server.1=a:1:1", "must differ"},
        {"server.1=a:1:70000", "'70000' is not a port"},
        {"server.1=a:1:2:voter", "participant or observer"},
        {"server.1=a:1:2||b:1:2", "expected host"},
        {"server.1=;2181", "expected host"},
        {"server.1=a:1:2|b:3:3", "must differ"},
        {"server.1=a:1:2:observer|b:1:2:participant", "different roles"},
        {"server.1=a:1:2|b:1:2|c:1:2|d:1:2|e:1:2|f:1:2|g:1:2|h:1:2|i:1:2", "at most 8 addresses"},
        {"server.1=a:1:2;;tls", "'tls' is not a port"},
        {"server.1=a\\nversion:1:2", "not a host"},
        {"server.1=" + std::string(256, 'a') + ":1:2", "not a host"},
        {"server.one=a:1:2", "'one' is not a whole number"},
        {"server.1=a:1:2\nserver.01=b:1:2", "membership:2: server.01: another line"},
        {"tickTime=1", "belong here"},
        {"version=xyz", "hexadecimal"},
        {servers(2) + "group.1=1", "server.2 is in no group"},
        {servers(2) + "group.1=1:2\ngroup.2=2", "already in a group"},
        {servers(2) + "group.1=1:2:3", "no line server.3"},
        {servers(2) + "group.1=1:2\nweight.1=-1", "a weight lies between"},
        {servers(65), "at most 64 participants"},
        {servers(256) + "server.257=not read", "255 members in all"},
    };
    for (const auto &[text, reason] : cases)
        EXPECT_PRED_FORMAT2(testing::IsSubstring, reason, refusal(text));
}

TEST(Quorum, IsAMajorityOfVoters)
{
    auto m = parse(servers(4) + line(5, ":observer"));
    EXPECT_TRUE(is_quorum(m, {1, 2, 4}));
    EXPECT_FALSE(is_quorum(m, {1, 2}));
    EXPECT_FALSE(is_quorum(m, {1, 2, 5, 6}));
    EXPECT_TRUE(is_quorum(Membership(membership_of_one(0), membership_free), {0}));

    auto largest = parse(servers(64));
    EXPECT_EQ(membership_voter_bit(largest.get(), 64), 1ULL << 63);
    EXPECT_FALSE(membership_is_quorum(largest.get(), ~0ULL << 32));
    EXPECT_TRUE(membership_is_quorum(largest.get(), ~0ULL << 31));
}

TEST(Quorum, WithGroupsIsMostOfTheWeightInMostOfTheGroups)
{
    auto m = parse(servers(8) + "group.1=3:2:1\ngroup.2=4:5\ngroup.3=6:7\ngroup.4=8\n"
                                "weight.4=3\nweight.8=0\n");
    EXPECT_TRUE(is_quorum(m, {1, 2, 4}));
    EXPECT_TRUE(is_quorum(m, {4, 6, 7}));
    EXPECT_FALSE(is_quorum(m, {1, 2, 3, 5, 6, 8}));
    EXPECT_FALSE(is_quorum(m, {}));
    EXPECT_EQ(membership_weight(m.get(), 4), 3);
    EXPECT_TRUE(format(m).ends_with(
        "group.1=1:2:3\ngroup.2=4:5\ngroup.3=6:7\ngroup.4=8\nweight.1=1\nweight.2=1\nweight.3=1\n"
        "weight.4=3\nweight.5=1\nweight.6=1\nweight.7=1\nweight.8=0\nversion=0"));
}

TEST(Quorum, NeverHasADisjointRival)
{
    std::mt19937 random(1);
    for (int round = 0; round < 200; round++) {
        std::map<unsigned, std::string> groups;
        std::string text = servers(8);
        for (int id = 1; id <= 8; id++) {
            groups[random() % 4] += std::to_string(id) + ":";
            text += "weight." + std::to_string(id) + "=" + std::to_string(random() % 4) + "\n";
        }
        for (const auto &[group, ids] : groups)
            text += "group." + std::to_string(group) + "=" + ids + "\n";
        auto m = parse(text);
        ASSERT_TRUE(membership_is_quorum(m.get(), 255)) << text;
        for (voter_set voters = 0; voters < 256; voters++) {
            ASSERT_FALSE(membership_is_quorum(m.get(), voters) &&
                         membership_is_quorum(m.get(), voters ^ 255))
                << text << voters;
        }
    }
}

struct Request {
    const char *joining = nullptr;
    const char *leaving = nullptr;
    const char *members = nullptr;
    int64_t from = -1;
    bool standalone_enabled = true;
    bool multi_address_enabled = false;
};

std::pair<int32_t, std::string> reconfigure(const Request &request,
                                            const std::string &current = servers(3))
{
    membership_change change{slice_text(request.joining), slice_text(request.leaving),
                             slice_text(request.members), request.from};
    membership *next = nullptr;
    error why{};
    int32_t code = membership_reconfigure(
        parse(current + "version=7").get(), &change,
        {request.standalone_enabled, request.multi_address_enabled}, 0x2a, &next, &why);
    return {code, code == ZK_OK ? format(Membership(next, membership_free)) : why.text};
}

TEST(Reconfig, SeveralAddressesNeedTheSettingAndMayNotBeShared)
{
    const char *joiner = "server.4=x:1:2|y:1:2;3";
    EXPECT_EQ(reconfigure({.joining = joiner}).first, ZK_BAD_ARGUMENTS);
    EXPECT_EQ(reconfigure({.joining = joiner, .multi_address_enabled = true}).first, ZK_OK);
    const std::string current = servers(3) + "server.5=z:1:2|y:7:8;;y:9\n";
    EXPECT_EQ(reconfigure({.joining = joiner}, current).first, ZK_OK);
    for (const char *clash :
         {"server.4=x:1:2|y:1:8;3", "server.4=x:1:2;y:9", "server.4=x:1:2;;y:7"})
        EXPECT_EQ(reconfigure({.joining = clash}, current).second,
                  "server.4 has an address of server.5");
}

TEST(Reconfig, AJoinerMayHaveOnlyASecureClientPort)
{
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "server.4=x:1:2:participant;;0.0.0.0:3\n",
                        reconfigure({.joining = "server.4=x:1:2;;3"}).second);
}

TEST(Reconfig, BringsInNoWildcard)
{
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "server.2=h2:1:2:participant;0.0.0.0:3\n",
                        reconfigure({.joining = "server.2=0.0.0.0:1:2;3"}).second);
    EXPECT_EQ(reconfigure({.joining = "server.4=[::]:1:2;3"}).first, ZK_BAD_ARGUMENTS);
    // All on one host, where the wildcard does reach each member.
    EXPECT_EQ(reconfigure({.joining = "server.3=0.0.0.0:5:6;7"},
                          "server.1=0.0.0.0:1:2\nserver.2=0.0.0.0:3:4\n")
                  .first,
              ZK_OK);
}

TEST(Reconfig, TheHostsThatReplaceWildcardsMustFitAVoteToo)
{
    std::string current = servers(2), members = servers(2), host(250, 'h');
    for (int id = 3; id <= 255; id++) {
        const std::string key = "server." + std::to_string(id) + "=";
        current += key + "a" + host + ":1:2|b" + host + ":1:2:observer\n";
        members += key + "0.0.0.0:1:2:observer;" + host + ":3\n";
    }
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "at most 160 KiB",
                        reconfigure({.members = members.c_str()}, current).second.substr(0, 99));
}

TEST(Reconfig, RefusesALineWhoseSecurePortIsTakenByItself)
{
    for (const char *joining : {"server.4=x:1:2;3;3", "server.4=x:1:2;y:3;3", "server.4=x:1:2;;2",
                                "server.4=x:1:2;3;X:1"})
        EXPECT_EQ(reconfigure({.joining = joining}).first, ZK_BAD_ARGUMENTS) << joining;
    EXPECT_EQ(reconfigure({.joining = "server.4=x:1:2;y:3;z:3"}).first, ZK_OK);
}

TEST(Reconfig, NeverLowersTheVersion)
{
    membership_change change{slice_text(nullptr), slice_text("3"), slice_text(nullptr), -1};
    membership *next = nullptr;
    error why{};
    EXPECT_EQ(membership_reconfigure(parse(servers(3) + "version=2a").get(), &change, {}, 0x2a,
                                     &next, &why),
              ZK_BAD_VERSION);
}

TEST(Reconfig, AddsRemovesAndChangesMembers)
{
    EXPECT_EQ(reconfigure({.joining = "server.4=h4:1:2;3, server.2=h2:1:2:observer;h2:3,",
                           .leaving = "1, 9",
                           .from = 7})
                  .second,
              "server.2=h2:1:2:observer;h2:3\nserver.3=h3:1:2:participant\n"
              "server.4=h4:1:2:participant;0.0.0.0:3\nversion=2a");
    EXPECT_EQ(
        reconfigure({.leaving = "ignored", .members = "server.8=a:1:2,server.9=b:1:2"}).second,
        "server.8=a:1:2:participant\nserver.9=b:1:2:participant\nversion=2a");
    EXPECT_EQ(reconfigure({.leaving = "1,2", .standalone_enabled = false}).first, ZK_OK);
    EXPECT_EQ(reconfigure({.joining = "server.4=h1:1:2;3", .leaving = "1"}).first, ZK_OK);
}

TEST(Reconfig, RefusesWithZooKeepersCodes)
{
    std::string crowd;
    for (int id = 4; id < 300; id++)
        crowd += std::to_string(id) + "=localhost:1:2:observer;3,";
    const std::pair<Request, int32_t> cases[] = {
        {{.leaving = "1", .from = 6}, ZK_BAD_VERSION},
        {{.leaving = "1,2"}, ZK_BAD_ARGUMENTS},
        {{.leaving = "1,2,3", .standalone_enabled = false}, ZK_BAD_ARGUMENTS},
        {{.leaving = "one"}, ZK_MARSHALLING_ERROR},
        {{.joining = "some thing"}, ZK_BAD_ARGUMENTS},
        {{.joining = "server.4=h4:1:2"}, ZK_BAD_ARGUMENTS},
        {{.joining = "server.4=h1:2:5;6"}, ZK_BAD_ARGUMENTS},
        {{.joining = "server.4=h4:1:x;3"}, ZK_BAD_ARGUMENTS},
        {{.joining = "server.4=h4:1:70000;3"}, ZK_MARSHALLING_ERROR},
        {{.joining = "server.x=h4:1:2;3"}, ZK_MARSHALLING_ERROR},
        {{.joining = crowd.c_str()}, ZK_BAD_ARGUMENTS},
        {{.members = ""}, ZK_BAD_ARGUMENTS},
        {{.members = "", .standalone_enabled = false}, ZK_MARSHALLING_ERROR},
        {{.members = "server.1=a:1:2,tickTime=1"}, ZK_BAD_ARGUMENTS},
        {{.members = "server.1=a:1:2,server.2=b:1:2:observer"}, ZK_MARSHALLING_ERROR},
    };
    for (const auto &[request, code] : cases) {
        auto [got, why] = reconfigure(request);
        EXPECT_EQ(got, code) << why;
    }
    EXPECT_EQ(reconfigure({.leaving = "3"}, servers(3) + "group.1=1:2:3\n").first,
              ZK_BAD_ARGUMENTS);
}

TEST(Membership, DamagedTextIsRefusedOrReadsBackTheSame)
{
    const std::string sound =
        "server.1=[::1]:1:2;[::]:3\nserver.2=b:1:2:observer\nserver.3=c:1:2;3\n"
        "group.1=1:3\nweight.1=2\nversion=1f";
    const std::string noise = std::string("[]:;=.|\\\n u%-09\xff") + '\0';
    std::mt19937 random(2);
    int accepted = 0;
    for (int round = 0; round < 5000; round++) {
        std::string text = sound;
        for (unsigned edits = 1 + random() % 3; edits > 0; edits--)
            text.replace(random() % text.size(), random() % 3, 1, noise[random() % noise.size()]);
        if (refusal(text) != "accepted")
            continue;
        accepted++;
        auto m = parse(text);
        ASSERT_TRUE(membership_equal(m.get(), parse(format(m)).get())) << text;
    }
    EXPECT_GT(accepted, 100);
}

} // namespace
