/*
 * leaves.h
 *	  What the worker remembers about leaf tables between cycles.
 */
#ifndef QB_WORKER_LEAVES_H
#define QB_WORKER_LEAVES_H

#include "utils/relcache.h"

#include "worker/task.h"

typedef struct QbLeafHistory
{
	Oid relid;
	int64 writes;			 /* rows ever written, by the server's count */
	TimestampTz quiet_since; /* when that count was first seen */
	bool seen_written;		 /* we have seen it change */

	/* The last ordering that got a verdict here, or 0, and the leaf then. */
	int ordering_id;
	int64 writes_at_verdict;
	TimestampTz verdict_at;
} QbLeafHistory;

/* Start a job.  The file is read only if some leaf is asked about. */
extern void qb_leaves_open(const QbCycle *cycle);
extern const QbCycle *qb_leaves_cycle(void);
extern void qb_leaves_save(void);
extern void qb_leaves_forget(void);

/* The leaf's record, with its counters up to date.  Needs a transaction. */
extern QbLeafHistory *qb_leaves_get(Oid relid);

/* May it be rewritten now, as far as writers go?  Needs a transaction. */
extern bool qb_leaves_is_quiet(Oid relid);

/* Open with AccessShareLock, or return NULL if it is gone or locked. */
extern Relation qb_leaves_open_if_free(Oid relid);

/* Note that an ordering was tried on it.  Needs a transaction. */
extern void qb_leaves_note_verdict(Oid relid, int ordering_id);

#endif /* QB_WORKER_LEAVES_H */
