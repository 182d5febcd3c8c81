/*
 * statistics.c
 *	  Extended statistics for filters whose row counts the planner misjudges.
 *
 * The planner takes columns to be independent, and guesses at expressions.
 * That matters only where the count decides a join, so only joins are looked
 * at.  Whether better estimates give a better plan is for a trial to say.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "statistics/statistics.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "advise/fit.h"
#include "advise/statistics.h"
#include "base/compat.h"
#include "base/table.h"
#include "replay/compare_timings.h"
#include "replay/replay.h"

/* An estimate is wrong if it is off by this factor and this many rows. */
#define ERROR_RATIO 4.0
#define ERROR_ROWS 20.0

/* About what the ANALYZE of one table takes. */
#define ANALYZE_MS 200.0
#define STATISTICS_BYTES 8192

typedef struct Misestimate
{
	Oid leaf;
	List *operands; /* what the scan compares with constants, as Vars of 1 */
	double estimated_rows;
	double actual_rows;
} Misestimate;

typedef struct Survey
{
	bool under_join;
	bool may_stop_early;
	List *found; /* Misestimate */
} Survey;

/* Make an expression refer to relation 1, also from an index-only scan. */
static Node *
refer_to_table(Node *node, void *index_columns)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
	{
		Var *var = copyObject((Var *) node);

		if (var->varno == INDEX_VAR)
			return refer_to_table(
				(Node *) get_tle_by_resno(index_columns, var->varattno)->expr,
				NULL);
		var->varno = 1;
		var->varnosyn = 1;
		var->varattnosyn = var->varattno;
		return (Node *) var;
	}
	return expression_tree_mutator(node, refer_to_table, index_columns);
}

/* Does it change from row to row, of this table or of one joined to it? */
static bool
varies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, SubPlan) ||
		(IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC))
		return true;
	return expression_tree_walker(node, varies, context);
}

/* Collect the operands that a condition compares with constants. */
static List *
add_operands(List *operands, Node *condition)
{
	List *sides = NIL;
	Node *operand = NULL;

	if (IsA(condition, BoolExpr))
	{
		foreach_ptr(Node, part, ((BoolExpr *) condition)->args)
			operands = add_operands(operands, part);
		return operands;
	}
	if (IsA(condition, OpExpr))
		sides = ((OpExpr *) condition)->args;
	else if (IsA(condition, ScalarArrayOpExpr))
		sides = ((ScalarArrayOpExpr *) condition)->args;
	else if (IsA(condition, NullTest))
		sides = list_make1(((NullTest *) condition)->arg);
	else if (IsA(condition, Var))
		sides = list_make1(condition);

	foreach_ptr(Node, side, sides)
	{
		if (!varies(side, NULL))
			continue;
		if (operand != NULL || !contain_var_clause(side))
			return operands;
		operand = side;
	}
	while (operand != NULL && IsA(operand, RelabelType))
		operand = (Node *) ((RelabelType *) operand)->arg;
	return operand != NULL ? list_append_unique(operands, operand) : operands;
}

/* All of a table scan's conditions, or NIL for any other node. */
static List *
scan_conditions(Plan *plan)
{
	List *index_columns = NIL;
	List *conditions;

	if (IsA(plan, SeqScan))
		conditions = NIL;
	else if (IsA(plan, IndexScan))
		conditions = ((IndexScan *) plan)->indexqualorig;
	else if (IsA(plan, BitmapHeapScan))
		conditions = ((BitmapHeapScan *) plan)->bitmapqualorig;
	else if (IsA(plan, IndexOnlyScan))
	{
		conditions = ((IndexOnlyScan *) plan)->recheckqual;
		index_columns = ((IndexOnlyScan *) plan)->indextlist;
	}
	else
		return NIL;
	return list_make2(list_concat_copy(conditions, plan->qual), index_columns);
}

static void
survey_scan(PlanState *node, Survey *survey)
{
	List *parts = scan_conditions(node->plan);
	Instrumentation *counted = node->instrument;
	Misestimate scan = {.estimated_rows = node->plan->plan_rows};
	List *operands = NIL;
	double excess;

	if (parts == NIL || counted == NULL)
		return;
	InstrEndLoop(counted);
	if (counted->nloops == 0)
		return;

	scan.actual_rows = counted->ntuples / counted->nloops;
	excess = scan.actual_rows - scan.estimated_rows;
	if (!(excess > ERROR_ROWS &&
		  scan.actual_rows > scan.estimated_rows * ERROR_RATIO) &&
		!(-excess > ERROR_ROWS && !survey->may_stop_early &&
		  counted->nloops == 1 &&
		  scan.estimated_rows > scan.actual_rows * ERROR_RATIO))
		return;

	foreach_ptr(Node, condition, (List *) linitial(parts))
		operands = add_operands(operands, condition);
	scan.operands = (List *) refer_to_table((Node *) operands, lsecond(parts));
	scan.leaf = RelationGetRelid(((ScanState *) node)->ss_currentRelation);
	survey->found = lappend(survey->found,
							memcpy(palloc(sizeof(scan)), &scan, sizeof(scan)));
}

