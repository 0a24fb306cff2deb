/* watch_list.h: the watches that a session holds, kept to set them again on its next connection.
 * Tools hold a handful, so it is a plain list. Private to io/client.
 *
 * Thread: the client's. Memory: paths are copied, and are the server's, chroot included. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/list.h"

/* Notes the effect of an answered request. `argument` is the watch flag, the mode of an addWatch
 * or the type of a removeWatches. */
void watch_list_answered(struct list *watches, int32_t op, const char *path, int32_t argument,
                         int32_t result);
void watch_list_fired(struct list *watches, int32_t event, struct slice path);
/* Appends the whole frame that restores the watches. */
void watch_list_put_request(const struct list *watches, int64_t last_zxid, struct buffer *out);
void watch_list_clear(struct list *watches);
