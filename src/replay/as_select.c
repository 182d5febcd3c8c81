/*
 * as_select.c
 *	  Turning a statement into the SELECT that does its reading.
 *
 * This works on the raw parse tree, so a write's defaults, rules, triggers and
 * table lock never come into play.  Of the values that a write stores, only
 * those with a subquery are kept: the rest read no table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "replay/as_select.h"

static SelectStmt *convert(Node *statement, bool returns_rows,
						   QbSelect *result);

static SelectStmt *
parse_select(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);

	return castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
}

/* "SELECT targets FROM (subquery) q" */
static SelectStmt *
select_from(const char *targets, Node *subquery)
{
	SelectStmt *select =
		parse_select(psprintf("SELECT %s FROM (SELECT) q", targets));

	linitial_node(RangeSubselect, select->fromClause)->subquery = subquery;
	return select;
}

static bool
has_subquery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SubLink) ||
		   raw_expression_tree_walker(node, has_subquery, context);
}

/* Add to the select list whichever of the values to be stored read tables. */
static void
keep_subqueries(SelectStmt *select, List *values)
{
	foreach_ptr(Node, item, values)
	{
		Node *value = IsA(item, ResTarget) ? ((ResTarget *) item)->val : item;
		ResTarget *target;

		if (!has_subquery(value, NULL))
			continue;

		/* In SET (a, b) = source, every column points to the one source. */
		if (IsA(value, MultiAssignRef))
		{
			if (((MultiAssignRef *) value)->colno > 1)
				continue;
			value = ((MultiAssignRef *) value)->source;
			if (IsA(value, RowExpr))
			{
				keep_subqueries(select, ((RowExpr *) value)->args);
				continue;
			}
			if (IsA(value, SubLink))
				((SubLink *) value)->subselect = (Node *) select_from(
					"ROW(q.*)", ((SubLink *) value)->subselect);
		}
		target = makeNode(ResTarget);
		target->val = value;
		target->location = -1;
		select->targetList = lappend(select->targetList, target);
	}
}

static const char *
quoted_alias(const RangeVar *table)
{
	return quote_identifier(table->alias != NULL ? table->alias->aliasname
												 : table->relname);
}

/*
 * Start the SELECT that finds a write's rows.  A write must visit the heap, so
 * it asks for the rows' addresses, which rules out an index-only scan.
 */
static SelectStmt *
select_target_rows(const RangeVar *table, const List *assignments)
{
	Oid relid = RangeVarGetRelid(table, AccessShareLock, false);

	foreach_node(ResTarget, assignment, assignments)
		if (get_attnum(relid, assignment->name) == InvalidAttrNumber)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist",
						   assignment->name, table->relname));

	if (get_rel_relkind(relid) == RELKIND_VIEW ||
		pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return makeNode(SelectStmt);
	return parse_select(psprintf("SELECT %s.ctid", quoted_alias(table)));
}

/* RETURNING gives the old values in place of the new. */
static SelectStmt *
convert_update_or_delete(RangeVar *table, List *assignments, List *others,
						 Node *condition, List *returning)
{
	SelectStmt *select;

	if (condition != NULL && IsA(condition, CurrentOfExpr))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot replay WHERE CURRENT OF"));

	select = select_target_rows(table, assignments);
	select->fromClause = lcons(table, others);
	select->whereClause = condition;
	if (returning != NIL)
		select->targetList = returning;
	else
		keep_subqueries(select, assignments);
	return select;
}

static SelectStmt *
convert_insert(const InsertStmt *insert)
{
	SelectStmt *source = (SelectStmt *) insert->selectStmt;
	SelectStmt *select = makeNode(SelectStmt);

	RangeVarGetRelid(insert->relation, AccessShareLock, false);
	if (source == NULL)
		return select;
	if (source->valuesLists == NIL)
		return source;

	foreach_ptr(List, row, source->valuesLists)
		keep_subqueries(select, row);
	select->withClause = source->withClause;
	return select;
}

static SelectStmt *
convert_merge(const MergeStmt *merge)
{
	SelectStmt *select = select_target_rows(merge->relation, NIL);
	JoinExpr *join = makeNode(JoinExpr);
	bool all_source_rows = false;
	bool all_target_rows = false;

	foreach_node(MergeWhenClause, when, merge->mergeWhenClauses)
	{
		all_source_rows |= when->commandType == CMD_INSERT;
		all_target_rows |= QB_MERGE_WHEN_SOURCE_MISSING(when) &&
						   when->commandType != CMD_NOTHING;
		keep_subqueries(select, when->targetList);
	}
	if (all_target_rows)
		join->jointype = all_source_rows ? JOIN_FULL : JOIN_LEFT;
	else
		join->jointype = all_source_rows ? JOIN_RIGHT : JOIN_INNER;
	join->larg = (Node *) merge->relation;
	join->rarg = merge->sourceRelation;
	join->quals = merge->joinCondition;
	select->fromClause = list_make1(join);
	return select;
}

/*
 * What new rows would return is unknown.  A null row for each lets the rest of
 * the statement be planned.
 */
