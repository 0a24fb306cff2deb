#include "consensus/state.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    DEFAULT_OPEN_TXNS = 8192,
    DEFAULT_OPEN_BYTES = 32 << 20,
    DEFAULT_CACHE_BYTES = 32 << 20,
    DEFAULT_BACKLOG_BYTES = 512 << 20,
    FIRST_PATIENCE_MS = 1000,
};

static struct consensus_options with_defaults(struct consensus_options options)
{
    options.open_txns = options.open_txns ?: DEFAULT_OPEN_TXNS;
    options.open_bytes = options.open_bytes ?: DEFAULT_OPEN_BYTES;
    options.cache_bytes = options.cache_bytes ?: DEFAULT_CACHE_BYTES;
    options.backlog_bytes = options.backlog_bytes ?: DEFAULT_BACKLOG_BYTES;
    options.final_counter = options.final_counter ?: UINT32_MAX;
    if (options.settings->standalone)
        options.cache_bytes = 0;
    return options;
}

/* The oldest of the recent transactions only marks where the journal begins. */
static void load_journal(struct consensus *c, struct slice recent_txns)
{
    int64_t last_zxid = GREATER(tree_zxid(c->tree), 0);
    struct txn_header header;
    for (struct reader r = reader_of(recent_txns); r.left_bytes > 0;) {
        struct slice txn = reader_slice(&r);
        ASSERT(!r.failed && txn_decode_header(txn, &header));
        if (c->journal.ring == NULL)
            journal_init(&c->journal, header.zxid);
        else
            journal_append(&c->journal, txn);
    }
    if (c->journal.ring == NULL || journal_last_zxid(&c->journal) != last_zxid) {
        journal_free(&c->journal);
        journal_init(&c->journal, last_zxid);
    }
    c->applied = c->disk.appended = c->disk.durable = c->journal.last;
}

struct consensus *consensus_create(const struct consensus_options *options,
                                   const struct consensus_host *host,
                                   const struct consensus_start *start)
{
    const struct settings *s = options->settings;
    struct consensus *c = must_zalloc(sizeof *c);
    c->options = with_defaults(*options);
    c->host = *host;
    c->settings = s;
    c->id = s->my_id;
    c->init_timeout_ms = (int64_t)s->tick_ms * s->quorum.init_limit_ticks;
    c->sync_timeout_ms = (int64_t)s->tick_ms * s->quorum.sync_limit_ticks;
    c->connect_timeout_ms =
        s->quorum.connect_timeout_ms > 0 ? s->quorum.connect_timeout_ms : c->init_timeout_ms;
    c->wake_ms = INT64_MIN;
    c->stop_at_ms = INT64_MAX;
    c->tree = start->tree;
    c->mark = start->mark;
    c->accepted_epoch = GREATER(start->accepted_epoch, 0);
    c->current_epoch = GREATER(start->current_epoch, 0);
    c->following.next_cxid = options->random;
    list_init(&c->own.list);
    list_init(&c->links.open);
    list_init(&c->links.unvisited);
    list_init(&c->links.closed);
    list_init(&c->election.peers);
    list_init(&c->term.learners);
    list_init(&c->following.transfers);
    load_journal(c, start->recent_txns);
    roster_init(c);
    passwords_init(c, start->passwords);
    return c;
}

void consensus_destroy(struct consensus *c)
{
    if (c == NULL)
        return;
    term_free(&c->term);
    following_free(&c->following);
    peers_free(&c->election);
    links_free(&c->links);
    incoming_free(c);
    passwords_free(&c->passwords);
    c->host.retire_tree(c->host.context, c->tree);
    journal_free(&c->journal);
    txn_outcome_free(&c->outcome);
    membership_free(c->active);
    membership_free(c->proposed);
    buffer_free(&c->active_text);
    buffer_free(&c->learner_statuses);
    buffer_free(&c->waiting_text);
    buffer_free(&c->election.logged_wait);
    free(c);
}

static void end_role(struct consensus *c)
{
    if (consensus_is_broadcasting(c))
        c->outage_began_ms = c->now_ms;
    else if (c->role != PEER_LOOKING)
        c->failed_attempts++;
    replica_serve(c, SERVING_NOTHING);
    while (c->own.count > 0)
        c->host.answer(c->host.context, own_take_oldest(c), ZK_CONNECTION_LOSS);
    if (c->role == PEER_LEADING)
        leader_end(c);
    else if (c->role != PEER_LOOKING)
        following_end(c);
    c->role = PEER_LOOKING;
    c->election.voting = false;
    wake_now(c);
}

