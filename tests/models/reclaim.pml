/* The freeing of one node's versions (core/tree/reclaim.c), against a reactor that reads at its
 * view and a snapshot that reads at a pin. Version n is stamped with sequence number n.
 *
 * No reader may touch a freed version, and each must find exactly the version of its view. */

#define VERSIONS 4
#define NONE 255
#define REACTOR 0
#define SNAPSHOT 1

byte newest, published, reactor_view;
byte older[VERSIONS] = NONE;
bit freed[VERSIONS], retired[VERSIONS];
byte pin = NONE, held = NONE;
bit released;

/* What ck_epoch promises: memory is freed only after the sections open at its retirement. */
bit in_section[2];
bit blocked_by[2 * VERSIONS];

inline read_at(view)
{
    at = newest;
    do
    :: atomic { assert(at != NONE && !freed[at]); sequence = at };
       if
       :: sequence > view -> atomic { assert(!freed[at]); at = older[at] }
       :: else -> break
       fi
    od;
    assert(at == view && !freed[at])
}

inline leave(reader)
{
    d_step {
        in_section[reader] = 0;
        for (at : 0 .. VERSIONS - 1) {
            blocked_by[2 * at + reader] = 0
        }
    }
}

inline unlink(version)
{
    successor = newest;
    do
    :: older[successor] != version -> successor = older[successor]
    :: else -> break
    od;
    older[successor] = older[version];
    if
#ifdef FAULT_FREE_UNDER_PIN
    :: true -> freed[version] = 1
#else
    :: pin == NONE -> freed[version] = 1
#endif
    :: else ->
       atomic {
           retired[version] = 1;
           blocked_by[2 * version + REACTOR] = in_section[REACTOR];
           blocked_by[2 * version + SNAPSHOT] = in_section[SNAPSHOT]
       }
    fi
}

active proctype writer()
{
    byte judged, successor, ripe;
end:
    do
    :: newest < VERSIONS - 1 -> older[newest + 1] = newest; newest++
    :: published < newest -> published = newest
    :: pin == NONE && !released -> pin = newest
    :: pin != NONE && released ->
       pin = NONE;
       if
       :: held != NONE -> unlink(held); held = NONE
       :: else
       fi
#ifdef FAULT_IGNORE_VIEWS
    :: judged < published ->
#else
    :: judged < reactor_view ->
#endif
       if
       :: judged == pin -> held = judged
       :: else -> unlink(judged)
       fi;
       judged++
    :: select (ripe : 0 .. VERSIONS - 1);
       if
       :: retired[ripe] && !blocked_by[2 * ripe] && !blocked_by[2 * ripe + 1] -> freed[ripe] = 1
       :: else
       fi;
       ripe = 0
    od
}

active proctype reactor()
{
    byte view, at, sequence;
    do
    :: in_section[REACTOR] = 1;
       if
       :: view < published -> view++
       :: skip
       fi;
       read_at(view);
       leave(REACTOR);
       reactor_view = view
    od
}

active proctype snapshot()
{
    byte view, at, sequence;
end:
    pin != NONE;
    view = pin;
    do
    :: in_section[SNAPSHOT] = 1; read_at(view); leave(SNAPSHOT)
    :: released = 1; break
    od
}
