/* Finds what a server would refuse, before a plan's first write. */
#include "core/acl/access.h"
#include "core/tree/path.h"
#include "core/wire/client_codec.h"
#include "io/os/random.h"
#include "tools/paddock/history/plan.h"
#include "tools/paddock/history/progress.h"

enum {
    /* Each takes about 100 bytes of every member's log. */
    MOST_ADVANCES = 10 * 1000 * 1000,
    SMALLEST_PROBED_BYTES = 32 << 10,
};

char *step_name(const struct step *step)
{
    return step->line > 0 ? must_format("line %ld: %.*s", step->line, SLICE_ARGS(step->node.path))
                          : slice_strdup(step->node.path);
}

static int refuse(const struct step *step, const char *why, struct error *error)
{
    char *name = step_name(step);
    error_set(error, "%s: %s", name, why);
    free(name);
    return -1;
}

static struct slice acl_of_one(struct buffer *room, struct acl_entry entry)
{
    room->size = 0;
    put_i32(room, 1);
    put_acl_entry(room, entry);
    return buffer_slice(room);
}

/* Other schemes are ZooKeeper's plug-ins, which only their server can judge. */
static bool acl_is_well_formed(struct slice acl)
{
    static const char *const schemes[] = {"world", "digest", "ip", "sasl", "x509"};
    const struct access_policy policy = {
        .digest_scheme = true, .sasl_scheme = true, .x509_scheme = true};
    if (slice_equal(acl, acl_open()))
        return true;
    struct buffer one = {0}, fixed = {0};
    struct reader r = reader_of(acl);
    bool sound = true;
    for (int32_t left = reader_i32(&r); left > 0 && sound && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        for (size_t i = 0; i < ARRAY_COUNT(schemes); i++) {
            if (slice_is(entry.scheme, schemes[i]))
                sound = acl_fix_up(&policy, acl_of_one(&one, entry), SLICE_NULL, SIZE_MAX,
                                   &fixed) == ZK_OK;
        }
    }
    buffer_free(&one);
    buffer_free(&fixed);
    return sound;
}

static int check_step(const struct call *call, const struct step *step, struct error *error)
{
    if (client_state(call->client)->chroot[0] == 0 &&
        path_is_within(step->node.path, slice_text(SYSTEM_PATH)))
        return refuse(step, "the server keeps the nodes under " SYSTEM_PATH, error);
    if (step->line > 0 && acl_hides_hashes(step->node.acl))
        return refuse(step, "a digest in its ACL has x for a hash, which would match nobody",
                      error);
    if (step->line > 0 && !acl_is_well_formed(step->node.acl))
        return refuse(step, "an id in its ACL is not valid for its scheme", error);
    return 0;
}

int plan_check(const struct call *call, const struct plan *plan, struct error *error)
{
    if (plan->advance_total > MOST_ADVANCES)
        return error_set(error,
                         "keeping sequence numbers from repeating would take %ld creates and "
                         "deletes, and the limit is %d; --no-sequences leaves them as they are",
                         plan->advance_total, MOST_ADVANCES);
    struct spool_cursor cursor = {.spool = &plan->steps};
    int result = 0;
    for (struct step step; result == 0 && plan_next(&cursor, &step);)
        result = check_step(call, &step, error);
    spool_cursor_free(&cursor);
    return result;
}

struct prober {
    struct client *client;
    char *path; /* whose parent does not exist, which servers find out last */
    struct names schemes;
    bool has_tried_ttl;
    size_t largest_bytes;
    char *largest_name;
};

static int32_t probe(const struct prober *prober, struct new_node node)
{
    node.path = prober->path;
    client_lift_chroot(prober->client, true);
    int32_t result = client_create_node(prober->client, &node, NULL, NULL);
    client_lift_chroot(prober->client, false);
    return result == ZK_NO_NODE ? ZK_OK : result;
}

