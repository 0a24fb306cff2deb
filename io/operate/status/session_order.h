/* session_order.h: how sessions are named and sorted, by a member and by whoever joins the members'
 * lists.
 *
 * Thread: any. */
#pragma once

#include "core/base/check.h"

#include <jansson.h>

#define NO_SUCH_SESSION_TEXT "there is no such session"
#define NO_SUCH_NODE_TEXT "there is no such node"
#define NOT_EPHEMERAL_TEXT "the node is not ephemeral"
#define SESSION_ORDERS_TEXT "requests, bytes, watches, ephemerals, address or id"

enum session_order {
    ORDER_REQUESTS, /* these four put the most first */
    ORDER_BYTES,
    ORDER_WATCHES,
    ORDER_EPHEMERALS,
    ORDER_ADDRESS,
    ORDER_ID,
    ORDER_COUNT
};

extern const char *const session_order_names[ORDER_COUNT];

struct session_key {
    int64_t id;
    const char *address;
    double figures[ORDER_COUNT];
};

bool session_order_parse(const char *name, enum session_order *out);
/* Takes 0x and hex, or the decimal form of ZooKeeper's admin commands. No session is 0. */
bool session_id_parse(const char *text, int64_t *out);

int session_key_compare(struct session_key a, struct session_key b, enum session_order order);
/* These two sort an array in place, and keep its first `limit`. The first is for what session_json
 * makes; the second puts first the objects that have the most in a field. */
void sessions_json_rank(json_t *rows, enum session_order order, size_t limit);
void json_rank_by_field(json_t *rows, const char *field, size_t limit);

/* 0 if the object has no such number, and `otherwise` if it has no such text. */
double json_number_at(const json_t *object, const char *key);
const char *json_text_at(const json_t *object, const char *key, const char *otherwise);
