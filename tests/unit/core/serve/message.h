// message.h: a reply or an event, as a client reads it.
#pragma once

#include "tests/unit/core/requests.h"

#include <gtest/gtest.h>

struct Message {
    int32_t xid;
    int64_t zxid;
    int32_t error;
    std::string body;

    explicit Message(const std::string &frame)
    {
        reader r = reader_of(bytes_of(frame));
        xid = reader_i32(&r), zxid = reader_i64(&r), error = reader_i32(&r);
        body = text_of(reader_rest(&r));
        EXPECT_FALSE(r.failed);
    }

    int32_t version() const
    {
        reader r = reader_of(slice_from(bytes_of(body), body.size() - STAT_BYTES));
        return reader_stat(&r).version;
    }
};
