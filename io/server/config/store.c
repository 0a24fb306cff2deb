/* Writes the membership files in the forms that ZooKeeper reads. */
#include "core/membership/parse.h"
#include "core/wire/protocol.h"
#include "io/server/config/config.h"
#include "io/server/config/data_copy.h"
#include "io/server/config/files.h"

#include <errno.h>
#include <inttypes.h>

static bool keeps_membership_files(const struct settings *s)
{
    return !s->standalone && s->quorum.reconfig_enabled && s->config_path != NULL;
}

static int check_not_mounted(const struct settings *s, struct error *error)
{
    if (config_file_is_mount_point(s->config_path))
        return error_set(error, "cannot replace %s, which is a mount point", s->config_path);
    return 0;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted lines, with no newline after the last. */
static int write_membership(const struct settings *s, const char *path, const struct membership *m,
                            bool with_version, struct error *error)
{
    struct buffer text = {0}, sorted = {0};
    membership_format(m, &text);
    char *lines[3 * MEMBERSHIP_MAX_MEMBERS + 1];
    size_t count = 0;
    for (char *rest = (char *)text.data; rest != NULL;)
        lines[count++] = strsep(&rest, "\n");
    if (!with_version)
        count--;
    qsort(lines, count, sizeof lines[0], compare_lines);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&sorted, i > 0 ? "\n%s" : "%s", lines[i]);

    int result = config_file_replace(path, buffer_slice(&sorted), s->config_path, error);
    buffer_free(&text);
    buffer_free(&sorted);
    return result;
}

static int write_data_copy(const struct settings *s, const struct membership *m, bool proposed,
                           struct error *error)
{
    char *path = data_copy_path(s, proposed);
    int result = write_membership(s, path, m, true, error);
    free(path);
    return result;
}

static int remove_proposed_copy(const struct settings *s, struct error *error)
{
    char *path = data_copy_path(s, true);
    int result = config_file_remove(path, error);
    free(path);
    return result;
}

int config_store_proposed(const struct settings *s, const struct membership *proposed,
                          struct error *error)
{
    if (!keeps_membership_files(s))
        return 0;
    char *path = must_format("%s" NEXT_MEMBERSHIP_SUFFIX, s->config_path);
    bool is_done = proposed == NULL;
    /* One that cannot be removed misleads only a marked member: others go by their history. */
    if (proposed == NULL)
        config_file_remove(path, error);
    /* The folder around a mounted file may be writable, and yet not outlast its container. */
    else if (check_not_mounted(s, error) == 0)
        is_done =
            write_membership(s, path, proposed, true, error) == 0 && !data_copy_exists(s, false);
    free(path);
    return is_done ? remove_proposed_copy(s, error) : write_data_copy(s, proposed, true, error);
}

#define LISTEN_ON_ALL_KEY "quorumListenOnAllIPs"

/* `me` is NULL for a member that has left. */
static bool moves_to_dynamic_file(const struct property *p, const struct member *me)
{
    if (strcmp(p->key, "clientPort") == 0 || strcmp(p->key, "clientPortAddress") == 0)
        return me != NULL && me->client_port != PORT_NONE;
    if (strcmp(p->key, "secureClientPort") == 0 || strcmp(p->key, "secureClientPortAddress") == 0)
        return me != NULL && me->secure_port != PORT_NONE;
    return is_membership_key(p) || strcmp(p->key, "dynamicConfigFile") == 0 ||
           strcmp(p->key, "peerType") == 0;
}

/* Every line that stays is kept as the operator wrote it, comments included. */
static void rewrite_static_text(const struct settings *s, const struct properties *file,
                                const struct member *me, const char *dynamic_path,
                                struct buffer *out)
{
    /* A wildcard in this member's line has given way to a host that it may be unable to bind. */
    const struct property *all = properties_find(file, LISTEN_ON_ALL_KEY);
    bool adds_all =
        s->quorum.listen_on_all_addresses && (all == NULL || strcasecmp(all->value, "true") != 0);
    struct slice text = buffer_slice(&file->text);
    size_t at = 0;
    for (size_t i = 0; i < file->count; i++) {
        bool is_replaced = adds_all && strcmp(file->items[i].key, LISTEN_ON_ALL_KEY) == 0;
        if (!is_replaced && !moves_to_dynamic_file(&file->items[i], me))
            continue;
        buffer_append(out, slice_of(text.data + at, file->items[i].start - at));
        at = file->items[i].end;
    }
    buffer_append(out, slice_from(text, at));

    /* A last line that ends in a backslash would swallow the new one. */
    struct slice kept = text_trim(buffer_slice(out));
    if (kept.size > 0 && kept.data[kept.size - 1] == '\\')
        buffer_printf(out, "\n\n");
    else if (out->size > 0 && out->data[out->size - 1] != '\n')
        buffer_printf(out, "\n");
    if (adds_all)
        buffer_printf(out, LISTEN_ON_ALL_KEY "=true\n");
    buffer_printf(out, "dynamicConfigFile=");
    properties_escape(dynamic_path, out);
    buffer_printf(out, "\n");
}

