#include "consensus/wire/notification.h"

#include "core/membership/parse.h"
#include "core/wire/protocol.h"

enum {
    HANDSHAKE_ONE_ADDRESS = -65536,
    HANDSHAKE_MANY_ADDRESSES = -65535,
    MOST_ADDRESS_BYTES = 2048,
    SHORTEST_NOTIFICATION_BYTES = 28,
    MOST_NOTIFICATION_BYTES = 512 << 10,
    NOTIFICATION_VERSION = 2,
    LAST_ROLE = 3,
};

/* A member's own line says where it is, so an address that makes no sense is only left out. So is a
 * wildcard, at which we would reach ourselves. */
static void parse_address(struct slice text, struct member *out)
{
    const uint8_t *colon = memrchr(text.data, ':', text.size);
    if (colon == NULL)
        return;

    int32_t port = 0;
    for (const uint8_t *digit = colon + 1; digit < text.data + text.size; digit++) {
        if (*digit < '0' || *digit > '9' || port > UINT16_MAX)
            return;
        port = port * 10 + (*digit - '0');
    }
    struct member_address address = {.quorum_port = PORT_NONE, .election_port = port};
    struct slice host = slice_of(text.data, (size_t)(colon - text.data));
    if (port > 0 && port <= UINT16_MAX && host.size > 0 && host_normalize(host, address.host) &&
        !host_is_wildcard(address.host))
        member_add_address(out, &address);
}

enum parse_result handshake_parse(struct slice *bytes, struct member *out)
{
    struct reader r = reader_of(*bytes);
    *out = (struct member){.id = reader_i64(&r)};
    if (out->id < 0) {
        if (out->id != HANDSHAKE_ONE_ADDRESS && out->id != HANDSHAKE_MANY_ADDRESSES)
            return PARSE_BAD;
        out->id = reader_i64(&r);
        int32_t length = reader_i32(&r);
        if (!r.failed && (length <= 0 || length > MOST_ADDRESS_BYTES))
            return PARSE_BAD;
        struct slice text = reader_take(&r, (size_t)length);
        for (struct slice address; !r.failed && text_next_part(&text, '|', &address);)
            parse_address(address, out);
    }
    if (r.failed)
        return PARSE_SHORT;
    *bytes = reader_rest(&r);
    return PARSE_DONE;
}

void handshake_put(struct buffer *out, const struct member *self, bool multi_address_enabled)
{
    bool many = multi_address_enabled || self->address_count > 1;
    put_i64(out, many ? HANDSHAKE_MANY_ADDRESSES : HANDSHAKE_ONE_ADDRESS);
    put_i64(out, self->id);
    size_t length = put_placeholder(out), start = out->size;
    for (size_t i = 0; i < self->address_count; i++) {
        const struct member_address *address = &self->addresses[i];
        size_t before = out->size;
        buffer_printf(out, strchr(address->host, ':') != NULL ? "%s[%s]:%d" : "%s%s:%d",
                      i > 0 ? "|" : "", address->host, address->election_port);
        if (out->size - start > MOST_ADDRESS_BYTES)
            out->size = before;
    }
    /* A member that has never been in its membership has no address, but the field needs text. */
    if (self->address_count == 0)
        buffer_printf(out, "0.0.0.0:0");
    put_length_at(out, length);
}

enum parse_result notification_parse(struct slice *bytes, struct notification *out)
{
    struct reader frame = reader_of(*bytes);
    int32_t length = reader_i32(&frame);
    if (!frame.failed && (length < SHORTEST_NOTIFICATION_BYTES || length > MOST_NOTIFICATION_BYTES))
        return PARSE_BAD;
    struct reader r = reader_of(reader_take(&frame, (size_t)length));
    if (frame.failed)
        return PARSE_SHORT;

    *out = (struct notification){.role = reader_i32(&r)};
    out->vote.leader = reader_i64(&r);
    out->vote.zxid = reader_i64(&r);
    out->round = reader_i64(&r);
    out->vote.epoch = r.left_bytes > 0 ? reader_i64(&r) : zxid_epoch(out->vote.zxid);
    if (r.left_bytes > 0 && reader_i32(&r) >= NOTIFICATION_VERSION)
        out->membership = reader_slice(&r);
    /* A round must leave room to count on from. */
    if (r.failed || out->role < 0 || out->role > LAST_ROLE || out->round > INT64_MAX / 2)
        return PARSE_BAD;
    out->extension = extension_read(&r);
    if (out->extension > 0)
        out->proposed_membership = reader_slice(&r);
    out->has_mark = out->extension >= EXTENSION_MARKS && r.left_bytes > 0;
    if (out->has_mark)
        out->mark = mark_read(&r);
    *bytes = reader_rest(&frame);
    return PARSE_DONE;
}

void notification_put(struct buffer *out, const struct notification *n)
{
    size_t length = put_placeholder(out);
    put_i32(out, n->role);
    put_i64(out, n->vote.leader);
    put_i64(out, n->vote.zxid);
    put_i64(out, n->round);
    put_i64(out, n->vote.epoch);
    put_i32(out, NOTIFICATION_VERSION);
    put_slice(out, n->membership);
    bool puts_mark = !slice_is_null(n->proposed_membership) || n->has_mark;
    if (puts_mark || n->extension > 0) {
        extension_put(out);
        put_slice(out, n->proposed_membership);
    }
    if (puts_mark)
        mark_put(out, n->mark);
    put_length_at(out, length);
}
