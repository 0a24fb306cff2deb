// Heavy loads, judged by the work of a turn and by the memory that the budgets count.
#include "tests/unit/core/serve/message.h"
#include "tests/unit/core/serve/test_server.h"

#include <algorithm>

namespace
{

constexpr size_t BUDGET_BYTES = 8 << 20;
constexpr size_t VALUE_BYTES = 60000;
constexpr int64_t SECOND_US = 1000 * 1000;
const Op PING = {OP_PING, ""};

struct Load : testing::Test {
    TestServer server{BUDGET_BYTES};
    shard &busy = server.shards[0];
    Client &writer = server.open_session(1);
    Client &bystander = server.open_session(0);

    void write(const Op &op)
    {
        writer.send(op);
        server.settle();
        ASSERT_EQ(Message(writer.take_frame()).error, ZK_OK);
    }

    void create_children(const std::string &parent, int count, int32_t mode = CREATE_PERSISTENT)
    {
        write(create_op(parent));
        for (int made = 0; made < count;) {
            std::vector<Op> parts;
            for (; made < count && parts.size() < 500; made++)
                parts.push_back(create_op(parent + "/n" + std::to_string(made), "", mode));
            write(multi_op(parts));
        }
    }

    std::vector<Client *> crowd(size_t count)
    {
        std::vector<Client *> clients;
        while (clients.size() < count)
            clients.push_back(&server.greet(0));
        server.settle();
        for (Client *client : clients)
            client->take_frame();
        return clients;
    }

    std::vector<Client *> watchers_of(const std::string &path, size_t count)
    {
        std::vector<Client *> clients = crowd(count);
        for (Client *client : clients)
            client->send({OP_ADD_WATCH, str(path) + i32(ADD_WATCH_RECURSIVE)});
        server.settle();
        for (Client *client : clients)
            client->take_frame();
        return clients;
    }

    // Commits what the writer has sent, without a turn of the busy shard.
    void commit_elsewhere()
    {
        do {
            server.turn(1);
            server.admit();
            server.commit();
        } while (!writer.input.empty());
        server.turn(1);
    }

    // A turn of the busy shard, which must be bounded and must answer the bystander.
    void bounded_turn(const Op &small = PING)
    {
        size_t before = busy.work;
        bystander.send(small);
        server.turn(0);
        EXPECT_LE(busy.work - before, 3u * TURN_WORK);
        EXPECT_FALSE(bystander.take_frame().empty());
    }

    static size_t closed(const std::vector<Client *> &clients)
    {
        return (size_t)std::count_if(clients.begin(), clients.end(), [](const Client *client) {
            return client_conn_is_closing(&client->conn);
        });
    }

