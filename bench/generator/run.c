#include "bench/generator/run.h"

#include "bench/generator/measure.h"
#include "core/acl/access.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SPARE_DESCRIPTORS = 16,
    LOOP_DESCRIPTORS = 3,
    SETUP_DEPTH = 32,
    SETUP_BYTES_IN_FLIGHT = 1 << 20,
    HOLD_POLL_MS = 10,
};

void *run_alloc(struct run *run, size_t count, size_t item_bytes)
{
    ASSERT(run->memory_count < ARRAY_COUNT(run->memory));
    return run->memory[run->memory_count++] = must_zalloc_aligned(GREATER(count, 1) * item_bytes);
}

static void make_room_for(size_t connections, size_t threads)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    size_t needed = connections + LOOP_DESCRIPTORS * threads + SPARE_DESCRIPTORS;
    if (needed > limit.rlim_max)
        usage_error("%zu connections need %zu descriptors, and the hard limit is %lu", connections,
                    needed, limit.rlim_max);
}

void run_prepare(struct run *run, size_t session_count)
{
    make_room_for(session_count, run->options->threads);
    run->runner = runner_create(run->options, session_count);
}

bool run_connect(struct run *run, size_t session_count)
{
    run_prepare(run, session_count);
    return runner_connect(run->runner);
}

static const char *root_note;
static bool root_was_created;

static const char *check_root(struct session *session, const struct request *request,
                              struct reply *reply)
{
    (void)request;
    if (reply->error == ZK_NODE_EXISTS) {
        runner_fail(session->driver->runner, "%s exists: --root must name a new node",
                    nodes_root());
        return NULL;
    }
    root_was_created = true;
    return path_is(reader_slice(&reply->body), NULL, 0) ? NULL : "the path is not the root's";
}

static void create_root(struct session *session)
{
    if (session->index > 0)
        return;
    struct request request = {.check = check_root, .tolerated = ZK_NODE_EXISTS};
    size_t frame = session_begin_request(session, OP_CREATE, request);
    put_path(&session->output, NULL, 0);
    put_text(&session->output, root_note);
    put_create_options(&session->output, acl_open(), CREATE_PERSISTENT, 0);
    session_end_request(session, frame);
}

bool run_create_root(struct run *run, const char *note)
{
    static const struct phase creating = {.name = "creating the root", .start = create_root};
    root_note = note;
    bool may_go_on = runner_run(run->runner, &creating);
    run->owns_root = root_was_created;
    if (runner_has_failed(run->runner) && !root_was_created) {
        struct error *failure = &run->runner->failure;
        error_set(failure, "cannot create %s: %s", nodes_root(), failure->text);
    }
    return may_go_on;
}

bool run_start(struct run *run, size_t session_count)
{
    return run_connect(run, session_count) && run_create_root(run, "paddock-bench");
}

void run_own(struct run *run, struct node_set *node_set)
{
    ASSERT(run->node_set_count < ARRAY_COUNT(run->node_sets));
    run->node_sets[run->node_set_count++] = node_set;
}

static struct {
    void (*send)(struct session *session, uint64_t number);
    uint64_t count;
    int64_t depth;
    uint64_t next;
} each;

static void send_next(struct session *session)
{
    if (!session_has_room(session, each.depth))
        return;
    uint64_t room = each.depth - session->in_flight;
    uint64_t first = __atomic_fetch_add(&each.next, room, __ATOMIC_RELAXED);
    for (uint64_t number = first; number < LESSER(first + room, each.count); number++)
        each.send(session, number);
}

bool run_for_each(struct run *run, const char *name, uint64_t count, int64_t depth,
                  void (*send)(struct session *session, uint64_t number))
{
    static struct phase phase = {.advance = send_next};
    phase.name = name;
    each.send = send;
    each.count = count;
    each.depth = depth;
    each.next = 0;
    return runner_run(run->runner, &phase);
}

bool run_sync(struct run *run)
{
    static const struct phase syncing = {.name = "syncing", .start = send_barrier};
    return runner_run(run->runner, &syncing);
}

static const struct node_set *populated;

static void create_node(struct session *session, uint64_t number)
{
    send_create(session, populated, CREATE_PERSISTENT, (struct request){.key = number});
}

bool run_populate(struct run *run, struct node_set *node_set, uint64_t count)
{
    int64_t fitting = SETUP_BYTES_IN_FLIGHT / (run->options->value_bytes + 1);
    node_set->count = count;
    populated = node_set;
    run_own(run, node_set);
    return run_for_each(run, "creating nodes", count, LESSER(fitting + 1, SETUP_DEPTH),
                        create_node) &&
           run_sync(run);
}

void run_hold(struct run *run)
{
    if (!run->options->hold)
        return;
    fputs("holding\n", stderr);
    while (runner_may_go_on(run->runner) && !input_has_ended(HOLD_POLL_MS))
        continue;
}

double run_server_bytes(struct run *run)
{
    char *name = must_format("/proc/%ld/statm", run->options->server_pid);
    FILE *file = fopen(name, "re");
    free(name);
    unsigned long pages = 0;
    if (file == NULL)
        return 0;
    if (fscanf(file, "%*u %lu", &pages) != 1)
        pages = 0;
    fclose(file);
    return (double)pages * (double)sysconf(_SC_PAGESIZE);
}
