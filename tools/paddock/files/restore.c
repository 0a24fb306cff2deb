/* Puts a snapshot into the empty folders of a stopped server. */
#include "core/tree/fuzzy.h"
#include "io/server/config/config.h"
#include "io/server/replica/restore_epoch.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/snapshot_file.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

struct restore {
    const struct call *call;
    struct storage_options options;
    bool standalone; /* known only from a zoo.cfg */
    int64_t after_zxid;
    struct tree *tree;
    struct snapshot_facts facts;
    int64_t epoch;
};

static int check_empty(const char *home, struct error *error)
{
    char *folder = must_format("%s/version-2", home);
    struct names names = {0};
    int result = list_folder(folder, &names);
    if (result < 0 && result != -ENOENT)
        result = error_set(error, "%s: %s", folder, strerror(-result));
    else if (names.count > 0)
        result = error_set(error, "%s is not empty: it holds %s; move it aside first", folder,
                           names.items[0]);
    else
        result = 0;
    names_free(&names);
    free(folder);
    return result;
}

static int check_both_empty(const struct storage_options *options, struct error *error)
{
    return check_empty(options->data_dir, error) < 0 ? -1
                                                     : check_empty(options->data_log_dir, error);
}

/* Root usually restores for a server that runs as another user. `name` is below version-2, and
 * `file_fd` is another file to give, or -1. */
static int give_to_owner(const char *home, const char *name, int file_fd, struct error *error)
{
    struct stat owner;
    if (geteuid() != 0 || stat(home, &owner) < 0)
        return 0;
    char *path = must_format("%s/version-2%s", home, name);
    int result = 0;
    if (lchown(path, owner.st_uid, owner.st_gid) < 0 ||
        (file_fd >= 0 && fchown(file_fd, owner.st_uid, owner.st_gid) < 0))
        result = error_set(error, "%s: cannot give it to the owner of %s: %m", path, home);
    free(path);
    return result;
}

static int write_to_draft(void *draft, struct slice bytes, struct error *error)
{
    return draft_write(draft, bytes, error);
}

/* Written anew and not copied, so that its zxid and digest are those of the repaired tree. */
static int write_tree(const struct restore *job, struct draft_file *draft, struct error *error)
{
    struct stat source;
    if (stat(job->call->operands[0], &source) == 0)
        draft->expected_bytes = source.st_size;
    /* ZooKeeper with digests off cannot read a digest, and every server reads a plain ending. */
    struct snapshot_format format = {.compression = job->facts.compression,
                                     .digest = job->facts.has_digest,
                                     .last_zxid = job->facts.has_digest};
    struct tree_pin *pin = tree_pin(job->tree);
    int result = snapshot_stream(pin, format, write_to_draft, draft, error);
    tree_unpin(pin);
    if (result == 0)
        draft->expected_bytes = draft->bytes;
    draft_end_progress(draft);
    return result;
}

/* A member gets the new epoch as a promise only, which makes the next leader choose a higher one.
 * Its history keeps the snapshot's zxid: labelled by the clock, that of a member restored late
 * would win an election and erase the writes made since. */
static int fill_folders(const struct restore *job, struct storage *storage, struct error *error)
{
    static const char *const suffixes[] = {
        [COMPRESSION_NONE] = "", [COMPRESSION_GZIP] = ".gz", [COMPRESSION_SNAPPY] = ".snappy"};
    const char *data_dir = job->options.data_dir;
    /* A standalone ZooKeeper reads no epoch file. */
    tree_set_zxid(job->tree, job->standalone ? zxid_make(job->epoch, 0) : job->facts.zxid);
    char *path = must_format("%s/version-2/snapshot.%lx%s", data_dir, tree_zxid(job->tree),
                             suffixes[job->facts.compression]);
    struct draft_file draft;
    /* The snapshot gets its name last, so that no server starts on it without the epoch. */
    bool placed = draft_open(&draft, job->call, path, error) == 0 &&
                  write_tree(job, &draft, error) == 0 &&
                  storage_store_epoch(storage, EPOCH_ACCEPTED, job->epoch, error) == 0 &&
                  give_to_owner(data_dir, "/acceptedEpoch", draft.fd, error) == 0 &&
                  give_to_owner(data_dir, "", -1, error) == 0 &&
                  give_to_owner(job->options.data_log_dir, "", -1, error) == 0 &&
                  draft_publish(&draft, error) == 0;
    if (placed)
        print_snapshot_result(job->call, path, draft.bytes, &job->facts, NULL);
    draft_close(&draft);
    free(path);
    return placed ? 0 : -1;
}

