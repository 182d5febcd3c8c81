/*
 * count.c
 *	  Counting the rows of just the plan nodes that patterns need.
 *
 * The server's wrapper makes two calls for each row of each node.  Ours makes
 * none, and most nodes get no wrapper at all.
 */
#include "postgres.h"

#include "base/compat.h"
#include "capture/count.h"

bool
qb_count_is_table_scan(const PlanState *node)
{
	if (IsA(node, ForeignScanState))
		return ((ScanState *) node)->ss_currentRelation != NULL &&
			   ((ForeignScan *) node->plan)->operation == CMD_SELECT;
	return IsA(node, SeqScanState) || IsA(node, IndexScanState) ||
		   IsA(node, IndexOnlyScanState) || IsA(node, BitmapHeapScanState) ||
		   IsA(node, TidScanState) || IsA(node, TidRangeScanState) ||
		   IsA(node, SampleScanState);
}

bool
qb_count_is_join(const PlanState *node)
{
	return IsA(node, NestLoopState) || IsA(node, HashJoinState) ||
		   IsA(node, MergeJoinState);
}

static List *
list_of_nodes(PlanState **nodes, int count)
{
	List *list = NIL;

	for (int i = 0; i < count; i++)
		list = lappend(list, nodes[i]);
	return list;
}

List *
qb_count_inputs(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_AppendState:
			return list_of_nodes(((AppendState *) node)->appendplans,
								 ((AppendState *) node)->as_nplans);
		case T_MergeAppendState:
			return list_of_nodes(((MergeAppendState *) node)->mergeplans,
								 ((MergeAppendState *) node)->ms_nplans);
		case T_SubqueryScanState:
			return list_make1(((SubqueryScanState *) node)->subplan);
		case T_CustomScanState:
			return ((CustomScanState *) node)->custom_ps;
		default:
			break;
	}
	if (outerPlanState(node) == NULL)
		return NIL;
	if (innerPlanState(node) == NULL)
		return list_make1(outerPlanState(node));
	return list_make2(outerPlanState(node), innerPlanState(node));
}

static TupleTableSlot *
count_row(PlanState *node)
{
	TupleTableSlot *slot = node->ExecProcNodeReal(node);

	node->instrument->running = true;
	if (!TupIsNull(slot))
		node->instrument->tuplecount += 1;
	return slot;
}

/* Goes no deeper than ExecInitNode just did, so the stack suffices. */
static void
trim_node(PlanState *node, bool feeds_write)
{
	List *inputs = qb_count_inputs(node);

	if (node->instrument != NULL)
	{
		bool needed = feeds_write || qb_count_is_table_scan(node) ||
					  qb_count_is_join(node) || IsA(node, LimitState);

		node->ExecProcNode = needed ? count_row : node->ExecProcNodeReal;
	}
	foreach_ptr(PlanState, input, inputs)
		trim_node(input, IsA(node, ModifyTableState));
}

void
qb_count_trim(QueryDesc *query)
{
	MemoryContext caller;

	if (query->estate->es_instrument != QB_INSTRUMENT_COUNTS)
		return;

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	trim_node(query->planstate, false);
	foreach_ptr(PlanState, subplan, query->estate->es_subplanstates)
	{
		if (subplan != NULL)
			trim_node(subplan, false);
	}
	MemoryContextSwitchTo(caller);
}

double
qb_count_rows(const PlanState *node)
{
	const Instrumentation *counts = node->instrument;

	return counts != NULL ? counts->ntuples + counts->tuplecount : 0;
}

double
qb_count_loops(const PlanState *node)
{
	const Instrumentation *counts = node->instrument;

	return counts != NULL ? counts->nloops + counts->running : 0;
}
