#include "io/os/memory_limit.h"

#include "core/base/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* UINT64_MAX if there is no such file, or if it says "max". */
static uint64_t read_limit(const char *path)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return UINT64_MAX;
    char text[32];
    uint64_t limit = fgets(text, sizeof text, file) != NULL ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return limit > 0 ? limit : UINT64_MAX;
}

/* Cuts `group` down to nothing. In a container only its last parts may be mounted. */
static uint64_t least_limit(const char *root, const char *mount, char *group, const char *name)
{
    uint64_t least = UINT64_MAX;
    for (;;) {
        char *path = must_format("%s/sys/fs/cgroup%s%s/%s", root, mount, group, name);
        uint64_t limit = read_limit(path);
        least = LESSER(least, limit);
        free(path);
        char *slash = strrchr(group, '/');
        if (slash == NULL)
            return least;
        *slash = '\0';
    }
}

uint64_t memory_limit_bytes(const char *root)
{
    static const char version_1[] = ":memory:", version_2[] = "0::";
    uint64_t least = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    char *path = must_format("%s/proc/self/cgroup", root);
    FILE *groups = fopen(path, "re");
    free(path);
    if (groups == NULL)
        return least;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, groups) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        char *memory = strstr(line, version_1);
        uint64_t limit = UINT64_MAX;
        if (strncmp(line, version_2, strlen(version_2)) == 0)
            limit = least_limit(root, "", line + strlen(version_2), "memory.max");
        else if (memory != NULL)
            limit =
                least_limit(root, "/memory", memory + strlen(version_1), "memory.limit_in_bytes");
        least = LESSER(least, limit);
    }
    free(line);
    fclose(groups);
    return least;
}