    static int32_t count_in(const std::string &frame)
    {
        return frame.empty() ? -1 : load_i32(bytes_of(Message(frame).body).data);
    }
};

TEST_F(Load, AHerdOfReadersSharesOneValue)
{
    write(create_op("/config", std::string(VALUE_BYTES, 'a')));
    std::vector<Client *> herd = crowd(1500);
    for (Client *client : herd) {
        client->reads = false;
        client->send(read_op(OP_GET_DATA, "/config"));
    }
    server.turn(0);
    EXPECT_GT(busy.output_account.used_bytes, VALUE_BYTES);
    EXPECT_LT(busy.output_account.used_bytes, VALUE_BYTES + herd.size() * 512);

    write(set_op("/config", std::string(VALUE_BYTES, 'b')));
    Client &last = *herd.back();
    last.reads = true;
    last.send(read_op(OP_GET_DATA, "/config"));
    server.settle();
    for (char letter : {'a', 'b'})
        EXPECT_TRUE(Message(last.take_frame()).body.find(str(std::string(VALUE_BYTES, letter))) ==
                    0);
}

TEST_F(Load, AClosingSessionsEventsAreSharedAndSpreadOverTurns)
{
    constexpr int NODES = 4000;
    write(create_op("/other"));
    create_children("/services", NODES, CREATE_EPHEMERAL);
    std::vector<Client *> watchers = watchers_of("/services", 200);
    for (Client *client : watchers)
        client->reads = false;
    int64_t zxid_before = busy.zxid;
    writer.send({OP_CLOSE_SESSION, ""});
    commit_elsewhere();

    Client &first = *watchers[0];
    first.send(read_op(OP_GET_CHILDREN, "/services"));
    int turns = 0;
    for (; queue_pair_has_entries(server.queue_pairs[0]); turns++) {
        EXPECT_EQ(busy.zxid, zxid_before);
        bounded_turn(read_op(OP_GET_DATA, "/other"));
    }
    EXPECT_GE(turns, 7);
    EXPECT_LT(busy.output_account.used_bytes, 1u << 20);
    EXPECT_EQ(closed(watchers), 0u);

    first.reads = true;
    server.settle();
    for (int i = 0; i < NODES; i++)
        ASSERT_EQ(Message(first.take_frame()).xid, XID_EVENT);
    EXPECT_EQ(count_in(first.take_frame()), 0);
}

TEST_F(Load, ALaggingShardHidesNoAcknowledgedWrite)
{
    create_children("/hot", 2);
    watchers_of("/hot", 400);
    for (int i = 0; i < 1000; i++)
        writer.send(set_op("/hot/n0", ""));
    writer.send(set_op("/hot/n1", "last"));
    commit_elsewhere();

    bystander.send(read_op(OP_GET_DATA, "/hot/n1"));
    server.turn(0);
    ASSERT_TRUE(shard_is_behind(&busy));
    EXPECT_TRUE(bystander.output.empty());
    EXPECT_TRUE(list_is_linked(&bystander.conn.held_up)) << "its session is not kept alive";
    server.settle();
    EXPECT_EQ(Message(bystander.take_frame()).version(), 1);
}

// The bystander's session ends behind a backlog of events.
struct LoadWithEndedSession : Load {
    void SetUp() override
    {
        Load::SetUp();
        create_children("/hot", 1);
        watchers_of("/hot", 400);
        for (int i = 0; i < 1000; i++)
            writer.send(set_op("/hot/n0", ""));
        commit_elsewhere();
        ASSERT_EQ(server.leader.write({OP_CLOSE_SESSION, ""}, bystander.conn.session), ZK_OK);
        gateway_applied(server.gateway, &server.leader.outcome, nullptr);
        gateway_publish(server.gateway);
    }
};

TEST_F(LoadWithEndedSession, ALaggingShardDoesNotAnswerASessionThatHasEnded)
{
    bystander.send(PING);
    server.settle();
    EXPECT_TRUE(client_conn_is_closing(&bystander.conn));
    EXPECT_TRUE(bystander.output.empty());
}

TEST_F(LoadWithEndedSession, AnEndedSessionIsNotAnsweredWhenItsConnectionClosesFirst)
{
    bystander.send(PING);
    server.turn(0);
    ASSERT_TRUE(shard_is_behind(&busy));
    client_conn_close(&bystander.conn, CONN_CLOSING);
    server.settle();
    EXPECT_TRUE(bystander.output.empty());
}

TEST_F(Load, AShardThatCannotKeepUpShedsTheWatchersThatCauseIt)
{
    create_children("/hot", 1);
    write(create_op("/quiet"));
    std::vector<Client *> heavy = watchers_of("/hot", 400), light = watchers_of("/quiet", 20);
    uint64_t most_lag = 0;
    for (int turn = 0; turn < 60; turn++, server.now_us += SECOND_US / 20) {
        for (int i = 0; i < 1000; i++)
            writer.send(set_op(i == 0 ? "/quiet" : "/hot/n0", ""));
        commit_elsewhere();
        bounded_turn(read_op(OP_EXISTS, "/hot"));
        most_lag = std::max(most_lag, busy.entries_published - busy.entries_taken);
        for (Client &client : server.clients)
            client.output.clear();
    }
    EXPECT_LT(most_lag, 10000u);
    EXPECT_FALSE(shard_is_behind(&busy));
    EXPECT_EQ(closed(heavy), (size_t)busy.statistics.lagging_watchers_closed);
    EXPECT_GE(closed(heavy), 300u);
    EXPECT_LT(closed(heavy), heavy.size());
    EXPECT_EQ(closed(light), 0u);
}

TEST_F(Load, ShedWatchersAreClosedAFewInEachTurn)
{
    create_children("/hot", 1);
    std::vector<Client *> watchers = watchers_of("/hot", 3000);
    for (int i = 0; i < 3000; i++)
        writer.send(set_op("/hot/n0", ""));
    commit_elsewhere();
    server.turn(0);
    server.now_us += SECOND_US;
    // By hand, since the test server's turn settles every connection.
    shard_begin_turn(&busy, server.now_us);
    queue_pair_catch_up(server.queue_pairs[0], &busy);
    shard_release_events(&busy);
    shard_end_turn(&busy);
    ASSERT_GE(closed(watchers), 1000u);
    auto is_due = [](const Client *client) {
        return client_conn_is_closing(&client->conn) && list_is_linked(&client->conn.in_ready_list);
    };
    auto due = std::count_if(watchers.begin(), watchers.end(), is_due);
    EXPECT_GT(due, 0);
    EXPECT_LE(due, 256);
}

TEST_F(Load, AShardWithNoWatchesStepsOverTheWritesOfOthers)
{
    constexpr size_t WRITES = 3000;
    shard &idle = server.shards[2];
    Client &reader = server.open_session(2), &doomed = server.open_session(2);
    write(create_op("/n"));
    auto write_many = [&] {
        size_t before = idle.work;
        for (size_t i = 0; i < WRITES; i++)
            writer.send(set_op("/n", ""));
        commit_elsewhere();
        server.turn(2);
        EXPECT_FALSE(queue_pair_has_entries(server.queue_pairs[2]));
        return idle.work - before;
    };
    // The end of a session concerns every shard, whatever surrounds it.
    for (bool closes : {false, true, false}) {
        server.leader.write(closes ? Op{OP_CLOSE_SESSION, ""} : set_op("/", ""),
                            doomed.conn.session);
        gateway_applied(server.gateway, &server.leader.outcome, nullptr);
    }
    EXPECT_LT(write_many(), WRITES / 10);
    EXPECT_TRUE(client_conn_is_closing(&doomed.conn));

    reader.send(read_op(OP_GET_DATA, "/n"));
    reader.send({OP_ADD_WATCH, str("/n") + i32(ADD_WATCH_RECURSIVE)});
    server.turn(2);
    EXPECT_EQ(Message(reader.take_frame()).version(), (int32_t)WRITES);
    reader.take_frame();
    write_many();
    server.settle();
    size_t events = 0;
    while (!reader.take_frame().empty())
        events++;
    EXPECT_EQ(events, WRITES);
}

TEST_F(Load, LargeWritesOfOneShardDoNotKeepAnotherWaiting)
{
    write(create_op("/n"));
    std::vector<Client *> flood = crowd(20);
    while (flood.size() < 40)
        flood.push_back(&server.open_session(1));
    for (Client *client : flood)
        client->send(set_op("/n", std::string(VALUE_BYTES, 'x')));
    server.turn(0);
    server.turn(1);
    server.admit();
    ASSERT_EQ(server.open.size(), flood.size());
    size_t in_a_row = 0;
    auto shard_of = [&](size_t i) { return ((request *)server.open[i])->shard; };
    while (in_a_row < server.open.size() && shard_of(in_a_row) == shard_of(0))
        in_a_row++;
    EXPECT_LE(in_a_row, 16U);
    server.settle();
}

TEST_F(Load, ManyLongReadsTakeTurnsWithSmallOnes)
{
    constexpr int NODES = 30000;
    create_children("/big", NODES);
    std::vector<Client *> readers = crowd(100);
    for (Client *client : readers) {
        client->send(create_op("/big/lock-", "", CREATE_EPHEMERAL_SEQUENTIAL));
        client->send({OP_GET_ALL_CHILDREN_NUMBER, str("/big")});
    }
    server.turn(0);
    server.admit();
    server.commit();
    int turns = 0;
    for (; turns == 0 || shard_has_work(&busy) || shard_is_behind(&busy); turns++)
        bounded_turn();
    EXPECT_GE(turns, 20);
    int32_t expected = NODES;
    for (Client *client : readers) {
        client->take_frame();
        EXPECT_EQ(count_in(client->take_frame()), ++expected);
    }
}

// A herd's replies take several turns to send, and a long list changes in each of them.
struct LoadWithWaitingSends : Load {
    static constexpr int NAMES = 200;
    std::vector<Client *> herd = crowd(600);
    std::vector<Client *> listers = crowd(2);
    int names = 0;

