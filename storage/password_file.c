#include "storage/password_file.h"

#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/wire/reader.h"
#include "core/wire/writer.h"
#include "storage/folder.h"

#include <errno.h>

/* The file is: i32 magic, i32 format, the policy with its length, and the CRC-32 of the policy. */
enum {
    PASSWORD_FILE_MAGIC = 0x50445350, /* "PDSP" */
    PASSWORD_FILE_FORMAT = 1,
    MOST_FILE_BYTES = 16 << 20,
};

static struct path file_path(const struct storage *storage)
{
    return path_in(storage->snapshot_dir, "paddock-sessions");
}

static bool decode(struct slice bytes, struct password_policy *policy)
{
    struct reader r = reader_of(bytes);
    if (reader_i32(&r) != PASSWORD_FILE_MAGIC || reader_i32(&r) != PASSWORD_FILE_FORMAT)
        return false;
    struct slice body = reader_slice(&r);
    uint32_t checksum = (uint32_t)reader_i32(&r);
    return !r.failed && checksum == checksum_crc32(CRC32_START, body) &&
           password_policy_read(body, policy);
}

int password_file_load(struct storage *storage, struct password_policy *policy, struct error *error)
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
    if (result == 0 && !decode(buffer_slice(&bytes), policy))
        log_warn("%s is damaged, and will be replaced. %s", path.text,
                 storage->options.ensemble
                     ? "The other members have the secret for session passwords"
                     : "Sessions that were given a secret password cannot be resumed");
    buffer_free(&bytes);
    return result;
}

int password_file_store(struct storage *storage, const struct password_policy *policy,
                        struct error *error)
{
    struct buffer bytes = {0};
    put_i32(&bytes, PASSWORD_FILE_MAGIC);
    put_i32(&bytes, PASSWORD_FILE_FORMAT);
    size_t length_at = put_placeholder(&bytes), body_at = bytes.size;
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
