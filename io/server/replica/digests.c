#include "io/server/replica/digests.h"

struct digests {
    struct digest_mark marks[2 * DIGEST_HISTORY_LENGTH];
    size_t count;
};

struct digests *digests_create(void)
{
    return must_zalloc(sizeof(struct digests));
}

void digests_destroy(struct digests *digests)
{
    free(digests);
}

void digests_add(struct digests *digests, struct digest_mark mark)
{
    if (digests->count == ARRAY_COUNT(digests->marks)) {
        memcpy(digests->marks, digests->marks + DIGEST_HISTORY_LENGTH, sizeof digests->marks / 2);
        digests->count = DIGEST_HISTORY_LENGTH;
    }
    digests->marks[digests->count++] = mark;
}

void digests_clear(struct digests *digests)
{
    digests->count = 0;
}

const struct digest_mark *digests_latest(const struct digests *digests, size_t *count)
{
    *count = LESSER(digests->count, (size_t)DIGEST_HISTORY_LENGTH);
    return digests->marks + digests->count - *count;
}
