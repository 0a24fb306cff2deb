/* Reads the files that make up the settings. */
#include "core/settings/build.h"
#include "core/settings/untidy.h"
#include "io/server/config/config.h"
#include "io/server/config/data_copy.h"
#include "io/server/config/environment.h"
#include "io/server/config/files.h"

#include <errno.h>
#include <inttypes.h>
#include <uniconv.h>
#include <unistd.h>

static int read_dynamic_file(const struct settings *s, struct settings_sources *from,
                             struct error *error)
{
    if (s->dynamic_config_path == NULL)
        return 0;
    int result = config_file_parse(s->dynamic_config_path, &from->dynamic, error);
    sources_tidy_members(&from->dynamic);
    if (result < 0 && result != -EINVAL)
        property_error(sources_find(from, "dynamicConfigFile"), error, "%s", error->text);
    return result;
}

/* Frees `path`. */
static int read_proposal(struct settings *s, char *path, struct error *error)
{
    struct membership *next;
    int result = config_file_read_membership(path, &next, error);
    free(path);
    settings_keep(s, next);
    /* A stop in the middle of a commit leaves the file behind. */
    if (next != NULL && next->version > s->membership->version)
        s->next_membership = next;
    return result;
}

static int read_next_membership(struct settings *s, bool to_run, struct error *error)
{
    if (s->standalone)
        return 0;
    if (s->dynamic_config_path != NULL &&
        read_proposal(s, must_format("%s" NEXT_MEMBERSHIP_SUFFIX, s->config_path), error) < 0)
        return -1;
    return to_run && data_copy_exists(s, true) ? read_proposal(s, data_copy_path(s, true), error)
                                               : 0;
}

