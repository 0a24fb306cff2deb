#include "consensus/wire/greeting.h"

#include "core/txn/txn.h"

enum {
    MOST_GREETING_BYTES = 4096
};

void greeting_put(struct buffer *out, const struct greeting *g)
{
    size_t begun = packet_begin(out, g->observer ? PACKET_OBSERVER_INFO : PACKET_FOLLOWER_INFO,
                                zxid_make(g->accepted_epoch, 0));
    put_i64(out, g->id);
    put_i32(out, QUORUM_PROTOCOL_VERSION);
    put_i64(out, g->membership_version);
    if (g->extension > 0) {
        extension_put(out);
        mark_put(out, g->mark);
        if (g->leader_id >= 0)
            put_i64(out, g->leader_id);
    }
    packet_end(out, begun, SLICE_NULL);
}

enum parse_result greeting_parse(struct slice *bytes, bool with_extensions, struct greeting *out)
{
    struct packet packet = {0};
    bool has_type = bytes->size >= sizeof(int32_t);
    enum parse_result result = packet_parse(bytes, MOST_GREETING_BYTES, &packet);
    if (has_type && packet.type != PACKET_FOLLOWER_INFO && packet.type != PACKET_OBSERVER_INFO)
        return PARSE_BAD;
    if (result != PARSE_DONE)
        return result;

    struct reader r = reader_of(packet.data);
    *out = (struct greeting){
        .id = reader_i64(&r),
        .observer = packet.type == PACKET_OBSERVER_INFO,
        .accepted_epoch = zxid_epoch(packet.zxid),
        .leader_id = -1,
    };
    bool speaks_zab = reader_i32(&r) >= QUORUM_PROTOCOL_VERSION;
    out->membership_version = reader_i64(&r);
    out->extension = with_extensions ? extension_read(&r) : 0;
    if (out->extension >= EXTENSION_MARKS) {
        out->mark = mark_read(&r);
        if (!r.failed && r.left_bytes >= sizeof(int64_t))
            out->leader_id = reader_i64(&r);
    }
    return speaks_zab && out->accepted_epoch < INT32_MAX ? PARSE_DONE : PARSE_BAD;
}
