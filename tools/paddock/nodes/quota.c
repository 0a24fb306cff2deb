/* Quotas. The one on /p is a pair of nodes under /zookeeper/quota/p: its limits, which clients
 * write, and its usage, which the server keeps up. */
#include "core/tree/path.h"
#include "io/client/walk.h"
#include "tools/paddock/cli/commands.h"

#define LIMITS_NAME "zookeeper_limits"
#define USAGE_NAME "zookeeper_stats"

enum {
    NODES,
    BYTES,
    HARD_BYTES,
    HARD_NODES,
    FIGURE_COUNT,
    UNLIMITED = -1,
};

static const struct {
    const char *key; /* in the node */
    const char *option;
    const char *json_key;
} figure_names[FIGURE_COUNT] = {
    {"count", "nodes", "soft_nodes"},
    {"bytes", "bytes", "soft_bytes"},
    {"byteHardLimit", "hard-bytes", "hard_bytes"},
    {"countHardLimit", "hard-nodes", "hard_nodes"},
};

struct figures {
    int64_t values[FIGURE_COUNT];
};

struct quota {
    struct call *call;
    struct client *client;
    char *folder;
    char *limits_path;
    char *usage_path;
    char *conflicting; /* the limits of a quota above or below */
};

static int32_t read_figures(struct quota *quota, const char *path, struct figures *out,
                            struct zk_stat *stat)
{
    *out = (struct figures){{UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED}};
    struct slice data;
    int32_t result = client_get(quota->client, path, false, &data, stat);
    char *text = slice_strdup(data);
    char *rest = text;
    for (char *value; (value = strsep(&rest, ",;")) != NULL;) {
        const char *key = strsep(&value, "=");
        for (size_t i = 0; value != NULL && i < FIGURE_COUNT; i++) {
            if (strcmp(key, figure_names[i].key) == 0)
                out->values[i] = strtoll(value, NULL, 10);
        }
    }
    free(text);
    return result;
}

static void format_figures(const struct figures *figures, struct buffer *text)
{
    buffer_printf(text, "count=%ld,bytes=%ld", figures->values[NODES], figures->values[BYTES]);
    /* The extra "=" makes servers that know no hard limits stop reading there. */
    if (figures->values[HARD_BYTES] != UNLIMITED || figures->values[HARD_NODES] != UNLIMITED)
        buffer_printf(text, "=;byteHardLimit=%ld;countHardLimit=%ld", figures->values[HARD_BYTES],
                      figures->values[HARD_NODES]);
}

static int quota_failed(const struct quota *quota, int32_t result)
{
    if (result == ZK_NO_NODE)
        return complain("%s: there is no quota on this node", quota->call->path);
    return complain("%s: %s", quota->call->path, client_explain(quota->client, result));
}

static void print_row(const char *what, int64_t used, int64_t soft, int64_t hard)
{
    char *soft_text = soft == UNLIMITED ? must_strdup("-") : must_format("%ld", soft);
    char *hard_text = hard == UNLIMITED ? must_strdup("-") : must_format("%ld", hard);
    print_line("%-5s %12ld %12s %12s", what, used, soft_text, hard_text);
    free(soft_text);
    free(hard_text);
}

static int show_quota(struct quota *quota)
{
    struct figures limits;
    struct figures used;
    int32_t result = read_figures(quota, quota->limits_path, &limits, NULL);
    if (result == ZK_OK)
        result = read_figures(quota, quota->usage_path, &used, NULL);
    if (result != ZK_OK)
        return quota_failed(quota, result);

    if (quota->call->json) {
        json_t *report =
            json_pack("{so sI sI}", "path", text_json(slice_text(quota->call->path)), "nodes",
                      (json_int_t)used.values[NODES], "bytes", (json_int_t)used.values[BYTES]);
        for (size_t i = 0; i < FIGURE_COUNT; i++)
            json_object_set_new(report, figure_names[i].json_key,
                                limits.values[i] == UNLIMITED ? json_null()
                                                              : json_integer(limits.values[i]));
        print_json(report);
        return 0;
    }
    print_line("%-5s %12s %12s %12s", "", "USED", "SOFT", "HARD");
    print_row("nodes", used.values[NODES], limits.values[NODES], limits.values[HARD_NODES]);
    print_row("bytes", used.values[BYTES], limits.values[BYTES], limits.values[HARD_BYTES]);
    return 0;
}

static bool find_quota_below(void *context, const struct walk_node *node)
{
    struct quota *quota = context;
    if (node->depth > 1 && strcmp(strrchr(node->path, '/') + 1, LIMITS_NAME) == 0)
        quota->conflicting = must_strdup(node->path);
    return quota->conflicting == NULL;
}

/* Only the nearest quota counts a write, so nested ones would each miss some. */
static int32_t find_rival(struct quota *quota)
{
    struct walk walk = {quota->folder, -1, false, find_quota_below, quota};
    int32_t result = client_walk(quota->client, &walk);
    for (const char *end = quota->folder + strlen(QUOTA_PATH);
         result == ZK_NO_NODE && (end = strchr(end + 1, '/')) != NULL;) {
        char *path = must_format("%.*s/" LIMITS_NAME, (int)(end - quota->folder), quota->folder);
        result = client_exists(quota->client, path, false, NULL);
        if (result == ZK_OK)
            quota->conflicting = path;
        else
            free(path);
    }
    return result == ZK_NO_NODE ? ZK_OK : result;
}

