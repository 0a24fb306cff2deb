/* shard.h: the client protocol for one reactor's connections, with no sockets: bytes and stream
 * entries in, replies and submissions out. A client_conn is one connection as the protocol sees it.
 *
 * Each turn: collect input; shard_begin_turn; shard_set_lease; shard_take_entry for the entries
 * published by then, while it takes them; shard_end_entries; shard_review;
 * shard_release_events; for each connection on `ready_list`, client_conn_receive its input,
 * client_conn_settle, and send its output if client_conn_may_send; shard_end_turn. Taking entries
 * after the input is what lets a read see every write that was acknowledged before it was sent.
 *
 * Thread: its reactor's. */
#pragma once

#include "core/base/log_limit.h"
#include "core/base/prefetched_alloc.h"
#include "core/serve/event_log.h"
#include "core/serve/event_pacer.h"
#include "core/serve/fair_share.h"
#include "core/serve/list_batches.h"
#include "core/serve/rate_limits.h"
#include "core/serve/reply_cache.h"
#include "core/serve/sampler.h"
#include "core/serve/slow_requests.h"
#include "core/serve/statistics.h"
#include "core/serve/stream_entry.h"
#include "core/settings/settings.h"
#include "core/watch/watch_table.h"

enum {
    SHARD_MOST_SUBMITTED = 32000,
    WORD_BYTES = 4,
    /* Work is counted in nodes visited, watchers told and the like. A turn does about this much for
     * the stream, as much for connections, and as much for long reads: a few milliseconds each. */
    TURN_WORK = 100000,
    SMALL_WORK = 1024, /* what a connection may do even when the turn is spent */
    LARGE_SEND_BYTES = 64 << 10,
    EVENT_LOGS = 16,
};

enum credential_verdict {
    CREDENTIAL_ACCEPTED,
    CREDENTIAL_REFUSED,
    CREDENTIAL_ENDS_CONNECTION
};

struct shard_host {
    /* Never more than SHARD_MOST_SUBMITTED are out at once. */
    void (*submit)(struct client_conn *client, struct request *request);
    enum credential_verdict (*add_credential)(struct client_conn *client, struct slice scheme,
                                              struct slice credential, struct buffer *identities);
    /* Whether these identities are enough to make requests at all. */
    bool (*is_sufficient)(struct client_conn *client, struct slice identities);
    /* These two hold the connection until client_conn_sasl_done or client_conn_word_done. */
    void (*begin_sasl)(struct client_conn *client, struct slice token);
    void (*begin_word)(struct client_conn *client, struct slice word, int64_t argument);
};

struct shedding_state {
    bool was_tight;
    int64_t tight_since_us;
    int64_t next_us;
    size_t shed_at_bytes;
};

struct lag_state {
    uint64_t entries; /* so many had been published at `since_us` */
    int64_t since_us;
    int64_t next_us;
    uint64_t period; /* events are counted anew in each */
    size_t events;
    size_t work_before;
    uint64_t waiting; /* entries, when the period began */
};

struct shard {
    const struct settings *settings;
    const struct shard_host *host;
    uint16_t index;

    enum serving_mode mode;
    struct tree *tree;
    struct tree_reader *reader;
    uint64_t view;
    int64_t zxid;
    int64_t node_count;
    int64_t now_us;
    int32_t max_frame_bytes; /* these two are the limits in force */
    size_t max_txn_bytes;
    bool refuses_sessions; /* new and resumed ones; the host sets it for a drain */

    struct list ready_list; /* connections with output, or that may go on, or that are closing */
    struct list starved;    /* waiting for room among the submissions */
    struct list held_up;    /* paused through no fault of their own, and so kept alive */

    struct list clients;

    /* See turn.c. */
    size_t work; /* since the start */
    size_t work_limit;
    size_t sent_in_turn_bytes;
    struct list costly_reads;
    struct list large_frames;
    struct list senders;
    struct list_batches list_batches;
    struct list walks; /* long reads under way, oldest first */

    /* See lag.c. The host sets the first two before it gives entries. */
    uint64_t entries_published;
    bool service_will_change; /* an ENTRY_SERVE is published and not yet taken */
    uint64_t entries_taken;
    size_t ops_fired; /* of a transaction that is half taken */
    struct list awaiting_entries;

