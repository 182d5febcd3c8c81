/*
 * recommend.h
 *	  Bringing the recommendations up to date.
 */
#ifndef QB_WORKER_RECOMMEND_H
#define QB_WORKER_RECOMMEND_H

#include "worker/task.h"

/* Advise again on the tables whose statements have news, or else on all. */
extern void qb_recommend_refresh(QbCycle *cycle, bool everywhere);

#endif /* QB_WORKER_RECOMMEND_H */