static bool is_new_scheme(struct prober *prober, struct slice scheme)
{
    for (size_t i = 0; i < prober->schemes.count; i++) {
        if (slice_is(scheme, prober->schemes.items[i]))
            return false;
    }
    names_add(&prober->schemes, scheme);
    return !slice_is(scheme, "world");
}

static int probe_step(struct prober *prober, const struct step *step, struct error *error)
{
    struct buffer one = {0};
    struct reader r = reader_of(step->node.acl);
    int32_t result = ZK_OK;
    for (int32_t left = reader_i32(&r); left > 0 && result == ZK_OK && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        if (is_new_scheme(prober, entry.scheme))
            result = probe(prober, (struct new_node){.acl = acl_of_one(&one, entry)});
    }
    buffer_free(&one);
    if (result == ZK_OK && step->action == STEP_CREATE && step->node.kind == KIND_TTL &&
        !prober->has_tried_ttl) {
        prober->has_tried_ttl = true;
        result = probe(prober, (struct new_node){.mode = CREATE_TTL, .ttl_ms = step->node.ttl_ms});
    }
    if (result == ZK_UNIMPLEMENTED)
        return refuse(step, "it is a TTL node, and the server lacks extendedTypesEnabled", error);
    if (result != ZK_OK)
        return refuse(step, client_explain(prober->client, result), error);

    size_t bytes = strlen(client_state(prober->client)->chroot) + step->node.path.size +
                   step->node.data.size + step->node.acl.size;
    if (bytes > prober->largest_bytes) {
        prober->largest_bytes = bytes;
        free(prober->largest_name);
        prober->largest_name = step_name(step);
    }
    return 0;
}

/* A server hangs up on a request that is too long. */
static int probe_size(const struct prober *prober, struct error *error)
{
    if (prober->largest_bytes < SMALLEST_PROBED_BYTES)
        return 0;
    size_t bytes = prober->largest_bytes - strlen(prober->path) - acl_open().size;
    uint8_t *zeros = must_zalloc(bytes);
    int32_t result = probe(prober, (struct new_node){.data = slice_of(zeros, bytes)});
    free(zeros);
    if (result == ZK_OK)
        return 0;
    return error_set(error, "%s: the server does not take %zu bytes (%s); see jute.maxbuffer",
                     prober->largest_name, prober->largest_bytes,
                     client_explain(prober->client, result));
}

int plan_probe(const struct call *call, const struct plan *plan, struct error *error)
{
    int32_t synced = client_refresh(call->client);
    if (!client_was_answered(synced))
        return error_set(error, "%s", client_explain(call->client, synced));
    struct prober prober = {
        .client = call->client,
        .path = must_format("/paddock-probe-%08x%08x/node", random_u32(), random_u32()),
        .largest_bytes = SMALLEST_PROBED_BYTES - 1};
    struct spool_cursor cursor = {.spool = &plan->steps};
    int result = 0;
    for (struct step step; result == 0 && plan_next(&cursor, &step);)
        result = probe_step(&prober, &step, error);
    if (result == 0)
        result = probe_size(&prober, error);
    spool_cursor_free(&cursor);
    names_free(&prober.schemes);
    free(prober.largest_name);
    free(prober.path);
    return result;
}

int lacks_parent(const struct call *call, const char *top, const struct subtree *present,
                 struct error *error)
{
    if (present->count > 0)
        return 0;
    char *whole = client_server_path(call->client, top);
    char *parent = slice_strdup(path_as_shown(path_parent(slice_text(whole))));
    client_refresh(call->client);
    client_lift_chroot(call->client, true);
    int32_t result = client_exists(call->client, parent, false, NULL);
    client_lift_chroot(call->client, false);
    if (result == ZK_NO_NODE)
        error_set(error, "%s: its parent %s is not there", top, parent);
    else if (!client_was_answered(result))
        error_set(error, "%s", client_explain(call->client, result));
    free(parent);
    free(whole);
    return client_was_answered(result) ? result == ZK_NO_NODE : -1;
}
