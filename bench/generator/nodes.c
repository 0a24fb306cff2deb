#include "bench/generator/nodes.h"

#include "core/base/hash.h"

enum {
    PATTERN_OFFSETS = 256
};

static char root[MAX_PATH_BYTES];
static size_t root_bytes;
static size_t value_bytes;
/* A value is a stamp of its number and version, then a stretch of this that the stamp picks. */
static uint8_t *pattern;

void nodes_init(const char *root_path, size_t bytes_per_value)
{
    root_bytes = strlen(root_path);
    ASSERT(root_bytes + 2 * (1 + NAME_BYTES) < MAX_PATH_BYTES);
    memcpy(root, root_path, root_bytes + 1);
    value_bytes = bytes_per_value;
    pattern = must_realloc(pattern, value_bytes + PATTERN_OFFSETS);
    for (size_t i = 0; i < value_bytes + PATTERN_OFFSETS; i++)
        pattern[i] = (uint8_t)hash_number(hash_number(i + 1));
}

void nodes_free(void)
{
    free(pattern);
    pattern = NULL;
}

const char *nodes_root(void)
{
    return root;
}

size_t nodes_value_bytes(void)
{
    return value_bytes;
}

static char *store_name(char *at, const struct node_set *node_set, uint64_t number)
{
    at[0] = '/';
    at[1] = node_set->letter;
    /* Two halves, whose divisions do not wait for each other. */
    uint32_t high = (uint32_t)(number / 100000);
    uint32_t low = (uint32_t)(number % 100000);
    for (int i = NAME_DIGITS / 2; i > 0; i--, high /= 10, low /= 10) {
        at[1 + i] = (char)('0' + high % 10);
        at[1 + i + NAME_DIGITS / 2] = (char)('0' + low % 10);
    }
    size_t omitted = node_set->omitted_digits;
    if (omitted > 0)
        memmove(at + 2, at + 2 + omitted, NAME_DIGITS - omitted);
    return at + 1 + NAME_BYTES - omitted;
}

static size_t store_path(char *start, const struct node_set *node_set, uint64_t number)
{
    char *at = mempcpy(start, root, root_bytes);
    if (node_set != NULL && node_set->parent != NULL)
        at = store_name(at, node_set->parent, number % node_set->parent->count);
    if (node_set != NULL)
        at = store_name(at, node_set, number);
    return (size_t)(at - start);
}

struct slice path_of(struct path *path, const struct node_set *node_set, uint64_t number)
{
    path->size = store_path(path->text, node_set, number);
    return slice_of(path->text, path->size);
}

void put_path(struct buffer *b, const struct node_set *node_set, uint64_t number)
{
    uint8_t *at = buffer_reserve(b, sizeof(int32_t) + MAX_PATH_BYTES);
    size_t size = store_path((char *)at + sizeof(int32_t), node_set, number);
    store_i32(at, (int32_t)size);
    b->size += sizeof(int32_t) + size;
}

bool path_is(struct slice path, const struct node_set *node_set, uint64_t number)
{
    struct path expected;
    return slice_equal(path, path_of(&expected, node_set, number));
}

int64_t name_number(struct slice name, const struct node_set *node_set)
{
    if (name.size != NAME_BYTES || name.data[0] != (uint8_t)node_set->letter)
        return NOT_A_NAME;
    int64_t number = 0;
    for (size_t i = 1; i < NAME_BYTES; i++) {
        if (name.data[i] < '0' || name.data[i] > '9')
            return NOT_A_NAME;
        number = 10 * number + (name.data[i] - '0');
    }
    return number;
}

int64_t path_number(struct slice path, const struct node_set *node_set)
{
    if (path.size < NAME_BYTES)
        return NOT_A_NAME;
    int64_t number = name_number(slice_from(path, path.size - NAME_BYTES), node_set);
    return number != NOT_A_NAME && path_is(path, node_set, number) ? number : NOT_A_NAME;
}

static uint64_t stamp_of(uint64_t number, int32_t version)
{
    return hash_number(~(number << 30 ^ (uint32_t)version));
}

void put_value(struct buffer *b, uint64_t number, int32_t version)
{
    uint64_t stamp = stamp_of(number, version);
    put_slice(b, slice_of(pattern + stamp % PATTERN_OFFSETS, value_bytes));
    if (value_bytes >= sizeof stamp)
        memcpy(b->data + b->size - value_bytes, &stamp, sizeof stamp);
}

bool value_is(struct slice value, uint64_t number, int32_t version)
{
    uint64_t stamp = stamp_of(number, version);
    const uint8_t *expected = pattern + stamp % PATTERN_OFFSETS;
    if (slice_is_null(value) || value.size != value_bytes)
        return false;
    if (value_bytes < sizeof stamp)
        return memcmp(value.data, expected, value_bytes) == 0;
    return memcmp(value.data, &stamp, sizeof stamp) == 0 &&
           memcmp(value.data + sizeof stamp, expected + sizeof stamp, value_bytes - sizeof stamp) ==
               0;
}
