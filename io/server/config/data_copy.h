/* data_copy.h: the membership files that stand in dataDir once zoo.cfg could not be replaced. Both
 * have the form of zoo.cfg.dynamic.next. Every call blocks. */
#pragma once

#include "core/settings/build.h"

/* Of the committed membership, or of the proposed one. The caller frees it. */
char *data_copy_path(const struct settings *s, bool proposed);
bool data_copy_exists(const struct settings *s, bool proposed);

/* After settings_apply_membership: puts the copy in the place of the server lines if they are out
 * of date. Returns 0 or -1. */
int data_copy_adopt(struct settings *s, struct settings_sources *from, struct error *error);
/* Before settings_apply_identity, once the copy has replaced `in_file`: makes of the other settings
 * what rewriting zoo.cfg would have. */
void data_copy_amend_settings(struct settings *s, const struct membership *in_file,
                              const struct member *me);
