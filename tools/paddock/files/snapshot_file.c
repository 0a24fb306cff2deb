#include "tools/paddock/files/snapshot_file.h"

#include "core/tree/fuzzy.h"
#include "io/os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TERMINAL_PROGRESS_MS = 100,
    LOG_PROGRESS_MS = 5000,
};

struct tree_options offline_tree_options(void)
{
    return (struct tree_options){.extended_types = true};
}

struct snapshot_facts snapshot_facts_of(const struct tree *tree,
                                        const struct snapshot_report *report, int64_t begun_zxid)
{
    begun_zxid = GREATER(begun_zxid, report->name_zxid);
    bool has_proof = report->has_digest && tree_digest_is_portable(tree);
    int64_t zxid = GREATER(begun_zxid, report->reach_zxid);
    /* Without a digest, only the nodes show how far it reaches. */
    if (zxid >= 0)
        zxid = GREATER(zxid, fuzzy_latest_zxid(tree));
    return (struct snapshot_facts){
        .zxid = zxid,
        .digest = tree_digest(tree),
        .totals = tree_totals(tree),
        .compression = report->compression,
        .has_digest = report->has_digest,
        .fuzzy =
            has_proof ? report->digest != tree_digest(tree) : begun_zxid >= 0 && zxid > begun_zxid,
    };
}

struct tree *snapshot_load_verified(const struct call *call, const char *path, int64_t begun_zxid,
                                    struct snapshot_facts *facts, struct error *error)
{
    struct snapshot_report report;
    struct tree *tree = snapshot_load(fs_real(), path, offline_tree_options(), &report, error);
    if (tree == NULL)
        return NULL;
    *facts = snapshot_facts_of(tree, &report, begun_zxid);
    if (facts->zxid < 0)
        error_set(error, "%s: it does not say its zxid; name it snapshot.ZXID, as its server did",
                  path);
    else if (facts->fuzzy && !option_given(call, "allow-fuzzy"))
        error_set(error,
                  "%s: the tree changed while this snapshot was written, so it is exact "
                  "at no zxid; --allow-fuzzy accepts that",
                  path);
    else
        return tree;
    tree_destroy(tree);
    return NULL;
}

int snapshot_verify(const struct call *call, const char *path, int64_t begun_zxid,
                    struct snapshot_facts *facts, struct error *error)
{
    struct tree *tree = snapshot_load_verified(call, path, begun_zxid, facts, error);
    int result = tree != NULL ? 0 : -1;
    tree_destroy(tree);
    return result;
}

void print_snapshot_result(const struct call *call, const char *path, int64_t bytes,
                           const struct snapshot_facts *facts, const struct names *removed)
{
    if (call->json) {
        print_json(json_pack("{so so sI sI so sb so*}", "file", text_json(slice_text(path)), "zxid",
                             hex_json(facts->zxid), "nodes", (json_int_t)facts->totals.nodes,
                             "bytes", (json_int_t)bytes, "digest",
                             json_sprintf("%lu", facts->digest), "fuzzy", facts->fuzzy, "removed",
                             removed != NULL ? names_json(removed) : NULL));
        return;
    }
    print_line("%s: zxid 0x%lx, %ld nodes, %ld bytes, digest %lu%s", path, facts->zxid,
               facts->totals.nodes, bytes, facts->digest, facts->fuzzy ? ", fuzzy" : "");
    for (size_t i = 0; removed != NULL && i < removed->count; i++)
        print_line("removed %s", removed->items[i]);
}

static const char *volatile unpublished_path;

static void remove_draft_and_die(int number)
{
    if (unpublished_path != NULL)
        unlink(unpublished_path);
    signal(number, SIG_DFL);
    raise(number);
}

static char *folder_of(const char *path)
{
    char *copy = must_strdup(path);
    char *folder = must_strdup(dirname(copy));
    free(copy);
    return folder;
}

int draft_open(struct draft_file *draft, const struct call *call, const char *final_path,
               struct error *error)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++) {
        if (signal(endings[i], remove_draft_and_die) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    }
    char *folder = folder_of(final_path);
    *draft = (struct draft_file){
        .final_path = final_path,
        .path = must_format("%s/.paddock-draft-XXXXXX", folder),
        .quiet = option_given(call, "quiet"),
        .shown_ms = clock_now_ms(),
    };
    free(folder);
    /* Its owner alone may read it: it holds every node, whatever the ACLs say. */
    draft->fd = mkostemp(draft->path, O_CLOEXEC);
    if (draft->fd < 0)
        return error_set(error, "%s: %m", final_path);
    unpublished_path = draft->path;
    return 0;
}

static void show_progress(struct draft_file *draft, bool last)
{
    bool on_terminal = isatty(STDERR_FILENO);
    int64_t now_ms = clock_now_ms();
    if (draft->quiet || (!last && now_ms - draft->shown_ms <
                                      (on_terminal ? TERMINAL_PROGRESS_MS : LOG_PROGRESS_MS)))
        return;
    draft->shown_ms = now_ms;
    fprintf(stderr, "%scopied %.1f MiB", on_terminal ? "\r" : "", (double)draft->bytes / (1 << 20));
    if (draft->expected_bytes > 0)
        fprintf(stderr, " (%ld%%)", LESSER(draft->bytes * 100 / draft->expected_bytes, 100));
    fputs(last || !on_terminal ? "\n" : "", stderr);
    fflush(stderr);
}

int draft_write(struct draft_file *draft, struct slice bytes, struct error *error)
{
    while (bytes.size > 0) {
        int64_t written = fs_real()->write(fs_real(), draft->fd, bytes, draft->bytes);
        if (written < 0)
            return error_set(error, "%s: %s", draft->final_path, strerror((int)-written));
        bytes = slice_from(bytes, (size_t)written);
        draft->bytes += written;
    }
    show_progress(draft, false);
    return 0;
}

void draft_end_progress(struct draft_file *draft)
{
    if (draft->bytes > 0)
        show_progress(draft, true);
}

int draft_publish(struct draft_file *draft, struct error *error)
{
    if (fsync(draft->fd) < 0 || rename(draft->path, draft->final_path) < 0)
        return error_set(error, "%s: %m", draft->final_path);
    unpublished_path = NULL;
    char *folder = folder_of(draft->final_path);
    int result = fs_real()->sync_directory(fs_real(), folder);
    if (result < 0)
        error_set(error, "%s: %s", folder, strerror(-result));
    free(folder);
    return result < 0 ? -1 : 0;
}

void draft_close(struct draft_file *draft)
{
    if (unpublished_path != NULL)
        unlink(draft->path);
    unpublished_path = NULL;
    if (draft->fd >= 0)
        close(draft->fd);
    free(draft->path);
}
