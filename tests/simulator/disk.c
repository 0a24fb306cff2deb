/* disk.c: the production storage on a faulty disk. A step of the log or a job takes effect when its
 * time is up, or in part when the server crashes before that. */
#include "tests/simulator/world.h"

#include "core/tree/image.h"
#include "core/wire/writer.h"
#include "storage/snapshot_rule.h"
#include "storage/startup.h"
#include "storage/watermark.h"
#include "tests/disk/faulty_disk.h"

enum {
    SLOW_DISK_US = 300 * MS
};

static int64_t draw_disk_time_us(struct server *s)
{
    struct world *w = s->world;
    return random_delay_us(w, w->now_us < s->slow_disk_until_us ? SLOW_DISK_US : w->disk_us);
}

static void forget_recent(void *recent_txns, int64_t snapshot_zxid)
{
    (void)snapshot_zxid;
    ((struct buffer *)recent_txns)->size = 0;
}

static void remember_recent(void *recent_txns, int64_t zxid, struct slice txn)
{
    (void)zxid;
    put_slice(recent_txns, txn);
}

void disk_recover(struct server *s, struct consensus_start *start, struct buffer *recent_txns)
{
    struct world *w = s->world;
    struct process *p = &s->process;
    struct storage_options options = storage_defaults(DATA_DIR);
    options.data_log_dir = LOG_DIR;
    options.refill_limit = INT32_MAX;
    options.fs = faulty_disk_fs(s->disk);
    options.ensemble = true;
    options.preallocate_bytes = 8 << 10;

    struct error error;
    struct replay_observer observer = {recent_txns, forget_recent, remember_recent};
    struct startup startup;
    p->storage = storage_open(&options, &error);
    REQUIRE(w, p->storage != NULL && storage_start(p->storage, &observer, &startup, &error) == 0,
            "cannot start: %s", error.text);
    struct recovery recovery = startup.recovery;
    REQUIRE(w,
            s->has_forgotten || startup.mark.kind == MARK_NONE ||
                (s->has_damaged_log && startup.mark.kind == MARK_DAMAGED),
            "is marked with nothing lost: %s", startup.mark_reason.text);
    s->has_forgotten = startup.mark.kind != MARK_NONE;
    s->has_damaged_log &= !s->has_forgotten;
    w->coverage->starts_as_damaged += startup.mark.kind == MARK_DAMAGED;
    p->log_range.replayed_from_zxid = recovery.snapshot_zxid;
    REQUIRE(w, recovery.digest_mismatches == 0, "recovery met a digest that did not match");
    p->log = txnlog_open(p->storage, recovery.last_zxid);
    record_durable(s, recovery.last_zxid);
    *start = (struct consensus_start){
        .tree = recovery.tree,
        .mark = startup.mark,
        .accepted_epoch = startup.epochs.accepted,
        .current_epoch = startup.epochs.current,
        .recent_txns = random_percent(w, 80) ? buffer_slice(recent_txns) : SLICE_NULL,
    };
}

static void publish_draft_when_durable(struct server *s)
{
    struct process *p = &s->process;
    if (!p->has_draft || !snapshot_may_publish(p->log, p->draft_needs_zxid))
        return;
    struct error error;
    p->has_draft = false;
    REQUIRE(s->world, snapshot_publish(p->storage, &p->draft, &error) == 0, "%s", error.text);
    if (random_percent(s->world, 50))
        REQUIRE(s->world, storage_purge(p->storage, 3, &error) >= 0, "%s", error.text);
    s->world->coverage->snapshots++;
}

static void take_snapshot(struct server *s)
{
    struct process *p = &s->process;
    struct error error;
    struct tree_pin *pin = tree_pin(consensus_tree(p->consensus));
    REQUIRE(s->world, snapshot_write(p->storage, pin, NULL, &p->draft, &error) == 0, "%s",
            error.text);
    tree_unpin(pin);
    TRACE(s->world, "takes a snapshot at 0x%" PRIx64, p->draft.zxid);
    txnlog_roll(p->log);
    p->has_draft = true;
    p->draft_needs_zxid = snapshot_needed_zxid(consensus_tree(p->consensus), p->log);
    publish_draft_when_durable(s);
}

