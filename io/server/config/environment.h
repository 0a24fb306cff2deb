/* environment.h: the -D flags that ZooKeeper would be started with. Both calls return 0 or -1.
 *
 * Thread: any that may block, while no other changes the environment. */
#pragma once

#include "core/settings/build.h"

/* Adds the flags of the environment's variables, in the order in which Java gets them. */
int environment_read_flags(struct properties *flags, struct error *error);

/* ZooKeeper's start-up scripts take flags from shell files beside zoo.cfg. Fails if one of those
 * names a setting that Paddock was not given, since it may be a security setting. */
int environment_check_scripts(const char *config_path, const struct settings_sources *from,
                              struct error *error);
