/* download.h: fetches a snapshot from one server into a draft file. It does not verify it. */
#pragma once

#include "tools/paddock/files/snapshot_file.h"

/* Where to ask. */
struct snapshot_source {
    enum {
        SOURCE_MEMBER,  /* `server` is the client port of a Paddock that says where to ask */
        SOURCE_GUESSED, /* `server` is a client port; the admin port is taken to be the default */
        SOURCE_ADMIN,   /* `server` is an admin port */
    } kind;
    struct endpoint server;
    bool https;          /* these two are not for SOURCE_MEMBER */
    struct slice folder; /* the command URL; empty for the default */
};

/* Takes [http[s]://]HOST[:PORT][/FOLDER], and points into it. Returns 0 or -1. */
int snapshot_source_parse(const struct call *call, struct slice url, struct snapshot_source *out,
                          struct error *error);

enum download_result {
    DOWNLOAD_DONE,
    DOWNLOAD_SOURCE_FAILED,
    DOWNLOAD_FAILED_HERE, /* so another source would be no better */
};

/* Sets `*zxid` to what the server says of the snapshot, or to -1. */
enum download_result download_snapshot(const struct call *call,
                                       const struct snapshot_source *source,
                                       struct draft_file *draft, int64_t *zxid,
                                       struct error *error);
