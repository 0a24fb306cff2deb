#include "io/operate/status/word_lists.h"

#include "io/operate/status/ranking.h"
#include "io/os/clock.h"

#include <inttypes.h>

/* Any bytes may be watched, and must not pass for another line. */
static void put_path(struct buffer *out, struct slice path)
{
    uint8_t *copy = buffer_extend(out, path.size);
    for (size_t i = 0; i < path.size; i++)
        copy[i] = path.data[i] < ' ' || path.data[i] == 0x7f ? '?' : path.data[i];
}

static void put_session_details(struct buffer *out, const struct connection_figures *c)
{
    const struct client_conn_statistics *s = &c->statistics;
    buffer_printf(out, ",sid=0x%" PRIx64 ",lop=%s,est=%" PRId64 ",to=%d", c->session,
                  last_operation_name(c), c->established_wall_ms, c->timeout_ms);
    if (s->last_xid >= 0)
        buffer_printf(out, ",lcxid=0x%x", s->last_xid);
    buffer_printf(out,
                  ",lzxid=0x%" PRIx64 ",lresp=%" PRId64 ",llat=%" PRId64 ",minlat=%" PRId64
                  ",avglat=%" PRId64 ",maxlat=%" PRId64,
                  s->last_zxid, s->last_reply_us / 1000, s->last_latency_us / 1000,
                  s->latency_us.least / 1000, (int64_t)mean_ms(&s->latency_us),
                  s->latency_us.most / 1000);
}

void put_connection_lines(struct word_call *call, bool brief)
{
    size_t count = 0;
    struct connection_figures *list = list_connections(call->server, &count);
    for (size_t i = 0; i < count; i++) {
        const struct connection_figures *c = &list[i];
        buffer_printf(call->out, " /%s[%d](queued=%zu,recved=%" PRId64 ",sent=%" PRId64,
                      address_text(&c->peer).text, c->reading, c->queued,
                      c->statistics.packets_received, c->statistics.packets_sent);
        if (!brief && c->session != 0)
            put_session_details(call->out, c);
        buffer_printf(call->out, ")\n");
    }
    buffer_printf(call->out, "\n");
    free(list);
}

void answer_cons(struct word_call *call)
{
    put_connection_lines(call, false);
}

void answer_wchs(struct word_call *call)
{
    struct watch_summary summary = summarize_watches(call->server);
    buffer_printf(call->out, "%zu connections watching %zu paths\nTotal watches:%zu\n",
                  summary.sessions, summary.paths, summary.watches);
}

static void put_key(struct buffer *out, const struct session_path *item, bool session)
{
    if (session)
        buffer_printf(out, "0x%" PRIx64, item->session);
    else
        put_path(out, item->path);
}

static void put_groups(struct buffer *out, const struct path_list *list, enum path_order order,
                       const char *after_heading)
{
    for (size_t i = 0; i < list->count; i++) {
        if (path_list_starts_group(list, i, order)) {
            put_key(out, &list->items[i], order == BY_SESSION);
            buffer_append(out, slice_text(after_heading));
        }
        *buffer_extend(out, 1) = '\t';
        put_key(out, &list->items[i], order != BY_SESSION);
        *buffer_extend(out, 1) = '\n';
    }
}

static void put_watches(struct word_call *call, enum path_order order)
{
    struct path_list list = list_watches(call->server, WATCH_DATA_TABLE, order);
    put_groups(call->out, &list, order, "\n");
    buffer_printf(call->out, "\n");
    path_list_free(&list);
}

void answer_wchc(struct word_call *call)
{
    put_watches(call, BY_SESSION);
}

void answer_wchp(struct word_call *call)
{
    put_watches(call, BY_PATH);
}

/* Paddock's own: wchp shows no child watches, and those make the herds. */
void answer_wtop(struct word_call *call)
{
    struct path_list list = list_watches(call->server, WATCH_ANY, BY_PATH);
    struct ranking top = {.most = MOST_RANKED};
    rank_watched_paths(&list, &top);
    for (size_t i = 0; i < top.count; i++) {
        buffer_printf(call->out, "%" PRId64 "\t", top.places[i].score);
        put_path(call->out, top.places[i].path);
        buffer_printf(call->out, "\n");
    }
    buffer_printf(call->out, "\n");
    path_list_free(&list);
}

static void put_expiry_heading(struct buffer *out, size_t count, int64_t monotonic_ms)
{
    time_t when = (monotonic_ms - clock_now_ms() + clock_wall_ms()) / 1000;
    struct tm parts;
    char date[64] = "";
    if (gmtime_r(&when, &parts) != NULL)
        (void)strftime(date, sizeof date, "%a %b %d %H:%M:%S UTC %Y", &parts);
    buffer_printf(out, "%zu expire at %s:\n", count, date);
}

static void put_expiries(struct word_call *call)
{
    size_t count = 0, sets = 0;
    struct session_entry *list = list_expiries(call->server, &count);
    for (size_t i = 0; i < count; i++)
        sets += i == 0 || list[i].expires_ms != list[i - 1].expires_ms;
    buffer_printf(call->out, "Session Sets (%zu)/(%zu):\n", sets, count);
    for (size_t i = 0, end = 0; i < count; i++) {
        if (i == end) {
            while (end < count && list[end].expires_ms == list[i].expires_ms)
                end++;
            put_expiry_heading(call->out, end - i, list[i].expires_ms);
        }
        buffer_printf(call->out, "\t0x%" PRIx64 "\n", list[i].id);
    }
    free(list);
}

static void put_global_sessions(struct word_call *call)
{
    size_t count = 0;
    struct session_entry *list = list_sessions(call->server, &count);
    buffer_printf(call->out, "Global Sessions(%zu):\n", count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(call->out, "0x%" PRIx64 "\t%dms\n", list[i].id, list[i].timeout_ms);
    free(list);
}

/* Connections are not kept in sets by deadline here, so they are listed as one. */
static void put_connection_dump(struct word_call *call)
{
    size_t count = 0;
    struct connection_figures *list = list_connections(call->server, &count);
    buffer_printf(call->out, "Connections dump:\nConnections Sets (1)/(%zu):\n", count);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(call->out, "\tip: /%s sessionId: 0x%" PRIx64 "\n",
                      address_text(&list[i].peer).text, list[i].session);
    }
    free(list);
}

void answer_dump(struct word_call *call)
{
    buffer_printf(call->out, "SessionTracker dump:\n");
    if (call->stats->consensus.role == PEER_LEADING)
        put_expiries(call);
    else
        put_global_sessions(call);
    struct path_list list = list_ephemerals(call->server);
    buffer_printf(call->out, "ephemeral nodes dump:\nSessions with Ephemerals (%zu):\n",
                  path_list_count_groups(&list, BY_SESSION));
    put_groups(call->out, &list, BY_SESSION, ":\n");
    path_list_free(&list);
    put_connection_dump(call);
}

void answer_hash(struct word_call *call)
{
    size_t count = 0;
    struct digest_mark *list = list_digests(call->server, &count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(call->out, "%" PRIx64 ": %" PRId64 "\n", list[i].zxid, list[i].digest);
    free(list);
}
