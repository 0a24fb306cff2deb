/* disk_loss.c: disks that are replaced or damaged, and the operator who is called when members can
 * do no more by themselves. */
#include "tests/simulator/world.h"

#include "storage/folder.h"
#include "tests/disk/faulty_disk.h"

struct folder_walk {
    struct fs *fs;
    const char *directory;
    struct buffer *paths; /* of struct path */
};

static void note_path(void *context, const char *name)
{
    struct folder_walk *walk = context;
    struct path path = path_in(walk->directory, "%s", name);
    buffer_append(walk->paths, slice_of(&path, sizeof path));
}

/* Appends to `paths`, and returns how many that now holds. A missing folder has none. */
static size_t list_folder(struct fs *fs, const char *directory, struct buffer *paths)
{
    fs->list(fs, directory, note_path, &(struct folder_walk){fs, directory, paths});
    return paths->size / sizeof(struct path);
}

static struct path path_at(const struct buffer *paths, size_t index)
{
    return ((const struct path *)paths->data)[index];
}

static void copy_tree(struct fs *from, struct fs *to, const char *top)
{
    struct buffer paths = {0};
    struct path first = path_in("", "%s", top + 1);
    buffer_append(&paths, slice_of(&first, sizeof first));
    struct error error;
    for (size_t i = 0, count = 1; i < count; i++) {
        struct path path = path_at(&paths, i);
        struct fs_status status;
        if (from->status(from, path.text, &status) < 0)
            continue;
        if (status.is_directory) {
            ASSERT(to->make_directory(to, path.text) == 0);
            count = list_folder(from, path.text, &paths);
        } else {
            struct buffer content = {0};
            ASSERT(file_read(from, path.text, 0, (size_t)status.bytes, &content, &error) == 0 &&
                   file_write(to, path.text, buffer_slice(&content), &error) == 0);
            buffer_free(&content);
        }
        char *slash = strrchr(path.text, '/');
        slash[slash == path.text] = '\0';
        ASSERT(to->sync_directory(to, path.text) == 0);
    }
    buffer_free(&paths);
}

/* `kept` is the folder on the other disk, or NULL if both are replaced. */
static void replace_disks(struct server *s, const char *kept)
{
    struct faulty_disk *fresh = faulty_disk_create(random_below(s->world, UINT64_MAX));
    if (kept != NULL)
        copy_tree(faulty_disk_fs(s->disk), faulty_disk_fs(fresh), kept);
    if (kept == NULL || strcmp(kept, DATA_DIR) != 0)
        memset(s->stored_secret, 0, sizeof s->stored_secret);
    faulty_disk_destroy(s->disk);
    s->disk = fresh;
}

static void spoil(struct world *w, struct buffer *content)
{
    size_t used = content->size;
    while (used > 0 && content->data[used - 1] == 0)
        used--;
    if (used == 0)
        return;
    size_t at = random_below(w, used);
    size_t sector = at / FS_SECTOR_BYTES * FS_SECTOR_BYTES;
    uint64_t way = random_below(w, 3);
    if (way == 0)
        content->data[at] ^= 1U << random_below(w, 8);
    else if (way == 1)
        memset(content->data + sector, 0, LESSER(FS_SECTOR_BYTES, content->size - sector));
    else
        content->size = sector;
}

static void damage_a_file(struct server *s)
{
    struct world *w = s->world;
    struct fs *fs = faulty_disk_fs(s->disk);
    struct buffer paths = {0};
    size_t count = list_folder(
        fs, random_percent(w, 60) ? LOG_DIR "/version-2" : DATA_DIR "/version-2", &paths);
    struct fs_status status;
    struct path path = count > 0 ? path_at(&paths, random_below(w, count)) : (struct path){"/"};
    buffer_free(&paths);
    ASSERT(fs->status(fs, path.text, &status) == 0);
    if (status.is_directory)
        return;

    struct error error;
    struct buffer content = {0};
    TRACE(w, "%s of member %" PRId64 " is damaged", path.text, s->id);
    ASSERT(file_read(fs, path.text, 0, (size_t)status.bytes, &content, &error) == 0);
    spoil(w, &content);
    s->has_damaged_log |= strstr(path.text, "/log.") != NULL;
    if (strstr(path.text, "/paddock-sessions") != NULL) {
        s->lost_secret = true;
        memset(s->stored_secret, 0, sizeof s->stored_secret);
    }
    if (random_percent(w, 20))
        ASSERT(file_remove(fs, path.text, &error) == 0);
    else
        ASSERT(file_write(fs, path.text, buffer_slice(&content), &error) == 0);
    buffer_free(&content);
}

