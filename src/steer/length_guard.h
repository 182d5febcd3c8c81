/*
 * length_guard.h
 *	  Letting the planner use btrees that leave out over-long values.
 */
#ifndef QB_STEER_LENGTH_GUARD_H
#define QB_STEER_LENGTH_GUARD_H

#include "nodes/pathnodes.h"

/*
 * Add the paths that the relation's length-guarded indexes allow.  A
 * hypothetical index needs its predicate in the form that the relcache gives:
 * simplified, and as a list of conditions.
 */
extern void qb_length_guard_add_paths(PlannerInfo *root, RelOptInfo *rel,
									  const RangeTblEntry *rte,
									  int cursor_options);

/* Has the index a predicate, and one that consists of guards alone? */
extern bool qb_length_guard_is_whole_predicate(const IndexOptInfo *index);

#endif /* QB_STEER_LENGTH_GUARD_H */
