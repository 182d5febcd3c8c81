/*
 * finding_filter.c
 *	  Conditions that drop rows only after the work of reading them is done.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "advise/finding_rewrite.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/key_wrapper.h"

#define MIN_PARTITIONS 3

/* An index on trigrams needs one whole trigram. */
#define MIN_SEARCH_LENGTH 3

/* Any integer type can hold, or be compared with, a number this long. */
#define MAX_INTEGER_DIGITS 18

static bool
wastes_rows(const QbPlanStep *step)
{
	return step->dropped >= qb_min_rows &&
		   step->rows <= QB_FEW_KEPT * step->dropped;
}

/* All of a table's scans as one step.  Its inputs are the leaves' scans. */
static QbPlanStep
sum_scans(const QbTrace *trace, Oid relid)
{
	QbPlanStep sum = {.relid = relid};

	foreach_ptr(QbPlanStep, step, trace->steps)
		if (OidIsValid(step->leaf) && step->relid == relid)
		{
			sum.rows += step->rows;
			sum.dropped += step->dropped;
			sum.inputs = lappend(sum.inputs, step);
		}
	return sum;
}

/* A truncated time is at most the time itself, and within one unit of it. */
static List *
bounds_of_time(const QbTest *test, Var *column, const char *unit)
{
	bool is_equal = strcmp(test->symbol, "=") == 0;
	List *bounds = NIL;

	if (strcmp(test->symbol, "<>") == 0)
		return NIL;
	if (is_equal || test->symbol[0] == '>')
		bounds = list_make1(
			qb_rewrite_operator(">=", (Node *) column, test->right));
	if (is_equal || test->symbol[0] == '<')
	{
		Node *step =
			qb_rewrite_literal(INTERVALOID, pg_strcasecmp(unit, "quarter") == 0
												? "3 months"
												: psprintf("1 %s", unit));

		bounds = lappend(
			bounds,
			qb_rewrite_operator("<", (Node *) column,
								qb_rewrite_operator("+", test->right, step)));
	}
	return bounds;
}

/* For an integer column that is cast to text or numeric. */
static List *
value_of_integer(const QbTest *test, Var *column)
{
	const Const *value = (Const *) strip_implicit_coercions(test->right);
	Oid output;
	bool is_varlena;
	char *digits;

	if ((column->vartype != INT2OID && column->vartype != INT4OID &&
		 column->vartype != INT8OID) ||
		strcmp(test->symbol, "=") != 0 || !IsA(value, Const) ||
		value->constisnull || value->consttype >= FirstNormalObjectId)
		return NIL;
	getTypeOutputInfo(value->consttype, &output, &is_varlena);
	digits = OidOutputFunctionCall(output, value->constvalue);
	if (digits[0] == '\0' || strlen(digits) > MAX_INTEGER_DIGITS ||
		digits[strspn(digits, "0123456789")] != '\0')
		return NIL;
	return list_make1(qb_rewrite_operator(
		"=", (Node *) column, qb_rewrite_literal(INT8OID, digits)));
}

/* What a condition on a wrapped column implies about the column itself. */
static List *
implied_conditions(const QbTest *test, Var *column)
{
	const FuncExpr *call = (FuncExpr *) test->left;
	char *unit;

	if (qb_rewrite_truncated_column(test->left, &unit) != NULL)
		return bounds_of_time(test, column, unit);
	if (IsA(test->left, CoerceViaIO) &&
		IsA(((CoerceViaIO *) test->left)->arg, Var))
		return value_of_integer(test, column);
	if (IsA(call, FuncExpr) && call->funcformat != COERCE_EXPLICIT_CALL &&
		call->funcresulttype == NUMERICOID && IsA(linitial(call->args), Var))
		return value_of_integer(test, column);
	return NIL;
}

/* Offer the statement with conditions on the bare column added. */
static void
offer_unwrapped(const QbTrace *trace, QbFinding *finding, AttrNumber attnum)
{
	Query *query = qb_rewrite_begin(trace->replay);
	List *added = NIL;

	if (query == NULL)
		return;
	foreach_ptr(Node, condition, qb_rewrite_conditions(query))
	{
		QbTest test;
		List *vars;
		Var *var;

		if (!qb_rewrite_as_test(condition, &test))
			continue;
		vars = pull_var_clause(test.left, 0);
		var = list_length(vars) == 1 ? linitial(vars) : NULL;
		if (var != NULL && var->varattno == attnum &&
			rt_fetch(var->varno, query->rtable)->relid == finding->relid)
			added = list_concat(added, implied_conditions(&test, var));
	}
	if (added == NIL)
		return;
	qb_rewrite_set_conditions(
		query, list_concat(qb_rewrite_conditions(query), added));
	qb_rewrite_offer(trace, finding, qb_rewrite_deparse(query));
}

