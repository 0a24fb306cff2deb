// rig.h: one member, with the test as its host and as every other member. Packets are written and
// read here by hand, so that the tests do not lean on the codec that they check.
#pragma once

#include <deque>
#include <functional>
#include <gtest/gtest.h>
#include <map>
#include <optional>
#include <utility>

extern "C" {
#include "consensus/member.h"
}

using Bytes = std::string;
using Lines = std::vector<std::string>;

enum Type {
    REQUEST = 1,
    PROPOSAL,
    ACK,
    COMMIT,
    PING,
    REVALIDATE,
    SYNC,
    INFORM,
    COMMITANDACTIVATE,
    NEWLEADER,
    FOLLOWERINFO,
    UPTODATE,
    DIFF,
    TRUNC,
    SNAP,
    OBSERVERINFO,
    LEADERINFO,
    ACKEPOCH,
    INFORMANDACTIVATE,
    TRANSFER = 0x5001,
    HANDOVER,
    PROMISECHECK,
    PASSWORDS,
    PASSWORDSINFORCE,
    SWITCHED,
    DEADLINES,
    RELAY,
};

enum Kind {
    ZOOKEEPER,
    OLD_PADDOCK, // version 1 of the extensions, which knows no marks
    PADDOCK,     // version 2, which sends no heartbeats
    BEATING_PADDOCK
};

constexpr int TICK = 1000;
constexpr int TIMEOUT = 500;  // for elections
constexpr int64_t TOKEN = 77; // that a leader gives its link
constexpr int64_t Z(int64_t epoch, int64_t counter)
{
    return epoch << 32 | counter;
}

Bytes i32(int32_t value);
Bytes i64(int64_t value);
Bytes str(const Bytes &text);
Bytes text_of(slice bytes);
slice slice_in(const Bytes &bytes);
Bytes packet(int type, int64_t zxid, const std::optional<Bytes> &data = {});
Bytes txn(int64_t zxid, int type, const Bytes &body, int64_t session = 0, int32_t cxid = 0);
// A transaction that fits any tree: it opens the session whose id is its zxid.
Bytes txn(int64_t zxid);
Bytes create_body(const Bytes &path, int mode = CREATE_PERSISTENT);
Bytes image_of(const std::vector<Bytes> &txns);
Bytes tag(Kind kind);
Bytes mark_bytes(struct mark mark);
Bytes members(int voters, int observers = 0);

struct Packet {
    int type;
    int64_t zxid;
    Bytes data;
};

struct Rig;

struct Link {
    Rig *rig = nullptr;
    link_id id = 0;
    peer_port port = PEER_PORT_QUORUM;
    int64_t dialled = -1;
    Bytes out;
    size_t unsent = 0;
    uint64_t sent = 0;
    bool holds_checks = false; // else a check of its promise is answered at once
    bool closed = false;
    bool authenticating = false;

    // These three take a turn.
    void feed(const Bytes &bytes);
    void send(int type, int64_t zxid, const std::optional<Bytes> &data = {});
    void drop();
    void propose(int64_t zxid);
    void commit(int64_t zxid);
    void request(int64_t session, int32_t cxid, int opcode, const Bytes &body);

    // Both take what the member has sent. Lines read "ACK 2:1", and leave out pings unless asked.
    std::vector<Packet> packets();
    Lines lines(bool with_pings = false);
    // Lines read "role leader zxid".
    Lines votes();
};

struct Request {
    submission own{};
    Bytes body;
    std::optional<int32_t> error;
    int64_t zxid = 0;
};

struct Rig {
    // Set these before start().
    settings config;
    consensus_options options{};
    std::vector<Bytes> history;
    int64_t epoch = 1;
    struct mark mark = {};
    size_t forgotten_txns = 0; // of the history, those that only the log has

    bool sessions_are_local = false;
    bool hold_log = false;
    bool hold_jobs = false;
    bool hold_log_reads = false;
    bool hold_passwords = false;
    bool files_reach_back = true;

    consensus *c = nullptr;
    int64_t now = 1'000'000;
    std::map<link_id, Link> links;
    Lines disk; // what was asked of it, in order
    serving_mode serving = SERVING_NOTHING;
    int64_t lease = 0;
    std::vector<int64_t> moved;
    password_policy passwords{}; // as stored before start(), and then as in force
    bool may_have_zookeeper = false;
    std::optional<std::string> stopped; // the failure, or empty
    std::deque<Request> requests;
    std::vector<const Request *> answered;

    explicit Rig(int64_t id = 3, const Bytes &membership = members(3));
    ~Rig();
    void start();
    void turn();
    void pass(int64_t ms);
    void release_disk();
    struct consensus_status status();
    tree *the_tree();
    int64_t sessions();
    bool has_node(const Bytes &path);

    Link &accept(peer_port port);
    // The newest link that the member dialled to there, or NULL.
    Link *dialled(peer_port port, int64_t id);
    Link &election_link(int64_t id);
    void vote(int64_t from, peer_role role, int64_t leader, int64_t zxid, int64_t round = 0,
              std::optional<int64_t> vote_epoch = {});
    // A marked member says that it is there.
    void abstain(int64_t from, struct mark its_mark);

    // As far as ACKEPOCH, which is left to be read.
    Link &approach(int64_t leader, int64_t new_epoch, Kind kind = ZOOKEEPER);
    // As far as serving, by an empty DIFF.
    Link &follow(int64_t leader, int64_t new_epoch, Kind kind = ZOOKEEPER);

    void win_election();
    // FOLLOWERINFO and ACKEPOCH. What follows LEADERINFO is left to be read.
    Link &greet(int64_t id, int64_t last_zxid, Kind kind = ZOOKEEPER, int type = FOLLOWERINFO);
    // FOLLOWERINFO alone, from a Paddock.
    Link &knock(int64_t id, struct mark its_mark = {});
    // As far as UPTODATE.
    Link &join(int64_t id, Kind kind = ZOOKEEPER, int type = FOLLOWERINFO);
    // Starts, and leads with member 1 as the first follower.
    Link &lead(Kind kind = ZOOKEEPER);

    Request &submit(submission_kind kind, int64_t session, int opcode = 0, const Bytes &body = "",
                    int32_t timeout_ms = 30 * TICK);
    Request &open_session(int64_t session, int32_t timeout_ms = 30 * TICK);
    Request &transfer(int64_t target);

    // For the host's functions.
    settings *defaults;
    membership *first_membership;
    int64_t appended = 0;
    int64_t durable = 0;
    Bytes image;
    std::map<int64_t, Link *> voting;
    std::function<tree *()> job;
    std::function<void()> log_read;
    bool stores_passwords = false;
};
