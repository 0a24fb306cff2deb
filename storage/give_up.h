/* give_up.h: marks a damaged member and sets its files aside. Private to storage/.
 *
 * Every call blocks, and returns 0, or -1 with the error set. The first two keep the evidence up to
 * date. */
#pragma once

#include "storage/evidence.h"

/* Refuses, and changes nothing, past the limit on refills. */
int give_up_history(struct evidence *e, const struct error *reason, struct error *error);
/* Completes one that a crash interrupted. */
int give_up_finish(struct evidence *e, struct error *error);
/* Takes the files and the old watermark back, if they were set aside because the log folder was
 * missing, it is there again, and no refill has begun. The evidence must then be gathered anew. */
int give_up_undo(const struct evidence *e, bool *undone, struct error *error);
