// The contract of the loop's operations, which any back end has to keep.
extern "C" {
#include "io/os/operations.h"
}

#include <gtest/gtest.h>

#include <deque>
#include <unistd.h>

namespace
{

struct Results : completion {
    std::deque<io_result> waiting;

    Results()
    {
        done = [](completion *self, io_result result) {
            static_cast<Results *>(self)->waiting.push_back(result);
        };
    }
};

struct Operations : testing::Test {
    error why{};
    loop *events = loop_create(4, &why);
    buffer_pool *pool = nullptr;
    int ends[2] = {-1, -1};
    Results results;

    void SetUp() override
    {
        ASSERT_NE(events, nullptr) << why.text;
        pool = loop_add_pool(events, {.buffer_count = 2, .buffer_bytes = 4}, &why);
        ASSERT_NE(pool, nullptr) << why.text;
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        loop_attach(events);
    }

    void TearDown() override
    {
        if (events != nullptr)
            loop_destroy(events);
        close(ends[0]);
        close(ends[1]);
    }

    io_result next()
    {
        while (results.waiting.empty())
            loop_turn(events, nullptr, nullptr);
        io_result result = results.waiting.front();
        results.waiting.pop_front();
        return result;
    }

    void send(const char *text)
    {
        loop_send(events, nullptr, ends[1], slice_text(text), MSG_WAITALL);
    }

    std::string text_of(io_result result)
    {
        if (!result.has_buffer)
            return "no buffer, and " + std::to_string(result.value);
        return {(const char *)pool_buffer(pool, result.buffer), (size_t)result.value};
    }
};

TEST_F(Operations, AMultishotReceiveEndsAtAnEmptyPoolAndLosesNothing)
{
    loop_receive_multishot(events, &results, ends[0], pool);
    send("abcd");
    io_result first = next();
    EXPECT_EQ(text_of(first), "abcd");
    EXPECT_TRUE(first.more);
    send("efghij");
    EXPECT_EQ(text_of(next()), "efgh");
    io_result last = next();
    EXPECT_EQ(last.value, -ENOBUFS);
    EXPECT_FALSE(last.more || last.has_buffer);

    pool_return(pool, first.buffer);
    loop_receive_pooled(events, &results, ends[0], pool);
    io_result rest = next();
    EXPECT_EQ(text_of(rest), "ij");
    EXPECT_FALSE(rest.more);
}

TEST_F(Operations, ACancelledOperationStillCompletes)
{
    char room[4];
    loop_receive(events, &results, ends[0], room, sizeof room);
    loop_cancel(events, &results);
    EXPECT_EQ(next().value, -ECANCELED);
}

TEST_F(Operations, MoreCanBeAskedForThanTheQueueHolds)
{
    for (int i = 0; i < 40; i++)
        loop_send(events, &results, ends[1], slice_text("x"), 0);
    for (int i = 0; i < 40; i++)
        EXPECT_EQ(next().value, 1);
}

TEST_F(Operations, ASendToAClosedPeerFailsWithoutASignal)
{
    shutdown(ends[0], SHUT_RDWR);
    loop_send(events, &results, ends[1], slice_text("x"), 0);
    EXPECT_EQ(next().value, -EPIPE);
}

} // namespace
