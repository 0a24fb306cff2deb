/* ck.h: the two things Paddock takes from Concurrency Kit. Only ck.c includes its headers: they
 * are not C++, and ThreadSanitizer has to be told what their assembly orders. */
#pragma once

#include "core/base/slice.h"

/* Deferred freeing. Thread: one writer, and any number of readers with a handle each. */
struct grace;
struct grace_reader;

struct grace *grace_create(void);
/* Frees all that is retired. Every reader must be closed. */
void grace_destroy(struct grace *grace);
/* Frees `memory` once no section that could have reached it is open. */
void grace_retire(struct grace *grace, void *memory);

enum grace_state {
    GRACE_EMPTY,
    GRACE_RIPE,
    GRACE_WAITING
};
/* Frees a bounded amount, and says what is left. */
enum grace_state grace_poll(struct grace *grace);

struct grace_reader *grace_reader_open(struct grace *grace);
void grace_reader_close(struct grace_reader *reader);
void grace_enter(struct grace_reader *reader);
void grace_leave(struct grace_reader *reader);

/* A bounded queue of pointers. Thread: one producer and one consumer. */
struct channel;

/* `slots` is a power of two, and one of them stays free. */
struct channel *channel_create(unsigned slots);
void channel_destroy(struct channel *channel);
bool channel_put(struct channel *channel, void *item);
/* NULL if empty. */
void *channel_take(struct channel *channel);
bool channel_is_empty(struct channel *channel);
