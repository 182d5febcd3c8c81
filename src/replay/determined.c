/*
 * determined.c
 *	  Which parts of a query's result do not depend on its plan.
 *
 * A plan chooses the order in which rows arrive.  That decides which rows a
 * LIMIT or DISTINCT ON keeps, which of two equal values stands for a group,
 * and what most aggregates and window functions return.  Such values are open,
 * and so is whatever is computed from them; a condition on one leaves even the
 * number of rows open.
 *
 * Columns are told apart at the top level only.  Below it, one open column of
 * anything in FROM or WITH makes all such columns open.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "replay/determined.h"

typedef struct Analysis
{
	List *queries;		  /* those that we are inside, innermost first */
	bool derived_is_open; /* the columns of everything but tables */
	bool group_is_open;	  /* a column may be any of its group's */
} Analysis;

/* Built-in aggregates that ignore their input's order, but for rounding. */
static const char *const commutative_aggregates[] = {
	"avg",		   "bit_and", "bit_or",	 "bit_xor",	 "bool_and",
	"bool_or",	   "count",	  "every",	 "stddev",	 "stddev_pop",
	"stddev_samp", "sum",	  "var_pop", "var_samp", "variance"};

static QbDetermined analyze_query(Query *query, bool is_cut_short,
								  Analysis *analysis);
static bool is_open(Node *node, void *arg);

/* Can two values of this expression be equal, and yet be told apart? */
static bool
has_loose_equality(const Node *expression)
{
	Oid type = getBaseType(exprType(expression));
	Oid collation = exprCollation(expression);

	switch (type)
	{
		case BYTEAOID:
		case UUIDOID:
			return false;
		case NAMEOID:
		case TEXTOID:
		case VARCHAROID:
			return !OidIsValid(collation) ||
				   !get_collation_isdeterministic(collation);
		case FLOAT4OID:
		case FLOAT8OID:
			return true;
		default:
			return !type_is_enum(type) &&
				   (type >= FirstNormalObjectId || !get_typbyval(type));
	}
}

/* How certain a value is that stands for all those equal to it. */
static QbCertainty
certainty_of_key(const SortGroupClause *clause, List *targets)
{
	Node *key = get_sortgroupclause_expr((SortGroupClause *) clause, targets);

	if (clause->eqop !=
		lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
		return QB_CERTAIN_NOT;
	return has_loose_equality(key) ? QB_CERTAIN_UP_TO_EQUALITY
								   : QB_CERTAIN_EXACTLY;
}

static bool
keys_are_exact(List *clauses, List *targets)
{
	foreach_node(SortGroupClause, clause, clauses)
		if (certainty_of_key(clause, targets) != QB_CERTAIN_EXACTLY)
			return false;
	return true;
}

static bool
is_named(const Aggref *aggregate, const char *name)
{
	return strcmp(get_func_name(aggregate->aggfnoid), name) == 0;
}

/* Does its ORDER BY leave only identical inputs tied? */
static bool
has_total_order(const Aggref *aggregate)
{
	foreach_node(TargetEntry, argument, aggregate->args)
		if (argument->ressortgroupref == 0 && !IsA(argument->expr, Const))
			return false;
	return aggregate->aggorder != NIL &&
		   keys_are_exact(aggregate->aggorder, aggregate->args);
}

static bool
is_commutative(const Aggref *aggregate)
{
	if (aggregate->aggtype == FLOAT4OID || aggregate->aggtype == FLOAT8OID)
		return false;
	for (size_t i = 0; i < lengthof(commutative_aggregates); i++)
		if (is_named(aggregate, commutative_aggregates[i]))
			return true;
	return false;
}

static QbCertainty
certainty_of_aggregate(Aggref *aggregate, Analysis *analysis)
{
	bool group_is_open = analysis->group_is_open;
	bool input_is_open;

	/* It sees each row of its group. */
	analysis->group_is_open = false;
	input_is_open =
		expression_tree_walker((Node *) aggregate, is_open, analysis);
	analysis->group_is_open = group_is_open;

	if (input_is_open || aggregate->aggfnoid >= FirstNormalObjectId ||
		aggregate->aggdirectargs != NIL)
		return QB_CERTAIN_NOT;
	if (is_named(aggregate, "min") || is_named(aggregate, "max"))
		return has_loose_equality((Node *) aggregate)
				   ? QB_CERTAIN_UP_TO_EQUALITY
				   : QB_CERTAIN_EXACTLY;
	if (!is_named(aggregate, "count") &&
		!keys_are_exact(aggregate->aggdistinct, aggregate->args))
		return QB_CERTAIN_NOT;
	return is_commutative(aggregate) || has_total_order(aggregate)
			   ? QB_CERTAIN_EXACTLY
			   : QB_CERTAIN_NOT;
}

/* Those named pg_ report on the server, or on how a value is stored. */
static bool
is_open_function(Oid function, void *arg)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE ||
		   strncmp(get_func_name(function), "pg_", strlen("pg_")) == 0;
}

