/*
 * cursor.c
 *	  What a cursor can do, which depends on its plan.
 *
 * One declared with neither SCROLL nor NO SCROLL can move backward if its plan
 * happens to allow that, as a sequential scan and a sort do.  One without FOR
 * UPDATE serves WHERE CURRENT OF on a table if its rows come straight from one
 * scan of it.  What an index puts in their place may allow neither.
 *
 * A btree scan claims to move backward.  But it returns the rows that share a
 * deduplicated entry in the same order either way, so it can skip some rows
 * and repeat others.
 *
 * An index-only scan claims to serve WHERE CURRENT OF.  But it knows only the
 * address in the index, which a HOT update and a vacuum leave as a mere
 * redirect, and then the statement silently changes no row.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/nbtree.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "utils/index_selfuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "steer/cursor.h"
#include "steer/retrace.h"

/* By which a plan holds one of its nodes. */
typedef Plan *Link;

typedef struct Position
{
	Index scanned; /* in the range table */
	Oid table;
	Oid only_index; /* of an index-only scan */
} Position;

/* Such as a PL/pgSQL assignment.  No scan or sort can end up on top. */
static bool
computes_one_row(const Query *query)
{
	if (query->setOperations != NULL)
		return false;
	return query->jointree->fromlist == NIL ||
		   (query->hasAggs && query->groupClause == NIL &&
			query->groupingSets == NIL && query->sortClause == NIL &&
			query->distinctClause == NIL);
}

/*
 * DECLARE and PL/pgSQL's OPEN ask for a fast start.  A plan from SPI_prepare()
 * asks for nothing, and may be opened as a cursor at any later time.  That
 * leaves plain statements, which allow parallelism, and the portals of
 * PL/pgSQL's loops, which say NO SCROLL alone.
 */
bool
qb_cursor_depends_on_plan(const Query *query, int cursor_options)
{
	if (query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		computes_one_row(query))
		return false;
	return (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) ||
		   !(cursor_options & (CURSOR_OPT_PARALLEL_OK | CURSOR_OPT_NO_SCROLL));
}

/* It sets this path, and numbers its cursors. */
bool
qb_cursor_is_from_fdw(const char *source)
{
	static const char start[] = "DECLARE c";
	static const char end[] = " CURSOR FOR\n";
	size_t digits;

	if (strcmp(namespace_search_path, "pg_catalog") != 0)
		return false;
	if (source == NULL)
		return true;
	if (strncmp(source, start, strlen(start)) != 0)
		return false;
	source += strlen(start);
	digits = strspn(source, "0123456789");
	return digits > 0 && strncmp(source + digits, end, strlen(end)) == 0;
}

/*
 * The topmost nodes that do more than pass on the row at which their input
 * stands.  The executor looks no further down for a cursor's position.  These
 * are pointers to their links, so that they can be replaced.  With
 * keeps_pairs, an index and its overflow index count as one.
 */
static List *
find_sources(Link *link, bool keeps_pairs)
{
	Plan *plan = *link;
	List *sources = NIL;
	ListCell *input;

	if (IsA(plan, SubqueryScan))
		return find_sources(&((SubqueryScan *) plan)->subplan, keeps_pairs);
	if ((IsA(plan, Result) || IsA(plan, Limit)) && outerPlan(plan) != NULL)
		return find_sources(&outerPlan(plan), keeps_pairs);
	if (!IsA(plan, Append) || (keeps_pairs && qb_retrace_suits(plan)))
		return list_make1(link);

	foreach(input, ((Append *) plan)->appendplans)
		sources = list_concat(
			sources, find_sources((Link *) &lfirst(input), keeps_pairs));
	return sources;
}

/* NULL unless the node scans a table. */
static Position *
position_of(const PlannedStmt *plan, const Plan *source)
{
	Position *position;

	switch (nodeTag(source))
	{
		case T_BitmapHeapScan:
		case T_CustomScan:
		case T_ForeignScan:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_SampleScan:
		case T_SeqScan:
		case T_TidRangeScan:
		case T_TidScan:
			break;
		default:
			return NULL;
	}
	if (((const Scan *) source)->scanrelid == 0)
		return NULL;

	position = palloc(sizeof(Position));
	position->scanned = ((const Scan *) source)->scanrelid;
	position->table = rt_fetch(position->scanned, plan->rtable)->relid;
	position->only_index = IsA(source, IndexOnlyScan)
							   ? ((const IndexOnlyScan *) source)->indexid
							   : InvalidOid;
	return position;
}

static int
by_table(const ListCell *a, const ListCell *b)
{
	Oid left = ((const Position *) lfirst(a))->table;
	Oid right = ((const Position *) lfirst(b))->table;

	return (left > right) - (left < right);
}

