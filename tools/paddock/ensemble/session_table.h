/* session_table.h: what `sessions`, `top` and `evict` share in showing sessions. */
#pragma once

#include "io/operate/status/session_order.h"
#include "tools/paddock/cli/command.h"
#include "tools/paddock/cli/text_table.h"

#define SORT_OPTION                                                                                \
    {                                                                                              \
        "sort", 0, VALUE_TEXT, "KEY", SESSION_ORDERS_TEXT                                          \
    }

/* Returns 0, or an exit status after printing the error. */
int take_sort_option(const struct call *call, enum session_order *out);
/* Adds three cells: the session, its member and its address. */
void add_client_cells(struct text_table *table, const json_t *client);
void add_identities_cell(struct text_table *table, const json_t *client);
void print_sessions(const json_t *rows);