static bool
is_open_column(const Var *column, const Analysis *analysis)
{
	const Query *query =
		list_nth(analysis->queries, (int) column->varlevelsup);

	if (analysis->group_is_open)
		return true;
	if (rt_fetch(column->varno, query->rtable)->rtekind != RTE_RELATION)
		return analysis->derived_is_open;
	return column->varattno < 0 && column->varattno != TableOidAttributeNumber;
}

static bool
has_open_column(const Query *query, const QbDetermined *result)
{
	foreach_node(TargetEntry, target, query->targetList)
		if (!target->resjunk &&
			result->columns[target->resno - 1] != QB_CERTAIN_EXACTLY)
			return true;
	return false;
}

static bool
is_open_sublink(SubLink *link, Analysis *analysis)
{
	Query *query = castNode(Query, link->subselect);
	QbDetermined result;

	if (link->subLinkType == ARRAY_SUBLINK || analysis->group_is_open ||
		is_open(link->testexpr, analysis))
		return true;
	result = analyze_query(query, false, analysis);
	return !result.row_count || (link->subLinkType != EXISTS_SUBLINK &&
								 has_open_column(query, &result));
}

/* Is the expression anything less than exactly determined? */
static bool
is_open(Node *node, void *arg)
{
	Analysis *analysis = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return is_open_column((Var *) node, analysis);
	if (IsA(node, Aggref))
		return certainty_of_aggregate((Aggref *) node, analysis) !=
			   QB_CERTAIN_EXACTLY;
	if (IsA(node, SubLink))
		return is_open_sublink((SubLink *) node, analysis);
	return IsA(node, WindowFunc) ||
		   check_functions_in_node(node, is_open_function, NULL) ||
		   expression_tree_walker(node, is_open, analysis);
}

/* Take in a query in FROM or WITH.  Returns whether its row count is fixed. */
static bool
analyze_derived(Query *query, Analysis *analysis)
{
	QbDetermined result = analyze_query(query, false, analysis);

	analysis->derived_is_open |= has_open_column(query, &result);
	return result.row_count;
}

/* Returns whether the rows that reach grouping are determined. */
static bool
analyze_input(Query *query, Analysis *analysis)
{
	/* A recursive query reads columns that only its end shows to be open. */
	for (int pass = 0; pass < (query->hasRecursive ? 2 : 1); pass++)
		foreach_node(CommonTableExpr, cte, query->cteList)
			if (!analyze_derived(castNode(Query, cte->ctequery), analysis))
				return false;

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->tablesample != NULL ||
			(rte->rtekind == RTE_SUBQUERY &&
			 !analyze_derived(rte->subquery, analysis)) ||
			is_open((Node *) rte->functions, analysis) ||
			is_open((Node *) rte->tablefunc, analysis) ||
			is_open((Node *) rte->values_lists, analysis))
			return false;
	}
	return !is_open((Node *) query->jointree, analysis);
}

static int
position_of(const SortGroupClause *clause, const Query *query)
{
	return get_sortgroupclause_tle((SortGroupClause *) clause,
								   query->targetList)
			   ->resno -
		   1;
}

/* Rows with equal keys become one. */
static void
merge_rows(const Query *query, List *keys, QbDetermined *result)
{
	foreach_node(SortGroupClause, key, keys)
	{
		QbCertainty *column = &result->columns[position_of(key, query)];

		*column = Max(*column, certainty_of_key(key, query->targetList));
		result->row_count &= *column != QB_CERTAIN_NOT;
	}
}

