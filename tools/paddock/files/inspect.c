/* Prints or verifies logs and snapshots, with no server. Changes nothing. */
#include "storage/history.h"
#include "storage/logscan.h"
#include "storage/watermark.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/files/describe.h"
#include "tools/paddock/files/snapshot_file.h"

#include <errno.h>
#include <stdio.h>

struct inspection {
    const struct call *call;
    bool print_contents;
};

struct verdict {
    const char *path;
    const char *kind;
    const char *fault; /* NULL if the file is sound */
    int64_t offset;
    const char *summary;
    json_t *facts;
};

static int announce(const struct inspection *inspection, struct verdict verdict)
{
    if (inspection->call->json) {
        json_t *report =
            json_pack("{ss so sb}", "type", verdict.kind, "file",
                      text_json(slice_text(verdict.path)), "sound", verdict.fault == NULL);
        if (verdict.fault != NULL) {
            json_object_set_new(report, "fault", text_json(slice_text(verdict.fault)));
            json_object_set_new(report, "offset", json_integer(verdict.offset));
        }
        json_object_update(report, verdict.facts);
        print_json(report);
    } else if (verdict.fault == NULL) {
        print_line("%s: sound %s, %s", verdict.path, verdict.kind, verdict.summary);
    }
    json_decref(verdict.facts);
    return verdict.fault == NULL ? 0 : complain("%s", verdict.fault);
}

static bool visit_record(void *context, const struct log_record *record)
{
    const struct inspection *inspection = context;
    struct txn txn;
    if (!txn_decode(record->txn, &txn))
        return false;
    if (inspection->print_contents)
        describe_txn(&txn, record->offset, inspection->call->json);
    return true;
}

static void word_log_fault(const char *path, const struct log_report *report, struct error *fault)
{
    error_set(fault, "%s: %s at byte %ld: %s", path,
              report->ending == LOG_TORN ? "torn" : "damaged", report->end_offset,
              report->ending == LOG_STOPPED ? "a transaction cannot be decoded" : report->fault);
    if (report->records > 0)
        error_set(fault, "%s; it is sound through zxid 0x%lx", fault->text, report->last_zxid);
    if (report->ending != LOG_STOPPED && report->next_offset >= 0)
        error_set(fault, "%s; a whole record follows at byte %ld", fault->text,
                  report->next_offset);
    if (report->ending == LOG_TORN)
        error_set(fault, "%s; a crash or a running server leaves the newest log so", fault->text);
}

static int inspect_log(struct inspection *inspection, const char *path)
{
    struct log_report report;
    struct error fault;
    if (log_scan(fs_real(), path, STORAGE_UNSYNCED_LIMIT_BYTES, visit_record, inspection, &report,
                 &fault) < 0)
        return complain("%s", fault.text);
    if (report.ending != LOG_CLEAN)
        word_log_fault(path, &report, &fault);

    bool any = report.records > 0;
    char *summary = any ? must_format("%ld transactions, zxids 0x%lx to 0x%lx", report.records,
                                      report.first_zxid, report.last_zxid)
                        : must_strdup("no transactions");
    json_t *facts = json_pack("{sI so? so?}", "transactions", (json_int_t)report.records,
                              "first_zxid", any ? hex_json(report.first_zxid) : NULL, "last_zxid",
                              any ? hex_json(report.last_zxid) : NULL);
    int status = announce(
        inspection, (struct verdict){path, "log", report.ending != LOG_CLEAN ? fault.text : NULL,
                                     report.end_offset, summary, facts});
    free(summary);
    return status;
}

