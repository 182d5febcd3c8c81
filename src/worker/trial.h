/*
 * trial.h
 *	  Building a set of recommendations, and keeping what helps.
 */
#ifndef QB_WORKER_TRIAL_H
#define QB_WORKER_TRIAL_H

#include "worker/judge.h"

/*
 * Take the optimizations through building and trial to a verdict.  One that
 * gets none is a recommendation again, with the cause as its reason.  Called
 * outside any transaction.
 */
extern void qb_trial_run(QbCycle *cycle, List *optimizations);

/* Put back as a recommendation one whose build or trial came to nothing. */
extern void qb_trial_postpone(QbCycle *cycle, QbOptimization *optimization,
							  const char *cause);

/* Store the verdict's figures and make it active.  Needs a transaction. */
extern void qb_trial_accept(QbCycle *cycle, const QbVerdict *verdict);

#endif /* QB_WORKER_TRIAL_H */
