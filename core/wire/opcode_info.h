/* opcode_info.h: what is known of each opcode. The rows are in opcodes.def.
 *
 * Thread: any. */
#pragma once

#include "core/wire/protocol.h"

/* How a client's request is admitted. */
enum request_route {
    ROUTE_UNKNOWN,
    ROUTE_READ,
    ROUTE_WRITE,
    ROUTE_SYNC,
    ROUTE_TRANSFER,
    ROUTE_AUTH,
    ROUTE_SASL,
};

/* A request, transaction or reply has its fields in this order. */
enum opcode_field {
    FIELD_PATH = 1 << 0,
    FIELD_DATA = 1 << 1,
    FIELD_ACL = 1 << 2,
    FIELD_MODE = 1 << 3,
    FIELD_EPHEMERAL = 1 << 4,
    FIELD_PARENT_CVERSION = 1 << 5,
    FIELD_TTL = 1 << 6,
    FIELD_VERSION = 1 << 7,
    FIELD_TIMEOUT = 1 << 8,
    FIELD_ERROR = 1 << 9,
    FIELD_MEMBERSHIP = 1 << 10, /* a request's change to it, a reply's text of it */
    FIELD_STAT = 1 << 11,
    FIELD_PARTS = 1 << 12, /* of a multi */
    FIELD_PATHS = 1 << 13, /* of the nodes that go with a session */
    FIELDS_OF_NODE = FIELD_PATH | FIELD_DATA | FIELD_ACL,
};

enum opcode_trait {
    IN_MULTI = 1,     /* a multi request may hold it */
    IN_MULTI_TXN = 2, /* a multi transaction may */
    ONLY_IN_MULTI = 4,
    CHECKED_EAGERLY = 8, /* by enableEagerACLCheck */
};

/* A read's handler decodes, checks and answers it, so a read has only a route and a short name. */
struct opcode_info {
    const char *name;       /* of its transaction */
    const char *short_name; /* in `cons`; NULL for none */
    const char *audit_name; /* NULL if it is not audited */
    enum request_route route;
    enum watch_event event; /* on its node; 0 for none */
    int32_t permission;     /* on the parent if it creates or deletes, and otherwise on the node */
    unsigned traits;
    unsigned request; /* these three are sets of fields */
    unsigned txn;     /* 0 if no transaction has this type */
    unsigned reply;
};

enum {
    ZOOKEEPER_OPCODE_SLOTS = 128,
    OWN_OPCODE_SLOTS = 8,
    UNKNOWN_OPCODE_SLOT = ZOOKEEPER_OPCODE_SLOTS + OWN_OPCODE_SLOTS,
    OPCODE_SLOTS,
};

/* Unsigned, so that a code below the first fails the same bounds check as one above the last. */
#define OPCODE_OFFSET(opcode, first) ((uint32_t)(opcode) - (uint32_t)(first))
/* Any number's index in a table of OPCODE_SLOTS rows. */
#define OPCODE_SLOT(opcode)                                                                        \
    (OPCODE_OFFSET(opcode, OP_CLOSE_SESSION) < ZOOKEEPER_OPCODE_SLOTS                              \
         ? OPCODE_OFFSET(opcode, OP_CLOSE_SESSION)                                                 \
     : OPCODE_OFFSET(opcode, OP_TRANSFER_LEADER) < OWN_OPCODE_SLOTS                                \
         ? OPCODE_OFFSET(opcode, OP_TRANSFER_LEADER) + ZOOKEEPER_OPCODE_SLOTS                      \
         : (uint32_t)UNKNOWN_OPCODE_SLOT)

extern const struct opcode_info opcode_infos[OPCODE_SLOTS];

/* All zero for a number that has no row. */
static inline const struct opcode_info *opcode_info_of(int32_t opcode)
{
    return &opcode_infos[OPCODE_SLOT(opcode)];
}

static inline bool opcode_has(int32_t opcode, enum opcode_trait trait)
{
    return (opcode_info_of(opcode)->traits & trait) != 0;
}

static inline bool opcode_creates(int32_t opcode)
{
    return opcode_info_of(opcode)->event == WATCH_EVENT_CREATED;
}

static inline bool opcode_changes_parent(int32_t opcode)
{
    return opcode_creates(opcode) || opcode_info_of(opcode)->event == WATCH_EVENT_DELETED;
}
