/*
 * overflow.h
 *	  Completing a scan of a length-guarded index with its overflow index.
 */
#ifndef QB_STEER_OVERFLOW_H
#define QB_STEER_OVERFLOW_H

#include "nodes/pathnodes.h"

/*
 * main_path is an index or bitmap path, perhaps partial, on one btree, and is
 * in no path list.  overflow holds exactly the wanted rows that it misses.
 * Offer the relation paths that return the rows of both.
 */
extern void qb_overflow_add_paths(PlannerInfo *root, Path *main_path,
								  IndexOptInfo *overflow);

#endif /* QB_STEER_OVERFLOW_H */
