#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

#include <random>

extern "C" {
#include "core/acl/address_match.h"
#include "core/base/histogram.h"
#include "core/session/credentials.h"
#include "core/session/tracker.h"
#include "core/tree/path.h"
#include "core/txn/write_op.h"
#include "core/wire/limits.h"
#include "core/wire/output.h"
}

TEST(Reader, KeepsNullApartFromEmptyAndFailsForGood)
{
    std::string bytes = i32(-1) + i32(0) + i32(-2) + i32(7);
    reader r = reader_of(bytes_of(bytes));
    EXPECT_TRUE(slice_is_null(reader_slice(&r)));
    EXPECT_FALSE(slice_is_null(reader_slice(&r)));
    EXPECT_FALSE(r.failed);
    reader_slice(&r);
    EXPECT_EQ(reader_i32(&r), 0);
    EXPECT_TRUE(r.failed);
}

TEST(Reader, GetsBackWhatWasPut)
{
    std::mt19937_64 random(7);
    for (int round = 0; round < 500; round++) {
        auto wide = (int64_t)random();
        auto narrow = (int32_t)random();
        std::string text(random() % 300, (char)random());
        buffer b{};
        put_i64(&b, wide);
        put_slice(&b, bytes_of(text));
        put_i32(&b, narrow);
        reader r = reader_of(buffer_slice(&b));
        EXPECT_EQ(reader_i64(&r), wide);
        EXPECT_EQ(text_of(reader_slice(&r)), text);
        EXPECT_EQ(reader_i32(&r), narrow);
        EXPECT_FALSE(r.failed || r.left_bytes > 0);
        buffer_free(&b);
    }
}

static int32_t screening_error(int32_t opcode, const std::string &body)
{
    write_op op;
    return write_screen(opcode, bytes_of(body), true, &op).error;
}

TEST(Screen, RefusesEveryTruncationOfAWrite)
{
    for (const Op &op : {create_op("/a", "data"), set_op("/a", "data"), delete_op("/a"),
                         multi_op({create_op("/a"), set_op("/a", "x")})}) {
        EXPECT_EQ(screening_error(op.opcode, op.body), ZK_OK);
        for (size_t size = 0; size < op.body.size(); size++) {
            Op cut{op.opcode, op.body.substr(0, size)};
            ASSERT_EQ(screening_error(op.opcode, cut.body), ZK_MARSHALLING_ERROR);
            Leader leader;
            ASSERT_EQ(leader.write(cut), ZK_MARSHALLING_ERROR);
            ASSERT_EQ(tree_totals(leader.tree).nodes, 4);
        }
    }
}

TEST(Screen, RefusesOpcodesAndFlagsThatDisagree)
{
    auto screen = [](int32_t opcode, int32_t mode, const std::string &ttl = "") {
        return screening_error(opcode, create_op("/a", "", mode).body + ttl);
    };
    EXPECT_EQ(screen(OP_CREATE, CREATE_CONTAINER), ZK_BAD_ARGUMENTS);
    EXPECT_EQ(screen(OP_CREATE_CONTAINER, CREATE_PERSISTENT), ZK_BAD_ARGUMENTS);
    EXPECT_EQ(screen(OP_CREATE_TTL, CREATE_PERSISTENT, i64(-1)), ZK_BAD_ARGUMENTS);
    EXPECT_EQ(screen(OP_CREATE_TTL, CREATE_TTL, i64(1)), ZK_OK);
    for (int32_t error : {ZK_BAD_ARGUMENTS, ZK_MARSHALLING_ERROR})
        EXPECT_EQ(Leader().write({OP_DELETE, text_of(write_stand_in(error))}), error);
}

TEST(Txn, ATruncatedBodyIsMalformedAndChangesNothing)
{
    Leader leader;
    leader.prepare(multi_op({create_op("/a", "data"), create_op("/a/b")}));
    std::string txn = leader.open.front();
    for (size_t size = 0; size < txn.size() - TXN_TRAILER_BYTES; size++)
        ASSERT_EQ(tree_apply(leader.tree, slice_of(txn.data(), size), APPLY_EXACT, nullptr),
                  APPLY_MALFORMED);
    EXPECT_EQ(tree_view(leader.tree), 0U);
    leader.open.front().back() ^= 1;
    EXPECT_EQ(leader.commit(), APPLY_DIGEST_DIFFERS);
}

