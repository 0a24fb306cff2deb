/* The freeing of a node's version index (core/tree/version_index.c), against a snapshot that reads
 * at the earlier of two pins. Version n is stamped n, and an index is named by the version that it
 * was built for. reclaim.pml covers the versions themselves.
 *
 * The reader may not touch a freed index, and no index may be retired twice or left behind. */

#define VERSIONS 5
#define NONE 255
#define PINNED(version) (version < 2)

byte newest;
byte older[VERSIONS] = NONE, index_of[VERSIONS] = NONE;
bit built[VERSIONS], retired[VERSIONS];
/* What ck_epoch promises: only what was retired before a section began may be freed in it. */
bit freed[VERSIONS];

inline retire(index)
{
    assert(!retired[index]);
    retired[index] = 1
}

active proctype writer()
{
    byte judged, last;
    do
    :: newest < VERSIONS - 1 ->
       last = (older[newest] == NONE -> NONE : index_of[older[newest]]);
       if
       :: index_of[newest] = last
       :: index_of[newest] = newest; built[newest] = 1
       :: index_of[newest] = NONE
       fi;
       older[newest + 1] = newest;
       newest++;
       if
       :: last != NONE && last != index_of[newest - 1] -> retire(last)
       :: else
       fi
    :: judged < newest ->
       last = index_of[judged];
#ifndef FAULT_HELD_VERSION_KEEPS_INDEX
       index_of[judged] = NONE;
#endif
       if
       :: last != NONE && judged + 1 == newest -> retire(last)
       :: else
       fi;
       if
       :: !PINNED(judged) -> older[judged + 1] = older[judged]
       :: else
       fi;
       judged++
    :: judged == VERSIONS - 1 -> break
    od;
    for (last : 0 .. VERSIONS - 1) {
        assert(built[last] == retired[last])
    }
}

active proctype snapshot()
{
    byte at;
    d_step {
        for (at : 0 .. VERSIONS - 1) {
            freed[at] = retired[at]
        }
    };
    at = newest;
    if
    :: at > 0 -> at = older[at]
    :: else
    fi;
    at = (at > 0 -> index_of[at] : NONE);
    assert(at == NONE || !freed[at])
}