/* Prints the tree if that is wanted, and frees it. */
static int announce_tree(const struct inspection *inspection, struct verdict verdict,
                         struct tree *tree, const struct snapshot_facts *facts)
{
    if (inspection->print_contents)
        describe_tree(tree, inspection->call->json);
    tree_destroy(tree);
    char *zxid = facts->zxid >= 0 ? must_format("0x%lx", facts->zxid) : must_strdup("unknown");
    char *summary =
        must_format("zxid %s, %ld nodes, %ld sessions, digest %lu%s", zxid, facts->totals.nodes,
                    facts->totals.sessions, facts->digest, facts->fuzzy ? ", fuzzy" : "");
    verdict.summary = summary;
    verdict.facts =
        json_pack("{ss? sI sI so sb}", "zxid", facts->zxid >= 0 ? zxid : NULL, "nodes",
                  (json_int_t)facts->totals.nodes, "sessions", (json_int_t)facts->totals.sessions,
                  "digest", json_sprintf("%lu", facts->digest), "fuzzy", facts->fuzzy);
    int status = announce(inspection, verdict);
    free(summary);
    free(zxid);
    return status;
}

static int inspect_snapshot(const struct inspection *inspection, const char *path)
{
    struct snapshot_report report;
    struct error fault;
    struct tree *tree = snapshot_load(fs_real(), path, offline_tree_options(), &report, &fault);
    if (tree == NULL)
        return announce(inspection,
                        (struct verdict){path, "snapshot", fault.text, .offset = report.offset});
    struct snapshot_facts facts = snapshot_facts_of(tree, &report, -1);
    return announce_tree(inspection, (struct verdict){path, .kind = "snapshot"}, tree, &facts);
}

static int inspect_watermark(const struct inspection *inspection, const char *path)
{
    static const char *const marks[] = {
        [MARK_NONE] = "none", [MARK_BLANK] = "blank", [MARK_DAMAGED] = "damaged"};
    enum file_state state;
    struct watermark found;
    struct error fault;
    if (watermark_read(fs_real(), path, &state, &found, &fault) < 0)
        return complain("%s", fault.text);
    struct verdict verdict = {path, .kind = "watermark"};
    if (state != FILE_SOUND) {
        error_set(&fault, "%s: both of its slots are damaged", path);
        verdict.fault = fault.text;
        return announce(inspection, verdict);
    }

    bool is_marked = found.mark.kind != MARK_NONE;
    char *summary =
        must_format("zxid 0x%lx, acceptedEpoch %ld, currentEpoch %ld, mark %s%s%s", found.zxid,
                    GREATER(found.begun.accepted, 0), GREATER(found.begun.current, 0),
                    marks[found.mark.kind], is_marked ? ": " : "", found.reason.text);
    verdict.summary = summary;
    verdict.facts = json_pack(
        "{so sI sI ss so? so?}", "zxid", hex_json(found.zxid), "accepted_epoch",
        (json_int_t)GREATER(found.begun.accepted, 0), "current_epoch",
        (json_int_t)GREATER(found.begun.current, 0), "mark", marks[found.mark.kind], "held_zxid",
        found.mark.kind == MARK_DAMAGED ? hex_json(found.mark.held_zxid) : NULL, "reason",
        is_marked ? text_json(slice_text(found.reason.text)) : NULL);
    int status = announce(inspection, verdict);
    free(summary);
    return status;
}

static bool is_named(const char *path, const char *prefix)
{
    const char *slash = strrchr(path, '/');
    return slice_starts_with(slice_text(slash != NULL ? slash + 1 : path), slice_text(prefix));
}

static int inspect_file(struct inspection *inspection, const char *path)
{
    char magic[4] = "";
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return complain("%s: %m", path);
    struct slice start = slice_of(magic, fread(magic, 1, sizeof magic, file));
    fclose(file);
    if (is_named(path, WATERMARK_NAME) || is_named(path, LOG_TAG_NAME))
        return inspect_watermark(inspection, path);
    /* The name decides when the damage is in the magic itself. */
    if (slice_is(start, "ZKLG") || (is_named(path, "log.") && !slice_is(start, "ZKSN")))
        return inspect_log(inspection, path);
    return inspect_snapshot(inspection, path);
}

/* Logs, then snapshots, each by zxid. */
static int compare_file_names(const void *a, const void *b)
{
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;
    if (first[0] != second[0])
        return first[0] - second[0];
    uint64_t first_zxid = strtoull(strchr(first, '.') + 1, NULL, 16);
    uint64_t second_zxid = strtoull(strchr(second, '.') + 1, NULL, 16);
    return (first_zxid > second_zxid) - (first_zxid < second_zxid);
}

