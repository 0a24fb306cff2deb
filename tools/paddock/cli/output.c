#include "tools/paddock/cli/output.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unictype.h>
#include <unistd.h>
#include <unistr.h>

bool output_is_terminal(void)
{
    static int known = -1;
    if (known < 0)
        known = isatty(STDOUT_FILENO);
    return known != 0;
}

/* Format characters are left out too: some of them reorder the text around them. */
static bool is_printable(ucs4_t character)
{
    uint32_t unseen =
        UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf | UC_CATEGORY_MASK_Zl | UC_CATEGORY_MASK_Zp;
    return !uc_is_general_category_withtable(character, unseen);
}

void escape_text(struct slice text, const char *kept, struct buffer *out)
{
    while (text.size > 0) {
        ucs4_t character;
        int size = u8_mbtoucr(&character, text.data, text.size);
        bool is_kept = text.data[0] != 0 && strchr(kept, text.data[0]) != NULL;
        if (size > 0 && (is_kept || is_printable(character)))
            buffer_append(out, slice_of(text.data, (size_t)size));
        else if (size > 1)
            buffer_printf(out, "\\u{%x}", character);
        else
            buffer_printf(out, "\\x%02x", text.data[0]);
        text = slice_from(text, size > 0 ? (size_t)size : 1);
    }
}

void quote_text(struct slice text, struct buffer *out)
{
    struct buffer doubled = {0};
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            *buffer_extend(&doubled, 1) = '\\';
        *buffer_extend(&doubled, 1) = text.data[i];
    }
    buffer_printf(out, "\"");
    escape_text(buffer_slice(&doubled), "", out);
    buffer_printf(out, "\"");
    buffer_free(&doubled);
}

struct time_text format_time(int64_t wall_ms)
{
    struct time_text result = {"?"};
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    if (wall_ms >= 0 && gmtime_r(&seconds, &parts) != NULL) {
        size_t used = strftime(result.text, sizeof result.text, "%FT%T", &parts);
        snprintf(result.text + used, sizeof result.text - used, ".%03dZ", (int)(wall_ms % 1000));
    }
    return result;
}

static void write_text(FILE *to, struct slice text, bool escaped, const char *kept)
{
    struct buffer safe = {0};
    if (escaped) {
        escape_text(text, kept, &safe);
        text = buffer_slice(&safe);
    }
    if (text.size > 0)
        fwrite(text.data, 1, text.size, to);
    buffer_free(&safe);
}

static void write_line(FILE *to, bool escaped, const char *format, va_list arguments)
{
    char *line;
    int size = vasprintf(&line, format, arguments);
    ASSERT(size >= 0);
    write_text(to, slice_of(line, (size_t)size), escaped, "");
    fputc('\n', to);
    free(line);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(stdout, output_is_terminal(), format, arguments);
    va_end(arguments);
}

int complain(const char *format, ...)
{
    int cause = errno; /* for %m */
    fflush(stdout);
    fputs("paddock: ", stderr);
    errno = cause;
    va_list arguments;
    va_start(arguments, format);
    write_line(stderr, true, format, arguments);
    va_end(arguments);
    return STATUS_FAILED;
}

void print_data(struct slice data, bool end_line)
{
    write_text(stdout, data, output_is_terminal(), "\n\t");
    bool is_open = data.size == 0 || data.data[data.size - 1] != '\n';
    if (is_open && (end_line || output_is_terminal()))
        putchar('\n');
}

void print_stat(const struct zk_stat *stat)
{
    printf("cZxid = 0x%lx\nctime = %s\n", stat->czxid, format_time(stat->ctime_ms).text);
    printf("mZxid = 0x%lx\nmtime = %s\n", stat->mzxid, format_time(stat->mtime_ms).text);
    printf("pZxid = 0x%lx\ncversion = %d\ndataVersion = %d\naclVersion = %d\n", stat->pzxid,
           stat->cversion, stat->version, stat->aversion);
    printf("ephemeralOwner = 0x%lx\ndataLength = %d\nnumChildren = %d\n", stat->ephemeral_owner,
           stat->data_bytes, stat->child_count);
}

void print_json(json_t *value)
{
    /* Jansson leaves the controls above 0x7f as they are, unless it writes ASCII. */
    json_dumpf(value, stdout, output_is_terminal() ? JSON_ENSURE_ASCII : 0);
    putchar('\n');
    json_decref(value);
}

json_t *text_json(struct slice text)
{
    json_t *value = json_stringn(text.size > 0 ? (const char *)text.data : "", text.size);
    if (value != NULL)
        return value;
    struct buffer safe = {0};
    escape_text(text, "", &safe);
    value = json_stringn((const char *)safe.data, safe.size);
    buffer_free(&safe);
    return value;
}

json_t *names_json(const struct names *names)
{
    json_t *list = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, text_json(slice_text(names->items[i])));
    return list;
}

json_t *hex_json(int64_t number)
{
    return json_sprintf("0x%lx", number);
}

json_t *stat_json(const struct zk_stat *stat)
{
    return json_pack("{so so so sI sI si si si so si si}", "czxid", hex_json(stat->czxid), "mzxid",
                     hex_json(stat->mzxid), "pzxid", hex_json(stat->pzxid), "ctime",
                     (json_int_t)stat->ctime_ms, "mtime", (json_int_t)stat->mtime_ms, "version",
                     stat->version, "cversion", stat->cversion, "aversion", stat->aversion,
                     "ephemeral_owner", hex_json(stat->ephemeral_owner), "data_length",
                     stat->data_bytes, "num_children", stat->child_count);
}

json_t *node_json(struct slice path, const struct zk_stat *stat)
{
    return json_pack("{so so*}", "path", text_json(path), "stat",
                     stat != NULL ? stat_json(stat) : NULL);
}

void set_data_json(json_t *object, struct slice data)
{
    json_t *text =
        slice_is_null(data) ? json_null() : json_stringn((const char *)data.data, data.size);
    if (text != NULL) {
        json_object_set_new(object, "data", text);
        return;
    }
    uint8_t *encoded = must_alloc(data.size / 3 * 4 + 5);
    EVP_EncodeBlock(encoded, data.data, (int)data.size);
    json_object_set_new(object, "data_base64", json_string((const char *)encoded));
    free(encoded);
}
