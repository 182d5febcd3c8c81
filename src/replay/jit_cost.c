/*
 * jit_cost.c
 *	  What JIT compilation, which replays leave out, would add to a call.
 *
 * LLVM can work for seconds and never looks for a cancellation, so a replay,
 * which holds locks, must stay out of it.  Its time is close to proportional
 * to the size of the plan's expressions, and is estimated from that.
 */
#include "postgres.h"

#include <unistd.h>

#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "base/compat.h"
#include "replay/jit_cost.h"
#include "replay/replay.h"

/* For each node of an expression. */
#define PLAIN_MS 0.2
#define OPTIMIZED_MS 4.0

/* Setting up a function, and taking its input apart, counts as this many. */
#define FUNCTION_NODES 4

/* To read the server's own functions for inlining. */
#define INLINING_MS 20.0

/* How far the estimate may be out, either way. */
#define ERROR_RATIO 2.0

/* pg_jit_available() would load LLVM, which cannot be cancelled either. */
static bool
has_provider(void)
{
	char path[MAXPGPATH];

	snprintf(path, sizeof(path), "%s/%s%s", pkglib_path, jit_provider,
			 DLSUFFIX);
	return access(path, F_OK) == 0;
}

static bool
count_nodes(Node *node, void *count)
{
	if (node == NULL)
		return false;
	if (!IsA(node, List) && !IsA(node, TargetEntry) && !IsA(node, Var) &&
		!IsA(node, Const))
		++*(int *) count;
	return expression_tree_walker(node, count_nodes, count);
}

static int
function_size(List *expressions)
{
	int count = FUNCTION_NODES;

	count_nodes((Node *) expressions, &count);
	return expressions != NIL ? count : 0;
}

/* The expressions that are particular to the kind of node. */
static int
own_size(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return function_size(((const IndexScan *) plan)->indexqualorig);
		case T_IndexOnlyScan:
			return function_size(((const IndexOnlyScan *) plan)->recheckqual);
		case T_BitmapHeapScan:
			return function_size(
				((const BitmapHeapScan *) plan)->bitmapqualorig);
		case T_NestLoop:
			return function_size(((const Join *) plan)->joinqual);
		case T_MergeJoin:
			return function_size(((const Join *) plan)->joinqual) +
				   function_size(((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return function_size(((const Join *) plan)->joinqual) +
				   3 * function_size(((const HashJoin *) plan)->hashclauses);
		case T_Agg:
			return 2 * function_size(plan->targetlist);
		default:
			return 0;
	}
}

/* These pass their input on as it is. */
static bool
never_projects(const Plan *plan)
{
	return IsA(plan, Append) || IsA(plan, MergeAppend) || IsA(plan, Sort) ||
		   IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, Limit);
}

double
qb_jit_cost_estimate(const PlannedStmt *plan)
{
	List *nodes;
	int size = 0;

	if (!(plan->jitFlags & PGJIT_EXPR) || !has_provider())
		return 0;

	nodes = qb_replay_plan_nodes(plan);
	foreach_ptr(Plan, node, nodes)
		size += function_size(node->qual) + own_size(node) +
				(never_projects(node) ? 0 : function_size(node->targetlist));
	list_free(nodes);

	return size * (plan->jitFlags & PGJIT_OPT3 ? OPTIMIZED_MS : PLAIN_MS) +
		   (plan->jitFlags & PGJIT_INLINE ? INLINING_MS : 0);
}

double
qb_jit_cost_before(double before_ms, double after_ms)
{
	return Max(before_ms - after_ms, 0) / ERROR_RATIO;
}

double
qb_jit_cost_after(double before_ms, double after_ms)
{
	return Max(after_ms - before_ms, 0) * ERROR_RATIO;
}
