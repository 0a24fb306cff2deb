/* output.h: prints text that came from users. A terminal gets control characters and malformed
 * UTF-8 as escapes; a pipe or a file gets the bytes as they are. */
#pragma once

#include "io/client/requests.h"

#include <jansson.h>

enum exit_status {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_SIGNAL_BASE = 128,
};

struct time_text {
    char text[40];
};

bool output_is_terminal(void);
/* Appends the bytes with an escape for whatever is not printable and not in `kept`. */
void escape_text(struct slice text, const char *kept, struct buffer *out);
/* Appends printable text between quotes, for data that shares a line with other fields. */
void quote_text(struct slice text, struct buffer *out);
struct time_text format_time(int64_t wall_ms);

PRINTF_LIKE(1) void print_line(const char *format, ...);
/* Keeps newlines and tabs on a terminal too, and there always ends the last line. */
void print_data(struct slice data, bool end_line);
void print_stat(const struct zk_stat *stat);
/* One line. Releases the value. */
void print_json(json_t *value);
/* A line on standard error, escaped wherever it goes. Returns STATUS_FAILED. */
PRINTF_LIKE(1) int complain(const char *format, ...);

/* Malformed UTF-8 comes out escaped. */
json_t *text_json(struct slice text);
json_t *names_json(const struct names *names);
/* Zxids and session ids are strings: they do not fit in the doubles of most JSON readers. */
json_t *hex_json(int64_t number);
json_t *stat_json(const struct zk_stat *stat);
/* {"path": ..., "stat": ...}, with no Stat if that is NULL. */
json_t *node_json(struct slice path, const struct zk_stat *stat);
/* Sets "data", or "data_base64" if the bytes are not UTF-8. */
void set_data_json(json_t *object, struct slice data);
