/*
 * walk.c
 *	  What an executed plan read and wrote.
 *
 * The walk goes from the top down, telling each node what becomes of its rows
 * further up.  Nodes that it does not know are passed through.
 */
#include "postgres.h"

#include <float.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "capture/walk.h"
#include "capture/count.h"
#include "capture/filter.h"
#include "capture/table.h"

/* About the most pages that a descent of an index reads. */
#define DESCENT_PAGES 4

/* What becomes of a node's rows. */
typedef struct Fate
{
	Bitmapset *join_keys; /* positions in its target list */
	double survivors;	  /* the fewest rows that a join above returned */
	bool limited;		  /* a LIMIT takes the first few */
	bool sorted;		  /* a sort, min or max has to see them all first */
	double returned;	  /* by that LIMIT, min or max */
	int processes;		  /* that share a parallel scan */
} Fate;

/* A pattern, while the scans of its partitions are added up. */
typedef struct Tally
{
	QbPattern pattern;
	double rows_seen;	/* in one pass, so the table has at least these */
	double index_pages; /* the most that its index scans can have read */
} Tally;

typedef struct Walk
{
	const QbCall *call;
	QbAccesses *accesses;
	List *tallies;
	Bitmapset *fixed_params; /* results of InitPlans */
} Walk;

static const Fate unknown_fate = {.survivors = DBL_MAX, .processes = 1};

static bool
note_table(Walk *walk, Relation table)
{
	bool users = qb_captured_table_is_users(table);

	walk->accesses->user_table |= users;
	walk->accesses->temporary_table |= RelationUsesLocalBuffers(table);
	return users;
}

static Tally *
find_tally(Walk *walk, const QbPattern *pattern, Relation table)
{
	Tally *added;

	foreach_ptr(Tally, tally, walk->tallies)
	{
		if (qb_pattern_matches(&tally->pattern, pattern))
			return tally;
	}
	if (list_length(walk->tallies) == QB_MAX_PATTERNS)
		return NULL;

	added = palloc0(sizeof(Tally));
	added->pattern = *pattern;
	added->pattern.table_rows = qb_captured_table_rows(table, pattern->relid);
	walk->tallies = lappend(walk->tallies, added);
	return added;
}

static void
add_scan(Walk *walk, ScanState *scan, const Fate *fate)
{
	Relation table = scan->ss_currentRelation;
	const Instrumentation *counts = scan->ps.instrument;
	QbPattern filters = {.relid = qb_captured_table_root(table)};
	QbPattern *pattern;
	Tally *tally;
	double kept = qb_count_rows(&scan->ps);
	double loops = qb_count_loops(&scan->ps);
	double scanned;

	qb_filter_collect(scan, fate->join_keys, walk->fixed_params, &filters);
	tally = find_tally(walk, &filters, table);
	if (tally == NULL || counts == NULL)
		return;

	pattern = &tally->pattern;
	scanned = kept + counts->nfiltered1 + counts->nfiltered2;
	pattern->rows_scanned += scanned;
	pattern->rows_kept += kept;
	pattern->rows_joined =
		Max(pattern->rows_joined,
			Min(pattern->rows_joined + kept, fate->survivors));
	if (fate->sorted)
	{
		pattern->rows_sorted = pattern->rows_joined;
		pattern->rows_returned = fate->returned;
	}

	if (scan->ps.plan->parallel_aware)
		loops /= fate->processes;
	if (table->rd_rel->relispartition)
		tally->rows_seen += scanned / Max(loops, 1);
	else
		tally->rows_seen = Max(tally->rows_seen, scanned / Max(loops, 1));

	if (IsA(scan, SeqScanState) && table->rd_rel->reltuples > 0)
		pattern->pages_read +=
			scanned * table->rd_rel->relpages / table->rd_rel->reltuples;
	else
		tally->index_pages += scanned + DESCENT_PAGES * loops;
}

static Bitmapset *
updated_columns(ModifyTableState *node, Oid root)
{
	Relation table = node->rootResultRelInfo->ri_RelationDesc;
	Bitmapset *assigned =
		ExecGetUpdatedCols(node->rootResultRelInfo, node->ps.state);
	Bitmapset *columns = NULL;

	if (bms_is_empty(assigned))
		return NULL;

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(table);
		 attnum++)
	{
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
						  assigned) ||
			TupleDescAttr(RelationGetDescr(table), attnum - 1)->attgenerated)
			columns = bms_add_member(
				columns, qb_captured_table_column(table, root, attnum));
	}
	return bms_del_member(columns, InvalidAttrNumber);
}

