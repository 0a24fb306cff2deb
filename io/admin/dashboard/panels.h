/* panels.h: the makers of the dashboard's JSON. For this folder only. */
#pragma once

#include "io/http/json.h"
#include "io/status/reading.h"

/* What an anonymous client at the viewer's address could read. */
struct viewer {
    const struct access_policy *policy;
    struct buffer identities;
    const char *shut_out; /* why such a client could read nothing, or NULL */
};

/* May block: it resolves the client port's address. */
struct viewer viewer_of(const struct subject *subject, const struct http_client *client);
void viewer_free(struct viewer *viewer);
bool viewer_may_read(const struct viewer *viewer, const struct reading *at,
                     const struct node *node);
/* The node, if the viewer may read it and every node above it, and so could learn of it. */
const struct node *viewer_find(const struct viewer *viewer, const struct reading *at,
                               struct slice path);

/* Where each reactor's path samples stood when they were last read. */
struct sample_marks {
    uint64_t *taken; /* NULL before the first reading */
    int64_t at_ms;
};

/* Rates are since `*previous`, which may be NULL and is replaced. */
json_t *panel_figures(const struct subject *subject, struct server_report **previous);
json_t *panel_members(const struct subject *subject);
json_t *panel_insights(const struct subject *subject, const struct viewer *viewer,
                       struct sample_marks *marks);
/* Sets the exchange's status if it fails. */
json_t *panel_node(const struct subject *subject, const struct viewer *viewer,
                   struct http_exchange *exchange);

struct doctor_facts;

/* Adds what the doctor wants to know of the servers, but nothing of the nodes. */
void gather_server_facts(const struct subject *subject, struct doctor_facts *facts);
