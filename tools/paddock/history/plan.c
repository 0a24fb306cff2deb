/* What a node needs depends on what happens below it, so its steps are made as the join leaves it.
 * Each gets a key, and sorting by those puts them in order. */
#include "tools/paddock/history/plan.h"

#include "core/acl/access.h"
#include "tools/paddock/history/progress.h"

#include <ctype.h>

enum {
    SEQUENCE_DIGITS = 10,
    CREATE_MARGIN_BYTES = 512, /* for a request's other fields and a chroot */
};

enum phase {
    /* So that no data comes back under an ACL that is wider than it was. */
    PHASE_ACLS,
    /* Whatever frees quota, children first. */
    PHASE_REMOVALS,
    PHASE_ADDITIONS,
};

/* A node on the way down to the one that the join is at. */
struct level {
    struct level *parent;
    struct buffer key;
    struct buffer encoded; /* which the two nodes point into */
    bool is_wanted;
    bool is_present;
    struct subtree_node wanted;
    struct subtree_node present;
    int64_t line;
    int64_t entered;    /* on the planner's clock */
    bool bars_children; /* it is, or is below, an ephemeral node that stays */
    int64_t created;    /* these three count children */
    int64_t deleted;
    int64_t staying;
    bool has_numbered_child; /* among the created */
};

struct planner {
    const struct plan_options *options;
    struct plan *plan;
    struct sorter steps;
    struct level *level;
    int64_t clock;
    int64_t visited;
    struct buffer encoded;
};

/* Steps with the same phase and time keep their order. */
static void add_step(struct planner *p, enum phase phase, int64_t time, struct step step)
{
    struct buffer *out = &p->encoded;
    out->size = 0;
    size_t key_at = put_placeholder(out);
    put_i32(out, phase);
    put_i64(out, time);
    put_length_at(out, key_at);
    put_i32(out, step.action);
    put_i32(out, (int32_t)step.flags);
    put_i64(out, p->level->line);
    put_i32(out, step.number);
    put_slice(out, step.interim_acl);
    put_subtree_node(out, &step.node);
    sorter_add(&p->steps, buffer_slice(out));
    p->plan->counts[step.action] += (step.flags & STEP_DROPS_CALLER) == 0;
    p->plan->adds_caller |= (step.flags & STEP_ADDS_CALLER) != 0;
}

bool plan_next(struct spool_cursor *cursor, struct step *step)
{
    struct slice record;
    if (!spool_next(cursor, &record))
        return false;
    struct reader r = reader_of(record);
    reader_slice(&r);
    step->action = reader_i32(&r);
    step->flags = (unsigned)reader_i32(&r);
    step->line = reader_i64(&r);
    step->number = reader_i32(&r);
    step->interim_acl = reader_slice(&r);
    step->node = reader_subtree_node(&r);
    step->node.path.size--;
    return true;
}

static struct subtree_node without_content(struct subtree_node node)
{
    node.data = node.acl = SLICE_NULL;
    return node;
}

static void add_keep(struct planner *p, enum keep_reason reason)
{
    add_step(
        p, PHASE_ADDITIONS, p->level->entered,
        (struct step){STEP_KEEP, .number = reason, .node = without_content(p->level->present)});
}

static bool anyone_may(struct slice acl, int32_t perms)
{
    for (int32_t bit = 1; bit <= perms; bit <<= 1) {
        if ((perms & bit) != 0 && !access_granted(&(struct access_policy){0}, acl, bit, SLICE_NULL))
            return false;
    }
    return true;
}

static unsigned guard_flags(const struct subtree_node *present)
{
    bool is_open = !slice_is_null(present->acl) && anyone_may(present->acl, PERM_READ);
    return STEP_IS_GUARDED | (is_open ? STEP_WAS_READABLE : 0);
}

static void add_delete(struct planner *p)
{
    add_step(p, PHASE_REMOVALS, p->clock,
             (struct step){STEP_DELETE, guard_flags(&p->level->present),
                           .node = without_content(p->level->present)});
    if (p->level->parent != NULL)
        p->level->parent->deleted++;
}

