/* The wake-up protocol of io/os/loop.c, with the gateway's rule that a commit wakes a reactor
 * only if it holds watches. A plain store waits in its thread's buffer, as on x86-64, until that
 * drains by itself or an atomic exchange drains it.
 *
 * It must never end with a thread asleep and work left for it: a submission not taken, or an entry
 * not seen by a reactor that watches. */

#define CONSENSUS 0
#define REACTOR 1
#define ENTRIES 2

bit asleep[2], wakeup[2];
byte submitted, published; /* memory */
bit has_watches;
byte submitted_buffer, published_buffer; /* the newest value that each writer has stored */
bit has_watches_buffer;
byte taken, seen;

inline drain(thread)
{
    if
    :: thread == REACTOR -> submitted = submitted_buffer; has_watches = has_watches_buffer
    :: else -> published = published_buffer
    fi
}

inline wake(self, other)
{
#ifdef FAULT_PLAIN_WAKE
    was_asleep = asleep[other];
#else
    atomic { drain(self); was_asleep = asleep[other]; asleep[other] = 0 };
#endif
    if
    :: was_asleep -> wakeup[other] = 1
    :: else
    fi
}

inline announce_sleep(self)
{
    atomic { drain(self); asleep[self] = 1 }
}

inline wake_up(self)
{
    atomic { drain(self); asleep[self] = 0 }
}

active proctype store_buffers()
{
end:
    do
    :: atomic { submitted != submitted_buffer -> submitted = submitted_buffer }
    :: atomic { published != published_buffer -> published = published_buffer }
    :: atomic { has_watches != has_watches_buffer -> has_watches = has_watches_buffer }
    od
}

active proctype consensus()
{
    bit was_asleep;
    do
    :: announce_sleep(CONSENSUS);
       if
       :: taken < submitted
       :: else ->
end:       if
           :: atomic { wakeup[CONSENSUS] -> wakeup[CONSENSUS] = 0 }
           :: published_buffer < ENTRIES /* another member's commit arrives */
           fi
       fi;
       wake_up(CONSENSUS);
       taken = submitted;
       if
       :: published_buffer < ENTRIES ->
          published_buffer++;
#ifndef FAULT_PLAIN_PUBLISH
          drain(CONSENSUS);
#endif
          if
          :: has_watches -> wake(CONSENSUS, REACTOR)
          :: else
          fi
       :: skip
       fi
    od
}

active proctype reactor()
{
    bit was_asleep;
    do
    :: announce_sleep(REACTOR);
       if
       :: seen < published
       :: else ->
end:       if
           :: atomic { wakeup[REACTOR] -> wakeup[REACTOR] = 0 }
           :: submitted_buffer < 2 || !has_watches_buffer /* a client's request arrives */
           fi
       fi;
       wake_up(REACTOR);
       seen = published;
       if
       :: has_watches_buffer = 1
       :: submitted_buffer < 2 -> submitted_buffer++; wake(REACTOR, CONSENSUS)
       :: skip
       fi
    od
}

/* `timeout` holds only when every other process is blocked. */
active proctype monitor()
{
    timeout;
    assert(taken == submitted);
    assert(!has_watches || seen == published)
}
