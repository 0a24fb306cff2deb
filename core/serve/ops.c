#include "core/serve/internal.h"

/* Unsigned, so that a code below the lowest fails the same bounds check. */
#define SLOT(opcode) ((uint32_t)(opcode) - (uint32_t)OP_CLOSE_SESSION)

/* check, createSession and deleteContainer are not for clients to send on their own. */
static const struct op_route routes[] = {
    [SLOT(OP_CLOSE_SESSION)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_CREATE)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_DELETE)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_EXISTS)] = {ROUTE_READ, read_exists},
    [SLOT(OP_GET_DATA)] = {ROUTE_READ, read_data},
    [SLOT(OP_SET_DATA)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_GET_ACL)] = {ROUTE_READ, read_acl},
    [SLOT(OP_SET_ACL)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_GET_CHILDREN)] = {ROUTE_READ, read_children},
    [SLOT(OP_SYNC)] = {ROUTE_SYNC, NULL},
    [SLOT(OP_PING)] = {ROUTE_READ, read_nothing},
    [SLOT(OP_GET_CHILDREN2)] = {ROUTE_READ, read_children_and_stat},
    [SLOT(OP_MULTI)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_CREATE2)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_RECONFIG)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_CHECK_WATCHES)] = {ROUTE_READ, watch_request_check},
    [SLOT(OP_REMOVE_WATCHES)] = {ROUTE_READ, watch_request_remove},
    [SLOT(OP_CREATE_CONTAINER)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_CREATE_TTL)] = {ROUTE_WRITE, NULL},
    [SLOT(OP_MULTI_READ)] = {ROUTE_READ, read_many},
    [SLOT(OP_AUTH)] = {ROUTE_AUTH, NULL},
    [SLOT(OP_SET_WATCHES)] = {ROUTE_READ, watch_request_restore},
    [SLOT(OP_SASL)] = {ROUTE_SASL, NULL},
    [SLOT(OP_GET_EPHEMERALS)] = {ROUTE_READ, read_ephemerals},
    [SLOT(OP_GET_ALL_CHILDREN_NUMBER)] = {ROUTE_READ, read_descendant_count},
    [SLOT(OP_SET_WATCHES2)] = {ROUTE_READ, watch_request_restore_all},
    [SLOT(OP_ADD_WATCH)] = {ROUTE_READ, watch_request_add},
    [SLOT(OP_WHO_AM_I)] = {ROUTE_READ, read_identities},
};

struct op_route op_route_of(int32_t opcode)
{
    if (SLOT(opcode) < ARRAY_COUNT(routes))
        return routes[SLOT(opcode)];
    return (struct op_route){opcode == OP_TRANSFER_LEADER ? ROUTE_TRANSFER : ROUTE_UNKNOWN, NULL};
}

void serve_read(struct caller *caller, int32_t xid, int32_t opcode, struct slice body,
                struct slice identities)
{
    struct read read = {caller, identities, reader_of(body), 0};
    read_handler *handle = routes[SLOT(opcode)].handle;
    int64_t zxid = caller->desk->zxid;
    count_reply(caller, opcode, xid);

    /* The events that these two send go before their reply. */
    if (opcode == OP_SET_WATCHES || opcode == OP_SET_WATCHES2) {
        int32_t error = handle(&read);
        reply_bare(caller, xid, zxid, error);
        return;
    }
    struct reply reply = reply_begin(caller, opcode == OP_PING ? XID_PING : xid, zxid, ZK_OK);
    int32_t error = handle(&read);
    if (error != ZK_OK)
        reply_refuse(reply, error);
    reply_end(reply);
}
