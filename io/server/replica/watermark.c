#include "io/server/replica/watermark.h"

#include "io/server/replica/worker_job.h"
#include "storage/watermark.h"

struct watermark_driver {
    struct replica_env *env;
    struct worker *worker;

    struct timer due;
    struct worker_job worker_job;
    bool is_planned; /* the timer is set, or the worker job is pending */
};

void watermark_driver_flush(struct watermark_driver *driver)
{
    struct error error;
    if (watermark_raise(driver->env->storage, &error) < 0)
        fatal(EXIT_DATA_DIRECTORY, "stopping, since the watermark cannot be stored: %s",
              error.text);
}

static void write_watermark(struct worker_job *worker_job)
{
    watermark_driver_flush(CONTAINER_OF(worker_job, struct watermark_driver, worker_job));
}

static void on_written(struct worker_job *worker_job)
{
    CONTAINER_OF(worker_job, struct watermark_driver, worker_job)->is_planned = false;
}

static void on_due(struct timer *timer)
{
    struct watermark_driver *driver = CONTAINER_OF(timer, struct watermark_driver, due);
    worker_job_submit(driver->env, driver->worker, &driver->worker_job, write_watermark,
                      on_written);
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