static void on_log_step_done(struct world *w, void *subject, uint64_t incarnation)
{
    struct server *s = subject;
    struct process *p = &s->process;
    if (incarnation != s->incarnation || !server_enter(s, on_log_step_done, s, incarnation))
        return;
    struct error error;
    p->log_step_out = false;
    REQUIRE(w, txnlog_done(p->log, txnlog_perform(p->log), &error) == 0, "%s", error.text);
    int64_t zxid = txnlog_durable_zxid(p->log);
    TRACE(w, "has 0x%" PRIx64 " on disk", zxid);
    record_durable(s, zxid);
    consensus_log_durable(p->consensus, zxid);
    publish_draft_when_durable(s);
    server_leave(s);
}

void disk_raise_watermark(struct server *s)
{
    struct error error;
    REQUIRE(s->world, watermark_raise(s->process.storage, &error) == 0, "%s", error.text);
}

void disk_start_writing(struct server *s)
{
    struct process *p = &s->process;
    if (watermark_is_behind(p->storage) && random_percent(s->world, 10))
        disk_raise_watermark(s);
    if (!p->has_draft && random_below(s->world, 400) == 0 &&
        consensus_is_broadcasting(p->consensus))
        take_snapshot(s);
    struct txnlog_step step;
    if (!p->log_step_out && txnlog_next(p->log, &step)) {
        p->log_step_out = true;
        world_schedule(s->world, draw_disk_time_us(s), on_log_step_done, s, s->incarnation);
    }
}

static void on_append(void *context, int64_t zxid, struct slice txn)
{
    struct server *s = context;
    enum sim_job job = s->process.job;
    REQUIRE(s->world, job != SIM_JOB_TRUNCATE && job != SIM_JOB_INSTALL,
            "0x%" PRIx64 " is appended while the files are being rewritten", zxid);
    txnlog_append(s->process.log, txn);
}

static void on_log_read(struct world *w, void *subject, uint64_t incarnation)
{
    struct server *s = subject;
    struct process *p = &s->process;
    if (incarnation != s->incarnation || !server_enter(s, on_log_read, s, incarnation))
        return;
    struct error error;
    struct buffer txns = {0};
    int64_t base_zxid;
    if (log_range_read(p->storage, &p->log_range, &base_zxid, &txns, &error) < 0)
        TRACE(w, "cannot read its log back: %s", error.text);
    consensus_log_read(p->consensus, base_zxid, &txns);
    server_leave(s);
}

static void on_read_log(void *context, int64_t after_zxid, int64_t through_zxid, size_t most_bytes)
{
    struct server *s = context;
    struct log_range *range = &s->process.log_range;
    *range = (struct log_range){after_zxid, through_zxid, range->replayed_from_zxid, most_bytes};
    world_schedule(s->world, draw_disk_time_us(s), on_log_read, s, s->incarnation);
}

static void store_membership(struct server *s, bool whole)
{
    struct process *p = &s->process;
    if (p->active_to_store != NULL) {
        membership_free(s->stored_active);
        s->stored_active = membership_copy(p->active_to_store);
    }
    if (whole) {
        membership_free(s->stored_proposed);
        s->stored_proposed = membership_copy(p->proposed_to_store);
    }
}

static struct tree *load_image(struct server *s)
{
    struct error error;
    struct slice bytes = buffer_slice(&s->process.image);
    struct image_loader *loader = image_loader_open(s->world->settings.tree);
    enum image_status status = image_loader_feed(loader, &bytes, &error);
    REQUIRE(s->world, status == IMAGE_INCOMPLETE || (status == IMAGE_COMPLETE && bytes.size == 0),
            "an image arrived damaged");
    s->world->coverage->snaps_cut_short += status == IMAGE_INCOMPLETE;
    s->process.image.size = 0;
    return image_loader_close(loader);
}

