/* untidy.h: the plain meaning of a value as people write it: in quotes, with a comment after it,
 * with a unit. Java's properties format knows none of those. */
#pragma once

#include "core/base/properties.h"

enum suffix_kind {
    SUFFIX_NONE,
    SUFFIX_COUNT, /* k */
    SUFFIX_SIZE,  /* to bytes */
    SUFFIX_TIME,  /* to milliseconds */
};

/* The part of a value within its quotes, or else before its comment and any final ; or comma. */
struct slice untidy_strip(const char *value);
/* Whether that part is `word`, in any case. */
bool untidy_is(const char *value, const char *word);
/* These two return false if the meaning is not plain. A number with no suffix counts in `scale`s.
 */
bool untidy_bool(const char *value, bool *out);
bool untidy_number(struct slice stripped, enum suffix_kind kind, int64_t scale, int64_t *out);

/* Logs that the entry is read as `meaning`. */
void untidy_warn(const struct property *p, struct slice meaning);
/* Strips the entry's value, with that warning if it changes. */
void untidy_replace(struct property *p);
