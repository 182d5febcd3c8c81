/*
 * sample.h
 *	  Choosing the calls that are worth a closer look.
 */
#ifndef QB_CAPTURE_SAMPLE_H
#define QB_CAPTURE_SAMPLE_H

#include "nodes/plannodes.h"

/*
 * A slow call is always recorded, and stands for itself.  One that read few
 * pages was probably just waiting, as all calls do on an overloaded server,
 * and must take longer to count.
 */
#define QB_SLOW_MS 1.0
#define QB_SLOW_WAIT_MS 10.0
#define QB_FEW_BUFFERS 16

static inline bool
qb_sample_is_slow(double elapsed_ms, double buffers)
{
	return elapsed_ms >= QB_SLOW_MS &&
		   (buffers > QB_FEW_BUFFERS || elapsed_ms >= QB_SLOW_WAIT_MS);
}

extern void qb_sample_init(void);

/*
 * Before a call: 0 to leave it alone, or else the number of quick calls that
 * it stands for.  The plan must use a relation.
 */
extern int qb_sample_choose(const PlannedStmt *plan);

/*
 * After recording a call that was chosen, or was slow.  known_calls are all
 * that its statement has had.
 */
extern void qb_sample_learn(const PlannedStmt *plan, double elapsed_ms,
							double buffers, bool chosen, double known_calls);

#endif /* QB_CAPTURE_SAMPLE_H */
