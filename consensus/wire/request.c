#include "consensus/wire/request.h"

#include "core/txn/txn.h"

void request_put(struct buffer *out, const struct write_request *request, int32_t cxid)
{
    size_t begun = packet_begin(out, PACKET_REQUEST, -1);
    put_i64(out, request->session);
    put_i32(out, cxid);
    put_i32(out, request->opcode);
    buffer_append(out, request->body);
    packet_end(out, begun, request->identities);
}

bool request_parse(const struct packet *packet, struct write_request *out)
{
    struct reader r = reader_of(packet->data);
    *out = (struct write_request){.session = reader_i64(&r), .identities = packet->identities};
    out->cxid = reader_i32(&r);
    out->opcode = reader_i32(&r);
    out->body = reader_rest(&r);
    return !r.failed;
}

void sync_put(struct buffer *out, int64_t session, int32_t cxid)
{
    static const uint8_t root_path[] = {0, 0, 0, 1, '/'};
    struct write_request sync = {
        .session = session,
        .opcode = OP_SYNC,
        .body = slice_of(root_path, sizeof root_path),
        .identities = slice_text(""),
    };
    request_put(out, &sync, cxid);
}

void revalidate_put(struct buffer *out, struct session_touch touch)
{
    size_t begun = packet_begin(out, PACKET_REVALIDATE, -1);
    put_i64(out, touch.session);
    put_i32(out, touch.timeout_ms);
    packet_end(out, begun, SLICE_NULL);
}
