#include "broker/store/removal.h"

#include "lib/base/log.h"

struct removal {
    struct job job;
    struct disk *disk;
    struct file_path path;
};

static void run_removal(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    struct error error;
    if (!removal->disk->remove(removal->disk, removal->path.text, &error))
        log_warning("%s", error.text);
}

static void finish_removal(struct job *job)
{
    g_free(CONTAINER_OF(job, struct removal, job));
}

void remove_in_background(struct worker *worker, struct disk *disk, struct file_path path)
{
    struct removal *removal = g_new(struct removal, 1);
    *removal = (struct removal){{run_removal, finish_removal}, disk, path};
    worker_submit(worker, &removal->job);
}
