#include "tools/paddock/history/lines.h"

#include "core/acl/access.h"
#include "core/tree/node.h"
#include "core/tree/path.h"
#include "tools/paddock/cli/commands.h"
#include "tools/paddock/history/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    LONGEST_LINE_MIB = 64,
};

struct line_file {
    int fd;
    struct buffer text;
    size_t taken_bytes;
    bool at_end;
    int64_t line;

    int64_t promised_count; /* by a line's "nodes" */
    int64_t promising_line;
    struct buffer data;
    struct buffer acl;
    struct buffer encoded;
    struct sorter nodes;
};

json_t *subtree_node_json(const struct subtree_node *node)
{
    json_t *line =
        json_pack("{so ss}", "path", text_json(node->path), "kind", kind_name(node->kind));
    if (node->kind == KIND_EPHEMERAL)
        json_object_set_new(line, "owner", hex_json(node->owner));
    if (node->kind == KIND_TTL)
        json_object_set_new(line, "ttl_ms", json_integer(node->ttl_ms));
    set_data_json(line, node->data);
    if (!slice_is_null(node->acl))
        json_object_set_new(line, "acl", acl_json(node->acl));
    if (node->next_sequence > 0)
        json_object_set_new(line, "next_sequence", json_integer(node->next_sequence));
    return line;
}

/* Null unless it is a string. */
static struct slice string_of(const json_t *value)
{
    return slice_of(json_string_value(value), json_string_length(value));
}

/* OpenSSL passes over blanks and misplaced padding, so the text must also be what it would write.
 */
static bool decode_base64(struct slice text, struct buffer *out)
{
    if (slice_is_null(text) || text.size % 4 != 0)
        return false;
    int size = EVP_DecodeBlock(buffer_reserve(out, text.size), text.data, (int)text.size);
    for (size_t i = 1; i <= 2 && text.size > 0 && text.data[text.size - i] == '='; i++)
        size--;
    if (size < 0)
        return false;
    out->size = (size_t)size;
    uint8_t *again = must_alloc(text.size + 1);
    bool same = slice_equal(slice_of(again, (size_t)EVP_EncodeBlock(again, out->data, size)), text);
    free(again);
    return same;
}

static int read_data(struct line_file *file, const json_t *text, const json_t *encoded,
                     struct slice *data, struct error *error)
{
    file->data.size = 0;
    if (text != NULL && encoded != NULL)
        return error_set(error, "it has both \"data\" and \"data_base64\"");
    if (encoded != NULL && !decode_base64(string_of(encoded), &file->data))
        return error_set(error, "\"data_base64\" is not Base64");
    if (text != NULL && !json_is_string(text) && !json_is_null(text))
        return error_set(error, "\"data\" is neither a string nor null");
    *data = text != NULL ? string_of(text) : buffer_slice(&file->data);
    return 0;
}

static int read_acl(struct line_file *file, json_t *entries, struct slice *acl, struct error *error)
{
    if (entries == NULL)
        return 0;
    if (json_array_size(entries) == 0)
        return error_set(error, "\"acl\" is not a list of one entry or more");
    file->acl.size = 0;
    put_i32(&file->acl, (int32_t)json_array_size(entries));
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *scheme, *id, *letters;
        int32_t perms;
        if (json_unpack(json_array_get(entries, i), "{ss ss ss !}", "scheme", &scheme, "id", &id,
                        "permissions", &letters) < 0 ||
            !parse_permissions(slice_text(letters), &perms))
            return error_set(error,
                             "entry %zu of \"acl\" is not a scheme, an id and permissions out of "
                             "cdrwa",
                             i + 1);
        put_acl_entry(&file->acl, (struct acl_entry){perms, slice_text(scheme), slice_text(id)});
    }
    *acl = buffer_slice(&file->acl);
    return 0;
}

static int read_kind(const json_t *name, struct subtree_node *node, struct error *error)
{
    node->kind = name != NULL ? KIND_PERSISTENT : KIND_UNKNOWN;
    while (name != NULL && !slice_is(string_of(name), kind_name(node->kind))) {
        if (node->kind++ == KIND_UNKNOWN)
            return error_set(error,
                             "\"kind\" is not persistent, ephemeral, container, ttl or unknown");
    }
    return 0;
}

