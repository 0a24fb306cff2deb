/* backup_folder.h: the names of the backups in a folder, and the removal of old ones. */
#pragma once

#include "tools/paddock/cli/command.h"

/* FOLDER/paddock-TIME-ZXID.snapshot, for the caller to free. Such names sort by age. */
char *backup_folder_path(const char *folder, int64_t wall_ms, int64_t zxid);
/* Removes the plain files with such a name, but for `made` and the newest `keep` - 1 others, and
 * adds their paths to `removed`. Returns 0, or -1 if any that should go is left. */
int backup_folder_prune(const char *folder, const char *made, int64_t keep, struct names *removed,
                        struct error *error);