/* In order of their tables, leaving out any table that is scanned twice. */
static List *
find_positions(const PlannedStmt *plan, List *sources)
{
	List *all = NIL;
	List *positions = NIL;
	ListCell *cell;

	foreach_ptr(Link, source, sources)
	{
		Position *position = position_of(plan, *source);

		if (position != NULL)
			all = lappend(all, position);
	}
	list_sort(all, by_table);
	foreach(cell, all)
	{
		if ((cell == list_head(all) || by_table(cell - 1, cell) != 0) &&
			(cell == list_tail(all) || by_table(cell, cell + 1) != 0))
			positions = lappend(positions, lfirst(cell));
	}
	return positions;
}

static Oid
index_of(const Plan *source)
{
	if (IsA(source, IndexScan))
		return ((const IndexScan *) source)->indexid;
	if (IsA(source, IndexOnlyScan))
		return ((const IndexOnlyScan *) source)->indexid;
	return InvalidOid;
}

/* Could two visible rows share an entry?  The planner has it locked. */
static bool
may_deduplicate(Oid indexid)
{
	Relation index = index_open(indexid, NoLock);
	bool may = index->rd_rel->relam == BTREE_AM_OID &&
			   !index->rd_index->indisprimary &&
			   _bt_allequalimage(index, false);

	index_close(index, NoLock);
	return may;
}

static void
judge_backward(Plan *plan, List *sources, QbAbilities *abilities)
{
	foreach_ptr(Link, source, sources)
	{
		Oid index = index_of(*source);

		if (!OidIsValid(index))
			continue;

		/* The executor would fail to look up a hypothetical one. */
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(index)))
			return;
		if (may_deduplicate(index))
			abilities->unsteady = lappend_oid(abilities->unsteady, index);
	}
	abilities->moves_backward = ExecSupportsBackwardScan(plan);
}

QbAbilities
qb_cursor_abilities(PlannedStmt *plan, int cursor_options)
{
	QbAbilities abilities = {0};
	List *sources;

	/* A subquery's row locks settle both matters, whatever the plan. */
	if (plan->rowMarks != NIL)
		return (QbAbilities){.is_complete = true};

	sources = find_sources(&plan->planTree, false);
	if (cursor_options & CURSOR_OPT_NO_SCROLL)
		abilities.moves_backward = true;
	else
		judge_backward(plan->planTree, sources, &abilities);

	abilities.positions = find_positions(plan, sources);
	abilities.is_complete =
		abilities.moves_backward && abilities.unsteady == NIL &&
		list_length(abilities.positions) == list_length(sources);
	foreach_ptr(Position, position, abilities.positions)
		abilities.is_complete &= !OidIsValid(position->only_index);
	return abilities;
}

bool
qb_cursor_is_as_able(const QbAbilities *abilities, const QbAbilities *other)
{
	int matched = 0;

	if (abilities->moves_backward
			? list_difference_oid(abilities->unsteady, other->unsteady) != NIL
			: other->moves_backward)
		return false;

	/* Both lists are in the same order. */
	foreach_ptr(Position, position, abilities->positions)
	{
		const Position *wanted;

		if (matched == list_length(other->positions))
			break;
		wanted = list_nth(other->positions, matched);
		matched += position->table == wanted->table &&
				   position->scanned == wanted->scanned &&
				   (!OidIsValid(position->only_index) ||
					position->only_index == wanted->only_index);
	}
	return matched == list_length(other->positions);
}

void
qb_cursor_store_rows(PlannedStmt *plan)
{
	Plan *store = materialize_finished_plan(plan->planTree);

	/* The planner is past the point where it would make these references. */
	store->targetlist = qb_retrace_columns(plan->planTree, OUTER_VAR);
	plan->planTree = store;
}

void
qb_cursor_retrace_scans(PlannedStmt *plan)
{
	Plan *top = plan->planTree;

	/* This is how the planner provides for SCROLL. */
	if (IsA(top, Material))
	{
		plan->planTree = outerPlan(top);
		plan->planTree->initPlan =
			list_concat(top->initPlan, plan->planTree->initPlan);
	}
	foreach_ptr(Link, source, find_sources(&plan->planTree, true))
		if (qb_retrace_suits(*source))
			*source = qb_retrace_make(*source);
}

/* Keys now in order may have been scattered, and the others in order. */
static void
cost_in_former_order(PlannerInfo *root, IndexPath *path, double loop_count,
					 Cost *startup_cost, Cost *total_cost,
					 Selectivity *selectivity, double *correlation,
					 double *pages)
{
	btcostestimate(root, path, loop_count, startup_cost, total_cost,
				   selectivity, correlation, pages);
	*correlation = fabs(*correlation) > 0.5 ? 0 : 1;
}

void
qb_cursor_suppose_former_order(const RelOptInfo *rel)
{
	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (index->relam == BTREE_AM_OID)
			index->amcostestimate = cost_in_former_order;
		else if (index->relam == BRIN_AM_OID)
			index->amhasgetbitmap = false;
	}
}
