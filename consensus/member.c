/* member.c: hands each event to the role that it concerns, and performs every change of role. */
#include "consensus/member.h"

#include "consensus/election/election.h"
#include "consensus/leader/leader.h"
#include "consensus/learner/learner.h"
#include "consensus/master/master.h"

enum {
    DEFAULT_OPEN_TXNS = 8192,
    DEFAULT_OPEN_BYTES = 32 << 20,
    DEFAULT_CACHE_BYTES = 32 << 20,
    DEFAULT_BACKLOG_BYTES = 512 << 20,
};

static struct consensus_options with_defaults(struct consensus_options options)
{
    options.open_txns = options.open_txns ?: DEFAULT_OPEN_TXNS;
    options.open_bytes = options.open_bytes ?: DEFAULT_OPEN_BYTES;
    options.backlog_bytes = options.backlog_bytes ?: DEFAULT_BACKLOG_BYTES;
    /* A learner that starts at the journal's base, with half a backlog read from the log before it,
     * must not be too far behind already: it would be dropped every time. */
    const struct quorum_settings *quorum = &options.settings->quorum;
    if (options.cache_bytes == 0 && quorum->observer_master_port != 0)
        options.cache_bytes =
            LESSER((size_t)quorum->observer_master_cache_bytes, options.backlog_bytes / 4);
    options.cache_bytes = options.cache_bytes ?: DEFAULT_CACHE_BYTES;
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
    c->applied = c->journal.last;
    disk_rebase(&c->disk, c->applied);
}

static void take_heartbeat(struct consensus *c, int64_t id, const struct heartbeat *h)
{
    if (c->role == PEER_LEADING)
        leader_take_heartbeat(c, id, h);
    else if (c->role != PEER_LOOKING)
        following_take_heartbeat(c, id, h);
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
    c->election_timeout_ms = s->quorum.election_timeout_ms;
    c->wake_ms = c->stalled_until_ms = INT64_MIN;
    c->stop_at_ms = INT64_MAX;
    c->tree = start->tree;
    c->disk.host = &c->host;
    c->disk.mark = start->mark;
    c->disk.accepted_epoch = GREATER(start->accepted_epoch, 0);
    c->disk.current_epoch = GREATER(start->current_epoch, 0);
    c->election = election_create(take_heartbeat);
    c->following = following_create(options->random);
    list_init(&c->own.list);
    list_init(&c->links.open);
    list_init(&c->links.unvisited);
    list_init(&c->links.closed);
    load_journal(c, start->recent_txns);
    quorum_config_init(&c->quorum_config, s, &c->host, c->tree);
    passwords_init(c, start->passwords);
    return c;
}

void consensus_destroy(struct consensus *c)
{
    if (c == NULL)
        return;
    term_destroy(c->term);
    master_destroy(c->master);
    following_destroy(c->following);
    election_destroy(c->election);
    links_free(&c->links);
    incoming_free(c);
    session_set_free(&c->own.resuming);
    touches_free(&c->touches);
    buffer_free(&c->passed_deadlines.entries);
    passwords_free(&c->passwords);
    c->host.retire_tree(c->host.context, c->tree);
    journal_free(&c->journal);
    txn_outcome_free(&c->outcome);
    quorum_config_free(&c->quorum_config);
    buffer_free(&c->learner_statuses);
    buffer_free(&c->waiting_text);
    free(c);
}

static bool takes_submissions(const struct consensus *c)
{
    return c->serving != SERVING_NOTHING && c->serving != SERVING_READ_ONLY;
}

static bool keeps_clients(const struct consensus *c)
{
    if (!takes_submissions(c) || c->stop_at_ms != INT64_MAX)
        return false;
    return c->hold.active || (c->role == PEER_LEADING ? leader_can_hold(c) : following_can_hold(c));
}