static int inspect_folder(struct inspection *inspection, const char *folder)
{
    struct names all = {0};
    struct names ours = {0};
    int listed = list_folder(folder, &all);
    bool has_watermark = false;
    for (size_t i = 0; i < all.count; i++) {
        has_watermark |= strcmp(all.items[i], WATERMARK_NAME) == 0;
        if (is_named(all.items[i], "log.") || is_named(all.items[i], "snapshot."))
            names_add(&ours, slice_text(all.items[i]));
    }
    int status = 0;
    if (ours.count == 0)
        status = complain("%s: %s", folder,
                          listed < 0 ? strerror(-listed) : "it holds no logs or snapshots");
    else
        qsort(ours.items, ours.count, sizeof *ours.items, compare_file_names);
    if (has_watermark)
        names_add(&ours, slice_text(WATERMARK_NAME));
    for (size_t i = 0; i < ours.count; i++) {
        char *path = path_below(folder, ours.items[i]);
        status |= inspect_file(inspection, path);
        free(path);
    }
    names_free(&ours);
    names_free(&all);
    return status;
}

static bool is_folder(const char *path)
{
    struct fs_status status;
    return fs_real()->status(fs_real(), path, &status) == 0 && status.is_directory;
}

static int replay(const struct inspection *inspection)
{
    const struct call *call = inspection->call;
    if (call->operand_count > 2)
        return call_misused(call, "--replay takes a dataDir, and a dataLogDir if it is another");
    struct storage_options options = storage_defaults(call->operands[0]);
    options.data_log_dir = call->operand_count > 1 ? call->operands[1] : NULL;
    options.tree = offline_tree_options();
    options.read_only = options.ensemble = true;
    options.create_directories = options.create_database = false;

    struct error fault;
    struct recovery recovery;
    struct storage *storage = storage_open(&options, &fault);
    int result = storage != NULL ? history_recover(storage, NULL, &recovery, &fault) : -1;
    storage_close(storage);
    if (result < 0)
        return complain("%s", fault.text);

    struct verdict verdict = {options.data_dir, "history", .offset = -1};
    if (recovery.last_zxid < 0)
        error_set(&fault, "%s: it holds no logs or snapshots", options.data_dir);
    else
        error_set(&fault, "%s: %ld transactions disagree with their digests", options.data_dir,
                  recovery.digest_mismatches);
    if (recovery.last_zxid < 0 || recovery.digest_mismatches > 0)
        verdict.fault = fault.text;
    struct snapshot_facts facts = {recovery.last_zxid, tree_digest(recovery.tree),
                                   .totals = tree_totals(recovery.tree)};
    return announce_tree(inspection, verdict, recovery.tree, &facts);
}

static int run_inspect(struct call *call)
{
    struct inspection inspection = {call, .print_contents = !option_given(call, "verify")};
    if (option_given(call, "replay"))
        return replay(&inspection);

    int status = 0;
    for (int i = 0; i < call->operand_count; i++) {
        const char *path = call->operands[i];
        char *inner = path_below(path, "version-2");
        status |= is_folder(path) ? inspect_folder(&inspection, is_folder(inner) ? inner : path)
                                  : inspect_file(&inspection, path);
        free(inner);
    }
    return status;
}

static const struct option_spec inspect_options[] = {
    {"verify", 0, VALUE_NONE, NULL, "print only the verdicts"},
    {"replay", 0, VALUE_NONE, NULL,
     "load DATADIR [DATALOGDIR] as a server would, and print the tree"},
    {0},
};

const struct command inspect_command = {
    "inspect",
    "FILE|FOLDER...",
    1,
    INT32_MAX,
    OFFLINE,
    "Print or verify logs and snapshots",
    "inspect /var/lib/paddock/version-2/log.100000001\ninspect --verify /var/lib/paddock\n"
    "inspect --replay --verify /var/lib/paddock",
    inspect_options,
    run_inspect,
};