/* 0 if it is left out. */
static int read_number(const json_t *line, const char *name, int64_t most, int64_t *out,
                       struct error *error)
{
    const json_t *value = json_object_get(line, name);
    *out = json_integer_value(value);
    if (value != NULL && (!json_is_integer(value) || *out < 0 || *out > most))
        return error_set(error, "\"%s\" is not a whole number from 0 to %ld", name, most);
    return 0;
}

/* A misspelt field would otherwise lose what it holds. */
static int check_fields(json_t *line, struct error *error)
{
    static const char *const known[] = {"path",   "kind",          "data",  "data_base64", "acl",
                                        "ttl_ms", "next_sequence", "owner", "zxid",        "nodes"};
    if (!json_is_object(line))
        return error_set(error, "it is not a JSON object");
    for (void *each = json_object_iter(line); each != NULL;
         each = json_object_iter_next(line, each)) {
        size_t i = 0;
        while (i < ARRAY_COUNT(known) && strcmp(known[i], json_object_iter_key(each)) != 0)
            i++;
        if (i == ARRAY_COUNT(known))
            return error_set(error, "\"%s\" is not a field of a node", json_object_iter_key(each));
    }
    return 0;
}

static int read_node(struct line_file *file, json_t *line, struct error *error)
{
    if (check_fields(line, error) < 0)
        return -1;
    struct subtree_node node = {.path = string_of(json_object_get(line, "path"))};
    if (!path_is_valid(node.path))
        return error_set(error, "\"path\" is missing, or is not a node's path");
    int64_t next_sequence, count;
    if (read_kind(json_object_get(line, "kind"), &node, error) < 0 ||
        read_data(file, json_object_get(line, "data"), json_object_get(line, "data_base64"),
                  &node.data, error) < 0 ||
        read_acl(file, json_object_get(line, "acl"), &node.acl, error) < 0 ||
        read_number(line, "ttl_ms", LONGEST_TTL_MS, &node.ttl_ms, error) < 0 ||
        read_number(line, "next_sequence", INT32_MAX, &next_sequence, error) < 0 ||
        read_number(line, "nodes", INT64_MAX, &count, error) < 0)
        return -1;
    if ((node.kind == KIND_TTL) != (node.ttl_ms > 0))
        return error_set(error, "a node has \"ttl_ms\" above 0 if its kind is ttl, and only then");
    node.next_sequence = (int32_t)next_sequence;
    node.owner =
        (int64_t)strtoull(json_string_value(json_object_get(line, "owner")) ?: "", NULL, 16);
    if (count > file->promised_count) {
        file->promised_count = count;
        file->promising_line = file->line;
    }
    file->encoded.size = 0;
    put_subtree_entry(&file->encoded, SLICE_NULL, file->line, node);
    sorter_add(&file->nodes, buffer_slice(&file->encoded));
    return 0;
}

static bool is_blank(struct slice text)
{
    while (text.size > 0 && (text.data[0] == ' ' || text.data[0] == '\t' || text.data[0] == '\r'))
        text = slice_from(text, 1);
    return text.size == 0;
}

