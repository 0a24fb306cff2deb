/* record.c: the checks that span servers. All histories together form a tree: a transaction follows
 * the one before it in its epoch, and an epoch follows whatever its leader held when it began.
 * Everything that any client is ever shown must lie on one path of that tree. */
#include "tests/simulator/world.h"

struct txn_record {
    uint32_t durable_on; /* a bit for each server that has had it on disk */
    bool shown;
    uint64_t digest; /* of the tree after it, once shown */
    int64_t sessions;
    struct txn_effects effects;
};

struct epoch_record {
    int64_t leader_id;  /* 0 if nobody has led it */
    int64_t follows;    /* the last transaction before it, or 0 */
    struct buffer txns; /* by counter */
};

struct record {
    struct buffer epochs;
    int64_t newest_zxid;
    int64_t newest_epoch;
    struct buffer memberships; /* pointers, to each that has been in force */
};

/* Both arrays grow, zeroed, to hold whatever is asked for. */
static void *element(struct buffer *array, size_t index, size_t element_bytes)
{
    size_t needed = (index + 1) * element_bytes;
    if (array->size < needed) {
        size_t extra = needed - array->size;
        memset(buffer_extend(array, extra), 0, extra);
    }
    return array->data + index * element_bytes;
}

static struct epoch_record *epoch_at(struct record *r, int64_t epoch)
{
    return element(&r->epochs, (size_t)epoch, sizeof(struct epoch_record));
}

static struct txn_record *txn_at(struct record *r, int64_t zxid)
{
    return element(&epoch_at(r, zxid_epoch(zxid))->txns, zxid_counter(zxid),
                   sizeof(struct txn_record));
}

/* The start of an epoch stands for the transaction before it. */
static int64_t real_zxid(struct record *r, int64_t zxid)
{
    return zxid_counter(zxid) == 0 ? epoch_at(r, zxid_epoch(zxid))->follows : zxid;
}

static struct membership **memberships_of(const struct record *r, size_t *count)
{
    *count = r->memberships.size / sizeof(struct membership *);
    return (struct membership **)r->memberships.data;
}

struct record *record_create(struct membership *first)
{
    struct record *r = must_zalloc(sizeof *r);
    buffer_append(&r->memberships, slice_of(&first, sizeof first));
    return r;
}

void record_free(struct record *r)
{
    for (size_t epoch = 0; epoch < r->epochs.size / sizeof(struct epoch_record); epoch++)
        buffer_free(&epoch_at(r, (int64_t)epoch)->txns);
    size_t count;
    struct membership **memberships = memberships_of(r, &count);
    for (size_t i = 0; i < count; i++)
        membership_free(memberships[i]);
    buffer_free(&r->epochs);
    buffer_free(&r->memberships);
    free(r);
}

bool record_precedes(const struct world *w, int64_t zxid, int64_t later)
{
    zxid = real_zxid(w->record, zxid);
    later = real_zxid(w->record, later);
    while (zxid_epoch(later) > zxid_epoch(zxid))
        later = epoch_at(w->record, zxid_epoch(later))->follows;
    return zxid_epoch(later) == zxid_epoch(zxid) && later >= zxid;
}

int64_t record_last_txn(const struct world *w, int64_t zxid)
{
    return real_zxid(w->record, zxid);
}

struct txn_effects *record_effects(const struct world *w, int64_t zxid)
{
    return &txn_at(w->record, real_zxid(w->record, zxid))->effects;
}

int64_t record_newest_zxid(const struct world *w)
{
    return w->record->newest_zxid;
}

int64_t record_newest_epoch(const struct world *w)
{
    return w->record->newest_epoch;
}

/* The newest with a version below `zxid`. */
static const struct membership *membership_before(const struct record *r, int64_t zxid)
{
    size_t count;
    struct membership **memberships = memberships_of(r, &count);
    const struct membership *newest = memberships[0];
    for (size_t i = 1; i < count; i++) {
        if (memberships[i]->version < zxid && memberships[i]->version > newest->version)
            newest = memberships[i];
    }
    return newest;
}

const struct membership *record_newest_membership(const struct world *w)
{
    return membership_before(w->record, INT64_MAX);
}

