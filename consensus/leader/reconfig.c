/* reconfig.c: the leader's side of a change of membership. */
#include "consensus/leader/term.h"

static bool quorum_is_in_sync(const struct consensus *c, const struct membership *m)
{
    voter_set voters = membership_voter_bit(m, c->id);
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        /* One that has just been made an observer is about to come back as such. */
        const struct member *now = membership_find(c->quorum_config.active, l->id);
        if (l->stage == LEARNER_LIVE && !l->observer && (now == NULL || !now->observer))
            voters |= membership_voter_bit(m, l->id);
    }
    return membership_is_quorum(m, voters);
}

/* An older Paddock would acknowledge lines that it cannot read, and go on with the old ones. */
static const struct learner *find_unable_to_read(const struct consensus *c,
                                                 const struct membership *m)
{
    bool has_new_forms = membership_find_multi_address(m) != NULL;
    for (size_t i = 0; i < m->count; i++)
        has_new_forms |= m->members[i].secure_port != PORT_NONE;
    LIST_EACH (each, &c->term->learners) {
        const struct learner *l = learner_of(each);
        if (has_new_forms && l->paddock && l->extension < EXTENSION_SERVER_LINES)
            return l;
    }
    return NULL;
}

/* Returns a zk_error. The checks come in ZooKeeper's order. */
static int32_t work_out(struct consensus *c, const struct write_request *request,
                        const struct prepare_context *context, struct membership **next)
{
    struct reader r = reader_of(request->body);
    struct membership_change change = {.joining = reader_slice(&r)};
    change.leaving = reader_slice(&r);
    change.new_members = reader_slice(&r);
    change.from_version = reader_i64(&r);
    if (r.failed)
        return ZK_MARSHALLING_ERROR;
    if (!c->settings->quorum.reconfig_enabled)
        return ZK_RECONFIG_DISABLED;
    if (context->session_error == ZK_UNKNOWN_SESSION && !context->foreign_session)
        return ZK_SESSION_EXPIRED;
    if (context->session_error != ZK_UNKNOWN_SESSION && context->session_error != ZK_OK)
        return context->session_error;
    if (c->settings->standalone)
        return ZK_UNIMPLEMENTED;
    if (c->quorum_config.proposed != NULL)
        return ZK_RECONFIG_IN_PROGRESS;

    struct error why;
    const struct reconfig_rules rules = {c->settings->quorum.standalone_enabled,
                                         c->settings->quorum.multi_address};
    int32_t error =
        membership_reconfigure(c->quorum_config.active, &change, rules, context->zxid, next, &why);
    if (error != ZK_OK) {
        log_info("Refusing a reconfig: %s", why.text);
        return error;
    }
    const struct learner *older = find_unable_to_read(c, *next);
    if (older != NULL) {
        log_info("Refusing a reconfig: upgrade member %" PRId64 " before a server line has several "
                 "addresses or a secure client port",
                 older->id);
        return ZK_BAD_ARGUMENTS;
    }
    return quorum_is_in_sync(c, *next) ? ZK_OK : ZK_NEW_CONFIG_NO_QUORUM;
}

void reconfig_prepare(struct consensus *c, const struct write_request *request,
                      const struct prepare_context *context)
{
    struct term *t = c->term;
    struct membership *next = NULL;
    int32_t error = work_out(c, request, context, &next);
    if (error != ZK_OK) {
        prepare_refusal(request, context, error, &t->txn);
    } else {
        struct buffer text = {0};
        membership_format(next, &text);
        error = prepare_reconfig(t->preparer, request, context, buffer_slice(&text), &t->txn);
        buffer_free(&text);
    }
    if (error != ZK_OK) {
        membership_free(next);
        return;
    }
    t->reconfig_position = c->journal.last + 1;
    quorum_config_propose(&c->quorum_config, &c->quorum_config.proposed, next);
    if (!reconfig_keeps_leader(c, next))
        handover_close_term(c, TERM_RECONFIGURED_AWAY);
}

bool reconfig_keeps_leader(const struct consensus *c, const struct membership *next)
{
    const struct member *self = membership_find(next, c->id);
    return self != NULL && !self->observer &&
           member_same_quorum_addresses(self, &c->quorum_config.self);
}

void reconfig_committed(struct consensus *c)
{
    quorum_config_activate(&c->quorum_config, membership_copy(c->quorum_config.proposed));
    c->counters.reconfigs++;
    if (c->term->closing == TERM_RECONFIGURED_AWAY) {
        const struct learner *successor = handover_best_successor(c, false);
        c->term->successor_id = successor != NULL ? successor->id : c->id;
    }
}
