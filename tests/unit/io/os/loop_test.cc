// The contract of the loop's operations, which both back ends have to keep.
extern "C" {
#include "io/os/backend_choice.h"
#include "io/os/clock.h"
#include "io/os/listen.h"
#include "io/os/operations.h"
}

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <fcntl.h>
#include <poll.h>
#include <thread>
#include <unistd.h>
#include <utility>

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

struct LoopTest : testing::Test {
    error why{};
    loop *events = nullptr;
    buffer_pool *pool = nullptr;
    int ends[2] = {-1, -1};
    std::vector<int> others;
    Results results;
    char room[8];

    void create()
    {
        events = loop_create(256, &why);
        ASSERT_NE(events, nullptr) << why.text;
        pool = loop_add_pool(events, {.buffer_count = 2, .buffer_bytes = 4}, &why);
        ASSERT_NE(pool, nullptr) << why.text;
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    }

    void TearDown() override
    {
        if (events != nullptr)
            loop_destroy(events);
        others.insert(others.end(), ends, ends + 2);
        for (int fd : others)
            close(fd);
    }

    int kept(int fd)
    {
        EXPECT_GE(fd, 0) << why.text;
        others.push_back(fd);
        return fd;
    }

    io_result next(Results &from)
    {
        while (from.waiting.empty())
            loop_turn(events, nullptr, nullptr);
        io_result result = from.waiting.front();
        from.waiting.pop_front();
        return result;
    }

    io_result next()
    {
        return next(results);
    }

    // Enough of them for an operation that cannot finish to be left waiting.
    void turn_without_sleeping(int turns = 3)
    {
        while (turns-- > 0)
            loop_turn(
                events, [](void *) { return true; }, nullptr);
    }

    void send(const char *text)
    {
        loop_send(events, nullptr, ends[1], slice_text(text), MSG_WAITALL);
    }

    std::string receive(int fd)
    {
        loop_receive(events, &results, fd, room, sizeof room);
        return received();
    }

    std::string received()
    {
        int32_t value = next().value;
        return value >= 0 ? std::string(room, value) : strerror(-value);
    }

    void leave_a_receive_waiting(int fd)
    {
        loop_receive(events, &results, fd, room, sizeof room);
        turn_without_sleeping();
        ASSERT_TRUE(results.waiting.empty());
    }

    std::string text_of(io_result result)
    {
        if (!result.has_buffer)
            return "no buffer, and " + std::to_string(result.value);
        return {(const char *)pool_buffer(pool, result.buffer), (size_t)result.value};
    }

    int listen_on_loopback(address *bound)
    {
        return listen_on("127.0.0.1", 0, {.purpose = "test"}, bound, &why);
    }

    // Replaces `ends` with those of a TCP connection.
    void use_tcp()
    {
        address bound;
        Results connected;
        int listener = listen_on_loopback(&bound);
        loop_accept(events, &results, listener, nullptr, nullptr);
        turn_without_sleeping();
        kept(ends[0]);
        kept(ends[1]);
        ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        loop_connect(events, &connected, ends[1], &bound.any, address_size(&bound));
        ASSERT_EQ(next(connected).value, 0);
        ASSERT_GE(ends[0] = next().value, 0);
        loop_close(events, listener);
    }
};

struct Operations : LoopTest, testing::WithParamInterface<io_backend> {
    void SetUp() override
    {
        if (io_backend_choose(GetParam(), &why) < 0)
            GTEST_SKIP() << why.text;
        ASSERT_NO_FATAL_FAILURE(create());
        ASSERT_EQ(io_backend_in_use(), GetParam());
        loop_attach(events);
    }
};

INSTANTIATE_TEST_SUITE_P(, Operations, testing::Values(IO_BACKEND_URING, IO_BACKEND_EPOLL),
                         [](const auto &info) { return io_backend_names[info.param]; });

TEST_P(Operations, AMultishotReceiveEndsAtAnEmptyPoolAndLosesNothing)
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

