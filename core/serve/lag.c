/* lag.c: what a shard may do while it has not taken every published entry.
 *
 * A request has to wait for the entries that were published when it came, since another shard may
 * have acknowledged them. But a ping may go ahead, and so may a read of a node that has not changed
 * since the shard's view: its reply is the same at both, and so is the effect of its watch. */
#include "core/serve/internal.h"

/* Whatever has been applied, published or not. What is found at it is only compared. */
#define NEWEST_VIEW (UINT64_MAX - 1)

static bool is_unchanged(const struct shard *shard, struct slice body)
{
    struct reader r = reader_of(body);
    struct slice path = reader_slice(&r);
    if (slice_is_null(path))
        return false;
    const struct node *node = view_find(shard->tree, shard->view, path);
    /* A node that is missing at both may have lived in between, and would fire a new watch. */
    return node != NULL && view_find(shard->tree, NEWEST_VIEW, path) == node &&
           view_version(node, NEWEST_VIEW) == view_version(node, shard->view);
}

static bool may_overtake(const struct client_conn *client, struct slice frame)
{
    const struct shard *shard = client->shard;
    if (client->stage != CONN_IN_SESSION || client->first != NULL || shard->service_will_change ||
        frame.size < REQUEST_HEADER_BYTES)
        return false;
    switch (load_i32(frame.data + sizeof(int32_t))) {
    case OP_PING:
        return true;
    case OP_EXISTS:
    case OP_GET_DATA:
    case OP_GET_ACL:
    case OP_GET_CHILDREN:
    case OP_GET_CHILDREN2:
        return is_unchanged(shard, slice_from(frame, REQUEST_HEADER_BYTES));
    default:
        return false;
    }
}

static bool has_its_entries(const struct client_conn *client)
{
    /* Halfway through a transaction some watchers have heard of what the view does not show. */
    return client->shard->entries_taken >= client->awaited_entries && client->shard->ops_fired == 0;
}

bool lag_admits(struct client_conn *client, struct slice frame, size_t input_bytes)
{
    if (client->awaiting_bytes < sizeof(int32_t) + frame.size) {
        client->awaiting_bytes = input_bytes;
        client->awaited_entries = client->shard->entries_published;
    }
    return has_its_entries(client) || may_overtake(client, frame);
}

bool lag_session_has_ended(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    /* A local session may never have been in the tree. */
    return shard->tree != NULL &&
           view_find_session(shard->tree, NEWEST_VIEW, client->session) == NULL &&
           (!client->local_session ||
            view_find_session(shard->tree, shard->view, client->session) != NULL);
}

bool lag_hides_end_of_session(const struct client_conn *client)
{
    const struct shard *shard = client->shard;
    return shard_is_behind(shard) &&
           (client->stage == CONN_IN_SESSION || client->stage == CONN_LEAVING) &&
           lag_session_has_ended(client) &&
           view_find_session(shard->tree, shard->view, client->session) != NULL;
}

void lag_release(struct shard *shard)
{
    LIST_EACH (link, &shard->awaiting_entries) {
        struct client_conn *client = CONTAINER_OF(link, struct client_conn, in_line);
        if (has_its_entries(client))
            turn_release(client);
    }
}
