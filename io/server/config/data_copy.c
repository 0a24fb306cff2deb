#include "io/server/config/data_copy.h"

#include "core/membership/parse.h"
#include "core/wire/protocol.h"
#include "io/server/config/files.h"

#include <errno.h>
#include <unistd.h>

/* Beside myid, since operators empty version-2 for a refill or a restore. */
char *data_copy_path(const struct settings *s, bool proposed)
{
    return must_format("%s/paddock-membership%s", s->storage.data_dir, proposed ? ".next" : "");
}

bool data_copy_exists(const struct settings *s, bool proposed)
{
    char *path = data_copy_path(s, proposed);
    bool exists = access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
    free(path);
    return exists;
}

static bool says_the_same(const struct membership *in_file, const struct membership *copy)
{
    struct membership *named = membership_copy(in_file);
    membership_replace_wildcards(named, copy);
    bool same = membership_equal(named, copy);
    membership_free(named);
    return same;
}

/* Returns 1 if the copy counts, 0 if zoo.cfg does, or -1. */
static int choose(const struct settings *s, const struct membership *copy, const char *path,
                  struct error *error)
{
    if (copy->voter_count == 0 || copy->version == 0)
        return error_set(error, "%s: it lacks its participants or its version", path);
    if (copy->version <= s->membership->version)
        return 0;
    if (says_the_same(s->membership, copy))
        return s->quorum.reconfig_enabled && !s->standalone;
    /* A version with no counter only numbers the lines of a file, which are the operator's to edit.
     * After a reconfig, an edit cannot be told from a file that is one change behind. */
    if (s->membership->version == 0 && zxid_counter(copy->version) == 0 &&
        !data_copy_exists(s, true))
        return 0;
    if (s->standalone) {
        return error_set(error,
                         "%s: a reconfig has changed the membership to that in %s; set "
                         "standaloneEnabled=false, or delete that file to run alone",
                         s->config_path, path);
    }
    if (!s->quorum.reconfig_enabled) {
        return error_set(error,
                         "%s: a reconfig has changed the membership to that in %s; give this file "
                         "the same server lines, or set reconfigEnabled=true",
                         s->config_path, path);
    }
    log_warn("%s: its server lines are out of date, so those in %s count. ZooKeeper will not read "
             "them there",
             s->config_path, path);
    return 1;
}

int data_copy_adopt(struct settings *s, struct settings_sources *from, struct error *error)
{
    if (s->membership->count == 0 || !data_copy_exists(s, false))
        return 0;
    const char *path = settings_keep(s, data_copy_path(s, false));
    struct properties lines = {0};
    struct membership *copy = NULL;
    int result = -1;
    if (config_file_parse(path, &lines, error) == 0 &&
        membership_from_properties(&lines, false, &copy, error) == ZK_OK)
        result = choose(s, copy, path, error);
    if (result <= 0) {
        properties_free(&lines);
        membership_free(copy);
        return result;
    }
    properties_free(&from->dynamic);
    from->dynamic = lines;
    s->membership = settings_keep(s, copy);
    return 0;
}

void data_copy_amend_settings(struct settings *s, const struct membership *in_file,
                              const struct member *me)
{
    const struct member *before = membership_find(in_file, me->id) ?: me;
    s->quorum.listen_on_all_addresses |= member_has_wildcard(before);
    /* A line with no client part moves and closes nothing. */
    if (me->client_port == PORT_NONE && me->secure_port == PORT_NONE) {
        if (before->client_port != PORT_NONE)
            s->client.plain = (struct listen_address){before->client_host, before->client_port};
        if (before->secure_port != PORT_NONE)
            s->client.secure = (struct listen_address){before->secure_host, before->secure_port};
        return;
    }
    if (me->client_port != PORT_NONE || before->client_port != PORT_NONE)
        s->client.plain = (struct listen_address){NULL, PORT_NONE};
    if (me->secure_port != PORT_NONE || before->secure_port != PORT_NONE)
        s->client.secure = (struct listen_address){NULL, PORT_NONE};
}
