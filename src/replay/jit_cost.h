/*
 * jit_cost.h
 *	  What JIT compilation, which replays leave out, would add to a call.
 */
#ifndef QB_REPLAY_JIT_COST_H
#define QB_REPLAY_JIT_COST_H

#include "nodes/plannodes.h"

/* An estimate, in milliseconds; 0 if the server would not compile the plan. */
extern double qb_jit_cost_estimate(const PlannedStmt *plan);

/*
 * Given the estimates without and with a change, what to add to the replays'
 * times on each side.  The estimates' error is held against the change.
 */
extern double qb_jit_cost_before(double before_ms, double after_ms);
extern double qb_jit_cost_after(double before_ms, double after_ms);

#endif /* QB_REPLAY_JIT_COST_H */
