/* pid_file.h: the file by which zkServer.sh, ours or ZooKeeper's, finds the server to stop. It is
 * $ZOOPIDFILE, or else zookeeper_server.pid in dataDir.
 *
 * Thread: the main thread. */
#pragma once

#include "core/settings/settings.h"

/* Only once the folders are locked and the ports are open, so that a second server cannot replace
 * the file of the first. Returns -1 if $ZOOPIDFILE cannot be written; the other only warns. */
int pid_file_write(const struct settings *settings, struct error *error);
/* Leaves a file that names another process. */
void pid_file_remove(const struct settings *settings);
