/* query.h: what start scripts ask about the server of a zoo.cfg, so that they need not parse it.
 * Each prints its answer and returns the exit code. Neither changes a file. */
#pragma once

/* dataDir, even if other settings are bad: such a server must still be found and stopped. */
int query_data_dir(const char *config_path);
/* The running server's mode, in the words of ZooKeeper's `zkServer.sh status`. */
int query_status(const char *config_path);
