/*
 * cycle.h
 *	  One round of tuning a database.
 */
#ifndef QB_WORKER_CYCLE_H
#define QB_WORKER_CYCLE_H

#include "worker/task.h"

/*
 * Begin any job: shield the statements that have begun to fail, and clear up
 * after a worker that crashed or was cancelled.
 */
extern void qb_cycle_recover(QbCycle *cycle);

/* Look after what is active, advise, and try what is worth trying. */
extern void qb_cycle_run(QbCycle *cycle);

#endif /* QB_WORKER_CYCLE_H */