static const QbFilter *
filter_on(const QbPattern *pattern, AttrNumber attnum)
{
	for (int i = 0; i < pattern->filter_count; i++)
		if (pattern->filters[i].attnum == attnum)
			return &pattern->filters[i];
	return NULL;
}

/*
 * The first column of the partition key, or 0 if there is no such column.
 * The relcache would evaluate functions in the key's expressions.
 */
static AttrNumber
partition_column(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	AttrNumber attnum;

	if (!HeapTupleIsValid(tuple))
		return InvalidAttrNumber;
	attnum =
		((Form_pg_partitioned_table) GETSTRUCT(tuple))->partattrs.values[0];
	ReleaseSysCache(tuple);
	return attnum;
}

QbFinding *
qb_find_missed_pruning(const QbTrace *trace, List *others)
{
	foreach_ptr(QbPattern, pattern, trace->replay->statement->patterns)
	{
		AttrNumber key = partition_column(pattern->relid);
		const QbFilter *filter = filter_on(pattern, key);
		QbPlanStep scans = sum_scans(trace, pattern->relid);
		List *unread;
		int partitions;
		const char *column;
		QbFinding *finding;

		/* One that wants much of the table has nothing to prune. */
		if (key == InvalidAttrNumber || (filter != NULL && !filter->wrapped) ||
			pattern->filter_count == 0 || pattern->table_rows < qb_min_rows ||
			scans.rows > qb_min_scan_ratio * pattern->table_rows)
			continue;
		unread = qb_table_leaves(pattern->relid);
		partitions = list_length(unread);
		foreach_ptr(QbPlanStep, scan, scans.inputs)
			unread = list_delete_oid(unread, scan->leaf);
		if (unread != NIL || partitions < MIN_PARTITIONS)
			continue;

		column = qb_finding_column_name(pattern->relid, key);
		finding = qb_finding_on_trace(trace, pattern->relid);
		finding->evidence = psprintf(
			"It scans all %d partitions to keep %.0f of %.0f rows, because it %s the partition column %s.",
			partitions, scans.rows, pattern->table_rows,
			filter ? "has a cast or function around" : "has no condition on",
			column);
		finding->advice = psprintf(
			"Compare %s itself with a value or a range, if the application knows one.",
			column);
		offer_unwrapped(trace, finding, key);
		return finding;
	}
	return NULL;
}

