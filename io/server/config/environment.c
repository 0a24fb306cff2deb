#include "io/server/config/environment.h"

#include "core/settings/java_flags.h"
#include "core/settings/keys.h"
#include "io/server/config/files.h"

#include <errno.h>
#include <libgen.h>

/* The later flag wins. */
static const struct {
    const char *origin; /* a dollar sign and the variable's name */
    enum java_options_syntax syntax;
    const char *meaning; /* of any value that is not empty; NULL if the value holds the flags */
} variables[] = {
    {"$JAVA_TOOL_OPTIONS", JAVA_OPTIONS_QUOTED, NULL},
    {"$JDK_JAVA_OPTIONS", JAVA_OPTIONS_QUOTED, NULL},
    {"$ZOO_DATADIR_AUTOCREATE_DISABLE", JAVA_OPTIONS_PLAIN, "-Dzookeeper.datadir.autocreate=false"},
    {"$SERVER_JVMFLAGS", JAVA_OPTIONS_PLAIN, NULL},
    {"$JVMFLAGS", JAVA_OPTIONS_PLAIN, NULL},
    {"$_JAVA_OPTIONS", JAVA_OPTIONS_QUOTED, NULL},
};

int environment_read_flags(struct properties *flags, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(variables); i++) {
        const char *value = getenv(variables[i].origin + 1);
        if (value == NULL || value[0] == 0)
            continue;
        if (java_flags_add(flags, variables[i].meaning != NULL ? variables[i].meaning : value,
                           variables[i].syntax, variables[i].origin, error) < 0)
            return -1;
    }
    return 0;
}

static int check_script(const char *path, const char *variable, const struct settings_sources *from,
                        struct error *error)
{
    struct buffer script = {0};
    struct properties mentioned = {0};
    int result = config_file_read(path, &script, error);
    /* ZooKeeper, as the same user, did without it too. */
    if (result < 0 && result != -ENOENT)
        log_warn("%s; any -D flags in it are not in force", error->text);
    if (result == 0)
        java_flags_find_in_script(&mentioned, buffer_slice(&script), variable, path);
    result = 0;
    for (size_t i = 0; result == 0 && i < mentioned.count; i++) {
        const struct property *p = &mentioned.items[i];
        if (!sources_lack_flag(from, p->key))
            continue;
        property_error(p, error,
                       "Paddock does not run this file, so the setting is not in force: give it in "
                       "$SERVER_JVMFLAGS, or take it out here");
        bool prefixed = property_starts_with(p, ZOOKEEPER_PREFIX);
        if (key_is_harmless(p->key + (prefixed ? strlen(ZOOKEEPER_PREFIX) : 0)))
            log_warn("%s", error->text);
        else
            result = -1;
    }
    properties_free(&mentioned);
    buffer_free(&script);
    return result;
}

int environment_check_scripts(const char *config_path, const struct settings_sources *from,
                              struct error *error)
{
    /* The last is Debian's. Paddock's own unit has a file of that name, for $JVMFLAGS. */
    static const struct {
        const char *name;
        const char *variable;
    } scripts[] = {{"zookeeper-env.sh", NULL}, {"java.env", NULL}, {"environment", "JAVA_OPTS"}};
    char *copy = must_strdup(config_path);
    const char *folder = dirname(copy);
    int result = 0;
    /* Our zkServer.sh runs all but the last. */
    size_t first = getenv("PADDOCK_ENV_SCRIPTS_RUN") != NULL ? ARRAY_COUNT(scripts) - 1 : 0;
    for (size_t i = first; result == 0 && i < ARRAY_COUNT(scripts); i++) {
        char *path = must_format("%s/%s", folder, scripts[i].name);
        result = check_script(path, scripts[i].variable, from, error);
        free(path);
    }
    free(copy);
    return result;
}
