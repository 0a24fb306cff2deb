/* write_op.h: decodes a client's write, and screens out those that must not reach a leader.
 *
 * Memory: slices point into the request. */
#pragma once

#include "core/session/submission.h"
#include "core/wire/opcode_info.h"
#include "core/wire/reader.h"

struct write_op {
    int32_t type;
    struct slice path;
    struct slice data;
    struct slice acl;
    int32_t mode;    /* enum create_mode, unchecked */
    int64_t ttl_ms;  /* -1 if the opcode has none */
    int32_t version; /* the one expected */
    int32_t timeout_ms;
};

/* Reads the fields that the opcode's row names, but not a multi's parts. */
void write_op_read(struct reader *r, int32_t opcode, struct write_op *op);

/* Reads the header before an operation of a multi or multiRead. False at the end or on failure. */
bool multi_read_header(struct reader *r, int32_t *opcode);
/* False at the end, and on anything that a multi may not hold, which also fails the reader. */
bool multi_read_op(struct reader *r, struct write_op *op);

static inline bool mode_is_ephemeral(int32_t mode)
{
    return mode == CREATE_EPHEMERAL || mode == CREATE_EPHEMERAL_SEQUENTIAL;
}

/* The checks of a create that need no tree. Returns a zk_error. */
int32_t create_check_form(const struct write_op *op, bool ttl_enabled);

static inline bool mode_is_sequential(int32_t mode)
{
    return mode == CREATE_SEQUENTIAL || mode == CREATE_EPHEMERAL_SEQUENTIAL ||
           mode == CREATE_TTL_SEQUENTIAL;
}

struct write_screening {
    /* Not ZK_OK: the request must be refused with this code, and not be forwarded as it is. */
    int32_t error;
    bool creates_ephemeral;
};

/* Leaves what it decodes in `*op`, which for a multi has only its type. */
struct write_screening write_screen(int32_t opcode, struct slice body, bool ttl_enabled,
                                    struct write_op *op);
/* For a write that has passed its screening. */
struct write_preview write_preview(const struct write_op *op);
/* The body of a delete that every leader refuses. It takes a screened request's place, since a
 * refusal too has a zxid and a place in the order. */
struct slice write_stand_in(int32_t error);