static void
add_write(Walk *walk, ModifyTableState *node)
{
	const ModifyTable *plan = (ModifyTable *) node->ps.plan;
	const PlanState *input = outerPlanState(node);
	double weight = walk->call->weight;
	QbWrite *write = palloc0(sizeof(QbWrite));
	double rows;

	if (node->canSetTag)
		rows = (double) node->ps.state->es_processed;
	else
		rows =
			input->instrument ? qb_count_rows(input) : input->plan->plan_rows;

	if (node->operation == CMD_MERGE)
	{
		write->rows_inserted = weight * node->mt_merge_inserted;
		write->rows_updated = weight * node->mt_merge_updated;
		write->rows_deleted = weight * node->mt_merge_deleted;
	}
	else if (node->operation == CMD_UPDATE)
		write->rows_updated = weight * rows;
	else if (node->operation == CMD_DELETE)
		write->rows_deleted = weight * rows;
	else
	{
		/* Only instrumentation tells how many rows conflicted. */
		if (plan->onConflictAction == ONCONFLICT_UPDATE)
			write->rows_updated =
				weight * (node->ps.instrument
							  ? Min(node->ps.instrument->ntuples2, rows)
							  : rows / 2);
		write->rows_inserted = weight * rows - write->rows_updated;
	}

	write->relid =
		qb_captured_table_root(node->rootResultRelInfo->ri_RelationDesc);
	write->updated_columns = updated_columns(node, write->relid);
	walk->accesses->writes = lappend(walk->accesses->writes, write);
}

static bool
is_min_or_max(const AggState *node)
{
	if (node->aggstrategy != AGG_PLAIN || node->aggs == NIL)
		return false;

	foreach_node(Aggref, aggregate, node->aggs)
	{
		HeapTuple tuple =
			SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
		bool ordered;

		if (!HeapTupleIsValid(tuple))
			return false;
		ordered =
			OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop);
		ReleaseSysCache(tuple);
		if (!ordered)
			return false;
	}
	return true;
}

/* The Vars of its inputs that this node, or a join above it, joins on. */
static List *
join_key_vars(const PlanState *node, const Fate *fate)
{
	const Plan *plan = node->plan;
	List *tested = NIL;

	foreach_node(TargetEntry, output, plan->targetlist)
	{
		if (bms_is_member(output->resno, fate->join_keys))
			tested = lappend(tested, output->expr);
	}

	if (qb_count_is_join(node))
		tested = list_concat(tested, ((const Join *) plan)->joinqual);
	if (IsA(plan, HashJoin))
		tested = list_concat(tested, ((const HashJoin *) plan)->hashclauses);
	else if (IsA(plan, MergeJoin))
		tested = list_concat(tested, ((const MergeJoin *) plan)->mergeclauses);
	else if (IsA(plan, NestLoop))
	{
		foreach_node(NestLoopParam, param,
					 ((const NestLoop *) plan)->nestParams)
			tested = lappend(tested, param->paramval);
	}
	return qb_filter_vars((Node *) tested);
}

/* What the node does to the fate of its inputs' rows, join keys aside. */
static Fate
fate_below(const PlanState *node, Fate fate)
{
	switch (nodeTag(node))
	{
		case T_LimitState:
			fate.survivors = DBL_MAX;
			fate.limited = true;
			fate.sorted = false;
			fate.returned = qb_count_rows(node);
			break;
		case T_SortState:
		case T_IncrementalSortState:
			fate.sorted |= fate.limited;
			break;
		case T_AggState:
			fate.survivors = DBL_MAX;
			fate.limited = false;
			fate.sorted = is_min_or_max((const AggState *) node);
			fate.returned = 1;
			break;
		case T_GroupState:
		case T_UniqueState:
		case T_SetOpState:
		case T_WindowAggState:
			fate.survivors = DBL_MAX;
			fate.limited = fate.sorted = false;
			break;
		case T_GatherState:
			fate.processes =
				((const GatherState *) node)->nworkers_launched + 1;
			break;
		case T_GatherMergeState:
			fate.processes =
				((const GatherMergeState *) node)->nworkers_launched + 1;
			break;
		case T_NestLoopState:
		case T_HashJoinState:
		case T_MergeJoinState:
			/* A merge join's own sorts are not for the LIMIT. */
			fate.limited = false;
			if (((const JoinState *) node)->jointype != JOIN_ANTI)
				fate.survivors = Min(fate.survivors, qb_count_rows(node));
			break;
		default:
			break;
	}
	return fate;
}