TEST(Path, FollowsTheFullValidation)
{
    for (const char *path :
         {"/", "/a", "/a/b", "/...", "/.a", "/a.", "/caf\xc3\xa9", "/\xef\xa4\x80"})
        EXPECT_TRUE(path_is_valid(slice_text(path))) << path;
    for (const char *path : {"", "a", "/a/", "//", "/a//b", "/.", "/a/..", "/../a", "/\t", "/\x7f",
                             "/\xc2\x99", "/\xee\x80\x80", "/\xf0\x9f\x90\x8e", "/\xff", "/\xc3"})
        EXPECT_FALSE(path_is_valid(slice_text(path))) << path;
}

TEST(Path, AFaultIsFoundAtAnyPlaceInALongOne)
{
    for (size_t before = 0; before < 80; before++) {
        for (size_t after : {1, 40}) {
            auto valid = [&](const std::string &part) {
                return path_is_valid(
                    bytes_of("/a" + std::string(before, '~') + part + std::string(after, ' ')));
            };
            for (const char *part : {"", "/", "/.", "/.../", "\xc3\xa9"})
                EXPECT_TRUE(valid(part)) << part << before;
            for (const char *part : {"//", "/./", "/../", "\x1f", "\x7f", "\x80"})
                EXPECT_FALSE(valid(part)) << part << before;
        }
    }
}

TEST(Credentials, AreDerivedAsZooKeeperDoes)
{
    std::string known = "\x05\x4c\xc7\x4a\x37\x32\x7d\xb2\x15\xe7\x02\xe2\x0c\x73\xf0\x05";
    std::string derived(PASSWORD_BYTES, 0);
    session_zookeeper_password(0x0100000000000001, (uint8_t *)derived.data());
    EXPECT_EQ(derived, known);
    session_zookeeper_password(0x0100000000000002, (uint8_t *)derived.data());
    EXPECT_NE(derived, known);
    EXPECT_EQ(session_first_id(3, 0x7712345678ab), 0x0312345678ab0000);
    EXPECT_EQ(session_next_id(INT64_MAX), INT64_MIN + 1);
}

TEST(Access, MatchesAddressRanges)
{
    auto contains = [](const char *range, const char *address) {
        return address_range_contains(slice_text(range), slice_text(address));
    };
    EXPECT_TRUE(contains("127.0.0.0/8", "127.9.9.9"));
    EXPECT_TRUE(contains("127.000.0.1", "127.0.0.1"));
    EXPECT_TRUE(contains("127.0.0.2/31", "127.0.0.3"));
    EXPECT_FALSE(contains("127.0.0.2/31", "127.0.0.1"));
    EXPECT_TRUE(contains("::1", "0:0:0:0:0:0:0:1"));
    EXPECT_FALSE(contains("::/0", "127.0.0.1"));
    for (const char *range :
         {"", "1.2.3", "1.2.3.4.5", "1.2.3.256", "1.2.3.4/33", "1.2.3.4/", "host"})
        EXPECT_FALSE(address_range_is_valid(slice_text(range))) << range;
}

TEST(Access, ManyIdentitiesMatchAsFewDo)
{
    access_policy policy{false, true, true, true};
    auto grants = [&](const std::string &scheme, const std::string &id, const std::string &held) {
        constexpr int MANY = 100;
        std::string acl = i32(MANY + 1), identities = i32(MANY + 1);
        for (int i = 0; i < MANY; i++) {
            acl += i32(PERM_READ) + str("digest") + str("entry:" + std::to_string(i));
            identities += str("digest") + str("held:" + std::to_string(i));
        }
        return access_granted(&policy, bytes_of(acl + i32(PERM_READ) + str(scheme) + str(id)),
                              PERM_READ, bytes_of(identities + held));
    };
    EXPECT_TRUE(grants("digest", "held:7", str("ip") + str("10.0.0.1")));
    EXPECT_TRUE(grants("ip", "10.0.0.0/8", str("ip") + str("10.0.0.1")));
    EXPECT_TRUE(grants("world", "anyone", str("ip") + str("10.0.0.1")));
    EXPECT_TRUE(grants("sasl", "alice", str("sasl") + str("super")));
    EXPECT_TRUE(grants("digest", "a:b", str("super") + str("")));
    EXPECT_FALSE(grants("digest", "held:100", str("ip") + str("10.0.0.1")));
    EXPECT_FALSE(grants("x509", "held:7", str("ip") + str("10.0.0.1")));
    EXPECT_FALSE(grants("ip", "10.0.0.0/8", str("ip") + str("11.0.0.1")));
}

