#include "consensus/wire/heartbeat.h"

enum {
    /* Stands where a notification has its role. */
    HEARTBEAT_MARKER = 0x5001,
    FIXED_BYTES = 52,
    MOST_TOUCH_BYTES = TOUCH_BYTES << 12,
};

bool heartbeat_is_next(struct slice bytes)
{
    return bytes.size >= 2 * sizeof(int32_t) &&
           load_i32(bytes.data + sizeof(int32_t)) == HEARTBEAT_MARKER;
}

enum parse_result heartbeat_parse(struct slice *bytes, struct heartbeat *out)
{
    struct reader frame = reader_of(*bytes);
    int32_t length = reader_i32(&frame);
    if (length < FIXED_BYTES || length > FIXED_BYTES + MOST_TOUCH_BYTES ||
        (length - FIXED_BYTES) % TOUCH_BYTES != 0)
        return PARSE_BAD;
    struct reader r = reader_of(reader_take(&frame, (size_t)length));
    if (frame.failed)
        return PARSE_SHORT;
    reader_i32(&r);
    out->epoch = reader_i64(&r);
    out->token = (uint64_t)reader_i64(&r);
    out->sent_ms = reader_i64(&r);
    out->echo_ms = reader_i64(&r);
    out->batch = reader_i64(&r);
    out->committed_zxid = reader_i64(&r);
    out->touches = reader_rest(&r);
    *bytes = reader_rest(&frame);
    return PARSE_DONE;
}

void heartbeat_put(struct buffer *out, const struct heartbeat *h)
{
    struct reader touches = reader_of(h->touches);
    do {
        struct slice part = reader_take(&touches, LESSER(touches.left_bytes, MOST_TOUCH_BYTES));
        bool is_last = touches.left_bytes == 0;
        put_i32(out, (int32_t)(FIXED_BYTES + part.size));
        put_i32(out, HEARTBEAT_MARKER);
        put_i64(out, h->epoch);
        put_i64(out, (int64_t)h->token);
        put_i64(out, h->sent_ms);
        put_i64(out, is_last ? h->echo_ms : NO_ECHO);
        put_i64(out, is_last ? h->batch : NO_BATCH);
        put_i64(out, h->committed_zxid);
        buffer_append(out, part);
    } while (touches.left_bytes > 0);
}
