/*
 * trigram.c
 *	  Keeping a trigram index to the searches in which it finds every row.
 *
 * pg_trgm splits text into words by the database's LC_CTYPE, and folds their
 * case by that too, or since version 18 by the database's default collation.
 * The operators go by the column's collation.  Wherever the two disagree, the
 * index misses rows.  So a search is let through, or made looser, or not made
 * at all; the statement's own condition is tested on the rows in any case.
 *
 * That is done as a path is costed, which every path is, whoever makes it.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/index_selfuncs.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "steer/folding.h"
#include "steer/trigram.h"

static Node *
make_text(const char *text)
{
	return (Node *) makeConst(TEXTOID, -1, C_COLLATION_OID, -1,
							  CStringGetTextDatum(text), false, false);
}

/*
 * The LIKE pattern with % for each doubtful part.  It is an expression, so a
 * parameter or another table's column will do for the pattern.
 */
static Node *
loosen_pattern(Node *pattern, const char *doubtful)
{
	List *arguments = list_make4(pattern, make_text(doubtful), make_text("%"),
								 make_text("g"));
	Node *call = (Node *) makeFuncExpr(F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT,
									   TEXTOID, arguments, C_COLLATION_OID,
									   C_COLLATION_OID, COERCE_EXPLICIT_CALL);

	return IsA(pattern, Const) ? eval_const_expressions(NULL, call) : call;
}

/* The elements (Const) of a constant array, less its nulls. */
static List *
elements_of(const Const *array)
{
	ArrayIterator iterator =
		array_create_iterator(DatumGetArrayTypeP(array->constvalue), 0, NULL);
	List *elements = NIL;
	Datum value;
	bool is_null;

	while (array_iterate(iterator, &value, &is_null))
		if (!is_null)
			elements =
				lappend(elements, make_text(TextDatumGetCString(value)));
	return elements;
}

static bool
is_value(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull;
}

/* NULL unless the array is a constant. */
static Node *
loosen_patterns(Node *patterns, const char *doubtful)
{
	ArrayExpr *array = makeNode(ArrayExpr);

	if (!is_value(patterns))
		return NULL;
	array->array_typeid = TEXTARRAYOID;
	array->array_collid = C_COLLATION_OID;
	array->element_typeid = TEXTOID;
	array->location = -1;
	foreach_ptr(Node, pattern, elements_of((Const *) patterns))
		array->elements =
			lappend(array->elements, loosen_pattern(pattern, doubtful));
	return eval_const_expressions(NULL, (Node *) array);
}

/*
 * pg_trgm compiles every regular expression to ignore case, and then passes
 * over its capitals.  That is sound only if each character that it names has
 * its small form beside it, and if ignoring case makes it match no less.  So
 * it must be in ASCII, and have no options, no lookaround, no negated or named
 * class, and no escape but \d, \s and those of punctuation.
 */
static bool
is_plain_regex(const char *regex)
{
	if (regex[0] == '*')
		return false;
	for (const char *c = regex; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c) || (c[0] == '[' && strchr("^:=.", c[1])) ||
			(c[0] == '(' && c[1] == '?' && c[2] != ':'))
			return false;
		if (*c == '\\' &&
			(*++c == '\0' ||
			 !strchr("ds !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", *c)))
			return false;
	}
	return true;
}

static bool
are_plain_regexes(Node *operand, bool is_array)
{
	if (!is_value(operand))
		return false;
	foreach_node(Const, regex,
				 is_array ? elements_of((Const *) operand)
						  : list_make1(operand))
		if (!is_plain_regex(TextDatumGetCString(regex->constvalue)))
			return false;
	return true;
}

/* What to search the index for in place of operand, or NULL for nothing. */
static Node *
safe_operand(Oid function, Oid collation, Node *operand, bool is_array)
{
	const char *doubtful;

	if (!OidIsValid(collation) || !get_collation_isdeterministic(collation))
		return NULL;

	switch (function)
	{
		case F_TEXTEQ:
			/* pg_upgrade keeps an index that was folded in the old way. */
			return qb_folding_is_by_libc() ? operand : NULL;
		case F_TEXTLIKE:
		case F_TEXTICLIKE:
			doubtful = qb_folding_doubts(collation, function == F_TEXTICLIKE);
			if (doubtful == NULL)
				return operand;
			return is_array ? loosen_patterns(operand, doubtful)
							: loosen_pattern(operand, doubtful);
		case F_TEXTREGEXEQ:
		case F_TEXTICREGEXEQ:
			return are_plain_regexes(operand, is_array) &&
						   qb_folding_agrees_on_ascii(collation)
					   ? operand
					   : NULL;
		default:

			/*
			 * Similarity.  Under a threshold of 0, which may be set after the
			 * plan is made, it holds for rows that share no trigram.
			 */
			return NULL;
	}
}

/* The index condition itself, a looser one, or NULL. */
static RestrictInfo *
safe_condition(PlannerInfo *root, RestrictInfo *condition)
{
	Expr *clause = copyObject(condition->clause);
	List *operands;
	Node *operand;

	if (IsA(clause, OpExpr))
	{
		OpExpr *op = (OpExpr *) clause;

		operands = op->args;
		operand = safe_operand(get_opcode(op->opno), op->inputcollid,
							   lsecond(operands), false);
	}
	else if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) clause;

		operands = op->args;
		operand = safe_operand(get_opcode(op->opno), op->inputcollid,
							   lsecond(operands), true);
	}
	else
		return NULL;

	if (operand == NULL)
		return NULL;
	if (operand == lsecond(operands))
		return condition;
	lsecond(operands) = operand;
	return make_simple_restrictinfo(root, clause);
}

/* The clause may be shared with other paths, so the result is a copy. */
static IndexClause *
safe_clause(PlannerInfo *root, const IndexClause *clause)
{
	IndexClause *safe = makeNode(IndexClause);

	*safe = *clause;
	safe->indexquals = NIL;
	foreach_node(RestrictInfo, condition, clause->indexquals)
	{
		RestrictInfo *replacement = safe_condition(root, condition);

		safe->lossy |= replacement != condition;
		if (replacement != NULL)
			safe->indexquals = lappend(safe->indexquals, replacement);
	}
	return safe->indexquals != NIL ? safe : NULL;
}

static bool
holds_trigrams(const IndexOptInfo *index, int column)
{
	return index->relam == GIN_AM_OID && index->opcintype[column] == TEXTOID;
}

static void
cost_safe_search(PlannerInfo *root, IndexPath *path, double loop_count,
				 Cost *startup_cost, Cost *total_cost,
				 Selectivity *selectivity, double *correlation, double *pages)
{
	List *clauses = NIL;

	foreach_node(IndexClause, clause, path->indexclauses)
	{
		IndexClause *safe = holds_trigrams(path->indexinfo, clause->indexcol)
								? safe_clause(root, clause)
								: clause;

		if (safe != NULL)
			clauses = lappend(clauses, safe);
	}
	path->indexclauses = clauses;

	gincostestimate(root, path, loop_count, startup_cost, total_cost,
					selectivity, correlation, pages);

	/* With no condition left it finds every row, which is of no use. */
	if (clauses == NIL && path->indexinfo->indpred == NIL)
	{
		*startup_cost += disable_cost;
		*total_cost += disable_cost;
	}
}

void
qb_trigram_restrict(IndexOptInfo *index)
{
	for (int column = 0; column < index->nkeycolumns; column++)
		if (holds_trigrams(index, column))
			index->amcostestimate = cost_safe_search;
}
