#include "io/operate/status/listings.h"

#include "core/session/tracker.h"
#include "core/tree/path.h"
#include "core/wire/opcode_info.h"
#include "io/operate/status/reading.h"
#include "io/os/backend_choice.h"

#include <sys/utsname.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 64 * 1024,
};

/* Paths are gathered in blocks because growing one array would copy it all on a reactor. */
struct path_block {
    struct path_block *next;
    struct buffer items; /* of struct session_path */
    size_t room_bytes;
    uint8_t *free;
    uint8_t bytes[];
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static void copy_connection(void *context, const struct connection_figures *figures)
{
    buffer_append(context, slice_of(figures, sizeof *figures));
}

struct connection_figures *list_connections(const struct server_parts *server, size_t *count)
{
    struct buffer list = {0};
    reactor_group_each_connection(server->reactor_group, copy_connection, &list);
    *count = list.size / sizeof(struct connection_figures);
    return (struct connection_figures *)list.data;
}

const char *last_operation_name(const struct connection_figures *connection)
{
    return opcode_info_of(connection->statistics.last_opcode)->short_name ?: "NA";
}

static void path_list_add(struct path_list *list, struct session_path item)
{
    struct path_block *block = list->blocks;
    if (block == NULL || block->room_bytes < item.path.size) {
        size_t bytes = GREATER(item.path.size, (size_t)BLOCK_BYTES);
        block = must_alloc(sizeof *block + bytes);
        *block = (struct path_block){list->blocks, {0}, bytes, block->bytes};
        list->blocks = block;
    }
    block->free = slice_copy(block->free, item.path);
    block->room_bytes -= item.path.size;
    item.path.data = block->free - item.path.size;
    buffer_append(&block->items, slice_of(&item, sizeof item));
    list->count++;
}

int compare_paths(struct slice a, struct slice b)
{
    int order = memcmp(a.data, b.data, LESSER(a.size, b.size));
    return order != 0 ? order : COMPARE(a.size, b.size);
}

static int compare_items(const void *left, const void *right, void *order)
{
    const struct session_path *a = left, *b = right;
    int sessions = COMPARE(a->session, b->session);
    if (sessions != 0 && *(enum path_order *)order == BY_SESSION)
        return sessions;
    int paths = compare_paths(a->path, b->path);
    return paths != 0 ? paths : sessions;
}

/* Also drops what was seen twice. */
static void path_list_sort(struct path_list *list, enum path_order order)
{
    qsort_r(list->items, list->count, sizeof *list->items, compare_items, &order);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (kept == 0 || compare_items(&list->items[kept - 1], &list->items[i], &order) != 0)
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static void path_list_finish(struct path_list *list, enum path_order order)
{
    list->items = must_alloc((list->count + 1) * sizeof *list->items);
    uint8_t *next = (uint8_t *)list->items;
    for (struct path_block *block = list->blocks; block != NULL; block = block->next) {
        next = slice_copy(next, buffer_slice(&block->items));
        buffer_free(&block->items);
    }
    path_list_sort(list, order);
}

void path_list_hide_sessions(struct path_list *list, enum path_order order)
{
    for (size_t i = 0; i < list->count; i++)
        list->items[i].session = 0;
    if (order == BY_SESSION)
        path_list_sort(list, order);
}

bool path_list_starts_group(const struct path_list *list, size_t index, enum path_order order)
{
    if (index == 0)
        return true;
    const struct session_path *item = &list->items[index], *before = item - 1;
    return order == BY_SESSION ? item->session != before->session
                               : !slice_equal(item->path, before->path);
}

size_t path_list_count_groups(const struct path_list *list, enum path_order order)
{
    size_t groups = 0;
    for (size_t i = 0; i < list->count; i++)
        groups += path_list_starts_group(list, i, order);
    return groups;
}

void path_list_free(struct path_list *list)
{
    while (list->blocks != NULL) {
        struct path_block *block = list->blocks;
        list->blocks = block->next;
        free(block);
    }
    free(list->items);
}

struct watch_search {
    struct path_list list;
    unsigned kinds;
};

static void copy_watch(void *context, int64_t session, struct slice path, unsigned kinds)
{
    struct watch_search *search = context;
    if ((kinds & search->kinds) != 0)
        path_list_add(&search->list, (struct session_path){session, path_as_shown(path), kinds});
}

struct path_list list_watches(const struct server_parts *server, unsigned kinds,
                              enum path_order order)
{
    struct watch_search search = {.kinds = kinds};
    reactor_group_each_watch(server->reactor_group, copy_watch, &search);
    path_list_finish(&search.list, order);
    return search.list;
}

struct watch_summary summarize_watches(const struct server_parts *server)
{
    struct path_list list = list_watches(server, WATCH_DATA_TABLE, BY_PATH);
    struct watch_summary summary = {.paths = path_list_count_groups(&list, BY_PATH),
                                    .watches = list.count};
    path_list_sort(&list, BY_SESSION);
    summary.sessions = path_list_count_groups(&list, BY_SESSION);
    path_list_free(&list);
    return summary;
}

/* Visits each open session with a NULL node, and then with each node that it owns. */
static void walk_sessions(const struct server_parts *server, void *context,
                          void (*visit)(void *context, struct session_entry session,
                                        const struct node *owned))
{
    struct reading at;
    if (!reading_begin(&at, server))
        return;
    for (const struct node *session = view_first_session(at.tree, at.view); session != NULL;
         session = view_next_sibling(session, at.view)) {
        struct session_entry entry = {.id = session_id(session),
                                      .timeout_ms = session_timeout_ms(session, at.view)};
        visit(context, entry, NULL);
        reading_step(&at);
        for (const struct node *owned = view_first_owned(session, at.view); owned != NULL;
             owned = view_next_owned(owned, at.view)) {
            visit(context, entry, owned);
            reading_step(&at);
        }
    }
    reading_end(&at);
}

static void copy_ephemeral(void *context, struct session_entry session, const struct node *owned)
{
    if (owned != NULL)
        path_list_add(context, (struct session_path){session.id, node_path(owned), 0});
}

struct path_list list_ephemerals(const struct server_parts *server)
{
    struct path_list list = {0};
    walk_sessions(server, &list, copy_ephemeral);
    path_list_finish(&list, BY_SESSION);
    return list;
}

static void copy_session(void *context, struct session_entry session, const struct node *owned)
{
    if (owned == NULL && session.timeout_ms >= 0)
        buffer_append(context, slice_of(&session, sizeof session));
}

static int compare_sessions(const void *left, const void *right)
{
    const struct session_entry *a = left, *b = right;
    return COMPARE(a->id, b->id);
}

struct session_entry *list_sessions(const struct server_parts *server, size_t *count)
{
    struct buffer list = {0};
    buffer_reserve(&list, sizeof(struct session_entry));
    walk_sessions(server, &list, copy_session);
    *count = list.size / sizeof(struct session_entry);
    qsort(list.data, *count, sizeof(struct session_entry), compare_sessions);
    return (struct session_entry *)list.data;
}

static void copy_expiry(void *context, int64_t id, int32_t timeout_ms, int64_t deadline_ms)
{
    struct session_entry entry = {id, timeout_ms, deadline_ms};
    buffer_append(context, slice_of(&entry, sizeof entry));
}

static void copy_expiries(void *context, const struct replica_stats *stats)
{
    const struct session_tracker *tracker = stats->consensus.sessions;
    if (tracker == NULL)
        return;
    buffer_reserve(context, session_tracker_count(tracker) * sizeof(struct session_entry));
    session_tracker_each(tracker, copy_expiry, context);
}

struct session_entry *list_expiries(const struct server_parts *server, size_t *count)
{
    struct buffer list = {0};
    replica_inspect(server->replica, copy_expiries, &list);
    *count = list.size / sizeof(struct session_entry);
    return (struct session_entry *)list.data;
}

static void copy_digests(void *context, const struct replica_stats *stats)
{
    buffer_append(context, slice_of(stats->digests, stats->digest_count * sizeof *stats->digests));
}

struct digest_mark *list_digests(const struct server_parts *server, size_t *count)
{
    struct buffer list = {0};
    replica_inspect(server->replica, copy_digests, &list);
    *count = list.size / sizeof(struct digest_mark);
    return (struct digest_mark *)list.data;
}

void each_environment_entry(void (*visit)(void *context, const char *name, const char *value),
                            void *context)
{
    struct utsname system = {0};
    uname(&system);
    char *folder = getcwd(NULL, 0);
    const char *const entries[][2] = {
        {"zookeeper.version", full_version},  {"host.name", system.nodename},
        {"os.name", system.sysname},          {"os.arch", system.machine},
        {"os.version", system.release},       {"user.name", getenv("USER")},
        {"user.home", getenv("HOME")},        {"user.dir", folder},
        {"paddock.version", PADDOCK_VERSION}, {"paddock.io", io_backend_names[io_backend_in_use()]},
    };
    for (size_t i = 0; i < ARRAY_COUNT(entries); i++)
        visit(context, entries[i][0], entries[i][1] != NULL ? entries[i][1] : "<NA>");
    free(folder);
}

char *data_folder_path(const char *folder)
{
    char *here = folder[0] != '/' ? getcwd(NULL, 0) : NULL;
    size_t size = strlen(folder);
    char *path = must_format("%s%s%s%sversion-2", here != NULL ? here : "", here != NULL ? "/" : "",
                             folder, size > 0 && folder[size - 1] == '/' ? "" : "/");
    free(here);
    return path;
}
