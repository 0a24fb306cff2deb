#include "core/serve/internal.h"

static read_handler *const handlers[OPCODE_SLOTS] = {
#define READ_OP(opcode, handle, ...) [OPCODE_SLOT(opcode)] = (handle),
#include "core/wire/opcodes.def"
};

void serve_read(struct client_conn *client, int32_t xid, int32_t opcode, struct slice body,
                struct slice identities)
{
    struct read read = {client, identities, reader_of(body), 0, client->output.own.size};
    read_handler *handle = handlers[OPCODE_SLOT(opcode)];
    ASSERT(handle != NULL);
    int64_t zxid = client->shard->zxid;
    count_reply(client, opcode, xid);

    /* The events that these two send go before their reply. */
    if (opcode == OP_SET_WATCHES || opcode == OP_SET_WATCHES2) {
        int32_t error = handle(&read);
        reply_bare(client, xid, zxid, error);
        return;
    }
    struct reply reply = reply_begin(client, opcode == OP_PING ? XID_PING : xid, zxid, ZK_OK);
    int32_t error = handle(&read);
    if (error != ZK_OK)
        reply_refuse(reply, error);
    reply_end(reply);
}
