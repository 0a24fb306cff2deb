/* incoming.c: the state that a SNAP brings, until it is installed or given up. */
#include "consensus/base/state.h"

void incoming_begin(struct consensus *c, int64_t zxid)
{
    ASSERT(c->incoming.stage == INCOMING_NONE);
    hold_abandon(c, "our tree is to be replaced");
    c->incoming.stage = INCOMING_ARRIVING;
    journal_init(&c->incoming.journal, zxid);
}

void incoming_loaded(struct consensus *c, struct tree *tree)
{
    struct incoming *incoming = &c->incoming;
    incoming->tree = tree;
    incoming->stage = INCOMING_LOADED;
    if (tree == NULL || incoming->abandoned) {
        incoming_free(c);
        return;
    }
    tree_set_zxid(tree, journal_last_zxid(&incoming->journal));
    quorum_config_propose(&c->quorum_config, &c->quorum_config.incoming,
                          quorum_config_read_newer(&c->quorum_config, tree));
}

void incoming_abandon(struct consensus *c)
{
    struct incoming *incoming = &c->incoming;
    if (incoming->stage == INCOMING_LOADED)
        incoming_free(c);
    if (incoming->stage == INCOMING_ARRIVING)
        incoming->stage = INCOMING_ENDED;
    incoming->abandoned = incoming->stage != INCOMING_NONE;
}

void incoming_free(struct consensus *c)
{
    if (c->incoming.tree != NULL)
        c->host.retire_tree(c->host.context, c->incoming.tree);
    quorum_config_propose(&c->quorum_config, &c->quorum_config.incoming, NULL);
    journal_free(&c->incoming.journal);
    c->incoming = (struct incoming){0};
}
