extern "C" {
#include "io/os/listen.h"
#include "io/server/peer/resolver.h"
}

#include <gtest/gtest.h>

#include <unistd.h>

namespace
{

std::string text_of(const char *host)
{
    address parsed;
    return address_parse(host, 2181, &parsed) ? address_text(&parsed).text : "not numeric";
}

TEST(Address, ReadsAsJavaPrintsIt)
{
    EXPECT_EQ(text_of("127.0.0.1"), "127.0.0.1:2181");
    EXPECT_EQ(text_of("[::1]"), "[0:0:0:0:0:0:0:1]:2181");
    EXPECT_EQ(text_of("2001:DB8::00a"), "[2001:db8:0:0:0:0:0:a]:2181");
    EXPECT_EQ(text_of("::ffff:127.0.0.9"), "127.0.0.9:2181");
    EXPECT_EQ(text_of("localhost"), "not numeric");
}

TEST(Listen, ReportsThePortItGotAndAClashOnIt)
{
    error failure;
    address bound;
    int fd = listen_on("localhost", 0, {.purpose = "client"}, &bound, &failure);
    ASSERT_GE(fd, 0) << failure.text;
    ASSERT_NE(address_port(&bound), 0);

    EXPECT_EQ(listen_at(&bound, {.purpose = "quorum"}, &failure), -1);
    std::string expected = std::string("quorum port ") + address_text(&bound).text;
    EXPECT_NE(std::string(failure.text).find(expected), std::string::npos) << failure.text;
    close(fd);
}

struct Question {
    name_query query = {.done = answered};
    std::string answer;

    static void answered(name_query *query, const address *found, const char *failure)
    {
        reinterpret_cast<Question *>(query)->answer = found ? address_text(found).text : failure;
    }
};

TEST(Resolver, AnswersEachQueryThatStillWaits)
{
    error failure;
    loop *ring = loop_create(8, &failure);
    ASSERT_NE(ring, nullptr) << failure.text;
    loop_attach(ring);
    resolver *names = resolver_create(ring);

    Question numeric, first, second, cancelled, hopeless;
    resolver_ask(names, &numeric.query, "::1", 1);
    EXPECT_EQ(numeric.answer, "[0:0:0:0:0:0:0:1]:1");
    resolver_ask(names, &first.query, "localhost", 2);
    resolver_ask(names, &cancelled.query, "localhost", 3);
    resolver_ask(names, &second.query, "localhost", 4);
    // A label this long fails with no query sent.
    resolver_ask(names, &hopeless.query, (std::string(64, 'x') + ".invalid").c_str(), 5);
    name_query_cancel(&cancelled.query);
    while (second.answer.empty() || hopeless.answer.empty())
        loop_turn(ring, nullptr, nullptr);

    EXPECT_EQ(first.answer, "127.0.0.1:2");
    EXPECT_EQ(second.answer, "127.0.0.1:4");
    EXPECT_EQ(cancelled.answer, "");
    EXPECT_TRUE(hopeless.answer.starts_with("cannot resolve xxx")) << hopeless.answer;
    resolver_destroy(names);
    loop_destroy(ring);
}

} // namespace
