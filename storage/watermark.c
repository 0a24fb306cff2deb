#include "storage/watermark_state.h"

#include "core/wire/protocol.h"
#include "storage/epoch.h"

void watermark_state_free(struct watermark_state *state)
{
    if (state == NULL)
        return;
    watermark_file_close(&state->file);
    watermark_file_close(&state->tag);
    pthread_mutex_destroy(&state->lock);
    free(state);
}

void watermark_note(struct storage *storage, int64_t zxid)
{
    /* With forceSync=no the log calls durable what may be in memory only. */
    if (storage->watermark != NULL && storage->options.force_sync)
        STORE_RELAXED(storage->watermark->noted_zxid, zxid);
}

void watermark_note_epoch_end(struct storage *storage, int64_t zxid)
{
    /* No record carries the zxid that starts an epoch. */
    if (storage->watermark == NULL || !storage->options.force_sync || zxid_counter(zxid) == 0)
        return;
    STORE_RELAXED(storage->watermark->noted_epoch_ends[zxid_epoch(zxid) % WATERMARK_EPOCH_ENDS],
                  zxid);
}

void watermark_rewind(struct watermark_state *state, int64_t zxid)
{
    STORE_RELAXED(state->noted_zxid, zxid);
    for (size_t i = 0; i < WATERMARK_EPOCH_ENDS; i++)
        if (LOAD_RELAXED(state->noted_epoch_ends[i]) > zxid)
            STORE_RELAXED(state->noted_epoch_ends[i], 0);
    if (zxid_counter(zxid) != 0)
        STORE_RELAXED(state->noted_epoch_ends[zxid_epoch(zxid) % WATERMARK_EPOCH_ENDS], zxid);
}

bool watermark_is_behind(const struct storage *storage)
{
    const struct watermark_state *state = storage->watermark;
    return state != NULL && (LOAD_RELAXED(state->noted_zxid) != LOAD_RELAXED(state->written_zxid) ||
                             LOAD_RELAXED(state->epochs_changed));
}

bool watermark_exceeds(const struct storage *storage, int64_t zxid)
{
    return storage->watermark != NULL && LOAD_RELAXED(storage->watermark->noted_zxid) > zxid;
}

typedef int file_writer(struct watermark_file *file, const struct watermark *value,
                        struct error *error);

static int write_noted(struct watermark_state *state, file_writer *write, struct error *error)
{
    state->value.zxid = LOAD_RELAXED(state->noted_zxid);
    for (size_t i = 0; i < WATERMARK_EPOCH_ENDS; i++)
        state->value.epoch_ends[i] = LOAD_RELAXED(state->noted_epoch_ends[i]);
    if (write(&state->file, &state->value, error) < 0)
        return -1;
    STORE_RELAXED(state->written_zxid, state->value.zxid);
    return 0;
}

int watermark_store(struct watermark_state *state, struct error *error)
{
    /* The tag follows the watermark, which may rely on it only once it is there. */
    if (write_noted(state, watermark_file_replace, error) < 0 ||
        watermark_file_replace(&state->tag, &state->value, error) < 0)
        return -1;
    STORE_RELAXED(state->epochs_changed, false);
    STORE_RELAXED(state->first_protected_aside, state->value.first_aside);
    if (state->value.has_tag)
        return 0;
    state->value.has_tag = true;
    return write_noted(state, watermark_file_replace, error);
}

int watermark_raise(struct storage *storage, struct error *error)
{
    if (!watermark_is_behind(storage))
        return 0;
    struct watermark_state *state = storage->watermark;
    pthread_mutex_lock(&state->lock);
    int result = write_noted(state, watermark_file_advance, error);
    if (result == 0 && LOAD_RELAXED(state->epochs_changed)) {
        result = watermark_file_advance(&state->tag, &state->value, error);
        STORE_RELAXED(state->epochs_changed, result < 0);
    }
    pthread_mutex_unlock(&state->lock);
    return result;
}

int watermark_set(struct storage *storage, int64_t zxid, struct error *error)
{
    struct watermark_state *state = storage->watermark;
    if (state == NULL)
        return 0;
    pthread_mutex_lock(&state->lock);
    watermark_rewind(state, zxid);
    int result = write_noted(state, watermark_file_replace, error);
    pthread_mutex_unlock(&state->lock);
    return result;
}

int watermark_lower(struct storage *storage, int64_t zxid, struct error *error)
{
    return watermark_exceeds(storage, zxid) ? watermark_set(storage, zxid, error) : 0;
}

int watermark_begin_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                          struct error *error)
{
    struct watermark_state *state = storage->watermark;
    if (state == NULL)
        return 0;
    pthread_mutex_lock(&state->lock);
    int64_t *stored = epoch_in(&state->value.stored, file);
    int64_t *begun = epoch_in(&state->value.begun, file);
    int result = 0;
    if (epoch < *stored) {
        *stored = epoch;
        result = watermark_store(state, error);
    } else {
        *begun = GREATER(*begun, epoch);
        result = write_noted(state, watermark_file_advance, error);
    }
    pthread_mutex_unlock(&state->lock);
    return result;
}

int watermark_end_epoch(struct storage *storage, enum epoch_file file, int64_t epoch,
                        struct error *error)
{
    struct watermark_state *state = storage->watermark;
    if (state == NULL)
        return 0;
    pthread_mutex_lock(&state->lock);
    int64_t *begun = epoch_in(&state->value.begun, file);
    bool went_down = epoch < *begun;
    *begun = *epoch_in(&state->value.stored, file) = epoch;
    /* A rise can wait, since start-up completes what was begun. */
    STORE_RELAXED(state->epochs_changed, true);
    int result = went_down ? watermark_store(state, error) : 0;
    pthread_mutex_unlock(&state->lock);
    return result;
}

void watermark_unmark(struct watermark *value)
{
    value->mark = (struct mark){.kind = MARK_NONE};
    value->first_aside = value->last_aside = 0;
    value->is_moving = false;
    value->reason.text[0] = '\0';
}
