/*
 * scroll.c
 *	  Keeping a cursor able to move backward.
 *
 * A cursor declared with neither SCROLL nor NO SCROLL can move backward if its
 * plan happens to allow that, as a sequential scan and a sort do.  What an
 * index puts in their place may not: a bitmap scan, an incremental sort, an
 * ordered join.
 */
#include "postgres.h"

#include "steer/scroll.h"

#define QB_SCROLL_OPTIONS                                                     \
	(CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL | CURSOR_OPT_NO_SCROLL)

static bool
plan_decides(const Query *query, int cursor_options)
{
	return (cursor_options & QB_SCROLL_OPTIONS) == CURSOR_OPT_FAST_PLAN &&
		   query->rowMarks == NIL;
}

static bool
reads_one_relation(const Node *from)
{
	while (IsA(from, FromExpr) &&
		   list_length(((const FromExpr *) from)->fromlist) == 1)
		from = linitial(((const FromExpr *) from)->fromlist);
	return IsA(from, RangeTblRef);
}

/* Storing such a scan's rows would make WHERE CURRENT OF fail instead. */
bool
qb_scroll_forbids_bitmaps(const Query *query, int cursor_options)
{
	return plan_decides(query, cursor_options) && query->sortClause == NIL &&
		   !query->hasAggs && !query->hasWindowFuncs &&
		   query->groupClause == NIL && query->distinctClause == NIL &&
		   reads_one_relation((const Node *) query->jointree);
}

bool
qb_scroll_relies_on_sort(const Query *query, int cursor_options)
{
	return plan_decides(query, cursor_options) && query->sortClause != NIL;
}
