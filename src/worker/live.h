/*
 * live.h
 *	  Judging by users' own executions what could not be replayed.
 */
#ifndef QB_WORKER_LIVE_H
#define QB_WORKER_LIVE_H

#include "worker/task.h"

/*
 * objects are the active indexes and statistics on the statement's tables.
 * Returns false if the statement awaits no such verdict.  Otherwise gives it,
 * if there have been calls enough.  Called outside any transaction.
 */
extern bool qb_live_judge(QbCycle *cycle, const QbStatement *statement,
						  List *objects);

/*
 * Keep the optimizations out of the statement's plan, all at once.  One that
 * serves nothing else is banned, but not dropped, since that may wait.
 */
extern void qb_live_shield(QbCycle *cycle, List *optimizations,
						   const QbStatement *statement, const char *reason);

#endif /* QB_WORKER_LIVE_H */