void become_looking(struct consensus *c, const char *why, ...)
{
    char reason[256];
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(reason, sizeof reason, why, arguments);
    va_end(arguments);
    if (c->stop_at_ms != INT64_MAX) {
        become_stopped(c, NULL);
        return;
    }
    log_info("LOOKING: %s", reason);
    end_role(c);
    c->counters.lookings++;
    c->election.began_ms = c->now_ms;
}

void become_settled(struct consensus *c, struct vote vote)
{
    end_role(c);
    c->election.vote = vote;
    if (vote.leader == c->id) {
        log_info("LEADING");
        c->role = PEER_LEADING;
        leader_begin(c);
    } else {
        c->role = roster_observes(c) ? PEER_OBSERVING : PEER_FOLLOWING;
        log_info("%s member %" PRId64, c->role == PEER_OBSERVING ? "OBSERVING" : "FOLLOWING",
                 vote.leader);
        links_close(c, &learner_greeter);
        following_begin(c);
    }
    election_announce(c);
}

void become_settled_on(struct consensus *c, int64_t leader_id)
{
    become_settled(c, (struct vote){leader_id, journal_last_zxid(&c->journal), c->current_epoch});
}

void become_stopped(struct consensus *c, const char *failure)
{
    if (c->stopped)
        return;
    end_role(c);
    links_close(c, NULL);
    c->stopped = true;
    c->host.stopped(c->host.context, failure);
}

int64_t patience_ms(const struct consensus *c)
{
    return LESSER((int64_t)FIRST_PATIENCE_MS << LESSER(c->failed_attempts, 6), c->init_timeout_ms);
}

void consensus_set_time(struct consensus *c, int64_t now_ms, int64_t wall_ms)
{
    c->now_ms = now_ms;
    c->wall_ms = wall_ms;
}

static void start(struct consensus *c)
{
    c->started = true;
    passwords_report(c, false);
    c->outage_began_ms = c->now_ms;
    if (c->settings->standalone) {
        c->role = PEER_LEADING;
        leader_begin(c);
    } else {
        become_looking(c, "starting");
    }
}

void consensus_flush(struct consensus *c)
{
    c->wake_ms = INT64_MAX;
    if (is_due(c, c->stop_at_ms))
        become_stopped(c, NULL);
    if (c->stopped)
        return;
    if (!c->started)
        start(c);

    links_resume(c);
    if (c->role == PEER_LOOKING && !c->stopped)
        election_advance(c);
    if (c->role == PEER_LEADING)
        leader_advance(c);
    else if (c->role != PEER_LOOKING)
        following_advance(c);
    if (!c->stopped)
        disk_advance(c);
    links_send(c);
}

int64_t consensus_deadline_ms(const struct consensus *c)
{
    return c->stopped ? INT64_MAX : c->wake_ms;
}

static bool takes_submissions(const struct consensus *c)
{
    return c->serving != SERVING_NOTHING && c->serving != SERVING_READ_ONLY;
}

bool consensus_has_room(const struct consensus *c)
{
    if (!takes_submissions(c))
        return true;
    /* The others can commit without our disk, so answers alone do not bound what waits for it. */
    return c->own.count < c->options.open_txns && c->own.bytes < c->options.open_bytes &&
           journal_bytes_after(&c->journal, c->disk.durable) < 2 * c->options.open_bytes &&
           (c->role != PEER_LEADING || c->term.closing == TERM_OPEN);
}

void consensus_submit(struct consensus *c, struct submission *submission)
{
    if (!takes_submissions(c))
        c->host.answer(c->host.context, submission, ZK_CONNECTION_LOSS);
    else if (c->role == PEER_LEADING)
        broadcast_submit(c, submission);
    else
        forward_submit(c, submission);
}

void consensus_touch(struct consensus *c, const struct session_touch *touches, size_t count)
{
    if (!consensus_is_broadcasting(c))
        return;
    for (size_t i = 0; i < count; i++) {
        if (c->role == PEER_LEADING)
            sessions_touch(c, touches[i]);
        else
            forward_touch(c, touches[i]);
    }
}

void consensus_stop(struct consensus *c)
{
    if (c->stop_at_ms != INT64_MAX)
        return;
    c->stop_at_ms = c->now_ms + c->settings->tick_ms;
    if (c->role != PEER_LEADING || !handover_before_stopping(c))
        become_stopped(c, NULL);
}

struct tree *consensus_tree(const struct consensus *c)
{
    return c->tree;
}