static voter_set whole_voters(const struct world *w, const struct membership *m,
                              const struct server *victim)
{
    voter_set voters = 0;
    for (size_t i = 0; i < w->server_count; i++) {
        const struct server *s = &w->servers[i];
        if (!s->has_forgotten && s != victim)
            voters |= membership_voter_bit(m, s->id);
    }
    return voters;
}

/* Whether the test holds for every membership under which something may yet be committed. */
static bool holds_everywhere(struct world *w, const struct server *victim,
                             bool (*test)(const struct membership *m, voter_set whole))
{
    const struct membership *newest = record_newest_membership(w);
    bool holds = test(newest, whole_voters(w, newest, victim));
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        struct consensus_status status = {.proposed_membership = s->stored_proposed};
        if (server_is_up(s))
            consensus_status(s->process.consensus, &status);
        const struct membership *m = status.proposed_membership;
        if (m != NULL && m->version > newest->version)
            holds &= test(m, whole_voters(w, m, victim));
    }
    return holds;
}

static bool no_quorum_has_forgotten(const struct membership *m, voter_set whole)
{
    voter_set all = ((voter_set)1 << m->voter_count) - 1;
    return !membership_is_quorum(m, all & ~whole);
}

static bool a_quorum_is_whole(const struct membership *m, voter_set whole)
{
    return membership_is_quorum(m, whole);
}

void disk_loss_strike(struct server *s, int64_t down_us)
{
    struct world *w = s->world;
    if (w->losses_left == 0 || !holds_everywhere(w, s, no_quorum_has_forgotten))
        return;
    w->losses_left--;
    w->coverage->losses_amid_refill += s->has_forgotten && record_newest_zxid(w) > 0;
    uint64_t way = random_below(w, 5);
    /* Damage to the last batches before a crash cannot be told from a torn write. */
    bool damages = way >= 3 && server_is_up(s);
    if (damages)
        disk_raise_watermark(s);
    /* With a second loss before it restarts, a member may have no sign left that it ever ran. */
    if (s->has_forgotten && !server_is_up(s))
        way = 0;
    server_crash(s, CRASH_POWER_CUT, down_us);
    s->has_forgotten = true;
    if (damages) {
        damage_a_file(s);
        w->coverage->files_damaged++;
        return;
    }
    const char *kept = way == 1 ? DATA_DIR : way == 2 ? LOG_DIR : NULL;
    TRACE(w, "member %" PRId64 " keeps %s", s->id, kept ?: "no disk");
    replace_disks(s, kept);
    w->coverage->disks_replaced++;
}

void disk_loss_call_operator(struct world *w)
{
    if (holds_everywhere(w, NULL, a_quorum_is_whole))
        return;
    for (size_t i = 0; i < w->server_count; i++) {
        struct server *s = &w->servers[i];
        if (!s->has_forgotten)
            continue;
        TRACE(w, "the operator empties member %" PRId64, s->id);
        server_crash(s, CRASH_KILL, MS);
        replace_disks(s, NULL);
        w->coverage->operator_calls++;
    }
}

void disk_loss_allow_founding(struct server *s)
{
    struct fs *fs = faulty_disk_fs(s->disk);
    struct error error;
    ASSERT(fs->make_directory(fs, LOG_DIR) == 0 &&
           file_write(fs, LOG_DIR "/initialize", slice_text(""), &error) == 0 &&
           fs->sync_directory(fs, LOG_DIR) == 0 && fs->sync_directory(fs, "/") == 0);
}
