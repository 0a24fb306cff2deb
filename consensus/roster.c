/* roster.c: the active membership is one that is known to be committed, however we learnt that.
 * The proposed one is the last change in our own history, while it is newer. Every quorum needs
 * both. */
#include "consensus/state.h"

#include "core/tree/view.h"

static void set_active(struct consensus *c, struct membership *active)
{
    membership_free(c->active);
    c->active = active;
    c->active_text.size = 0;
    membership_format(active, &c->active_text);
    const struct member *self = membership_find(active, c->id);
    if (self != NULL)
        c->self = *self;
}

void roster_init(struct consensus *c)
{
    c->self.id = c->id;
    set_active(c, membership_copy(c->settings->membership));
    if (c->settings->next_membership == NULL || !c->settings->quorum.reconfig_enabled)
        return;
    /* The file is written before the change is logged, so the history has the last word. Without
     * the file, a newer config node means that the operator has replaced the membership. */
    c->proposed = roster_read_newer(c, c->tree);
    c->disk.proposed_unstored = true;
}

/* Every notification carries a membership, and nearly always the one that we have. */
struct membership *roster_parse_newer(const struct consensus *c, struct slice text)
{
    if (!c->settings->quorum.reconfig_enabled || c->settings->standalone || text.size == 0 ||
        slice_equal(text, buffer_slice(&c->active_text)))
        return NULL;
    struct error error;
    struct membership *m = membership_parse(text, &error);
    if (m == NULL)
        log_warn("Ignoring a membership from another member: %s", error.text);
    else if (m->version > c->active->version && m->voter_count > 0)
        return m;
    membership_free(m);
    return NULL;
}

struct membership *roster_read_newer(const struct consensus *c, const struct tree *tree)
{
    uint64_t view = tree_view(tree);
    const struct node *config = view_find(tree, view, slice_text("/zookeeper/config"));
    return config != NULL ? roster_parse_newer(c, version_data(view_version(config, view))) : NULL;
}

static void drop_if_overtaken(struct consensus *c, struct membership **slot)
{
    if (*slot != NULL && (*slot)->version <= c->active->version)
        roster_propose(c, slot, NULL);
}

void roster_activate(struct consensus *c, struct membership *committed)
{
    if (committed == NULL || committed->version <= c->active->version) {
        membership_free(committed);
        return;
    }
    set_active(c, committed);
    drop_if_overtaken(c, &c->proposed);
    drop_if_overtaken(c, &c->incoming.proposed);
    c->disk.active_unstored = true;
    log_info("Membership version %" PRIx64 " is in force, with %zu voters among %zu members",
             committed->version, committed->voter_count, committed->count);
    c->host.membership_changed(c->host.context, committed);
    if (c->serving == SERVING_READ_ONLY)
        replica_serve(c, SERVING_READ_ONLY);
}

void roster_propose(struct consensus *c, struct membership **slot, struct membership *proposed)
{
    if (*slot == NULL && proposed == NULL)
        return;
    membership_free(*slot);
    *slot = proposed;
    c->disk.proposed_unstored = true;
}

bool roster_is_voter(const struct consensus *c, int64_t id)
{
    return membership_is_voter(c->active, id) ||
           (c->proposed != NULL && membership_is_voter(c->proposed, id));
}

bool roster_observes(const struct consensus *c)
{
    const struct member *self = membership_find(c->active, c->id);
    return self != NULL && self->observer;
}

/* With reconfig on, a stranger may be about to join, or may not yet know that it has left. */
bool roster_admits(const struct consensus *c, int64_t id)
{
    return id >= 0 && id != c->id &&
           (c->settings->quorum.reconfig_enabled || membership_find(c->active, id) != NULL);
}

void tally_add(const struct consensus *c, struct tally *tally, int64_t id)
{
    tally->active |= membership_voter_bit(c->active, id);
    if (c->proposed != NULL)
        tally->proposed |= membership_voter_bit(c->proposed, id);
}

bool tally_is_quorum(const struct consensus *c, struct tally tally)
{
    return membership_is_quorum(c->active, tally.active) &&
           (c->proposed == NULL || membership_is_quorum(c->proposed, tally.proposed));
}

static bool is_every_voter(const struct membership *m, voter_set voters)
{
    return m == NULL || (size_t)__builtin_popcountll(voters) == m->voter_count;
}

bool tally_is_everyone(const struct consensus *c, struct tally tally)
{
    return is_every_voter(c->active, tally.active) && is_every_voter(c->proposed, tally.proposed);
}
