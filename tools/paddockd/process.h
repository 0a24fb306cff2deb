/* process.h: what the server process sets up before it reads a file or starts a thread.
 *
 * Thread: the main thread; the log takes lines from any. */
#pragma once

#include "core/base/log.h"

/* Each line goes to stderr in one write, with its time and level. */
void process_log_to_stderr(enum log_level lowest);

/* Seeds the hashes, raises the descriptor limit, ignores the signals that a failed write raises,
 * and holds back for process_await_signal those from outside that would end the process. One that
 * comes during the start waits there. */
void process_prepare(void);
/* For a run that does not serve: lets those signals end the process at once again. */
void process_allow_stop(void);
/* Sleeps until SIGTERM, SIGINT or SIGHUP comes, and returns it. Others are logged and ignored. Any
 * one thread. */
int process_await_signal(void);
