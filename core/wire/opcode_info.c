#include "core/wire/opcode_info.h"

const struct opcode_info opcode_infos[OPCODE_SLOTS] = {
#define READ_OP(opcode, handle, ...) [OPCODE_SLOT(opcode)] = {.route = ROUTE_READ, __VA_ARGS__},
#define WRITE_OP(opcode, prepare, apply, ...) [OPCODE_SLOT(opcode)] = {__VA_ARGS__},
#define OTHER_OP(opcode, ...) [OPCODE_SLOT(opcode)] = {__VA_ARGS__},
#include "core/wire/opcodes.def"
};

/* A row in the last slot would answer for every unknown number. */
#define OTHER_OP(opcode, ...)                                                                      \
    _Static_assert(OPCODE_SLOT(opcode) != UNKNOWN_OPCODE_SLOT, #opcode " is outside the table");
#define READ_OP OTHER_OP
#define WRITE_OP OTHER_OP
#include "core/wire/opcodes.def"
