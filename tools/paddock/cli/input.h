/* input.h: reads the files, folders and lines that users name. */
#pragma once

#include "io/client/requests.h"

/* Appends the file, or standard input for "-". Returns 0, or an exit status after printing the
 * error. */
int read_input(const char *path, struct buffer *bytes);
/* Some editors begin a UTF-8 file with one. */
struct slice past_byte_order_mark(struct slice text);
/* Adds the names in a folder. Returns 0 or a negative errno. */
int list_folder(const char *folder, struct names *names);
/* Adds the words of a line, with quotes and backslashes as in sh. Returns -1 for an open quote. */
int split_words(const char *line, struct names *words);
