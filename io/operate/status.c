#include "io/operate/status.h"

#include "io/operate/status/words.h"
#include "io/os/clock.h"
#include "io/os/random.h"
#include "io/os/worker.h"

#include <stdio.h>

enum {
    DEFAULT_TRACE_MASK = 306
};

struct status {
    struct server_parts server;
    struct worker *workers[WORD_COSTS];
    /* Shared while a word is answered. Exclusive until the start, and to wait for answers. */
    pthread_rwlock_t gate;
    bool retired; /* atomic */
};

static void answer(struct task *task)
{
    struct word_request *request = CONTAINER_OF(task, struct word_request, task);
    struct status *status = request->context;
    const struct word *word = word_find(request->word);
    pthread_rwlock_rdlock(&status->gate);
    if (word != NULL && !LOAD_ACQUIRE(status->retired))
        word_answer(word, &status->server, request->argument, &request->reply);
    pthread_rwlock_unlock(&status->gate);
    reactor_group_answer_word(request);
}

void status_handle_word(void *context, struct word_request *request)
{
    struct status *status = context;
    const struct word *word = word_find(request->word);
    request->context = status;
    request->task.run = answer;
    enum word_cost cost = word != NULL ? word_cost_now(word, &status->server) : WORD_QUICK;
    worker_submit(status->workers[cost], &request->task);
}

struct status *status_create(const struct settings *settings, struct replica *replica)
{
    static const char *const names[WORD_COSTS] = {"words", "monitoring", "listings"};
    struct status *status = must_zalloc(sizeof *status);
    status->server = (struct server_parts){.settings = settings,
                                           .replica = replica,
                                           .started_ms = clock_now_ms(),
                                           .trace_mask = DEFAULT_TRACE_MASK};
    (void)snprintf(status->server.instance, sizeof status->server.instance, "%08x%08x",
                   random_u32(), random_u32());
    subject_measure_damage(&status->server);
    pthread_rwlock_init(&status->gate, NULL);
    pthread_rwlock_wrlock(&status->gate);
    for (size_t i = 0; i < WORD_COSTS; i++)
        status->workers[i] = worker_start(names[i], 1);
    return status;
}

struct server_parts *status_attach(struct status *status, struct reactor_group *reactor_group,
                                   const struct authenticator *authenticator,
                                   struct audit_log *audit)
{
    status->server.reactor_group = reactor_group;
    status->server.authenticator = authenticator;
    status->server.audit = audit;
    return &status->server;
}

void status_start(struct status *status, bool will_run)
{
    /* After a failure the consensus thread never runs, and a word would wait for it for ever. */
    STORE_RELEASE(status->retired, !will_run);
    pthread_rwlock_unlock(&status->gate);
}

void status_retire(struct status *status)
{
    STORE_RELEASE(status->retired, true);
    pthread_rwlock_wrlock(&status->gate);
    pthread_rwlock_unlock(&status->gate);
}

void status_destroy(struct status *status)
{
    if (status == NULL)
        return;
    if (status->server.reactor_group == NULL)
        pthread_rwlock_unlock(&status->gate);
    for (size_t i = 0; i < WORD_COSTS; i++)
        worker_stop(status->workers[i]);
    pthread_rwlock_destroy(&status->gate);
    free(status);
}
