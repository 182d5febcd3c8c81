/*
 * cursor.h
 *	  What a cursor can do, which depends on its plan.
 */
#ifndef QB_STEER_CURSOR_H
#define QB_STEER_CURSOR_H

#include "nodes/parsenodes.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

typedef struct QbAbilities
{
	bool moves_backward; /* or else was told not to */
	List *unsteady;		 /* indexes on which it may not retrace its steps */
	List *positions;	 /* the scans that WHERE CURRENT OF can go by */
	bool is_complete;	 /* no other plan could do more */
} QbAbilities;

/* Might a plan made with these options decide what some cursor can do? */
extern bool qb_cursor_depends_on_plan(const Query *query, int cursor_options);

/*
 * Is postgres_fdw declaring it?  Pass NULL for a recorded query, whose text
 * has lost its DECLARE.
 */
extern bool qb_cursor_is_from_fdw(const char *source);

extern QbAbilities qb_cursor_abilities(PlannedStmt *plan, int cursor_options);

/* Can it do all that the other can? */
extern bool qb_cursor_is_as_able(const QbAbilities *abilities,
								 const QbAbilities *other);

/* Let a finished plan move backward, at the price of WHERE CURRENT OF. */
extern void qb_cursor_store_rows(PlannedStmt *plan);

/* Let its index and bitmap scans move backward, and keep WHERE CURRENT OF. */
extern void qb_cursor_retrace_scans(PlannedStmt *plan);

/* Have the table's indexes costed as they might have been before an ordering.
 */
extern void qb_cursor_suppose_former_order(const RelOptInfo *rel);

#endif /* QB_STEER_CURSOR_H */
