/* passwords.c: stores each server's policy for session passwords, and checks that no policy in
 * force could lose a session. */
#include "tests/simulator/world.h"

#include "storage/password_file.h"

/* A policy that has been in force on some server. */
struct form_in_force {
    int64_t version;
    int32_t tag; /* 0 for ZooKeeper's form */
};

static bool is_first_secret(const struct world *w, const uint8_t *secret)
{
    return memcmp(w->secret, secret, sizeof w->secret) == 0;
}

/* Only then may a leader make another. */
static bool damage_left_a_quorum_without_secret(struct world *w)
{
    const struct membership *m = record_newest_membership(w);
    voter_set lacking = 0;
    bool is_damaged = false;
    for (const struct server *s = w->servers; s < w->servers + w->server_count; s++) {
        is_damaged |= s->lost_secret;
        lacking |= is_first_secret(w, s->stored_secret) ? 0 : membership_voter_bit(m, s->id);
    }
    return is_damaged && membership_is_quorum(m, lacking);
}

static void store_now(struct server *s)
{
    struct error error;
    REQUIRE(s->world, password_file_store(s->process.storage, &s->process.passwords, &error) == 0,
            "%s", error.text);
    s->process.stores_passwords = false;
    memcpy(s->stored_secret, s->process.passwords.secret, sizeof s->stored_secret);
    s->lost_secret &= !is_first_secret(s->world, s->stored_secret);
}

static void on_stored(struct world *w, void *subject, uint64_t incarnation)
{
    (void)w;
    struct server *s = subject;
    if (incarnation != s->incarnation || !server_enter(s, on_stored, s, incarnation))
        return;
    store_now(s);
    consensus_passwords_stored(s->process.consensus);
    faults_ambush(s);
    server_leave(s);
}

static void on_store(void *context, const struct password_policy *policy)
{
    struct server *s = context;
    REQUIRE(s->world, !s->process.stores_passwords, "two policies are being stored at once");
    s->process.stores_passwords = true;
    if (s->world->has_secret &&
        memcmp(policy->secret, s->options.new_secret, sizeof policy->secret) == 0 &&
        !is_first_secret(s->world, policy->secret))
        s->world->secret_was_replaced |= damage_left_a_quorum_without_secret(s->world);
    password_policy_copy(&s->process.passwords, policy);
    world_schedule(s->world, random_delay_us(s->world, s->world->disk_us), on_stored, s,
                   s->incarnation);
}

/* A session that was given ZooKeeper's form would be refused if its tag ever came back. */
static void check_tags(struct world *w, struct form_in_force latest)
{
    const struct form_in_force *all = (const struct form_in_force *)w->password_forms.data;
    size_t count = w->password_forms.size / sizeof *all, at = 0;
    while (at < count && all[at].version < latest.version)
        at++;
    if (at < count && all[at].version == latest.version) {
        REQUIRE(w, all[at].tag == latest.tag, "policy 0x%" PRIx64 " has two forms", latest.version);
        return;
    }
    buffer_extend(&w->password_forms, sizeof latest);
    struct form_in_force *forms = (struct form_in_force *)w->password_forms.data;
    memmove(forms + at + 1, forms + at, (count++ - at) * sizeof latest);
    forms[at] = latest;
    w->coverage->password_switches += at > 0 && forms[at - 1].tag != latest.tag;
    for (size_t ended = 0; ended + 1 < count; ended++) {
        if (forms[ended].tag == 0 || forms[ended].tag == forms[ended + 1].tag)
            continue;
        for (size_t later = ended + 1; later < count; later++)
            REQUIRE(w, forms[later].tag != forms[ended].tag,
                    "policy 0x%" PRIx64 " brings back the tag of 0x%" PRIx64, forms[later].version,
                    forms[ended].version);
    }
}

static void check_secret(struct world *w, const struct password_policy *policy)
{
    if (!w->has_secret)
        memcpy(w->secret, policy->secret, sizeof w->secret);
    w->has_secret = true;
    REQUIRE(w, is_first_secret(w, policy->secret) || w->secret_was_replaced,
            "a second secret is in force");
}

/* Behind a ZooKeeper master, an observer numbers a policy of its own, which no leader has. */
static bool hears_policy_of_leader(const struct server *s)
{
    struct consensus_status status;
    consensus_status(s->process.consensus, &status);
    return status.role != PEER_OBSERVING || status.master_id == status.leader_id ||
           !s->world->servers[status.master_id - 1].options.no_extensions;
}

static void on_changed(void *context, const struct passwords_in_force *passwords)
{
    struct server *s = context;
    struct world *w = s->world;
    const struct password_policy *policy = passwords->policy;
    gateway_set_passwords(s->process.gateway, passwords);
    /* The first is whatever was stored, and serves only for read-only sessions. A server with no
     * extensions stands in for a ZooKeeper, whose policy nobody shares. */
    if (s->process.password_entries++ == 0 || s->options.no_extensions)
        return;
    TRACE(w, "has policy 0x%" PRIx64 " in force: %s form, tag %d", policy->version,
          policy->secret_form ? "secret" : "ZooKeeper's", policy->tag);
    if (policy->secret_form || hears_policy_of_leader(s))
        check_tags(w,
                   (struct form_in_force){policy->version, policy->secret_form ? policy->tag : 0});
    if (policy->secret_form)
        check_secret(w, policy);
}

void passwords_prepare(struct server *s, struct consensus_host *host, struct consensus_start *start)
{
    struct world *w = s->world;
    struct process *p = &s->process;
    host->store_passwords = on_store;
    host->passwords_changed = on_changed;
    p->settings.session.passwords = random_percent(w, 15)   ? PASSWORDS_ZOOKEEPER
                                    : random_percent(w, 30) ? PASSWORDS_SECRET
                                                            : PASSWORDS_AUTO;
    for (size_t i = 0; i < sizeof s->options.new_secret; i++)
        s->options.new_secret[i] = (uint8_t)random_below(w, UINT8_MAX);

    const struct password_history history = {
        .is_marked = start->mark.kind != MARK_NONE,
        .last_zxid = tree_zxid(start->tree),
        .accepted_epoch = start->accepted_epoch,
        .current_epoch = start->current_epoch,
    };
    struct error error;
    REQUIRE(w, password_file_recover(p->storage, history, &p->passwords, &error) == 0, "%s",
            error.text);
    start->passwords = &p->passwords;
}

void passwords_crash(struct server *s)
{
    if (s->process.stores_passwords && random_percent(s->world, 50))
        store_now(s);
    password_policy_free(&s->process.passwords);
}