static bool
survey_node(PlanState *node, void *arg)
{
	Survey *survey = arg;
	Survey outer = *survey;

	if (survey->under_join)
		survey_scan(node, survey);
	survey->under_join |= IsA(node, NestLoopState) ||
						  IsA(node, HashJoinState) ||
						  IsA(node, MergeJoinState);
	survey->may_stop_early |=
		IsA(node, LimitState) || IsA(node, MergeJoinState);
	planstate_tree_walker(node, survey_node, survey);

	survey->under_join = outer.under_join;
	survey->may_stop_early = outer.may_stop_early;
	return false;
}

static void
survey_run(QueryDesc *run, void *survey)
{
	survey_node(run->planstate, survey);
}

static int
alphabetically(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* What follows CREATE STATISTICS, or NULL if they would add nothing. */
static char *
define(const Misestimate *scan)
{
	List *context = deparse_context_for(get_rel_name(scan->leaf), scan->leaf);
	List *items = NIL;
	bool has_expression = false;
	StringInfoData definition;

	foreach_ptr(Node, operand, scan->operands)
	{
		char *text;

		if (!qb_fit_expression_is_safe(operand) ||
			qb_fit_shows_values(operand) ||
			!OidIsValid(lookup_type_cache(exprType(operand), TYPECACHE_LT_OPR)
							->lt_opr))
			continue;
		text = deparse_expression(operand, context, false, false);
		items =
			lappend(items, IsA(operand, Var) ? text : psprintf("(%s)", text));
		has_expression |= !IsA(operand, Var);
	}
	if (list_length(items) < 2 && !has_expression)
		return NULL;

	items = list_truncate(items, STATS_MAX_DIMENSIONS);
	list_sort(items, alphabetically);
	initStringInfo(&definition);
	foreach_ptr(char, item, items)
		appendStringInfo(&definition, "%s%s", definition.len ? ", " : "ON ",
						 item);
	return definition.data;
}

static List *
find_misestimates(const QbStatement *statement)
{
	const QbExemplar *slowest = linitial(statement->exemplars);
	QbReplay *replay = qb_replay_prepare(statement, slowest);
	double limit_ms = qb_timings_cut_off(2 * slowest->elapsed_ms);
	QbLayout layout = {0};
	Survey survey = {0};
	PlannedStmt *plan = qb_replay_plan(replay, &layout);
	QbMeasurement result;

	if (plan == NULL || list_length(plan->rtable) < 2)
		return NIL;

	/* An underestimate may have made a loop that never ends. */
	if (qb_replay_run(replay, &layout, limit_ms, survey_run, &survey,
					  &result) &&
		result.cut_off)
	{
		layout.plan_settings = "enable_nestloop=off,jit=off";
		qb_replay_run(replay, &layout, limit_ms, survey_run, &survey, &result);
	}
	return survey.found;
}

List *
qb_statistics_propose(const QbStatement *statement)
{
	List *scans;
	List *proposals = NIL;

	if (statement->exemplars == NIL)
		return NIL;

	scans = find_misestimates(statement);
	foreach_ptr(Misestimate, scan, scans)
	{
		Oid root = qb_table_root(scan->leaf);
		char *definition = qb_table_refusal(root) ? NULL : define(scan);
		QbOptimization *proposal;

		if (definition == NULL)
			continue;
		proposal =
			qb_optimization_create(root, QB_KIND_STATISTICS, definition, 0);
		qb_shapes_add(&proposal->serves, statement->key.shape);
		proposal->reason =
			psprintf("under a join, a filter kept %.0f rows where the planner "
					 "expected %.0f",
					 scan->actual_rows, scan->estimated_rows);

		/* Only a trial can tell what a better estimate is worth. */
		proposal->estimated_speedup = 1;
		proposal->wasted_ms = statement->total_ms;
		proposal->estimated_bytes = STATISTICS_BYTES;
		proposal->estimated_build_ms =
			ANALYZE_MS * list_length(qb_table_leaves(root));
		proposals = lappend(proposals, proposal);
	}
	return proposals;
}