static void end_role(struct consensus *c)
{
    if (c->broadcasting)
        c->outage_began_ms = c->now_ms;
    else if (c->role != PEER_LOOKING)
        c->failed_attempts++;
    if (!keeps_clients(c))
        hold_abandon(c, NULL);
    else if (!c->hold.active)
        hold_begin(c);
    if (c->role == PEER_LEADING)
        leader_end(c);
    else if (c->role != PEER_LOOKING)
        following_end(c);
    c->role = PEER_LOOKING;
    c->broadcasting = false;
    wake_now(c);
}

static void become_stopped(struct consensus *c, const char *failure)
{
    if (c->stopped)
        return;
    hold_abandon(c, NULL);
    end_role(c);
    links_close(c, NULL);
    c->stopped = true;
    c->host.stopped(c->host.context, failure);
}

static void become_looking(struct consensus *c, const char *why)
{
    if (c->stop_at_ms != INT64_MAX) {
        become_stopped(c, NULL);
        return;
    }
    log_info("LOOKING: %s", why);
    end_role(c);
    c->counters.lookings++;
    election_begin(c);
}

static void become_settled(struct consensus *c, struct vote vote)
{
    end_role(c);
    bool observes = quorum_config_observes(&c->quorum_config);
    c->role = vote.leader == c->id ? PEER_LEADING : observes ? PEER_OBSERVING : PEER_FOLLOWING;
    election_settle(c, vote);
    if (c->role == PEER_LEADING) {
        log_info("LEADING");
        leader_begin(c);
    } else {
        log_info("%s member %" PRId64, observes ? "OBSERVING" : "FOLLOWING", vote.leader);
        links_close(c, &learner_handshake_handler);
        following_begin(c);
    }
}

/* Accepts NULL. */
static void perform(struct consensus *c, const struct transition *asked)
{
    if (LIKELY(asked == NULL) || c->stopped)
        return;
    /* It is part of the role that is about to end. */
    struct transition t = *asked;
    if (t.lacking_epoch != 0) {
        c->stayed_out = true;
        election_shun_leader(c, t.lacking_epoch);
    }
    if (t.leader_is_silent)
        election_suspect_leader(c);
    if (t.kind == TRANSITION_HAND_OVER)
        t.vote =
            (struct vote){t.vote.leader, journal_last_zxid(&c->journal), c->disk.current_epoch};
    if (t.kind == TRANSITION_LOOK)
        become_looking(c, t.why.text);
    else if (t.kind == TRANSITION_STOP)
        become_stopped(c, t.why.text[0] != '\0' ? t.why.text : NULL);
    else
        become_settled(c, t.vote);
}

/* After anything that has run a link's handler. */
static void end_link_event(struct consensus *c)
{
    if (c->role == PEER_LEADING)
        perform(c, leader_transition(c));
    else if (c->role != PEER_LOOKING)
        perform(c, following_transition(c));
    perform(c, election_transition(c));
    if (c->serving == SERVING_READ_ONLY && c->shown_membership != c->quorum_config.active->version)
        replica_serve(c, SERVING_READ_ONLY);
}

link_id consensus_link_accepted(struct consensus *c, enum peer_port port)
{
    static const struct link_handler *const greeters[] = {
        [PEER_PORT_ELECTION] = &peer_handshake_handler,
        [PEER_PORT_QUORUM] = &learner_handshake_handler,
        [PEER_PORT_MASTER] = &observer_handshake_handler,
    };
    return links_accept(c, greeters[port]);
}

void consensus_link_up(struct consensus *c, link_id id)
{
    links_up(c, id);
    end_link_event(c);
}

size_t consensus_link_bytes(struct consensus *c, link_id id, struct slice bytes)
{
    size_t taken = links_receive(c, id, bytes);
    end_link_event(c);
    return taken;
}

void consensus_link_closed(struct consensus *c, link_id id)
{
    links_closed(c, id);
    end_link_event(c);
}

