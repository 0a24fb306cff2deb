#include "tools/paddock/cli/text_table.h"

#include "tools/paddock/cli/output.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    /* One long cell is not to push every other row's columns off the screen. */
    WIDEST_COLUMN = 60
};

void text_table_add(struct text_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    ASSERT(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    struct buffer escaped = {0};
    escape_text(slice_text(text), "", &escaped);
    names_add(&table->cells, buffer_slice(&escaped));
    buffer_free(&escaped);
    free(text);
}

struct text_table text_table_with(const char *headings)
{
    struct text_table table = {0};
    while (*headings != 0) {
        bool is_right = *headings == '>';
        headings += is_right;
        size_t size = strcspn(headings, " ");
        names_add(&table.cells, slice_of(headings, size));
        table.right_aligned |= (uint32_t)is_right << table.columns++;
        headings += size + (headings[size] != 0);
    }
    return table;
}

void text_table_print(struct text_table *table)
{
    size_t *widths = must_zalloc(table->columns * sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = strnlen(table->cells.items[i], WIDEST_COLUMN);
        widths[i % table->columns] = GREATER(widths[i % table->columns], width);
    }
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->columns;
        bool is_last = column + 1 == table->columns;
        int width = (int)widths[column];
        if ((table->right_aligned >> column & 1) == 0)
            width = is_last ? 0 : -width;
        printf("%*s%s", width, table->cells.items[i], is_last ? "\n" : "  ");
    }
    free(widths);
    names_free(&table->cells);
}
