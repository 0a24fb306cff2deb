/* Shows and sets ACLs, written as zkCli writes them: scheme:id:permissions, with commas between. */
#include "core/acl/access.h"
#include "tools/paddock/cli/commands.h"

#include <ctype.h>

static const struct {
    char letter;
    enum permission bit;
} permissions[] = {
    {'c', PERM_CREATE}, {'d', PERM_DELETE}, {'r', PERM_READ}, {'w', PERM_WRITE}, {'a', PERM_ADMIN},
};

struct letters {
    char text[ARRAY_COUNT(permissions) + 1];
};

static struct letters letters_of(int32_t perms)
{
    struct letters letters = {{0}};
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_COUNT(permissions); i++) {
        if ((perms & permissions[i].bit) != 0)
            letters.text[count++] = permissions[i].letter;
    }
    return letters;
}

bool parse_permissions(struct slice letters, int32_t *perms)
{
    *perms = 0;
    for (size_t at = 0; at < letters.size; at++) {
        size_t i = 0;
        while (i < ARRAY_COUNT(permissions) && permissions[i].letter != tolower(letters.data[at]))
            i++;
        if (i == ARRAY_COUNT(permissions))
            return false;
        *perms |= permissions[i].bit;
    }
    return true;
}

static bool parse_entry(struct slice text, struct acl_entry *entry)
{
    const uint8_t *first = memchr(text.data, ':', text.size);
    const uint8_t *last = memrchr(text.data, ':', text.size);
    if (first == last)
        return false;
    entry->scheme = slice_of(text.data, (size_t)(first - text.data));
    entry->id = slice_of(first + 1, (size_t)(last - first - 1));
    return parse_permissions(slice_from(text, (size_t)(last + 1 - text.data)), &entry->perms);
}

int parse_acl(const struct call *call, const char *text, struct buffer *acl)
{
    size_t count_at = put_placeholder(acl);
    int32_t count = 0;
    for (const char *start = text, *end = text;; end++) {
        /* A comma ends an entry only after its permissions: X.509 names have commas of their own.
         */
        end = strchrnul(end, ',');
        struct acl_entry entry;
        if (parse_entry(slice_of(start, (size_t)(end - start)), &entry)) {
            put_acl_entry(acl, entry);
            store_i32(acl->data + count_at, ++count);
            start = end + 1;
        } else if (*end == 0 || strncmp(start, "x509:", strlen("x509:")) != 0) {
            return call_misused(call,
                                "%s: entry %d of the ACL is not SCHEME:ID:PERMISSIONS, with "
                                "permissions out of cdrwa",
                                call->path, count + 1);
        }
        if (*end == 0)
            return 0;
    }
}

void format_acl(struct slice acl, const char *separator, struct buffer *text)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        escape_text(entry.scheme, "", text);
        buffer_printf(text, ":");
        escape_text(entry.id, "", text);
        buffer_printf(text, ":%s%s", letters_of(entry.perms).text, left > 1 ? separator : "");
    }
}

json_t *acl_json(struct slice acl)
{
    json_t *entries = json_array();
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        json_array_append_new(entries, json_pack("{so so ss}", "scheme", text_json(entry.scheme),
                                                 "id", text_json(entry.id), "permissions",
                                                 letters_of(entry.perms).text));
    }
    return entries;
}

static int show_acl(struct call *call)
{
    struct slice acl;
    struct zk_stat stat;
    int32_t result = client_get_acl(call->client, call->path, &acl, &stat);
    if (result != ZK_OK)
        return call_failed(call, call->path, result);
    if (call->json) {
        json_t *node = node_json(slice_text(call->path), &stat);
        json_object_set_new(node, "acl", acl_json(acl));
        print_json(node);
        return 0;
    }
    struct buffer text = {0};
    format_acl(acl, "\n", &text);
    print_data(buffer_slice(&text), true);
    buffer_free(&text);
    if (option_given(call, "stat"))
        print_stat(&stat);
    return 0;
}

static int change_acl(struct call *call)
{
    struct buffer acl = {0};
    struct names paths = {0};
    int status = parse_acl(call, call->operands[1], &acl);
    if (status == 0 && option_given(call, "recursive"))
        status = list_subtree(call, &paths);
    else
        names_add(&paths, slice_text(call->path));

    int32_t version = (int32_t)option_number(call, "if-version", ANY_VERSION);
    for (size_t i = 0; status == 0 && i < paths.count; i++) {
        struct zk_stat stat;
        int32_t result =
            client_set_acl(call->client, paths.items[i], buffer_slice(&acl), version, &stat);
        if (result == ZK_OK && call->json)
            print_json(node_json(slice_text(paths.items[i]), &stat));
        else if (result == ZK_OK && i == 0 && option_given(call, "stat"))
            print_stat(&stat);
        else if (result != ZK_OK && (result != ZK_NO_NODE || i == 0))
            status = call_write_failed(call, paths.items[i], result);
    }
    names_free(&paths);
    buffer_free(&acl);
    return status;
}

static int run_acl(struct call *call)
{
    if (call->operand_count == 2)
        return change_acl(call);
    if (option_given(call, "recursive") || option_given(call, "if-version"))
        return call_misused(call, "%s: --recursive and --if-version need an ACL to set",
                            call->path);
    return show_acl(call);
}

static const struct option_spec acl_options[] = {
    {"recursive", 'R', VALUE_NONE, NULL, "set it on the whole subtree"},
    {"if-version", 'v', VALUE_VERSION, "N", "set it only if the ACL is at version N"},
    {"stat", 's', VALUE_NONE, NULL, "print the Stat too"},
    {0},
};

const struct command acl_command = {
    "acl",
    "PATH [ACL]",
    1,
    2,
    TAKES_NODE,
    "Show or set who may use a node",
    "acl /app\nacl /app auth::cdrwa,world:anyone:r\nacl --recursive /app ip:192.0.2.0/24:rw",
    acl_options,
    run_acl,
};

const struct command get_acl_command = {
    "getAcl", "PATH", 1, 1, TAKES_NODE, "As acl PATH", NULL, acl_options, run_acl,
};

const struct command set_acl_command = {
    "setAcl", "PATH ACL", 2, 2, TAKES_NODE, "As acl PATH ACL", NULL, acl_options, run_acl,
};
