/* viewer.h: who sent an HTTP request, and what they may see. This is the one rule for every route:
 * an operator sees everything, and anyone else no more than they could as a client.
 *
 * Thread: any that has no loop of ours. Memory: release a viewer with viewer_free. */
#pragma once

#include "io/http/http.h"
#include "io/operate/status/reading.h"

#define LEFT_OUT_TEXT "Some entries are left out: they are for operators."

struct viewer {
    const struct settings *settings;
    struct buffer identities; /* that it would have as a client */
    /* It came by the operator socket, or its Authorization header is valid and meets
     * enforce.auth. */
    bool is_authenticated;
    bool is_operator;
    bool reaches_client_port;
    bool may_be_other_site; /* through somebody's browser */
    const char *shut_out;   /* why it could read nothing as a client; NULL for an operator */
};

struct viewer viewer_of(const struct server_parts *server, const struct http_client *client);
void viewer_free(struct viewer *viewer);
bool viewer_equal(const struct viewer *a, const struct viewer *b);

/* Puts a request that is for operators, or its refusal, in the audit log with its query. */
void viewer_audit(const struct viewer *viewer, const struct server_parts *server,
                  const struct http_exchange *exchange, const char *operation, bool succeeded);

/* Whether it could send this four-letter word to the client port and be answered. */
bool viewer_may_ask(const struct viewer *viewer, const char *word);
bool viewer_may_read(const struct viewer *viewer, const struct reading *at,
                     const struct node *node);
bool viewer_may_read_all(const struct viewer *viewer, struct reading *at);
/* The node, if the viewer may read it and every node above it, and so could learn of it. */
const struct node *viewer_find(const struct viewer *viewer, const struct reading *at,
                               struct slice path);

struct path_list;

/* These drop the paths that the viewer could not find, and return whether there were any. */
bool viewer_filter_paths(const struct viewer *viewer, const struct server_parts *server,
                         struct path_list *list);
bool viewer_filter_namespaces(const struct viewer *viewer, const struct server_parts *server,
                              struct server_stats *stats);
