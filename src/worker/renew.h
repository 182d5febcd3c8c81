/*
 * renew.h
 *	  Rebuilding an index that has bloated or decayed, or is of an older make.
 */
#ifndef QB_WORKER_RENEW_H
#define QB_WORKER_RENEW_H

#include "worker/task.h"

/*
 * For a statement that has come to read much more: rebuild those of objects
 * that it uses (by id) and that wear can explain.  Returns whether any was.
 */
extern bool qb_renew_if_worn(QbCycle *cycle, List *objects, List *used);

/* Rebuild the active index if a schema tool could take it for the user's. */
extern void qb_renew_if_unwrapped(QbCycle *cycle,
								  QbOptimization *optimization);

#endif /* QB_WORKER_RENEW_H */
