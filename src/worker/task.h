/*
 * task.h
 *	  What the parts of a job share: its state, and tasks that may fail.
 */
#ifndef QB_WORKER_TASK_H
#define QB_WORKER_TASK_H

#include "build/step.h"
#include "registry/registry.h"
#include "replay/compare.h"
#include "replay/plan_time.h"
#include "worker/worker.h"

typedef struct QbCycle
{
	QbRegistry *registry;
	List *statements; /* QbStatement, as of started_at */
	QbMultimap *statements_by_table;
	List *sprawling; /* those with more table accesses than are recorded */
	TimestampTz started_at;
	bool asked;		 /* a person is waiting: no back-off, no thrift */
	bool may_change; /* build and drop of our own accord */
	bool stopping;	 /* told to wind up */

	TimestampTz wake;		 /* when the next cycle is due, or 0 */
	bool advice_is_outdated; /* by verdicts, on some statements */
	int64 free_bytes;		 /* of storage_budget, while trials are run */
} QbCycle;

typedef struct QbFailure
{
	QbInterruption interruption;
	char *reason; /* never holds constants */
} QbFailure;

typedef void (*QbTask)(QbCycle *cycle, void *arg);

/*
 * Run task outside any transaction, in a memory context that ends with it.
 * Returns NULL, or else what went wrong, with everything rolled back.
 */
extern QbFailure *qb_task_run(QbCycle *cycle, QbTask task, void *arg);

/*
 * Run a step that replays statements in a transaction of its own, so that no
 * lock is held for long.  If a table is locked, wait without a snapshot and
 * start the step again.
 */
extern void qb_task_replay(void (*step)(void *arg), void *arg);

/* Compare in that way. */
extern QbComparison *qb_task_compare(QbComparer *comparer,
									 const QbQuestion *question);

/* Likewise qb_plan_time_compare(). */
extern QbPlanTime qb_task_plan_time(const QbStatement *statement,
									const QbLayout *layout,
									List *absent_before, List *absent_after);

/* Change the state in the current transaction, and tell whoever is waiting. */
extern void qb_task_record(QbCycle *cycle, QbOptimization *optimization,
						   QbState state, const char *reason);

/* The same in a transaction of its own, and durably. */
extern void qb_task_decide(QbCycle *cycle, QbOptimization *optimization,
						   QbState state, const char *reason);

/* Drop its objects, if it has any.  On failure a later sweep will. */
extern void qb_task_drop(QbCycle *cycle, QbOptimization *optimization);

/* Decide on a state in which it does not exist, and drop it. */
extern void qb_task_retire(QbCycle *cycle, QbOptimization *optimization,
						   QbState state, const char *reason);

/* Drop every object of ours that is not active.  Returns false on failure. */
extern bool qb_task_sweep(QbCycle *cycle);

/* Enter a proposal, and return its record.  Needs a transaction. */
extern QbOptimization *qb_task_recommend(QbCycle *cycle,
										 const QbOptimization *proposal);

/* Have its statements advised again, for the next best thing. */
extern void qb_task_reconsider(QbCycle *cycle,
							   const QbOptimization *optimization);

/* Count a failed attempt, and set the time of the next. */
extern void qb_task_back_off(QbCycle *cycle, QbOptimization *optimization);

/* Is it free of back-off?  If not, ask for a cycle when it will be. */
extern bool qb_task_is_due(QbCycle *cycle, const QbOptimization *optimization);

/* Add to its reason, without an event, what it is waiting for. */
extern void qb_task_note_wait(QbCycle *cycle, QbOptimization *optimization,
							  const char *cause);

/* Ask for a cycle no later than this, or after the next nap. */
extern void qb_task_wake_at(QbCycle *cycle, TimestampTz when);
extern void qb_task_wake_soon(QbCycle *cycle);

#endif /* QB_WORKER_TASK_H */