static int truncate_history(struct server *s, struct tree **reloaded, struct error *error)
{
    struct process *p = &s->process;
    struct recovery recovery = {.last_zxid = p->job_number};
    enum history_status status =
        history_truncate(p->storage, p->job_number, NULL, p->reload ? &recovery : NULL, error);
    if (status == HISTORY_UNAVAILABLE && p->reload) {
        s->world->coverage->truncs_out_of_reach++;
        return 0;
    }
    if (status != HISTORY_OK)
        return -1;
    s->world->coverage->truncs_with_reload += p->reload;
    *reloaded = recovery.tree;
    txnlog_reset(p->log, recovery.last_zxid);
    return 0;
}

static int install_pin(struct server *s, struct error *error)
{
    struct process *p = &s->process;
    int64_t zxid = tree_pin_state(p->pin)->zxid;
    if ((p->set_aside ? history_install_aside : history_install)(p->storage, p->pin, error) < 0)
        return -1;
    txnlog_reset(p->log, zxid);
    p->log_range.replayed_from_zxid = zxid;
    record_durable(s, zxid);
    return 0;
}

static int perform_job(struct server *s, struct tree **result, struct error *error)
{
    struct process *p = &s->process;
    switch (p->job) {
    case SIM_JOB_EPOCH:
        return storage_store_epoch(
            p->storage, p->epoch_file == STORED_EPOCH_CURRENT ? EPOCH_CURRENT : EPOCH_ACCEPTED,
            p->job_number, error);
    case SIM_JOB_CLEAR_MARK:
        return storage_clear_mark(p->storage, error);
    case SIM_JOB_TRUNCATE:
        return truncate_history(s, result, error);
    case SIM_JOB_INSTALL:
        return install_pin(s, error);
    case SIM_JOB_IMAGE:
        *result = load_image(s);
        return 0;
    default:
        return 0;
    }
}

static void forget_job(struct process *p)
{
    if (p->pin != NULL)
        tree_unpin(p->pin);
    membership_free(p->active_to_store);
    membership_free(p->proposed_to_store);
    p->pin = NULL;
    p->active_to_store = p->proposed_to_store = NULL;
    p->job = SIM_JOB_NONE;
}

static void on_job_done(struct world *w, void *subject, uint64_t incarnation)
{
    struct server *s = subject;
    struct process *p = &s->process;
    if (incarnation != s->incarnation || !server_enter(s, on_job_done, s, incarnation))
        return;
    struct error error;
    struct tree *result = NULL;
    REQUIRE(w, perform_job(s, &result, &error) == 0, "%s", error.text);
    if (p->job == SIM_JOB_MEMBERSHIP)
        store_membership(s, true);
    s->has_forgotten &= p->job != SIM_JOB_CLEAR_MARK;
    TRACE(w, "has finished its job");
    forget_job(p);
    consensus_job_done(p->consensus, result);
    faults_ambush(s);
    server_leave(s);
}

static void begin_job(struct server *s, enum sim_job job)
{
    struct process *p = &s->process;
    REQUIRE(s->world, p->job == SIM_JOB_NONE, "two disk jobs at once");
    p->job = job;
    world_schedule(s->world, draw_disk_time_us(s), on_job_done, s, s->incarnation);
    faults_ambush(s);
}

static void begin_rewrite(struct server *s, enum sim_job job)
{
    struct process *p = &s->process;
    REQUIRE(s->world, txnlog_backlog_bytes(p->log) == 0 && !p->log_step_out,
            "the files are to be rewritten while the log is busy");
    if (p->has_draft)
        snapshot_discard(p->storage, &p->draft);
    p->has_draft = false;
    txnlog_reset(p->log, txnlog_durable_zxid(p->log));
    begin_job(s, job);
}

static void on_store_epoch(void *context, enum stored_epoch file, int64_t epoch)
{
    struct server *s = context;
    TRACE(s->world, "stores %s epoch %" PRId64,
          file == STORED_EPOCH_CURRENT ? "current" : "accepted", epoch);
    s->process.epoch_file = file;
    s->process.job_number = epoch;
    s->process.epoch_unrecorded = file == STORED_EPOCH_CURRENT;
    begin_job(s, SIM_JOB_EPOCH);
}

