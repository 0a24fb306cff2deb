/* address_match.h: the ids of the ip scheme, an address with an optional "/bits". */
#pragma once

#include "core/base/slice.h"

bool address_range_is_valid(struct slice range);
bool address_range_contains(struct slice range, struct slice address);
