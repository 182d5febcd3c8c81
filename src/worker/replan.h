/*
 * replan.h
 *	  Better plans for statements that are still costly once indexed.
 */
#ifndef QB_WORKER_REPLAN_H
#define QB_WORKER_REPLAN_H

#include "worker/task.h"

/* The statements whose plans are due for a look. */
extern List *qb_replan_select(QbCycle *cycle);

/* Recommend the statistics that these statements lack. */
extern void qb_replan_recommend_statistics(QbCycle *cycle, List *statements);

/* Check their plan settings if they have any, and otherwise look for some. */
extern void qb_replan_tune(QbCycle *cycle, List *statements);

#endif /* QB_WORKER_REPLAN_H */
