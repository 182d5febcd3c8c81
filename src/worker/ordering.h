/*
 * ordering.h
 *	  Putting a table in order, leaf by leaf, and keeping it so.
 */
#ifndef QB_WORKER_ORDERING_H
#define QB_WORKER_ORDERING_H

#include "worker/ordering_doubt.h"
#include "worker/task.h"

/* May the advisor count on a new order here?  Needs a snapshot. */
extern bool qb_ordering_is_possible(Oid leaf);

/*
 * Try a recommended ordering on each quiet leaf, with the hidden indexes
 * (QbOptimization) that go with it.  It ends up active if any leaf was
 * reordered, banned if measurement said no, and otherwise recommended.
 */
extern void qb_ordering_try(QbCycle *cycle, QbOptimization *ordering,
							List *companions);

/* After a crash in mid-build: make it active if some leaf was committed. */
extern bool qb_ordering_recover(QbCycle *cycle, QbOptimization *ordering);

/* Extend an active ordering to leaves that have gone cold or decayed. */
extern void qb_ordering_maintain(QbCycle *cycle, QbOptimization *ordering);

#endif /* QB_WORKER_ORDERING_H */
