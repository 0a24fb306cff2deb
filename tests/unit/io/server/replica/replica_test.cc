// A standalone replica with its reactors, in this process and on a real folder.
extern "C" {
#include "core/gateway/gateway.h"
#include "core/serve/shard.h"
#include "io/client/requests.h"
#include "io/os/address.h"
#include "io/security/auth/authenticator.h"
#include "io/server/reactor/reactor_group.h"
#include "io/server/replica/inspect.h"
#include "io/server/replica/replica.h"
#include "storage/snapshot.h"
}

#include <gtest/gtest.h>

#include <filesystem>
#include <future>
#include <poll.h>
#include <thread>

namespace
{

class Replica : public testing::Test
{
protected:
    std::string folder = testing::TempDir() + "paddock-replica-XXXXXX";
    settings *chosen = settings_defaults();
    loop *ring = nullptr;
    replica *running = nullptr;
    client *session = nullptr;
    std::thread consensus_thread;
    error failure;
    std::function<void(reactor_group *)> once_started = [](reactor_group *) {};

    void SetUp() override
    {
        ASSERT_NE(mkdtemp(folder.data()), nullptr);
        chosen->storage.data_dir = chosen->storage.data_log_dir = folder.c_str();
        chosen->client.plain = {"127.0.0.1", 0};
        start();
    }

    void TearDown() override
    {
        stop();
        settings_free(chosen);
        std::filesystem::remove_all(folder);
    }

    void serve(std::promise<int32_t> port)
    {
        error why;
        ring = loop_create(64, &why);
        authenticator *auth = authenticator_open(chosen, &why);
        replica_options options = {.settings = chosen, .loop = ring};
        ASSERT(ring != nullptr && auth != nullptr && replica_open(&options, &running, &why) == 0);
        reactor_group *clients = reactor_group_start(chosen, {.authenticator = auth}, ring, &why);
        ASSERT(clients != nullptr);
        replica_start(running, reactor_group_gateway(clients));
        once_started(clients);
        port.set_value(reactor_group_port(clients, false));
        replica_run(running);
        reactor_group_stop(clients);
        replica_close(running);
        authenticator_free(auth);
    }

    void start()
    {
        std::promise<int32_t> port;
        std::future<int32_t> bound = port.get_future();
        consensus_thread = std::thread(&Replica::serve, this, std::move(port));
        std::string address = "127.0.0.1:" + std::to_string(bound.get());
        client_options options = {.servers = address.c_str()};
        session = client_create(&options, &failure);
    }

    void stop()
    {
        client_destroy(session);
        replica_stop(running);
        replica_release(running);
        consensus_thread.join();
        loop_destroy(ring);
    }

    void create(const std::string &path)
    {
        new_node node = {.path = path.c_str(), .data = slice_text("data")};
        ASSERT_EQ(client_create_node(session, &node, nullptr, nullptr), ZK_OK);
    }

    bool exists(const char *path)
    {
        return client_exists(session, path, false, nullptr) == ZK_OK;
    }

    template <typename Look> void inspect(Look look)
    {
        auto call = [](void *context, const replica_stats *stats) {
            (*static_cast<Look *>(context))(*stats);
        };
        replica_inspect(running, call, &look);
    }

