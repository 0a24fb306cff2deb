/* give_up.h: marks a damaged member and sets its files aside. Private to storage/.
 *
 * Both calls block, and return 0, or -1 with the error set. They keep the evidence up to date. */
#pragma once

#include "storage/evidence.h"

/* Refuses, and changes nothing, past the limit on refills. */
int give_up_history(struct evidence *e, const struct error *reason, struct error *error);
/* Completes one that a crash interrupted. */
int give_up_finish(struct evidence *e, struct error *error);
