/* address_match.h: the ids of the ip scheme, an address with an optional "/bits". */
#pragma once

#include "core/base/slice.h"

bool address_range_is_valid(struct slice range);
bool address_range_contains(struct slice range, struct slice address);
/* Such as 0.0.0.0/0. */
bool address_range_is_everything(struct slice range);
