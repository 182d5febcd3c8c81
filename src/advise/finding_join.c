/*
 * finding_join.c
 *	  Joins that are given far more rows than they keep.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "advise/finding_rewrite.h"
#include "base/settings.h"
#include "base/table.h"

/* Each arm's SELECT repeats the arms before it. */
#define MAX_ARMS 8

/* A join is too big if it keeps this share of its larger side, or less. */
#define BIG_JOIN_KEPT 0.02

#define UNION_NAME "matching_rows"

static Node *
read_from_union(Node *node, void *outputs)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return qb_rewrite_column(1, outputs, node);
	return expression_tree_mutator(node, read_from_union, outputs);
}

/* One SELECT for each arm.  A row belongs to the first arm that it meets. */
static char *
union_form(const Query *query, BoolExpr *either)
{
	List *conditions = list_delete_ptr(qb_rewrite_conditions(query), either);
	List *outputs = list_concat_unique(
		NIL, pull_var_clause(
				 (Node *) list_make2(query->targetList, query->havingQual),
				 PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS));
	Query *select = qb_rewrite_select(query, outputs);
	Query *outer = copyObjectImpl(query);
	RangeTblRef *source = makeNode(RangeTblRef);
	StringInfo arms = makeStringInfo();

	foreach_ptr(Expr, arm, either->args)
	{
		BooleanTest *missed = makeNode(BooleanTest);

		qb_rewrite_set_conditions(select, lappend(list_copy(conditions), arm));
		appendStringInfo(arms, "%s%s", arms->len > 0 ? "\nUNION ALL\n" : "",
						 qb_rewrite_deparse(select));
		missed->arg = arm;
		missed->booltesttype = IS_NOT_TRUE;
		conditions = lappend(conditions, missed);
	}

	source->rtindex = 1;
	outer->rtable = list_make1(qb_rewrite_reference(UNION_NAME, select));
	outer->jointree = makeFromExpr(list_make1(source), NULL);
	outer->targetList =
		(List *) read_from_union((Node *) query->targetList, outputs);
	outer->havingQual = read_from_union(query->havingQual, outputs);
	return psprintf("WITH " UNION_NAME " AS (\n%s)\n%s", arms->data,
					qb_rewrite_deparse(outer));
}

static void
offer_union(const QbTrace *trace, QbFinding *finding)
{
	Query *query = qb_rewrite_begin(trace->replay);

	if (!qb_rewrite_is_plain(query))
		return;

	/* If the joins stay as they are, only an OR in the WHERE is found. */
	qb_rewrite_flatten_joins(query);
	foreach_ptr(Node, condition, qb_rewrite_conditions(query))
	{
		if (is_orclause(condition) &&
			list_length(((BoolExpr *) condition)->args) <= MAX_ARMS &&
			!contain_volatile_functions(condition) &&
			(checkExprHasSubLink(condition) ||
			 bms_num_members(pull_varnos(NULL, condition)) > 1))
		{
			qb_rewrite_offer(trace, finding,
							 union_form(query, (BoolExpr *) condition));
			return;
		}
	}
}

static bool
tests_or_across_tables(const QbPlanStep *step)
{
	foreach_ptr(Node, condition, step->conditions)
		if (is_orclause(condition) &&
			(step->is_join || contain_subplans(condition)))
			return true;
	return false;
}

QbFinding *
qb_find_or_across_tables(const QbTrace *trace, List *others)
{
	foreach_ptr(QbPlanStep, step, trace->steps)
	{
		QbFinding *finding;

		if (step->dropped < qb_min_rows ||
			step->rows > QB_FEW_KEPT * step->dropped ||
			!tests_or_across_tables(step))
			continue;

		finding = qb_finding_on_trace(trace, step->relid);
		finding->evidence = psprintf(
			"An OR across tables cannot be applied by any one index scan, so it is tested on %.0f rows to keep %.0f.",
			step->rows + step->dropped, step->rows);
		finding->advice =
			"Write one SELECT for each arm of the OR and join them with UNION ALL, leaving\n"
			"out of each the rows of the arms before it. Each arm can then use an index.";
		offer_union(trace, finding);
		return finding;
	}
	return NULL;
}

/* The column that a join condition equates with this one, or NULL. */
static Node *
joined_column(Node *condition, Node *column)
{
	const OpExpr *op = (OpExpr *) condition;
	Node *left;
	Node *right;

	if (!is_opclause(condition) || list_length(op->args) != 2)
		return NULL;
	left = linitial(op->args);
	right = lsecond(op->args);
	if (!IsA(left, Var) || !IsA(right, Var) ||
		!op_mergejoinable(op->opno, exprType(left)) ||
		exprCollation(left) != exprCollation(right))
		return NULL;
	if (equal(left, column))
		return right;
	return equal(right, column) ? left : NULL;
}

/* The planner carries an equality across a join, but not a range. */
static void
offer_carried_ranges(const QbTrace *trace, QbFinding *finding)
{
	Query *query = qb_rewrite_begin(trace->replay);
	List *conditions;
	List *added = NIL;

	if (!qb_rewrite_is_plain(query) || !qb_rewrite_flatten_joins(query))
		return;
	conditions = qb_rewrite_conditions(query);
	foreach_ptr(Node, condition, conditions)
	{
		QbTest test;

		if (!qb_rewrite_as_test(condition, &test) ||
			strspn(test.symbol, "<>") != 1 ||
			strspn(test.symbol + 1, "=") != strlen(test.symbol + 1))
			continue;
		foreach_ptr(Node, join, conditions)
		{
			Node *other = joined_column(join, test.left);

			if (other != NULL)
				added = lappend(added, qb_rewrite_operator(test.symbol, other,
														   test.right));
		}
	}
	if (added == NIL)
		return;
	qb_rewrite_set_conditions(query, list_concat_unique(conditions, added));
	qb_rewrite_offer(trace, finding, qb_rewrite_deparse(query));
}

QbFinding *
qb_find_big_join(const QbTrace *trace, List *others)
{
	foreach_ptr(QbPlanStep, step, trace->steps)
	{
		const QbPlanStep *large = qb_trace_largest_input(step);
		QbFinding *finding;

		/* Rows that match and are then dropped make a late filter. */
		if ((step->tag != T_HashJoin && step->tag != T_MergeJoin) ||
			(step->join_type != JOIN_INNER && step->join_type != JOIN_SEMI &&
			 step->join_type != JOIN_RIGHT) ||
			large->rows < qb_min_rows || !OidIsValid(large->relid) ||
			step->rows + step->dropped > BIG_JOIN_KEPT * large->rows)
			continue;

		finding = qb_finding_on_trace(trace, large->relid);
		finding->evidence = psprintf(
			"A join is given %.0f rows from the side of %s, and returns %.0f.",
			large->rows, qb_table_name(large->relid), step->rows);
		finding->advice = psprintf(
			"Cut %s down before the join: repeat on it any range that the other\n"
			"side's join column has, or restrict it to that side's keys, through an index.",
			qb_table_name(large->relid));
		offer_carried_ranges(trace, finding);
		return finding;
	}
	return NULL;
}