static bool holds_data(const char *folder)
{
    char *path = must_format("%s/version-2", folder);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

/* ZooKeeper reads UTF-8 as ISO-8859-1, so its data may lie under a garbled name. Starting with
 * nothing beside it would look like a loss. */
static int check_for_garbled_folder(const struct settings_sources *from, const char *key,
                                    struct error *error)
{
    const struct property *p = properties_find(&from->file, key);
    if (p == NULL || holds_data(p->value))
        return 0;
    char *garbled = (char *)u8_strconv_from_encoding(p->value, "ISO-8859-1", iconveh_error);
    int result = 0;
    if (garbled != NULL && holds_data(garbled)) {
        result = property_error(p, error,
                                "ZooKeeper read this name as %s and its data is there; "
                                "rename that folder, or name it here",
                                garbled);
    }
    free(garbled);
    return result;
}

/* ZooKeeper takes quotes and a comment as part of the name. If it has run on this file, that folder
 * exists and has the data. */
static void tidy_folder(struct properties *file, const char *key)
{
    struct property *p = (struct property *)properties_find(file, key);
    if (p == NULL || untidy_strip(p->value).size == strlen(p->value))
        return;
    if (access(p->value, F_OK) == 0 || errno != ENOENT)
        property_warn(p, "quotes and comments are not special: the folder is %s", p->value);
    else
        untidy_replace(p);
}

/* Returns as config_file_read does, with -EINVAL for a file that holds no id. */
static int read_id(const char *path, int64_t *id, struct error *error)
{
    struct buffer bytes = {0}, text = {0};
    int result = config_file_read(path, &bytes, error);
    if (result == 0 && text_decode(buffer_slice(&bytes), path, &text, error) < 0)
        result = -EINVAL;
    struct slice rest = text_trim(buffer_slice(&text)), line = rest;
    text_next_part(&rest, '\n', &line);
    if (result == 0 && !text_to_integer(line, 10, id)) {
        line.size = LESSER(line.size, 40);
        error_set(error, "%s holds %s%.*s; it must hold the N of this member's server.N line", path,
                  line.size == 0 ? "nothing" : "", SLICE_ARGS(line));
        result = -EINVAL;
    }
    buffer_free(&bytes);
    buffer_free(&text);
    return result;
}

/* Returns 0 or an exit code. */
static int find_me(const struct settings *s, const struct settings_sources *from,
                   const struct member **me, struct error *error)
{
    if (s->membership->count == 0)
        return 0;
    char *path = must_format("%s/myid", s->storage.data_dir);
    int64_t id = 0;
    int result = read_id(path, &id, error), code = 0;
    if (result == 0) {
        *me = membership_find(s->membership, id);
        if (*me == NULL && !s->standalone) {
            error_set(error, "%s holds %" PRId64 ", but %s has no line server.%" PRId64, path, id,
                      from->dynamic.count > 0 ? from->dynamic.items[0].origin : from->origin, id);
            code = EXIT_UNEXPECTED;
        }
    } else if (result != -ENOENT) {
        code = EXIT_BAD_CONFIG;
    } else if (!s->standalone) {
        error_set(error, "%s is missing; it must hold the N of this member's server.N line", path);
        code = EXIT_BAD_CONFIG;
    }
    free(path);
    return code;
}

static int check_client_ports(const struct settings *s, const char *origin, struct error *error)
{
    if (s->client.plain.port != PORT_NONE || s->client.secure.port != PORT_NONE)
        return 0;
    error_set(error, "%s: neither clientPort nor secureClientPort is set", origin);
    if (s->standalone)
        return -1;
    log_warn("%s, so this member serves no clients", error->text);
    return 0;
}

/* What can be judged only with the flags and myid at hand. */
static int check_whole(struct settings *s, const struct settings_sources *from, struct error *error)
{
    if (check_client_ports(s, from->origin, error) < 0 || settings_check_stores(s, from, error) < 0)
        return -1;
    settings_report_flag_only_keys(s, from);
    return 0;
}

/* `to_run` adds what only the server itself can know. Returns 0 or an exit code. */
static int apply_sources(struct settings *s, struct settings_sources *from, bool to_run,
                         struct error *error)
{
    if (to_run &&
        (environment_read_flags(&from->flags, error) < 0 ||
         (s->config_path != NULL && environment_check_scripts(s->config_path, from, error) < 0)))
        return EXIT_BAD_CONFIG;
    sources_tidy_members(&from->file);
    tidy_folder(&from->file, "dataDir");
    tidy_folder(&from->file, "dataLogDir");
    if (settings_apply_keys(s, from, error) < 0 || read_dynamic_file(s, from, error) < 0 ||
        settings_apply_membership(s, from, error) < 0 ||
        check_for_garbled_folder(from, "dataDir", error) < 0 ||
        check_for_garbled_folder(from, "dataLogDir", error) < 0)
        return EXIT_BAD_CONFIG;

    const struct membership *in_file = s->membership;
    if ((to_run && data_copy_adopt(s, from, error) < 0) ||
        read_next_membership(s, to_run, error) < 0)
        return EXIT_BAD_CONFIG;

    const struct member *me = NULL;
    int code = to_run ? find_me(s, from, &me, error) : 0;
    if (me != NULL && s->membership != in_file)
        data_copy_amend_settings(s, in_file, me);
    if (code == 0 && (settings_apply_identity(s, from, me, error) < 0 ||
                      (to_run && check_whole(s, from, error) < 0)))
        code = EXIT_BAD_CONFIG;
    return code;
}

/* Reads `path` into the sources unless it is NULL, and frees them. */
static int load(const char *path, struct settings_sources *from, bool to_run, struct settings **out,
                struct error *error)
{
    struct settings *s = settings_defaults();
    int code = EXIT_BAD_CONFIG;
    if (path != NULL)
        s->config_path = settings_keep(s, must_strdup(path));
    if (path == NULL || config_file_parse(path, &from->file, error) == 0)
        code = apply_sources(s, from, to_run, error);
    properties_free(&from->file);
    properties_free(&from->flags);
    properties_free(&from->dynamic);
    if (code == 0)
        *out = s;
    else
        settings_free(s);
    return code;
}

int config_load(const char *path, struct settings **out, struct error *error)
{
    return load(path, &(struct settings_sources){.origin = path}, true, out, error);
}

int config_inspect(const char *path, struct settings **out, struct error *error)
{
    return load(path, &(struct settings_sources){.origin = path}, false, out, error);
}

int config_load_arguments(int count, char *const *arguments, struct settings **out,
                          struct error *error)
{
    static const char *const names[] = {"clientPort", "dataDir", "tickTime", "maxClientCnxns"};
    if (count == 1)
        return config_load(arguments[0], out, error);
    if (count < 1 || count > (int)ARRAY_COUNT(names)) {
        error_set(error, "expected a zoo.cfg, or PORT DATADIR [TICK [MAXCNXNS]]");
        return EXIT_BAD_CONFIG;
    }
    struct settings_sources from = {.origin = "the command line"};
    for (int i = 0; i < count; i++)
        properties_add(&from.file, slice_text(names[i]), slice_text(arguments[i]), from.origin);
    return load(NULL, &from, true, out, error);
}
