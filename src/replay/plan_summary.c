/*
 * plan_summary.c
 *	  A plan's indexes, signature and outline.
 *
 * All three work on plans with hypothetical indexes, which the executor, and
 * so EXPLAIN, cannot open.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "replay/replay.h"

/* What matters about one node. */
typedef struct Step
{
	int depth;
	const Plan *plan;
	Oid table;
	Oid index;
	int variant;		  /* its direction, join type, strategy or workers */
	int index_conditions; /* how many */
} Step;

static const struct
{
	NodeTag tag;
	const char *name;
} node_names[] = {
	{T_Agg, "Aggregate"},
	{T_Append, "Append"},
	{T_BitmapAnd, "BitmapAnd"},
	{T_BitmapHeapScan, "Bitmap Heap Scan"},
	{T_BitmapIndexScan, "Bitmap Index Scan"},
	{T_BitmapOr, "BitmapOr"},
	{T_CteScan, "CTE Scan"},
	{T_CustomScan, "Custom Scan"},
	{T_FunctionScan, "Function Scan"},
	{T_Gather, "Gather"},
	{T_GatherMerge, "Gather Merge"},
	{T_Group, "Group"},
	{T_Hash, "Hash"},
	{T_HashJoin, "Hash Join"},
	{T_IncrementalSort, "Incremental Sort"},
	{T_IndexOnlyScan, "Index Only Scan"},
	{T_IndexScan, "Index Scan"},
	{T_Limit, "Limit"},
	{T_Material, "Materialize"},
	{T_Memoize, "Memoize"},
	{T_MergeAppend, "Merge Append"},
	{T_MergeJoin, "Merge Join"},
	{T_NestLoop, "Nested Loop"},
	{T_ProjectSet, "ProjectSet"},
	{T_RecursiveUnion, "Recursive Union"},
	{T_Result, "Result"},
	{T_SampleScan, "Sample Scan"},
	{T_SeqScan, "Seq Scan"},
	{T_SetOp, "SetOp"},
	{T_Sort, "Sort"},
	{T_SubqueryScan, "Subquery Scan"},
	{T_TableFuncScan, "Table Function Scan"},
	{T_TidRangeScan, "Tid Range Scan"},
	{T_TidScan, "Tid Scan"},
	{T_Unique, "Unique"},
	{T_ValuesScan, "Values Scan"},
	{T_WindowAgg, "WindowAgg"},
	{T_WorkTableScan, "WorkTable Scan"},
};

static const char *
node_name(const Plan *plan)
{
	if (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == AGG_HASHED)
		return "HashAggregate";
	for (size_t i = 0; i < lengthof(node_names); i++)
		if (node_names[i].tag == nodeTag(plan))
			return node_names[i].name;
	return "Other";
}

static Step *
describe(const PlannedStmt *statement, const Plan *plan, int depth)
{
	Step *step = palloc0(sizeof(Step));

	step->depth = depth;
	step->plan = plan;
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			step->index = ((const IndexScan *) plan)->indexid;
			step->variant = ((const IndexScan *) plan)->indexorderdir;
			step->index_conditions =
				list_length(((const IndexScan *) plan)->indexqual);
			break;
		case T_IndexOnlyScan:
			step->index = ((const IndexOnlyScan *) plan)->indexid;
			step->variant = ((const IndexOnlyScan *) plan)->indexorderdir;
			step->index_conditions =
				list_length(((const IndexOnlyScan *) plan)->indexqual);
			break;
		case T_BitmapIndexScan:
			step->index = ((const BitmapIndexScan *) plan)->indexid;
			step->index_conditions =
				list_length(((const BitmapIndexScan *) plan)->indexqual);
			return step;
		case T_SeqScan:
		case T_SampleScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
			break;
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			step->variant = ((const Join *) plan)->jointype;
			return step;
		case T_Gather:
			step->variant = ((const Gather *) plan)->num_workers;
			return step;
		case T_GatherMerge:
			step->variant = ((const GatherMerge *) plan)->num_workers;
			return step;
		case T_Agg:
			step->variant = ((const Agg *) plan)->aggstrategy;
			return step;
		default:
			return step;
	}
	step->table =
		rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable)->relid;
	return step;
}

static List *
children(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_BitmapAnd:
			return ((const BitmapAnd *) plan)->bitmapplans;
		case T_BitmapOr:
			return ((const BitmapOr *) plan)->bitmapplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_plans;
		default:
			return NIL;
	}
}

static void
add_steps(const PlannedStmt *statement, const Plan *plan, int depth,
		  List **steps)
{
	List *others;

	if (plan == NULL)
		return;
	check_stack_depth();

	*steps = lappend(*steps, describe(statement, plan, depth));
	add_steps(statement, plan->lefttree, depth + 1, steps);
	add_steps(statement, plan->righttree, depth + 1, steps);
	others = children(plan);
	foreach_ptr(Plan, child, others)
		add_steps(statement, child, depth + 1, steps);
}

/* The main tree's nodes (Step), parents first, and then the subplans'. */
static List *
list_steps(const PlannedStmt *statement)
{
	List *steps = NIL;

	add_steps(statement, statement->planTree, 0, &steps);
	foreach_ptr(Plan, subplan, statement->subplans)
		add_steps(statement, subplan, 0, &steps);
	return steps;
}

List *
qb_replay_plan_nodes(const PlannedStmt *plan)
{
	List *steps = list_steps(plan);
	List *nodes = NIL;

	foreach_ptr(Step, step, steps)
		nodes = lappend(nodes, (void *) step->plan);
	list_free_deep(steps);
	return nodes;
}

List *
qb_replay_plan_indexes(const PlannedStmt *plan)
{
	List *steps = list_steps(plan);
	List *indexes = NIL;

	foreach_ptr(Step, step, steps)
		if (OidIsValid(step->index))
			indexes = lappend_oid(indexes, step->index);
	list_free_deep(steps);

	list_sort(indexes, list_oid_cmp);
	list_deduplicate_oid(indexes);
	return indexes;
}

uint64
qb_replay_plan_signature(const PlannedStmt *plan)
{
	List *steps = list_steps(plan);
	uint64 signature = (uint64) plan->jitFlags;

	foreach_ptr(Step, step, steps)
	{
		uint32 facts[] = {step->depth,
						  nodeTag(step->plan),
						  step->table,
						  step->index,
						  step->variant,
						  step->index_conditions,
						  step->plan->parallel_aware,
						  list_length(step->plan->qual)};

		signature = hash_bytes_extended((const unsigned char *) facts,
										sizeof(facts), signature);
	}
	list_free_deep(steps);
	return signature;
}

static void
append_relation(StringInfo outline, const char *preposition, Oid relid)
{
	char *name;

	if (!OidIsValid(relid))
		return;
	name = get_rel_name(relid);
	appendStringInfo(outline, " %s %s", preposition,
					 name != NULL ? quote_identifier(name) : "a new index");
}

char *
qb_replay_plan_outline(const PlannedStmt *plan)
{
	List *steps = list_steps(plan);
	StringInfoData outline;

	initStringInfo(&outline);
	foreach_ptr(Step, step, steps)
	{
		if (outline.len > 0)
			appendStringInfoString(&outline,
								   step->depth == 0 ? "\nSubPlan: " : "\n");
		appendStringInfoSpaces(&outline, 2 * step->depth);
		appendStringInfo(&outline, "%s%s",
						 step->plan->parallel_aware ? "Parallel " : "",
						 node_name(step->plan));
		append_relation(&outline, "using", step->index);
		append_relation(&outline, "on", step->table);
	}
	list_free_deep(steps);
	return outline.data;
}
