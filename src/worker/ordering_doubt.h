/*
 * ordering_doubt.h
 *	  Doubts that keep an ordering waiting for as long as they last.
 */
#ifndef QB_WORKER_ORDERING_DOUBT_H
#define QB_WORKER_ORDERING_DOUBT_H

#include "worker/task.h"

/*
 * All of these need a transaction and a snapshot.
 */

/* What the leaf's indexes, statements or standbys say against it, or NULL. */
extern const char *qb_ordering_doubt(const QbCycle *cycle,
									 const QbOptimization *ordering, Oid leaf);

/* Why a declared standby is in the way at this moment, or NULL. */
extern const char *qb_ordering_standby_obstacle(Oid leaf);

/* A doubt from the statements that have run since the cycle began. */
extern const char *qb_ordering_fresh_doubt(const QbCycle *cycle,
										   const QbOptimization *ordering);

/*
 * Is it recommended only so that its reason shows?  Then it serves no
 * statement, and the advisor does without it until its doubts have cleared.
 */
extern bool qb_ordering_is_set_aside(const QbOptimization *optimization);

/* Is it set aside, and still in doubt on some leaf? */
extern bool qb_ordering_is_declined(const QbCycle *cycle,
									const QbOptimization *optimization);

#endif /* QB_WORKER_ORDERING_DOUBT_H */
