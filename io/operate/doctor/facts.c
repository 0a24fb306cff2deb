#include "io/operate/doctor/facts.h"

#include "core/acl/access.h"
#include "core/settings/settings.h"
#include "core/tree/path.h"
#include "core/wire/protocol.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    SEQUENCE_DIGITS = 10,
    /* A rate over a node's life means little for a few writes, or for writes that have stopped. */
    FEWEST_REWRITES = 1000,
    LATELY_MS = 10 * 60 * 1000,
};

void doctor_facts_free(struct doctor_facts *facts)
{
    for (size_t trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
        for (size_t i = 0; i < OFFENDERS_NAMED; i++)
            free(facts->offenders[trouble].paths[i]);
    }
    free(facts->members);
    json_decref(facts->activity);
    *facts = (struct doctor_facts){0};
}

struct member_facts *doctor_add_member(struct doctor_facts *facts, const char *name)
{
    facts->members =
        must_realloc(facts->members, (facts->member_count + 1) * sizeof *facts->members);
    struct member_facts *member = &facts->members[facts->member_count++];
    /* Every byte set makes every number FACT_UNKNOWN. */
    memset(member, FACT_UNKNOWN, sizeof *member);
    snprintf(member->name, sizeof member->name, "%s", name);
    member->outage[0] = member->busiest_address[0] = 0;
    member->outage_kind = OUTAGE_PLAIN;
    member->draining = false;
    member->short_sessions = member->long_sessions = 0;
    return member;
}

void doctor_note_settings(struct doctor_facts *facts, struct member_facts *member,
                          const struct settings *settings)
{
    facts->voters = (int64_t)settings->membership->voter_count;
    member->purge_interval_hours = settings_purge_interval_hours(settings);
    member->most_connections = settings_current(settings)->client.max_connections;
    member->most_connections_per_address =
        settings_current(settings)->client.max_connections_per_address;
    member->min_timeout_ms = settings->session.min_timeout_ms;
    member->max_timeout_ms = settings->session.max_timeout_ms;
}

static bool measure_disk(const char *folder, struct disk_facts *disk, dev_t *device)
{
    struct stat status;
    struct statvfs space;
    if (stat(folder, &status) < 0 || statvfs(folder, &space) < 0)
        return false;
    *device = status.st_dev;
    *disk = (struct disk_facts){(int64_t)(space.f_bavail * space.f_frsize),
                                (int64_t)(space.f_blocks * space.f_frsize)};
    return true;
}

bool doctor_measure_disks(struct member_facts *member, const struct settings *settings)
{
    const struct storage_settings *storage = &settings->storage;
    if (strcmp(storage->data_dir, storage->data_log_dir) == 0)
        member->shared_disk = true;
    dev_t data_device;
    dev_t log_device;
    if (!measure_disk(storage->data_dir, &member->data_disk, &data_device) ||
        !measure_disk(storage->data_log_dir, &member->log_disk, &log_device))
        return false;
    member->shared_disk = data_device == log_device;
    return true;
}

void doctor_note_session(struct member_facts *member, int64_t timeout_ms)
{
    if (timeout_ms < SHORTEST_GOOD_TIMEOUT_MS &&
        (member->short_sessions++ == 0 || timeout_ms < member->shortest_timeout_ms))
        member->shortest_timeout_ms = timeout_ms;
    if (timeout_ms > LONGEST_GOOD_TIMEOUT_MS) {
        member->long_sessions++;
        member->longest_timeout_ms = GREATER(member->longest_timeout_ms, timeout_ms);
    }
}

/* A node may be noted twice, by two measures; if it is among the named, the first stands. */
static void note_offender(struct offenders *offenders, struct slice path, int64_t figure)
{
    size_t place = OFFENDERS_NAMED;
    for (size_t i = OFFENDERS_NAMED; i-- > 0;) {
        if (offenders->paths[i] != NULL && slice_is(path, offenders->paths[i]))
            return;
        if (offenders->paths[i] == NULL || figure > offenders->figures[i])
            place = i;
    }
    offenders->count++;
    if (place == OFFENDERS_NAMED)
        return;
    free(offenders->paths[OFFENDERS_NAMED - 1]);
    for (size_t i = OFFENDERS_NAMED - 1; i > place; i--) {
        offenders->paths[i] = offenders->paths[i - 1];
        offenders->figures[i] = offenders->figures[i - 1];
    }
    offenders->paths[place] = slice_strdup(path);
    offenders->figures[place] = figure;
}

static void note_if_past(struct doctor_facts *facts, enum node_trouble trouble, struct slice path,
                         int64_t figure, int64_t limit)
{
    if (figure >= limit)
        note_offender(&facts->offenders[trouble], path_as_shown(path), figure);
}

static bool is_world_writable(struct slice acl)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        if (slice_is(entry.scheme, "world") && (entry.perms & PERM_ALL & ~PERM_READ) != 0)
            return true;
    }
    return false;
}

void doctor_note_node(struct doctor_facts *facts, struct slice path, const struct zk_stat *stat,
                      struct slice acl, int64_t now_wall_ms)
{
    note_if_past(facts, TROUBLE_LARGE, path, stat->data_bytes, LARGE_NODE_BYTES);
    note_if_past(facts, TROUBLE_MANY_CHILDREN, path, stat->child_count, MANY_CHILDREN);
    /* The cversion on show counts creates and deletes, and wraps; the next number counts creates.
     */
    uint32_t next_number = ((uint32_t)stat->cversion + (uint32_t)stat->child_count) / 2;
    note_if_past(facts, TROUBLE_LATE_SEQUENCE, path, next_number, LATE_SEQUENCE_NUMBER);

    if (stat->version >= FEWEST_REWRITES && stat->ctime_ms > 0 &&
        stat->mtime_ms > now_wall_ms - LATELY_MS)
        doctor_note_rewrites(
            facts, path, stat->version * 1000L / GREATER(stat->mtime_ms - stat->ctime_ms, 1000));
    /* The server's own nodes start out open. */
    bool is_system = path.size <= 1 || slice_is(path, SYSTEM_PATH) ||
                     slice_starts_with(path, slice_text(SYSTEM_PATH "/"));
    if (!is_system && is_world_writable(acl))
        note_offender(&facts->offenders[TROUBLE_WORLD_WRITABLE], path, 0);
}

void doctor_note_rewrites(struct doctor_facts *facts, struct slice path, int64_t per_s)
{
    note_if_past(facts, TROUBLE_REWRITTEN, path, per_s, MANY_REWRITES_PER_S);
}

bool doctor_is_contender(struct slice path, const struct zk_stat *stat)
{
    size_t digits = 0;
    while (digits < path.size && isdigit(path.data[path.size - 1 - digits]))
        digits++;
    return stat->ephemeral_owner != 0 && digits >= SEQUENCE_DIGITS;
}

void doctor_note_lock_watchers(struct doctor_facts *facts, struct slice path, int64_t watchers)
{
    note_if_past(facts, TROUBLE_HERD, path, watchers, HERD_WATCHERS);
}
