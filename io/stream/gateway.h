#pragma once

#include "core/gateway/gateway.h"
