/* internal.h: the gateway's state, for the files of core/gateway. */
#pragma once

#include "core/base/log_limit.h"
#include "core/concurrent/ck.h"
#include "core/gateway/gateway.h"
#include "core/gateway/queue_pair.h"
#include "core/gateway/stream.h"
#include "core/session/tracker.h"

enum {
    REQUESTS_PER_GROUP = 16
};

/* Each group of fields has one writer and its own cache line. */
struct queue_pair {
    struct gateway *gateway;
    void *reactor_thread;
    struct spsc_ring *requests;
    struct spsc_ring *touches;

    /* The reactor's own. */
    CACHE_ALIGNED struct stream_cursor cursor;
    bool gave_work;
    /* Past the cursor, and from `group_taken` on not yet the shard's. */
    const struct stream_entry *group[REQUESTS_PER_GROUP];
    size_t group_count;
    size_t group_taken;

    /* The reactor writes these for the consensus thread. */
    CACHE_ALIGNED uint64_t seen;
    uint64_t view;
    bool has_watches;

    /* The consensus thread's own. */
    CACHE_ALIGNED bool needs_waking;
};

struct gateway {
    const struct settings *settings;
    struct gateway_host host;
    unsigned queue_pair_count;
    struct queue_pair *queue_pairs;

    struct stream stream;

    /* Reactors read these in each turn. They change a few times a second. */
    CACHE_ALIGNED int64_t lease_ms;
    uint64_t entries_at_last_serve; /* stored before that entry is published */

    CACHE_ALIGNED struct budgets budgets;

    CACHE_ALIGNED int64_t now_ms;
    int64_t next_lease_ms; /* it is raised only behind the entries that it rests on */
    enum serving_mode mode;
    struct tree *tree;
    uint64_t last_service_entry; /* how many entries there were once the tree last changed */
    int64_t lag_check_ms;
    bool changed_nodes;
    bool concerns_everyone;

    unsigned visited_queue_pair;
    unsigned taken_in_visit;
    size_t bytes_in_visit;
    /* Taken from one queue pair together, so that their memory is on its way before it is read. */
    struct request *batch[REQUESTS_PER_GROUP];
    unsigned batch_count;
    unsigned batch_taken;
    struct buffer touches;

    int64_t next_session;
    struct table session_bindings;          /* which connection speaks for each session */
    struct session_tracker *local_sessions; /* NULL unless they are enabled */
    struct request *after_upgrade;
    struct log_limit session_end_lines;

    struct password_policy passwords;
    bool sync_updates_passwords;
    bool may_have_zookeeper;
    size_t switching_count; /* session bindings whose client may not have received its secret
                               password */
    struct buffer switched; /* int64_t session ids, for gateway_take_switched */
};

void gateway_append_entry(struct gateway *gateway, const struct stream_entry *entry);

/* own_requests.c */

/* Zeroed, so with no client. The caller's `answer` may be NULL. */
struct request *own_request_create(struct gateway_caller caller, size_t body_bytes);
/* Tells the caller, and frees it. */
void own_request_finish(struct request *request, int32_t error);

/* sessions.c */

/* What consensus should get for this request: itself, the upgrade of its session to go before it,
 * or NULL if the gateway has answered it. */
struct submission *sessions_screen(struct gateway *gateway, struct request *request);
/* The error to report, which differs if a newer connection has taken the session meanwhile. A
 * handshake that succeeds is given its password. */
int32_t sessions_answered(struct gateway *gateway, struct request *request, int32_t error);
void sessions_heard_from(struct gateway *gateway, struct session_touch touch);
bool sessions_superseded(const struct gateway *gateway, const struct request *request);
/* No connection of ours speaks for it any more. False if none did. */
bool sessions_lose(struct gateway *gateway, int64_t session);
void sessions_forget(struct gateway *gateway, int64_t session);
/* Logs where the client was, if it was last on this member. `how` completes the sentence. */
void sessions_log_end(struct gateway *gateway, int64_t session, const char *how);
/* False if it is not a local session of this member. */
bool sessions_evict_local(struct gateway *gateway, int64_t session);
void sessions_reset(struct gateway *gateway);
void sessions_expire_local(struct gateway *gateway);
