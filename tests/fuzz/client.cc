// Client frames against a live tree. Each piece is a byte of flags and a frame.
#include "tests/fuzz/fuzz.h"
#include "tests/unit/core/serve/test_server.h"

extern "C" {
#include "io/security/auth/authenticator.h"
}

enum {
    WHICH_CLIENT = 3, // the last of the four has not sent its handshake
    STRANGER = 3,
    UNFRAMED = 4,
    PIPELINED = 8,
    EAGER_ACL_CHECK = 16,
};

static const shard_host *authenticating_host()
{
    struct error error;
    static const authenticator *auth = authenticator_open(settings_defaults(), &error);
    static shard_host host = *TestServer::host();
    host.add_credential = [](client_conn *, slice scheme, slice credential, buffer *identities) {
        return auth_add_credential(auth, scheme, credential, identities) == AUTH_ACCEPTED
                   ? CREDENTIAL_ACCEPTED
                   : CREDENTIAL_REFUSED;
    };
    return &host;
}

static bool run(const std::string &input)
{
    TestServer server;
    server.settings->standalone = false;
    for (shard &each : server.shards)
        each.host = authenticating_host();
    Client &bystander = server.open_session(0);
    Client *clients[] = {&server.open_session(0), &server.open_session(1), &server.open_session(1),
                         &server.connect(2)};
    for (Piece &piece : split(input)) {
        uint8_t flags = piece.take_byte();
        server.settings->client.eager_acl_check = flags & EAGER_ACL_CHECK;
        clients[flags & WHICH_CLIENT]->input += flags & UNFRAMED ? piece.text() : str(piece.text());
        if (!(flags & PIPELINED))
            server.settle();
    }
    bystander.send(read_op(OP_EXISTS, "/zookeeper"));
    server.settle();
    ASSERT(!bystander.take_frame().empty());
    check_round_trip(server.leader.tree);

    bool answered = false;
    for (Client *client : clients) {
        while (!client->take_frame().empty())
            answered = true;
        ASSERT(client->output.empty());
    }
    return answered;
}

static std::string request(int flags, const Op &op)
{
    return byte(flags) + i32(7) + i32(op.opcode) + op.body;
}

static std::vector<Op> sample_reads()
{
    std::string paths = i32(2) + str("/a") + str("/a/b");
    return {
        read_op(OP_EXISTS, "/c", true),
        read_op(OP_GET_DATA, "/a", true),
        read_op(OP_GET_CHILDREN, "/a", true),
        read_op(OP_GET_CHILDREN2, "/", true),
        {OP_GET_ACL, str("/a/b")},
        {OP_SYNC, str("/")},
        {OP_PING, ""},
        {OP_ADD_WATCH, str("/") + i32(ADD_WATCH_RECURSIVE)},
        {OP_CHECK_WATCHES, str("/a") + i32(WATCHER_DATA)},
        {OP_REMOVE_WATCHES, str("/a") + i32(WATCHER_ANY)},
        {OP_SET_WATCHES, i64(1) + paths + paths + paths},
        {OP_SET_WATCHES2, i64(99) + paths + paths + paths + paths + paths},
        multi_op({read_op(OP_GET_DATA, "/a"), read_op(OP_GET_CHILDREN, "/a")}, OP_MULTI_READ),
        {OP_GET_EPHEMERALS, str("/a")},
        {OP_GET_ALL_CHILDREN_NUMBER, str("/")},
        {OP_WHO_AM_I, ""},
        {OP_AUTH, i32(0) + str("digest") + str("user:secret")},
        {OP_SASL, str("token")},
        {OP_TRANSFER_LEADER, i64(2)},
        {OP_RECONFIG, str("server.1=a:1:2") + i32(-1) + i32(-1) + i64(-1)},
    };
}

static Inputs seeds()
{
    std::vector<Op> writes = sample_writes();
    writes.erase(writes.begin());
    Inputs all;
    for (int pace : std::vector<int>{0, PIPELINED, EAGER_ACL_CHECK}) {
        Inputs pieces;
        for (const Op &write : writes) {
            if (write.opcode == OP_SET_DATA) {
                for (const Op &read : sample_reads())
                    pieces.push_back(request(pace | (pace == 0), read));
            }
            pieces.push_back(request(pace, write));
        }
        all.push_back(join(pieces));
    }
    std::string first = request(0, writes[0]);
    for (const std::vector<Op> &ops : {writes, sample_reads()}) {
        for (const Op &op : ops)
            all.push_back(join({first, request(0, op), request(1, set_op("/a", ""))}));
    }
    for (const char *id : {"auth:", "digest:user:hash", "ip:::1/64", "x509:CN=a", "sasl:a@B"}) {
        const char *colon = strchr(id, ':');
        std::string acl = one_entry_acl(PERM_ALL, {id, colon}, colon + 1);
        all.push_back(join({request(0, {OP_AUTH, i32(0) + str("digest") + str("user:secret")}),
                            request(0, create_op("/a", "", CREATE_PERSISTENT, acl)),
                            request(1, {OP_GET_ACL, str("/a")})}));
    }
    for (int64_t session : {0, 1}) {
        std::string handshake = i32(0) + i64(0) + i32(10000) + i64(session) +
                                str(std::string(PASSWORD_BYTES, 0)) + flag(true);
        all.push_back(join({byte(STRANGER) + handshake, request(STRANGER, writes[0])}));
    }
    // Enough children for their list to be cached.
    std::string grow =
        request(0, multi_op(std::vector(9, create_op("/a/", "", CREATE_SEQUENTIAL))));
    std::string list = request(1, read_op(OP_GET_CHILDREN, "/a", true));
    all.push_back(join({first, grow, list, list, grow, list}));
    all.push_back(join({first, byte(STRANGER | UNFRAMED) + "stmk" + i64(1)}));
    return all;
}

const Target client_target = {"client", run, seeds, nullptr};
