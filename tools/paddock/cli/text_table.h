/* text_table.h: prints rows in aligned columns. Cells are escaped, so users' text cannot forge a
 * row. */
#pragma once

#include "io/client/requests.h"

/* Set the first two, and add cells row by row. */
struct text_table {
    size_t columns;
    uint32_t right_aligned; /* a bit for each column, from the lowest */
    struct names cells;
};

PRINTF_LIKE(2) void text_table_add(struct text_table *table, const char *format, ...);
/* A table with these headings, which blanks divide. One that starts with > is aligned right. */
struct text_table text_table_with(const char *headings);
/* Releases the cells. */
void text_table_print(struct text_table *table);