TEST_P(Operations, ACancelledOperationStillCompletes)
{
    loop_receive(events, &results, ends[0], room, sizeof room);
    loop_cancel(events, &results);
    EXPECT_EQ(next().value, -ECANCELED);

    loop_receive_multishot(events, &results, ends[0], pool);
    send("ab");
    EXPECT_TRUE(next().more);
    loop_cancel(events, &results);
    io_result last = next();
    EXPECT_EQ(last.value, -ECANCELED);
    EXPECT_FALSE(last.more);

    send("cd");
    EXPECT_EQ(receive(ends[0]), "cd");
    loop_cancel(events, &results);
    turn_without_sleeping();
    EXPECT_TRUE(results.waiting.empty());
}

TEST_P(Operations, MoreCanBeAskedForThanTheQueueHolds)
{
    ASSERT_NO_FATAL_FAILURE(use_tcp());
    for (int i = 0; i < 600; i++)
        loop_send(events, &results, ends[1], slice_text("x"), 0);
    for (int i = 0; i < 600; i++)
        EXPECT_EQ(next().value, 1);
}

TEST_P(Operations, ASendToAClosedPeerFailsWithoutASignal)
{
    shutdown(ends[0], SHUT_RDWR);
    loop_send(events, &results, ends[1], slice_text("x"), 0);
    EXPECT_EQ(next().value, -EPIPE);
    iovec piece = {room, 1};
    msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    loop_send_message(events, &results, ends[1], &message);
    EXPECT_EQ(next().value, -EPIPE);
}

TEST_P(Operations, ASendIsShortUnlessItIsToWaitForAll)
{
    std::string bytes(4 << 20, 0), arrived;
    for (size_t i = 0; i < bytes.size(); i++)
        bytes[i] = (char)(i % 251);
    slice all = slice_of(bytes.data(), bytes.size());
    loop_send(events, &results, ends[1], all, 0);
    size_t sent = next().value;
    ASSERT_LT(sent, all.size);

    loop_send(events, &results, ends[1], slice_from(all, sent), MSG_WAITALL);
    turn_without_sleeping();
    EXPECT_TRUE(results.waiting.empty());
    Results reads;
    for (std::string piece(65536, 0); arrived.size() < bytes.size();) {
        loop_receive(events, &reads, ends[0], piece.data(), piece.size());
        arrived.append(piece, 0, next(reads).value);
    }
    EXPECT_EQ(next().value, (int32_t)(all.size - sent));
    EXPECT_TRUE(arrived == bytes);
}

TEST_P(Operations, AShutdownEndsAReceiveAndASendThatWait)
{
    ASSERT_NO_FATAL_FAILURE(use_tcp());
    std::string bytes(1 << 16, 'x');
    Results sends;
    do {
        sends.waiting.clear();
        loop_send(events, &sends, ends[0], slice_of(bytes.data(), bytes.size()), 0);
        turn_without_sleeping();
    } while (!sends.waiting.empty());
    leave_a_receive_waiting(ends[0]);
    shutdown(ends[0], SHUT_RDWR);
    EXPECT_EQ(next().value, 0);
    EXPECT_EQ(next(sends).value, -EPIPE);
}

TEST_P(Operations, TheEndOfInputIsSeenWhenItComesWithTheLastBytes)
{
    ASSERT_NO_FATAL_FAILURE(use_tcp());
    leave_a_receive_waiting(ends[0]);
    ASSERT_EQ(write(ends[1], "ab", 2), 2);
    shutdown(ends[1], SHUT_WR);
    EXPECT_EQ(received(), "ab");
    EXPECT_EQ(receive(ends[0]), "");
    EXPECT_EQ(receive(ends[0]), "");
}

TEST_P(Operations, BytesBehindUrgentDataAreReceived)
{
    ASSERT_NO_FATAL_FAILURE(use_tcp());
    leave_a_receive_waiting(ends[0]);
    ASSERT_EQ(::send(ends[1], "ab!", 3, MSG_OOB), 3);
    ASSERT_EQ(write(ends[1], "cd", 2), 2);
    std::string text = received();
    while (text.size() < 4)
        text += receive(ends[0]);
    EXPECT_EQ(text, "abcd");
}

