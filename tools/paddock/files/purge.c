/* Removes a stopped server's old snapshots and logs. */
#include "storage/purge.h"

#include "io/server/config/config.h"
#include "tools/paddock/cli/commands.h"

enum {
    FEWEST_KEPT = 3
};

static void note_file(void *context, const char *path)
{
    names_add(context, slice_text(path));
}

static void print_result(const struct call *call, const struct names *paths,
                         const struct purge_report *report, bool dry_run)
{
    if (call->json) {
        print_json(json_pack("{so sI sb}", "files", names_json(paths), "bytes",
                             (json_int_t)report->freed_bytes, "dry_run", dry_run));
        return;
    }
    for (size_t i = 0; i < paths->count; i++)
        print_line("%s", paths->items[i]);
    print_line("%s %d files, of %ld bytes.", dry_run ? "Would remove" : "Removed",
               report->removed_files, report->freed_bytes);
}

static int purge(const struct call *call, struct storage_options options, int64_t retain_count)
{
    /* Opened for inspection first, which reports a wrong path without advice to create it. */
    struct error error;
    bool dry_run = option_given(call, "dry-run");
    options.create_directories = false;
    options.read_only = true;
    struct storage *storage = storage_open(&options, &error);
    if (storage != NULL && !dry_run) {
        storage_close(storage);
        options.read_only = false;
        storage = storage_open(&options, &error);
    }
    if (storage == NULL)
        return complain("%s", error.text);

    struct names paths = {0};
    const struct purge_rules rules = {
        .retain_count = (int)LESSER(retain_count, INT32_MAX),
        .loads_snapshots = true,
        .dry_run = dry_run,
        .visit = note_file,
        .context = &paths,
    };
    struct purge_report report;
    int result = purge_files(storage, &rules, &report, &error);
    storage_close(storage);
    if (result == 0 || paths.count > 0)
        print_result(call, &paths, &report, dry_run);
    names_free(&paths);
    return result == 0 ? 0 : complain("%s", error.text);
}

static int run_purge(struct call *call)
{
    const char *config = option_text(call, "config");
    struct storage_options options = storage_defaults(option_text(call, "data-dir"));
    options.data_log_dir = option_text(call, "data-log-dir");
    bool names_folder = options.data_dir != NULL && options.data_dir[0] != 0;
    if (config != NULL ? options.data_dir != NULL || options.data_log_dir != NULL : !names_folder)
        return call_misused(call, "say what to purge, with either --config or --data-dir");
    if (option_number(call, "keep", FEWEST_KEPT) < FEWEST_KEPT)
        return call_misused(call, "--keep must be at least %d", FEWEST_KEPT);
    if (config == NULL)
        return purge(call, options, option_number(call, "keep", FEWEST_KEPT));

    struct error error;
    struct settings *settings;
    if (config_inspect(config, &settings, &error) != 0)
        return complain("%s", error.text);
    options.data_dir = settings->storage.data_dir;
    options.data_log_dir = settings->storage.data_log_dir;
    options.tree = settings->tree;
    int status =
        purge(call, options, option_number(call, "keep", settings->storage.snapshots_retained));
    settings_free(settings);
    return status;
}

static const struct option_spec purge_options[] = {
    {"config", 'c', VALUE_TEXT, "ZOO.CFG", "use the folders that this file names"},
    {"data-dir", 0, VALUE_TEXT, "FOLDER", "or this dataDir"},
    {"data-log-dir", 0, VALUE_TEXT, "FOLDER", "and this dataLogDir, if it is another"},
    {"keep", 'n', VALUE_COUNT, "COUNT", "snapshots to keep (autopurge.snapRetainCount, or 3)"},
    {"dry-run", 0, VALUE_NONE, NULL, "only list what would go"},
    {0},
};

const struct command purge_command = {
    "purge",
    "",
    0,
    0,
    OFFLINE | NOT_IN_SHELL,
    "Remove a stopped server's old snapshots and logs",
    "purge --config /etc/paddock/zoo.cfg\n"
    "purge --data-dir /var/lib/paddock --keep 10 --dry-run",
    purge_options,
    run_purge,
};
