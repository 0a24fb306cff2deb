/* stream.h: gets the records of storage/subtree/record.h from a live member or from files.
 *
 * Functions return 0, or less with the error set. */
#pragma once

#include "tools/paddock/history/moment.h"

#define FOLDER_OPTIONS                                                                             \
    {"config", 'c', VALUE_TEXT, "ZOO.CFG", "read the folders that this file names"},               \
        {"data-dir", 0, VALUE_TEXT, "FOLDER", "or this dataDir"},                                  \
    {                                                                                              \
        "data-log-dir", 0, VALUE_TEXT, "FOLDER", "and this dataLogDir, if it is another"           \
    }

enum {
    /* The server is no current Paddock, or the user is no operator there. */
    STREAM_UNAVAILABLE = -2
};

struct stream {
    bool of_changes; /* otherwise of a state */
    const char *top; /* as the server knows it */
    struct moment at;
    bool later_sequences;
    bool start_only; /* of a live member's changes, only where they start */
    /* Takes each node, change, sequence and restart. */
    void (*take)(void *context, const struct subtree_record *record);
    void *context;

    /* The result. */
    struct moment from;
    struct moment to;
};

/* Asks the member that `client` reaches, and the others if that one has not kept the moment. */
int stream_from_server(struct stream *stream, struct client *client,
                       const struct client_options *options, struct error *error);

/* Whether the call has FOLDER_OPTIONS or --backup. */
bool call_names_files(const struct call *call);
/* Returns 0, or an exit status after printing why those options do not go together. */
int check_file_options(const struct call *call);
int stream_from_files(struct stream *stream, const struct call *call, struct error *error);