    void SetUp() override
    {
        write(multi_op({create_op("/config", std::string(VALUE_BYTES, 'a')), create_op("/svc")}));
        while (names < NAMES)
            write(next_name());
        for (Client *client : herd) {
            client->send(read_op(OP_GET_DATA, "/config"));
            client->send(read_op(OP_GET_DATA, "/config"));
        }
        server.turn(0);
        ASSERT_FALSE(list_is_empty(&busy.senders));
    }

    Op next_name()
    {
        return create_op("/svc/" + std::string(400, 'n') + std::to_string(names++));
    }

    void change_list()
    {
        writer.send(next_name());
        commit_elsewhere();
    }
};

TEST_F(LoadWithWaitingSends, RequestsForALongListWaitAndShareTheNewest)
{
    for (Client *client : listers) {
        client->send(read_op(OP_GET_CHILDREN, "/svc", true));
        client->send(PING);
        bounded_turn(read_op(OP_GET_CHILDREN, "/"));
        EXPECT_TRUE(list_is_linked(&client->conn.held_up)) << "its session is not kept alive";
        change_list();
    }
    server.settle();
    for (Client *client : listers) {
        EXPECT_EQ(count_in(client->take_frame()), NAMES + 2);
        EXPECT_EQ(Message(client->take_frame()).error, ZK_OK);
    }
    write(next_name());
    for (Client *client : listers)
        EXPECT_EQ(Message(client->take_frame()).xid, XID_EVENT);
}

TEST_F(LoadWithWaitingSends, ARequestForALongListWaitsForABoundedTime)
{
    for (Client *client : listers)
        client->send(read_op(OP_GET_CHILDREN, "/svc"));
    server.turn(0);
    client_conn_close(&listers[0]->conn, CONN_DROPPED);
    server.now_us += LIST_BATCH_MOST_DELAY_US;
    server.turn(0);
    server.turn(0);
    ASSERT_FALSE(list_is_empty(&busy.senders));
    change_list();
    server.settle();
    EXPECT_EQ(count_in(listers[1]->take_frame()), NAMES);
}

TEST_F(Load, ALongListingKeepsItsViewAndItsPlace)
{
    constexpr int NODES = TURN_WORK + 1000;
    create_children("/big", NODES);
    Client &reader = *crowd(1)[0];
    reader.send(read_op(OP_GET_CHILDREN2, "/big", true));
    reader.send(PING);
    bounded_turn();
    // Whichever end the walk starts from, one of these is ahead of it.
    writer.send(multi_op({delete_op("/big/n0"), delete_op("/big/n" + std::to_string(NODES - 1))}));
    commit_elsewhere();
    server.turn(2);
    EXPECT_TRUE(reader.output.empty());
    bounded_turn();
    server.commit();
    server.settle();

    Message listing(reader.take_frame());
    struct reader r = reader_of(bytes_of(listing.body));
    ASSERT_EQ(reader_i32(&r), NODES);
    for (int i = 0; i < NODES; i++)
        reader_slice(&r);
    EXPECT_EQ(reader_stat(&r).child_count, NODES);
    EXPECT_TRUE(!r.failed && r.left_bytes == 0);
    EXPECT_EQ(Message(reader.take_frame()).xid, XID_EVENT);
    server.turn(0);
    EXPECT_EQ(Message(reader.take_frame()).xid, XID_PING);
    EXPECT_EQ(shard_oldest_view(&busy), busy.view);
}

TEST_F(Load, AListingGoesOnIfTheOutputThatWaitsForItFillsTheBudget)
{
    constexpr size_t VALUES = 110;
    create_children("/big", 2 * SMALL_WORK);
    std::vector<Op> parts;
    for (size_t i = 0; i < VALUES; i++) {
        write(create_op("/v" + std::to_string(i), std::string(VALUE_BYTES, 'v')));
        parts.push_back(read_op(OP_GET_DATA, "/v" + std::to_string(i)));
    }
    parts.push_back(read_op(OP_GET_CHILDREN, "/big"));
    bystander.send({OP_MULTI_READ, multi_op(parts).body});
    server.turn(0);
    ASSERT_TRUE(busy.output_account.is_tight);
    server.settle();
    EXPECT_GT(bystander.take_frame().size(), VALUES * VALUE_BYTES);
    EXPECT_FALSE(client_conn_is_closing(&bystander.conn));
}

TEST_F(Load, ReadersPauseAtTheOutputBudgetAndThoseWhoHoldItAreClosed)
{
    std::vector<Client *> readers = crowd(200);
    for (size_t i = 0; i < readers.size() + 10; i++)
        write(create_op("/v" + std::to_string(i), std::string(VALUE_BYTES, 'v')));
    for (size_t i = 0; i < readers.size(); i++) {
        readers[i]->reads = false;
        for (size_t count = i == 0 ? 10 : 1; count > 0; count--)
            readers[i]->send(read_op(OP_GET_DATA, "/v" + std::to_string(i > 0 ? i : 210 - count)));
    }
    server.settle();
    bounded_turn();
    EXPECT_TRUE(busy.output_account.is_tight);
    EXPECT_LT(busy.output_account.used_bytes, BUDGET_BYTES);
    EXPECT_GT(busy.statistics.budget_pauses, 0);
    EXPECT_EQ(closed(readers), 0u);

    server.now_us += 2 * SECOND_US;
    bounded_turn();
    EXPECT_EQ(busy.statistics.output_budget_closed, 1);
    EXPECT_TRUE(client_conn_is_closing(&readers[0]->conn));

    for (Client *client : readers)
        client->reads = true;
    server.settle();
    for (size_t i = 1; i < readers.size(); i++)
        ASSERT_GT(readers[i]->output.size(), VALUE_BYTES) << i;
    EXPECT_EQ(busy.output_account.used_bytes, 0u);
}

TEST_F(Load, EventsThatNobodyTakesStayWithinTheOutputBudget)
{
    std::string path = "/hot/" + std::string(50000, 'p');
    write(create_op("/hot"));
    write(create_op(path));
    std::vector<Client *> watchers = watchers_of("/hot", 2);
    watchers[0]->reads = false;
    for (int i = 0; i < 400; i++) {
        write(set_op(path, ""));
        ASSERT_LT(busy.output_account.used_bytes, BUDGET_BYTES + 2 * path.size());
        ASSERT_FALSE(watchers[1]->take_frame().empty());
    }
    EXPECT_TRUE(client_conn_is_closing(&watchers[0]->conn));
    EXPECT_EQ(busy.statistics.output_budget_closed, 1);
}

TEST_F(Load, LargeRequestsAreReadOnlyAsFarAsTheRequestBudgetGoes)
{
    std::vector<Client *> senders = crowd(40);
    std::string frame = str(i32(1) + i32(OP_PING) + std::string(1000000, 0));
    for (Client *client : senders)
        client->input = frame.substr(0, 10000);
    bounded_turn();
    auto is_read = [](const Client *client) { return client->conn.wait == CONN_WANTS_INPUT; };
    EXPECT_EQ(std::count_if(senders.begin(), senders.end(), is_read), 7);

    // The first never finish, and are closed once the budget has been tight for long.
    server.now_us += 2 * SECOND_US;
    bounded_turn();
    EXPECT_EQ(closed(senders), (size_t)busy.statistics.request_budget_closed);
    EXPECT_GT(closed(senders), 0u);
    EXPECT_EQ(closed({senders.begin() + 7, senders.end()}), 0u);

    for (int turn = 0; turn < 100; turn++) {
        for (Client *client : senders) {
            if (is_read(client) && !client->input.empty())
                client->input = frame;
        }
        bounded_turn();
        ASSERT_LT(busy.request_account.used_bytes, BUDGET_BYTES);
    }
    for (Client *client : senders)
        EXPECT_NE(client->output.empty(), !client_conn_is_closing(&client->conn));
}

TEST_F(Load, AHoldDoesNotCountAsTimeInWhichOutputWasNotTaken)
{
    std::vector<Client *> readers = crowd(120);
    for (size_t i = 0; i < readers.size(); i++)
        write(create_op("/v" + std::to_string(i), std::string(VALUE_BYTES, 'v')));
    for (size_t i = 0; i < readers.size(); i++) {
        readers[i]->reads = false;
        readers[i]->send(read_op(OP_GET_DATA, "/v" + std::to_string(i)));
    }
    server.settle();
    ASSERT_TRUE(busy.output_account.is_tight);

    gateway_lease(server.gateway, 0);
    gateway_publish(server.gateway);
    for (; server.now_us < 3 * SECOND_US; server.now_us += SECOND_US / 10)
        server.turn(0);
    ASSERT_TRUE(busy.holding);
    gateway_lease(server.gateway, INT64_MAX);
    gateway_publish(server.gateway);
    server.turn(0);
    ASSERT_FALSE(busy.holding);
    EXPECT_EQ(closed(readers), 0u);

    server.now_us += 2 * SECOND_US;
    server.turn(0);
    EXPECT_GT(closed(readers), 0u);
}

TEST_F(Load, WritesOfClosedConnectionsDoNotGetOthersClosed)
{
    std::vector<Client *> writers = crowd(10);
    bystander.send(create_op("/small"));
    for (Client *client : writers)
        client->send(create_op("/large", std::string(1000000, 'v')));
    for (int turn = 0; turn < 20; turn++, server.now_us += SECOND_US / 20)
        server.turn(0);
    EXPECT_GT(closed(writers), 0u);
    EXPECT_LT(closed(writers), writers.size());
    EXPECT_FALSE(client_conn_is_closing(&bystander.conn));
}

TEST_F(Load, WritesThatWaitDoNotGetAPipeliningReaderClosed)
{
    std::vector<Client *> writers = crowd(7);
    Client &stopped = *crowd(1)[0];
    for (Client *client : writers)
        client->send(create_op("/large", std::string(1000000, 'v')));
    std::string ping = str(i32(1) + i32(OP_PING));
    stopped.input = bystander.input = ping.substr(0, 6);
    for (; server.now_us < 3 * SECOND_US; server.now_us += SECOND_US / 10) {
        bystander.input += ping.substr(6) + ping.substr(0, 6);
        server.turn(0);
        ASSERT_TRUE(busy.request_account.is_tight);
    }
    EXPECT_FALSE(client_conn_is_closing(&bystander.conn));
    EXPECT_TRUE(client_conn_is_closing(&stopped.conn));
    EXPECT_EQ(closed(writers), 0u);
}

TEST(Budget, BindsOnlyTheShardThatHoldsMoreThanItsPart)
{
    budgets all = budgets_of(0, 0, 256 << 20);
    ASSERT_EQ(all.output.limit_bytes, 64u << 20);
    ASSERT_EQ(all.requests.limit_bytes, 32u << 20);
    budget_account large, small;
    budget_account_init(&large, &all.output, 2);
    budget_account_init(&small, &all.output, 2);
    budget_charge(&large, 45 << 20);
    EXPECT_FALSE(large.is_tight);

    budget_charge(&small, 20 << 20);
    budget_review(&large);
    EXPECT_TRUE(large.is_exceeded);
    EXPECT_FALSE(small.is_tight);

    budget_refund(&small, 20 << 20);
    budget_review(&small);
    budget_review(&large);
    EXPECT_FALSE(large.is_tight);
}

} // namespace
