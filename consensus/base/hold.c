/* hold.c: keeps our clients and their submissions while we have no leader.
 *
 * What we had sent to the last leader is, for the next, either in its history or gone for good. The
 * part that is in the history is a prefix, and is answered as catch-up applies it. The rest is
 * submitted again behind a fence, when nothing of ours can still be open. */
#include "consensus/base/state.h"

static struct submission *submission_of(struct list *link)
{
    return CONTAINER_OF(link, struct submission, link);
}

static struct submission *first_write_from(const struct consensus *c, struct list *link)
{
    for (; link != &c->own.list; link = link->next) {
        if (submission_of(link)->kind == SUBMIT_WRITE)
            return submission_of(link);
    }
    return NULL;
}

void hold_begin(struct consensus *c)
{
    /* A resume needs a leader's verdict, and is alone on its connection, so it can go last. */
    struct list resumes;
    list_init(&resumes);
    LIST_EACH (each, &c->own.list) {
        if (submission_of(each)->kind == SUBMIT_RESUME) {
            list_remove(each);
            list_append(&resumes, each);
        }
    }
    list_append_all(&c->own.list, &resumes);
    c->hold = (struct hold){
        .active = true,
        .began_ms = c->now_ms,
        .next_write = first_write_from(c, c->own.list.next),
    };
    replica_lease(c, 0);
}

void hold_abandon(struct consensus *c, const char *why)
{
    if (c->hold.active && why != NULL)
        log_info("Closing the client connections: %s", why);
    c->hold = (struct hold){0};
    touches_free(&c->touches);
    replica_serve(c, SERVING_NOTHING);
    while (c->own.count > 0)
        c->host.answer(c->host.context, own_take_oldest(c), ZK_CONNECTION_LOSS);
}

/* By then each connection has been closed, at a third of its own session's timeout. */
void hold_advance(struct consensus *c)
{
    if (c->hold.active && is_due(c, c->hold.began_ms + c->settings->session.max_timeout_ms / 3))
        hold_abandon(c, "no leader was found in time");
}

/* A client's xid may repeat, so a write that we proposed ourselves is known by its zxid. */
static bool came_from(const struct submission *own, const struct journal_entry *entry)
{
    if (own->zxid != 0)
        return own->zxid == entry->zxid;
    struct txn_header header;
    return own->forwarded_cxid != 0 && txn_decode_header(journal_txn(entry), &header) &&
           header.session == own->request.session && header.cxid == own->forwarded_cxid;
}

struct submission *hold_match(struct consensus *c, const struct journal_entry *entry)
{
    struct submission *own = c->hold.next_write;
    if (own == NULL || !came_from(own, entry))
        return NULL;
    /* Those are syncs. A write that came after them is committed, so they have seen enough. */
    while (own_oldest(c) != own)
        c->host.answer(c->host.context, own_take_oldest(c), ZK_OK);
    c->hold.next_write = first_write_from(c, own->link.next);
    return own;
}

void hold_release(struct consensus *c, void (*submit)(struct consensus *c, struct submission *own))
{
    c->counters.holds += c->hold.active;
    c->hold = (struct hold){0};
    struct list again;
    list_init(&again);
    while (c->own.count > 0)
        list_append(&again, &own_take_oldest(c)->link);
    for (struct list *link; (link = list_take_first(&again)) != NULL;) {
        struct submission *own = submission_of(link);
        /* It could otherwise follow the writes of its session's next connection. */
        if (c->host.is_superseded(c->host.context, own))
            c->host.answer(c->host.context, own, ZK_CONNECTION_LOSS);
        else
            submit(c, own);
    }
}
