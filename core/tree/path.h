/* path.h: what a node's path may look like. */
#pragma once

#include "core/base/slice.h"

#define SYSTEM_PATH "/zookeeper"
#define QUOTA_PATH "/zookeeper/quota"
#define CONFIG_PATH "/zookeeper/config"

/* The full check, which creates and updates must pass. */
bool path_is_valid(struct slice path);
bool path_is_ascii(struct slice path);
/* One of the four nodes that cannot be deleted. */
bool path_is_special(struct slice path);

static inline bool path_has_nul(struct slice path)
{
    return path.size > 0 && memchr(path.data, 0, path.size) != NULL;
}

/* What precedes the last '/', so empty for a child of the root. Null if there is no '/'. */
static inline struct slice path_parent(struct slice path)
{
    const void *slash = path.size > 0 ? memrchr(path.data, '/', path.size) : NULL;
    if (slash == NULL)
        return SLICE_NULL;
    return slice_of(path.data, (size_t)((const uint8_t *)slash - path.data));
}

static inline struct slice path_name(struct slice path)
{
    struct slice parent = path_parent(path);
    return slice_is_null(parent) ? path : slice_from(path, parent.size + 1);
}

/* The tree and its files call the root "", and clients call it "/". */
static inline struct slice path_as_stored(struct slice path)
{
    return path.size == 1 && path.data[0] == '/' ? slice_of(path.data, 0) : path;
}

static inline struct slice path_as_shown(struct slice path)
{
    return path.size == 0 ? slice_text("/") : path;
}
