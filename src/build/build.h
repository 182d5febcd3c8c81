/*
 * build.h
 *	  Creating and dropping our indexes and statistics objects.
 *
 * For the worker.  Each call is made outside any transaction, runs its own,
 * and raises if it fails or is cancelled.  Each DDL is one line in the log.
 */
#ifndef QB_BUILD_BUILD_H
#define QB_BUILD_BUILD_H

#include "registry/optimization.h"

/*
 * Create, concurrently and as the table's owner, the object on every leaf that
 * lacks it, each marked as a trial from its first moment, with whatever
 * ANALYZE it needs.  Returns how many it created.
 */
extern int qb_build_create(const QbOptimization *optimization);

/*
 * Why qb_build_create() would now refuse its objects as unsafe, or NULL.  Also
 * NULL if that cannot be told at the moment.  Needs a transaction.
 */
extern const char *qb_build_objection(const QbOptimization *optimization);

/* Replace an active index by a fresh copy, with no gap in service. */
extern void qb_build_refresh(const QbOptimization *optimization);

/* Drop the objects, which the caller has hidden by a change of state. */
extern void qb_build_drop(const QbOptimization *optimization);

/*
 * Drop these hidden or invalid objects (QbMark).  An index that a query on a
 * standby may have locked is left dead, for a later sweep.
 */
extern void qb_build_drop_marked(List *marks);

/* Take the marks off the objects, which makes them the user's. */
extern void qb_build_hand_over(const QbOptimization *optimization);

/*
 * Drop every object of ours that is invalid or not marked active, except the
 * valid ones whose id is in spared.
 */
extern void qb_build_sweep(List *spared);

#endif /* QB_BUILD_BUILD_H */
