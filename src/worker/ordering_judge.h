/*
 * ordering_judge.h
 *	  Measuring a leaf's statements before and after it is reordered.
 */
#ifndef QB_WORKER_ORDERING_JUDGE_H
#define QB_WORKER_ORDERING_JUDGE_H

#include "build/reorder.h"
#include "worker/task.h"

typedef struct QbOrderingJudge
{
	QbReorderJudge callbacks;
	MemoryContext context;
	const QbCycle *cycle;
	const QbOptimization *ordering;
	List *statements;
	QbLayout with_set; /* shows the indexes that are on trial */
	bool needs_gain;
	List *probes;
	List *forecasts;
	int pauses;
	TimestampTz measured_at; /* in the old order */

	/* The findings.  Times are per call, for the scans of this leaf. */
	QbShapes serves;
	double before_ms;
	double after_ms;
	bool in_doubt;	   /* the objection rests on time alone */
	bool lacks_calls;  /* or on the rate of calls alone */
	char *objection;   /* why it said no */
	const char *doubt; /* or why it said "not now" */
} QbOrderingJudge;

/*
 * A judge for one leaf, in the current memory context.  companions are the
 * hidden indexes (QbOptimization) that are meant to go with the ordering.
 */
extern QbOrderingJudge *qb_ordering_judge_create(const QbCycle *cycle,
												 QbOptimization *ordering,
												 List *companions);

#endif /* QB_WORKER_ORDERING_JUDGE_H */