/* A B-tree that starts with the column, on the leaf that was scanned. */
static Oid
index_starting_with(Oid leaf, const char *column)
{
	Relation table = table_open(leaf, AccessShareLock);
	Oid found = InvalidOid;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		if (index->rd_index->indisvalid &&
			index->rd_rel->relam == BTREE_AM_OID &&
			qb_key_wrapper_column(index, 0) == get_attnum(leaf, column))
			found = oid;
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

static QbFinding *
find_hidden_column(const QbTrace *trace, const QbPattern *pattern)
{
	QbPlanStep scans = sum_scans(trace, pattern->relid);

	if (scans.inputs == NIL || !wastes_rows(&scans))
		return NULL;
	for (int i = 0; i < pattern->filter_count; i++)
	{
		const QbFilter *filter = &pattern->filters[i];
		const char *column =
			qb_finding_column_name(pattern->relid, filter->attnum);
		QbFinding *finding;
		Oid index;

		if (!filter->wrapped || filter->kind > QB_FILTER_RANGE ||
			filter->attnum == partition_column(pattern->relid))
			continue;
		index = index_starting_with(
			((QbPlanStep *) linitial(scans.inputs))->leaf,
			get_attname(pattern->relid, filter->attnum, false));
		if (!OidIsValid(index))
			continue;

		finding = qb_finding_on_trace(trace, pattern->relid);
		finding->evidence = psprintf(
			"It reads %.0f rows to keep %.0f, because a cast or function around %s hides it from index %s.",
			scans.rows + scans.dropped, scans.rows, column,
			quote_identifier(get_rel_name(index)));
		finding->advice = psprintf(
			"Compare %s itself, and do any conversion on the other side.",
			column);
		offer_unwrapped(trace, finding, filter->attnum);
		return finding;
	}
	return NULL;
}

static void
offer_inlined(const QbTrace *trace, QbFinding *finding)
{
	Query *query = qb_rewrite_begin(trace->replay);

	if (query == NULL || query->cteList == NIL)
		return;
	foreach_node(CommonTableExpr, cte, query->cteList)
		cte->ctematerialized = CTEMaterializeNever;
	qb_rewrite_offer(trace, finding, qb_rewrite_deparse(query));
}

static QbFinding *
find_late_step(const QbTrace *trace, const QbPlanStep *step)
{
	const char *what;
	const char *advice;
	QbFinding *finding;

	if (!wastes_rows(step))
		return NULL;
	switch (step->tag)
	{
		case T_CteScan:
			what = "WITH query";
			advice =
				"Let the condition reach the table: move it into the WITH query, or make that\n"
				"NOT MATERIALIZED.";
			break;
		case T_SubqueryScan:
			what = "subquery";
			advice =
				"A window function, DISTINCT, LIMIT or OFFSET keeps the condition out of the\n"
				"subquery. Move it inside if that means the same. For the first rows of each\n"
				"group, use a LATERAL subquery with ORDER BY and LIMIT.";
			break;
		case T_HashJoin:
		case T_MergeJoin:
			foreach_ptr(Node, condition, step->conditions)
				if (is_orclause(condition))
					return NULL;
			what = "join";
			advice =
				"The condition reads both sides, or the nullable side of an outer join. Add one\n"
				"that it implies on a single table, or use an inner join or NOT EXISTS.";
			break;
		default:
			return NULL;
	}

	finding = qb_finding_on_trace(trace, step->relid);
	finding->evidence =
		psprintf("A %s makes %.0f rows, and only then a condition keeps %.0f.",
				 what, step->rows + step->dropped, step->rows);
	finding->advice = pstrdup(advice);
	if (step->tag == T_CteScan)
		offer_inlined(trace, finding);
	return finding;
}

QbFinding *
qb_find_late_filter(const QbTrace *trace, List *others)
{
	QbFinding *finding;

	foreach_ptr(QbPattern, pattern, trace->replay->statement->patterns)
		if ((finding = find_hidden_column(trace, pattern)) != NULL)
			return finding;
	foreach_ptr(QbPlanStep, step, trace->steps)
		if ((finding = find_late_step(trace, step)) != NULL)
			return finding;
	return NULL;
}

/* Is it a LIKE or ILIKE that no B-tree can serve, but trigrams can? */
static bool
is_substring_search(Node *node, void *arg)
{
	const OpExpr *op = (OpExpr *) node;
	const Const *pattern;
	const char *chars;

	if (is_orclause(node) || (node != NULL && IsA(node, List)))
		return expression_tree_walker(node, is_substring_search, arg);
	if (!is_opclause(node) ||
		(op->opfuncid != F_TEXTLIKE && op->opfuncid != F_TEXTICLIKE))
		return false;
	pattern = lsecond(op->args);
	if (!IsA(pattern, Const) || pattern->constisnull)
		return false;
	chars = TextDatumGetCString(pattern->constvalue);
	if (op->opfuncid == F_TEXTLIKE && strspn(chars, "%_") == 0)
		return false;
	return strcspn(chars + strspn(chars, "%_"), "%_") >= MIN_SEARCH_LENGTH;
}

QbFinding *
qb_find_missing_extension(const QbTrace *trace, List *others)
{
	if (OidIsValid(get_extension_oid("pg_trgm", true)))
		return NULL;
	foreach_ptr(QbPlanStep, step, trace->steps)
	{
		QbPlanStep scans;
		QbFinding *finding;

		if (!OidIsValid(step->leaf) ||
			!is_substring_search((Node *) step->conditions, NULL))
			continue;
		scans = sum_scans(trace, step->relid);
		if (!wastes_rows(&scans))
			continue;

		finding = qb_finding_on_trace(trace, step->relid);
		finding->evidence = psprintf(
			"A search with LIKE or ILIKE reads %.0f rows to keep %.0f. Only a trigram index can serve it, and pg_trgm is not installed.",
			scans.rows + scans.dropped, scans.rows);
		finding->advice =
			"With this extension, query_booster can try a trigram index by itself.";
		finding->sql = "CREATE EXTENSION IF NOT EXISTS pg_trgm;";
		return finding;
	}
	return NULL;
}
