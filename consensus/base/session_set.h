/* session_set.h: a set of session ids. A zeroed one is empty. */
#pragma once

#include "core/base/memory.h"
#include "core/base/table.h"

struct session_set {
    struct table table;
};

static inline struct table_link *session_set_find(const struct session_set *set, int64_t session)
{
    return table_find(&set->table, hash_number((uint64_t)session));
}

static inline bool session_set_has(const struct session_set *set, int64_t session)
{
    return session_set_find(set, session) != NULL;
}

static inline void session_set_add(struct session_set *set, int64_t session)
{
    if (!session_set_has(set, session))
        table_insert(&set->table, must_alloc(sizeof(struct table_link)),
                     hash_number((uint64_t)session));
}

static inline void session_set_free_link(struct table_link *link)
{
    free(link);
}

static inline void session_set_remove(struct session_set *set, int64_t session)
{
    struct table_link *link = session_set_find(set, session);
    if (link != NULL)
        table_remove(&set->table, link);
    free(link);
}

static inline void session_set_free(struct session_set *set)
{
    table_drain(&set->table, session_set_free_link);
}
