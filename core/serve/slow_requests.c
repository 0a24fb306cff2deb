#include "core/serve/internal.h"

static struct slice path_of(const struct request *request)
{
    const struct opcode_info *info = opcode_info_of(request->opcode);
    struct reader r = reader_of(request_body(request));
    struct slice first = reader_slice(&r);
    bool may_have_path =
        (info->request & FIELD_PATH) != 0 || info->route == ROUTE_READ || info->route == ROUTE_SYNC;
    return may_have_path && !r.failed && first.size > 0 && first.data[0] == '/' ? first
                                                                                : slice_text("");
}

void slow_requests_add(struct slow_requests *slow, const struct request *request, int64_t now_us)
{
    struct slow_request *entry = &slow->ring[slow->count++ % MOST_SLOW_REQUESTS];
    struct slice path = path_of(request);
    path.size = LESSER(path.size, sizeof entry->path);
    entry->session = request->submission.request.session;
    entry->answered_us = now_us;
    entry->latency_us = now_us - request->arrived_us;
    entry->opcode = request->opcode;
    entry->path_bytes = (uint32_t)path.size;
    slice_copy(entry->path, path);
}