TEST_P(Operations, BytesThatCameWhileNoReceiveWaitedAreReceived)
{
    leave_a_receive_waiting(ends[0]);
    send("a");
    EXPECT_EQ(received(), "a");
    send("0123456789");
    turn_without_sleeping();
    EXPECT_EQ(receive(ends[0]), "01234567");
    EXPECT_EQ(receive(ends[0]), "89");
}

TEST_P(Operations, ANewSocketMayHaveTheNumberOfAClosedOne)
{
    leave_a_receive_waiting(ends[0]);
    shutdown(ends[0], SHUT_RDWR);
    loop_close(events, ends[0]);
    int32_t value = next().value;
    EXPECT_TRUE(value == 0 || value == -ECANCELED) << value;

    int number = ends[0];
    kept(ends[1]);
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    ASSERT_EQ(ends[0], number);
    leave_a_receive_waiting(ends[0]);
    send("new");
    EXPECT_EQ(received(), "new");
}

TEST_P(Operations, AConnectReportsItsFailureAndAShutdownEndsAnAccept)
{
    address bound;
    int listener = kept(listen_on_loopback(&bound));
    loop_accept(events, &results, listener, nullptr, nullptr);
    turn_without_sleeping();
    shutdown(listener, SHUT_RDWR);
    EXPECT_EQ(next().value, -EINVAL);

    // Bound and not listening, so that nothing else can have the port.
    int closed = kept(socket(AF_INET, SOCK_STREAM, 0));
    socklen_t size = address_size(&bound);
    bound.v4.sin_port = 0;
    ASSERT_EQ(bind(closed, &bound.any, size), 0);
    ASSERT_EQ(getsockname(closed, &bound.any, &size), 0);
    loop_connect(events, &results, kept(socket(AF_INET, SOCK_STREAM, 0)), &bound.any, size);
    EXPECT_EQ(next().value, -ECONNREFUSED);
}

TEST_P(Operations, ReadinessIsReportedForAsLongAsItLasts)
{
    loop_await_readable(events, &results, ends[0]);
    turn_without_sleeping();
    EXPECT_TRUE(results.waiting.empty());
    send("a");
    EXPECT_TRUE(next().value & POLLIN);
    loop_await_readable(events, &results, ends[0]);
    EXPECT_TRUE(next().value & POLLIN);

    std::string bytes(1 << 16, 'x');
    while (::send(ends[1], bytes.data(), bytes.size(), MSG_DONTWAIT) > 0)
        continue;
    loop_await_writable(events, &results, ends[1]);
    turn_without_sleeping();
    EXPECT_TRUE(results.waiting.empty());
    while (recv(ends[0], bytes.data(), bytes.size(), MSG_DONTWAIT) > 0)
        continue;
    EXPECT_TRUE(next().value & POLLOUT);
}

// More sockets than an ordinary turn reads, and each always has more.
TEST_P(Operations, BusySocketsTakeTurnsAndCanAllBeGatheredInOne)
{
    std::vector<Results> readers(300);
    std::vector<int> sockets;
    std::vector<char> rooms(readers.size());
    for (size_t i = 0; i < readers.size(); i++) {
        int pair[2];
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
        sockets.push_back(kept(pair[0]));
        loop_receive(events, &readers[i], pair[0], &rooms[i], 1);
        kept(pair[1]);
    }
    turn_without_sleeping(10);
    for (size_t i = 0; i < readers.size(); i++)
        ASSERT_EQ(write(others[2 * i + 1], std::string(1000, 'x').data(), 1000), 1000);
    loop_gather_all(events);
    turn_without_sleeping(1);

    std::vector<int> reads(readers.size());
    for (int turn = 0; turn < 40; turn++) {
        for (size_t i = 0; i < readers.size(); i++) {
            if (readers[i].waiting.empty())
                continue;
            ASSERT_EQ(next(readers[i]).value, 1);
            reads[i]++;
            loop_receive(events, &readers[i], sockets[i], &rooms[i], 1);
        }
        ASSERT_GE(std::ranges::min(reads), 1);
        turn_without_sleeping(1);
    }
    // Some kernels give io_uring only 20 a turn.
    EXPECT_GE(std::ranges::min(reads), 3);
    loop_destroy(std::exchange(events, nullptr));
}

