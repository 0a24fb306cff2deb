#include "core/tree/acl_table.h"

#include "core/tree/reclaim.h"

struct acl *acl_retain(struct acl *acl)
{
    /* The open ACL is not counted: every reader loads its cache line. */
    if (acl != NULL && acl->key != OPEN_ACL_KEY)
        acl->references++;
    return acl;
}

struct acl *acl_intern(struct tree *tree, struct slice bytes)
{
    if (tree->open_acl != NULL && slice_equal(bytes, acl_bytes(tree->open_acl)))
        return tree->open_acl;
    uint64_t hash = hash_bytes(bytes);
    for (struct table_link *link = table_find(&tree->acls, hash); link != NULL;
         link = table_find_next(link)) {
        struct acl *acl = CONTAINER_OF(link, struct acl, by_content);
        if (slice_equal(bytes, acl_bytes(acl)))
            return acl_retain(acl);
    }

    struct acl *acl = must_alloc(sizeof *acl + bytes.size);
    *acl = (struct acl){.next = tree->first_acl,
                        .previous = &tree->first_acl,
                        .key = tree->open_acl != NULL ? ++tree->last_acl_key : OPEN_ACL_KEY,
                        .references = 1,
                        .size = bytes.size};
    slice_copy(acl->bytes, bytes);
    table_insert(&tree->acls, &acl->by_content, hash);
    if (acl->next != NULL)
        acl->next->previous = &acl->next;
    STORE_RELEASE(tree->first_acl, acl);
    return acl;
}

void acl_release(struct tree *tree, struct acl *acl)
{
    if (acl == NULL || acl->key == OPEN_ACL_KEY || --acl->references > 0)
        return;
    table_remove(&tree->acls, &acl->by_content);
    if (acl->next != NULL)
        acl->next->previous = acl->previous;
    STORE_RELEASE(*acl->previous, acl->next);
    reclaim_memory(tree, acl);
}
