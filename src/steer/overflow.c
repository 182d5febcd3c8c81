/*
 * overflow.c
 *	  Completing a scan of a length-guarded index with its overflow index.
 *
 * The planner takes an Append to be over partitions: it would prune ours, or
 * merge it into that of a partitioned parent, which expects one scan for each
 * partition.  So ours belongs to a stand-in for the relation that has no
 * conditions to prune by, and is wrapped in a projection, which costs nothing
 * and leaves no node in the plan.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/selfuncs.h"

#include "base/compat.h"
#include "steer/overflow.h"

static bool
have_same_key(const IndexOptInfo *a, const IndexOptInfo *b, int column)
{
	return column < a->nkeycolumns && column < b->nkeycolumns &&
		   a->opfamily[column] == b->opfamily[column] &&
		   a->opcintype[column] == b->opcintype[column] &&
		   a->indexcollations[column] == b->indexcollations[column] &&
		   equal(list_nth_node(TargetEntry, a->indextlist, column)->expr,
				 list_nth_node(TargetEntry, b->indextlist, column)->expr);
}

/* Those of the main path's index clauses that suit the overflow index too. */
static List *
shared_clauses(const Path *main_path, const IndexOptInfo *overflow)
{
	const IndexPath *scan;
	List *clauses = NIL;

	if (IsA(main_path, BitmapHeapPath))
		main_path = ((const BitmapHeapPath *) main_path)->bitmapqual;
	if (!IsA(main_path, IndexPath))
		return NIL;

	scan = (const IndexPath *) main_path;
	foreach_node(IndexClause, clause, scan->indexclauses)
	{
		/* A row comparison spans columns that it may not have. */
		if (clause->indexcols == NIL &&
			have_same_key(scan->indexinfo, overflow, clause->indexcol))
			clauses = lappend(clauses, clause);
	}
	return clauses;
}

/*
 * The planner would take the index, which is normally empty, to hold a third
 * of the table.  Charge a page for each entry that the scan will really find.
 */
static Path *
make_overflow_path(PlannerInfo *root, const Path *main_path,
				   IndexOptInfo *overflow)
{
	const RelOptInfo *rel = main_path->parent;
	List *clauses = shared_clauses(main_path, overflow);
	IndexPath *scan = create_index_path(root, overflow, clauses, NIL, NIL, NIL,
										ForwardScanDirection, false,
										PATH_REQ_OUTER(main_path), 1.0, false);
	double fetched =
		overflow->tuples *
		clauselist_selectivity(root, get_quals_from_indexclauses(clauses),
							   (int) rel->relid, JOIN_INNER, NULL);
	Path *path = &scan->path;

	path->rows =
		clamp_row_est(path->rows * overflow->tuples / Max(rel->tuples, 1));
	path->startup_cost = rel->baserestrictcost.startup + cpu_tuple_cost;
	path->total_cost =
		path->startup_cost +
		fetched * (cpu_index_tuple_cost + random_page_cost + cpu_tuple_cost +
				   rel->baserestrictcost.per_tuple);

	/* Which kinds of scan are enabled is a matter for the main index. */
	QB_PATH_ENABLE(path);
	return path;
}

static RelOptInfo *
make_stand_in(const RelOptInfo *rel)
{
	RelOptInfo *stand_in = palloc(sizeof(RelOptInfo));

	*stand_in = *rel;
	stand_in->baserestrictinfo = NIL;
	stand_in->ppilist = NIL;
	return stand_in;
}

/* Present append as one more way to do what main_path was estimated to do. */
static Path *
wrap(PlannerInfo *root, Path *append, const Path *main_path)
{
	RelOptInfo *rel = main_path->parent;
	Path *path;

	append->rows = main_path->rows;
	path = (Path *) create_projection_path(root, rel, append, rel->reltarget);
	path->param_info = main_path->param_info;
	return path;
}

static Path *
merge_in_order(PlannerInfo *root, RelOptInfo *stand_in, Path *main_path,
			   Path *overflow_path)
{
	RelOptInfo *rel = main_path->parent;
	double tuples = rel->tuples;
	MergeAppendPath *merge;

	/* Older servers cost the sort of an input by its relation's size. */
	rel->tuples = overflow_path->rows;
	merge = create_merge_append_path(root, stand_in,
									 list_make2(main_path, overflow_path),
									 main_path->pathkeys, NULL);
	rel->tuples = tuples;
	return (Path *) merge;
}

void
qb_overflow_add_paths(PlannerInfo *root, Path *main_path,
					  IndexOptInfo *overflow)
{
	RelOptInfo *rel = main_path->parent;
	RelOptInfo *stand_in = make_stand_in(rel);
	Path *overflow_path = make_overflow_path(root, main_path, overflow);
	Path *append;

	if (main_path->parallel_aware)
	{
		/* One process scans the overflow index; all share the main one. */
		if (!enable_parallel_append || !overflow_path->parallel_safe)
			return;
		append = (Path *) create_append_path(
			root, stand_in, list_make1(overflow_path), list_make1(main_path),
			NIL, NULL, main_path->parallel_workers, true, -1);
		add_partial_path(rel, wrap(root, append, main_path));
		return;
	}

	append = (Path *) create_append_path(
		root, stand_in, list_make2(main_path, overflow_path), NIL, NIL,
		PATH_REQ_OUTER(main_path), 0, false, -1);
	add_path(rel, wrap(root, append, main_path));

	if (main_path->pathkeys != NIL && main_path->param_info == NULL)
	{
		Path *merge = merge_in_order(root, stand_in, main_path, overflow_path);

		/* With nothing to merge in, it makes no comparisons. */
		if (overflow->tuples < 1)
			merge->total_cost = merge->startup_cost + append->total_cost -
								append->startup_cost;
		add_path(rel, wrap(root, merge, main_path));
	}
}
