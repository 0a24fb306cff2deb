#include "io/server/replica/watermark.h"

#include "io/server/replica/errand.h"
#include "storage/watermark.h"

struct watermark_driver {
    struct replica_env *env;
    struct worker *worker;

    struct timer due;
    struct errand errand;
    bool is_planned; /* the timer is set, or the errand is out */
};

void watermark_driver_flush(struct watermark_driver *driver)
{
    struct error error;
    if (watermark_raise(driver->env->storage, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the watermark cannot be stored: %s",
              error.text);
}

static void write_watermark(struct errand *errand)
{
    watermark_driver_flush(CONTAINER_OF(errand, struct watermark_driver, errand));
}

static void on_written(struct errand *errand)
{
    CONTAINER_OF(errand, struct watermark_driver, errand)->is_planned = false;
}

static void on_due(struct timer *timer)
{
    struct watermark_driver *driver = CONTAINER_OF(timer, struct watermark_driver, due);
    errand_send(driver->env, driver->worker, &driver->errand, write_watermark, on_written);
}

void watermark_driver_turn(struct watermark_driver *driver)
{
    if (driver->is_planned || !watermark_is_behind(driver->env->storage))
        return;
    driver->is_planned = true;
    driver->due.fire = on_due;
    loop_set_timer(driver->env->loop, &driver->due,
                   loop_now_ms(driver->env->loop) + WATERMARK_PERIOD_MS);
}

struct watermark_driver *watermark_driver_create(struct replica_env *env, struct worker *worker)
{
    struct watermark_driver *driver = must_alloc(sizeof *driver);
    *driver = (struct watermark_driver){.env = env, .worker = worker};
    return driver;
}

void watermark_driver_destroy(struct watermark_driver *driver)
{
    free(driver);
}