/* Only a create raises the number, so each that is missing takes a child that is made and deleted.
 * That comes before the real children where a client might ask for a number meanwhile. But a
 * container or TTL node may be removed once it has had a child and has none, so there it comes
 * after them. */
static int32_t sequence_shortfall(const struct planner *p, int32_t from, bool *goes_first)
{
    const struct level *level = p->level;
    bool may_be_reaped = level->wanted.kind == KIND_CONTAINER || level->wanted.kind == KIND_TTL ||
                         (level->is_present && level->present.kind == KIND_CONTAINER);
    int64_t missing = (int64_t)level->wanted.next_sequence - from;
    *goes_first = !may_be_reaped && level->has_numbered_child;
    if (p->options->skips_sequences || (may_be_reaped && level->created + level->staying == 0))
        return 0;
    *goes_first |= !may_be_reaped && missing > level->created;
    return (int32_t)GREATER(*goes_first ? missing : missing - level->created, 0);
}

static void add_advance(struct planner *p, int32_t shortfall, bool goes_first)
{
    if (shortfall == 0)
        return;
    add_step(p, PHASE_ADDITIONS, goes_first ? p->level->entered : p->clock,
             (struct step){STEP_ADVANCE, .number = shortfall,
                           .node = without_content(p->level->wanted)});
    p->plan->advance_total += shortfall;
}

static int32_t perms_for_children(const struct level *level, int32_t shortfall)
{
    return (level->created > 0 || shortfall > 0 ? PERM_CREATE : 0) |
           (level->deleted > 0 || shortfall > 0 ? PERM_DELETE : 0);
}

static void drop_caller(struct planner *p, struct slice acl, int32_t aversion)
{
    add_step(p, PHASE_ADDITIONS, p->clock,
             (struct step){STEP_SET_ACL, STEP_DROPS_CALLER,
                           .node = {p->level->wanted.path, .acl = acl, .aversion = aversion}});
}

static bool ends_in_sequence_number(struct slice path_and_nul)
{
    size_t digits = 0;
    while (digits + 1 < path_and_nul.size &&
           isdigit(path_and_nul.data[path_and_nul.size - 2 - digits]))
        digits++;
    return digits >= SEQUENCE_DIGITS;
}

/* A setData has no ACL, so it can have stored data that would make a create too long. */
static bool needs_own_set_data(const struct subtree_node *node)
{
    size_t bytes = node->path.size + node->data.size;
    return bytes <= DEFAULT_MAX_FRAME_BYTES &&
           bytes + node->acl.size + CREATE_MARGIN_BYTES > DEFAULT_MAX_FRAME_BYTES;
}

static void add_create(struct planner *p)
{
    struct level *level = p->level;
    struct step create = {STEP_CREATE, .node = level->wanted};
    if (slice_is_null(create.node.acl))
        create.node.acl = level->is_present ? level->present.acl : acl_open();
    bool goes_first;
    int32_t shortfall = sequence_shortfall(p, 0, &goes_first);
    bool sets_data = needs_own_set_data(&create.node);
    if (!anyone_may(create.node.acl,
                    perms_for_children(level, shortfall) | (sets_data ? PERM_WRITE : 0)))
        create.flags = STEP_ADDS_CALLER;
    if (sets_data)
        create.node.data = SLICE_NULL;
    add_step(p, PHASE_ADDITIONS, level->entered, create);
    if (sets_data)
        add_step(p, PHASE_ADDITIONS, level->entered,
                 (struct step){STEP_SET_DATA, .node = {level->wanted.path, level->wanted.data}});
    add_advance(p, shortfall, goes_first);
    if (create.flags != 0)
        drop_caller(p, create.node.acl, 0);
    if (level->parent != NULL) {
        level->parent->created++;
        level->parent->has_numbered_child |= ends_in_sequence_number(level->wanted.path);
    }
}

