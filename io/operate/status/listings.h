/* listings.h: private copies of a server's long lists, to sort and print off the reactors.
 *
 * Thread: any that has no loop of its own; each call waits for the server's threads.
 * Memory: free() each array, but release a path list with path_list_free. */
#pragma once

#include "io/operate/status/stats.h"

struct connection_figures *list_connections(const struct server_parts *server, size_t *count);
/* As cons has it: "CREA", "GETD", "NA". */
const char *last_operation_name(const struct connection_figures *connection);

/* Byte by byte, as strcmp does. Neither may be null. */
int compare_paths(struct slice a, struct slice b);

struct session_path {
    int64_t session;
    struct slice path;
    unsigned kinds; /* of a watch */
};

struct path_list {
    struct session_path *items;
    size_t count;
    struct path_block *blocks;
};

enum path_order {
    BY_SESSION,
    BY_PATH
};

/* The watches that are of any of these kinds. */
struct path_list list_watches(const struct server_parts *server, unsigned kinds,
                              enum path_order order);
/* By session. */
struct path_list list_ephemerals(const struct server_parts *server);
/* Sets every item's session to 0. By session, a path is then listed once. */
void path_list_hide_sessions(struct path_list *list, enum path_order order);
/* Whether an item is the first with its session, or with its path. */
bool path_list_starts_group(const struct path_list *list, size_t index, enum path_order order);
size_t path_list_count_groups(const struct path_list *list, enum path_order order);
void path_list_free(struct path_list *list);

struct watch_summary {
    size_t sessions;
    size_t paths;
    size_t watches;
};

/* Of the data table, as wchs counts. */
struct watch_summary summarize_watches(const struct server_parts *server);

struct session_entry {
    int64_t id;
    int32_t timeout_ms;
    int64_t expires_ms; /* on the monotonic clock */
};

/* Soonest first. Empty on a learner, which keeps no deadlines. */
struct session_entry *list_expiries(const struct server_parts *server, size_t *count);
/* By id, with no deadlines. */
struct session_entry *list_sessions(const struct server_parts *server, size_t *count);

struct digest_mark *list_digests(const struct server_parts *server, size_t *count);

void each_environment_entry(void (*visit)(void *context, const char *name, const char *value),
                            void *context);
/* The absolute path of a data folder's version-2. */
char *data_folder_path(const char *folder);
