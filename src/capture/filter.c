/*
 * filter.c
 *	  The columns that a scan's conditions test, and how.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "capture/filter.h"
#include "capture/table.h"

typedef struct Collector
{
	ScanState *scan;
	const Bitmapset *fixed_params;
	QbPattern *pattern;
} Collector;

static bool
find_vars(Node *node, void *vars)
{
	if (node == NULL || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		stack_is_too_deep())
		return false;
	if (IsA(node, Var))
		*(List **) vars = lappend(*(List **) vars, node);
	return expression_tree_walker(node, find_vars, vars);
}

List *
qb_filter_vars(Node *expression)
{
	List *vars = NIL;

	find_vars(expression, (void *) &vars);
	return vars;
}

/* Does it depend on a row of another table? */
static bool
is_correlated(Node *node, void *collector)
{
	if (node == NULL || stack_is_too_deep())
		return false;
	if (IsA(node, SubPlan))
		return true;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   !bms_is_member(((Param *) node)->paramid,
							  ((Collector *) collector)->fixed_params);
	return expression_tree_walker(node, is_correlated, collector);
}

static void
add_columns(Collector *collector, Node *expression, QbFilterKind kind,
			bool wrapped)
{
	Plan *plan = collector->scan->ps.plan;
	List *vars = qb_filter_vars(expression);

	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	wrapped |= !IsA(expression, Var);

	foreach_node(Var, var, vars)
	{
		if (var->varno == INDEX_VAR && IsA(plan, IndexOnlyScan))
		{
			TargetEntry *column = get_tle_by_resno(
				((IndexOnlyScan *) plan)->indextlist, var->varattno);

			if (column != NULL)
				add_columns(collector, (Node *) column->expr, kind, wrapped);
		}
		else if (var->varno == (int) ((Scan *) plan)->scanrelid)
		{
			AttrNumber attnum = qb_captured_table_column(
				collector->scan->ss_currentRelation, collector->pattern->relid,
				var->varattno);

			if (attnum > 0)
				qb_pattern_add_filter(collector->pattern,
									  (QbFilter){attnum, kind, wrapped});
		}
	}
}

/* An operator's selectivity estimator says what sort of test it is. */
static QbFilterKind
operator_kind(Oid operator)
{
	switch (get_oprrest(operator))
	{
		case F_EQSEL:
			return QB_FILTER_POINT;
		case F_SCALARLTSEL:
		case F_SCALARLESEL:
		case F_SCALARGTSEL:
		case F_SCALARGESEL:
			return QB_FILTER_RANGE;
		case F_LIKESEL:
		case F_ICLIKESEL:
		case F_REGEXEQSEL:
		case F_ICREGEXEQSEL:
		case F_PREFIXSEL:
		case F_TSMATCHSEL:
			return QB_FILTER_TEXT_SEARCH;
		case F_ARRAYCONTSEL:
		case F_CONTSEL:
		case F_MATCHINGSEL:
		case F_RANGESEL:
		case F_MULTIRANGESEL:
		case F_NETWORKSEL:
		case F_AREASEL:
			return QB_FILTER_CONTAINMENT;
		default:
			return QB_FILTER_OTHER;
	}
}

/* left_kind and right_kind apply if the columns are all on that side. */
static void
add_comparison(Collector *collector, List *args, QbFilterKind left_kind,
			   QbFilterKind right_kind)
{
	Node *left = linitial(args);
	Node *right = llast(args);

	if (is_correlated((Node *) args, collector))
		left_kind = right_kind = QB_FILTER_JOIN;
	else if (qb_filter_vars(left) != NIL && qb_filter_vars(right) != NIL)
		left_kind = right_kind = QB_FILTER_OTHER;

	add_columns(collector, left, left_kind, false);
	add_columns(collector, right, right_kind, false);
}

static void
add_clauses(Collector *collector, List *clauses)
{
	if (stack_is_too_deep())
		return;

	foreach_ptr(Node, clause, clauses)
	{
		QbFilterKind kind;

		switch (nodeTag(clause))
		{
			case T_BoolExpr:
				add_clauses(collector, ((BoolExpr *) clause)->args);
				break;
			case T_OpExpr:
				kind = operator_kind(((OpExpr *) clause)->opno);
				add_comparison(collector, ((OpExpr *) clause)->args, kind,
							   kind);
				break;
			case T_ScalarArrayOpExpr:
				add_comparison(
					collector, ((ScalarArrayOpExpr *) clause)->args,
					operator_kind(((ScalarArrayOpExpr *) clause)->opno),
					QB_FILTER_CONTAINMENT);
				break;
			case T_RowCompareExpr:
				foreach_ptr(Node, column, ((RowCompareExpr *) clause)->largs)
					add_columns(collector, column, QB_FILTER_RANGE, false);
				break;
			case T_NullTest:
				add_columns(collector, (Node *) ((NullTest *) clause)->arg,
							QB_FILTER_POINT, false);
				break;
			case T_BooleanTest:
				add_columns(collector, (Node *) ((BooleanTest *) clause)->arg,
							QB_FILTER_POINT, false);
				break;
			case T_Var:
				add_columns(collector, clause, QB_FILTER_POINT, false);
				break;
			default:
				kind = is_correlated(clause, collector) ? QB_FILTER_JOIN
														: QB_FILTER_OTHER;
				add_columns(collector, clause, kind, false);
				break;
		}
	}
}

void
qb_filter_collect(ScanState *scan, const Bitmapset *join_keys,
				  const Bitmapset *fixed_params, QbPattern *pattern)
{
	Collector collector = {scan, fixed_params, pattern};
	Plan *plan = scan->ps.plan;

	if (IsA(plan, IndexScan))
		add_clauses(&collector, ((IndexScan *) plan)->indexqualorig);
	else if (IsA(plan, IndexOnlyScan))
		add_clauses(&collector, ((IndexOnlyScan *) plan)->indexqual);
	else if (IsA(plan, BitmapHeapScan))
		add_clauses(&collector, ((BitmapHeapScan *) plan)->bitmapqualorig);
	add_clauses(&collector, plan->qual);

	foreach_node(TargetEntry, output, plan->targetlist)
	{
		if (bms_is_member(output->resno, join_keys))
			add_columns(&collector, (Node *) output->expr, QB_FILTER_JOIN,
						false);
	}
}
