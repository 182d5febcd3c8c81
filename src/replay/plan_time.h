/*
 * plan_time.h
 *	  What our objects add to a statement's planning, used or not.
 */
#ifndef QB_REPLAY_PLAN_TIME_H
#define QB_REPLAY_PLAN_TIME_H

#include "replay/replay.h"

typedef struct QbPlanTime
{
	double without_ms;
	double extra_ms; /* 0 unless it is clear of noise */
} QbPlanTime;

/*
 * Time the statement's planning under layout twice: without and with some
 * change.  Each time, plan as if the objects of the optimizations listed, by
 * id, did not exist at all.
 */
extern QbPlanTime qb_plan_time_compare(const QbStatement *statement,
									   const QbLayout *layout,
									   List *absent_before,
									   List *absent_after);

/*
 * Is a call that took base_ms clearly slower for extra_ms more?  With lenient
 * it takes more, so that what is in use does not flap.
 */
extern bool qb_plan_time_is_loss(double extra_ms, double base_ms,
								 bool lenient);

/* The same for a statement that runs as long as it does live. */
extern bool qb_plan_time_slows(const QbStatement *statement, QbPlanTime time,
							   bool lenient);

#endif /* QB_REPLAY_PLAN_TIME_H */
