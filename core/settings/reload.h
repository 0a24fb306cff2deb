/* reload.h: takes over from newly loaded settings what a running server can change.
 *
 * Thread: one at a time; any may read what is published, through settings_current.
 * Memory: what is merged belongs to the settings that the server started on. */
#pragma once

#include "core/settings/settings.h"

/* Names of keys, with commas between. Start with it zeroed, and free both. */
struct settings_changes {
    struct buffer taken;
    struct buffer need_restart;
};

/* The settings in force with those changes. NULL if one of them is only the default that stands in
 * for a bad value: a slip must not lift a limit. */
const struct settings *settings_merge(struct settings *started, const struct settings *fresh,
                                      struct settings_changes *changes, struct error *error);
void settings_publish(struct settings *started, const struct settings *merged);