/* Sets the limits that the options name, or with `lift` takes them away. */
static int change_quota(struct quota *quota, bool lift)
{
    struct figures limits;
    struct zk_stat stat;
    int32_t result = read_figures(quota, quota->limits_path, &limits, &stat);
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        if (option_given(quota->call, figure_names[i].option))
            limits.values[i] =
                lift ? UNLIMITED : option_number(quota->call, figure_names[i].option, 0);
    }
    struct buffer text = {0};
    format_figures(&limits, &text);
    struct new_node node = {.path = quota->limits_path, .data = buffer_slice(&text)};

    if (result == ZK_OK) {
        result = client_set(quota->client, node.path, node.data, stat.version, NULL);
    } else if (result == ZK_NO_NODE && !lift) {
        result = client_create_parents(quota->client, &node, CREATE_PERSISTENT);
        if (result == ZK_OK)
            result = client_create_node(quota->client, &node, NULL, NULL);
    }
    buffer_free(&text);

    node = (struct new_node){.path = quota->usage_path, .data = slice_text("count=0,bytes=0")};
    if (result == ZK_OK)
        result = client_create_node(quota->client, &node, NULL, NULL);
    return result == ZK_OK || result == ZK_NODE_EXISTS ? 0 : quota_failed(quota, result);
}

static int set_quota(struct quota *quota)
{
    const struct call *call = quota->call;
    int32_t result = client_exists(quota->client, quota->folder + strlen(QUOTA_PATH), false, NULL);
    if (result == ZK_NO_NODE)
        return call_failed(call, call->path, result);
    if (result == ZK_OK)
        result = find_rival(quota);
    if (result != ZK_OK)
        return quota_failed(quota, result);
    if (quota->conflicting == NULL)
        return change_quota(quota, false);
    *strrchr(quota->conflicting, '/') = 0;
    return complain("%s: quotas cannot nest, and %s has one", call->path,
                    quota->conflicting + strlen(QUOTA_PATH));
}

static int delete_quota(struct quota *quota)
{
    int32_t result = client_delete(quota->client, quota->limits_path, ANY_VERSION);
    if (result != ZK_OK)
        return quota_failed(quota, result);
    result = client_delete(quota->client, quota->usage_path, ANY_VERSION);
    if (result != ZK_OK && result != ZK_NO_NODE)
        return quota_failed(quota, result);

    /* The first folder that another quota still needs is not empty, and ends this. */
    while (strcmp(quota->folder, QUOTA_PATH) != 0 &&
           client_delete(quota->client, quota->folder, ANY_VERSION) == ZK_OK)
        *strrchr(quota->folder, '/') = 0;
    return 0;
}

static int act_on_quota(struct quota *quota)
{
    const struct call *call = quota->call;
    bool names_limit = false;
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        names_limit |= option_given(call, figure_names[i].option);

    if (strcmp(quota->folder, QUOTA_PATH "/") == 0)
        return complain("%s: the root cannot have a quota", call->path);
    if (call->command == &del_quota_command)
        return names_limit ? change_quota(quota, true) : delete_quota(quota);
    if (option_given(call, "delete"))
        return names_limit ? call_misused(call, "--delete takes no limits") : delete_quota(quota);
    if (call->command == &set_quota_command && !names_limit)
        return call_misused(call, "%s: name a limit to set", call->path);
    return names_limit ? set_quota(quota) : show_quota(quota);
}

static int run_quota(struct call *call)
{
    char *path = client_server_path(call->client, call->path);
    struct quota quota = {call, call->client, .folder = must_format(QUOTA_PATH "%s", path)};
    quota.limits_path = path_below(quota.folder, LIMITS_NAME);
    quota.usage_path = path_below(quota.folder, USAGE_NAME);
    client_lift_chroot(call->client, true);
    int status = act_on_quota(&quota);
    client_lift_chroot(call->client, false);
    free(quota.conflicting);
    free(quota.usage_path);
    free(quota.limits_path);
    free(quota.folder);
    free(path);
    return status;
}

static const struct option_spec quota_options[] = {
    {"nodes", 'n', VALUE_COUNT, "N", "log a warning above N nodes"},
    {"bytes", 'b', VALUE_COUNT, "N", "log a warning above N bytes of data"},
    {"hard-nodes", 'N', VALUE_COUNT, "N", "refuse writes above N nodes"},
    {"hard-bytes", 'B', VALUE_COUNT, "N", "refuse writes above N bytes of data"},
    {"delete", 0, VALUE_NONE, NULL, "remove the quota"},
    {0},
};

const struct command quota_command = {
    "quota",
    "PATH",
    1,
    1,
    TAKES_NODE,
    "Show, set or remove a subtree's quota",
    "quota /app\nquota --hard-nodes 10000 --bytes 5000000 /app\nquota --delete /app",
    quota_options,
    run_quota,
};

const struct command set_quota_command = {
    "setquota", "PATH", 1, 1, TAKES_NODE, "As quota with limits", NULL, quota_options, run_quota,
};

const struct command list_quota_command = {
    "listquota", "PATH", 1, 1, TAKES_NODE, "As quota with none", .run = run_quota,
};

static const struct option_spec del_quota_options[] = {
    {"nodes", 'n', VALUE_NONE, NULL, "only the soft limit on nodes"},
    {"bytes", 'b', VALUE_NONE, NULL, "only the soft limit on bytes"},
    {"hard-nodes", 'N', VALUE_NONE, NULL, "only the hard limit on nodes"},
    {"hard-bytes", 'B', VALUE_NONE, NULL, "only the hard limit on bytes"},
    {0},
};

const struct command del_quota_command = {
    "delquota",        "PATH",    1, 1, TAKES_NODE, "Remove a quota, or some of its limits", NULL,
    del_quota_options, run_quota,
};
