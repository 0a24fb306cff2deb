// member.h: a member of an ensemble of three voters and an observer, whose disk is instant and
// whose every event is a piece of input. Real members talk to make the seeds; a target plays one
// member's side back to it.
#pragma once

#include "tests/fuzz/fuzz.h"

#include <list>
#include <map>
#include <optional>

extern "C" {
#include "consensus/member.h"
}

// An event is its kind, a byte and the rest.
enum EventKind {
    EVENT_BYTES,    // on that link
    EVENT_UP,       // that link
    EVENT_CLOSED,   // that link
    EVENT_ACCEPTED, // on that port
    EVENT_TIME,     // that many tenths of a tick pass
    EVENT_SUBMIT,   // that one of the sample requests
    EVENT_KINDS,
};

struct Member {
    static constexpr int COUNT = 4;
    static constexpr int WITHOUT_EXTENSIONS = 4;
    static constexpr int WITH_HISTORY = 8;
    static constexpr int WITH_STRAY_TAIL = 16; // with no history: marked blank
    static constexpr int WITH_MASTERS = 32;

    // The low bits of `setup` pick the member.
    explicit Member(uint8_t setup);
    Member(const Member &) = delete;
    ~Member();

    static size_t sample_count();
    // Returns the link, if the event made one.
    link_id take(Piece event);

    // What it has asked of the network, for the caller to take away.
    std::map<link_id, std::string> sent;
    std::vector<std::pair<link_id, dial_target>> dials;
    std::vector<link_id> closes;

    bool has_served = false;
    bool has_chosen = false;

private:
    consensus_host host();
    void submit(size_t sample);
    void end_turn();

    struct settings *settings = settings_defaults();
    struct membership *membership;
    struct consensus *consensus;
    int64_t now_ms = 1000;
    std::optional<int64_t> appended;
    std::optional<tree *> job_result;
    bool reads_log = false;
    bool stores_passwords = false;
    std::vector<link_id> dialling;
    std::string image;
    std::list<submission> submissions;
};
