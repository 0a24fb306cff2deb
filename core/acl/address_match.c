#include "core/acl/address_match.h"

#include <arpa/inet.h>

enum {
    IPV4_BYTES = 4,
    IPV6_BYTES = 16,
    NOT_A_NUMBER = -1
};

struct address_range {
    uint8_t bytes[IPV6_BYTES];
    int size;
    int bits;
};

/* Takes what precedes the separator off the front; `*text` becomes null after the last field. */
static struct slice take_field(struct slice *text, char separator)
{
    struct slice field = *text;
    const uint8_t *end = field.size > 0 ? memchr(field.data, separator, field.size) : NULL;
    if (end != NULL)
        field.size = (size_t)(end - field.data);
    *text = end != NULL ? slice_from(*text, field.size + 1) : SLICE_NULL;
    return field;
}

/* Stored ACLs may have a plus sign or leading zeros, which inet_pton refuses. */
static int number_up_to(struct slice text, int most)
{
    if (text.size > 0 && text.data[0] == '+')
        text = slice_from(text, 1);
    int number = 0;
    for (size_t i = 0; i < text.size && number <= most; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return NOT_A_NUMBER;
        number = number * 10 + (text.data[i] - '0');
    }
    return text.size > 0 && number <= most ? number : NOT_A_NUMBER;
}

static bool parse_address(struct slice text, struct address_range *out)
{
    if (text.size > 0 && memchr(text.data, '.', text.size) == NULL) {
        char terminated[INET6_ADDRSTRLEN];
        if (text.size >= sizeof terminated || memchr(text.data, 0, text.size) != NULL)
            return false;
        *slice_copy(terminated, text) = 0;
        out->size = IPV6_BYTES;
        return inet_pton(AF_INET6, terminated, out->bytes) == 1;
    }
    for (out->size = 0; out->size < IPV4_BYTES; out->size++) {
        int number = number_up_to(take_field(&text, '.'), UINT8_MAX);
        if (number == NOT_A_NUMBER)
            return false;
        out->bytes[out->size] = (uint8_t)number;
    }
    return slice_is_null(text);
}

static bool parse_range(struct slice text, struct address_range *out)
{
    if (!parse_address(take_field(&text, '/'), out))
        return false;
    out->bits = slice_is_null(text) ? out->size * 8 : number_up_to(text, out->size * 8);
    return out->bits != NOT_A_NUMBER;
}

bool address_range_is_valid(struct slice range)
{
    struct address_range parsed;
    return parse_range(range, &parsed);
}

bool address_range_contains(struct slice range, struct slice address)
{
    struct address_range wanted = {0}, given = {0};
    if (!parse_range(range, &wanted) || !parse_address(address, &given) ||
        wanted.size != given.size)
        return false;
    int whole = wanted.bits / 8, spare = wanted.bits % 8;
    return memcmp(wanted.bytes, given.bytes, (size_t)whole) == 0 &&
           (spare == 0 || (wanted.bytes[whole] ^ given.bytes[whole]) >> (8 - spare) == 0);
}

bool address_range_is_everything(struct slice range)
{
    struct address_range parsed;
    return parse_range(range, &parsed) && parsed.bits == 0;
}
