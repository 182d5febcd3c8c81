/*
 * steer.h
 *	  What the planner gets to see.
 */
#ifndef QB_STEER_STEER_H
#define QB_STEER_STEER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/*
 * A departure, for this process alone, from what everyone else sees.  All
 * zeroes is the published layout, with its shields and plan rules.
 */
typedef struct QbLayout
{
	List *shown;  /* ids of optimizations to use despite state or shield */
	List *hidden; /* ids of optimizations to leave out; beats shown */

	/* As in a plan rule, and in place of any ("" for none); or NULL. */
	const char *plan_settings;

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

/*
 * Plan query, which is scribbled on, under layout.  Its shields and plan rules
 * are those of shape, or if that is 0, of the source text.
 */
extern PlannedStmt *qb_steer_plan(const QbLayout *layout, uint64 shape,
								  Query *query, const char *source,
								  int cursor_options, ParamListInfo params);

#endif /* QB_STEER_STEER_H */