static bool allows(struct slice acl, struct acl_entry who, int32_t perm)
{
    struct reader r = reader_of(acl);
    for (int32_t left = reader_i32(&r); left > 0 && !r.failed; left--) {
        struct acl_entry entry = reader_acl_entry(&r);
        if ((entry.perms & perm) != 0 &&
            (slice_is(entry.scheme, "world") ||
             (slice_equal(entry.scheme, who.scheme) && slice_equal(entry.id, who.id))))
            return true;
    }
    return false;
}

/* The wanted ACL, without READ for those who lack it now, nor ADMIN, with which they could take it
 * or see the caller's digest. False if nothing is withheld. */
static bool put_without_new_readers(struct buffer *out, const struct level *level)
{
    struct reader r = reader_of(level->wanted.acl);
    int32_t count = reader_i32(&r);
    bool withholds = false;
    put_i32(out, count);
    for (; count > 0 && !r.failed; count--) {
        struct acl_entry entry = reader_acl_entry(&r);
        int32_t withheld = (allows(level->present.acl, entry, PERM_READ) ? 0 : PERM_READ) |
                           (allows(level->present.acl, entry, PERM_ADMIN) ? 0 : PERM_ADMIN);
        withholds |= (entry.perms & withheld) != 0;
        entry.perms &= ~withheld;
        put_acl_entry(out, entry);
    }
    return withholds;
}

static void add_updates(struct planner *p, unsigned differences)
{
    const struct level *level = p->level;
    bool goes_first;
    int32_t shortfall = sequence_shortfall(p, level->present.next_sequence, &goes_first);
    if (p->options->shares_history && level->wanted.czxid == level->present.czxid)
        shortfall = 0;
    int32_t perms = perms_for_children(level, shortfall) |
                    ((differences & DIFFERS_IN_DATA) != 0 ? PERM_WRITE : 0);
    struct subtree_node node = without_content(level->present);
    unsigned guard = guard_flags(&level->present);
    bool adds_caller = (differences & DIFFERS_IN_ACL) != 0 && !anyone_may(level->wanted.acl, perms);
    if ((differences & DIFFERS_IN_ACL) != 0) {
        struct step step = {STEP_SET_ACL, guard | STEP_GOES_FIRST, .node = node};
        /* New readers must not see the data and the names that are about to go. */
        struct buffer interim = {0};
        if (((differences & DIFFERS_IN_DATA) != 0 || level->deleted > 0) &&
            put_without_new_readers(&interim, level)) {
            step.interim_acl = buffer_slice(&interim);
            adds_caller = true;
        }
        step.flags |= adds_caller ? STEP_ADDS_CALLER : 0;
        step.node.acl = level->wanted.acl;
        add_step(p, PHASE_ACLS, level->entered, step);
        buffer_free(&interim);
        node.aversion = (int32_t)((uint32_t)node.aversion + 1);
        guard = guard_flags(&level->wanted);
    }
    if ((differences & DIFFERS_IN_DATA) != 0) {
        node.data = level->wanted.data;
        bool shrinks = node.data.size < level->present.data.size;
        add_step(p, shrinks ? PHASE_REMOVALS : PHASE_ADDITIONS, level->entered,
                 (struct step){STEP_SET_DATA, guard, .node = node});
    }
    add_advance(p, shortfall, goes_first);
    if (adds_caller)
        drop_caller(p, level->wanted.acl, node.aversion);
}

/* Returns whether the present node stays. */
static bool plan_both(struct planner *p)
{
    struct level *level = p->level;
    unsigned differences = node_differences(&level->wanted, &level->present);
    if ((differences & ~(unsigned)DIFFERS_IN_KIND) != 0 && p->plan->first_conflict == NULL)
        p->plan->first_conflict = slice_strdup(level->wanted.path);
    if ((differences & DIFFERS_IN_KIND) != 0) {
        bool is_root = level->parent == NULL && strcmp(p->options->top, "/") == 0;
        if (p->options->replaces_kinds && level->staying == 0 && !is_root) {
            level->wanted.next_sequence =
                GREATER(level->wanted.next_sequence, level->present.next_sequence);
            add_delete(p);
            level->present.kind = KIND_UNKNOWN;
            add_create(p);
            return false;
        }
        add_keep(p, KEEP_KIND);
    }
    add_updates(p, differences);
    return true;
}

