#include "io/server/peer/resolver.h"

#include "core/base/slice.h"

#include <pthread.h>

enum {
    MOST_LOOKUPS = 256,
    /* A dial may give up before so slow an answer comes. Its next attempt then finds it waiting. */
    SLOW_LOOKUP_MS = 500,
    KEPT_ANSWER_MS = 20000,
};

struct resolver {
    struct loop *loop;
    struct list lookups;
    size_t lookup_count;
};

struct lookup {
    struct list link;
    struct list queries;
    struct task finished;
    char *host;
    int64_t began_ms;
    int64_t kept_until_ms; /* 0 while it runs */
    bool found;
    union address address;
    struct error error;

    /* A lookup cannot be interrupted, so it may outlive its resolver. The lock settles which of
     * the two frees it. */
    pthread_mutex_t lock;
    struct resolver *resolver; /* NULL once abandoned */
    bool posted;
};

static void free_lookup(struct lookup *lookup)
{
    pthread_mutex_destroy(&lookup->lock);
    free(lookup->host);
    free(lookup);
}

static void *look_up(void *context)
{
    struct lookup *lookup = context;
    lookup->found = address_resolve(lookup->host, 0, &lookup->address, &lookup->error) == 0;

    pthread_mutex_lock(&lookup->lock);
    bool abandoned = lookup->resolver == NULL;
    lookup->posted = true;
    if (!abandoned)
        loop_post(lookup->resolver->loop, &lookup->finished);
    pthread_mutex_unlock(&lookup->lock);
    if (abandoned)
        free_lookup(lookup);
    return NULL;
}

static void unlist(struct lookup *lookup)
{
    lookup->resolver->lookup_count--;
    list_remove(&lookup->link);
}

static void answer(const struct lookup *lookup, struct name_query *query)
{
    union address address = lookup->address;
    /* The port lies at the same place in both families. */
    address.v4.sin_port = htons(query->port);
    query->done(query, lookup->found ? &address : NULL, lookup->error.text);
}

static void on_finished(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, finished);
    /* Waits for the thread to let go. */
    pthread_mutex_lock(&lookup->lock);
    int64_t now_ms = loop_now_ms(lookup->resolver->loop);
    pthread_mutex_unlock(&lookup->lock);
    bool keeps = lookup->found && now_ms - lookup->began_ms >= SLOW_LOOKUP_MS;
    if (keeps)
        lookup->kept_until_ms = now_ms + KEPT_ANSWER_MS;
    else
        unlist(lookup);

    for (struct list *link; (link = list_take_first(&lookup->queries)) != NULL;)
        answer(lookup, CONTAINER_OF(link, struct name_query, link));
    if (!keeps)
        free_lookup(lookup);
}

static struct lookup *find_or_start(struct resolver *resolver, const char *host)
{
    int64_t now_ms = loop_now_ms(resolver->loop);
    LIST_EACH (link, &resolver->lookups) {
        struct lookup *lookup = CONTAINER_OF(link, struct lookup, link);
        if (lookup->kept_until_ms != 0 && lookup->kept_until_ms <= now_ms) {
            unlist(lookup);
            free_lookup(lookup);
        } else if (strcmp(lookup->host, host) == 0) {
            return lookup;
        }
    }
    if (resolver->lookup_count == MOST_LOOKUPS)
        return NULL;

    struct lookup *lookup = must_zalloc(sizeof *lookup);
    lookup->host = must_strdup(host);
    lookup->began_ms = now_ms;
    lookup->resolver = resolver;
    lookup->finished.run = on_finished;
    list_init(&lookup->queries);
    pthread_mutex_init(&lookup->lock, NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, look_up, lookup) != 0) {
        free_lookup(lookup);
        return NULL;
    }
    pthread_detach(thread);
    list_append(&resolver->lookups, &lookup->link);
    resolver->lookup_count++;
    return lookup;
}

void resolver_ask(struct resolver *resolver, struct name_query *query, const char *host,
                  uint16_t port)
{
    union address address;
    if (address_parse(host, port, &address)) {
        query->done(query, &address, NULL);
        return;
    }
    struct lookup *lookup = find_or_start(resolver, host);
    if (lookup == NULL) {
        query->done(query, NULL, "too many names are being looked up");
        return;
    }
    query->port = port;
    if (lookup->kept_until_ms != 0)
        answer(lookup, query);
    else
        list_append(&lookup->queries, &query->link);
}

void name_query_cancel(struct name_query *query)
{
    list_remove(&query->link);
}

struct resolver *resolver_create(struct loop *loop)
{
    struct resolver *resolver = must_zalloc(sizeof *resolver);
    resolver->loop = loop;
    list_init(&resolver->lookups);
    return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
    for (struct list *link; (link = list_take_first(&resolver->lookups)) != NULL;) {
        struct lookup *lookup = CONTAINER_OF(link, struct lookup, link);
        ASSERT(list_is_empty(&lookup->queries));
        pthread_mutex_lock(&lookup->lock);
        bool finished = lookup->posted;
        lookup->resolver = NULL;
        pthread_mutex_unlock(&lookup->lock);
        if (finished)
            free_lookup(lookup);
    }
    free(resolver);
}
