/* server.h: puts a whole server together, runs it until it is told to stop, and takes it apart.
 *
 * Thread: the main thread, after process_prepare. It becomes the consensus thread, so the tree is
 * loaded by the thread that goes on to write it and its memory stays in one arena. */
#pragma once

struct error;
struct settings;

/* Returns the exit code. A failure has been logged. */
int server_run(struct settings *settings);

/* Returns 0, or the exit code with which the start would fail, ignoring ports and locks that a
 * running server holds. Changes no file and accepts no connection. */
int server_check(const struct settings *settings, struct error *error);
