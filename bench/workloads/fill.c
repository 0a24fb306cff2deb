/* fill and verify. The root's data notes the shape of the tree, so verify needs only its path. */
#include "bench/workloads/workload.h"

#include <stdio.h>

#define NOTE_FORMAT "paddock-bench fill: %lu nodes under %lu parents, %lu bytes each, %lu digits"

/* A prime above any count, so that its multiples visit every node once, in a scattered order. */
static const uint64_t SCATTER = 2654435761;

static struct node_set parents = {.letter = 'p'};
static struct node_set leaves = {.letter = 'n', .parent = &parents};
static uint64_t noted_value_bytes;

static void create_leaf(struct session *session, uint64_t number)
{
    send_create(session, &leaves, CREATE_PERSISTENT,
                (struct request){.since_ns = session->driver->now_ns, .key = number});
}

static void read_leaf(struct session *session, uint64_t nth)
{
    struct request request = {.since_ns = session->driver->now_ns};
    request.key = nth * SCATTER % leaves.count;
    send_get(session, &leaves, false, request);
}

void fill_script(struct run *run)
{
    const struct options *options = run->options;
    uint64_t count = options->count;
    uint64_t parent_count = (GREATER(count, 1) - 1) / options->children + 1;
    uint64_t digits = options->parent_digits;
    if ((uint64_t)snprintf(NULL, 0, "%lu", parent_count - 1) > digits)
        usage_error("--parent-digits %lu is too few for %lu parents", digits, parent_count);
    parents.omitted_digits = (uint8_t)(NAME_DIGITS - digits);
    char note[128];
    snprintf(note, sizeof note, NOTE_FORMAT, count, parent_count, (uint64_t)options->value_bytes,
             digits);
    if (!run_connect(run, options->connections) || !run_create_root(run, note) ||
        !run_populate(run, &parents, parent_count))
        return;
    leaves.count = count;
    run_own(run, &leaves);
    if (measure_each(run, "filling", count, create_leaf)) {
        if (run_sync(run))
            run_for_each(run, "reading back", count, options->pipeline, read_leaf);
    } else {
        /* Clean-up need not try the nodes that were never sent. */
        uint64_t in_flight = options->connections * options->pipeline;
        leaves.count = LESSER(count, runner_completed(run->runner) + in_flight);
    }
}

static const char *check_note(struct session *session, const struct request *request,
                              struct reply *reply)
{
    (void)request;
    struct runner *runner = session->driver->runner;
    if (reply->error == ZK_NO_NODE) {
        runner_fail(runner, "%s does not exist", nodes_root());
        return NULL;
    }
    char *note = slice_strdup(reader_slice(&reply->body));
    reader_stat(&reply->body);
    uint64_t digits = NAME_DIGITS;
    if (sscanf(note, NOTE_FORMAT, &leaves.count, &parents.count, &noted_value_bytes, &digits) < 3 ||
        digits == 0 || digits > NAME_DIGITS || leaves.count >= SCATTER || parents.count == 0 ||
        parents.count >= SCATTER || noted_value_bytes > MAX_VALUE_BYTES)
        runner_fail(runner, "%s was not made by 'paddock-bench fill'", nodes_root());
    parents.omitted_digits = (uint8_t)(NAME_DIGITS - digits);
    free(note);
    return NULL;
}

static void read_note(struct session *session, uint64_t number)
{
    (void)number;
    send_get(session, NULL, false, (struct request){.check = check_note, .tolerated = ZK_NO_NODE});
}

void verify_script(struct run *run)
{
    if (run->options->root == NULL)
        usage_error("verify needs the --root that fill was given");
    if (!run_connect(run, run->options->connections) || !run_sync(run) ||
        !run_for_each(run, "reading the root", 1, 1, read_note))
        return;
    nodes_init(run->options->root, noted_value_bytes);
    run_own(run, &parents);
    run_own(run, &leaves);
    /* A tree that fails the check is evidence, and stays. */
    run->owns_root = measure_each(run, "verifying", leaves.count, read_leaf);
}
