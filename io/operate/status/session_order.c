#include "io/operate/status/session_order.h"

#include "core/base/memory.h"

#include <errno.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

const char *const session_order_names[ORDER_COUNT] = {"requests",   "bytes",   "watches",
                                                      "ephemerals", "address", "id"};

bool session_order_parse(const char *name, enum session_order *out)
{
    for (size_t i = 0; i < ORDER_COUNT; i++) {
        if (strcmp(name, session_order_names[i]) == 0) {
            *out = (enum session_order)i;
            return true;
        }
    }
    return false;
}

bool session_id_parse(const char *text, int64_t *out)
{
    bool is_hex = strncasecmp(text, "0x", 2) == 0;
    const char *digits = text + (is_hex ? 2 : text[0] == '-');
    if (digits[strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789")] != 0)
        return false;
    errno = 0;
    *out = is_hex ? (int64_t)strtoull(digits, NULL, 16) : strtoll(text, NULL, 10);
    return errno == 0 && *out != 0;
}

int session_key_compare(struct session_key a, struct session_key b, enum session_order order)
{
    int first = order == ORDER_ADDRESS ? strverscmp(a.address, b.address)
                                       : COMPARE(b.figures[order], a.figures[order]);
    return first != 0 ? first : COMPARE((uint64_t)a.id, (uint64_t)b.id);
}

double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

const char *json_text_at(const json_t *object, const char *key, const char *otherwise)
{
    return json_string_value(json_object_get(object, key)) ?: otherwise;
}

struct keyed_row {
    struct session_key key;
    json_t *row;
};

static int compare_keyed_rows(const void *left, const void *right, void *order)
{
    const struct keyed_row *a = left, *b = right;
    return session_key_compare(a->key, b->key, *(enum session_order *)order);
}

/* Frees `keyed`, which has an item for each row. */
static void rank(json_t *rows, struct keyed_row *keyed, enum session_order order, size_t limit)
{
    size_t count = json_array_size(rows);
    qsort_r(keyed, count, sizeof *keyed, compare_keyed_rows, &order);
    json_t *kept = json_array();
    for (size_t i = 0; i < LESSER(count, limit); i++)
        json_array_append(kept, keyed[i].row);
    json_array_clear(rows);
    json_array_extend(rows, kept);
    json_decref(kept);
    free(keyed);
}

void sessions_json_rank(json_t *rows, enum session_order order, size_t limit)
{
    struct keyed_row *keyed = must_zalloc((json_array_size(rows) + 1) * sizeof *keyed);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = keyed[i].row = json_array_get(rows, i);
        struct session_key *key = &keyed[i].key;
        (void)session_id_parse(json_text_at(row, "session", ""), &key->id);
        key->address = json_text_at(row, "address", "");
        key->figures[ORDER_REQUESTS] = json_number_at(row, "requests_per_s");
        key->figures[ORDER_BYTES] =
            json_number_at(row, "received_bytes_per_s") + json_number_at(row, "sent_bytes_per_s");
        key->figures[ORDER_WATCHES] = json_number_at(json_object_get(row, "watches"), "total");
        key->figures[ORDER_EPHEMERALS] = json_number_at(row, "ephemerals");
    }
    rank(rows, keyed, order, limit);
}

void json_rank_by_field(json_t *rows, const char *field, size_t limit)
{
    struct keyed_row *keyed = must_zalloc((json_array_size(rows) + 1) * sizeof *keyed);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        keyed[i].row = json_array_get(rows, i);
        keyed[i].key.id = (int64_t)i;
        keyed[i].key.figures[ORDER_REQUESTS] = json_number_at(keyed[i].row, field);
    }
    rank(rows, keyed, ORDER_REQUESTS, limit);
}