    std::string bytes_of(struct tree_pin *pin)
    {
        std::string bytes;
        auto append = [](void *context, slice more, error *) {
            static_cast<std::string *>(context)->append((const char *)more.data, more.size);
            return 0;
        };
        EXPECT_EQ(snapshot_stream(pin, {COMPRESSION_NONE, true, true}, append, &bytes, &failure),
                  0);
        replica_unpin(running, pin);
        return bytes;
    }
};

// Whether a new client's request for a session reaches the consensus thread, which is the caller.
bool admits_a_client(reactor_group *clients)
{
    address server;
    EXPECT_TRUE(address_parse("127.0.0.1", (uint16_t)reactor_group_port(clients, false), &server));
    pollfd hang_up = {.fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN};
    EXPECT_EQ(connect(hang_up.fd, &server.any, address_size(&server)), 0);
    // Every field is zero: a new session, an empty password and the shortest timeout.
    const uint8_t handshake[32] = {0, 0, 0, 28};
    EXPECT_EQ(write(hang_up.fd, handshake, sizeof handshake), (ssize_t)sizeof handshake);

    bool admitted = false;
    while (!admitted && poll(&hang_up, 1, 1) <= 0)
        admitted = gateway_has_work(reactor_group_gateway(clients), true);
    close(hang_up.fd);
    return admitted;
}

TEST_F(Replica, AdmitsClientsAsSoonAsItHasStarted)
{
    create("/a");
    stop();
    bool admitted = false;
    once_started = [&](reactor_group *clients) { admitted = admits_a_client(clients); };
    start();
    EXPECT_TRUE(admitted);
}

TEST_F(Replica, ASnapshotOnDemandLeavesNothingToReplay)
{
    create("/a");
    snapshot_info info;
    ASSERT_EQ(replica_snapshot(running, &info, &failure), 0) << failure.text;
    EXPECT_EQ(info.zxid, client_state(session)->last_zxid);
    EXPECT_EQ((int64_t)std::filesystem::file_size(folder + "/version-2/snapshot.2"), info.bytes);

    stop();
    start();
    inspect([&](const replica_stats &stats) {
        EXPECT_EQ(stats.disk.last_snapshot.zxid, info.zxid);
        EXPECT_EQ(stats.disk.replayed_txns, 1) << "the session's close";
    });
}

TEST_F(Replica, KeepsTheDigestOfEvery128thZxid)
{
    while (client_state(session)->last_zxid < 2 * DIGEST_HISTORY_STRIDE && !HasFailure())
        create("/n" + std::to_string(client_state(session)->last_zxid));
    inspect([](const replica_stats &stats) {
        ASSERT_EQ(stats.digest_count, 2U);
        EXPECT_EQ(stats.digests[0].zxid, 128);
        EXPECT_EQ(stats.digests[1].zxid, stats.zxid);
        EXPECT_EQ(stats.digests[1].digest, stats.digest);
        EXPECT_EQ(stats.durable_zxid, stats.zxid);
        EXPECT_GT(stats.disk.fsync_us.summary.count, 0);
    });
}

TEST_F(Replica, ARestoreBringsBackThePinnedTreeForGood)
{
    create("/before");
    struct tree_pin *pin = replica_pin(running);
    int64_t pinned_zxid = tree_pin_state(pin)->zxid;
    create("/after");
    std::string backup = bytes_of(pin);
    int64_t seen_zxid = client_state(session)->last_zxid;

    int64_t zxid;
    slice whole = slice_of(backup.data(), backup.size());
    EXPECT_EQ(replica_restore(running, slice_of(whole.data, whole.size / 2), &zxid, &failure),
              RESTORE_BAD_SNAPSHOT);
    EXPECT_TRUE(exists("/after"));

    ASSERT_EQ(replica_restore(running, whole, &zxid, &failure), RESTORE_DONE) << failure.text;
    EXPECT_EQ(zxid, pinned_zxid);
    EXPECT_FALSE(exists("/after"));
    EXPECT_GT(zxid_epoch(client_state(session)->last_zxid), zxid_epoch(seen_zxid));
    create("/later");

    stop();
    start();
    EXPECT_TRUE(exists("/before"));
    EXPECT_FALSE(exists("/after"));
    EXPECT_TRUE(exists("/later"));
}

TEST(ReactorGroup, LetsGoOfTheTreeWhenStoppedFarBehind)
{
    settings *portless = settings_defaults();
    portless->client.plain.port = portless->client.secure.port = PORT_NONE;
    portless->reactors = 1;
    error why;
    loop *ring = loop_create(64, &why);
    authenticator *auth = authenticator_open(portless, &why);
    ASSERT_TRUE(ring != nullptr && auth != nullptr);
    reactor_group *group = reactor_group_start(portless, {.authenticator = auth}, ring, &why);
    ASSERT_NE(group, nullptr);

    gateway *entries = reactor_group_gateway(group);
    tree *served = tree_create({});
    gateway_serve(entries, SERVING_STANDALONE, served);
    txn_outcome nothing{};
    for (int i = 0; i < 8 * TURN_WORK; i++)
        gateway_applied(entries, &nothing, nullptr);
    gateway_serve(entries, SERVING_NOTHING, nullptr);
    // A shard that still has a tree when it is freed ends the process.
    reactor_group_stop(group);

    tree_destroy(served);
    authenticator_free(auth);
    loop_destroy(ring);
    settings_free(portless);
}

} // namespace