static int point_at(const struct settings *s, const char *dynamic_path,
                    const struct membership *committed, struct error *error)
{
    char *absolute = realpath(dynamic_path, NULL);
    if (absolute == NULL)
        return error_set(error, "cannot find %s: %s", dynamic_path, strerror(errno));
    struct properties file = {0};
    struct buffer text = {0};
    int result = config_file_parse(s->config_path, &file, error) < 0 ? -1 : 0;
    if (result == 0) {
        const struct member *me = membership_find(committed, s->my_id);
        rewrite_static_text(s, &file, me, absolute, &text);
        result = config_file_replace(s->config_path, buffer_slice(&text), s->config_path, error);
    }
    buffer_free(&text);
    properties_free(&file);
    free(absolute);
    return result;
}

/* Frees `path`. */
static int remove_stale_proposal(char *path, int64_t version, struct error *error)
{
    struct membership *proposed;
    int result = config_file_read_membership(path, &proposed, error);
    if (proposed != NULL && proposed->version <= version)
        result = config_file_remove(path, error);
    membership_free(proposed);
    free(path);
    return result;
}

static int store_beside_config(const struct settings *s, const struct membership *committed,
                               struct error *error)
{
    if (check_not_mounted(s, error) < 0)
        return -1;
    char *path = must_format("%s.dynamic.%" PRIx64, s->config_path, (uint64_t)committed->version);
    int result = write_membership(s, path, committed, false, error);
    if (result == 0)
        result = point_at(s, path, committed, error);
    free(path);
    return result;
}

/* Members that start without a version number their lines anew. That number alone would not show
 * that a reconfig made them, and old lines in zoo.cfg would pass for an edit. */
static int update_data_copy(const struct settings *s, const struct membership *committed,
                            struct error *error)
{
    char *path = data_copy_path(s, false);
    struct membership *copy;
    config_file_read_membership(path, &copy, error);
    bool stays = copy != NULL && zxid_counter(copy->version) != 0 &&
                 zxid_counter(committed->version) == 0 && membership_equal(copy, committed);
    membership_free(copy);
    free(path);
    return stays ? 0 : write_data_copy(s, committed, false, error);
}

int config_store_committed(const struct settings *s, const struct membership *committed,
                           struct error *error)
{
    if (!keeps_membership_files(s))
        return 0;
    int result;
    struct error why;
    if (store_beside_config(s, committed, &why) == 0) {
        /* A zoo.cfg that was once read-only is likely to come back with its old lines. */
        result = data_copy_exists(s, false) ? update_data_copy(s, committed, error) : 0;
        remove_stale_proposal(must_format("%s" NEXT_MEMBERSHIP_SUFFIX, s->config_path),
                              committed->version, &why);
    } else if ((result = update_data_copy(s, committed, error)) < 0) {
        error_set(error, "%s; %s", why.text, error->text);
    } else if (zxid_counter(committed->version) == 0 || committed == s->membership) {
        log_info("the membership is kept in dataDir: %s", why.text);
    } else {
        log_warn("the new membership is kept in dataDir, where ZooKeeper will not read it: %s",
                 why.text);
    }
    return result < 0 ? -1
                      : remove_stale_proposal(data_copy_path(s, true), committed->version, error);
}

/* Where this fails zoo.cfg is not going to change either. */
static void back_up(const struct settings *s)
{
    struct buffer bytes = {0};
    struct error error;
    char *path = must_format("%s.bak", s->config_path);
    if (check_not_mounted(s, &error) < 0 || config_file_read(s->config_path, &bytes, &error) < 0 ||
        config_file_replace(path, buffer_slice(&bytes), s->config_path, &error) < 0)
        log_info("going on without a copy of the configuration: %s", error.text);
    free(path);
    buffer_free(&bytes);
}

int config_prepare_files(const struct settings *s, struct error *error)
{
    if (s->standalone || s->config_path == NULL)
        return 0;
    if (s->quorum.reconfig_enabled && s->dynamic_config_path == NULL)
        back_up(s);
    if (!s->quorum.reconfig_enabled && remove_proposed_copy(s, error) < 0)
        return -1;

    char *path = data_copy_path(s, false);
    struct membership *copy;
    int result = config_file_read_membership(path, &copy, error);
    if (copy != NULL) {
        bool counts = s->quorum.reconfig_enabled && copy->version <= s->membership->version;
        result = counts ? config_store_committed(s, s->membership, error)
                        : config_file_remove(path, error);
    }
    membership_free(copy);
    free(path);
    return result;
}
