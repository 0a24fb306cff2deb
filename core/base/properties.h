/* properties.h: Java's properties format, as UTF-8 keys and values that remember where they came
 * from.
 *
 * Thread: any. Memory: a zeroed set is empty and ready; free it after a failed parse too. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

enum {
    PROPERTIES_MAX = 2048
};

#define NO_BREAK_SPACE "\xC2\xA0"

struct property {
    char *key; /* both are trimmed */
    char *value;
    const char *origin; /* borrowed: a file's or a variable's name */
    int line;           /* 0 outside a file */
    bool overridden;    /* by a later entry with the same key */
    size_t start;       /* its lines within the set's `text` */
    size_t end;
};

struct properties {
    struct property *items; /* in the order given */
    size_t count;
    struct buffer text; /* what was parsed, as by text_decode */
};

/* Appends a text file's bytes less any byte order mark, turning UTF-16 into UTF-8. */
int text_decode(struct slice bytes, const char *origin, struct buffer *out, struct error *error);
/* Drops blanks and control characters from both ends. */
struct slice text_trim(struct slice text);
/* Cuts the part before the next separator from `rest` and trims it. False when none is left. */
bool text_next_part(struct slice *rest, char separator, struct slice *part);
/* The whole of the text as a number, in a base that strtoll takes. */
bool text_to_integer(struct slice text, int base, int64_t *out);

/* Fills an empty set. An entry that is not valid UTF-8 is read as ISO-8859-1. Returns 0 or -1. */
int properties_parse(struct properties *set, struct slice bytes, const char *origin,
                     struct error *error);
struct property *properties_add(struct properties *set, struct slice key, struct slice value,
                                const char *origin);
void properties_free(struct properties *set);

/* The last entry with that key, or NULL. */
const struct property *properties_find(const struct properties *set, const char *key);
bool property_starts_with(const struct property *p, const char *prefix);

/* Appends a UTF-8 value in ASCII, escaped so that Java reads it back the same. */
void properties_escape(const char *value, struct buffer *out);

/* Sets the error to "origin:line: key: " and the message. Returns -1. */
PRINTF_LIKE(3)
int property_error(const struct property *p, struct error *error, const char *format, ...);
/* Logs a warning in the same form. */
PRINTF_LIKE(2) void property_warn(const struct property *p, const char *format, ...);
