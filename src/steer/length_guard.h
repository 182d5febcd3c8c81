/*
 * length_guard.h
 *	  Letting the planner use btrees whose predicates have guards.
 */
#ifndef QB_STEER_LENGTH_GUARD_H
#define QB_STEER_LENGTH_GUARD_H

#include "nodes/pathnodes.h"

/*
 * Add the paths that the relation's guarded indexes allow, and return whether
 * it has any.  A hypothetical index needs its predicate in the form that the
 * relcache gives: simplified, and as a list of conditions.
 */
extern bool qb_length_guard_add_paths(PlannerInfo *root, RelOptInfo *rel,
									  const RangeTblEntry *rte);

/*
 * Has the index, which the planner has locked, a predicate, and one that
 * consists of length guards alone?
 */
extern bool qb_length_guard_is_whole_predicate(Oid indexid);

#endif /* QB_STEER_LENGTH_GUARD_H */
