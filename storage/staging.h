/* staging.h: the memory from which the log is written directly. A zeroed one is empty.
 * Private to storage/. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct staging {
    uint8_t *bytes; /* aligned for any file system */
    size_t capacity;
    bool is_huge;
};

/* Makes room for `bytes`, and keeps the first `kept_bytes`. From a huge page, a long write reaches
 * the device as one segment, where it would else be one for every 4 KiB. */
void staging_reserve(struct staging *s, size_t bytes, size_t kept_bytes, bool wants_huge);
void staging_free(struct staging *s);
