#include "storage/log_range.h"

#include "core/wire/writer.h"
#include "storage/purge.h"
#include "storage/replay.h"

struct range_reader {
    const struct log_range *range;
    struct buffer *txns;
    int64_t base_zxid;
    int64_t last_zxid; /* -1 before the first record */
    bool may_skip;     /* files may have been purged just before the next record */
    const char *fault;
};

static bool continues(const struct range_reader *reader, int64_t zxid)
{
    int64_t last_zxid = reader->last_zxid;
    return zxid == last_zxid + 1 ||
           (!reader->may_skip && last_zxid >= reader->range->replayed_from_zxid &&
            zxid_follows(zxid, last_zxid));
}

static bool take_record(void *context, const struct log_record *record)
{
    struct range_reader *reader = context;
    const struct log_range *range = reader->range;
    if (record->zxid <= range->after_zxid && record->zxid > reader->last_zxid) {
        reader->base_zxid = reader->last_zxid = record->zxid;
        return true;
    }
    /* The learner's last record may have been purged here. */
    if (reader->last_zxid < 0 && record->zxid == range->after_zxid + 1 &&
        zxid_counter(range->after_zxid) != 0)
        reader->base_zxid = reader->last_zxid = range->after_zxid;

    if (reader->last_zxid < 0 || !continues(reader, record->zxid) ||
        record->zxid > range->through_zxid)
        reader->fault = "the logs do not hold all of it";
    else if (reader->txns->size + record->txn.size > range->most_bytes)
        reader->fault = "there is too much of it";
    if (reader->fault != NULL)
        return false;
    reader->may_skip = false;
    put_slice(reader->txns, record->txn);
    reader->last_zxid = record->zxid;
    return record->zxid < range->through_zxid;
}

int log_range_read(struct storage *storage, const struct log_range *range, int64_t *base_zxid,
                   struct buffer *txns, struct error *error)
{
    struct range_reader reader = {.range = range, .txns = txns, .last_zxid = -1};
    struct listing logs;
    int result = list_files(storage, FILE_LOG, &logs, error);
    int64_t inherited_zxid = -1;
    if (result == 0)
        result = storage_inherited_zxid(storage, &inherited_zxid, error);
    struct log_report report = {.ending = LOG_CLEAN};
    for (size_t i = listing_find(&logs, range->after_zxid);
         result == 0 && i < logs.count && report.ending != LOG_STOPPED; i++) {
        /* The default purge spares the files that it found, and removes those after them. */
        reader.may_skip = i > 0 && logs.files[i - 1].zxid <= inherited_zxid &&
                          logs.files[i].zxid > inherited_zxid &&
                          logs.files[i].zxid > range->after_zxid;
        result = log_scan(storage->fs, logs.files[i].path, storage->options.unsynced_limit_bytes,
                          take_record, &reader, &report, error);
        /* The next file may start another epoch, which would hide what is missing here. */
        if (result == 0 && (report.ending == LOG_DAMAGED || report.ending == LOG_TORN))
            result = error_set(error, "in %s, %s", logs.files[i].path, report.fault);
    }
    listing_free(&logs);
    if (result == 0 && reader.last_zxid != range->through_zxid)
        result = error_set(error, "%s", reader.fault ?: "the logs end too soon");
    if (result < 0)
        buffer_free(txns);
    *base_zxid = reader.base_zxid;
    return result;
}
