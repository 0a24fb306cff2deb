#include "consensus/wire/packet.h"

enum image_part {
    PART_SESSION_COUNT,
    PART_SESSIONS,
    PART_ACL_COUNT,
    PART_ACLS,
    PART_NODES,
    PART_END,
};

enum {
    STORED_SESSION_BYTES = 12,
    STORED_NODE_TAIL_BYTES = 8 + 60, /* the ACL key and the stat */
    MOST_LIST_ENTRIES = 1 << 18,
};

/* Tells bytes that have not arrived from lengths that can never be right. */
struct item_reader {
    struct reader r;
    size_t budget_bytes;
    bool bad;
};

static struct slice take_field(struct item_reader *in)
{
    int32_t length = reader_i32(&in->r);
    if (length == -1 || in->r.failed)
        return SLICE_NULL;
    if (length < 0 || (size_t)length > in->budget_bytes) {
        in->bad = in->r.failed = true;
        return SLICE_NULL;
    }
    in->budget_bytes -= (size_t)length;
    return reader_take(&in->r, (size_t)length);
}

/* A count, then entries of `fixed_bytes` and two strings. Returns the count. */
static int32_t take_list(struct item_reader *in, size_t fixed_bytes)
{
    int32_t count = reader_i32(&in->r);
    if (count < -1 || count > MOST_LIST_ENTRIES)
        in->bad = in->r.failed = true;
    for (int32_t i = 0; i < count && !in->r.failed; i++) {
        reader_take(&in->r, fixed_bytes);
        take_field(in);
        take_field(in);
    }
    return count;
}

static enum parse_result finish_item(const struct item_reader *in, struct slice *bytes)
{
    if (in->bad)
        return PARSE_BAD;
    if (in->r.failed)
        return PARSE_SHORT;
    *bytes = reader_rest(&in->r);
    return PARSE_DONE;
}

enum parse_result packet_parse(struct slice *bytes, size_t most_bytes, struct packet *out)
{
    struct item_reader in = {.r = reader_of(*bytes), .budget_bytes = most_bytes};
    out->type = reader_i32(&in.r);
    if (!in.r.failed && (out->type <= 0 || out->type > UINT16_MAX))
        return PARSE_BAD;
    out->zxid = reader_i64(&in.r);
    out->data = take_field(&in);
    const uint8_t *list = in.r.next;
    out->identities = take_list(&in, 0) < 0 ? SLICE_NULL : reader_since(&in.r, list);
    return finish_item(&in, bytes);
}

enum parse_result signature_parse(struct slice *bytes)
{
    struct item_reader in = {.r = reader_of(*bytes), .budget_bytes = sizeof SNAP_SIGNATURE};
    struct slice signature = take_field(&in);
    if (!in.r.failed && !slice_is(signature, SNAP_SIGNATURE))
        return PARSE_BAD;
    return finish_item(&in, bytes);
}

size_t packet_begin(struct buffer *out, enum packet_type type, int64_t zxid)
{
    put_i32(out, type);
    put_i64(out, zxid);
    return put_placeholder(out);
}

void packet_end(struct buffer *out, size_t begun, struct slice identities)
{
    put_length_at(out, begun);
    if (identities.size > 0)
        buffer_append(out, identities);
    else
        put_i32(out, slice_is_null(identities) ? -1 : 0);
}

void extension_put(struct buffer *out)
{
    put_i32(out, EXTENSION_MAGIC);
    put_i32(out, EXTENSION_VERSION);
}

int32_t extension_read(struct reader *r)
{
    if (reader_i32(r) != EXTENSION_MAGIC)
        return 0;
    int32_t version = reader_i32(r);
    return GREATER(version, 0);
}

void mark_put(struct buffer *out, struct mark mark)
{
    put_i32(out, (int32_t)mark.kind);
    put_i64(out, mark.held_zxid);
}

struct mark mark_read(struct reader *r)
{
    int32_t kind = reader_i32(r);
    int64_t held_zxid = reader_i64(r);
    bool known = !r->failed && (kind == MARK_NONE || kind == MARK_BLANK);
    return (struct mark){known ? (enum mark_kind)kind : MARK_DAMAGED, held_zxid};
}

/* Returns the scanner as it stands after the next item. */
static struct image_scanner scan_item(struct image_scanner s, struct item_reader *in)
{
    switch (s.part) {
    case PART_SESSION_COUNT:
    case PART_ACL_COUNT:
        s.items_left = reader_i32(&in->r);
        in->bad = s.items_left < 0;
        s.part += s.items_left > 0 ? 1 : 2;
        return s;
    case PART_SESSIONS:
        reader_take(&in->r, STORED_SESSION_BYTES);
        break;
    case PART_ACLS:
        reader_i64(&in->r);
        take_list(in, sizeof(int32_t));
        break;
    default:
        if (slice_is(take_field(in), "/")) {
            s.part = PART_END;
            return s;
        }
        take_field(in);
        reader_take(&in->r, STORED_NODE_TAIL_BYTES);
        return s;
    }
    if (--s.items_left == 0)
        s.part++;
    return s;
}

enum parse_result image_scan(struct image_scanner *scanner, struct slice *bytes, size_t most_bytes)
{
    while (scanner->part != PART_END) {
        struct item_reader in = {.r = reader_of(*bytes), .budget_bytes = most_bytes};
        struct image_scanner after = scan_item(*scanner, &in);
        enum parse_result result = finish_item(&in, bytes);
        if (result != PARSE_DONE)
            return result;
        *scanner = after;
    }
    return PARSE_DONE;
}
