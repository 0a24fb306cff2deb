/* The runs of dead nodes in one list (core/tree/node_list.c), against a reader at a pin. The nodes
 * die in any order. An earlier pin holds them all, and is then released.
 *
 * The reader must find each node that its view sees, and no run may outlast its nodes. */

#define NODES 4
#define HEAD 0
#define NONE 255
#define SLOTS (2 * NODES + 1)
#define IS_MARKER(n) (n != NONE && n > NODES)

byte next[SLOTS], previous[SLOTS], died[SLOTS], after[SLOTS], last[SLOTS];
byte run_ending_at[SLOTS] = NONE;
byte view;
bit ready;

inline set_end(marker, node)
{
    d_step {
        if
        :: last[marker] != HEAD -> run_ending_at[last[marker]] = NONE
        :: else
        fi;
        last[marker] = node;
        run_ending_at[node] = marker;
        after[marker] = next[node]
    }
}

inline unlink(node)
{
    d_step {
        if
        :: next[node] != NONE -> previous[next[node]] = previous[node]
        :: else
        fi;
        next[previous[node]] = next[node]
    };
    if
    :: run_ending_at[previous[node]] != NONE -> after[run_ending_at[previous[node]]] = next[node]
    :: else
    fi
}

inline hide()
{
    marker = run_ending_at[previous[n]];
    if
    :: marker == NONE ->
       d_step {
           marker = n + NODES;
           after[marker] = n;
           next[marker] = n;
           previous[marker] = previous[n];
           previous[n] = marker;
           next[previous[marker]] = marker
       }
    :: else
    fi;
    final = n;
    if
    :: IS_MARKER(next[n]) ->
       other = next[n]; final = last[other]; run_ending_at[final] = NONE; unlink(other)
    :: else
    fi;
#ifdef FAULT_AFTER_BEFORE_DIED
    set_end(marker, final);
    died[marker] = died[n]
#else
    died[marker] = died[n];
    set_end(marker, final)
#endif
}

inline remove()
{
    unlink(n);
    marker = run_ending_at[n];
    if
    :: marker == NONE
    :: marker != NONE && previous[n] == marker -> run_ending_at[n] = NONE; unlink(marker)
    :: else -> set_end(marker, previous[n])
    fi
}

active proctype writer()
{
    byte order[NODES + 1], i, n, marker, other, final;
    atomic {
        for (i : 1 .. NODES) {
            next[i - 1] = i;
            previous[i] = i - 1;
            select (n : 1 .. NODES);
            do
            :: died[n] == 0 -> break
            :: else -> n = n % NODES + 1
            od;
            died[n] = i;
            order[i] = n
        }
        next[NODES] = NONE;
        select (view : 0 .. NODES);
        ready = 1
    }
    for (i : 1 .. NODES) {
        n = order[i];
        hide()
    }
    assert(IS_MARKER(next[HEAD]) && after[next[HEAD]] == NONE);
    for (i : 1 .. view) {
        n = order[i];
        remove()
    }
    assert(view < NODES || next[HEAD] == NONE)
}

active proctype reader()
{
    byte at, jump, seen;
    ready;
    at = next[HEAD];
    do
    :: at == NONE -> break
    :: IS_MARKER(at) ->
       jump = after[at];
       if
       :: died[at] <= view -> at = jump
       :: else -> at = next[at]
       fi
    :: else -> d_step { seen = seen + (died[at] > view); at = next[at] }
    od;
    assert(seen == NODES - view)
}
