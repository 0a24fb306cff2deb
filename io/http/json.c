#include "io/http/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistr.h>

enum {
    LONGEST_CHARACTER_BYTES = 4
};

json_t *json_text(struct slice bytes)
{
    json_t *text = json_stringn(bytes.size > 0 ? (const char *)bytes.data : "", bytes.size);
    if (text != NULL)
        return text;
    struct buffer repaired = {0};
    for (size_t at = 0; at < bytes.size;) {
        ucs4_t character = 0;
        at += (size_t)u8_mbtouc(&character, bytes.data + at, bytes.size - at);
        uint8_t *room = buffer_reserve(&repaired, LONGEST_CHARACTER_BYTES);
        repaired.size += (size_t)u8_uctomb(room, character, LONGEST_CHARACTER_BYTES);
    }
    text = json_stringn((const char *)repaired.data, repaired.size);
    buffer_free(&repaired);
    return text;
}

json_t *json_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    ASSERT(size >= 0);
    json_t *value = json_text(slice_of(text, (size_t)size));
    free(text);
    return value;
}

json_t *json_put_at(json_t *object, struct slice key, json_t *value)
{
    json_t *name = json_text(key);
    int result =
        json_object_setn_new(object, json_string_value(name), json_string_length(name), value);
    ASSERT(result == 0);
    json_decref(name);
    return value;
}

json_t *json_put(json_t *object, const char *key, json_t *value)
{
    return json_put_at(object, slice_text(key), value);
}

void json_put_number(json_t *object, const char *key, int64_t value)
{
    json_put(object, key, json_integer(value));
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    json_put(object, key, json_text(slice_text(text)));
}

void json_put_flag(json_t *object, const char *key, bool value)
{
    json_put(object, key, json_boolean(value));
}

json_t *json_add_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static int append_text(const char *text, size_t size, void *body)
{
    buffer_append(body, slice_of(text, size));
    return 0;
}

void http_answer_json(struct http_exchange *exchange, json_t *value)
{
    exchange->content_type = "application/json";
    json_dump_callback(value, append_text, &exchange->body,
                       JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    buffer_append(&exchange->body, slice_text("\n"));
    json_decref(value);
}
