/* protocol.h: the numbers of ZooKeeper's client protocol. */
#pragma once

#include "core/base/check.h"

/* Clients and exporters parse the leading digits. */
#define SERVER_VERSION "3.9.5-paddock-" PADDOCK_VERSION

/* Transactions use the same numbers as their types. */
enum opcode {
    OP_CLOSE_SESSION = -11,
    OP_CREATE_SESSION = -10,
    OP_ERROR = -1,
    OP_CREATE = 1,
    OP_DELETE = 2,
    OP_EXISTS = 3,
    OP_GET_DATA = 4,
    OP_SET_DATA = 5,
    OP_GET_ACL = 6,
    OP_SET_ACL = 7,
    OP_GET_CHILDREN = 8,
    OP_SYNC = 9,
    OP_PING = 11,
    OP_GET_CHILDREN2 = 12,
    OP_CHECK = 13,
    OP_MULTI = 14,
    OP_CREATE2 = 15,
    OP_RECONFIG = 16,
    OP_CHECK_WATCHES = 17,
    OP_REMOVE_WATCHES = 18,
    OP_CREATE_CONTAINER = 19,
    OP_DELETE_CONTAINER = 20,
    OP_CREATE_TTL = 21,
    OP_MULTI_READ = 22,
    OP_AUTH = 100,
    OP_SET_WATCHES = 101,
    OP_SASL = 102,
    OP_GET_EPHEMERALS = 103,
    OP_GET_ALL_CHILDREN_NUMBER = 104,
    OP_SET_WATCHES2 = 105,
    OP_ADD_WATCH = 106,
    OP_WHO_AM_I = 107,
    /* Paddock's own. The body is an i64 member id; the reply has none. Needs ADMIN on "/". */
    OP_TRANSFER_LEADER = 0x5001,
};

enum zk_error {
    ZK_OK = 0,
    ZK_SYSTEM_ERROR = -1,
    ZK_RUNTIME_INCONSISTENCY = -2,
    ZK_CONNECTION_LOSS = -4,
    ZK_MARSHALLING_ERROR = -5,
    ZK_UNIMPLEMENTED = -6,
    ZK_OPERATION_TIMEOUT = -7,
    ZK_BAD_ARGUMENTS = -8,
    ZK_UNKNOWN_SESSION = -12,
    ZK_NEW_CONFIG_NO_QUORUM = -13,
    ZK_RECONFIG_IN_PROGRESS = -14,
    ZK_NO_NODE = -101,
    ZK_NO_AUTH = -102,
    ZK_BAD_VERSION = -103,
    ZK_NO_CHILDREN_FOR_EPHEMERALS = -108,
    ZK_NODE_EXISTS = -110,
    ZK_NOT_EMPTY = -111,
    ZK_SESSION_EXPIRED = -112,
    ZK_INVALID_ACL = -114,
    ZK_AUTH_FAILED = -115,
    ZK_SESSION_MOVED = -118,
    ZK_NOT_READ_ONLY = -119,
    ZK_EPHEMERAL_ON_LOCAL_SESSION = -120,
    ZK_NO_WATCHER = -121,
    ZK_RECONFIG_DISABLED = -123,
    ZK_SESSION_CLOSED_REQUIRE_AUTH = -124,
    ZK_QUOTA_EXCEEDED = -125,
    ZK_THROTTLED = -127,
};

enum special_xid {
    XID_EVENT = -1,
    XID_PING = -2,
    XID_AUTH = -4,
    XID_SET_WATCHES = -8
};

enum create_mode {
    CREATE_PERSISTENT,
    CREATE_EPHEMERAL,
    CREATE_SEQUENTIAL,
    CREATE_EPHEMERAL_SEQUENTIAL,
    CREATE_CONTAINER,
    CREATE_TTL,
    CREATE_TTL_SEQUENTIAL,
};

enum permission {
    PERM_READ = 1,
    PERM_WRITE = 2,
    PERM_CREATE = 4,
    PERM_DELETE = 8,
    PERM_ADMIN = 16,
    PERM_ALL = 31,
};

enum watch_event {
    WATCH_EVENT_CREATED = 1,
    WATCH_EVENT_DELETED,
    WATCH_EVENT_DATA_CHANGED,
    WATCH_EVENT_CHILDREN_CHANGED,
};

/* What checkWatches and removeWatches name. */
enum watcher_type {
    WATCHER_CHILDREN = 1,
    WATCHER_DATA,
    WATCHER_ANY,
    WATCHER_PERSISTENT,
    WATCHER_RECURSIVE,
};

enum add_watch_mode {
    ADD_WATCH_PERSISTENT,
    ADD_WATCH_RECURSIVE
};

enum {
    ANY_VERSION = -1,
    STATE_CONNECTED = 3,
    PASSWORD_BYTES = 16,
    REQUEST_HEADER_BYTES = 8,
    REPLY_HEADER_BYTES = 16,
    DEFAULT_MAX_FRAME_BYTES = 0xfffff,
};

static inline int64_t zxid_make(int64_t epoch, uint32_t counter)
{
    return (int64_t)((uint64_t)epoch << 32 | counter);
}

static inline int64_t zxid_epoch(int64_t zxid)
{
    return zxid >> 32;
}

static inline uint32_t zxid_counter(int64_t zxid)
{
    return (uint32_t)zxid;
}
