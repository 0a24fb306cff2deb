/* list.h: an intrusive circular list. The head is a link too; a zeroed link is in no list. */
#pragma once

#include "core/base/check.h"

struct list {
    struct list *next;
    struct list *previous;
};

/* The body may remove `link`, and no other. */
#define LIST_EACH(link, head)                                                                      \
    for (struct list * (link) = (head)->next, *link##_after = (link)->next; (link) != (head);      \
         (link) = link##_after, link##_after = (link)->next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_is_linked(const struct list *link)
{
    return link->next != NULL;
}

/* Puts `link` just before `head`, which may also be any link of a list. */
static inline void list_append(struct list *head, struct list *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct list *link)
{
    if (link->next == NULL)
        return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    link->next = link->previous = NULL;
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_take_first(struct list *head)
{
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->previous = head;
    first->next = first->previous = NULL;
    return first;
}

/* Moves every link of `from` to the end of `head`. */
static inline void list_append_all(struct list *head, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = head->previous;
    head->previous->next = from->next;
    from->previous->next = head;
    head->previous = from->previous;
    list_init(from);
}
