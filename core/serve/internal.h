/* internal.h: what the files of core/serve ask of one another. */
#pragma once

#include "core/serve/shard.h"
#include "core/wire/limits.h"
#include "core/wire/opcode_info.h"

/* reply.c */

struct reply {
    struct client_conn *client;
    size_t header_at;
    size_t unsent_before;
};

/* The body goes to the connection's output between these two. */
struct reply reply_begin(struct client_conn *client, int32_t xid, int64_t zxid, int32_t error);
void reply_end(struct reply reply);
/* Turns a begun reply that has no shared bytes yet into a bare error. */
void reply_refuse(struct reply reply, int32_t error);
void reply_bare(struct client_conn *client, int32_t xid, int64_t zxid, int32_t error);
/* Drops a connection that has let LIMIT_OUTPUT_BYTES pile up. False if it can take no more. */
bool reply_has_room(struct client_conn *client);
void put_multi_header(struct buffer *out, int32_t type, int32_t error);
void put_multi_error(struct buffer *out, int32_t error);
void put_multi_end(struct buffer *out);
void put_event(struct buffer *out, enum watch_event event, struct slice path, int64_t zxid);
/* `frame_bytes` includes the length in front. */
void count_event(struct client_conn *client, size_t frame_bytes);
void count_response_size(struct shard *shard, size_t bytes);
void count_reply(struct client_conn *client, int32_t opcode, int32_t xid);
void count_latency(struct client_conn *client, bool is_write, int64_t now_us, int64_t since_us,
                   int64_t replies);

/* ops.c */

struct read {
    struct client_conn *client;
    struct slice identities;
    struct reader body;
    size_t access_cost_bytes;
    size_t header_at; /* of its reply */
};

/* Appends the reply's body, or returns an error before it has shared any bytes. */
typedef int32_t read_handler(struct read *read);

/* Answers a read at the shard's view. */
void serve_read(struct client_conn *client, int32_t xid, int32_t opcode, struct slice body,
                struct slice identities);

/* reads.c and watch_requests.c */

read_handler read_exists, read_data, read_acl, read_children, read_children_and_stat, read_many,
    read_ephemerals, read_descendant_count, read_identities, read_nothing;
read_handler watch_request_add, watch_request_check, watch_request_remove, watch_request_restore,
    watch_request_restore_all;
/* About how large the reply will be, judging by the tree as it is now. */
size_t read_estimate_bytes(const struct shard *shard, int32_t opcode, struct slice body);
/* Whether it would take much work or memory now. */
bool read_is_costly(struct client_conn *client, int32_t opcode, struct slice body);
int32_t read_set_watch(const struct read *read, struct slice path, enum watch_kind kind);

/* long_reads.c */

/* Appends the node's children, or the count of its descendants, or a gap for them. */
void long_read_put(const struct read *read, const struct node *node, enum reply_part part);
bool long_read_is_costly(struct shard *shard, const struct node *node, enum reply_part part);
/* About how long the node's child list is, or 0 if it is encoded already. */
size_t long_read_unencoded_bytes(struct shard *shard, const struct node *node);
/* Whether those under way have to wait for room in the output budget. */
bool long_reads_await_budget(const struct shard *shard);
void long_reads_advance(struct shard *shard);
/* For a connection whose output will not be sent. */
void long_reads_forget(struct client_conn *client);
/* Drops the connections that wait for one. */
void long_reads_cancel(struct shard *shard);

/* turn.c */

/* False if it has to wait among `costly_reads`. */
bool turn_admits_read(struct client_conn *client, int32_t opcode, struct slice body);
/* Keeps its place if it is in that line already. NULL is no line. */
void turn_wait_in(struct client_conn *client, struct list *line);
void turn_release(struct client_conn *client);
void turn_send_later(struct client_conn *client);
/* It takes nothing more from now on, but ending its socket costs as much as a send. */
void turn_drop_later(struct client_conn *client);

static inline size_t turn_work_left(const struct shard *shard)
{
    return GREATER(shard->work_limit, shard->work + SMALL_WORK) - shard->work;
}

/* lag.c */

/* For a shard that is behind. `input_bytes` have come, from the frame's length on. False if it has
 * to wait among `awaiting_entries`. */
bool lag_admits(struct client_conn *client, struct slice frame, size_t input_bytes);
/* By all that has been applied, whether the shard has taken it or not. */
bool lag_session_has_ended(const struct client_conn *client);
/* Whether an entry that is not yet taken ends the session. That entry will close the connection. */
bool lag_hides_end_of_session(const struct client_conn *client);
void lag_release(struct shard *shard);

/* shedding.c */

void shedding_enforce_budgets(struct shard *shard);
void shedding_review_lag(struct shard *shard);
/* Waits for the connection's turn to close, since thousands of lines at once would stall a shard.
 */
void shedding_log(struct client_conn *client);

/* admission.c */

/* Charges for the whole of the large frame that has begun to come. */
void admission_reserve_frame(struct client_conn *client);

/* queue.c */

struct request *request_enqueue(struct client_conn *client, int32_t xid, int32_t opcode,
                                struct slice body, size_t reply_bytes);
void request_submit(struct request *request, enum submission_kind kind);
/* False if the connection has to wait before it submits another. */
bool queue_may_submit(struct client_conn *client);
/* Answers the requests at the front that wait for nothing. */
void queue_serve_ready(struct client_conn *client);
void queue_complete(struct request *own, const struct stream_entry *entry);
void queue_abandon(struct client_conn *client);
void identity_set_release(struct identity_set *set);

/* lease.c */

/* Whether the input that has come may be served now. If not, the connection is held or closed. */
bool lease_admits(struct client_conn *client, bool is_word);
int64_t lease_longest_silence_us(const struct client_conn *client);
bool lease_lets_send(struct client_conn *client);

/* handshake.c */

void handshake_receive(struct client_conn *client, struct slice frame);
void handshake_complete(const struct request *own, int32_t error);

/* writes.c */

void write_admit(struct client_conn *client, int32_t xid, int32_t opcode, struct slice body);
void write_reply(const struct request *own, const struct stream_entry *entry);

/* events.c */

/* Goes on from `ops_fired`. False if the turn was spent first. */
bool events_fire(struct shard *shard, const struct applied_entry *entry);

/* shard.c */

struct client_conn *shard_find_session(const struct shard *shard, int64_t session);

static inline void shard_sample(struct shard *shard, enum sample_kind kind, struct slice path,
                                int64_t session)
{
    if (sampler_is_due(&shard->sampler))
        sampler_take(&shard->sampler, kind, path, session, shard->now_us);
}

static inline size_t request_memory_bytes(const struct request *request)
{
    return sizeof *request + request->body_bytes;
}

static inline struct slice request_body(const struct request *request)
{
    return slice_of(request->body, request->body_bytes);
}

static inline struct slice client_conn_identities(const struct client_conn *client)
{
    return buffer_slice(&client->identities->bytes);
}

static inline struct slice client_conn_address(const struct client_conn *client)
{
    return identity_set_address(client->identities);
}
