#include "tools/paddock/locks/claim.h"

enum {
    SEQUENCE_DIGITS = 10,
    STEP_AGAIN = 1, /* no zk_error is positive */
    MOST_MISSING_PARENTS = 10,
};

/* NULL for a name that is not in the queue. The digits are padded, so they sort as text. */
static const char *sequence_of(const char *name)
{
    size_t size = strlen(name);
    const char *digits = name + size - LESSER(size, SEQUENCE_DIGITS);
    return strspn(digits, "0123456789") == SEQUENCE_DIGITS ? digits : NULL;
}

static int32_t create_with_parents(struct claim *claim, const char *path, enum create_mode mode)
{
    struct new_node node = claim->wanted;
    node.path = path;
    node.mode = mode;
    /* A queue's folders are containers, so that they leave no litter; one may go at any moment. */
    enum create_mode parent_mode = claim->queue_tag != NULL ? CREATE_CONTAINER : CREATE_PERSISTENT;

    claim->session = client_state(claim->client)->session;
    int32_t result = client_create_node(claim->client, &node, NULL, NULL);
    for (int round = 0; result == ZK_NO_NODE && round < MOST_MISSING_PARENTS; round++) {
        result = client_create_parents(claim->client, &node, parent_mode);
        if (result == ZK_OK)
            result = client_create_node(claim->client, &node, NULL, NULL);
    }
    claim->create_unsure = !client_was_answered(result);
    return result;
}

/* The earliest name with the prefix: a create that was given up for lost may still land, later. */
static const char *find_own(const struct names *names, const char *prefix)
{
    for (size_t i = 0; i < names->count; i++) {
        if (slice_starts_with(slice_text(names->items[i]), slice_text(prefix)) &&
            sequence_of(names->items[i]) != NULL)
            return names->items[i];
    }
    return NULL;
}

static const char *find_predecessor(const struct names *names, const char *own)
{
    const char *best = NULL;
    for (size_t i = 0; i < names->count; i++) {
        const char *sequence = sequence_of(names->items[i]);
        if (sequence != NULL && strcmp(sequence, sequence_of(own)) < 0 &&
            (best == NULL || strcmp(sequence, sequence_of(best)) > 0))
            best = names->items[i];
    }
    return best;
}

/* Watches a node: the claim is won if it is this session's. */
static int32_t examine(struct claim *claim, const char *path)
{
    struct zk_stat stat;
    /* Unlike exists, getData leaves no watch on a node that has already gone. */
    int32_t result = client_get(claim->client, path, true, NULL, &stat);
    if (result != ZK_OK)
        return result == ZK_NO_NODE ? STEP_AGAIN : result;
    if (stat.ephemeral_owner == 0)
        return ZK_NODE_EXISTS;
    if (stat.ephemeral_owner == client_state(claim->client)->session) {
        claim->node = must_strdup(path);
        claim->token = stat.czxid;
    }
    return ZK_OK;
}

static int32_t step_in_queue(struct claim *claim)
{
    /* The session's id in the name finds the node again when the answer to its create is lost. */
    int64_t session = client_state(claim->client)->session;
    char *prefix = must_format("_c_%016lx-%s-", session, claim->queue_tag);
    struct names names = {0};
    int32_t result = ZK_OK;
    if (claim->session == session)
        result = client_children(claim->client, claim->wanted.path, false, &names, NULL);

    if (result == ZK_OK || result == ZK_NO_NODE) {
        const char *own = find_own(&names, prefix);
        const char *ahead = own != NULL ? find_predecessor(&names, own) : NULL;
        char *path = path_below(claim->wanted.path, ahead != NULL ? ahead
                                                    : own != NULL ? own
                                                                  : prefix);
        if (own != NULL)
            result = examine(claim, path);
        else if ((result = create_with_parents(claim, path, CREATE_EPHEMERAL_SEQUENTIAL)) == ZK_OK)
            result = STEP_AGAIN;
        free(path);
    }
    names_free(&names);
    free(prefix);
    return result;
}

static int32_t step_at_path(struct claim *claim)
{
    int32_t result = create_with_parents(claim, claim->wanted.path, CREATE_EPHEMERAL);
    return result == ZK_OK || result == ZK_NODE_EXISTS ? examine(claim, claim->wanted.path)
                                                       : result;
}

int32_t claim_try(struct claim *claim)
{
    claim_free(claim);
    int32_t result = STEP_AGAIN;
    while (result == STEP_AGAIN) {
        /* The new server may not yet have applied a create that the old one passed on. */
        result =
            claim->create_unsure ? client_sync(claim->client, "/") : client_connect(claim->client);
        if (result != ZK_OK)
            break;
        claim->create_unsure = false;
        result = claim->queue_tag != NULL ? step_in_queue(claim) : step_at_path(claim);
    }
    return result;
}

void claim_free(struct claim *claim)
{
    free(claim->node);
    claim->node = NULL;
}
