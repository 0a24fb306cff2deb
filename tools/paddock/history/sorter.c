#include "tools/paddock/history/sorter.h"

#include "tools/paddock/history/progress.h"

enum {
    RUN_BYTES = 8 << 20,
    RUNS_PER_MERGE = 16,
};

int key_compare(struct slice a, struct slice b)
{
    size_t shared = LESSER(a.size, b.size);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* What put_slice wrote there. */
static struct slice slice_at(const uint8_t *at)
{
    return slice_of(at + sizeof(int32_t), (size_t)load_i32(at));
}

static int compare_offsets(const void *a, const void *b, void *records)
{
    size_t first = *(const size_t *)a, second = *(const size_t *)b;
    const uint8_t *keys = (const uint8_t *)records + sizeof(int32_t);
    int order = key_compare(slice_at(keys + first), slice_at(keys + second));
    return order != 0 ? order : (first > second) - (first < second);
}

static void note_end(struct sorter *sorter)
{
    int64_t end = spool_end(&sorter->runs);
    buffer_append(&sorter->run_ends, slice_of(&end, sizeof end));
}

static void write_run(struct sorter *sorter)
{
    size_t *offsets = (size_t *)sorter->offsets.data;
    size_t count = sorter->offsets.size / sizeof *offsets;
    if (count == 0)
        return;
    qsort_r(offsets, count, sizeof *offsets, compare_offsets, sorter->records.data);
    for (size_t i = 0; i < count; i++)
        spool_add(&sorter->runs, slice_at(sorter->records.data + offsets[i]));
    note_end(sorter);
    sorter->records.size = sorter->offsets.size = 0;
}

void sorter_add(struct sorter *sorter, struct slice record)
{
    if (sorter->records.size + record.size + sizeof(int32_t) > RUN_BYTES)
        write_run(sorter);
    buffer_append(&sorter->offsets, slice_of(&sorter->records.size, sizeof(size_t)));
    put_slice(&sorter->records, record);
    sorter->count++;
}

/* The earlier run wins a tie. */
static void merge_runs(const struct sorter *from, size_t first, size_t count, struct sorter *to)
{
    const int64_t *ends = (const int64_t *)from->run_ends.data;
    struct spool_cursor cursors[RUNS_PER_MERGE];
    struct slice heads[RUNS_PER_MERGE];
    bool has_head[RUNS_PER_MERGE];
    for (size_t i = 0; i < count; i++) {
        cursors[i] = (struct spool_cursor){.spool = &from->runs,
                                           .offset = first + i > 0 ? ends[first + i - 1] : 0,
                                           .end = ends[first + i]};
        has_head[i] = spool_next(&cursors[i], &heads[i]);
    }
    for (;;) {
        size_t least = count;
        for (size_t i = 0; i < count; i++) {
            if (has_head[i] && (least == count || key_compare(slice_at(heads[i].data),
                                                              slice_at(heads[least].data)) < 0))
                least = i;
        }
        if (least == count)
            break;
        spool_add(&to->runs, heads[least]);
        progress_show("sorted", ++to->count, from->count, "records");
        has_head[least] = spool_next(&cursors[least], &heads[least]);
    }
    note_end(to);
    for (size_t i = 0; i < count; i++)
        spool_cursor_free(&cursors[i]);
}

struct spool sorter_finish(struct sorter *sorter)
{
    write_run(sorter);
    buffer_free(&sorter->records);
    for (size_t runs; (runs = sorter->run_ends.size / sizeof(int64_t)) > 1;) {
        struct sorter merged = {0};
        for (size_t first = 0; first < runs; first += RUNS_PER_MERGE)
            merge_runs(sorter, first, LESSER(runs - first, RUNS_PER_MERGE), &merged);
        sorter_free(sorter);
        *sorter = merged;
    }
    struct spool sorted = sorter->runs;
    sorter->runs = (struct spool){0};
    sorter_free(sorter);
    return sorted;
}

void sorter_free(struct sorter *sorter)
{
    buffer_free(&sorter->records);
    buffer_free(&sorter->offsets);
    spool_free(&sorter->runs);
    buffer_free(&sorter->run_ends);
    *sorter = (struct sorter){0};
}
