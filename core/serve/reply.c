#include "core/serve/internal.h"

#include <inttypes.h>

enum {
    LENGTH_BYTES = 4,
    ERROR_AT = LENGTH_BYTES + 12
};

struct reply reply_begin(struct client_conn *client, int32_t xid, int64_t zxid, int32_t error)
{
    struct output *out = &client->output;
    struct reply reply = {client, out->own.size, output_unsent_bytes(out)};
    uint8_t *at = buffer_extend(&out->own, LENGTH_BYTES + REPLY_HEADER_BYTES);
    store_i32(store_i64(store_i32(at + LENGTH_BYTES, xid), zxid), error);
    return reply;
}

void count_response_size(struct shard *shard, size_t bytes)
{
    shard->statistics.last_response_bytes = (int64_t)bytes;
    shard->statistics.last_response_us = shard->now_us;
}

void reply_end(struct reply reply)
{
    struct client_conn *client = reply.client;
    size_t bytes = output_unsent_bytes(&client->output) - reply.unsent_before - LENGTH_BYTES;
    store_i32(client->output.own.data + reply.header_at, (int32_t)bytes);
    count_response_size(client->shard, bytes);
    client->statistics.packets_sent++;
    client->shard->statistics.packets_sent++;
    client_conn_set_ready(client);
}

void reply_refuse(struct reply reply, int32_t error)
{
    struct buffer *own = &reply.client->output.own;
    own->size = reply.header_at + LENGTH_BYTES + REPLY_HEADER_BYTES;
    store_i32(own->data + reply.header_at + ERROR_AT, error);
}

void reply_bare(struct client_conn *client, int32_t xid, int64_t zxid, int32_t error)
{
    reply_end(reply_begin(client, xid, zxid, error));
}

bool reply_has_room(struct client_conn *client)
{
    if (UNLIKELY(client_conn_backlog_bytes(client) > LIMIT_OUTPUT_BYTES) &&
        !client_conn_is_closing(client)) {
        log_warn("closing the connection of session 0x%" PRIx64 ": over %d MiB of replies and "
                 "events are waiting for it",
                 client->session, LIMIT_OUTPUT_BYTES >> 20);
        client->shard->statistics.slow_readers_closed++;
        client_conn_close(client, CONN_DROPPED);
    }
    return !client_conn_is_closing(client);
}

void put_multi_header(struct buffer *out, int32_t type, int32_t error)
{
    put_i32(out, type);
    put_bool(out, false);
    put_i32(out, error);
}

void put_multi_error(struct buffer *out, int32_t error)
{
    put_multi_header(out, OP_ERROR, error);
    put_i32(out, error);
}

void put_multi_end(struct buffer *out)
{
    put_i32(out, -1);
    put_bool(out, true);
    put_i32(out, -1);
}

void put_event(struct buffer *out, enum watch_event event, struct slice path, int64_t zxid)
{
    size_t length_at = put_placeholder(out);
    put_i32(out, XID_EVENT);
    put_i64(out, zxid);
    put_i32(out, ZK_OK);
    put_i32(out, event);
    put_i32(out, STATE_CONNECTED);
    put_slice(out, path);
    put_length_at(out, length_at);
}

void count_reply(struct client_conn *client, int32_t opcode, int32_t xid)
{
    client->statistics.last_opcode = opcode;
    client->statistics.last_zxid = client->shard->zxid;
    if (xid >= 0)
        client->statistics.last_xid = xid;
}

void count_latency(struct client_conn *client, bool is_write, int64_t now_us, int64_t since_us,
                   int64_t replies)
{
    struct shard_statistics *all = &client->shard->statistics;
    int64_t latency_us = now_us - since_us;
    *(is_write ? &all->writes : &all->reads) += replies;
    histogram_add(is_write ? &all->write_latency_us : &all->read_latency_us, latency_us, replies);
    summary_add(&client->statistics.latency_us, latency_us, replies);
    client->statistics.last_latency_us = latency_us;
    client->statistics.last_reply_us = now_us;
}

void count_event(struct client_conn *client, size_t frame_bytes)
{
    count_response_size(client->shard, frame_bytes - LENGTH_BYTES);
    client->shard->statistics.event_bytes += (int64_t)(frame_bytes - LENGTH_BYTES);
    client->statistics.packets_sent++;
    client->shard->statistics.packets_sent++;
    client->shard->statistics.events_sent++;
}
