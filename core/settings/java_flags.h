/* java_flags.h: the -D flags among a JVM's options.
 *
 * Thread: any. Memory: the set borrows `origin`. */
#pragma once

#include "core/base/properties.h"

enum java_options_syntax {
    JAVA_OPTIONS_PLAIN,  /* a shell variable: blanks separate words, and quotes are not special */
    JAVA_OPTIONS_QUOTED, /* a variable that Java reads itself: ' and " may enclose blanks */
};

/* Adds each -Dkey=value and skips the other words. Returns 0, or -1 if a flag could be missed. */
int java_flags_add(struct properties *set, const char *options, enum java_options_syntax syntax,
                   const char *origin, struct error *error);

/* Adds the key of each -D flag that a shell script mentions for the server, with its line. Nothing
 * is expanded or run, so the values are unknown and left empty. If `variable` is not NULL, only
 * assignments to it count. */
void java_flags_find_in_script(struct properties *set, struct slice script, const char *variable,
                               const char *origin);
