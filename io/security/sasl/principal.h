/* principal.h: Kerberos names, and the auth_to_local rules that turn them into sasl identities.
 *
 * Thread: any, once the map is made. */
#pragma once

#include "core/base/error.h"
#include "core/base/slice.h"

/* name[/host][@realm]; a part that is absent is null. */
struct principal {
    struct slice name;
    struct slice host;
    struct slice realm;
};

struct name_map_options {
    const char *rules;         /* NULL for DEFAULT */
    const char *default_realm; /* NULL to ask the Kerberos configuration */
    bool remove_host;
    bool remove_realm;
};

struct name_map;

/* False if it has more parts than those. */
bool principal_parse(const char *text, struct principal *out);

/* Returns NULL if a rule is malformed. */
struct name_map *name_map_make(struct name_map_options options, struct error *error);
void name_map_free(struct name_map *map);
/* A name that no rule fits stays whole. Free the result. */
char *name_map_apply(const struct name_map *map, const char *authenticated);
