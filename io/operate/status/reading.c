#include "io/operate/status/reading.h"

#include "core/tree/path.h"

enum {
    STEPS_PER_SECTION = 1024
};

bool reading_begin(struct reading *reading, const struct server_parts *server)
{
    struct tree_pin *pin = replica_pin(server->replica);
    if (pin == NULL)
        return false;
    const struct pinned_state *at = tree_pin_state(pin);
    *reading = (struct reading){server, pin, tree_reader_open(at->tree), at->tree, at->view, 0};
    tree_reader_enter(reading->reader);
    return true;
}

void reading_step(struct reading *reading)
{
    if (++reading->steps % STEPS_PER_SECTION != 0)
        return;
    tree_reader_leave(reading->reader);
    tree_reader_enter(reading->reader);
}

const struct node *reading_next(struct reading *reading, const struct node *node, bool descend)
{
    const struct node *next = descend ? view_first_child(node, reading->view) : NULL;
    while (next == NULL && node_path(node).size > 0) {
        next = view_next_sibling(node, reading->view);
        if (next == NULL)
            node = view_find(reading->tree, reading->view, path_parent(node_path(node)));
    }
    reading_step(reading);
    return next;
}

struct tree_pin *reading_end_pinned(struct reading *reading)
{
    tree_reader_leave(reading->reader);
    tree_reader_close(reading->reader);
    return reading->pin;
}

void reading_end(struct reading *reading)
{
    replica_unpin(reading->server->replica, reading_end_pinned(reading));
}
