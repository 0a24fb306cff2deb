#include "core/txn/write_op.h"

#include "core/acl/access.h"
#include "core/tree/digest.h"

static inline __attribute__((always_inline)) void read_fields(struct reader *r, unsigned fields,
                                                              struct write_op *op)
{
    if ((fields & FIELD_PATH) != 0)
        op->path = reader_slice(r);
    if ((fields & FIELD_DATA) != 0)
        op->data = reader_slice(r);
    if ((fields & FIELD_ACL) != 0)
        op->acl = reader_acl(r);
    if ((fields & FIELD_MODE) != 0)
        op->mode = reader_i32(r);
    if ((fields & FIELD_TTL) != 0)
        op->ttl_ms = reader_i64(r);
    if ((fields & FIELD_VERSION) != 0)
        op->version = reader_i32(r);
    if ((fields & FIELD_TIMEOUT) != 0)
        op->timeout_ms = reader_i32(r);
    /* Only the form is checked here: consensus reads the change itself. */
    if ((fields & FIELD_MEMBERSHIP) != 0) {
        for (int list = 0; list < 3; list++)
            reader_slice(r);
        reader_i64(r);
    }
}

/* A copy of the reader stays in registers, and the commonest form gets code of its own. */
void write_op_read(struct reader *r, int32_t opcode, struct write_op *op)
{
    struct reader own = *r;
    *op = (struct write_op){.type = opcode, .ttl_ms = -1};
    if (opcode_info_of(opcode)->request == (FIELD_PATH | FIELD_DATA | FIELD_VERSION))
        read_fields(&own, FIELD_PATH | FIELD_DATA | FIELD_VERSION, op);
    else
        read_fields(&own, opcode_info_of(opcode)->request, op);
    *r = own;
}

bool multi_read_header(struct reader *r, int32_t *opcode)
{
    *opcode = reader_i32(r);
    bool done = reader_bool(r);
    reader_i32(r);
    return !done && !r->failed;
}

static bool mode_is_known(int32_t mode)
{
    return mode >= CREATE_PERSISTENT && mode <= CREATE_TTL_SEQUENTIAL;
}

static bool mode_has_ttl(int32_t mode)
{
    return mode == CREATE_TTL || mode == CREATE_TTL_SEQUENTIAL;
}

static bool ttl_fits_mode(const struct write_op *op)
{
    return mode_has_ttl(op->mode) ? op->ttl_ms > 0 && op->ttl_ms <= LONGEST_TTL_MS : op->ttl_ms < 0;
}

bool multi_read_op(struct reader *r, struct write_op *op)
{
    int32_t opcode;
    if (!multi_read_header(r, &opcode))
        return false;
    write_op_read(r, opcode, op);
    r->failed |= !opcode_has(opcode, IN_MULTI) || !mode_is_known(op->mode);
    /* Inside a multi the flags may ask for a container whatever the opcode says. */
    if (op->mode == CREATE_CONTAINER && opcode != OP_CREATE_TTL)
        op->type = OP_CREATE_CONTAINER;
    return !r->failed;
}

int32_t create_check_form(const struct write_op *op, bool ttl_enabled)
{
    if (!mode_is_known(op->mode))
        return ZK_BAD_ARGUMENTS;
    if (mode_has_ttl(op->mode) && !ttl_enabled)
        return ZK_UNIMPLEMENTED;
    bool agrees = mode_has_ttl(op->mode) == (op->type == OP_CREATE_TTL) &&
                  (op->mode == CREATE_CONTAINER) == (op->type == OP_CREATE_CONTAINER);
    return agrees && ttl_fits_mode(op) ? ZK_OK : ZK_BAD_ARGUMENTS;
}

static bool acl_lacks_an_id(struct slice acl)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        if (slice_is_null(entry.id) && !slice_is(entry.scheme, "auth"))
            return true;
    }
    return false;
}

static void screen_multi(struct reader *r, struct write_screening *screening)
{
    for (struct write_op op; multi_read_op(r, &op);) {
        if (opcode_changes_parent(op.type) && slice_is_null(op.path))
            r->failed = true;
        if (!opcode_creates(op.type))
            continue;
        r->failed |= acl_lacks_an_id(op.acl);
        /* A time to live that is out of range fails its own part, on the leader. */
        if (op.type == OP_CREATE_TTL && mode_has_ttl(op.mode))
            continue;
        r->failed |= !ttl_fits_mode(&op);
        screening->creates_ephemeral |= mode_is_ephemeral(op.mode);
        if (screening->error == ZK_OK)
            screening->error = create_check_form(&op, true);
    }
}

struct write_screening write_screen(int32_t opcode, struct slice body, bool ttl_enabled,
                                    struct write_op *op)
{
    struct write_screening screening = {ZK_OK, false};
    struct reader r = reader_of(body);
    if (opcode_info_of(opcode)->request == FIELD_PARTS) {
        *op = (struct write_op){.type = opcode};
        screen_multi(&r, &screening);
    } else {
        write_op_read(&r, opcode, op);
        if (opcode_creates(opcode)) {
            screening.error = create_check_form(op, ttl_enabled);
            screening.creates_ephemeral = mode_is_ephemeral(op->mode);
        }
    }
    if (r.failed)
        screening.error = ZK_MARSHALLING_ERROR;
    screening.creates_ephemeral &= screening.error == ZK_OK;
    return screening;
}

struct write_preview write_preview(const struct write_op *op)
{
    struct write_preview unknown = {.is_known = false};
    if (!opcode_creates(op->type) && op->type != OP_SET_DATA)
        return unknown;
    if (mode_is_sequential(op->mode) || op->path.size == 1 || !path_is_valid(op->path))
        return unknown;
    return (struct write_preview){.is_known = true,
                                  .content_crc = digest_content(op->path, op->data),
                                  .path_hash = index_hash(op->path)};
}

struct slice write_stand_in(int32_t error)
{
    static const uint8_t null_path[] = {0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0};
    static const uint8_t empty_path[sizeof null_path] = {0};
    return slice_of(error == ZK_MARSHALLING_ERROR ? null_path : empty_path, sizeof null_path);
}
