/*
 * steer.h
 *	  What the planner gets to see.
 */
#ifndef QB_STEER_STEER_H
#define QB_STEER_STEER_H

#include "nodes/pathnodes.h"

/*
 * A departure, for this process alone, from what everyone else sees.  All
 * zeroes is the published layout, with its shields and plan rules.
 */
typedef struct QbLayout
{
	List *shown;  /* ids of optimizations to use despite state or shield */
	List *hidden; /* ids of optimizations to leave out; beats shown */
	const char
		*plan_settings; /* as in a plan rule, in place of any; or NULL */

	/* Called for each table after hiding; may add hypothetical indexes. */
	void (*on_relation)(PlannerInfo *root, Oid relid, RelOptInfo *rel,
						void *arg);

	/* Called for each base or member relation once its paths are made. */
	void (*on_paths)(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte,
					 void *arg);
	void *arg;
} QbLayout;

extern void qb_steer_init(void);

/*
 * Plan under layout from now on (NULL for the published one), and return the
 * previous layout, which the caller restores in PG_FINALLY.
 */
extern const QbLayout *qb_steer_use(const QbLayout *layout);

#endif /* QB_STEER_STEER_H */
