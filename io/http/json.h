/* json.h: building answers with Jansson.
 *
 * Thread: any. Memory: a value that is passed in is taken over. */
#pragma once

#include "io/http/http.h"

#include <jansson.h>

/* Any bytes; what is not UTF-8 becomes U+FFFD. */
json_t *json_text(struct slice bytes);
PRINTF_LIKE(1) json_t *json_format(const char *format, ...);

/* The key may be any bytes too. Returns `value`, which the object now holds. */
json_t *json_put_at(json_t *object, struct slice key, json_t *value);
json_t *json_put(json_t *object, const char *key, json_t *value);
void json_put_number(json_t *object, const char *key, int64_t value);
void json_put_text(json_t *object, const char *key, const char *text);
void json_put_flag(json_t *object, const char *key, bool value);
/* Appends an empty object to an array, and returns it. */
json_t *json_add_object(json_t *array);

void http_answer_json(struct http_exchange *exchange, json_t *value);
