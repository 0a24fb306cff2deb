#include "tools/paddock/ensemble/session_table.h"

int take_sort_option(const struct call *call, enum session_order *out)
{
    const char *name = option_text(call, "sort");
    *out = ORDER_REQUESTS;
    if (name != NULL && !session_order_parse(name, out))
        return call_misused(call, "--sort takes " SESSION_ORDERS_TEXT ", not \"%s\"", name);
    return 0;
}

void add_client_cells(struct text_table *table, const json_t *client)
{
    const json_t *member = json_object_get(client, "member");
    text_table_add(table, "%s", json_text_at(client, "session", "-"));
    if (json_is_integer(member))
        text_table_add(table, "%lld", json_integer_value(member));
    else
        text_table_add(table, "-");
    text_table_add(table, "%s", json_text_at(client, "address", "-"));
}

void add_identities_cell(struct text_table *table, const json_t *client)
{
    const json_t *identities = json_object_get(client, "identities");
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(identities); i++)
        buffer_printf(&text, "%s%s", i > 0 ? " " : "",
                      json_string_value(json_array_get(identities, i)) ?: "");
    text_table_add(table, "%s", text.size > 0 ? (const char *)text.data : "-");
    buffer_free(&text);
}

static void add_bytes_cell(struct text_table *table, double bytes)
{
    if (bytes >= 1 << 20)
        text_table_add(table, "%.1fM", bytes / (1 << 20));
    else if (bytes >= 1 << 10)
        text_table_add(table, "%.1fK", bytes / (1 << 10));
    else
        text_table_add(table, "%.0f", bytes);
}

void print_sessions(const json_t *rows)
{
    static const char *const kinds[] = {"data", "child", "persistent", "recursive"};
    struct text_table table =
        text_table_with("SESSION MEMBER ADDRESS >TIMEOUT >REQ/S >IN/S >OUT/S >EPHEMERALS >WATCHES "
                        "D/C/P/R IDENTITIES");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *watches = json_object_get(row, "watches");
        add_client_cells(&table, row);
        text_table_add(&table, "%gs", json_number_at(row, "timeout_ms") / 1000);
        text_table_add(&table, "%.1f", json_number_at(row, "requests_per_s"));
        add_bytes_cell(&table, json_number_at(row, "received_bytes_per_s"));
        add_bytes_cell(&table, json_number_at(row, "sent_bytes_per_s"));
        text_table_add(&table, "%.0f", json_number_at(row, "ephemerals"));
        text_table_add(&table, "%.0f", json_number_at(watches, "total"));
        text_table_add(&table, "%.0f/%.0f/%.0f/%.0f", json_number_at(watches, kinds[0]),
                       json_number_at(watches, kinds[1]), json_number_at(watches, kinds[2]),
                       json_number_at(watches, kinds[3]));
        add_identities_cell(&table, row);
    }
    text_table_print(&table);
}
