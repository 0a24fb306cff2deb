/* door.h: the connections of one HTTP port, and the limits that libevent does not set on them:
 * how many there are, how long a whole request may take, and who may send a large one.
 *
 * Thread: the HTTP thread, or any one while that is not running. */
#pragma once

#include "io/admin/http.h"

struct door;
struct event_base;
struct evhttp_request;
struct guest;

enum {
    LONGEST_TRANSFER_MS = 60 * 60 * 1000 /* of a snapshot, either way */
};

struct door_owner {
    /* Reading stops, and no time limit runs, until guest_begin_answer. */
    void (*on_request)(void *context, const struct http_site *site, struct guest *guest,
                       struct evhttp_request *request);
    /* The guest of a request that has not been released is gone. */
    void (*on_gone)(void *exchange);
    void *context;
};

struct door *door_open(struct event_base *base, const struct http_site *site, int32_t patience_ms,
                       struct door_owner owner);
/* Frees the requests of the guests that are still there. */
void door_close(struct door *door);

/* Its strings last until the guest is gone. */
struct http_client guest_client(const struct guest *guest);
/* `exchange` is what on_gone gets. NULL releases the request to libevent. */
void guest_attach(struct guest *guest, void *exchange);
/* Starts the time limit for taking an answer. */
void guest_begin_answer(struct guest *guest, bool is_transfer);
