/* descriptors.h: the file descriptors that connections may not use, so that the log, snapshots and
 * peers never lack one.
 *
 * Thread: any. */
#pragma once

/* The kernel gives out the lowest free number, so one from `first` up means that all the others
 * are taken. */
struct descriptor_reserve {
    int first;
    int count;
};

struct descriptor_reserve descriptor_reserve(void);