static int take_line(struct line_file *file, struct slice text, struct error *error)
{
    if (slice_starts_with(text, slice_text("\xff\xfe")) ||
        slice_starts_with(text, slice_text("\xfe\xff")))
        return error_set(error, "it is in UTF-16; save the file as UTF-8");
    if (slice_starts_with(text, slice_text("ZKSN")))
        return error_set(error, "this is a snapshot; \"paddock export --backup\" reads those");
    text = past_byte_order_mark(text);
    if (is_blank(text))
        return 0;
    json_error_t problem;
    json_t *line = json_loadb((const char *)text.data, text.size,
                              JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (line == NULL)
        return error_set(error, "it is not JSON, at column %d: %s", problem.column, problem.text);
    int result = read_node(file, line, error);
    json_decref(line);
    return result;
}

/* Returns 1 with the line, 0 at the end, or -1. */
static int next_line(struct line_file *file, struct slice *line, struct error *error)
{
    file->line++;
    for (size_t searched_bytes = 0;;) {
        *line = slice_from(buffer_slice(&file->text), file->taken_bytes);
        const uint8_t *end = memchr(line->data + searched_bytes, '\n', line->size - searched_bytes);
        if (end != NULL || file->at_end) {
            line->size = end != NULL ? (size_t)(end - line->data) : line->size;
            file->taken_bytes += line->size + (end != NULL);
            return end != NULL || line->size > 0;
        }
        searched_bytes = line->size;
        if (searched_bytes > (size_t)LONGEST_LINE_MIB << 20)
            return error_set(error, "it is longer than %d MiB", LONGEST_LINE_MIB);
        if (file->taken_bytes > 0)
            buffer_consume(&file->text, file->taken_bytes);
        file->taken_bytes = 0;
        ssize_t got = read(file->fd, buffer_reserve(&file->text, READ_BYTES), READ_BYTES);
        if (got < 0 && errno != EINTR)
            return error_set(error, "%m");
        file->text.size += (size_t)GREATER(got, 0);
        file->at_end = got == 0;
    }
}

static int read_lines(struct line_file *file, struct error *error)
{
    int result;
    for (struct slice text; (result = next_line(file, &text, error)) > 0;) {
        if ((result = take_line(file, text, error)) < 0)
            break;
        progress_show("read", file->line, file->promised_count, "lines");
    }
    if (result < 0)
        return error_set(error, "line %ld: %s", file->line, error->text);
    if (file->nodes.count == 0)
        return error_set(error, "it holds no node");
    if (file->nodes.count < file->promised_count)
        return error_set(error,
                         "line %ld: it says that there are %ld nodes, but the file ends after %ld; "
                         "if lines were left out on purpose, remove \"nodes\" from this one",
                         file->promising_line, file->promised_count, file->nodes.count);
    return 0;
}

/* In this order a node's parent is the node before it, or one of that node's ancestors. */
static int check_place(const struct subtree_entry *entry, struct slice before, int64_t before_line,
                       bool before_is_ephemeral, struct error *error)
{
    struct slice path = entry->node.path, parent = path_as_shown(path_parent(path));
    if (slice_equal(path, before))
        return error_set(error, "line %ld: %.*s is on line %ld too", entry->line, SLICE_ARGS(path),
                         before_line);
    if (!path_is_within(before, parent))
        return error_set(error, "line %ld: no line has %.*s, the parent of %.*s", entry->line,
                         SLICE_ARGS(parent), SLICE_ARGS(path));
    if (before_is_ephemeral && slice_equal(parent, before))
        return error_set(error, "line %ld: the parent of %.*s is ephemeral", entry->line,
                         SLICE_ARGS(path));
    return 0;
}

/* Also finds the top. */
static int check_shape(struct subtree *subtree, struct error *error)
{
    struct subtree_cursor cursor = subtree_cursor_at(subtree, "/");
    const struct subtree_entry *entry = subtree_next(&cursor);
    subtree->top = slice_strdup(entry->node.path);
    subtree->top_key_bytes = entry->key.size;
    struct buffer before = {0};
    int result = 0;
    while (result == 0) {
        int64_t line = entry->line;
        bool is_ephemeral = entry->node.kind == KIND_EPHEMERAL;
        before.size = 0;
        buffer_append(&before, entry->node.path);
        if ((entry = subtree_next(&cursor)) == NULL)
            break;
        result = path_is_within(entry->node.path, slice_text(subtree->top))
                     ? check_place(entry, buffer_slice(&before), line, is_ephemeral, error)
                     : error_set(error, "line %ld: %.*s is not below %s; a file holds one subtree",
                                 entry->line, SLICE_ARGS(entry->node.path), subtree->top);
    }
    buffer_free(&before);
    subtree_cursor_free(&cursor);
    return result;
}

int subtree_from_lines(const char *path, struct subtree *out, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct line_file file = {.fd = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC)};
    if (file.fd < 0)
        return error_set(error, "%s: %m", path);
    int result = read_lines(&file, error);
    if (!is_standard)
        close(file.fd);
    buffer_free(&file.text);
    buffer_free(&file.data);
    buffer_free(&file.acl);
    buffer_free(&file.encoded);
    if (result == 0) {
        *out = (struct subtree){.count = file.nodes.count, .at = NO_MOMENT};
        out->nodes = sorter_finish(&file.nodes);
        result = check_shape(out, error);
    }
    sorter_free(&file.nodes);
    return result < 0
               ? error_set(error, "%s: %s", is_standard ? "standard input" : path, error->text)
               : 0;
}
