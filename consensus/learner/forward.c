/* forward.c: passes our clients' requests to the leader, and knows their answers when they come.
 * The leader answers in order, so only the oldest submission is ever looked at. */
#include "consensus/learner/following.h"

enum {
    CXID_COUNTER_BITS = 22,
    CXID_MEMBER_SHIFT = 23,
    /* A ZooKeeper reads no packet longer than jute.maxbuffer allows. */
    TOUCH_BYTES_PER_PING = 12 << 12,
};

/* Clients restart their xids and sessions move, so a client's xid could match a transaction that
 * another connection asked for. Ours are negative, unlike any client's, and hold our id. The bit
 * between that and the counter stays clear, which keeps them off the reserved xids. */
static int32_t take_cxid(struct consensus *c)
{
    uint32_t counter = c->following->next_cxid++ & ((1U << CXID_COUNTER_BITS) - 1);
    return (int32_t)(1U << 31 | (uint32_t)(uint8_t)c->id << CXID_MEMBER_SHIFT | counter);
}

static void forward_transfer(struct consensus *c, struct submission *own)
{
    struct following *f = c->following;
    if (!f->paddock) {
        c->host.answer(c->host.context, own, ZK_UNIMPLEMENTED);
        return;
    }
    list_append(&f->transfers, &own->link);
    size_t begun = packet_begin(&f->link->out, PACKET_TRANSFER, -1);
    put_i64(&f->link->out, own->target_member);
    packet_end(&f->link->out, begun, SLICE_NULL);
}

void forward_submit(struct consensus *c, struct submission *own)
{
    if (own->kind == SUBMIT_TRANSFER_LEADER) {
        forward_transfer(c, own);
        return;
    }
    struct buffer *out = &c->following->link->out;
    own_add(c, own);
    own->forwarded_cxid = take_cxid(c);
    if (own->kind == SUBMIT_WRITE) {
        request_put(out, &own->request, own->forwarded_cxid);
        return;
    }

    /* The verdict comes at once. The sync behind it waits for the session's earlier writes. */
    if (own->kind == SUBMIT_RESUME)
        revalidate_put(out, (struct session_touch){own->request.session, own->timeout_ms});
    sync_put(out, own->request.session, own->forwarded_cxid);
    if (c->master != NULL)
        master_note_own(c, own);
}

struct submission *forward_match(const struct consensus *c, struct slice txn)
{
    struct submission *own = own_oldest(c);
    struct txn_header header;
    if (own == NULL || own->kind != SUBMIT_WRITE || !txn_decode_header(txn, &header))
        return NULL;
    return header.session == own->request.session && header.cxid == own->forwarded_cxid ? own
                                                                                        : NULL;
}

bool forward_take_sync(struct consensus *c)
{
    if (c->following->fencing) {
        lease_pass_fence(c);
        return true;
    }
    struct fifo *verdicts = &c->following->verdicts;
    const struct submission *own = own_oldest(c);
    if (own == NULL || own->kind == SUBMIT_WRITE)
        return false;
    int32_t error = ZK_OK;
    if (own->kind == SUBMIT_RESUME) {
        if (fifo_size(verdicts) == 0)
            return false;
        error = fifo_front(verdicts).data[0] ? ZK_OK : ZK_SESSION_EXPIRED;
        fifo_take(verdicts, 1);
    }
    c->host.answer(c->host.context, own_take_oldest(c), error);
    return true;
}

bool forward_take_verdict(struct consensus *c, struct slice data)
{
    struct reader r = reader_of(data);
    reader_i64(&r);
    put_bool(&c->following->verdicts.bytes, reader_bool(&r));
    return !r.failed && fifo_size(&c->following->verdicts) <= c->own.count;
}

bool forward_answer_transfer(struct consensus *c, int32_t error)
{
    struct list *oldest = list_take_first(&c->following->transfers);
    if (oldest != NULL)
        c->host.answer(c->host.context, CONTAINER_OF(oldest, struct submission, link), error);
    return oldest != NULL;
}

bool forward_take_transfer(struct consensus *c, struct slice data)
{
    struct reader r = reader_of(data);
    int32_t error = reader_i32(&r);
    return !r.failed && forward_answer_transfer(c, error);
}

void forward_answer_ping(struct consensus *c, int64_t zxid)
{
    struct following *f = c->following;
    struct reader touches =
        reader_of(has_heartbeats(f) ? slice_text("") : touches_send(&c->touches));
    /* A Paddock counts the answers to its pings, so it gets one for each. */
    size_t most_bytes = f->paddock ? SIZE_MAX : TOUCH_BYTES_PER_PING;
    do
        packet_put(&f->link->out, PACKET_PING, zxid,
                   reader_take(&touches, LESSER(touches.left_bytes, most_bytes)));
    while (touches.left_bytes > 0);
    if (!has_heartbeats(f))
        touches_free(&c->touches);
    f->touches_sent_ms = c->now_ms;
}

void forward_overdue_touches(struct consensus *c)
{
    const struct following *f = c->following;
    if (!f->paddock && c->touches.unsent != NULL &&
        is_due(c, f->touches_sent_ms + c->settings->tick_ms))
        forward_answer_ping(c, journal_last_zxid(&c->journal));
}
