#include "consensus/base/touches.h"

#include "core/wire/writer.h"

struct batch {
    int64_t number;
    size_t bytes;
};

void touches_free(struct touches *t)
{
    session_tracker_destroy(t->unsent);
    fifo_free(&t->sent);
    fifo_free(&t->batches);
    *t = (struct touches){.last_batch = t->last_batch};
}

void touches_add(struct touches *t, struct session_touch touch)
{
    if (touch.timeout_ms < 0)
        return;
    if (t->unsent == NULL)
        t->unsent = session_tracker_create(INT32_MAX);
    session_tracker_add(t->unsent, touch.session, touch.timeout_ms, SESSION_UNOWNED, 0);
}

static void put_touch(void *out, int64_t id, int32_t timeout_ms, int64_t deadline_ms)
{
    (void)deadline_ms;
    put_i64(out, id);
    put_i32(out, timeout_ms);
}

struct slice touches_send(struct touches *t)
{
    if (t->unsent == NULL)
        return slice_text("");
    size_t before = fifo_size(&t->sent);
    session_tracker_each(t->unsent, put_touch, &t->sent.bytes);
    session_tracker_destroy(t->unsent);
    t->unsent = NULL;
    struct batch batch = {++t->last_batch, fifo_size(&t->sent) - before};
    buffer_append(&t->batches.bytes, slice_of(&batch, sizeof batch));
    return slice_from(fifo_front(&t->sent), before);
}

void touches_confirm(struct touches *t, int64_t batch)
{
    while (fifo_size(&t->batches) > 0) {
        struct batch oldest;
        memcpy(&oldest, fifo_front(&t->batches).data, sizeof oldest);
        if (oldest.number > batch)
            return;
        fifo_take(&t->sent, oldest.bytes);
        fifo_take(&t->batches, sizeof oldest);
    }
}

void touches_rewind(struct touches *t)
{
    for (struct reader r = reader_of(fifo_front(&t->sent)); r.left_bytes > 0;)
        touches_add(t, touch_read(&r));
    touches_confirm(t, t->last_batch);
}

struct session_touch touch_read(struct reader *r)
{
    struct session_touch touch = {.session = reader_i64(r)};
    touch.timeout_ms = reader_i32(r);
    return touch;
}