/* Some rows are left out, and only these keys say which. */
static void
keep_only_keys(const Query *query, List *keys, QbDetermined *result)
{
	foreach_node(TargetEntry, target, query->targetList)
		if (get_sortgroupref_clause_noerr(target->ressortgroupref, keys) ==
			NULL)
			result->columns[target->resno - 1] = QB_CERTAIN_NOT;
}

static void
analyze_outputs(const Query *query, Analysis *analysis, QbDetermined *result)
{
	bool has_loose_groups =
		!keys_are_exact(query->groupClause, query->targetList);

	foreach_node(TargetEntry, target, query->targetList)
	{
		Node *value = (Node *) target->expr;
		QbCertainty *column = &result->columns[target->resno - 1];

		analysis->group_is_open =
			has_loose_groups &&
			get_sortgroupref_clause_noerr(target->ressortgroupref,
										  query->groupClause) == NULL;
		if (IsA(value, Aggref))
			*column = certainty_of_aggregate((Aggref *) value, analysis);
		else if (is_open(value, analysis))
			*column = QB_CERTAIN_NOT;
		if (*column == QB_CERTAIN_NOT && expression_returns_set(value))
			result->row_count = false;
	}
	analysis->group_is_open = has_loose_groups;
	result->row_count &= !is_open(query->havingQual, analysis);
	analysis->group_is_open = false;
	merge_rows(query, query->groupClause, result);
}

static bool
compares_rows(const Node *operation)
{
	const SetOperationStmt *set = (const SetOperationStmt *) operation;

	return operation != NULL && IsA(operation, SetOperationStmt) &&
		   (set->groupClauses != NIL || compares_rows(set->larg) ||
			compares_rows(set->rarg));
}

static void
analyze_duplicates(const Query *query, QbDetermined *result)
{
	if (compares_rows(query->setOperations))
	{
		foreach_node(TargetEntry, target, query->targetList)
		{
			QbCertainty *column = &result->columns[target->resno - 1];

			result->row_count &= *column != QB_CERTAIN_NOT;
			if (has_loose_equality((Node *) target->expr))
				*column = QB_CERTAIN_NOT;
		}
	}
	merge_rows(query, query->distinctClause, result);
	if (query->hasDistinctOn)
		keep_only_keys(query, query->distinctClause, result);
}

/* OFFSET 0 is a common way to keep a subquery from being merged. */
static bool
skips_rows(const Query *query)
{
	const Const *offset =
		(Const *) strip_implicit_coercions(query->limitOffset);

	return offset != NULL &&
		   !(IsA(offset, Const) && offset->consttype == INT4OID &&
			 DatumGetInt32(offset->constvalue) == 0);
}

static void
analyze_order(const Query *query, bool is_cut_short, QbDetermined *result)
{
	int count = list_length(query->targetList);
	bool has_open_key = false;

	for (int i = 0; i < count; i++)
		result->in_order[i] = QB_CERTAIN_NOT;
	foreach_node(SortGroupClause, key, query->sortClause)
	{
		int i = position_of(key, query);

		result->in_order[i] =
			Max(result->columns[i], certainty_of_key(key, query->targetList));
		has_open_key = result->in_order[i] == QB_CERTAIN_NOT;
		if (has_open_key)
			break;
	}

	if (is_cut_short || query->limitCount != NULL || skips_rows(query))
		memcpy(result->columns, result->in_order, sizeof(QbCertainty) * count);
	if (query->limitOption == LIMIT_OPTION_WITH_TIES && has_open_key)
		result->row_count = false;
}

static QbDetermined
analyze_query(Query *query, bool is_cut_short, Analysis *analysis)
{
	size_t size = sizeof(QbCertainty) * list_length(query->targetList);
	QbDetermined result = {.columns = palloc0(size),
						   .in_order = palloc0(size)};

	qb_query_inline_groups(query);
	analysis->queries = lcons(query, analysis->queries);
	result.row_count = analyze_input(query, analysis) &&
					   !is_open(query->limitCount, analysis) &&
					   !is_open(query->limitOffset, analysis);
	analyze_outputs(query, analysis, &result);
	analyze_duplicates(query, &result);
	analyze_order(query, is_cut_short, &result);
	analysis->queries = list_delete_first(analysis->queries);
	return result;
}

QbDetermined
qb_determined_find(const Query *query, bool is_cut_short)
{
	Analysis analysis = {0};

	return analyze_query(copyObject((Query *) query), is_cut_short, &analysis);
}
