/* Saves a snapshot from the first server that gives a sound one. */
#include "io/client/survey.h"
#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/backup_folder.h"
#include "tools/paddock/files/download.h"

#include <sys/stat.h>

enum {
    WORD_TIMEOUT_MS = 3000
};

struct backup {
    const struct call *call;
    const char *target;
    bool in_folder;
    bool is_over; /* it is made, or no other server could help */
    char *path;   /* set once it is made, with the two below */
    int64_t bytes;
    struct snapshot_facts facts;
};

static int verify_and_publish(struct backup *backup, struct draft_file *draft, int64_t zxid,
                              const struct snapshot_source *source, struct error *error)
{
    if (snapshot_verify(backup->call, draft->path, zxid, &backup->facts, error) < 0)
        return error_set(error, "the snapshot from %s was not saved: %s", source->server.text,
                         error->text);
    backup->is_over = true;
    char *path = backup->in_folder
                     ? backup_folder_path(backup->target, clock_wall_ms(), backup->facts.zxid)
                     : must_strdup(backup->target);
    draft->final_path = path;
    if (draft_publish(draft, error) < 0) {
        free(path);
        return -1;
    }
    backup->path = path;
    backup->bytes = draft->bytes;
    return 0;
}

static void try_source(struct backup *backup, const struct snapshot_source *source)
{
    /* In a folder the name waits for the zxid. */
    char *planned = must_format("%s%s", backup->target, backup->in_folder ? "/." : "");
    struct error error;
    struct draft_file draft;
    int64_t zxid = -1;
    enum download_result result =
        draft_open(&draft, backup->call, planned, &error) < 0
            ? DOWNLOAD_FAILED_HERE
            : download_snapshot(backup->call, source, &draft, &zxid, &error);
    backup->is_over = result == DOWNLOAD_FAILED_HERE;
    if (result != DOWNLOAD_DONE || verify_and_publish(backup, &draft, zxid, source, &error) < 0)
        complain("%s", error.text);
    draft_close(&draft);
    free(planned);
}

static struct snapshot_source guess_source(const struct backup *backup, struct endpoint member)
{
    return (struct snapshot_source){.kind = SOURCE_GUESSED,
                                    .server = member,
                                    .https = backup->call->tool->client_options.tls != NULL};
}

static void try_member(struct backup *backup, const struct member_stats *member)
{
    if (!member->serving) {
        complain("%s", member->problem.text);
        return;
    }
    struct snapshot_source source = guess_source(backup, member->address);
    struct buffer answer = {0};
    struct error ignored; /* ZooKeeper does not know the word */
    if (endpoint_ask(&member->address, backup->call->tool->client_options.tls, "admn",
                     WORD_TIMEOUT_MS, &answer, &ignored) == 0 &&
        answer_field(buffer_slice(&answer), "Port: ").size > 0)
        source.kind = SOURCE_MEMBER;
    buffer_free(&answer);
    try_source(backup, &source);
}

static bool is_listed(const struct client_state *listed, const struct endpoint *member)
{
    for (size_t i = 0; i < listed->server_count; i++) {
        if (strcmp(listed->servers[i].text, member->text) == 0)
            return true;
    }
    return false;
}

/* The listed servers in their order, and then the members that those name. */
static void try_members(struct backup *backup)
{
    const struct client_options *options = &backup->call->tool->client_options;
    const struct client_state *listed = client_state(backup->call->client);
    bool any_answered = false;
    for (size_t i = 0; i < listed->server_count && !backup->is_over; i++) {
        struct member_stats member = {.address = listed->servers[i]};
        survey_ask(&member, options->tls);
        any_answered |= member.reachable;
        try_member(backup, &member);
    }
    if (!any_answered) {
        /* The client port may be closed to this host, while the admin port is not. */
        struct snapshot_source source = guess_source(backup, listed->servers[0]);
        try_source(backup, &source);
        return;
    }
    struct survey survey;
    struct error error;
    if (backup->is_over || survey_take(options, &survey, &error) < 0)
        return;
    for (size_t i = 0; i < survey.count && !backup->is_over; i++) {
        if (!is_listed(listed, &survey.members[i].address))
            try_member(backup, &survey.members[i]);
    }
    survey_free(&survey);
}

