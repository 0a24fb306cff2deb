#include "io/os/backend_choice.h"

#include "core/base/log.h"
#include "io/os/backend.h"

#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    enum io_backend wanted;
    const struct backend_type *type; /* NULL until one is found to work */
    struct list unattached;
} choice = {.lock = PTHREAD_MUTEX_INITIALIZER,
            .unattached = {&choice.unattached, &choice.unattached}};

/* NULL if it cannot be used. */
static const struct backend_type *try_uring(struct error *error)
{
#ifdef PADDOCK_IO_URING
    return uring_try(error) == 0 ? &uring_backend : NULL;
#else
    error_set(error, "cannot use io_uring (this build lacks it): build with liburing 2.3 or later");
    return NULL;
#endif
}

/* `error` says why io_uring failed. Returns 0 once every unattached loop is on epoll, or -1. */
static int fall_back(struct error *error)
{
    if (choice.wanted != IO_BACKEND_AUTO || choice.type == &epoll_backend)
        return -1;
    log_info("using epoll: %s", error->text);
    choice.type = &epoll_backend;
    LIST_EACH (link, &choice.unattached) {
        struct loop *loop = CONTAINER_OF(link, struct loop, in_unattached);
        struct backend *replacement = epoll_backend.create(loop, error);
        if (replacement == NULL)
            return -1;
        loop->backend->type->destroy(loop->backend);
        loop->backend = replacement;
    }
    return 0;
}

static int choose(enum io_backend wanted, struct error *error)
{
    choice.wanted = wanted;
    choice.type = wanted == IO_BACKEND_EPOLL ? &epoll_backend : try_uring(error);
    return choice.type != NULL ? 0 : fall_back(error);
}

int io_backend_choose(enum io_backend wanted, struct error *error)
{
    pthread_mutex_lock(&choice.lock);
    int result = choose(wanted, error);
    pthread_mutex_unlock(&choice.lock);
    return result;
}

enum io_backend io_backend_in_use(void)
{
    pthread_mutex_lock(&choice.lock);
    enum io_backend in_use = choice.type == &epoll_backend ? IO_BACKEND_EPOLL : IO_BACKEND_URING;
    pthread_mutex_unlock(&choice.lock);
    return in_use;
}

int backend_open(struct loop *loop, struct error *error)
{
    pthread_mutex_lock(&choice.lock);
    if (choice.type != NULL || choose(choice.wanted, error) == 0) {
        loop->backend = choice.type->create(loop, error);
        if (loop->backend == NULL && fall_back(error) == 0)
            loop->backend = choice.type->create(loop, error);
    }
    if (loop->backend != NULL)
        list_append(&choice.unattached, &loop->in_unattached);
    pthread_mutex_unlock(&choice.lock);
    return loop->backend != NULL ? 0 : -1;
}

int backend_add_pool(struct loop *loop, struct buffer_pool *pool, struct error *error)
{
    pthread_mutex_lock(&choice.lock);
    ASSERT(list_is_linked(&loop->in_unattached));
    pool->index = loop->pools != NULL ? loop->pools->index + 1 : 0;
    pool->next = loop->pools;
    loop->pools = pool;
    const struct backend_type *type = loop->backend->type;
    int result = 0;
    if (type->add_pool != NULL && type->add_pool(loop->backend, pool, error) < 0)
        result = fall_back(error);
    pthread_mutex_unlock(&choice.lock);
    return result;
}

static void make_final(struct loop *loop)
{
    pthread_mutex_lock(&choice.lock);
    list_remove(&loop->in_unattached);
    pthread_mutex_unlock(&choice.lock);
}

void backend_attach(struct loop *loop)
{
    make_final(loop);
    if (loop->backend->type->attach != NULL)
        loop->backend->type->attach(loop->backend);
}

void backend_close(struct loop *loop)
{
    make_final(loop);
    loop->backend->type->destroy(loop->backend);
}