static SelectStmt *
return_null_rows(SelectStmt *source, const RangeVar *table, List *returning,
				 QbSelect *result)
{
	const char *type =
		quote_qualified_identifier(table->schemaname, table->relname);
	SelectStmt *rows =
		select_from(psprintf("(NULL::%s).*", type), (Node *) source);
	SelectStmt *select = select_from("", (Node *) rows);

	linitial_node(RangeSubselect, select->fromClause)->alias =
		table->alias != NULL ? table->alias : makeAlias(table->relname, NIL);
	select->targetList = returning;
	result->cannot_run = "it reads the rows that it inserts";
	return select;
}

static bool
mentions_table(Node *node, char *name)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeVar))
		return ((RangeVar *) node)->schemaname == NULL &&
			   strcmp(((RangeVar *) node)->relname, name) == 0;
	return raw_expression_tree_walker(node, mentions_table, name);
}

/*
 * Put with in front of body, its writes converted.  A write runs to its end
 * whether or not anything reads it, so a condition counts the rows of each.
 */
static SelectStmt *
attach_with(SelectStmt *body, WithClause *with, QbSelect *result)
{
	List *counts = NIL;

	if (with == NULL)
		return body;

	foreach_node(CommonTableExpr, cte, with->ctes)
	{
		bool is_read;

		if (IsA(cte->ctequery, SelectStmt))
			continue;
		is_read = cte->aliascolnames != NIL ||
				  mentions_table((Node *) body, cte->ctename) ||
				  mentions_table((Node *) with, cte->ctename);
		cte->ctequery = (Node *) convert(cte->ctequery, is_read, result);
		cte->ctematerialized = CTEMaterializeAlways;
		counts = lappend(
			counts,
			parse_select(psprintf("SELECT WHERE (SELECT "
								  "pg_catalog.count(*) FROM %s) IS NOT NULL",
								  quote_identifier(cte->ctename)))
				->whereClause);
	}

	if (counts != NIL || body->withClause != NULL)
		body = select_from("*", (Node *) body);
	if (counts != NIL)
		body->whereClause = (Node *) makeBoolExpr(AND_EXPR, counts, -1);
	body->withClause = with;
	return body;
}

static SelectStmt *
convert_select(SelectStmt *select, QbSelect *result)
{
	WithClause *with = select->withClause;

	for (SelectStmt *first = select; first != NULL; first = first->larg)
		first->intoClause = NULL;
	select->withClause = NULL;
	return attach_with(select, with, result);
}

/* returns_rows says whether the rest of the statement reads its RETURNING. */
static SelectStmt *
convert(Node *statement, bool returns_rows, QbSelect *result)
{
	SelectStmt *select;

	if (IsA(statement, SelectStmt))
		return convert_select((SelectStmt *) statement, result);

	result->is_write = true;
	if (IsA(statement, UpdateStmt))
	{
		UpdateStmt *update = (UpdateStmt *) statement;

		select = convert_update_or_delete(
			update->relation, update->targetList, update->fromClause,
			update->whereClause,
			returns_rows ? QB_RETURNING_LIST(update) : NIL);
		return attach_with(select, update->withClause, result);
	}
	if (IsA(statement, DeleteStmt))
	{
		DeleteStmt *delete = (DeleteStmt *) statement;

		select = convert_update_or_delete(
			delete->relation, NIL, delete->usingClause, delete->whereClause,
			returns_rows ? QB_RETURNING_LIST(delete) : NIL);
		return attach_with(select, delete->withClause, result);
	}
	if (IsA(statement, InsertStmt))
	{
		InsertStmt *insert = (InsertStmt *) statement;

		select = convert_insert(insert);
		if (returns_rows)
			select = return_null_rows(select, insert->relation,
									  QB_RETURNING_LIST(insert), result);
		return attach_with(select, insert->withClause, result);
	}
	if (IsA(statement, MergeStmt))
	{
		MergeStmt *merge = (MergeStmt *) statement;

		select = convert_merge(merge);
		if (returns_rows)
			select = return_null_rows(select, merge->relation,
									  QB_MERGE_RETURNING_LIST(merge), result);
		return attach_with(select, merge->withClause, result);
	}
	return NULL;
}

/* The statement inside any wrappers, or NULL for a COPY of a table. */
static Node *
unwrap(Node *statement, QbSelect *result)
{
	while (statement != NULL)
	{
		switch (nodeTag(statement))
		{
			case T_PrepareStmt:
				result->parameter_types =
					((PrepareStmt *) statement)->argtypes;
				statement = ((PrepareStmt *) statement)->query;
				break;
			case T_DeclareCursorStmt:
				statement = ((DeclareCursorStmt *) statement)->query;
				break;
			case T_ExplainStmt:
				statement = ((ExplainStmt *) statement)->query;
				break;
			case T_CreateTableAsStmt:
				statement = ((CreateTableAsStmt *) statement)->query;
				break;
			case T_CopyStmt:
				statement = ((CopyStmt *) statement)->query;
				break;
			default:
				return statement;
		}
	}
	return NULL;
}

QbSelect
qb_as_select(Node *statement)
{
	QbSelect result = {0};

	statement = unwrap(statement, &result);
	if (statement != NULL)
		result.select = convert(statement, false, &result);
	return result;
}
