/*
 * judge.h
 *	  Deciding by measurement which of a set of indexes earn their keep.
 */
#ifndef QB_WORKER_JUDGE_H
#define QB_WORKER_JUDGE_H

#include "worker/task.h"

/* An index or statistics object that exists, and what was found about it. */
typedef struct QbVerdict
{
	QbOptimization *optimization;
	int64 bytes;
	bool rejected;
	bool unproven; /* kept for a statement that could not be run */
	char *reason;
	QbShapes serves;
	QbShapes shields; /* earlier ones included */
	List *replaces;	  /* ids of those that nothing needs beside it */

	/* Without and with the whole set, over the statements that it serves. */
	double before_ms;
	double after_ms;
	char *plan_before;
	char *plan_after;
} QbVerdict;

/* How a statement fares under what was kept. */
typedef struct QbStanding
{
	const QbStatement *statement;
	QbComparison *comparison; /* without and with the set */
} QbStanding;

typedef struct QbJudgment
{
	List *verdicts;	 /* QbVerdict, one for each optimization */
	List *standings; /* QbStanding, one for each statement on their tables */
} QbJudgment;

/*
 * Judge the optimizations together; those that are active already get the
 * benefit of the doubt.  Changes nothing.  Called outside any transaction.
 */
extern QbJudgment *qb_judge(QbCycle *cycle, List *optimizations);

#endif /* QB_WORKER_JUDGE_H */
