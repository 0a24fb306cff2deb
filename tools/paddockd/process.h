/* process.h: what the server process sets up before it reads a file or starts a thread.
 *
 * Thread: the main thread; the log takes lines from any. */
#pragma once

#include "core/base/log.h"

/* Each line goes to stderr in one write, with its time and level. */
void process_log_to_stderr(enum log_level lowest);

/* Seeds the hashes, raises the descriptor limit, ignores the signals that a failed write raises,
 * and holds back SIGTERM and SIGINT for process_await_stop. */
void process_prepare(void);
/* For a run that does not serve: lets those two signals end the process at once again. */
void process_allow_stop(void);
/* Sleeps until SIGTERM or SIGINT comes, and returns its name. Any one thread. */
const char *process_await_stop(void);
