/* prompt.h: reads the shell's lines, from a terminal with editing, history and completion, or from
 * a script. While it waits it keeps the session alive and prints watch events.
 *
 * There is one prompt in a program. Memory: a line lasts until the next is read. */
#pragma once

#include "tools/paddock/cli/command.h"

void prompt_open(struct tool *tool);
void prompt_close(void);
bool prompt_is_interactive(void);
/* With no line ending. NULL at the end of the input. */
const char *prompt_read_line(void);
/* Keeps a line for the arrow keys, and for later shells. */
void prompt_remember(const char *line);
/* Prints the events that have already come. */
void prompt_report_events(void);