/* Only these are tried, since --server may name another ensemble. Returns -1 for a bad list. */
static int try_urls(struct backup *backup, const char *list, struct error *error)
{
    struct buffer sources = {0};
    int result = 0;
    for (const char *next = list; result == 0 && next != NULL;) {
        const char *end = strchrnul(next, ',');
        struct snapshot_source source;
        result = snapshot_source_parse(backup->call, slice_of(next, (size_t)(end - next)), &source,
                                       error);
        buffer_append(&sources, slice_of(&source, sizeof source));
        next = *end != 0 ? end + 1 : NULL;
    }
    const struct snapshot_source *each = (const struct snapshot_source *)sources.data;
    for (size_t i = 0; result == 0 && i < sources.size / sizeof *each && !backup->is_over; i++)
        try_source(backup, &each[i]);
    buffer_free(&sources);
    return result;
}

static int prune_and_report(const struct backup *backup)
{
    const struct call *call = backup->call;
    struct names removed = {0};
    struct error error;
    bool prunes = option_given(call, "keep");
    int result = prunes ? backup_folder_prune(backup->target, backup->path,
                                              option_number(call, "keep", 0), &removed, &error)
                        : 0;
    print_snapshot_result(call, backup->path, backup->bytes, &backup->facts,
                          prunes ? &removed : NULL);
    names_free(&removed);
    return result == 0 ? 0 : complain("%s", error.text);
}

static int check_target(const struct backup *backup)
{
    const struct call *call = backup->call;
    const char *target = backup->target;
    if (option_number(call, "keep", 1) == 0)
        return call_misused(call, "--keep takes 1 or more");
    if (backup->in_folder)
        return 0;
    if (option_given(call, "keep") || (target[0] != 0 && target[strlen(target) - 1] == '/'))
        return complain("%s: there is no such folder", target);
    struct stat existing;
    if (lstat(target, &existing) < 0)
        return 0;
    if (!S_ISREG(existing.st_mode))
        return complain("%s: it exists and is not a plain file", target);
    return option_given(call, "force")
               ? 0
               : complain("%s: the file exists; --force replaces it", target);
}

static int run_backup(struct call *call)
{
    struct backup backup = {.call = call, .target = call->operands[0]};
    struct stat existing;
    backup.in_folder = stat(backup.target, &existing) == 0 && S_ISDIR(existing.st_mode);
    int status = check_target(&backup);
    if (status != 0)
        return status;

    const char *urls =
        option_given(call, "admin") ? option_text(call, "admin") : getenv("PADDOCK_ADMIN");
    struct error error;
    if (urls == NULL || urls[0] == 0)
        try_members(&backup);
    else if (try_urls(&backup, urls, &error) < 0)
        return call_misused(call, "%s", error.text);
    status = backup.path != NULL ? prune_and_report(&backup)
                                 : complain("%s: no backup was made", backup.target);
    free(backup.path);
    return status;
}

static const struct option_spec backup_options[] = {
    {"admin", 0, VALUE_TEXT, "URL[,...]", "try only these admin servers; default $PADDOCK_ADMIN"},
    {"keep", 0, VALUE_COUNT, "N", "then remove all but N backups from FOLDER"},
    {"force", 0, VALUE_NONE, NULL, "replace FILE, once the new snapshot is verified"},
    {"timeout", 0, VALUE_SECONDS, "DURATION", "give up on a server silent this long; default 10m"},
    FUZZY_OPTION,
    QUIET_OPTION,
    {0},
};

const struct command backup_command = {
    "backup",
    "FILE|FOLDER",
    1,
    1,
    NOT_IN_SHELL,
    "Save a live server's tree as a snapshot",
    "--server zk1,zk2,zk3 backup nightly.snapshot\nbackup --keep 14 /backups\n"
    "backup --admin https://zk1:8443 --ca ca.pem nightly.snapshot",
    backup_options,
    run_backup,
};