static void
walk_node(Walk *walk, PlanState *node, const Fate *fate)
{
	List *inputs = qb_count_inputs(node);
	Fate outer;
	Fate inner;

	if (stack_is_too_deep())
		return;

	walk->accesses->rows_counted += qb_count_rows(node);
	foreach_node(SubPlan, init_plan, node->plan->initPlan)
	{
		foreach_int(param, init_plan->setParam)
			walk->fixed_params = bms_add_member(walk->fixed_params, param);
	}

	if (qb_count_is_table_scan(node))
	{
		if (note_table(walk, ((ScanState *) node)->ss_currentRelation))
			add_scan(walk, (ScanState *) node, fate);
		return;
	}
	if (IsA(node, ForeignScanState))
		walk->accesses->user_table = true;
	else if (IsA(node, ModifyTableState) &&
			 note_table(walk, ((ModifyTableState *) node)
								  ->rootResultRelInfo->ri_RelationDesc))
		add_write(walk, (ModifyTableState *) node);

	outer = fate_below(node, *fate);
	outer.join_keys = NULL;
	inner = outer;
	if (fate->join_keys != NULL || qb_count_is_join(node))
	{
		List *keys = join_key_vars(node, fate);

		foreach_node(Var, key, keys)
		{
			Fate *side = key->varno == INNER_VAR ? &inner : &outer;

			if (key->varattno > 0 && key->varno != INDEX_VAR)
				side->join_keys =
					bms_add_member(side->join_keys, key->varattno);
		}
	}
	foreach_ptr(PlanState, input, inputs)
		walk_node(walk, input,
				  input == innerPlanState(node) ? &inner : &outer);
}

/*
 * Counting pages by node would be costly.  Those of the call that sequential
 * scans do not account for are shared out among the other scans.
 */
static void
finish_patterns(Walk *walk)
{
	const QbCall *call = walk->call;
	double pages_left = call->buffers;
	double index_pages = 0;

	foreach_ptr(Tally, tally, walk->tallies)
	{
		pages_left -= tally->pattern.pages_read;
		index_pages += tally->index_pages;
	}

	foreach_ptr(Tally, tally, walk->tallies)
	{
		QbPattern *pattern = &tally->pattern;

		if (pages_left > 0 && index_pages > 0)
			pattern->pages_read +=
				tally->index_pages * Min(pages_left / index_pages, 1);
		pattern->table_rows = Max(pattern->table_rows, tally->rows_seen);
		if (call->query->estate->es_instrument != 0)
		{
			pattern->calls = 1;
			pattern->total_ms = call->elapsed_ms;
		}
		qb_pattern_add(pattern, pattern, call->weight - 1);
		walk->accesses->patterns = lappend(walk->accesses->patterns, pattern);
	}
}

void
qb_walk_plan(const QbCall *call, QbAccesses *accesses)
{
	Walk walk = {.call = call, .accesses = accesses};

	*accesses = (QbAccesses){0};
	walk_node(&walk, call->query->planstate, &unknown_fate);

	/* A subplan comes after those that it uses. */
	for (int i = list_length(call->query->estate->es_subplanstates); i > 0;
		 i--)
	{
		PlanState *subplan =
			list_nth(call->query->estate->es_subplanstates, i - 1);

		if (subplan != NULL)
			walk_node(&walk, subplan, &unknown_fate);
	}
	finish_patterns(&walk);
}

void
qb_walk_open_tables(const QbCall *call, QbAccesses *accesses)
{
	const EState *state = call->query->estate;
	List *tables = NIL;

	*accesses = (QbAccesses){0};
	for (Index i = 0; i < state->es_range_table_size; i++)
	{
		Relation table = state->es_relations[i];

		if (table != NULL && qb_captured_table_is_users(table))
			tables = list_append_unique_oid(
				tables, qb_captured_table_known_root(table));
	}
	foreach_oid(relid, list_truncate(tables, QB_MAX_PATTERNS))
	{
		QbPattern *pattern = palloc0(sizeof(QbPattern));

		pattern->relid = relid;
		if (OidIsValid(relid))
			accesses->patterns = lappend(accesses->patterns, pattern);
	}
}
