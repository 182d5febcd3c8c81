/*
 * trigram.h
 *	  Keeping a trigram index to the searches in which it finds every row.
 */
#ifndef QB_STEER_TRIGRAM_H
#define QB_STEER_TRIGRAM_H

#include "nodes/pathnodes.h"

/* Does nothing to any other kind of index.  Reads no catalog. */
extern void qb_trigram_restrict(IndexOptInfo *index);

#endif /* QB_STEER_TRIGRAM_H */
