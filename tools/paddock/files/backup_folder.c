#include "tools/paddock/files/backup_folder.h"

#include <dirent.h>
#include <errno.h>
#include <regex.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_PATTERN "^paddock-[0-9]{8}T[0-9]{6}Z-[0-9a-f]{16}\\.snapshot$"

static char *path_in(const char *folder, const char *name)
{
    return must_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

char *backup_folder_path(const char *folder, int64_t wall_ms, int64_t zxid)
{
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    char stamp[32];
    ASSERT(strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts)) > 0);
    char *name = must_format("paddock-%s-%016lx.snapshot", stamp, zxid);
    char *path = path_in(folder, name);
    free(name);
    return path;
}

int backup_folder_prune(const char *folder, const char *made, int64_t keep, struct names *removed,
                        struct error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return error_set(error, "cannot list %s: %m", folder);
    regex_t pattern;
    ASSERT(regcomp(&pattern, NAME_PATTERN, REG_EXTENDED | REG_NOSUB) == 0);

    int result = 0;
    /* The new one stays whatever the clock said when the others were made. */
    for (int64_t kept = 1; count-- > 0; free(entries[count])) {
        char *path = path_in(folder, entries[count]->d_name);
        struct stat file;
        bool is_other = regexec(&pattern, entries[count]->d_name, 0, NULL, 0) == 0 &&
                        strcmp(path, made) != 0 && lstat(path, &file) == 0 && S_ISREG(file.st_mode);
        if (is_other && ++kept > keep) {
            if (unlink(path) == 0)
                names_add(removed, slice_text(path));
            else if (errno != ENOENT)
                result = error_set(error, "cannot remove %s: %m", path);
        }
        free(path);
    }
    regfree(&pattern);
    free((void *)entries);
    return result;
}
