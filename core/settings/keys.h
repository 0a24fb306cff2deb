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
    KEY_HOURS,     /* an int64_t field, in ms; it may be written with a unit */
    KEY_FRACTION,  /* a double field, from 0 to 1 */
    KEY_TEXT,      /* taken as it stands */
    KEY_WORDS,     /* text that never has quotes or a comment of its own */
    KEY_HOST,
    KEY_CHOICE, /* an enum field */
};

/* What a number counts, and so which suffixes it may have. */
enum key_unit {
    UNIT_NONE,
    UNIT_MS,
    UNIT_BYTES,
    UNIT_PORT,
};

/* How a system property takes a value that is not well formed. ZooKeeper reads every such boolean
 * as false, and an ensemble has been running on that. */
enum key_caution {
    CAUTION_NONE,      /* the plain meaning; failing that, false or a number's default */
    CAUTION_DEFAULT,   /* the plain meaning; failing that, the default */
    CAUTION_ZOOKEEPER, /* always false or the default: it opens access, or members must agree */
    CAUTION_SAFEGUARD, /* refused unless plainly false: true could lock out, and false let in */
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
    enum key_unit unit;
    enum key_caution caution;
};

#define MS_PER_HOUR INT64_C(3600000)

extern const struct key keys[];
extern const size_t key_count;

const struct key *key_find(const char *name);

/* Stores the value in the key's field, with a warning if it is untidy. Returns 0, or -1 if its
 * meaning is not plain. */
int key_store(const struct key *key, const struct property *p, struct settings *s,
              struct error *error);
/* After key_store has failed: stores what stands in for the value. False if nothing may. */
bool key_fall_back(const struct key *key, const struct property *p, struct settings *s);
/* Appends the field as a value that key_store reads back. False if it is unset. */
bool key_format(const struct key *key, const struct settings *s, struct buffer *out);

/* Tuning for ZooKeeper's own implementation, which has no counterpart here. */
bool key_is_tuning(const char *name);
/* Whether going without it costs no more than speed or disk space. */
bool key_is_harmless(const char *name);
bool key_is_secret(struct slice name);
