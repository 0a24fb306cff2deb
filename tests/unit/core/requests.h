// requests.h: builds requests, and leads a tree through them without consensus.
#pragma once

#include <deque>
#include <string>
#include <vector>

extern "C" {
#include "core/tree/image.h"
#include "core/tree/view.h"
#include "core/txn/apply.h"
#include "core/txn/prepare.h"
#include "core/txn/write_op.h"
}

inline slice bytes_of(const std::string &text)
{
    return slice_of(text.data(), text.size());
}

inline std::string text_of(slice bytes)
{
    return bytes.size > 0 ? std::string((const char *)bytes.data, bytes.size) : std::string();
}

inline std::string take_text(buffer *bytes)
{
    std::string text = text_of(buffer_slice(bytes));
    buffer_free(bytes);
    return text;
}

inline std::string i32(int32_t value)
{
    std::string bytes(sizeof value, 0);
    store_i32((uint8_t *)bytes.data(), value);
    return bytes;
}

inline std::string i64(int64_t value)
{
    return i32((int32_t)(value >> 32)) + i32((int32_t)value);
}

inline std::string str(const std::string &text)
{
    return i32((int32_t)text.size()) + text;
}

inline std::string flag(bool value)
{
    return std::string(1, (char)value);
}

inline std::string one_entry_acl(int32_t perms, const std::string &scheme, const std::string &id)
{
    return i32(1) + i32(perms) + str(scheme) + str(id);
}

struct Op {
    int32_t opcode;
    std::string body;
};

inline Op create_op(const std::string &path, const std::string &data = "",
                    int32_t mode = CREATE_PERSISTENT, const std::string &acl = text_of(acl_open()))
{
    return {mode == CREATE_CONTAINER ? OP_CREATE_CONTAINER : OP_CREATE,
            str(path) + str(data) + acl + i32(mode)};
}

inline Op set_op(const std::string &path, const std::string &data, int32_t version = ANY_VERSION)
{
    return {OP_SET_DATA, str(path) + str(data) + i32(version)};
}

inline Op delete_op(const std::string &path, int32_t version = ANY_VERSION)
{
    return {OP_DELETE, str(path) + i32(version)};
}

inline Op read_op(int32_t opcode, const std::string &path, bool watch = false)
{
    return {opcode, str(path) + flag(watch)};
}

inline Op multi_op(const std::vector<Op> &parts, int32_t opcode = OP_MULTI)
{
    std::string body;
    for (const Op &part : parts)
        body += i32(part.opcode) + flag(false) + i32(-1) + part.body;
    return {opcode, body + i32(-1) + flag(true) + i32(-1)};
}

inline std::string image_of(struct tree_pin *pin, size_t chunk_bytes = 4096)
{
    buffer image{};
    image_writer *writer = image_writer_open(pin);
    while (image_writer_next(writer, &image, chunk_bytes))
        continue;
    image_writer_close(writer);
    return take_text(&image);
}

inline tree *load_image(const std::string &image)
{
    image_loader *loader = image_loader_open({true, false});
    slice left = bytes_of(image);
    struct error error;
    image_loader_feed(loader, &left, &error);
    return image_loader_close(loader);
}

struct Leader {
    static constexpr size_t LARGEST_TXN_BYTES = 64 << 10;

    struct tree *tree;
    struct preparer *preparer;
    std::deque<std::string> open;
    txn_outcome outcome{};
    int64_t zxid = 0;
    bool previews = true; // as for its own clients; a forwarded request has none

    explicit Leader(struct tree *start) : tree(start)
    {
        prepare_options options{{false, true}, true, true, true, false, LARGEST_TXN_BYTES};
        preparer = preparer_create(tree, &options);
    }

    Leader() : Leader(tree_create({true, false}))
    {
    }

    Leader(const Leader &) = delete;

    ~Leader()
    {
        preparer_destroy(preparer);
        txn_outcome_free(&outcome);
        tree_destroy(tree);
    }

    int32_t prepare(const write_request &request)
    {
        zxid++;
        prepare_context context{zxid, 1000 + zxid};
        buffer txn{};
        int32_t error = prepare_write(preparer, &request, &context, &txn);
        open.push_back(take_text(&txn));
        return error;
    }

    int32_t prepare(const Op &op, int64_t session = 1)
    {
        write_request request{session, 0, op.opcode, bytes_of(op.body), SLICE_NULL};
        write_op decoded;
        if (previews && write_screen(op.opcode, request.body, true, &decoded).error == ZK_OK)
            request.preview = write_preview(&decoded);
        return prepare(request);
    }

    // The outcome's paths are in the tree, so they outlast the transaction's bytes.
    apply_status commit()
    {
        apply_status status = preparer_apply(preparer, bytes_of(open.front()), &outcome);
        open.pop_front();
        return status;
    }

    int32_t write(const Op &op, int64_t session = 1)
    {
        int32_t error = prepare(op, session);
        while (!open.empty())
            ASSERT(commit() == APPLY_OK);
        return error;
    }

    void collect(uint64_t oldest_view)
    {
        while (tree_collect(tree, oldest_view) == COLLECT_MORE)
            continue;
    }
};