    /* See shedding.c. */
    struct budget_account output_account;
    struct budget_account request_account;
    struct prefetched_alloc request_memory; /* the consensus thread has last written most of it */
    struct shedding_state output_shedding;
    struct shedding_state request_shedding;
    struct lag_state lag;

    /* See lease.c. */
    int64_t offered_lease_ms;
    int64_t lease_ms;
    bool lease_has_lapsed;
    bool holding; /* it has lapsed while there is a tree */
    int64_t held_since_us;
    int64_t review_us;
    int64_t next_deadline_us;
    struct list held; /* connections to look at again when the hold ends */
    struct list held_handshakes;

    struct event_pacer pacer;
    struct table sessions;
    int64_t local_sessions; /* of those, the ones that began as local */
    struct buffer touches;  /* struct session_touch, since shard_take_touches */
    uint64_t touch_round;
    uint64_t generations;
    size_t submitted;
    size_t submitted_bytes;
    size_t fair_share; /* of globalOutstandingLimit */

    struct fair_shares shares;
    struct rate_limits rate_limits; /* none, unless the host sets them before any connection */
    struct deadline_heap delayed;   /* connections that wait for one of those */
    int64_t next_rate_warning_us;
    int64_t next_throttle_warning_us;

    struct watch_table watches;
    struct event_log event_logs[EVENT_LOGS];
    struct reply_cache replies;
    struct shard_statistics statistics;
    struct sampler sampler;
    struct slow_requests slow_requests;
    struct log_limit auth_failure_lines;
};

enum client_conn_stage {
    CONN_NEW,
    CONN_HANDSHAKING, /* its handshake is with consensus */
    CONN_IN_SESSION,
    CONN_LEAVING, /* it has asked to close its session */
    CONN_WORD,
    CONN_CLOSING, /* send what is in `output`, then close */
    CONN_DROPPED, /* close at once */
};

enum client_conn_wait {
    CONN_WANTS_INPUT,
    CONN_WANTS_TURN, /* it has had its share of this one */
    CONN_AWAITS_OUTPUT,
    CONN_AWAITS_SERVER,
};

struct client_conn {
    struct shard *shard;
    enum client_conn_stage stage;
    enum client_conn_wait wait;
    struct list in_ready_list;
    struct list in_pacer;

    /* The host moves `output` away to send it, and counts here what it still has of it. */
    struct output output;
    size_t sending_bytes;
    const struct output *sending[2]; /* where the host keeps it; up to the first NULL */
    size_t output_charge_bytes;
    struct list gaps; /* in `output`, for long reads */
    struct list in_senders;
    struct event_run event_run;
    uint64_t lag_period;
    size_t lag_events;
    bool has_send_turn;
    const struct shedding_cause *shed_for; /* until that is logged */
    size_t shed_amount;

    /* Input that it has not taken. */
    bool has_read_turn;
    bool has_batch_turn;
    bool receives_large_frame; /* and is charged for the whole of it */
    size_t large_frame_bytes;
    size_t input_charge_bytes;
    size_t awaiting_bytes; /* so many had come when `awaited_entries` were published */
    uint64_t awaited_entries;
    struct list *line; /* the one that `in_line` is in */
    struct list in_line;

    int64_t session;
    int32_t timeout_ms;
    int32_t sasl_xid;
    uint64_t generation;
    uint64_t touch_round;
    int64_t touched_us;
    int64_t longest_silence_us; /* then it is told no more; INT64_MAX if no leader can expire it */
    struct identity_set *identities;
    bool sufficient;
    bool in_sasl;
    bool local_session;
    bool moved;
    bool drops_output; /* it would tell a session that may be over that it is not */
    bool warned_of_watches;
    bool wants_read_only_flag;

    /* In order of arrival. The first, if there is one, is submitted. */
    struct request *first;
    struct request *last;
    size_t queued;
    size_t queued_bytes;
    size_t submitted; /* the connection must stay in memory until this is 0 */

    struct client_rate rate;
    struct client_share share;
    struct table_link by_session;
    struct list in_shard;
    struct list starved;
    struct list held_up;
    struct list in_hold;
    struct watcher watcher;
    int64_t untimed_replies;
    struct client_conn_statistics statistics;
};

void shard_init(struct shard *shard, const struct settings *settings, const struct shard_host *host,
                struct budgets *budgets, unsigned index, unsigned shard_count);
