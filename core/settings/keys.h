/* keys.h: the table of keys. A row says where a key may be given, how its value is read and which
 * field of the settings takes it. */
#pragma once

#include "core/base/properties.h"
#include "core/settings/settings.h"

enum key_place {
    KEY_IN_FILE,   /* zoo.cfg only */
    KEY_PROPERTY,  /* zoo.cfg, or else -Dzookeeper.<name> */
    KEY_BARE_FLAG, /* -D<name>, or else zoo.cfg */
};

enum key_type {
    KEY_BOOL,
    KEY_YES_NO, /* any other word leaves the default, as in ZooKeeper */
    KEY_INT32,
    KEY_INT64,
    KEY_KILOBYTES, /* an int64_t field, in bytes */
    KEY_FRACTION,  /* a double field, from 0 to 1 */
    KEY_TEXT,
    KEY_HOST,
    KEY_CHOICE, /* an enum field */
};

struct key {
    const char *name;
    enum key_place place;
    enum key_type type;
    size_t offset;
    const char *fallback; /* the default, as it would be written */
    int64_t least;
    int64_t most;
    bool raised;                /* a smaller number counts as `least` */
    const char *const *choices; /* by enum value; ends with NULL */
};

extern const struct key keys[];
extern const size_t key_count;

const struct key *key_find(const char *name);

/* Checks the value and stores it in the key's field. Returns 0 or -1. */
int key_store(const struct key *key, const struct property *p, struct settings *s,
              struct error *error);
/* Appends the field as a value that key_store reads back. False if it is unset. */
bool key_format(const struct key *key, const struct settings *s, struct buffer *out);

/* Tuning for ZooKeeper's own implementation, which has no counterpart here. */
bool key_is_tuning(const char *name);
bool key_is_secret(struct slice name);
