#include "core/tree/node_kind.h"

#include "core/tree/node.h"

struct node_kind node_kind_of(struct tree_options options, const struct node *node)
{
    static const char *const names[] = {[OWNER_NONE] = "persistent",
                                        [OWNER_SESSION] = "ephemeral",
                                        [OWNER_CONTAINER] = "container",
                                        [OWNER_TTL] = "TTL"};
    enum owner_kind kind = owner_kind_of(options, node_owner(node));
    return (struct node_kind){names[kind],
                              kind == OWNER_TTL ? node_owner(node) & LONGEST_TTL_MS : 0};
}
