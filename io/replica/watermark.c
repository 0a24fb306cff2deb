/* watermark.c: raises the watermark a moment after the log, on a thread that no write waits for. */
#include "io/replica/state.h"

#include "storage/watermark.h"

void watermark_driver_flush(struct replica *r)
{
    struct error error;
    if (watermark_raise(r->storage, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the watermark cannot be stored: %s",
              error.text);
}

static void write_watermark(struct errand *errand)
{
    watermark_driver_flush(errand->replica);
}

static void on_written(struct errand *errand)
{
    errand->replica->watermark.is_planned = false;
}

static void on_due(struct timer *timer)
{
    struct replica *r = CONTAINER_OF(timer, struct replica, watermark.due);
    errand_send(r, r->watermark.worker, &r->watermark.errand, write_watermark, on_written);
}

void watermark_driver_turn(struct replica *r)
{
    struct watermark_driver *driver = &r->watermark;
    if (driver->is_planned || !watermark_is_behind(r->storage))
        return;
    driver->is_planned = true;
    driver->due.fire = on_due;
    loop_set_timer(r->loop, &driver->due, loop_now_ms(r->loop) + WATERMARK_PERIOD_MS);
}