TEST(Access, RefusesAListPastTheLimit)
{
    access_policy policy{false, true};
    for (int32_t count : {LIMIT_ACL_ENTRIES + 0, LIMIT_ACL_ENTRIES + 1}) {
        std::string acl = i32(count);
        for (int32_t i = 0; i < count; i++)
            acl += i32(PERM_READ) + str("digest") + str("user:" + std::to_string(i));
        buffer fixed{};
        EXPECT_EQ(acl_fix_up(&policy, bytes_of(acl), SLICE_NULL, SIZE_MAX, &fixed),
                  count > LIMIT_ACL_ENTRIES ? ZK_INVALID_ACL : ZK_OK);
        buffer_free(&fixed);
    }
}

TEST(Output, SendsOwnAndSharedBytesInOrderHoweverItIsCut)
{
    std::mt19937 random(3);
    for (int round = 0; round < 200; round++) {
        output out{};
        std::string expected, sent;
        for (unsigned left = random() % 12; left > 0; left--) {
            std::string piece(random() % 700, (char)('a' + left));
            expected += piece;
            buffer bytes{};
            bool is_shared = random() % 2 == 0;
            buffer_append(is_shared ? &bytes : &out.own, bytes_of(piece));
            shared_bytes *shared = shared_bytes_of(&bytes, nullptr);
            output_share(&out, shared);
            shared_bytes_release(shared);
        }
        while (output_unsent_bytes(&out) > 0) {
            slice pieces[3];
            std::string offered;
            for (size_t i = 0, count = output_peek(&out, pieces, 3); i < count; i++)
                offered += text_of(pieces[i]);
            offered.resize(random() % (offered.size() + 1));
            output_advance(&out, offered.size());
            sent += offered;
        }
        ASSERT_EQ(sent, expected);
        output_free(&out);
    }
}

TEST(Histogram, QuantilesAreWithinAQuarterAbove)
{
    histogram h{};
    for (int64_t value = 1; value <= 10000; value++)
        histogram_add(&h, value, 1);
    for (double fraction : {0.001, 0.5, 0.9, 1.0}) {
        EXPECT_GE(histogram_quantile(&h, fraction), 10000 * fraction);
        EXPECT_LE(histogram_quantile(&h, fraction), 12500 * fraction);
    }
}

TEST(Tracker, ExpiresOnTheTickAfterTheTimeout)
{
    session_tracker *t = session_tracker_create(100);
    session_tracker_add(t, 1, 250, 5, 0);
    session_tracker_add(t, 2, 250, SESSION_UNOWNED, 0);
    EXPECT_TRUE(session_tracker_touch(t, 2, 250, 50));
    EXPECT_EQ(session_tracker_check(t, 1, 6), ZK_SESSION_MOVED);
    EXPECT_EQ(session_tracker_check(t, 2, 6), ZK_OK);

    int64_t id = 0;
    EXPECT_FALSE(session_tracker_take_expired(t, 299, &id));
    EXPECT_TRUE(session_tracker_take_expired(t, 300, &id));
    EXPECT_EQ(id, 1);
    EXPECT_FALSE(session_tracker_touch(t, 1, 250, 300));
    EXPECT_EQ(session_tracker_check(t, 1, 5), ZK_SESSION_EXPIRED);
    EXPECT_EQ(session_tracker_next_deadline_ms(t), 400);
    session_tracker_destroy(t);
}
