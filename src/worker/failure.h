/*
 * failure.h
 *	  Shielding statements that have begun to fail in users' sessions.
 */
#ifndef QB_WORKER_FAILURE_H
#define QB_WORKER_FAILURE_H

#include "worker/task.h"

/*
 * Look into each failure that is new.  What it bans is left for a sweep to
 * drop.  Called outside any transaction.
 */
extern void qb_failure_run(QbCycle *cycle);

/* Was its latest failure put down to a change of ours? */
extern bool qb_failure_was_ours(const QbStatement *statement);

#endif /* QB_WORKER_FAILURE_H */
