#include "io/operate/status/sessions.h"

#include "core/acl/access.h"
#include "core/settings/settings.h"
#include "io/operate/status/reading.h"
#include "io/os/clock.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* A connection may have 64 KiB of them, and a reactor copies a thousand in one slice. */
    MOST_IDENTITIES_BYTES = 2048
};

struct session_search {
    const struct session_query *query;
    struct session_list list;
};

/* Each row is an allocation of its own, since growing one array would copy it all on a reactor. */
static struct session_row *add_row(struct session_list *list, int64_t id, struct slice identities)
{
    identities.size = LESSER(identities.size, (size_t)MOST_IDENTITIES_BYTES);
    struct session_row *row = must_alloc(sizeof *row + identities.size);
    *row = (struct session_row){.next = list->first, .id = id, .identities_bytes = identities.size};
    slice_copy(row->identities, identities);
    list->first = row;
    list->total++;
    return row;
}

static bool wants(const struct session_query *query, int64_t session)
{
    return session != 0 && (query->session == 0 || query->session == session);
}

static void copy_connection(void *context, const struct connection_figures *figures)
{
    struct session_search *search = context;
    if (!wants(search->query, figures->session))
        return;
    struct session_row *row = add_row(&search->list, figures->session, figures->identities);
    row->is_connected = true;
    row->peer = figures->peer;
    row->timeout_ms = figures->timeout_ms;
    row->established_wall_ms = figures->established_wall_ms;
    row->requests = figures->statistics.packets_received;
    row->queued = (int64_t)figures->queued;
    row->rates = figures->rates;
    row->watches = figures->watches;
}

static int64_t watch_total(const struct watcher_counts *watches)
{
    return (int64_t)watches->data + watches->children + watches->persistent + watches->recursive;
}

static struct session_key key_of(const struct session_row *row)
{
    return (struct session_key){
        .id = row->id,
        .address = row->address.text,
        .figures = {[ORDER_REQUESTS] = row->rates.requests_per_s,
                    [ORDER_BYTES] = row->rates.received_bytes_per_s + row->rates.sent_bytes_per_s,
                    [ORDER_WATCHES] = (double)watch_total(&row->watches),
                    [ORDER_EPHEMERALS] = (double)row->ephemerals}};
}

static int compare_rows(const void *left, const void *right, void *order)
{
    return session_key_compare(key_of(*(struct session_row *const *)left),
                               key_of(*(struct session_row *const *)right),
                               *(enum session_order *)order);
}

void session_list_sort(struct session_list *list, enum session_order order)
{
    qsort_r((void *)list->rows, list->count, sizeof(void *), compare_rows, &order);
}

static int compare_id_with_row(const void *id, const void *row)
{
    uint64_t a = (uint64_t)(*(const int64_t *)id),
             b = (uint64_t)(*(struct session_row *const *)row)->id;
    return (a > b) - (a < b);
}

const struct session_row *session_list_find(const struct session_list *list, int64_t id)
{
    struct session_row *const *found = (struct session_row *const *)bsearch(
        &id, (const void *)list->rows, list->count, sizeof(void *), compare_id_with_row);
    return found != NULL ? *found : NULL;
}

/* By id, and without those that were seen twice. */
static void index_rows(struct session_list *list)
{
    list->rows =
        (struct session_row **)must_realloc((void *)list->rows, (list->total + 1) * sizeof(void *));
    list->count = 0;
    for (struct session_row *row = list->first; row != NULL; row = row->next)
        list->rows[list->count++] = row;
    session_list_sort(list, ORDER_ID);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (kept == 0 || list->rows[kept - 1]->id != list->rows[i]->id)
            list->rows[kept++] = list->rows[i];
    }
    list->count = kept;
}

static void add_others(struct session_search *search, struct reading *at)
{
    for (const struct node *session = view_first_session(at->tree, at->view); session != NULL;
         session = view_next_sibling(session, at->view)) {
        int64_t id = session_id(session);
        if (wants(search->query, id) && session_list_find(&search->list, id) == NULL)
            add_row(&search->list, id, slice_text(""))->timeout_ms =
                session_timeout_ms(session, at->view);
        reading_step(at);
    }
    index_rows(&search->list);
}

static int64_t count_ephemerals(struct reading *at, int64_t id)
{
    const struct node *session = view_find_session(at->tree, at->view, id);
    int64_t count = 0;
    for (const struct node *owned = session != NULL ? view_first_owned(session, at->view) : NULL;
         owned != NULL; owned = view_next_owned(owned, at->view)) {
        count++;
        reading_step(at);
    }
    reading_step(at);
    return count;
}

