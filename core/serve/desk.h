/* desk.h: the client protocol for one reactor's connections, with no sockets: bytes and reports
 * in, replies and submissions out. A caller is one connection as the protocol sees it.
 *
 * Each turn: collect input; desk_begin_turn; desk_report for every report published by then;
 * desk_call_audience; for each caller on `attention`, caller_receive its input, caller_settle, and
 * send its output; desk_end_turn. Taking reports after the input is what lets a read see every
 * write that was acknowledged before it was sent.
 *
 * Thread: its reactor's. */
#pragma once

#include "core/serve/audience.h"
#include "core/serve/child_cache.h"
#include "core/serve/report.h"
#include "core/serve/statistics.h"
#include "core/settings/settings.h"
#include "core/watch/watch_table.h"

enum {
    DESK_MOST_SUBMITTED = 32000,
    WORD_BYTES = 4
};

enum credential_verdict {
    CREDENTIAL_ACCEPTED,
    CREDENTIAL_REFUSED,
    CREDENTIAL_ENDS_CONNECTION
};

struct desk_host {
    /* Never more than DESK_MOST_SUBMITTED are out at once. */
    void (*submit)(struct caller *caller, struct request *request);
    enum credential_verdict (*add_credential)(struct caller *caller, struct slice scheme,
                                              struct slice credential, struct buffer *identities);
    /* Whether these identities are enough to make requests at all. */
    bool (*is_sufficient)(struct caller *caller, struct slice identities);
    /* These two hold the caller until caller_sasl_done or caller_word_done. */
    void (*begin_sasl)(struct caller *caller, struct slice token);
    void (*begin_word)(struct caller *caller, struct slice word, int64_t argument);
};

struct desk {
    const struct settings *settings;
    const struct desk_host *host;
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

    struct list attention; /* callers with output, or that may go on, or that are closing */
    struct list starved;   /* waiting for room among the submissions */
    struct list held_up;   /* paused through no fault of their own, and so kept alive */
    struct audience audience;
    struct table sessions;
    int64_t local_sessions; /* of those, the ones that began as local */
    struct buffer touches;  /* struct session_touch, since desk_take_touches */
    uint64_t touch_round;
    uint64_t generations;
    size_t submitted;
    size_t submitted_bytes;
    size_t fair_share; /* of globalOutstandingLimit */
    size_t work;       /* nodes visited for the caller now being served */

    struct watch_table watches;
    struct child_cache children;
    struct desk_statistics statistics;
};

enum caller_stage {
    CALLER_NEW,
    CALLER_GREETING, /* its handshake is with consensus */
    CALLER_IN_SESSION,
    CALLER_LEAVING, /* it has asked to close its session */
    CALLER_WORD,
    CALLER_CLOSING, /* send what is in `output`, then close */
    CALLER_DROPPED, /* close at once */
};

enum caller_wait {
    CALLER_WANTS_INPUT,
    CALLER_WANTS_TURN, /* it has had its share of this one */
    CALLER_AWAITS_OUTPUT,
    CALLER_AWAITS_SERVER,
};

struct caller {
    struct desk *desk;
    enum caller_stage stage;
    enum caller_wait wait;
    struct list attention;
    struct list in_audience;

    /* The host moves `output` away to send it, and counts here what it still has of it. */
    struct output output;
    size_t sending_bytes;

    int64_t session;
    int32_t timeout_ms;
    int32_t sasl_xid;
    uint64_t generation;
    uint64_t touch_round;
    struct identity_set *identities;
    bool sufficient;
    bool in_sasl;
    bool local_session;
    bool moved;
    bool warned_of_watches;
    bool wants_read_only_flag;

    /* In order of arrival. The first, if there is one, is submitted. */
    struct request *first;
    struct request *last;
    size_t queued;
    size_t queued_bytes;
    size_t submitted; /* the caller must stay in memory until this is 0 */

    struct table_link by_session;
    struct list starved;
    struct list held_up;
    struct watcher watcher;
    int64_t untimed_replies;
    struct caller_statistics statistics;
};

void desk_init(struct desk *desk, const struct settings *settings, const struct desk_host *host,
               unsigned index, unsigned desk_count);
/* It must serve nothing and have no callers. */
void desk_free(struct desk *desk);
/* Between these two the desk is inside a section of the tree. */
void desk_begin_turn(struct desk *desk, int64_t now_us);
void desk_end_turn(struct desk *desk);
void desk_report(struct desk *desk, const struct report *report);
/* Moves this turn's share of `audience` to `attention`. Call after the turn's reports. */
void desk_call_audience(struct desk *desk);
/* Gives away the sessions heard from since the last call. */
struct buffer desk_take_touches(struct desk *desk);
/* Call several times within the shortest session timeout while `held_up` is not empty. */
void desk_touch_held_up(struct desk *desk);

/* Takes over `identities`, those of the address. */
void caller_init(struct caller *caller, struct desk *desk, struct buffer *identities);
/* It must be settled since it began closing, and have nothing submitted. */
void caller_free(struct caller *caller);
/* Takes whole frames off the front, returns how many bytes that was, and sets `wait`. */
size_t caller_receive(struct caller *caller, struct slice bytes);
/* Takes the caller off `attention` and `audience`, times the replies of this turn, and releases
 * what a closing caller holds. */
void caller_settle(struct caller *caller, int64_t now_us);
void caller_attend(struct caller *caller);
void caller_touch(struct caller *caller);
/* `stage` is CALLER_CLOSING or CALLER_DROPPED. The session lives on. */
void caller_close(struct caller *caller, enum caller_stage stage);

/* The identities, for the host to add to; then call caller_identities_changed. */
struct buffer *caller_edit_identities(struct caller *caller);
void caller_identities_changed(struct caller *caller);
void caller_sasl_done(struct caller *caller, int32_t error, struct slice body, bool close);
/* Takes over `text`. */
void caller_word_done(struct caller *caller, struct buffer *text);

static inline bool caller_is_closing(const struct caller *caller)
{
    return caller->stage >= CALLER_CLOSING;
}

static inline size_t caller_backlog_bytes(const struct caller *caller)
{
    return output_unsent_bytes(&caller->output) + caller->sending_bytes;
}
