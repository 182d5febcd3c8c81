/*
 * ordering_gain.h
 *	  How much an ordering must save, since it cannot be undone.
 */
#ifndef QB_WORKER_ORDERING_GAIN_H
#define QB_WORKER_ORDERING_GAIN_H

#include "workload/statement.h"

/* What some statement must save in each call. */
#define QB_ORDERING_MIN_GAIN_MS 0.05

#define QB_ORDERING_WEEK_US (7 * USECS_PER_DAY)

/*
 * How often in a week, at the rate seen until now, the statement is called as
 * one of its exemplars is.
 */
extern double qb_ordering_weekly_calls(const QbStatement *statement,
									   TimestampTz now);

/* Why a week's savings do not justify the rewrite, or NULL if they do. */
extern char *qb_ordering_shortfall(double weekly_ms, double rewrite_ms);

#endif /* QB_WORKER_ORDERING_GAIN_H */