static void on_clear_mark(void *context)
{
    struct server *s = context;
    struct consensus_status status;
    consensus_status(s->process.consensus, &status);
    /* A leader with no extensions stands for a ZooKeeper, which does not confirm itself. */
    REQUIRE(
        s->world, !status.leader_is_paddock || status.current_epoch >= s->process.epoch_at_greeting,
        "is refilled in epoch %" PRId64 ", though epoch %" PRId64 " had begun before it greeted",
        status.current_epoch, s->process.epoch_at_greeting);
    s->world->coverage->refills_by_masters +=
        status.master_id != status.leader_id && status.role == PEER_OBSERVING;
    begin_job(s, SIM_JOB_CLEAR_MARK);
}

static void trace_membership(const struct server *s, const char *kind, const struct membership *m)
{
    if (m == NULL || !s->world->tracing)
        return;
    struct buffer ids = {0};
    for (size_t i = 0; i < m->count; i++)
        buffer_printf(&ids, m->members[i].observer ? " (%" PRId64 ")" : " %" PRId64,
                      m->members[i].id);
    world_trace(s->world, "stores %s membership %" PRIx64 ":%s", kind, m->version, ids.data);
    buffer_free(&ids);
}

static void on_store_membership(void *context, const struct membership *active,
                                const struct membership *proposed)
{
    struct server *s = context;
    trace_membership(s, "active", active);
    trace_membership(s, "proposed", proposed);
    s->process.active_to_store = membership_copy(active);
    s->process.proposed_to_store = membership_copy(proposed);
    begin_job(s, SIM_JOB_MEMBERSHIP);
}

static void on_truncate(void *context, int64_t zxid, bool reload)
{
    struct server *s = context;
    s->process.job_number = zxid;
    s->process.reload = reload;
    begin_rewrite(s, SIM_JOB_TRUNCATE);
}

static void on_install(void *context, struct tree_pin *pin, bool set_aside)
{
    struct server *s = context;
    s->process.set_aside = set_aside;
    TRACE(s->world, "installs 0x%" PRIx64, tree_pin_state(pin)->zxid);
    s->process.pin = pin;
    begin_rewrite(s, SIM_JOB_INSTALL);
}

static void on_image_piece(void *context, struct slice bytes)
{
    buffer_append(&((struct server *)context)->process.image, bytes);
}

static void on_image_end(void *context)
{
    begin_job(context, SIM_JOB_IMAGE);
}

void disk_fill_host(struct consensus_host *host)
{
    host->append = on_append;
    host->read_log = on_read_log;
    host->clear_mark = on_clear_mark;
    host->store_epoch = on_store_epoch;
    host->store_membership = on_store_membership;
    host->truncate = on_truncate;
    host->install = on_install;
    host->image_piece = on_image_piece;
    host->image_end = on_image_end;
}

void disk_crash(struct server *s, enum crash how)
{
    struct world *w = s->world;
    struct process *p = &s->process;
    w->coverage->crashes_amid_disk_work += p->log_step_out || p->job != SIM_JOB_NONE;
    faulty_disk_plan(s->disk, DISK_STOPS, random_below(w, p->log_step_out ? 4 : 24));
    if (p->log_step_out)
        txnlog_perform(p->log);
    struct error ignored;
    if (random_percent(w, 20))
        watermark_raise(p->storage, &ignored);
    struct tree *result = NULL;
    perform_job(s, &result, &ignored);
    tree_destroy(result);
    if (p->job == SIM_JOB_MEMBERSHIP && random_percent(w, 60))
        store_membership(s, random_percent(w, 50));

    forget_job(p);
    buffer_free(&p->image);
    txnlog_close(p->log);
    storage_close(p->storage);
    if (how == CRASH_POWER_CUT)
        faulty_disk_power_cut(s->disk);
    else
        faulty_disk_kill(s->disk);
}
