/* host.c: the table of functions through which consensus reaches the world. */
#include "io/replica/state.h"

#include "core/gateway/gateway.h"
#include "io/loop/clock.h"
#include "io/peer/peers.h"
#include "storage/divergence.h"

static struct peers *peers_of(void *context)
{
    return ((struct replica *)context)->peers;
}

static struct gateway *gateway_of(void *context)
{
    return ((struct replica *)context)->gateway;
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
    gateway_serve(r->gateway, mode, tree);
}

static void mark_digest(struct replica *r, int64_t zxid)
{
    if (r->digest_count == ARRAY_COUNT(r->digests)) {
        memcpy(r->digests, r->digests + DIGEST_HISTORY_LENGTH, sizeof r->digests / 2);
        r->digest_count = DIGEST_HISTORY_LENGTH;
    }
    r->digests[r->digest_count++] =
        (struct digest_mark){.zxid = zxid, .digest = tree_digest(consensus_tree(r->consensus))};
}

static void applied(void *context, const struct txn_outcome *outcome, struct submission *own)
{
    struct replica *r = context;
    if (outcome->header.zxid % DIGEST_HISTORY_STRIDE == 0)
        mark_digest(r, outcome->header.zxid);
    gateway_applied(r->gateway, outcome, own);
}

static void answer(void *context, struct submission *own, int32_t error)
{
    gateway_answer(gateway_of(context), own, error);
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
    r->halted = true;
    if (failure == NULL)
        return;
    /* Restarted on the same tree, a member could be elected and hand it to the others. */
    struct error error;
    if (!r->options.settings->standalone && divergence_record(r->storage, failure, &error) < 0)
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
        .append = log_driver_append,
        .read_log = log_reader_read,
        .store_epoch = job_store_epoch,
        .clear_mark = job_clear_mark,
        .store_membership = job_store_membership,
        .truncate = job_truncate,
        .install = job_install,
        .store_passwords = passwords_begin_store,
        .image_piece = incoming_image_piece,
        .image_end = incoming_image_end,
        .retire_tree = sweeper_retire,
        .serve = serve,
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
        .random = arc4random(),
    };
    arc4random_buf(options.new_secret, sizeof options.new_secret);
    struct consensus_start with_passwords = *start;
    with_passwords.passwords = &r->passwords.policy;
    r->consensus = consensus_create(&options, &host, &with_passwords);
    r->halted = false;
    r->told_us = -1;
}

struct consensus *host_consensus(struct replica *r)
{
    if (r->told_us != loop_now_us(r->loop)) {
        r->told_us = loop_now_us(r->loop);
        consensus_set_time(r->consensus, loop_now_ms(r->loop), clock_wall_ms());
        gateway_begin_turn(r->gateway, loop_now_ms(r->loop));
    }
    return r->consensus;
}
