/*
 * review.h
 *	  Bringing the stored findings up to date.
 */
#ifndef QB_WORKER_REVIEW_H
#define QB_WORKER_REVIEW_H

#include "worker/task.h"

/* Call outside any transaction. */
extern void qb_review_run(QbCycle *cycle);

#endif /* QB_WORKER_REVIEW_H */
