/* Puts a snapshot into the empty folders of a stopped server. */
#include "io/config/config.h"
#include "tools/paddock/commands.h"
#include "tools/paddock/snapshot_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    COPY_BYTES = 1 << 20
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

/* Root usually restores for a server that runs as another user. */
static int give_to_owner(const char *home, int file_fd, struct error *error)
{
    struct stat owner;
    if (geteuid() != 0 || stat(home, &owner) < 0)
        return 0;
    char *folder = must_format("%s/version-2", home);
    int result = 0;
    if (lchown(folder, owner.st_uid, owner.st_gid) < 0 ||
        (file_fd >= 0 && fchown(file_fd, owner.st_uid, owner.st_gid) < 0))
        result = error_set(error, "%s: cannot give it to the owner of %s: %m", folder, home);
    free(folder);
    return result;
}

static int copy_file(const char *path, struct draft_file *draft, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, "%s: %m", path);
    draft->expected_bytes = lseek(fd, 0, SEEK_END);
    uint8_t *room = must_alloc(COPY_BYTES);
    int result = 0;
    for (ssize_t got = 1; got > 0 && result == 0;) {
        got = pread(fd, room, COPY_BYTES, draft->bytes);
        result = got < 0 ? error_set(error, "%s: %m", path)
                         : draft_write(draft, slice_of(room, (size_t)got), error);
    }
    draft_end_progress(draft);
    free(room);
    close(fd);
    return result;
}

static int place_snapshot(const struct call *call, const struct storage_options *options,
                          const struct snapshot_facts *facts, struct error *error)
{
    static const char *const suffixes[] = {
        [COMPRESSION_NONE] = "", [COMPRESSION_GZIP] = ".gz", [COMPRESSION_SNAPPY] = ".snappy"};
    char *path = must_format("%s/version-2/snapshot.%lx%s", options->data_dir, facts->zxid,
                             suffixes[facts->compression]);
    struct draft_file draft;
    bool placed = draft_open(&draft, call, path, error) == 0 &&
                  copy_file(call->operands[0], &draft, error) == 0 &&
                  give_to_owner(options->data_log_dir, -1, error) == 0 &&
                  give_to_owner(options->data_dir, draft.fd, error) == 0 &&
                  draft_publish(&draft, error) == 0;
    if (placed)
        print_snapshot_result(call, path, draft.bytes, facts);
    draft_close(&draft);
    free(path);
    return placed ? 0 : -1;
}

static int restore(const struct call *call, const char *data_dir, const char *log_dir,
                   struct error *error)
{
    struct storage_options options = storage_defaults(data_dir);
    options.data_log_dir = log_dir != NULL ? log_dir : data_dir;
    struct snapshot_facts facts;
    if (check_both_empty(&options, error) < 0 ||
        snapshot_verify(call, call->operands[0], -1, &facts, error) < 0)
        return -1;

    struct storage *storage = storage_open(&options, error);
    if (storage == NULL)
        return -1;
    /* Again, now that the lock keeps a server out. */
    int result = check_both_empty(&options, error);
    if (result == 0)
        result = place_snapshot(call, &options, &facts, error);
    storage_close(storage);
    return result;
}

static int run_restore(struct call *call)
{
    const char *config = option_text(call, "config");
    const char *data_dir = option_text(call, "data-dir");
    const char *log_dir = option_text(call, "data-log-dir");
    if (config != NULL ? data_dir != NULL || log_dir != NULL : data_dir == NULL || data_dir[0] == 0)
        return call_misused(call, "say where to restore, with either --config or --data-dir");

    struct error error;
    struct settings *settings = NULL;
    if (config != NULL) {
        if (config_inspect(config, &settings, &error) != 0)
            return complain("%s", error.text);
        data_dir = settings->storage.data_dir;
        log_dir = settings->storage.data_log_dir;
    }
    int result = restore(call, data_dir, log_dir, &error);
    settings_free(settings);
    return result == 0 ? 0 : complain("%s", error.text);
}

static const struct option_spec restore_options[] = {
    {"config", 'c', VALUE_TEXT, "ZOO.CFG", "use the folders that this file names"},
    {"data-dir", 0, VALUE_TEXT, "FOLDER", "or this dataDir"},
    {"data-log-dir", 0, VALUE_TEXT, "FOLDER", "and this dataLogDir, if it is another"},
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
