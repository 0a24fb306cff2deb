/* status.h: answers the four-letter words and runs the HTTP server, on threads of its own.
 *
 * Thread: the main thread, but for status_handle_word. */
#pragma once

#include "io/reactor/front.h"

struct replica;
struct status;

struct status *status_create(const struct settings *settings, struct replica *replica);
/* Words wait until this. Returns 0, and then status_retire must follow, or the exit code. */
int status_start(struct status *status, struct front *front,
                 const struct authenticator *authenticator, struct error *error);
/* For front_services, with the status as its context. */
void status_handle_word(void *context, struct word_request *request);
/* Any thread. After it the replica is left alone, and words get no reply. */
void status_retire(struct status *status);
/* Between front_close and front_stop. Accepts NULL. */
void status_destroy(struct status *status);
