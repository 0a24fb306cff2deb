#include "io/os/random.h"

#include "core/base/log.h"

#include <unistd.h>

void random_fill(void *bytes, size_t size)
{
    if (getentropy(bytes, size) < 0)
        fatal(EXIT_UNEXPECTED, "the kernel gives no random bytes: %m");
}

uint32_t random_u32(void)
{
    uint32_t number;
    random_fill(&number, sizeof number);
    return number;
}
