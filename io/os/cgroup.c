#include "io/os/cgroup.h"

#include "core/base/memory.h"

#include <stdio.h>
#include <string.h>

/* Reads the limit of the group in that folder. */
typedef uint64_t limit_reader(const char *folder, bool is_version_2);

struct search {
    const char *root;
    const char *controller;
    limit_reader *read;
    uint64_t least;
};

/* The first or second word of a file. 0 if that is no positive number, as "max" and -1 are not. */
static uint64_t read_number(const char *folder, const char *name, int word)
{
    char *path = must_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL)
        return 0;
    char words[2][32] = {"", ""};
    int64_t number =
        fscanf(file, "%31s %31s", words[0], words[1]) > word ? strtoll(words[word], NULL, 10) : 0;
    fclose(file);
    return number > 0 ? (uint64_t)number : 0;
}

static uint64_t read_memory(const char *folder, bool is_version_2)
{
    uint64_t bytes = read_number(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", 0);
    return bytes > 0 ? bytes : CGROUP_UNLIMITED;
}

static uint64_t read_cpus(const char *folder, bool is_version_2)
{
    uint64_t quota_us = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period_us = is_version_2 ? read_number(folder, "cpu.max", 1)
                                      : read_number(folder, "cpu.cfs_period_us", 0);
    return quota_us > 0 && period_us > 0 ? (quota_us - 1) / period_us + 1 : CGROUP_UNLIMITED;
}

static bool lists(const char *names, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)) != NULL; at += size) {
        if ((at == names || at[-1] == ',') && (at[size] == ',' || at[size] == '\0'))
            return true;
    }
    return false;
}

/* mountinfo writes blanks and backslashes as a backslash and three octal digits. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in != '\0'; in++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

/* A mount shows the groups from `top` down, which in a container is the container's own. */
static void search_mount(struct search *search, const char *mount_point, const char *top,
                         const char *group, bool is_version_2)
{
    size_t top_size = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, top_size) != 0 || (group[top_size] != '/' && group[top_size] != '\0'))
        return;
    char *folder = must_format("%s%s%s", search->root, mount_point, group + top_size);
    char *below_mount = folder + strlen(search->root) + strlen(mount_point);
    for (char *end = folder + strlen(folder); end != NULL; end = strrchr(below_mount, '/')) {
        *end = '\0';
        uint64_t limit = search->read(folder, is_version_2);
        search->least = LESSER(search->least, limit);
    }
    free(folder);
}

static FILE *open_own(const struct search *search, const char *name)
{
    char *path = must_format("%s/proc/self/%s", search->root, name);
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

/* A line is "ID PARENT DEVICE TOP MOUNT-POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS". */
static void search_mounts(struct search *search, const char *group, bool is_version_2)
{
    FILE *mounts = open_own(search, "mountinfo");
    if (mounts == NULL)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, mounts) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *type = strstr(line, is_version_2 ? " - cgroup2 " : " - cgroup ");
        if (type == NULL || !(is_version_2 || lists(strrchr(type, ' ') + 1, search->controller)))
            continue;
        char *fields[5];
        char *rest = line;
        for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
            fields[i] = strsep(&rest, " ");
        if (rest != NULL)
            search_mount(search, unescape(fields[4]), unescape(fields[3]), group, is_version_2);
    }
    free(line);
    fclose(mounts);
}

/* A line is "ID:CONTROLLERS:GROUP", with no controllers for version 2. */
static uint64_t least_limit(struct search search)
{
    FILE *groups = open_own(&search, "cgroup");
    if (groups == NULL)
        return search.least;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, groups) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group != NULL && (controllers[0] == '\0' || lists(controllers, search.controller)))
            search_mounts(&search, group, controllers[0] == '\0');
    }
    free(line);
    fclose(groups);
    return search.least;
}

uint64_t cgroup_memory_bytes(const char *root)
{
    return least_limit((struct search){root, "memory", read_memory, CGROUP_UNLIMITED});
}

uint64_t cgroup_cpus(const char *root)
{
    return least_limit((struct search){root, "cpu", read_cpus, CGROUP_UNLIMITED});
}
