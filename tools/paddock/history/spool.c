#include "tools/paddock/history/spool.h"

#include "storage/folder.h"
#include "tools/paddock/history/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 64 << 10
};

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder != NULL && folder[0] != 0 ? folder : "/tmp";
}

static void require(int64_t result)
{
    if (result >= 0)
        return;
    progress_end();
    complain("cannot use a temporary file in %s: %s; $TMPDIR names another folder",
             temporary_folder(), strerror((int)-result));
    exit(STATUS_TROUBLE);
}

static void write_tail(struct spool *spool)
{
    if (!spool->has_file) {
        char *path = must_format("%s/paddock-XXXXXX", temporary_folder());
        spool->fd = mkostemp(path, O_CLOEXEC);
        require(spool->fd < 0 ? -errno : 0);
        unlink(path);
        free(path);
        spool->has_file = true;
    }
    require(write_fully(fs_real(), spool->fd, buffer_slice(&spool->tail), spool->file_bytes));
    spool->file_bytes += (int64_t)spool->tail.size;
    spool->tail.size = 0;
}

void spool_add(struct spool *spool, struct slice record)
{
    put_slice(&spool->tail, record);
    if (spool->tail.size >= CHUNK_BYTES)
        write_tail(spool);
}

int64_t spool_end(const struct spool *spool)
{
    return spool->file_bytes + (int64_t)spool->tail.size;
}

void spool_free(struct spool *spool)
{
    if (spool->has_file)
        close(spool->fd);
    buffer_free(&spool->tail);
    *spool = (struct spool){0};
}

/* A record is wholly in the file or wholly in the tail. */
static struct slice take(struct spool_cursor *cursor, size_t bytes)
{
    const struct spool *spool = cursor->spool;
    struct buffer *window = &cursor->window;
    int64_t offset = cursor->offset;
    cursor->offset += (int64_t)bytes;
    if (offset < cursor->window_offset ||
        cursor->offset > cursor->window_offset + (int64_t)window->size) {
        window->size = 0;
        cursor->window_offset = offset;
        if (offset >= spool->file_bytes) {
            buffer_append(window, slice_from(buffer_slice(&spool->tail),
                                             (size_t)(offset - spool->file_bytes)));
        } else {
            size_t wanted =
                LESSER(GREATER(bytes, CHUNK_BYTES), (size_t)(spool->file_bytes - offset));
            int64_t got =
                read_fully(fs_real(), spool->fd, buffer_extend(window, wanted), wanted, offset);
            require(got < 0 || (size_t)got == wanted ? got : -EIO);
        }
    }
    return slice_of(window->data + (offset - cursor->window_offset), bytes);
}

bool spool_next(struct spool_cursor *cursor, struct slice *record)
{
    if (cursor->offset >= (cursor->end != 0 ? cursor->end : spool_end(cursor->spool)))
        return false;
    int32_t bytes = load_i32(take(cursor, sizeof bytes).data);
    *record = take(cursor, (size_t)bytes);
    return true;
}

void spool_cursor_free(struct spool_cursor *cursor)
{
    buffer_free(&cursor->window);
}
