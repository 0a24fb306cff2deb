#include "io/status/status.h"

#include "core/settings/settings.h"
#include "io/loop/worker.h"
#include "io/reactor/inspect.h"
#include "io/replica/inspect.h"

#include <inttypes.h>

struct status {
    const struct settings *settings;
    struct replica *replica;
    struct front *front;
    struct worker *worker;
    pthread_mutex_t lock; /* held while a word is answered, and until the start */
    bool retired;
};

struct replica_facts {
    enum serving_mode mode;
    int64_t zxid;
    int64_t nodes;
};

static void look(void *context, const struct replica_report *report)
{
    *(struct replica_facts *)context =
        (struct replica_facts){report->consensus.serving, report->zxid, report->totals.nodes};
}

static void put_server_summary(struct status *status, const struct replica_facts *facts,
                               struct buffer *out)
{
    static const char *const modes[] = {"",         "standalone", "leader",
                                        "follower", "observer",   "read-only"};
    struct summary latency_us = {0};
    int64_t received = 0, sent = 0, connections = 0, outstanding = 0;
    struct reactor_figures *figures = must_alloc(sizeof *figures);
    for (unsigned i = 0; i < front_reactor_count(status->front); i++) {
        front_figures(status->front, i, figures);
        summary_merge(&latency_us, &figures->desk.read_latency_us.summary);
        summary_merge(&latency_us, &figures->desk.write_latency_us.summary);
        received += figures->desk.packets_received;
        sent += figures->desk.packets_sent;
        connections += figures->connections;
        outstanding += figures->outstanding;
    }
    free(figures);
    buffer_printf(out,
                  "Zookeeper version: " SERVER_VERSION "\nLatency min/avg/max: %" PRId64
                  "/%.4f/%" PRId64 "\nReceived: %" PRId64 "\nSent: %" PRId64
                  "\nConnections: %" PRId64 "\nOutstanding: %" PRId64 "\nZxid: 0x%" PRIx64
                  "\nMode: %s\nNode count: %" PRId64 "\n",
                  latency_us.least / 1000,
                  (double)latency_us.sum / 1000 / (double)GREATER(latency_us.count, 1),
                  latency_us.most / 1000, received, sent, connections, outstanding, facts->zxid,
                  modes[facts->mode], facts->nodes + 1);
}

static void put_answer(struct status *status, const char *word, struct buffer *out)
{
    if (strcmp(word, "ruok") != 0 && strcmp(word, "isro") != 0 && strcmp(word, "srvr") != 0)
        return;
    if (!settings_word_allowed(status->settings, word)) {
        buffer_printf(out, "%s is not executed because it is not in the whitelist.\n", word);
        return;
    }
    struct replica_facts facts;
    replica_inspect(status->replica, look, &facts);
    if (strcmp(word, "ruok") == 0)
        buffer_printf(out, "imok");
    else if (strcmp(word, "isro") == 0)
        buffer_printf(out, "%s",
                      facts.mode == SERVING_NOTHING     ? "null"
                      : facts.mode == SERVING_READ_ONLY ? "ro"
                                                        : "rw");
    else if (facts.mode == SERVING_NOTHING)
        buffer_printf(out, "This ZooKeeper instance is not currently serving requests\n");
    else
        put_server_summary(status, &facts, out);
}

static void answer(struct task *task)
{
    struct word_request *request = CONTAINER_OF(task, struct word_request, task);
    struct status *status = request->context;
    pthread_mutex_lock(&status->lock);
    if (!status->retired)
        put_answer(status, request->word, &request->reply);
    pthread_mutex_unlock(&status->lock);
    front_answer_word(request);
}

void status_handle_word(void *context, struct word_request *request)
{
    struct status *status = context;
    request->context = status;
    request->task.run = answer;
    worker_submit(status->worker, &request->task);
}

struct status *status_create(const struct settings *settings, struct replica *replica)
{
    struct status *status = must_zalloc(sizeof *status);
    status->settings = settings;
    status->replica = replica;
    pthread_mutex_init(&status->lock, NULL);
    pthread_mutex_lock(&status->lock);
    status->worker = worker_start("status", 1);
    return status;
}

void status_start(struct status *status, struct front *front)
{
    status->front = front;
    pthread_mutex_unlock(&status->lock);
}

void status_retire(struct status *status)
{
    pthread_mutex_lock(&status->lock);
    status->retired = true;
    pthread_mutex_unlock(&status->lock);
}

void status_destroy(struct status *status)
{
    if (status == NULL)
        return;
    if (status->front == NULL)
        pthread_mutex_unlock(&status->lock);
    worker_stop(status->worker);
    pthread_mutex_destroy(&status->lock);
    free(status);
}
