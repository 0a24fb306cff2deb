/* sessions.h: who a member's clients are and what they do. All of it is for operators.
 *
 * Thread: any that has no loop of its own; taking a list waits for the server's threads.
 * Memory: release a list with session_list_free. */
#pragma once

#include "io/http/json.h"
#include "io/operate/status/session_order.h"
#include "io/operate/status/stats.h"

struct session_row {
    struct session_row *next; /* all rows of a list, shown or not */
    int64_t id;
    bool is_connected; /* to this member. Otherwise only the timeout and ephemerals are known */
    union address peer;
    struct address_text address;
    int32_t timeout_ms;
    int64_t established_wall_ms;
    int64_t requests;
    int64_t queued;
    int64_t ephemerals;
    struct traffic_rates rates;
    struct watcher_counts watches;
    size_t identities_bytes;
    uint8_t identities[]; /* in wire form, and cut if they are very long */
};

/* Zeroed, it asks for every connected session, busiest first. */
struct session_query {
    enum session_order order;
    size_t limit;         /* 0 for none */
    bool with_others;     /* also the ensemble's sessions that have no connection here */
    int64_t session;      /* 0 for any */
    const char *address;  /* a host, or a host and port; NULL for any */
    const char *identity; /* a part of one, as session_json shows it; NULL for any */
};

struct session_list {
    struct session_row **rows;
    size_t count;
    size_t total; /* that match, whatever the limit */
    struct session_row *first;
};

struct session_list session_list_take(const struct server_parts *server,
                                      const struct session_query *query);
void session_list_sort(struct session_list *list, enum session_order order);
/* In a list that is sorted by id. NULL if it is not there. */
const struct session_row *session_list_find(const struct session_list *list, int64_t id);
void session_list_free(struct session_list *list);

json_t *session_json(const struct server_parts *server, const struct session_row *row);
/* All but its address, and without the hash of a digest identity. */
json_t *session_identities_json(const struct session_row *row);
json_t *session_id_json(int64_t id);
/* Null for a standalone server. */
json_t *member_id_json(const struct server_parts *server);
/* To one decimal place. */
json_t *rate_json(double per_s);
