/*
 * retrace.c
 *	  A plan node that lets a scan through any index move backward.
 *
 * Its input only ever moves forward.  The node notes the address of each row,
 * six bytes, and to return to one puts it in the input's slot again.  It
 * passes for a scan of the table with that same slot, so WHERE CURRENT OF
 * finds the row, which it cannot do through a Materialize.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"

#include "base/compat.h"
#include "steer/retrace.h"

#define NODE_NAME "Query Booster Retrace"
#define INITIAL_ROOM 64

typedef struct Retrace
{
	CustomScanState node;
	PlanState *input;
	ItemPointer rows; /* NULL if it will never be asked to go back */
	Size room;
	Size count;
	Size current;	/* from 1; 0 is before the first, count + 1 past the end */
	bool has_ended; /* the input has */
} Retrace;

/* The scan that made the input's latest row.  Any of them can make it again.
 */
static ScanState *
latest_scan(const Retrace *retrace)
{
	const AppendState *append = (AppendState *) retrace->input;

	if (!IsA(append, AppendState))
		return (ScanState *) retrace->input;
	return (ScanState *) append->appendplans[Max(append->as_whichplan, 0)];
}

static void
begin_retrace(CustomScanState *node, EState *estate, int flags)
{
	Retrace *retrace = (Retrace *) node;

	retrace->input = ExecInitNode(outerPlan(node->ss.ps.plan), estate,
								  flags & ~EXEC_FLAG_BACKWARD);
	node->custom_ps = list_make1(retrace->input);
	node->ss.ps.resultops =
		ExecGetResultSlotOps(retrace->input, &node->ss.ps.resultopsfixed);
	node->ss.ps.resultopsset = true;

	if (flags & EXEC_FLAG_BACKWARD)
	{
		retrace->room = INITIAL_ROOM;
		retrace->rows = palloc(retrace->room * sizeof(ItemPointerData));
	}
}

static TupleTableSlot *
read_new_row(Retrace *retrace)
{
	TupleTableSlot *result = ExecProcNode(retrace->input);
	TupleTableSlot *row = latest_scan(retrace)->ss_ScanTupleSlot;

	retrace->node.ss.ss_ScanTupleSlot = row;
	retrace->has_ended = TupIsNull(result);
	if (retrace->has_ended || retrace->rows == NULL)
		return result;

	if (retrace->count == retrace->room)
	{
		retrace->room *= 2;
		retrace->rows = repalloc_huge(retrace->rows,
									  retrace->room * sizeof(ItemPointerData));
	}
	retrace->rows[retrace->count++] = row->tts_tid;
	return result;
}

/* The snapshot is the same, so the row still passes the scan's conditions. */
static TupleTableSlot *
read_row_again(Retrace *retrace)
{
	const ScanState *scan = latest_scan(retrace);

	if (!table_tuple_fetch_row_version(
			scan->ss_currentRelation, &retrace->rows[retrace->current - 1],
			scan->ps.state->es_snapshot, scan->ss_ScanTupleSlot))
		elog(ERROR, "could not fetch a cursor's row again");
	if (scan->ps.ps_ProjInfo == NULL)
		return scan->ss_ScanTupleSlot;

	ResetExprContext(scan->ps.ps_ExprContext);
	scan->ps.ps_ExprContext->ecxt_scantuple = scan->ss_ScanTupleSlot;
	return ExecProject(scan->ps.ps_ProjInfo);
}

static TupleTableSlot *
execute_retrace(CustomScanState *node)
{
	Retrace *retrace = (Retrace *) node;

	if (retrace->rows == NULL)
		return read_new_row(retrace);

	if (ScanDirectionIsBackward(node->ss.ps.state->es_direction))
		retrace->current -= retrace->current > 0;
	else
		retrace->current += retrace->current <= retrace->count;

	if (retrace->current > retrace->count && !retrace->has_ended)
		return read_new_row(retrace);
	if (retrace->current >= 1 && retrace->current <= retrace->count)
		return read_row_again(retrace);
	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	return NULL;
}

static void
restart_retrace(CustomScanState *node)
{
	Retrace *retrace = (Retrace *) node;

	retrace->count = retrace->current = 0;
	retrace->has_ended = false;
	ExecReScan(retrace->input);
}

static void
end_retrace(CustomScanState *node)
{
	ExecEndNode(((Retrace *) node)->input);
}

static const CustomExecMethods execution_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = begin_retrace,
	.ExecCustomScan = execute_retrace,
	.EndCustomScan = end_retrace,
	.ReScanCustomScan = restart_retrace};

static Node *
create_retrace(CustomScan *plan)
{
	Retrace *retrace = palloc0(sizeof(Retrace));

	NodeSetTag(retrace, T_CustomScanState);
	retrace->node.methods = &execution_methods;
	return (Node *) retrace;
}

static const CustomScanMethods plan_methods = {
	.CustomName = NODE_NAME, .CreateCustomScanState = create_retrace};

List *
qb_retrace_columns(const Plan *input, int varno)
{
	List *columns = NIL;

	foreach_node(TargetEntry, entry, input->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(entry);

		column->expr = (Expr *) makeVarFromTargetEntry(varno, entry);
		columns = lappend(columns, column);
	}
	return columns;
}

/*
 * A scan by distance may queue rows without their addresses, and in some
 * releases a bitmap scan that returns no column does not fetch them.
 */
static bool
knows_addresses(const Plan *scan)
{
	if (IsA(scan, IndexScan))
		return ((const IndexScan *) scan)->indexorderby == NIL;
	return IsA(scan, BitmapHeapScan) && scan->targetlist != NIL;
}

static List *
scans_of(Plan *input)
{
	return IsA(input, Append) ? ((Append *) input)->appendplans
							  : list_make1(input);
}

bool
qb_retrace_suits(Plan *input)
{
	List *scans = scans_of(input);

	foreach_ptr(Scan, scan, scans)
		if (!knows_addresses(&scan->plan) ||
			scan->scanrelid != ((Scan *) linitial(scans))->scanrelid)
			return false;

	/* Pruning at run time could leave a partitioned table's with no scan. */
	return !IsA(input, Append) || list_length(scans) > 1;
}

Plan *
qb_retrace_make(Plan *input)
{
	CustomScan *node = makeNode(CustomScan);

	/* It has the input's estimates, and depends on the same parameters. */
	node->scan.plan = *input;
	NodeSetTag(node, T_CustomScan);
	node->scan.scanrelid = ((Scan *) linitial(scans_of(input)))->scanrelid;
	node->scan.plan.qual = node->scan.plan.initPlan = NIL;
	node->scan.plan.targetlist = qb_retrace_columns(input, INDEX_VAR);
	node->custom_scan_tlist = qb_retrace_columns(input, OUTER_VAR);
	outerPlan(node) = input;
	node->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	node->methods = &plan_methods;
	return (Plan *) node;
}

void
qb_retrace_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
