#include "consensus/base/quorum_config.h"

#include "core/tree/view.h"

#include <inttypes.h>

static void set_active(struct quorum_config *r, struct membership *active)
{
    membership_free(r->active);
    r->active = active;
    r->active_text.size = 0;
    membership_format(active, &r->active_text);
    const struct member *self = membership_find(active, r->self.id);
    if (self != NULL)
        r->self = *self;
}

void quorum_config_init(struct quorum_config *r, const struct settings *settings,
                        const struct consensus_host *host, const struct tree *tree)
{
    *r = (struct quorum_config){.settings = settings, .host = host, .self.id = settings->my_id};
    set_active(r, membership_copy(r->settings->membership));
    if (r->settings->next_membership == NULL || !r->settings->quorum.reconfig_enabled)
        return;
    /* The file is written before the change is logged, so the history has the last word. Without
     * the file, a newer config node means that the operator has replaced the membership. */
    r->proposed = quorum_config_read_newer(r, tree);
    r->proposed_unstored = true;
}

const struct membership *quorum_config_stored_change(const struct quorum_config *r)
{
    const struct membership *next = r->settings->next_membership;
    return next != NULL && r->settings->quorum.reconfig_enabled &&
                   next->version > r->active->version
               ? next
               : NULL;
}

void quorum_config_free(struct quorum_config *r)
{
    membership_free(r->active);
    membership_free(r->proposed);
    membership_free(r->incoming);
    buffer_free(&r->active_text);
}

void quorum_config_check(const struct quorum_config *r)
{
    ASSERT(r->proposed == NULL || r->proposed->version > r->active->version);
    ASSERT(r->incoming == NULL || r->incoming->version > r->active->version);
}

/* Every notification carries a membership, and nearly always the one that we have. */
struct membership *quorum_config_parse_newer(const struct quorum_config *r, struct slice text)
{
    if (!r->settings->quorum.reconfig_enabled || r->settings->standalone || text.size == 0 ||
        slice_equal(text, buffer_slice(&r->active_text)))
        return NULL;
    struct error error;
    struct membership *m = membership_parse(text, &error);
    if (m == NULL) {
        log_warn("Ignoring a membership from another member: %s", error.text);
    } else if (m->version > r->active->version && m->voter_count > 0) {
        /* A ZooKeeper that leads hands its own line on as it stands in its file. */
        membership_replace_wildcards(m, r->active);
        return m;
    }
    membership_free(m);
    return NULL;
}

void quorum_config_learn_hosts(struct quorum_config *r, struct slice text)
{
    if (!r->settings->quorum.reconfig_enabled || !membership_has_wildcard(r->active))
        return;
    struct error unused;
    struct membership *theirs = membership_parse(text, &unused);
    struct membership *named = membership_copy(r->active);
    /* Another ensemble may still be dialling an address that has passed to us. */
    if (theirs != NULL && !membership_names_other_hosts(named, theirs) &&
        membership_replace_wildcards(named, theirs)) {
        set_active(r, named);
        /* The files change only once a leader has given the membership a version. */
        r->active_unstored |= named->version > 0;
        r->host->membership_changed(r->host->context, named);
    } else {
        membership_free(named);
    }
    membership_free(theirs);
}

struct membership *quorum_config_read_newer(const struct quorum_config *r, const struct tree *tree)
{
    uint64_t view = tree_view(tree);
    const struct node *config = view_find(tree, view, slice_text("/zookeeper/config"));
    return config != NULL ? quorum_config_parse_newer(r, version_data(view_version(config, view)))
                          : NULL;
}

static void drop_if_overtaken(struct quorum_config *r, struct membership **slot)
{
    if (*slot != NULL && (*slot)->version <= r->active->version)
        quorum_config_propose(r, slot, NULL);
}

void quorum_config_activate(struct quorum_config *r, struct membership *committed)
{
    if (committed == NULL || committed->version <= r->active->version) {
        membership_free(committed);
        return;
    }
    membership_replace_wildcards(committed, r->active);
    set_active(r, committed);
    r->is_promoted = false;
    drop_if_overtaken(r, &r->proposed);
    drop_if_overtaken(r, &r->incoming);
    r->active_unstored = true;
    log_info("Membership version %" PRIx64 " is in force, with %zu voters among %zu members",
             committed->version, committed->voter_count, committed->count);
    r->host->membership_changed(r->host->context, committed);
}

void quorum_config_propose(struct quorum_config *r, struct membership **slot,
                           struct membership *proposed)
{
    if (*slot == NULL && proposed == NULL)
        return;
    membership_free(*slot);
    *slot = proposed;
    r->proposed_unstored = true;
}

bool quorum_config_is_voter(const struct quorum_config *r, int64_t id)
{
    return membership_is_voter(r->active, id) ||
           (r->proposed != NULL && membership_is_voter(r->proposed, id));
}

bool quorum_config_observes(const struct quorum_config *r)
{
    const struct member *self = membership_find(r->active, r->self.id);
    return self != NULL && self->observer && !r->is_promoted;
}

/* With reconfig on, a non-member may be about to join, or may not yet know that it has left. */
bool quorum_config_admits(const struct quorum_config *r, int64_t id)
{
    return id >= 0 && id != r->self.id &&
           (r->settings->quorum.reconfig_enabled || membership_find(r->active, id) != NULL);
}

void tally_add(const struct quorum_config *r, struct tally *tally, int64_t id)
{
    tally->active |= membership_voter_bit(r->active, id);
    if (r->proposed != NULL)
        tally->proposed |= membership_voter_bit(r->proposed, id);
}

bool tally_is_quorum(const struct quorum_config *r, struct tally tally)
{
    return membership_is_quorum(r->active, tally.active) &&
           (r->proposed == NULL || membership_is_quorum(r->proposed, tally.proposed));
}

static bool is_every_voter(const struct membership *m, voter_set voters)
{
    return m == NULL || (size_t)__builtin_popcountll(voters) == m->voter_count;
}

bool tally_is_everyone(const struct quorum_config *r, struct tally tally)
{
    return is_every_voter(r->active, tally.active) && is_every_voter(r->proposed, tally.proposed);
}

bool tally_is_quorum_or_everyone(const struct quorum_config *r, struct tally some, struct tally all)
{
    return (is_every_voter(r->active, all.active) ||
            membership_is_quorum(r->active, some.active)) &&
           (is_every_voter(r->proposed, all.proposed) ||
            membership_is_quorum(r->proposed, some.proposed));
}
