/* requests.h: the usual requests. Reads are sent again after a lost connection; writes are not.
 *
 * Thread and memory: as in client.h. Any result pointer may be NULL. */
#pragma once

#include "core/wire/stat.h"
#include "io/client/client.h"

/* Owned strings. A zeroed list is empty and ready. */
struct names {
    char **items;
    size_t count;
};

void names_add(struct names *names, struct slice name);
void names_sort(struct names *names);
/* Reads a count and that many strings, and sorts them. */
void names_read(struct names *names, struct reader *r);
void names_free(struct names *names);
/* For the caller to free. */
char *path_below(const char *parent, const char *name);

/* client_call, repeated after a lost connection: for requests that are safe to send twice. */
int32_t client_query(struct client *client, struct client_request request, struct reader *reply);

int32_t client_exists(struct client *client, const char *path, bool watch, struct zk_stat *stat);
int32_t client_get(struct client *client, const char *path, bool watch, struct slice *data,
                   struct zk_stat *stat);
/* Adds to `children`, sorted. */
int32_t client_children(struct client *client, const char *path, bool watch, struct names *children,
                        struct zk_stat *stat);
/* The ACL is in wire form; see core/acl/access.h. */
int32_t client_get_acl(struct client *client, const char *path, struct slice *acl,
                       struct zk_stat *stat);
int32_t client_sync(struct client *client, const char *path);
/* A sync, on a new session if the last has expired while its owner was busy. */
int32_t client_refresh(struct client *client);
int32_t client_add_watch(struct client *client, const char *path, enum add_watch_mode mode);
int32_t client_remove_watches(struct client *client, const char *path, enum watcher_type type);

struct new_node {
    const char *path;
    struct slice data;
    struct slice acl; /* null for world:anyone with every permission */
    enum create_mode mode;
    int64_t ttl_ms;
};

int32_t client_create_node(struct client *client, const struct new_node *node,
                           struct slice *created_path, struct zk_stat *stat);
/* Creates the missing ancestors of `node->path`, empty, with its ACL and the given mode. */
int32_t client_create_parents(struct client *client, const struct new_node *node,
                              enum create_mode mode);
int32_t client_set(struct client *client, const char *path, struct slice data, int32_t version,
                   struct zk_stat *stat);
int32_t client_set_acl(struct client *client, const char *path, struct slice acl, int32_t version,
                       struct zk_stat *stat);
int32_t client_delete(struct client *client, const char *path, int32_t version);
/* Whether the node exists, as a transaction: an answer proves that a quorum follows the leader. */
int32_t client_check(struct client *client, const char *path);
