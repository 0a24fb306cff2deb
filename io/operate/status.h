/* status.h: answers the four-letter words, on threads of its own.
 *
 * Thread: the main thread, but for status_handle_word. */
#pragma once

#include "io/server/reactor/reactor_group.h"

struct replica;
struct status;
struct server_parts;

struct status *status_create(const struct settings *settings, struct replica *replica);
/* Completes the description of the server, which lasts as long as the status. status_start must
 * follow. */
struct server_parts *status_attach(struct status *status, struct reactor_group *reactor_group,
                                   const struct authenticator *authenticator,
                                   struct audit_log *audit);
/* Words wait until this. If the server `will_run`, status_retire must follow. */
void status_start(struct status *status, bool will_run);
/* For reactor_group_services, with the status as its context. */
void status_handle_word(void *context, struct word_request *request);
/* Any thread. After it the replica is left alone, and words get no reply. */
void status_retire(struct status *status);
/* Between reactor_group_close and reactor_group_stop. Accepts NULL. */
void status_destroy(struct status *status);
