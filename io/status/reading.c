#include "io/status/reading.h"

enum {
    STEPS_PER_SECTION = 1024
};

bool reading_begin(struct reading *reading, const struct subject *subject)
{
    struct tree_pin *pin = replica_pin(subject->replica);
    if (pin == NULL)
        return false;
    const struct pinned_state *at = tree_pin_state(pin);
    *reading = (struct reading){subject, pin, tree_reader_open(at->tree), at->tree, at->view, 0};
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

void reading_end(struct reading *reading)
{
    tree_reader_leave(reading->reader);
    tree_reader_close(reading->reader);
    replica_unpin(reading->subject->replica, reading->pin);
}
