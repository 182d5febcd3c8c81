/*
 * worker.h
 *	  The launcher, and the workers that it starts and watches.
 */
#ifndef QB_WORKER_WORKER_H
#define QB_WORKER_WORKER_H

#include "worker/job.h"

/* Why the worker's current step was cancelled. */
typedef enum QbInterruption
{
	QB_INTERRUPTION_NONE,	 /* not by us */
	QB_INTERRUPTION_YIELD,	 /* someone waits for our lock: retry later */
	QB_INTERRUPTION_TIMEOUT, /* the step passed its deadline */
	QB_INTERRUPTION_STOP	 /* paused, or a person is waiting: wind up */
} QbInterruption;

extern void qb_worker_init(void);
extern PGDLLEXPORT void qb_worker_main(Datum arg);

/* The name of the procedure that asks for the job. */
extern const char *qb_worker_job_name(QbJobKind kind);

/* Does "paused" stop the job?  Undoing things always stays possible. */
extern bool qb_worker_job_can_pause(QbJobKind kind);

/* For a worker that has caught a cancellation.  Clears the cause. */
extern QbInterruption qb_worker_take_interruption(void);

/* Have the current step cancelled after timeout_ms; 0 lifts the deadline. */
extern void qb_worker_set_deadline(int timeout_ms);

/* Inside a maintenance window: until then, do not yield to anyone. */
extern void qb_worker_set_may_block(TimestampTz until);

/*
 * For a user's backend: stop this database's worker, wait until it is gone,
 * and start no other until the current transaction ends.
 */
extern void qb_worker_keep_out(Oid database);

#endif /* QB_WORKER_WORKER_H */
