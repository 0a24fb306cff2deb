/* queues.h: the queues of HTTP requests. Each has a thread, so that a request waits only for its
 * own kind. */
#pragma once

enum request_queue {
    QUEUE_QUICK,
    QUEUE_MONITORS,
    QUEUE_LISTS,
    QUEUE_MEMBERS,
    QUEUE_TRANSFERS,
    QUEUE_ACTIONS,
    QUEUE_COUNT
};