void record_membership(struct server *s, const struct membership *active)
{
    struct world *w = s->world;
    const struct membership *known = membership_before(w->record, active->version + 1);
    /* Without a transaction, a version only numbers the first membership. */
    if (known->version == active->version || zxid_counter(active->version) == 0)
        REQUIRE(w, membership_equal(known, active), "membership %" PRIx64 " has two meanings",
                active->version);
    if (known->version == active->version)
        return;
    int64_t newest = w->record->newest_zxid;
    REQUIRE(w,
            zxid_counter(active->version) == 0 || record_precedes(w, active->version, newest) ||
                record_precedes(w, newest, active->version),
            "membership %" PRIx64 " is in force but not in the history", active->version);
    w->coverage->reconfigs += zxid_counter(active->version) != 0;
    struct membership *copy = membership_copy(active);
    buffer_append(&w->record->memberships, slice_of(&copy, sizeof copy));
}

void record_epoch_stored(struct server *s, int64_t epoch)
{
    struct world *w = s->world;
    int64_t durable = real_zxid(w->record, txnlog_durable_zxid(s->process.log));
    struct consensus_status status;
    consensus_status(s->process.consensus, &status);
    struct epoch_record *e = epoch_at(w->record, epoch);
    if (status.role == PEER_LEADING || e->leader_id == 0) {
        REQUIRE(w, e->leader_id == 0, "epoch %" PRId64 " has a second leader", epoch);
        e->leader_id = s->id;
        e->follows = durable;
        w->record->newest_epoch = GREATER(w->record->newest_epoch, epoch);
        w->coverage->epochs++;
    }
    REQUIRE(w, record_precedes(w, zxid_make(epoch, 0), durable),
            "currentEpoch %" PRId64 " is stored while the disk is at 0x%" PRIx64
            ", without the history that the epoch began from",
            epoch, durable);
}

void record_durable(struct server *s, int64_t zxid)
{
    struct record *r = s->world->record;
    uint32_t bit = 1U << server_index(s);
    for (zxid = real_zxid(r, zxid); zxid != 0 && !(txn_at(r, zxid)->durable_on & bit);
         zxid = real_zxid(r, zxid - 1))
        txn_at(r, zxid)->durable_on |= bit;
}

static void check_committed(struct world *w, int64_t zxid)
{
    const struct membership *m = membership_before(w->record, zxid);
    voter_set durable_on = 0;
    for (size_t i = 0; i < w->server_count; i++) {
        if (txn_at(w->record, zxid)->durable_on >> i & 1)
            durable_on |= membership_voter_bit(m, w->servers[i].id);
    }
    REQUIRE(w, membership_is_quorum(m, durable_on),
            "0x%" PRIx64 " is shown before a quorum has it on disk", zxid);
}

void record_shown(struct server *s, const struct txn_header *applied)
{
    struct world *w = s->world;
    struct record *r = w->record;
    const struct tree *tree = consensus_tree(s->process.consensus);
    int64_t zxid = real_zxid(r, tree_zxid(tree));
    if (applied != NULL) {
        TRACE(w, "applies 0x%" PRIx64 ", of type %d", zxid, applied->type);
        REQUIRE(w, applied->zxid == zxid && real_zxid(r, zxid - 1) == s->process.shown_zxid,
                "0x%" PRIx64 " is applied straight after 0x%" PRIx64, zxid, s->process.shown_zxid);
    }
    s->process.shown_zxid = zxid;
    if (zxid == 0)
        return;

    if (!record_precedes(w, zxid, r->newest_zxid)) {
        REQUIRE(w, record_precedes(w, r->newest_zxid, zxid),
                "0x%" PRIx64 " and 0x%" PRIx64 " were both shown, and no history has both", zxid,
                r->newest_zxid);
        check_committed(w, zxid);
        r->newest_zxid = zxid;
        w->coverage->transactions++;
    }
    struct txn_record *txn = txn_at(r, zxid);
    int64_t sessions = tree_totals(tree).sessions;
    REQUIRE(w, !txn->shown || (txn->digest == tree_digest(tree) && txn->sessions == sessions),
            "two members have different trees at 0x%" PRIx64, zxid);
    txn->shown = true;
    txn->digest = tree_digest(tree);
    txn->sessions = sessions;
}