void consensus_log_durable(struct consensus *c, int64_t zxid)
{
    disk_note_durable(&c->disk, &c->journal, zxid, c->now_ms);
}

void consensus_log_read(struct consensus *c, int64_t base_zxid, struct buffer *txns)
{
    c->disk.reading_log = false;
    if (c->role == PEER_LEADING || c->master != NULL)
        c->counters.log_reads += journal_prepend(&c->journal, base_zxid, txns);
    if (c->role == PEER_LEADING)
        feed_note_log_read(c);
    else if (c->master != NULL)
        master_note_log_read(c);
    buffer_free(txns);
}

void consensus_passwords_stored(struct consensus *c)
{
    c->passwords.storing = false;
    wake_now(c);
}

void consensus_job_done(struct consensus *c, struct tree *tree)
{
    persist_job_done(c, tree);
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
    if (c->wake_ms < c->now_ms - c->election_timeout_ms / 5)
        c->stalled_until_ms = c->now_ms;
    c->wake_ms = INT64_MAX;
    if (is_due(c, c->stop_at_ms))
        become_stopped(c, NULL);
    if (c->stopped)
        return;
    if (!c->started)
        start(c);

    links_resume(c);
    end_link_event(c);
    if (c->role == PEER_LOOKING && !c->stopped)
        perform(c, election_advance(c));
    bool was_broadcasting = c->broadcasting;
    if (c->role == PEER_LEADING)
        perform(c, leader_advance(c));
    else if (c->role != PEER_LOOKING)
        perform(c, following_advance(c));
    if (c->broadcasting && !was_broadcasting)
        election_reach_broadcast(c);
    hold_advance(c);
    if (!c->stopped)
        persist_advance(c);
    links_send(c);
}

int64_t consensus_deadline_ms(const struct consensus *c)
{
    return c->stopped ? INT64_MAX : c->wake_ms;
}

bool consensus_has_room(const struct consensus *c)
{
    if (!takes_submissions(c))
        return true;
    if (c->hold.active)
        return false;
    /* The others can commit without our disk, so answers alone do not bound what waits for it. */
    return c->own.count < c->options.open_txns && c->own.bytes < c->options.open_bytes &&
           journal_bytes_after(&c->journal, c->disk.durable) < 2 * c->options.open_bytes &&
           (c->role != PEER_LEADING || leader_takes_requests(c));
}

void consensus_submit(struct consensus *c, struct submission *submission)
{
    if (!takes_submissions(c))
        c->host.answer(c->host.context, submission, ZK_CONNECTION_LOSS);
    else if (c->hold.active)
        own_add(c, submission);
    else if (c->role == PEER_LEADING)
        broadcast_submit(c, submission);
    else
        forward_submit(c, submission);
}

void consensus_touch(struct consensus *c, const struct session_touch *touches, size_t count)
{
    if (!takes_submissions(c))
        return;
    for (size_t i = 0; i < count; i++) {
        if (c->role == PEER_LEADING && c->broadcasting)
            sessions_touch(c, touches[i]);
        else
            touches_add(&c->touches, touches[i]);
    }
}

void consensus_sessions_switched(struct consensus *c, const int64_t *sessions, size_t count)
{
    if (!c->broadcasting)
        return;
    struct buffer ids = {0};
    put_i32(&ids, c->passwords.in_force.tag);
    for (size_t i = 0; i < count; i++)
        put_i64(&ids, sessions[i]);
    if (c->role == PEER_LEADING)
        leader_passwords_note_switched(c, buffer_slice(&ids));
    else
        passwords_forward_switched(c, buffer_slice(&ids));
    buffer_free(&ids);
}

void consensus_stop(struct consensus *c)
{
    if (c->stop_at_ms != INT64_MAX)
        return;
    c->stop_at_ms = c->now_ms + c->settings->tick_ms;
    if (c->role != PEER_LEADING || !handover_before_stopping(c))
        become_stopped(c, NULL);
}