static void report_closed_node(void *context, struct slice path)
{
    (void)context;
    complain("%.*s: the snapshot has no ACL that opens this node; set one as a super user, or "
             "delete the node",
             SLICE_ARGS(path));
}

static int restore_tree(struct restore *job, struct error *error)
{
    fuzzy_repair(job->tree);
    job->facts.digest = tree_digest(job->tree);
    job->epoch = restore_epoch_choose(GREATER(job->facts.zxid, job->after_zxid), error);
    struct storage *storage = job->epoch < 0 ? NULL : storage_open(&job->options, error);
    if (storage == NULL)
        return -1;
    /* Again, now that the lock keeps a server out. */
    int result = check_both_empty(&job->options, error);
    if (result == 0)
        result = fill_folders(job, storage, error);
    storage_close(storage);
    if (result == 0)
        fuzzy_each_closed_node(job->tree, report_closed_node, NULL);
    return result;
}

static int restore(struct restore *job, struct error *error)
{
    if (check_both_empty(&job->options, error) < 0)
        return -1;
    job->tree = snapshot_load_verified(job->call, job->call->operands[0], -1, &job->facts, error);
    int result = job->tree != NULL ? restore_tree(job, error) : -1;
    tree_destroy(job->tree);
    return result;
}

static int run_restore(struct call *call)
{
    const char *config = option_text(call, "config");
    const char *data_dir = option_text(call, "data-dir");
    const char *log_dir = option_text(call, "data-log-dir");
    if (config != NULL ? data_dir != NULL || log_dir != NULL : data_dir == NULL || data_dir[0] == 0)
        return call_misused(call, "say where to restore, with either --config or --data-dir");

    struct restore job = {.call = call};
    const char *after = option_text(call, "after-zxid");
    if (after != NULL && !parse_count(after, 16, &job.after_zxid))
        return call_misused(call, "--after-zxid takes a hexadecimal zxid, such as 0x500000001");

    struct error error;
    struct settings *settings = NULL;
    if (config != NULL) {
        if (config_inspect(config, &settings, &error) != 0)
            return complain("%s", error.text);
        data_dir = settings->storage.data_dir;
        log_dir = settings->storage.data_log_dir;
        job.standalone = settings->standalone;
    }
    job.options = storage_defaults(data_dir);
    job.options.data_log_dir = log_dir != NULL ? log_dir : data_dir;
    int result = restore(&job, &error);
    settings_free(settings);
    return result == 0 ? 0 : complain("%s", error.text);
}

static const struct option_spec restore_options[] = {
    {"config", 'c', VALUE_TEXT, "ZOO.CFG", "use the folders that this file names"},
    {"data-dir", 0, VALUE_TEXT, "FOLDER", "or this dataDir"},
    {"data-log-dir", 0, VALUE_TEXT, "FOLDER", "and this dataLogDir, if it is another"},
    {"after-zxid", 0, VALUE_TEXT, "ZXID", "go on above this zxid, whatever the clock says"},
    FUZZY_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command restore_command = {
    "restore",
    "FILE",
    1,
    1,
    OFFLINE | NOT_IN_SHELL,
    "Fill a stopped server's empty folders",
    "restore nightly.snapshot --config /etc/paddock/zoo.cfg",
    restore_options,
    run_restore,
};
