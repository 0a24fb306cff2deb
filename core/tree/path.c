#include "core/tree/path.h"

#include <unistr.h>

static bool is_allowed(ucs4_t code)
{
    return (code >= 0xa0 && code < 0xd800) || (code >= 0xf900 && code < 0xfff0);
}

static bool name_is_valid(const uint8_t *name, size_t size)
{
    return size > 2 || (size > 0 && (name[0] != '.' || name[size - 1] != '.'));
}

/* Printable ASCII, with no name that is empty or starts with a dot. Without branches, so that the
 * compiler checks many bytes at once. */
static bool is_plain(struct slice path)
{
    uint8_t doubts = path.data[path.size - 1] == '/';
    for (size_t at = 1; at < path.size; at++) {
        uint8_t byte = path.data[at];
        doubts |= (uint8_t)(byte - ' ') > '~' - ' ';
        doubts |= (path.data[at - 1] == '/') & ((byte == '/') | (byte == '.'));
    }
    return doubts == 0;
}

bool path_is_valid(struct slice path)
{
    if (path.size == 0 || path.data[0] != '/')
        return false;
    if (is_plain(path))
        return true;
    size_t name_at = 1;
    for (size_t at = 1; at < path.size;) {
        uint8_t byte = path.data[at];
        if (byte == '/') {
            if (!name_is_valid(path.data + name_at, at - name_at))
                return false;
            name_at = ++at;
        } else if (byte >= ' ' && byte < 0x7f) {
            at++;
        } else {
            /* Malformed UTF-8 comes back as U+FFFD, which is refused. */
            ucs4_t code = 0;
            at += (size_t)u8_mbtouc(&code, path.data + at, path.size - at);
            if (!is_allowed(code))
                return false;
        }
    }
    return path.size == 1 || name_is_valid(path.data + name_at, path.size - name_at);
}

bool path_is_ascii(struct slice path)
{
    uint64_t bits = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= path.size; at += sizeof word) {
        memcpy(&word, path.data + at, sizeof word);
        bits |= word;
    }
    for (; at < path.size; at++)
        bits |= path.data[at];
    return (bits & 0x8080808080808080U) == 0;
}

bool path_is_special(struct slice path)
{
    return slice_is(path, "/") || slice_is(path, SYSTEM_PATH) || slice_is(path, QUOTA_PATH) ||
           slice_is(path, CONFIG_PATH);
}
