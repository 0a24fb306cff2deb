/* server.h: puts a whole server together, runs it until it is told to stop, and takes it apart.
 *
 * Thread: the main thread, after process_prepare. It becomes the consensus thread, so the tree is
 * loaded by the thread that goes on to write it and its memory stays in one arena. */
#pragma once

struct settings;

/* Returns the exit code. A failure has been logged. */
int server_run(const struct settings *settings);
