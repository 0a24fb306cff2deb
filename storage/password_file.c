#include "storage/password_file.h"

#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"
#include "storage/folder.h"

#include <errno.h>

/* The file is: i32 magic, i32 format, a body with its length, and the CRC-32 of the body. That
 * is the i64 zxid of a clean stop or NOT_STOPPED, and the policy. */
enum {
    PASSWORD_FILE_MAGIC = 0x50445350, /* "PDSP" */
    PASSWORD_FILE_FORMAT = 1,
    NOT_STOPPED = -1,
    MOST_FILE_BYTES = 16 << 20,
};

static struct path file_path(const struct storage *storage)
{
    return path_in(storage->snapshot_dir, "paddock-sessions");
}

static bool decode(struct slice bytes, struct password_policy *policy, int64_t *stopped_zxid)
{
    struct reader r = reader_of(bytes);
    int32_t magic = reader_i32(&r);
    if (magic != PASSWORD_FILE_MAGIC || reader_i32(&r) != PASSWORD_FILE_FORMAT)
        return false;
    struct slice body = reader_slice(&r);
    uint32_t checksum = (uint32_t)reader_i32(&r);
    if (r.failed || checksum != checksum_crc32(CRC32_START, body) || body.size < sizeof(int64_t) ||
        !password_policy_read(slice_from(body, sizeof(int64_t)), policy))
        return false;
    *stopped_zxid = load_i64(body.data);
    return true;
}

static int load(struct storage *storage, struct password_policy *policy, int64_t *stopped_zxid,
                struct error *error)
{
    struct path path = file_path(storage);
    struct fs_status status;
    int found = storage->fs->status(storage->fs, path.text, &status);
    if (found == -ENOENT)
        return 0;
    if (check_call(found, "read", path.text, error) < 0)
        return -1;

    struct buffer bytes = {0};
    int result = file_read(storage->fs, path.text, 0,
                           (size_t)LESSER(status.bytes, (int64_t)MOST_FILE_BYTES), &bytes, error);
    if (result == 0 && !decode(buffer_slice(&bytes), policy, stopped_zxid))
        log_warn("%s is damaged, and will be replaced. %s", path.text,
                 storage->options.ensemble
                     ? "The other members have the secret for session passwords"
                     : "Sessions that were given a secret password cannot be resumed");
    buffer_free(&bytes);
    return result;
}

int password_file_recover(struct storage *storage, struct password_history history,
                          struct password_policy *policy, struct error *error)
{
    int64_t stopped_zxid = NOT_STOPPED;
    if (load(storage, policy, &stopped_zxid, error) < 0)
        return -1;
    int64_t stored_version = policy->version;
    if (!storage->options.ensemble)
        history.accepted_epoch = history.current_epoch = zxid_epoch(stored_version);
    history.other_server_ran |= stopped_zxid != NOT_STOPPED && history.last_zxid > stopped_zxid;
    password_policy_recover(policy, history);
    /* The next start might no longer see what this one has. */
    bool differs = policy->version != stored_version || stopped_zxid != NOT_STOPPED;
    if (stored_version != 0 && differs && !history.is_marked)
        return password_file_store(storage, policy, error);
    return 0;
}

static int store(struct storage *storage, const struct password_policy *policy,
                 int64_t stopped_zxid, struct error *error)
{
    struct buffer bytes = {0};
    put_i32(&bytes, PASSWORD_FILE_MAGIC);
    put_i32(&bytes, PASSWORD_FILE_FORMAT);
    size_t length_at = put_placeholder(&bytes), body_at = bytes.size;
    put_i64(&bytes, stopped_zxid);
    password_policy_put(&bytes, policy);
    put_length_at(&bytes, length_at);
    put_i32(&bytes,
            (int32_t)checksum_crc32(CRC32_START, slice_from(buffer_slice(&bytes), body_at)));

    struct path draft = path_in(storage->snapshot_dir, DRAFT_PREFIX "sessions");
    int result = file_write_private(storage->fs, draft.text, buffer_slice(&bytes), error);
    buffer_free(&bytes);
    if (result < 0)
        return -1;
    return file_rename(storage->fs, storage->snapshot_dir, draft.text, file_path(storage).text,
                       error);
}

int password_file_store(struct storage *storage, const struct password_policy *policy,
                        struct error *error)
{
    return store(storage, policy, NOT_STOPPED, error);
}

int password_file_note_stop(struct storage *storage, const struct password_policy *policy,
                            int64_t last_zxid, struct error *error)
{
    return store(storage, policy, GREATER(last_zxid, 0), error);
}
