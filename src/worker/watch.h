/*
 * watch.h
 *	  Measuring again when a statement's live executions give cause to.
 */
#ifndef QB_WORKER_WATCH_H
#define QB_WORKER_WATCH_H

#include "worker/task.h"

/* Check the statements that have run since their last readings. */
extern void qb_watch_run(QbCycle *cycle);

/* At the end of a cycle. */
extern void qb_watch_take_readings(QbCycle *cycle);

#endif /* QB_WORKER_WATCH_H */