/* It must serve nothing and have no connections. */
void shard_free(struct shard *shard);
/* Between these two the shard is inside a section of the tree. */
void shard_begin_turn(struct shard *shard, int64_t now_us);
void shard_end_turn(struct shard *shard);
/* False if the turn is over for entries. Unless `entries_taken` grew, give this one again. */
bool shard_take_entry(struct shard *shard, const struct stream_entry *entry);
void shard_end_entries(struct shard *shard);
/* Whether it needs another turn at once, entries aside. */
bool shard_has_work(const struct shard *shard);
/* What it still reads at. */
uint64_t shard_oldest_view(const struct shard *shard);
/* The lease must have been read before the entries, so that they include all that it rests on. */
void shard_set_lease(struct shard *shard, int64_t until_ms);
/* Begins or ends a hold, and closes the connections that have been held or idle for too long. */
void shard_review(struct shard *shard);
/* When that needs a turn; INT64_MAX if never. */
int64_t shard_review_due_us(const struct shard *shard);
/* Moves this turn's share of `pacer` to `ready_list`. Call after the turn's entries. */
void shard_release_events(struct shard *shard);
/* Gives away the sessions heard from since the last call. */
struct buffer shard_take_touches(struct shard *shard);
/* Call several times within the shortest session timeout while `held_up` is not empty. */
void shard_touch_held_up(struct shard *shard);

/* Takes over `identities`, those of the address. */
void client_conn_init(struct client_conn *client, struct shard *shard, struct buffer *identities);
/* It must be settled since it began closing, and have nothing submitted. */
void client_conn_free(struct client_conn *client);
/* Takes whole frames off the front, returns how many bytes that was, and sets `wait`. */
size_t client_conn_receive(struct client_conn *client, struct slice bytes);
/* Takes the connection off `ready_list` and `pacer`, times the replies of this turn, and releases
 * what a closing connection holds. */
void client_conn_settle(struct client_conn *client, int64_t now_us);
/* Call after freeing output that was moved to `sending`. */
void client_conn_charge_output(struct client_conn *client);
void client_conn_set_ready(struct client_conn *client);
void client_conn_touch(struct client_conn *client);
/* `stage` is CONN_CLOSING or CONN_DROPPED. The session lives on. */
void client_conn_close(struct client_conn *client, enum client_conn_stage stage);
/* The same, when the client has closed or reset its end. */
void client_conn_lose(struct client_conn *client, enum client_conn_stage stage);

/* The identities, for the host to add to; then call client_conn_identities_changed. */
struct buffer *client_conn_edit_identities(struct client_conn *client);
void client_conn_identities_changed(struct client_conn *client);
void client_conn_sasl_done(struct client_conn *client, int32_t error, struct slice body,
                           bool close);
/* These two share a cap on their rate. The second is for a line of the host's own. */
void client_conn_log_auth_failure(struct client_conn *client, const char *cause);
bool shard_may_log_auth_failure(struct shard *shard);
/* Takes over `text`. */
void client_conn_word_done(struct client_conn *client, struct buffer *text);

static inline bool client_conn_is_closing(const struct client_conn *client)
{
    return client->stage >= CONN_CLOSING;
}

static inline bool client_conn_is_silent(const struct client_conn *client)
{
    return client->shard->now_us - client->touched_us > client->longest_silence_us;
}

/* Whether a transaction that answers none of its requests does more than move its view. The first
 * shard keeps the statistics of all writes. */
static inline bool shard_needs_every_change(const struct shard *shard)
{
    return shard->index == 0 || shard->watches.watches.count > 0 || shard->pacer.size > 0;
}

static inline bool shard_is_behind(const struct shard *shard)
{
    return shard->entries_taken < shard->entries_published;
}

static inline size_t client_conn_backlog_bytes(const struct client_conn *client)
{
    return output_unsent_bytes(&client->output) + client->sending_bytes;
}

bool client_conn_review_output(struct client_conn *client);

/* Ask before each send. If not, the connection is made ready when it may. This may close it. */
static inline bool client_conn_may_send(struct client_conn *client)
{
    const struct shard *shard = client->shard;
    bool may = LIKELY(!shard->holding && !shard_is_behind(shard) && !client->drops_output &&
                      !client_conn_is_silent(client) && !client_conn_is_closing(client) &&
                      list_is_empty(&client->gaps) &&
                      client_conn_backlog_bytes(client) < LARGE_SEND_BYTES) ||
               client_conn_review_output(client);
    client->has_send_turn = false;
    return may;
}
