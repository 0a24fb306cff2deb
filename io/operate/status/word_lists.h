/* word_lists.h: the words that list connections, sessions, watches and digests. For words.c. */
#pragma once

#include "io/operate/status/words.h"

void put_connection_lines(struct word_call *call, bool brief);
void answer_cons(struct word_call *call);
void answer_dump(struct word_call *call);
void answer_hash(struct word_call *call);
void answer_wchc(struct word_call *call);
void answer_wchp(struct word_call *call);
void answer_wchs(struct word_call *call);
void answer_wtop(struct word_call *call);
