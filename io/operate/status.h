/* status.h: answers the four-letter words, on threads of its own.
 *
 * Thread: the main thread, but for status_handle_word. */
#pragma once

#include "io/server/reactor/front.h"

struct replica;
struct status;
struct subject;

struct status *status_create(const struct settings *settings, struct replica *replica);
/* Completes the description of the server, which lasts as long as the status. status_start must
 * follow. */
struct subject *status_attach(struct status *status, struct front *front,
                              const struct authenticator *authenticator);
/* Words wait until this. If the server `will_run`, status_retire must follow. */
void status_start(struct status *status, bool will_run);
/* For front_services, with the status as its context. */
void status_handle_word(void *context, struct word_request *request);
/* Any thread. After it the replica is left alone, and words get no reply. */
void status_retire(struct status *status);
/* Between front_close and front_stop. Accepts NULL. */
void status_destroy(struct status *status);