json_t *session_identities_json(const struct session_row *row)
{
    json_t *list = json_array();
    struct reader r = reader_of(slice_of(row->identities, row->identities_bytes));
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct identity identity = reader_identity(&r);
        struct slice id = identity_shown_id(identity);
        if (r.failed)
            json_array_append_new(list, json_string("..."));
        else if (!slice_is(identity.scheme, "ip"))
            json_array_append_new(list, json_format("%.*s%s%.*s", SLICE_ARGS(identity.scheme),
                                                    id.size > 0 ? ":" : "", SLICE_ARGS(id)));
    }
    return list;
}

static bool has_identity(const struct session_row *row, const char *part)
{
    json_t *identities = session_identities_json(row);
    bool found = false;
    for (size_t i = 0; i < json_array_size(identities) && !found; i++)
        found = strstr(json_string_value(json_array_get(identities, i)), part) != NULL;
    json_decref(identities);
    return found;
}

static bool is_from(const struct session_row *row, const char *address)
{
    union address host;
    if (!address_parse(address, 0, &host))
        return strcmp(row->address.text, address) == 0;
    host = address_unmapped(&host);
    return row->is_connected && address_same_host(&host, &row->peer);
}

static void filter_rows(struct session_list *list, const struct session_query *query)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct session_row *row = list->rows[i];
        if (row->is_connected)
            row->address = address_text(&row->peer);
        if ((query->address == NULL || is_from(row, query->address)) &&
            (query->identity == NULL || has_identity(row, query->identity)))
            list->rows[kept++] = row;
    }
    list->count = list->total = kept;
}

struct session_list session_list_take(const struct server_parts *server,
                                      const struct session_query *query)
{
    struct session_search search = {.query = query};
    struct session_list *list = &search.list;
    reactor_group_each_connection(server->reactor_group, copy_connection, &search);
    index_rows(list);

    struct reading at;
    bool has_tree = reading_begin(&at, server);
    if (has_tree && query->with_others)
        add_others(&search, &at);
    filter_rows(list, query);
    for (size_t i = 0; has_tree && i < list->count; i++)
        list->rows[i]->ephemerals = count_ephemerals(&at, list->rows[i]->id);
    if (has_tree)
        reading_end(&at);

    session_list_sort(list, query->order);
    if (query->limit > 0)
        list->count = LESSER(list->count, query->limit);
    return *list;
}

void session_list_free(struct session_list *list)
{
    while (list->first != NULL) {
        struct session_row *row = list->first;
        list->first = row->next;
        free(row);
    }
    free((void *)list->rows);
}

json_t *session_id_json(int64_t id)
{
    return json_format("0x%" PRIx64, id);
}

json_t *member_id_json(const struct server_parts *server)
{
    return server->settings->standalone ? json_null() : json_integer(server->settings->my_id);
}

json_t *rate_json(double per_s)
{
    return json_real(round(per_s * 10) / 10);
}

json_t *session_json(const struct server_parts *server, const struct session_row *row)
{
    json_t *out = json_object();
    json_put(out, "session", session_id_json(row->id));
    json_put(out, "member", row->is_connected ? member_id_json(server) : json_null());
    json_put(out, "address", row->is_connected ? json_string(row->address.text) : json_null());
    json_put(out, "identities", session_identities_json(row));
    json_put_number(out, "timeout_ms", row->timeout_ms);
    json_put(out, "connected_ms",
             row->is_connected
                 ? json_integer(GREATER(clock_wall_ms() - row->established_wall_ms, 0))
                 : json_null());
    json_put_number(out, "requests", row->requests);
    json_put(out, "requests_per_s", rate_json(row->rates.requests_per_s));
    json_put_number(out, "received_bytes_per_s", llround(row->rates.received_bytes_per_s));
    json_put_number(out, "sent_bytes_per_s", llround(row->rates.sent_bytes_per_s));
    json_put_number(out, "queued", row->queued);
    json_put_number(out, "ephemerals", row->ephemerals);
    json_t *watches = json_put(out, "watches", json_object());
    json_put_number(watches, "total", watch_total(&row->watches));
    json_put_number(watches, "data", row->watches.data);
    json_put_number(watches, "child", row->watches.children);
    json_put_number(watches, "persistent", row->watches.persistent);
    json_put_number(watches, "recursive", row->watches.recursive);
    return out;
}
