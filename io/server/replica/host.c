/* host.c: the table of functions through which consensus reaches the world. */
#include "io/server/replica/wiring.h"

#include "core/gateway/gateway.h"
#include "io/os/random.h"
#include "io/server/peer/peers.h"
#include "io/server/replica/digests.h"
#include "io/server/replica/image.h"
#include "io/server/replica/jobs.h"
#include "io/server/replica/log_driver.h"
#include "io/server/replica/log_reader.h"
#include "io/server/replica/passwords.h"
#include "io/server/replica/snapshots.h"
#include "io/server/replica/tree_gc.h"
#include "storage/divergence.h"

static struct peers *peers_of(void *context)
{
    return ((struct replica *)context)->peers;
}

static struct gateway *gateway_of(void *context)
{
    return ((struct replica *)context)->env.gateway;
}

static void dial(void *context, link_id link, const struct dial_target *target)
{
    peers_dial(peers_of(context), link, target);
}

static void send_bytes(void *context, link_id link, struct buffer *bytes)
{
    peers_send(peers_of(context), link, bytes);
}

static size_t unsent_bytes(void *context, link_id link)
{
    return peers_unsent_bytes(peers_of(context), link);
}

static uint64_t sent_bytes(void *context, link_id link)
{
    return peers_sent_bytes(peers_of(context), link);
}

static void send_image(void *context, link_id link, struct tree_pin *pin)
{
    peers_send_image(peers_of(context), link, pin);
}

static void authenticate(void *context, link_id link, int64_t member_id)
{
    (void)member_id;
    peers_authenticate(peers_of(context), link);
}

static void close_link(void *context, link_id link)
{
    peers_close(peers_of(context), link);
}

static void append(void *context, int64_t zxid, struct slice txn)
{
    (void)zxid;
    struct replica *r = context;
    log_driver_append(r->driver, txn);
}

static void read_log(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes)
{
    struct replica *r = context;
    const struct log_range range = {
        .after_zxid = after_zxid,
        .through_zxid = through_zxid,
        .replayed_from_zxid = snapshots_base_zxid(r->snapshots),
        .most_bytes = most_bytes,
    };
    log_reader_read(&r->env, r->history, range);
}

static void store_epoch(void *context, enum stored_epoch file, int64_t epoch)
{
    struct replica *r = context;
    job_store_epoch(r->jobs, file, epoch);
}

static void clear_mark(void *context)
{
    struct replica *r = context;
    job_clear_mark(r->jobs);
}

static void store_membership(void *context, const struct membership *active,
                             const struct membership *proposed)
{
    struct replica *r = context;
    job_store_membership(r->jobs, active, proposed);
}

static void truncate_log(void *context, int64_t zxid, bool reload)
{
    struct replica *r = context;
    job_truncate(r->jobs, zxid, reload);
}

static void install(void *context, struct tree_pin *pin, bool set_aside)
{
    struct replica *r = context;
    job_install(r->jobs, pin, set_aside);
}

static void store_passwords(void *context, const struct password_policy *policy)
{
    struct replica *r = context;
    passwords_begin_store(r->passwords, policy);
}

static void image_piece(void *context, struct slice bytes)
{
    struct replica *r = context;
    incoming_image_piece(r->image, bytes);
}

static void image_end(void *context)
{
    struct replica *r = context;
    incoming_image_end(r->image);
}

static void retire_tree(void *context, struct tree *tree)
{
    struct replica *r = context;
    tree_gc_retire(r->tree_gc, tree);
}

static void membership_changed(void *context, const struct membership *active)
{
    struct replica *r = context;
    if (r->peers == NULL)
        return;
    peers_set_membership(r->peers, active);
    r->options.membership_changed(r->options.context, active);
}

static void serve(void *context, enum serving_mode mode, struct tree *tree)
{
    struct replica *r = context;
    if (tree != NULL)
        tree_share(tree);
    r->serving = mode;
    gateway_serve(r->env.gateway, mode, tree);
}

static void applied(void *context, const struct txn_outcome *outcome, struct submission *own)
{
    struct replica *r = context;
    if (outcome->header.zxid % DIGEST_HISTORY_STRIDE == 0)
        digests_add(r->digests,
                    (struct digest_mark){.zxid = outcome->header.zxid,
                                         .digest = tree_digest(consensus_tree(r->env.consensus))});
    gateway_applied(r->env.gateway, outcome, own);
}

static void answer(void *context, struct submission *own, int32_t error)
{
    gateway_answer(gateway_of(context), own, error);
}

static void lease(void *context, int64_t until_ms)
{
    gateway_lease(gateway_of(context), until_ms);
}

static bool is_superseded(void *context, const struct submission *own)
{
    return gateway_is_superseded(gateway_of(context), own);
}

static void session_moved(void *context, int64_t session)
{
    gateway_session_moved(gateway_of(context), session);
}

static void passwords_changed(void *context, const struct passwords_in_force *passwords)
{
    gateway_set_passwords(gateway_of(context), passwords);
}

static void stopped(void *context, const char *failure)
{
    struct replica *r = context;
    r->env.halted = true;
    if (failure == NULL)
        return;
    /* Restarted on the same tree, a member could be elected and hand it to the others. */
    struct error error;
    if (!r->options.settings->standalone && divergence_record(r->env.storage, failure, &error) < 0)
        log_error("%s", error.text);
    fatal(EXIT_UNEXPECTED, "stopping: %s", failure);
}

void host_start_consensus(struct replica *r, const struct consensus_start *start)
{
    const struct consensus_host host = {
        .context = r,
        .dial = dial,
        .send = send_bytes,
        .unsent_bytes = unsent_bytes,
        .sent_bytes = sent_bytes,
        .send_image = send_image,
        .authenticate = authenticate,
        .close = close_link,
        .append = append,
        .read_log = read_log,
        .store_epoch = store_epoch,
        .clear_mark = clear_mark,
        .store_membership = store_membership,
        .truncate = truncate_log,
        .install = install,
        .store_passwords = store_passwords,
        .image_piece = image_piece,
        .image_end = image_end,
        .retire_tree = retire_tree,
        .serve = serve,
        .lease = lease,
        .is_superseded = is_superseded,
        .applied = applied,
        .answer = answer,
        .session_moved = session_moved,
        .passwords_changed = passwords_changed,
        .membership_changed = membership_changed,
        .stopped = stopped,
    };
    struct consensus_options options = {
        .settings = r->options.settings,
        .authenticate_election_links = r->options.quorum_sasl != NULL,
        .random = random_u32(),
    };
    random_fill(options.new_secret, sizeof options.new_secret);
    struct consensus_start with_passwords = *start;
    with_passwords.passwords = passwords_policy(r->passwords);
    r->env.consensus = consensus_create(&options, &host, &with_passwords);
    r->env.halted = false;
    r->env.told_us = -1;
}

void host_restart_consensus(void *context, struct tree *tree)
{
    struct replica *r = context;
    consensus_destroy(r->env.consensus);
    host_start_consensus(r, &(struct consensus_start){.tree = tree});
}
