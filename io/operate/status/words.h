/* words.h: the text of each four-letter word.
 *
 * Thread: any; for word_answer, one that has no loop of its own. */
#pragma once

#include "io/operate/status/stats.h"

/* Each has a thread, so that a word waits only for its own kind. */
enum word_cost {
    WORD_QUICK,
    WORD_MONITORS, /* polled by monitoring; its stats have the host figures */
    WORD_LISTS,    /* takes time in proportion to the connections, sessions or watches */
    WORD_COSTS,
};

struct word_call {
    struct server_parts *server;
    struct server_stats *stats; /* only for a word that needs service */
    int64_t argument;
    struct buffer *out;
};

struct word {
    const char *letters;
    enum word_cost cost;
    bool needs_service;
    void (*put)(struct word_call *call);
};

/* NULL for an unknown word. */
const struct word *word_find(const char *letters);
/* The word's usual cost, unless this answer has to ask the file systems. */
enum word_cost word_cost_now(const struct word *word, const struct server_parts *server);
void word_answer(const struct word *word, struct server_parts *server, int64_t argument,
                 struct buffer *out);
/* Whatever the whitelist says. */
void word_answer_operator(const struct word *word, struct server_parts *server, int64_t argument,
                          struct buffer *out);
