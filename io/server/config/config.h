/* config.h: reads the operator's files into settings, and keeps the membership files up to date.
 *
 * Thread: any that may block on the disk; one writer at a time.
 * Memory: release what is loaded with settings_free. */
#pragma once

#include "core/settings/settings.h"

/* Loads zoo.cfg, its dynamic files, myid and the -D flags of the environment. Writes
 * nothing. Warnings go to the log, so set its sink first. Returns 0, or the exit_code to stop with
 * and an error that names the file, line and key. */
int config_load(const char *path, struct settings **out, struct error *error);
/* The same for a server's arguments: `FILE`, or `PORT DATADIR [TICK [MAXCNXNS]]`. */
int config_load_arguments(int count, char *const *arguments, struct settings **out,
                          struct error *error);
/* As config_load, without the environment and without myid: for looking at another server's file.
 * `my_id` is 0, and the client port is that of zoo.cfg alone. */
int config_inspect(const char *path, struct settings **out, struct error *error);

/* The functions below keep the membership of an ensemble with reconfigEnabled. Where zoo.cfg cannot
 * be replaced they use dataDir instead, and from then on as well. Each file is replaced
 * atomically, and is durable on return. They return 0 or -1. */

/* Once at start: copies a zoo.cfg that still holds the server lines to zoo.cfg.bak. A membership in
 * dataDir goes into zoo.cfg if it now can, and is removed if edited lines have overruled it. */
int config_prepare_files(const struct settings *s, struct error *error);
/* Records a proposed membership in zoo.cfg.dynamic.next. NULL removes that file, if it is there. */
int config_store_proposed(const struct settings *s, const struct membership *proposed,
                          struct error *error);
/* Writes zoo.cfg.dynamic.<version> and points zoo.cfg at it. Then removes zoo.cfg.dynamic.next,
 * unless that holds a later version. */
int config_store_committed(const struct settings *s, const struct membership *committed,
                           struct error *error);