TEST_P(Operations, AWriteReachesItsPlaceOrReportsItsFailure)
{
    std::string path = testing::TempDir() + "loop-XXXXXX";
    int file = kept(mkstemp(path.data()));
    int read_only = kept(open(path.c_str(), O_RDONLY));
    unlink(path.c_str());
    loop_write(events, &results, file, slice_text("abcd"), 0, false);
    EXPECT_EQ(next().value, 4);
    loop_write(events, &results, file, slice_text("XYZ"), 2, true);
    EXPECT_EQ(next().value, 3);
    EXPECT_EQ(std::string(room, pread(file, room, sizeof room, 0)), "abXYZ");
    loop_write(events, &results, read_only, slice_text("a"), 0, true);
    EXPECT_EQ(next().value, -EBADF);

    // Left in flight for the loop's end.
    loop_write(events, &results, file, slice_text("a"), 0, true);
    loop_submit(events);
    loop_write(events, &results, file, slice_text("b"), 1, true);
}

TEST_P(Operations, TimersAndAwaitedTimesComeNoSoonerThanAsked)
{
    timer distant = {.fire = timer_only_wakes}, near = distant;
    loop_set_timer(events, &distant, INT64_MAX - 1);
    turn_without_sleeping();
    for (int64_t deadline_ms : {clock_now_ms() + 3, int64_t{0}, clock_now_ms() + 6}) {
        loop_set_timer(events, &near, deadline_ms);
        while (timer_is_armed(&near))
            loop_turn(events, nullptr, nullptr);
        EXPECT_GE(clock_now_ms(), deadline_ms);
    }

    Results never;
    int64_t due_us = clock_now_us() + 1500;
    timespec soon = {due_us / 1000000, due_us % 1000000 * 1000}, late = {soon.tv_sec + 3600, 0};
    loop_await_time(events, &never, &late);
    loop_await_time(events, &results, &soon);
    EXPECT_EQ(next().value, -ETIME);
    EXPECT_GE(clock_now_us(), due_us);
    loop_cancel(events, &never);
    EXPECT_EQ(next(never).value, -ECANCELED);
}

TEST_P(Operations, EveryCallFromAnotherThreadWakesTheLoop)
{
    const int wanted = 500;
    int calls = 0;
    std::jthread caller([&] {
        for (int i = 0; i < wanted; i++)
            loop_call(
                events, [](void *count) { ++*static_cast<int *>(count); }, &calls);
    });
    int turns = 0;
    for (; calls < wanted; turns++)
        loop_turn(events, nullptr, nullptr);
    // It sleeps between them.
    EXPECT_LT(turns, 4 * wanted);
}

struct Fallback : LoopTest {
    const unsigned too_many_entries = 1 << 20;

    void SetUp() override
    {
        if (io_backend_choose(IO_BACKEND_URING, &why) < 0)
            GTEST_SKIP() << why.text;
    }
};

TEST_F(Fallback, ARingThatCannotBeHadMovesTheEarlierLoopsToEpoll)
{
    ASSERT_EQ(io_backend_choose(IO_BACKEND_AUTO, &why), 0);
    ASSERT_NO_FATAL_FAILURE(create());
    EXPECT_EQ(io_backend_in_use(), IO_BACKEND_URING);
    loop *second = loop_create(too_many_entries, &why);
    ASSERT_NE(second, nullptr) << why.text;
    loop_destroy(second);
    EXPECT_EQ(io_backend_in_use(), IO_BACKEND_EPOLL);

    loop_attach(events);
    loop_receive_pooled(events, &results, ends[0], pool);
    send("abc");
    EXPECT_EQ(text_of(next()), "abc");
}

TEST_F(Fallback, ThereIsNoneWhenIoUringIsDemanded)
{
    EXPECT_EQ(loop_create(too_many_entries, &why), nullptr);
    EXPECT_NE(strstr(why.text, "cannot use io_uring"), nullptr) << why.text;
}

} // namespace