static bool plan_unwanted(struct planner *p)
{
    const struct level *level = p->level;
    if (!p->options->deletes || level->present.kind == KIND_EPHEMERAL)
        return true;
    if (level->staying > 0)
        add_keep(p, KEEP_ABOVE_EPHEMERAL);
    else
        add_delete(p);
    return level->staying > 0;
}

static void leave_level(struct planner *p)
{
    struct level *level = p->level;
    p->clock++;
    bool stays = false;
    if (level->is_present)
        stays = level->is_wanted ? plan_both(p) : plan_unwanted(p);
    else if (level->is_wanted)
        add_create(p);
    p->level = level->parent;
    if (p->level != NULL)
        p->level->staying += stays;
    buffer_free(&level->key);
    buffer_free(&level->encoded);
    free(level);
}

/* The copy's path takes its NUL along, so that a step's has one too. */
static void put_copy(struct buffer *out, const struct subtree_entry *entry)
{
    struct subtree_node node = {0};
    if (entry != NULL) {
        node = entry->node;
        node.path.size++;
    }
    put_subtree_node(out, &node);
}

static void enter_level(void *context, const struct subtree_entry *wanted,
                        const struct subtree_entry *present)
{
    struct planner *p = context;
    struct slice key = wanted != NULL ? wanted->key : present->key;
    while (p->level != NULL && !key_is_below(key, buffer_slice(&p->level->key)))
        leave_level(p);

    struct level *level = must_alloc(sizeof *level);
    *level = (struct level){.parent = p->level,
                            .is_present = present != NULL,
                            .line = wanted != NULL ? wanted->line : 0,
                            .entered = ++p->clock,
                            .bars_children = p->level != NULL && p->level->bars_children};
    p->level = level;
    buffer_append(&level->key, key);
    put_copy(&level->encoded, wanted);
    put_copy(&level->encoded, present);
    struct reader r = reader_of(buffer_slice(&level->encoded));
    level->wanted = reader_subtree_node(&r);
    level->present = reader_subtree_node(&r);

    bool was_ephemeral = wanted != NULL && wanted->node.kind == KIND_EPHEMERAL;
    p->plan->skipped_ephemerals += was_ephemeral;
    if (present != NULL && present->node.kind == KIND_EPHEMERAL) {
        level->bars_children = true;
        if (wanted != NULL && !was_ephemeral)
            add_keep(p, KEEP_EPHEMERAL);
    }
    level->is_wanted = wanted != NULL && !was_ephemeral && !level->bars_children;
    progress_show("compared", ++p->visited, 0, "nodes");
}

void plan_make(const struct subtree *wanted, const struct subtree *present,
               const struct plan_options *options, struct plan *out)
{
    *out = (struct plan){0};
    struct planner p = {.options = options, .plan = out};
    struct subtree_cursor first = subtree_cursor_at(wanted, options->top);
    struct subtree_cursor second = subtree_cursor_at(present, options->top);
    subtree_join(&first, &second, enter_level, &p);
    while (p.level != NULL)
        leave_level(&p);
    subtree_cursor_free(&first);
    subtree_cursor_free(&second);
    buffer_free(&p.encoded);
    out->steps = sorter_finish(&p.steps);
}

int64_t plan_write_count(const struct plan *plan)
{
    int64_t count = 0;
    for (size_t action = 0; action < STEP_KEEP; action++)
        count += plan->counts[action];
    return count;
}

void plan_free(struct plan *plan)
{
    spool_free(&plan->steps);
    free(plan->first_conflict);
}
